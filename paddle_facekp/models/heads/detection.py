"""The face detector's head. structures/detection_codec.py defines its maps."""

from ...backend import paddle
from ...structures import detection_codec as codec
from ...utils.errors import FacekpError
from ..blocks import create_conv_block
from ..card import Card
from ..loss_terms import compute_weighted_mean
from .base import FeatureSpec, Head, LossOptions, Outputs

nn = paddle.nn
F = nn.functional

# Nearly every cell is background; this prior for the two logits saves the first steps.
_INITIAL_BIASES = (-4.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, -4.0)
_BOX_ONLY_CHANNELS = 5


class DetectionHead(Head):
    """Outputs `fine` and `coarse`, one map for each of `codec.LEVELS`. 16 must divide the image's sides.

    Args:
        card: the model's card.
        features: the channels of the maps at stride 8 and 16.
        output_channels: 8, or 5 for a detector without the roll and the small-face logit.
    """

    feature_kind = "detection"

    def __init__(
        self, card: Card, features: FeatureSpec, output_channels: int = len(_INITIAL_BIASES)
    ) -> None:
        super().__init__(card, features)
        if output_channels not in (_BOX_ONLY_CHANNELS, len(_INITIAL_BIASES)):
            raise FacekpError(f"output_channels must be 5 or 8, got {output_channels!r:.40}")
        self.output_channels = output_channels
        fine_width, coarse_width = features.channels
        self.fine = nn.Sequential(
            create_conv_block(fine_width, fine_width, groups=fine_width), *self._create_predictor(fine_width)
        )
        self.coarse = nn.Sequential(*self._create_predictor(coarse_width))

    def _create_predictor(self, width: int) -> list[paddle.nn.Layer]:
        biases = nn.initializer.Assign(list(_INITIAL_BIASES[: self.output_channels]))
        output = nn.Conv2D(
            width, self.output_channels, 1, weight_attr=nn.initializer.Normal(std=0.01), bias_attr=biases
        )
        return [create_conv_block(width, width, 1), output]

    def forward(self, fine: paddle.Tensor, coarse: paddle.Tensor) -> Outputs:
        return {"fine": self.fine(fine), "coarse": self.coarse(coarse)}

    def compute_loss(self, outputs: Outputs, targets: Outputs, options: LossOptions) -> paddle.Tensor:
        """Focal loss on the logits and L1 on box and roll, against `maps`: both levels' `codec.encode`."""
        maps, expected = (
            paddle.concat([outputs["fine"].flatten(2), outputs["coarse"].flatten(2)], axis=2),
            targets["maps"],
        )

        def compute_focal_loss(channel: int, weight_row: int) -> paddle.Tensor:
            logits, scores, weights = maps[:, channel], expected[:, channel], expected[:, weight_row]
            cross_entropy = F.binary_cross_entropy_with_logits(logits, scores, reduction="none")
            focal_terms = (F.sigmoid(logits) - scores).square() * cross_entropy
            return (focal_terms * weights).sum() / (scores * weights).sum().clip(min=1)

        def compute_l1_loss(channels: slice, weight_row: int) -> paddle.Tensor:
            errors = (maps[:, channels] - expected[:, channels]).abs().mean(axis=1)
            return compute_weighted_mean(errors, expected[:, weight_row])

        loss = compute_focal_loss(0, codec.SCORE_WEIGHT) + compute_l1_loss(
            codec.BOX_CHANNELS, codec.BOX_WEIGHT
        )
        if self.output_channels > _BOX_ONLY_CHANNELS:
            loss += 0.5 * compute_l1_loss(codec.ROLL_CHANNELS, codec.ROLL_WEIGHT)
            loss += 0.5 * compute_focal_loss(codec.SMALL_FACE_CHANNEL, codec.SMALL_FACE_WEIGHT)
        return loss

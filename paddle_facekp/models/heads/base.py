"""The interface of a head, and what all keypoint heads share."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...backend import paddle
from ..card import Card

Outputs = dict[str, paddle.Tensor]


class FeatureSpec(NamedTuple):
    """Describes the features that a network passes to its heads."""

    kind: str  # also the name of the default head
    channels: tuple[int, ...] = ()  # of each feature
    side: int = 0  # of the first feature, if it is a map of fixed size
    hidden_size: int = 0  # for a head's hidden layer


@dataclass(frozen=True)
class LossOptions:
    regression: str = "smooth_l1"  # or "mse"; the loss of the regression head
    smooth_l1_delta: float = 1.0
    slide: float = 0.0  # from 0 to 1: the discount on squared error along a contour
    eyelid_weight: float = 0.0  # of the error in the gap between the eyelids


class Head(paddle.nn.Layer):
    """`forward(*features)` returns raw outputs by name. Further constructor arguments are config keys.

    Args:
        card: the model's card, with this head selected.
        features: the sizes of the arguments of `forward`.
    """

    feature_kind = ""  # the FeatureSpec.kind that `forward` accepts

    def __init__(self, card: Card, features: FeatureSpec) -> None:
        super().__init__()
        self.point_names = card.scheme.names

    def compute_loss(self, outputs: Outputs, targets: Outputs, options: LossOptions) -> paddle.Tensor:
        """Return the scalar loss of the raw `outputs`. NaN in `targets` marks an unknown value."""
        raise NotImplementedError

    def decode(self, outputs: Outputs) -> Outputs:
        """Convert raw outputs to those of exports and runtimes, in the order of an export's outputs."""
        return outputs

    def flip(self, decoded: Outputs) -> Outputs:
        """Convert the decoded outputs for horizontally flipped images to those for the originals."""
        raise NotImplementedError

    def get_attention_weights(self) -> dict[str, paddle.Tensor]:
        """Return the parameters with one row per attending point, which transfer between schemes."""
        return {}

    def select_attending_points(self, points: paddle.Tensor) -> paddle.Tensor:
        """Return those of the (N, K, 2) `points` that the rows of `get_attention_weights` stand for."""
        return points

    def add_constant(self, name: str, values: np.ndarray) -> None:
        """Set the attribute `name` to a tensor that exports include and weight files do not."""
        self.register_buffer(name, paddle.to_tensor(values), persistable=False)


class KeypointHead(Head):
    """Raw `points` are (N, K, 2) in label units, (pixel - label_mean) / label_std."""

    per_point_outputs = ("points", "confidence", "visibility", "depth")

    def __init__(self, card: Card, features: FeatureSpec) -> None:
        super().__init__(card, features)
        self.point_count = len(card.scheme)
        self.label_mean, self.label_std = (
            float(card.preprocessing.label_mean),
            float(card.preprocessing.label_std),
        )
        if card.scheme.mirror:
            self.add_constant("mirror_indices", np.array(card.scheme.mirror, np.int64))
            self.add_constant("flip_scale", np.array([[[-1, 1]]], np.float32))
            self.add_constant("flip_offset", np.array([[[card.preprocessing.size - 1, 0]]], np.float32))

    def convert_to_pixels(self, points: paddle.Tensor) -> paddle.Tensor:
        """Convert points from label units to crop pixels."""
        return paddle.scale(points, self.label_std, self.label_mean)

    def flip(self, decoded: Outputs) -> Outputs:
        flipped = {
            name: permute_columns(output, self.mirror_indices) if name in self.per_point_outputs else output
            for name, output in decoded.items()
        }
        flipped["points"] = flipped["points"] * self.flip_scale + self.flip_offset
        return flipped


def permute_columns(tensor: paddle.Tensor, indices: paddle.Tensor) -> paddle.Tensor:
    """Return `tensor[:, indices]` for a permutation `indices`, in a form that cv2.dnn can run."""
    if tensor.ndim > 2:
        return paddle.gather(tensor, indices, axis=1)
    count = tensor.shape[1]
    return paddle.gather(tensor.reshape([-1, count, 1]), indices, axis=1).reshape([-1, count])

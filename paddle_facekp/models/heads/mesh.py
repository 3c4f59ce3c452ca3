"""The dense mesh head: localises a few anchor points and regresses all points, in 3D, from them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...backend import paddle
from ...structures.blendshapes import BLENDSHAPE_MIRROR, BLENDSHAPE_NAMES
from ...structures.schemes import Scheme, make_numbered_scheme
from ..card import Card
from ..limits import MAX_WIDTH, check_integer, check_integers
from ..loss_terms import (
    compute_dot_products,
    compute_masked_cross_entropy,
    compute_weighted_mean,
    mask_unknown,
)
from .attention import AttentionKeypointHead
from .base import FeatureSpec, LossOptions, Outputs, permute_columns
from .spatial import SpatialHead, create_visibility_layer

nn = paddle.nn
F = nn.functional

_DEFAULT_ANCHOR_COUNT = 80
_SPLINE_SMOOTHING = 1e-3


class MeshHead(AttentionKeypointHead):
    """Adds `depth` (N, K), in the unit of the points, and the logits `blendshapes` (N, 52).

    Args:
        card: the model's card, with this head selected.
        features: the sizes of the feature map and the context vector.
        anchor_indices: the points to localise; by default 80, spread over the scheme's contours.
        code_size: the size of the shape code that supplements the anchors.
    """

    def __init__(
        self,
        card: Card,
        features: FeatureSpec,
        anchor_indices: Sequence[int] | None = None,
        code_size: int = 64,
    ) -> None:
        super().__init__(card, features)
        anchor_indices = _choose_anchors(card.scheme) if anchor_indices is None else anchor_indices
        self.anchor_count, count, hidden_size = len(anchor_indices), self.point_count, features.hidden_size
        check_integer("the length of anchor_indices", self.anchor_count, 3, MAX_WIDTH)
        check_integers("anchor_indices", anchor_indices, self.anchor_count, 0, count - 1)
        check_integer("code_size", code_size, 1, MAX_WIDTH)
        self.add_constant("anchor_indices", np.array(anchor_indices, np.int64))
        self.add_constant("blendshape_mirror_indices", np.array(BLENDSHAPE_MIRROR, np.int64))

        anchor_card = replace(card, scheme=make_numbered_scheme(self.anchor_count), mean_shape=None)
        self.anchors = SpatialHead(anchor_card, features, visibility=False)
        zero = nn.initializer.Constant(0)
        self.code = nn.Linear(hidden_size, code_size)
        self.mesh = nn.Linear(2 * self.anchor_count + code_size, 3 * count, weight_attr=zero)
        self.confidence = nn.Linear(hidden_size, count, weight_attr=zero)
        self.visibility = create_visibility_layer(hidden_size, count)
        # Most blendshapes are near 0 on most faces.
        self.blendshapes = nn.Linear(hidden_size, len(BLENDSHAPE_NAMES), zero, nn.initializer.Constant(-3))
        if card.mean_shape:  # initially the anchors warp the mean shape
            spline = _get_spline_matrix(np.array(card.mean_shape), list(anchor_indices))
            weight = np.pad(np.kron(spline, np.eye(2, 3)), ((0, code_size), (0, 0)))
            self.mesh.weight.set_value(weight.astype(np.float32))

    def forward(self, feature_map: paddle.Tensor, context: paddle.Tensor) -> Outputs:
        anchors = self.anchors(feature_map, context)
        hidden, anchor_coordinates = anchors["hidden"], anchors["points"].reshape([-1, 2 * self.anchor_count])
        mesh = self.mesh(paddle.concat([anchor_coordinates, self.code(hidden)], axis=1))
        points, depth = paddle.split(mesh.reshape([-1, self.point_count, 3]), [2, 1], axis=2)
        return {
            **anchors,
            "anchor_points": anchors["points"],
            "points": points,
            "depth": depth.reshape([-1, self.point_count]),
            "confidence": self.confidence(hidden),
            "visibility": self.visibility(hidden),
            "blendshapes": self.blendshapes(hidden),
        }

    def compute_loss(self, outputs: Outputs, targets: Outputs, options: LossOptions) -> paddle.Tensor:
        """Adds L1 on `depth` and cross-entropy on `blendshapes`, where the batch has those targets."""
        loss = super().compute_loss(outputs, targets, options)
        if "depth" in targets:
            depth, is_known = mask_unknown(targets["depth"])
            loss += 0.5 * compute_weighted_mean((outputs["depth"] - depth).abs(), is_known)
        if "blendshapes" in targets:
            loss += 0.2 * compute_masked_cross_entropy(outputs["blendshapes"], targets["blendshapes"])
        return loss

    def compute_attention_loss(
        self, outputs: Outputs, points: paddle.Tensor, is_known: paddle.Tensor
    ) -> paddle.Tensor:
        """Supervise the anchors' attention and positions."""
        points, is_known = map(self.select_attending_points, (points, is_known))
        offsets = outputs["anchor_points"] - points
        distances = (compute_dot_products(offsets, offsets) + 1e-6).sqrt()
        return super().compute_attention_loss(outputs, points, is_known) + 0.5 * compute_weighted_mean(
            distances, is_known
        )

    def decode(self, outputs: Outputs) -> Outputs:
        decoded = AttentionKeypointHead.decode(self, outputs)
        decoded["depth"] = outputs["depth"] * self.label_std
        decoded["blendshapes"] = F.sigmoid(outputs["blendshapes"])
        return decoded

    def flip(self, decoded: Outputs) -> Outputs:
        flipped = AttentionKeypointHead.flip(self, decoded)
        flipped["blendshapes"] = permute_columns(decoded["blendshapes"], self.blendshape_mirror_indices)
        return flipped

    def get_attention_weights(self) -> dict[str, paddle.Tensor]:
        return self.anchors.get_attention_weights()

    def select_attending_points(self, points: paddle.Tensor) -> paddle.Tensor:
        return points.index_select(self.anchor_indices, 1)


def _choose_anchors(scheme: Scheme) -> list[int]:
    """Contour points lie on edges, which a feature map localises best."""
    candidates = list(dict.fromkeys(index for contour in scheme.contours for index in contour))
    if len(candidates) < _DEFAULT_ANCHOR_COUNT:
        candidates = list(range(len(scheme)))
    positions = np.linspace(0, len(candidates) - 1, min(_DEFAULT_ANCHOR_COUNT, len(candidates)))
    return [candidates[round(position)] for position in positions]


def _get_spline_matrix(shape: np.ndarray, anchor_indices: list[int]) -> np.ndarray:
    """The (A, K) weights of a thin-plate spline from anchors to all points; exact for affine maps."""
    squared_distances = np.square(shape[:, None] - shape[anchor_indices]).sum(axis=2)
    kernel = squared_distances * np.log(squared_distances + 1e-12)
    basis, count = np.column_stack([kernel, np.ones(len(shape)), shape]), len(anchor_indices)
    constraints = np.pad(basis[anchor_indices, count:].T, ((0, 0), (0, 3)))
    system = np.vstack([basis[anchor_indices] + _SPLINE_SMOOTHING * np.eye(count, count + 3), constraints])
    return (basis @ np.linalg.pinv(system)[:, :count]).T

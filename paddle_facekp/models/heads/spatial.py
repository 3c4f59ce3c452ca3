"""The spatial keypoint head: each point attends to a feature map."""

import numpy as np

from ...backend import paddle
from ..card import Card
from .attention import AttentionKeypointHead
from .base import FeatureSpec, Outputs

nn = paddle.nn
F = nn.functional

_LOCAL_SIZE = 6  # values that each point reads from the map: an x and y offset, the rest for the hidden layer
_MOMENT_COUNT = 3  # the attention's means of x, y and x² + y²


class SpatialHead(AttentionKeypointHead):
    """Soft-argmax, an offset read at that position, and a hidden layer over all points and the context.

    The raw outputs include `hidden` (N, hidden_size), for heads that extend this one.

    Args:
        card: the model's card, with this head selected.
        features: the sizes of the feature map and the context vector.
        visibility: whether to output a visibility logit for each point.
    """

    def __init__(self, card: Card, features: FeatureSpec, visibility: bool = True) -> None:
        super().__init__(card, features)
        count, hidden_size, self.side = self.point_count, features.hidden_size, features.side
        self.channels, context_size = features.channels
        small, zero = nn.initializer.Normal(std=0.01), nn.initializer.Constant(0)
        self.queries = self.create_parameter([count, self.channels], default_initializer=small)
        self.readers = self.create_parameter([count, self.channels, _LOCAL_SIZE], default_initializer=small)
        self.mix = nn.Linear(count * (_LOCAL_SIZE + _MOMENT_COUNT) + context_size, hidden_size)
        self.output = nn.Linear(hidden_size, count * 3 + 1, weight_attr=zero)
        self.visibility = create_visibility_layer(hidden_size, count) if visibility else None
        y, x = (np.mgrid[: self.side, : self.side].reshape(2, -1) * 2 + 1) / self.side - 1
        self.add_constant("grid", np.stack([x, y, x * x + y * y], 1).astype(np.float32))

    def forward(self, feature_map: paddle.Tensor, context: paddle.Tensor) -> Outputs:
        count = self.point_count
        features = feature_map.reshape([-1, self.channels, self.side**2])
        attention = F.softmax(paddle.matmul(self.queries, features))
        moments = paddle.matmul(attention, self.grid)
        pooled = paddle.matmul(attention, features, transpose_y=True)
        local = paddle.matmul(pooled.transpose([1, 0, 2]), self.readers).transpose([1, 0, 2])
        per_point = paddle.concat([moments, local], axis=2).reshape(
            [-1, count * (_LOCAL_SIZE + _MOMENT_COUNT)]
        )
        hidden = F.relu(self.mix(paddle.concat([per_point, context], axis=1)))
        offsets, confidence, scores = paddle.split(self.output(hidden), [2 * count, count, 1], axis=1)
        cell_offsets = local[:, :, :2] + offsets.reshape([-1, count, 2]) * 0.25
        outputs = {
            "points": moments[:, :, :2] + cell_offsets * (2 / self.side),
            "confidence": confidence,
            "scores": scores.reshape([-1]),
            "moments": moments,
            "hidden": hidden,
        }
        if self.visibility is not None:
            outputs["visibility"] = self.visibility(hidden)
        return outputs

    def get_attention_weights(self) -> dict[str, paddle.Tensor]:
        return {"queries": self.queries, "readers": self.readers}


def create_visibility_layer(hidden_size: int, point_count: int) -> paddle.nn.Linear:
    """Create a layer whose initial logits give every point a visibility of 0.95."""
    constant = nn.initializer.Constant
    return nn.Linear(hidden_size, point_count, weight_attr=constant(0), bias_attr=constant(3))

"""Necks: from a backbone's feature maps to the features that the heads share."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..backend import paddle
from .blocks import create_conv_block, create_residual_blocks

nn = paddle.nn


class UpsampleBlock(paddle.nn.Layer):
    """Upsamples a map of side `side` bilinearly by 2, and adds the next finer map."""

    def __init__(self, coarse_channels: int, fine_channels: int, channels: int, side: int) -> None:
        super().__init__()
        self.coarse = create_conv_block(coarse_channels, channels, 1)
        self.fine = create_conv_block(fine_channels, channels, 1, relu=False)
        self.channels, self.side = channels, side
        # A matrix product, because F.interpolate breaks Paddle Inference's oneDNN path.
        self.register_buffer("interpolation", paddle.to_tensor(get_upsampling_matrix(side)), False)

    def forward(self, coarse: paddle.Tensor, fine: paddle.Tensor) -> paddle.Tensor:
        upsampled = paddle.matmul(self.coarse(coarse).reshape([-1, self.side**2]), self.interpolation)
        return upsampled.reshape([-1, self.channels, 2 * self.side, 2 * self.side]) + self.fine(fine)


def get_upsampling_matrix(side: int) -> np.ndarray:
    """Return the (side², 4 side²) matrix that upsamples a flattened square map bilinearly by 2."""
    impulses = np.eye(side**2, dtype=np.float32).reshape(-1, side, side)
    return np.stack([cv2.resize(impulse, (2 * side, 2 * side)).ravel() for impulse in impulses])


class PyramidNeck(paddle.nn.Layer):
    """A top-down feature pyramid. Outputs the finest map and the global average of the coarsest.

    Args:
        widths: the channels of each input map, finest first.
        side: the side of the finest map.
        width: the channels inside the neck.
        depth: the number of residual blocks after the last upsampling.
        expansion: their expansion factor.
        out_channels: the channels of the output map.
    """

    def __init__(
        self, widths: Sequence[int], side: int, width: int, depth: int, expansion: int, out_channels: int
    ) -> None:
        super().__init__()
        self.upsample_blocks = nn.LayerList()
        for level in reversed(range(1, len(widths))):
            coarse_channels = widths[level] if level == len(widths) - 1 else width
            self.upsample_blocks.append(
                UpsampleBlock(coarse_channels, widths[level - 1], width, side >> level)
            )
        self.output_blocks = nn.Sequential(
            *create_residual_blocks(width, expansion, depth), create_conv_block(width, out_channels, 1)
        )

    def forward(self, *levels: paddle.Tensor) -> list[paddle.Tensor]:
        features = levels[-1]
        for block, finer in zip(self.upsample_blocks, levels[-2::-1]):  # noqa: B905 (to_static has no `strict`)
            features = block(features, finer)
        # Not `mean`, for which Paddle Inference logs to standard output.
        context = nn.functional.adaptive_avg_pool2d(levels[-1], 1).flatten(1)
        return [self.output_blocks(features), context]

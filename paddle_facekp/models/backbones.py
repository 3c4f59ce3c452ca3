"""Backbones: from images to one feature map per stage, finest first."""

from collections.abc import Sequence
from itertools import chain

from ..backend import paddle
from .blocks import create_conv_block, create_inverted_block, create_residual_blocks

nn = paddle.nn

FINEST_STRIDE = 8


class Backbone(paddle.nn.Layer):
    """The first stage has stride FINEST_STRIDE, and each further stage doubles it.

    Args:
        stages: the layers of each stage.
        widths: the output channels of each stage.
    """

    def __init__(self, stages: Sequence[Sequence[paddle.nn.Layer]], widths: Sequence[int]) -> None:
        super().__init__()
        self.stages = nn.LayerList([nn.Sequential(*layers) for layers in stages])
        self.widths = list(widths)

    def forward(self, images: paddle.Tensor) -> list[paddle.Tensor]:
        levels = [images]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        return levels[1:]

    def get_imagenet_layers(self) -> tuple[str, paddle.nn.Layer] | None:
        """Return the name and the layers for `load_imagenet`, or None if ImageNet weights do not fit."""
        return None


class CompactBackbone(Backbone):
    """Four convolutions of stride 2, the last three followed by `depth` residual blocks each.

    Widths that are multiples of 16 suit vector units.
    """

    def __init__(self, widths: Sequence[int], depth: Sequence[int]) -> None:
        fine = [
            create_conv_block(3, widths[0], stride=2),
            create_conv_block(widths[0], widths[1], stride=2),
            *create_residual_blocks(widths[1], 1, depth[0]),
            create_conv_block(widths[1], widths[2], stride=2),
            *create_residual_blocks(widths[2], 2, depth[1]),
        ]
        coarse = [
            create_conv_block(widths[2], widths[3], stride=2),
            *create_residual_blocks(widths[3], 2, depth[2]),
        ]
        super().__init__([fine, coarse], widths[2:])


class MobileNetBackbone(Backbone):
    """MobileNetV2 without its widest layers, and with ReLU for ReLU6."""

    # Width, block count and stride of each group after the first.
    _GROUPS = ((24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 2, 2))

    def __init__(self) -> None:
        stem, in_channels = create_conv_block(3, 32, stride=2), 16
        groups = [
            [
                nn.Sequential(
                    create_conv_block(32, 32, groups=32), create_conv_block(32, in_channels, 1, relu=False)
                )
            ]
        ]
        for width, block_count, stride in self._GROUPS:
            first_block = create_inverted_block(in_channels, width, 6, stride)
            groups.append([first_block, *create_residual_blocks(width, 6, block_count - 1)])
            in_channels = width
        stages = [list(chain(*stage)) for stage in ([[stem], *groups[:3]], groups[3:5], groups[5:])]
        super().__init__(stages, [32, 96, 160])
        self._timm_layout = stem, groups  # in a tuple, so that the layers are not registered twice

    def get_imagenet_layers(self) -> tuple[str, paddle.nn.Layer]:
        def name_layers(block: paddle.nn.Layer, *conv_names: str) -> paddle.nn.Layer:
            names = chain(*((name, f"bn{index + 1}") for index, name in enumerate(conv_names)))
            layers = (layer for layer in block.sublayers() if layer.parameters(include_sublayers=False))
            return nn.LayerDict(list(zip(names, layers, strict=True)))

        stem, ([first_block], *groups) = self._timm_layout
        blocks = [[name_layers(first_block, "conv_dw", "conv_pw")]]
        blocks += [
            [name_layers(block, "conv_pw", "conv_dw", "conv_pwl") for block in group] for group in groups
        ]
        view = name_layers(stem, "conv_stem")
        view["blocks"] = nn.LayerList(map(nn.LayerList, blocks))
        return "mobilenetv2", view

"""Convolutional building blocks."""

from ..backend import paddle

nn = paddle.nn


class ResidualBlock(paddle.nn.Layer):
    """Adds a branch, which ends in a batch normalisation, to its input."""

    def __init__(self, *layers: paddle.nn.Layer) -> None:
        super().__init__()
        self.branch = nn.Sequential(*layers)
        # Initialising near the identity lets deep stacks learn from the first step.
        scale = self.branch.sublayers()[-1].weight
        scale.set_value(scale * 0.25)

    def forward(self, features: paddle.Tensor) -> paddle.Tensor:
        return features + self.branch(features)


def create_conv_block(
    in_channels: int,
    out_channels: int,
    kernel_size: int = 3,
    stride: int = 1,
    groups: int = 1,
    relu: bool = True,
) -> paddle.nn.Sequential:
    """Create a convolution with batch normalisation and, if `relu`, a ReLU."""
    # Normalisation makes the weights' scale irrelevant, except that Adam changes small ones faster.
    initializer = nn.initializer.Normal(std=(3 * kernel_size**2 * in_channels / groups) ** -0.5)
    conv = nn.Conv2D(
        in_channels,
        out_channels,
        kernel_size,
        stride,
        (kernel_size - 1) // 2,
        groups=groups,
        weight_attr=initializer,
        bias_attr=False,
    )
    return nn.Sequential(conv, nn.BatchNorm2D(out_channels), *[nn.ReLU()] * relu)


def create_inverted_block(
    in_channels: int, out_channels: int, expansion: int, stride: int = 1
) -> paddle.nn.Sequential:
    """Create MobileNetV2's pointwise expansion, depthwise convolution and pointwise projection."""
    width = in_channels * expansion
    return nn.Sequential(
        create_conv_block(in_channels, width, 1),
        create_conv_block(width, width, stride=stride, groups=width),
        create_conv_block(width, out_channels, 1, relu=False),
    )


def create_residual_blocks(channels: int, expansion: int, count: int) -> list[ResidualBlock]:
    """Create `count` inverted residual blocks."""
    return [ResidualBlock(*create_inverted_block(channels, channels, expansion)) for _ in range(count)]

"""The networks of the classic recipes. They output flat x, y, x, y... of shape (N, 2K)."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

from ..backend import paddle
from ..files import StrPath
from ..utils.errors import FacekpError, make_unknown_name_error
from .estimator import Estimator
from .heads import FeatureSpec, Outputs
from .limits import MAX_DEPTH, MAX_PLAIN_WEIGHTS, MAX_PLAIN_WIDTH, check_integer, check_integers
from .pretrained import load_imagenet

nn = paddle.nn

_ACTIVATIONS = {"relu": nn.ReLU, "elu": nn.ELU, "leaky_relu": partial(nn.LeakyReLU, 0.1)}


class RegressionNetwork(Estimator):
    """`forward` returns flat coordinates, as the tutorials' losses expect; the head only reshapes them."""

    def __init__(self, backbone: paddle.nn.Layer | None = None) -> None:
        super().__init__(backbone, None, FeatureSpec("regression"))

    def extract_features(self, images: paddle.Tensor) -> list[paddle.Tensor]:
        return [self(images)]

    def get_head_outputs(self, result: paddle.Tensor) -> dict[str, Outputs]:
        return {name: head(result.astype("float32")) for name, head in self.heads.items()}

    def get_imagenet_layers(self) -> tuple[str, paddle.nn.Layer] | None:
        return None


class SimpleNet(RegressionNetwork):
    """ResNet50 with its 1000 outputs, then two dense layers.

    Args:
        key_pts: the number of keypoints.
        pretrained: False, or a `source` of `load_imagenet`. `pretrained_from` says what was loaded.
    """

    def __init__(self, key_pts: int = 68, pretrained: bool | StrPath = True) -> None:
        super().__init__(paddle.vision.models.resnet50(pretrained=False))
        self.linear1 = nn.Linear(1000, 512)
        self.act1 = nn.ReLU()
        self.linear2 = nn.Linear(512, 2 * key_pts)
        self.pretrained_from = (
            None if pretrained is False else load_imagenet(self.backbone, "resnet50", pretrained)
        )

    def forward(self, images: paddle.Tensor) -> paddle.Tensor:
        return self.linear2(self.act1(self.linear1(self.backbone(images))))

    def get_imagenet_layers(self) -> tuple[str, paddle.nn.Layer]:
        return "resnet50", self.backbone


class PlainNet(RegressionNetwork):
    """Stages of convolutions, then dense layers.

    Args:
        key_pts: the number of keypoints.
        size: the side of the square input.
        channels: its channel count.
        convs: [filters, kernel size] of each stage.
        dense: the widths of the hidden dense layers.
        activation: relu, elu or leaky_relu.
        repeat: the number of convolutions in each stage.
        pools: how many stages, from the first on, end in 2x2 max pooling; all by default.
        padded: whether a convolution of odd kernel size keeps the size of its input.
        batch_norm: batch normalisation after each convolution's activation, instead of its bias.
        conv_dropout: the dropout rate after each stage, from the first on.
        dense_dropout: the same for the hidden dense layers.
        conv_start: initialise convolutions uniformly in ±conv_start, instead of Paddle's default.
    """

    def __init__(
        self,
        key_pts: int,
        size: int,
        channels: int,
        convs: Sequence[Sequence[int]],
        dense: Sequence[int],
        activation: str = "relu",
        repeat: int = 1,
        pools: int | None = None,
        padded: bool = False,
        batch_norm: bool = False,
        conv_dropout: Sequence[float] = (),
        dense_dropout: Sequence[float] = (),
        conv_start: float | None = None,
    ) -> None:
        super().__init__()
        if activation not in _ACTIVATIONS:
            raise make_unknown_name_error("activation", activation, _ACTIVATIONS)
        if len(conv_dropout) > len(convs) or len(dense_dropout) > len(dense):
            raise FacekpError("there are more dropout rates than layers: give at most one for each")
        for name, count in (("the length of convs", len(convs)), ("the length of dense", len(dense))):
            check_integer(name, count, 0, MAX_DEPTH)
        check_integer("repeat", repeat, 1, MAX_DEPTH)
        check_integers("dense", dense, len(dense), 1, MAX_PLAIN_WIDTH)
        create_activation = _ACTIVATIONS[activation]
        initializer = nn.initializer.Uniform(-conv_start, conv_start) if conv_start else None

        # Layers are created only once their total size is known to be within the limit.
        feature_layers, side, weight_count = [], size, 0
        for stage, (conv, dropout) in enumerate(zip_longest(convs, conv_dropout)):
            check_integers("each stage of convs", conv, 2, 1, MAX_PLAIN_WIDTH)
            filters, kernel_size = conv
            padding = kernel_size // 2 if padded else 0
            options = {
                "padding": padding,
                "weight_attr": initializer,
                "bias_attr": False if batch_norm else None,
            }
            for _ in range(repeat):
                feature_layers += [
                    partial(nn.Conv2D, channels, filters, kernel_size, **options),
                    create_activation,
                ]
                feature_layers += [partial(nn.BatchNorm2D, filters)] if batch_norm else []
                weight_count += channels * filters * kernel_size**2
                channels, side = filters, side + 2 * padding - kernel_size + 1
            if pools is None or stage < pools:
                feature_layers.append(partial(nn.MaxPool2D, 2))
                side //= 2
            feature_layers += [partial(nn.Dropout, dropout)] if dropout else []
        if side < 1:
            raise FacekpError(f"nothing is left of {size} px after these convolutions: use a larger size")

        head_layers, in_features = [nn.Flatten], channels * side**2
        for width, dropout in zip_longest(dense, dense_dropout):
            head_layers += [partial(nn.Linear, in_features, width), create_activation]
            head_layers += [partial(nn.Dropout, dropout)] if dropout else []
            weight_count, in_features = weight_count + in_features * width, width
        check_integer("the weight count", weight_count + in_features * 2 * key_pts, 0, MAX_PLAIN_WEIGHTS)
        self.features = nn.Sequential(*(create() for create in feature_layers))
        self.head = nn.Sequential(*(create() for create in head_layers), nn.Linear(in_features, 2 * key_pts))

    def forward(self, images: paddle.Tensor) -> paddle.Tensor:
        return self.head(self.features(images))

"""The networks that `model.name` selects. Each function's keyword arguments are config keys."""

from collections.abc import Sequence
from typing import Any

from ..utils.errors import FacekpError
from .backbones import FINEST_STRIDE, Backbone, CompactBackbone, MobileNetBackbone
from .card import Card
from .classic import PlainNet, SimpleNet
from .estimator import Estimator
from .heads import FeatureSpec
from .limits import MAX_DEPTH, MAX_SPATIAL_SIZE, MAX_WIDTH, check_integer, check_integers
from .necks import PyramidNeck


def create_compact(
    card: Card,
    depth: Sequence[int] = (1, 2, 4, 1),
    widths: Sequence[int] = (16, 32, 48, 96),
    neck_width: int = 64,
    hidden_size: int = 96,
) -> Estimator:
    """A small network. `depth` counts the blocks at stride 4, 8, 16 and in the neck."""
    check_integers("depth", depth, 4, 0, MAX_DEPTH)
    check_integers("widths", widths, 4, 1, MAX_WIDTH)
    check_integer("neck_width", neck_width, 1, MAX_WIDTH)
    backbone = CompactBackbone(widths, depth[:3])
    return _add_pyramid_neck(card, backbone, hidden_size, neck_width, depth[3], 1, neck_width)


def create_mobile_pyramid(card: Card, hidden_size: int = 192) -> Estimator:
    """MobileNetV2 with a feature pyramid."""
    return _add_pyramid_neck(
        card, MobileNetBackbone(), hidden_size, width=96, depth=2, expansion=2, out_channels=128
    )


def create_detector(
    card: Card, widths: Sequence[int] = (16, 32, 48, 64), depth: Sequence[int] = (2, 5)
) -> Estimator:
    """The face detector. `depth` counts the blocks at stride 8 and 16."""
    check_integers("depth", depth, 2, 0, MAX_DEPTH)
    check_integers("widths", widths, 4, 1, MAX_WIDTH)
    return Estimator(CompactBackbone(widths, (0, *depth)), None, FeatureSpec("detection", tuple(widths[2:])))


def create_resnet50(card: Card) -> Estimator:
    """SimpleNet with random weights."""
    return SimpleNet(len(card.scheme), pretrained=False)


def create_plain(card: Card, **arguments: Any) -> Estimator:
    """PlainNet, with its own arguments."""
    return PlainNet(len(card.scheme), card.preprocessing.size, card.preprocessing.channels, **arguments)


def _add_pyramid_neck(
    card: Card,
    backbone: Backbone,
    hidden_size: int,
    width: int,
    depth: int,
    expansion: int,
    out_channels: int,
) -> Estimator:
    size, stride = card.preprocessing.size, FINEST_STRIDE * 2 ** (len(backbone.widths) - 1)
    if size % stride or card.preprocessing.channels != 3:
        raise FacekpError(f"{card.architecture['name']} needs 3 channels and a size that {stride} divides")
    check_integer("size", size, stride, MAX_SPATIAL_SIZE)
    check_integer("hidden_size", hidden_size, 1, MAX_WIDTH)
    side = size // FINEST_STRIDE
    neck = PyramidNeck(backbone.widths, side, width, depth, expansion, out_channels)
    return Estimator(
        backbone, neck, FeatureSpec("spatial", (out_channels, backbone.widths[-1]), side, hidden_size)
    )

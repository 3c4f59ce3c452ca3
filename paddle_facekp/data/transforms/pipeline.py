"""The list of transforms that a config's `framing` and `augment` sections describe."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

import numpy as np

from ...structures.preprocessing import Preprocessing
from .base import Transform
from .basic import CenterCrop, GrayNormalize, Normalize, RandomCrop, Resize, ToCHW
from .geometric import RandomAffine, RandomFlip, RandomWindowCrop, RoiCrop, RoiJitter
from .occlusion import RandomOcclusion
from .photometric import RandomColor, RandomDegradation

FRAMINGS = ("face", "photo", "stretch", "window")


@dataclass
class Framing:
    """The region that a crop covers. All kinds but "face" belong to the classic recipes."""

    kind: str = "face"  # or a square of the "photo", the whole image in a "stretch", or a "window" on the box
    photo_side: int = 256  # "photo": the short side is resized to this
    window: float = 150.0  # "window": its side in source pixels, before zooming in

    @property
    def uses_rois(self) -> bool:
        return self.kind in ("face", "window")


@dataclass
class Augmentation:
    flip: bool = True  # only for schemes with mirror pairs
    roll: float = 50.0  # maximum, in degrees
    zoom: float = 0.3  # zoom, shift and stretch are maxima, relative to the ROI's side
    shift: float = 0.14
    stretch: float = 0.12
    aligned: float = 0.5  # the probability of a nearly exact crop, as in a second pass or a tracked frame
    color: float = 0.8  # this and the following are probabilities
    degrade: float = 0.25
    cover: float = 0.4
    faceless: float = 0.05


def build_crop_transforms(
    preprocessing: Preprocessing, framing: Framing, augmentation: Augmentation | None = None
) -> list[Transform]:
    """Return the transforms that make a crop; they are deterministic without an `augmentation`."""
    size = preprocessing.size
    resize = Resize(framing.photo_side if framing.kind == "photo" else (size, size))
    if augmentation is None:
        return [RoiCrop(preprocessing)] if framing.uses_rois else [resize, CenterCrop(size)]
    if framing.kind == "window":
        return [RandomWindowCrop(size, framing.window, augmentation.zoom, augmentation.roll)]
    limits = augmentation.roll, augmentation.zoom, augmentation.shift, augmentation.stretch
    if framing.kind == "face":
        return [RoiCrop(preprocessing, RoiJitter(*limits, augmentation.aligned))]
    affine = [RandomAffine(RoiJitter(*limits))] if any(limits) else []
    return [resize, *affine, RandomCrop(size)]


def build_augmentation_transforms(
    augmentation: Augmentation,
    size: int,
    mirror: Sequence[int] | None,
    load_texture: Callable[[Random], np.ndarray],
    blendshape_mirror: Sequence[int] = (),
) -> list[Transform]:
    """Return the flip, occlusion and photometric transforms for a crop of `size` pixels."""
    return [
        *([RandomFlip(mirror, blendshape_mirror)] if augmentation.flip and mirror else []),
        RandomOcclusion(augmentation.cover, load_texture, (size / 2, size / 2, size * 0.8)),
        RandomColor(augmentation.color),
        RandomDegradation(augmentation.degrade, size / 24),
    ]


def build_input_transforms(preprocessing: Preprocessing) -> list[Transform]:
    """Return the transforms that convert a crop and its points to a network's input and targets."""
    mean, std = preprocessing.label_mean, preprocessing.label_std
    return [
        GrayNormalize(mean, std, preprocessing.channels) if preprocessing.grey else Normalize(mean, std),
        ToCHW(),
    ]

"""Crops around a face's ROI, random affine transforms and flips."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import cv2
import numpy as np

from ...structures.affine import compose_affine, flip_affine_matrix, get_affine_matrix, invert_affine
from ...structures.preprocessing import Preprocessing
from .base import Sample, Transform

_ALIGNED_JITTER = 0.25  # relative to the full jitter


def sample_roll(max_degrees: float, rng: Random) -> float:
    """Draw a roll in radians. Small angles are the most frequent, as in photos."""
    degrees = rng.uniform(-max_degrees, max_degrees) if rng.random() < 0.35 else rng.gauss(0, max_degrees / 4)
    return math.radians(degrees)


def sample_stretch_matrix(stretch: float, width: int, height: int, rng: Random) -> np.ndarray:
    """Draw a change of aspect ratio and a shear, about the centre of a `width` x `height` image."""
    scale, shear = math.exp(rng.uniform(-stretch, stretch) / 2), rng.uniform(-stretch, stretch) / 3
    x, y = (width - 1) / 2, (height - 1) / 2
    return np.array(
        [[scale, shear, x - scale * x - shear * y], [shear, 1 / scale, y - shear * x - y / scale]]
    )


@dataclass
class RoiJitter:
    """Limits of a random change of an ROI. `zoom`, `shift` and `stretch` are relative to its side."""

    roll: float = 0.0  # degrees
    zoom: float = 0.0
    shift: float = 0.0
    stretch: float = 0.0
    aligned: float = 0.0  # the probability of a much smaller change

    def perturb_roi(self, roi: Sequence[float], rng: Random) -> tuple[float, float, float, float]:
        """Return `roi` (x, y, side, roll) shifted, zoomed and rolled."""
        x, y, side, roll = roi
        strength = _ALIGNED_JITTER if rng.random() < self.aligned else 1
        x, y = (centre + side * strength * rng.uniform(-self.shift, self.shift) for centre in (x, y))
        side *= (1 + self.zoom) ** (strength * rng.uniform(-1, 1))
        return x, y, side, roll + strength**1.5 * sample_roll(self.roll, rng)


@dataclass
class RoiCrop(Transform):
    """Crop the sample's ROI as prediction does, after a random `jitter` if one is given."""

    preprocessing: Preprocessing
    jitter: RoiJitter | None = None

    def apply(self, sample: Sample) -> None:
        size = self.preprocessing.size
        if self.jitter is None:
            matrix = self.preprocessing.crop(*sample.roi)
        else:
            matrix = compose_affine(
                self.preprocessing.crop(*self.jitter.perturb_roi(sample.roi, sample.rng)),
                sample_stretch_matrix(self.jitter.stretch, size, size, sample.rng),
            )
        sample.warp(compose_affine(invert_affine(sample.matrix), matrix), size)


@dataclass
class RandomWindowCrop(Transform):
    """Crop `size` pixels from within a square of `window` source pixels on the ROI's centre."""

    size: int
    window: float
    zoom: float  # the crop's side is between 1 - zoom and 1 times the window's
    roll: float = 0.0  # degrees

    def apply(self, sample: Sample) -> None:
        rng = sample.rng
        side = self.window * rng.uniform(1 - self.zoom, 1)
        x, y = (centre + (self.window - side) * rng.uniform(-0.5, 0.5) for centre in sample.roi[:2])
        matrix = get_affine_matrix(x, y, side, self.size, sample_roll(self.roll, rng))
        sample.warp(compose_affine(invert_affine(sample.matrix), matrix), self.size)


@dataclass
class RandomAffine(Transform):
    """Roll, zoom, shift and stretch the whole image about its centre, keeping its size."""

    jitter: RoiJitter

    def apply(self, sample: Sample) -> None:
        height, width = sample.image.shape[:2]
        size = min(width, height)
        x, y, side, roll = self.jitter.perturb_roi(((width - 1) / 2, (height - 1) / 2, size, 0), sample.rng)
        matrix = get_affine_matrix(x, y, side, size, roll)
        matrix[:, 2] += (width - size) / 2, (height - size) / 2
        stretch = sample_stretch_matrix(self.jitter.stretch, width, height, sample.rng)
        sample.warp(compose_affine(matrix, stretch), (width, height))


class RandomFlip(Transform):
    """Flip half of the samples horizontally, and swap their left and right targets.

    Args:
        mirror: for each point, the index of its counterpart in the flipped image.
        blendshape_mirror: the same for blendshapes.
    """

    def __init__(self, mirror: Sequence[int], blendshape_mirror: Sequence[int] = ()) -> None:
        self._mirror, self._blendshape_mirror = np.array(mirror, int), np.array(blendshape_mirror, int)

    def apply(self, sample: Sample) -> None:
        if sample.rng.random() < 0.5:
            return
        matrix = flip_affine_matrix(np.eye(2, 3), sample.image.shape[1])
        sample.replace_image(cv2.flip(sample.image, 1), matrix)
        for name in "points", "confidence", "visibility", "depth":
            if (values := getattr(sample, name)) is not None:
                setattr(sample, name, values.take(self._mirror, axis=0))
        if sample.blendshapes is not None:
            sample.blendshapes = sample.blendshapes[self._blendshape_mirror]

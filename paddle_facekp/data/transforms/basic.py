"""Resizing, cropping and normalisation."""

from collections.abc import Sequence
from random import Random

import cv2
import numpy as np

from ...images import read_image
from ...structures.affine import get_resize_matrix
from ...structures.preprocessing import Preprocessing
from ...utils.errors import FacekpError
from .base import Sample, Transform

Size = int | Sequence[int]


class Resize(Transform):
    """Resize the image.

    Args:
        output_size: the length of the short side, or a (height, width) to stretch to.
    """

    def __init__(self, output_size: Size) -> None:
        self.output_size = _parse_size(output_size)
        self.keeps_aspect_ratio = np.ndim(output_size) == 0

    def apply(self, sample: Sample) -> None:
        old_height, old_width = sample.image.shape[:2]
        height, width = self.output_size
        if self.keeps_aspect_ratio:
            scale = height / min(old_height, old_width)
            height, width = round(old_height * scale), round(old_width * scale)
        interpolation = cv2.INTER_AREA if height < old_height and width < old_width else cv2.INTER_LINEAR
        sample.replace_image(
            cv2.resize(sample.image, (width, height), interpolation=interpolation),
            get_resize_matrix(width / old_width, height / old_height),
        )


class CenterCrop(Transform):
    """Crop the centre, for testing. Pixels outside the image are black.

    Args:
        output_size: a side or (height, width).
    """

    def __init__(self, output_size: Size) -> None:
        self.output_size = _parse_size(output_size)

    def apply(self, sample: Sample) -> None:
        height, width = self.output_size
        left = self._choose_offset(sample.image.shape[1] - width, sample.rng)
        top = self._choose_offset(sample.image.shape[0] - height, sample.rng)
        sample.warp(get_resize_matrix(1, 1, left, top), (width, height))

    def _choose_offset(self, excess: int, rng: Random) -> int:
        return excess // 2


class RandomCrop(CenterCrop):
    """Crop at a random position, for training. `np.random.seed` reproduces the crops.

    Args:
        output_size: a side or (height, width).
    """

    def _choose_offset(self, excess: int, rng: Random) -> int:
        return rng.randint(min(excess, 0), max(excess, 0))


class Normalize(Transform):
    """Scale the image to RGB floats from 0 to 1, and the points to (p - `mean`) / `std`."""

    def __init__(self, mean: float, std: float) -> None:
        if not std > 0:
            raise FacekpError(f"{type(self).__name__}: std must be positive, got {std}")
        self.mean, self.std, self._preprocessing = mean, std, Preprocessing()

    def apply(self, sample: Sample) -> None:
        (planes,) = self._preprocessing.normalize(read_image(sample.image)[None])
        sample.image, sample.points = planes.transpose(1, 2, 0), (sample.points - self.mean) / self.std
        if sample.depth is not None:
            sample.depth = sample.depth / self.std

    def restore(self, points: np.ndarray) -> np.ndarray:
        """Convert a network's normalised `points` to pixels of its input image."""
        return np.asarray(points) * self.std + self.mean


class GrayNormalize(Normalize):
    """Convert the image to grey floats from 0 to 1, and the points to (p - `mean`) / `std`.

    Args:
        mean: subtracted from every coordinate. The default is that of YouTube Faces' training table.
        std: divides every coordinate. The default is from the same table.
        channels: the number of identical output channels.
    """

    def __init__(self, mean: float = 104.47, std: float = 43.17, channels: int = 3) -> None:
        super().__init__(mean, std)
        self.channels, self._preprocessing = channels, Preprocessing(grey=True, channels=channels)


class ToCHW(Transform):
    """Move the channel axis first."""

    def apply(self, sample: Sample) -> None:
        sample.image = np.ascontiguousarray(np.atleast_3d(sample.image).transpose(2, 0, 1))


def _parse_size(size: Size) -> tuple[int, int]:
    sides = np.asarray(size)
    if sides.shape not in ((), (2,)) or sides.dtype.kind not in "iu" or sides.min() < 1:
        raise FacekpError(f"output_size must be a positive integer or (height, width), got {size!r}")
    height, width = np.broadcast_to(sides, 2).tolist()
    return height, width

"""The sample type and the base class of all transforms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import TypeVar

import numpy as np

from ...structures.affine import compose_affine, transform_points, warp_image

ImageAndPoints = tuple[np.ndarray, np.ndarray]


@dataclass
class Sample:
    """An image with its targets.

    A transform rebinds the fields and never writes into their arrays, which belong to a cache.
    """

    image: np.ndarray
    points: np.ndarray  # (K, 2) in `image`; NaN where missing
    rng: Random
    matrix: np.ndarray = field(default_factory=lambda: np.eye(2, 3))  # from the source image to `image`
    roi: Sequence[float] = ()  # the face's x, y, side and roll in the source image
    is_face: bool = True
    confidence: np.ndarray | None = None  # (K,) below 1 for uncertain model-labelled points
    visibility: np.ndarray | None = None  # (K,) 1 or 0; NaN where unknown
    depth: np.ndarray | None = None  # (K,) in the unit of `points`
    blendshapes: np.ndarray | None = None

    def replace_image(self, image: np.ndarray, matrix: np.ndarray) -> None:
        """Set `image`, which `matrix` made from the current one, and transform the targets to match."""
        self.image, self.points = image, transform_points(self.points, matrix)
        self.matrix = compose_affine(self.matrix, matrix)
        if self.depth is not None:
            (a, b, _), (c, d, _) = matrix.tolist()
            self.depth = self.depth * math.sqrt(abs(a * d - b * c))

    def warp(self, matrix: np.ndarray, size: int | tuple[int, int]) -> None:
        """Apply `matrix` to the image and the targets. `size` is a side or (width, height)."""
        self.replace_image(warp_image(self.image, matrix, size), matrix)

    def mark_invisible(self, mask: np.ndarray) -> None:
        """Set the visibility to 0 where the (K,) `mask` is true."""
        if self.visibility is not None:
            self.visibility = np.where(mask, 0, self.visibility)


SampleT = TypeVar("SampleT", Sample, ImageAndPoints)


class Transform:
    """Maps a `Sample`, or an (image, points) pair as in `paddle.vision.transforms.Compose`.

    Images are (H, W) or (H, W, C). A pair's points are flat or (K, 2), and keep their shape.
    """

    def __call__(self, sample: SampleT) -> SampleT:
        if isinstance(sample, Sample):
            self.apply(sample)
            return sample
        image, points = map(np.asarray, sample)
        # NumPy's global generator is the one that Paddle's loader reseeds for each worker and epoch.
        wrapped = Sample(image, points.reshape(-1, 2), Random(int(np.random.randint(2**31))))
        self.apply(wrapped)
        return wrapped.image, wrapped.points.reshape(points.shape)

    def apply(self, sample: Sample) -> None:
        """Update the fields of `sample`."""
        raise NotImplementedError


class Compose(Transform):
    """Apply `transforms` in order."""

    def __init__(self, transforms: Sequence[Transform]) -> None:
        self.transforms = list(transforms)

    def apply(self, sample: Sample) -> None:
        for transform in self.transforms:
            transform(sample)


def sample_log_uniform(low: float, high: float, rng: Random) -> float:
    """Draw a value between `low` and `high` whose logarithm is uniform."""
    return low * (high / low) ** rng.random()

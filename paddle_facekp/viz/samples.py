"""A preview of labelled faces before and after augmentation."""

from pathlib import Path
from random import Random

import numpy as np

from ..data.annotations import Annotations
from ..data.samples import FaceLoader
from ..data.transforms import Compose
from ..data.transforms.pipeline import Augmentation, build_augmentation_transforms, build_crop_transforms
from ..structures.preprocessing import Preprocessing
from ..structures.shapes import compute_mean_shape
from ..utils.errors import FacekpError
from .draw import LABELLED, draw_points, grid

_AUGMENTED_COUNT = 4
_MIN_OUTLINE_POINTS = 20  # a smaller scheme covers only the centre of a face


def draw_samples(annotations: Annotations, count: int = 6, seed: int = 0) -> np.ndarray:
    """Draw one row for each of `count` random faces: its plain crop, then augmented crops."""
    labelled = np.flatnonzero(np.isfinite(annotations.points).any(axis=(1, 2)) & ~annotations.ignored)
    if not len(labelled):
        raise FacekpError("these labels contain no points to draw")
    rows = np.sort(np.random.default_rng(seed).permutation(labelled)[:count])
    faces, preprocessing, rng = annotations.select(rows), Preprocessing(size=224), Random(seed)
    if len(faces.scheme) < _MIN_OUTLINE_POINTS:
        preprocessing.margin *= 2
    loader, augmentation = FaceLoader(faces, preprocessing, compute_mean_shape(faces.points)), Augmentation()
    augment = Compose(
        build_crop_transforms(preprocessing, loader.framing, augmentation)
        + build_augmentation_transforms(
            augmentation, preprocessing.size, faces.scheme.mirror, loader.load_texture
        )
    )
    tiles, captions = [], []
    for index, image in enumerate(faces.images):
        augmented = [augment(loader.load_sample(index, rng, upright=True)) for _ in range(_AUGMENTED_COUNT)]
        for sample in [loader.load_crop(index), *augmented]:
            tiles.append(draw_points(sample.image, sample.points, faces.scheme, color=LABELLED))
        name = image.name if isinstance(image, Path) else ""
        captions += [f"{rows[index] + 1} {name}"] + ["augmented"] * _AUGMENTED_COUNT
    return grid(tiles, 1 + _AUGMENTED_COUNT, captions)

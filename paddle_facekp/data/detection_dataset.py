"""Images with boxes as training crops for the detector."""

import math
from itertools import product
from random import Random
from typing import Any

import cv2
import numpy as np

from ..backend import paddle
from ..images import read_image
from ..structures import detection_codec
from ..structures.affine import compose_affine, get_affine_matrix, warp_image
from ..structures.preprocessing import Preprocessing
from .annotations import Annotations
from .cache import PatchCache
from .transforms.base import Compose, Sample, sample_log_uniform
from .transforms.geometric import RandomFlip, sample_stretch_matrix
from .transforms.occlusion import RandomOcclusion
from .transforms.photometric import RandomColor, RandomDegradation
from .transforms.pipeline import Augmentation, build_input_transforms

_FACE_CROP_PROBABILITY = 0.7  # the other crops are at random positions
_MOSAIC_PROBABILITY = 0.5  # a crop of four tiles holds more faces for the same training time
_MAGNIFIED_PROBABILITY = 0.03  # a face too large for any level: its eyes and nostrils are background
_BACKGROUND_PROBABILITY = 0.75
_MAX_SCALE = 1.6
_ALIGNED_ROLL = 10  # degrees

LabelledCrop = tuple[Sample, np.ndarray, np.ndarray, np.ndarray]


class DetectionDataset(paddle.io.Dataset):
    """Yields a random crop and its encoded targets for each image, with or without faces.

    The two points of a face are the ends of a vector along its roll, NaN if that is unknown.
    """

    def __init__(
        self,
        annotations: Annotations,
        preprocessing: Preprocessing,
        augmentation: Augmentation,
        cache: PatchCache,
    ) -> None:
        super().__init__()
        self._faces, self._size, self._augmentation = annotations, preprocessing.size, augmentation
        self._cache, self._to_input, self.rng = (
            cache,
            Compose(build_input_transforms(preprocessing)),
            Random(0),
        )
        groups = annotations.group_rows_by_image()
        self._images = [annotations.images[rows[0]] for rows in groups] + list(annotations.background_images)
        self._rows = [np.array(rows, int) for rows in groups + [[]] * len(annotations.background_images)]
        # A crop contains few of a crowd's faces, so crowds are drawn more often.
        repeats = np.sqrt(self.count_faces()).round().clip(min=1).astype(int)
        self.indices = np.arange(len(self)).repeat(repeats)

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, index: int) -> dict[str, Any]:
        is_mosaic = self.rng.random() < _MOSAIC_PROBABILITY
        sample, boxes, ignored, rolls = (
            self.sample_mosaic(index) if is_mosaic else self.sample_crop(index, self._size)
        )
        targets = [
            detection_codec.encode(boxes, ignored, level, self._size, rolls)
            for level in detection_codec.LEVELS
        ]
        return {"image": self._to_input(sample).image, "maps": np.hstack(targets)}

    def count_faces(self) -> np.ndarray:
        """Return the number of faces to detect in each image."""
        return np.array([(~self._faces.ignored[rows]).sum() for rows in self._rows])

    def preload(self, index: int) -> bool:
        """Decode one image into the cache. Returns False once the cache is full."""
        self._load_image(index)
        return not self._cache.is_full

    def sample_mosaic(self, index: int) -> LabelledCrop:
        """Like `sample_crop`, for a 2x2 grid of crops: one of image `index`, the others of random images."""
        size, parts = self._size // 2, []
        image = np.empty((self._size, self._size, 3), np.uint8)
        for left, top in product((0, size), repeat=2):
            sample, boxes, ignored, rolls = self.sample_crop(index, size)
            image[top : top + size, left : left + size] = sample.image
            # 0 at the tile's centre and 1 at its border. A face centred on another tile is background.
            offsets = abs(boxes[:, :2] + boxes[:, 2:] - size).max(axis=1) / size
            is_cut, kept = (offsets > 1) | (boxes[:, 3] - boxes[:, 1] > 1.1 * size), offsets < 1.2
            parts.append((boxes[kept] + (left, top, left, top), (ignored | is_cut)[kept], rolls[kept]))
            index = int(self.indices[self.rng.randrange(len(self.indices))])
        boxes, ignored, rolls = map(np.concatenate, zip(*parts, strict=True))
        return Sample(image, (boxes[:, :2] + boxes[:, 2:]) / 2, self.rng), boxes, ignored, rolls

    def sample_crop(self, index: int, size: int) -> LabelledCrop:
        """Return an augmented crop, the boxes that intersect it, their `ignored` flags and their rolls."""
        augmentation, rng, image = self._augmentation, self.rng, self._load_image(index)
        boxes, ignored = self._faces.boxes[self._rows[index]], self._faces.ignored[self._rows[index]]
        centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
        face_index = None
        if not ignored.all() and rng.random() < _FACE_CROP_PROBABILITY:
            face_index = rng.choice(np.flatnonzero(~ignored).tolist())
            side, min_size = sides[face_index].max(), detection_codec.LEVELS[0].min_size
            level_limit = detection_codec.LEVELS[-1].max_size
            max_size = max(min_size, min(level_limit, 0.875 * size, side * _MAX_SCALE))
            face_size = sample_log_uniform(max(0.7 * min_size, min(side / 8, max_size)), max_size, rng)
            if rng.random() < _MAGNIFIED_PROBABILITY:
                face_size = level_limit * sample_log_uniform(1.6, 8, rng)
            scale, max_shift = face_size / side, abs(0.45 * size - 0.3 * face_size)
            x, y = (centre + rng.uniform(-1, 1) * max_shift / scale for centre in centres[face_index])
        else:
            scale = sample_log_uniform(0.18, _MAX_SCALE, rng)
            x, y = (rng.uniform(0.15, 0.85) * length for length in image.shape[1::-1])
        # Uniform, since an inverted face is as hard to learn as an upright one.
        is_aligned = rng.random() < augmentation.aligned
        roll = math.radians(rng.uniform(-1, 1) * min(augmentation.roll, _ALIGNED_ROLL if is_aligned else 180))
        matrix = get_affine_matrix(x, y, size / scale, size, roll)
        sample = Sample(image, centres, rng)
        sample.warp(
            compose_affine(matrix, sample_stretch_matrix(augmentation.stretch, size, size, rng)), size
        )
        if self._faces.background_images and rng.random() < _BACKGROUND_PROBABILITY:
            self._fill_border(sample, image.shape[:2])
        if augmentation.flip:
            RandomFlip(range(len(boxes)))(sample)
        # A box keeps its sides under rotation, so they have the same meaning at every roll.
        centres, half_sides, max_radius = sample.points, sides * (scale / 2), 1.5
        if face_index is not None:
            half_side = half_sides[face_index].max()
            face, max_radius = (
                (centres[face_index, 0], centres[face_index, 1], 1.6 * half_side),
                min(half_side, size / 2) / 8,
            )
            RandomOcclusion(augmentation.cover, self._load_texture, face)(sample)
        RandomColor(augmentation.color)(sample)
        RandomDegradation(augmentation.degrade, max_radius)(sample)
        intersects = ((centres + half_sides > 0) & (centres - half_sides < size)).all(axis=1)
        starts, ends = self._faces.points[self._rows[index]].transpose(1, 0, 2)
        directions = (ends - starts) @ sample.matrix[:, :2].T
        if np.linalg.det(sample.matrix[:, :2]) < 0:  # a flip also swaps the face's left and right
            directions = -directions
        boxes, rolls = (
            np.hstack([centres - half_sides, centres + half_sides]),
            np.arctan2(directions[:, 1], directions[:, 0]),
        )
        return sample, boxes[intersects], ignored[intersects], rolls[intersects]

    def _fill_border(self, sample: Sample, source_shape: tuple[int, ...]) -> None:
        """Replace the black outside the source image, or any small image on black is learnt as a face."""
        size, rng = len(sample.image), self.rng
        is_inside = cv2.warpAffine(
            np.ones(source_shape, np.uint8), sample.matrix, (size, size), flags=cv2.INTER_NEAREST
        )
        if not is_inside.all():
            background = self._load_image(len(self) - 1 - rng.randrange(len(self._faces.background_images)))
            height, width = background.shape[:2]
            side, roll = min(height, width) * rng.uniform(0.5, 1.2), rng.uniform(-0.3, 0.3)
            filled = warp_image(background, get_affine_matrix(width / 2, height / 2, side, size, roll), size)
            sample.image = cv2.copyTo(sample.image, is_inside, filled)

    def _load_image(self, index: int) -> np.ndarray:
        return self._cache.get(index, lambda: (read_image(self._images[index]), np.eye(2, 3)))[0]

    def _load_texture(self, rng: Random) -> np.ndarray:
        return self._load_image(rng.randrange(len(self)))

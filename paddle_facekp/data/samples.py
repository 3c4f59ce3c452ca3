"""Loads labelled faces, and negatives for the face score, as samples for the transforms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

import numpy as np

from ..images import read_image
from ..structures.boxes import compute_tight_boxes, convert_boxes_to_rois
from ..structures.preprocessing import Preprocessing
from ..structures.shapes import compute_upright_rois, fit_shape
from ..utils.errors import FacekpError
from .annotations import Annotations, ImageSource
from .cache import Patch, PatchCache, crop_patch
from .transforms.base import Compose, Sample, sample_log_uniform
from .transforms.pipeline import Framing, build_crop_transforms

_PATCH_SIDE = 1.9  # relative to the crop's side: enough for roll, zoom and shift
_INVERTED_PROBABILITY = 0.25  # among negatives
_INVERTED_RANGE = math.radians(35)  # around 180 degrees


class Proposal(NamedTuple):
    """An ROI without points, which trains only the face score."""

    image: ImageSource
    x: float
    y: float
    side: float
    is_face: bool


def compute_label_rois(
    annotations: Annotations, box: str, shape: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute each face's ROI from its labels.

    Args:
        annotations: the faces.
        box: "points" for the points' tight box, "file" for the label file's box.
        shape: the (K, 2) mean shape, which completes missing points.

    Returns:
        (N, 4) ROIs with a roll of 0, and (N, 4) ROIs rolled like the faces; NaN where unknown.
    """
    file_rois = convert_boxes_to_rois(annotations.boxes)
    if box == "file":
        return file_rois, file_rois
    labels, fitted = annotations.points, fit_shape(annotations.points, shape)
    # A turned-away point lies behind the others, where prediction puts it too. The frontal `shape` would
    # put it beside them, and enlarge the ROI of a profile by 40%.
    boxes = compute_tight_boxes(labels)[:, None]
    fitted = np.where(annotations.covered[..., None], fitted.clip(boxes[..., :2], boxes[..., 2:]), fitted)
    points = np.where(np.isnan(labels), fitted, labels)
    rois, upright_rois = (
        convert_boxes_to_rois(compute_tight_boxes(points)),
        compute_upright_rois(points, shape),
    )
    is_valid = (upright_rois[:, 2] > 0)[:, None]
    return np.where(is_valid, rois, file_rois), np.where(is_valid, upright_rois, file_rois)


def find_outside_points(points: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return the (K,) mask of `points` outside a `width` x `height` image; false for NaN."""
    x, y = points.T
    return (np.minimum(x, y) < -0.5) | (x > width - 0.5) | (y > height - 0.5)


@dataclass
class FaceLoader:
    """Loads the faces of `annotations` through a cache.

    `targets` holds optional per-face arrays under the names of `Sample`'s fields. By default a point
    has a confidence of 1, and is visible unless it is marked as covered or lies outside the image.
    """

    annotations: Annotations
    preprocessing: Preprocessing
    mean_shape: np.ndarray
    framing: Framing = field(default_factory=Framing)
    cache: PatchCache = field(default_factory=lambda: PatchCache(256))
    targets: dict[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        faces, box = self.annotations, self.preprocessing.box
        self.rois, self.upright_rois = compute_label_rois(faces, box, self.mean_shape)
        if self.framing.uses_rois and not (self.rois[:, 2] > 0).all():
            image = faces.images[int(np.argmin(self.rois[:, 2] > 0))]
            cause = "no box" if box == "file" else "neither a box nor two distinct points"
            source = "the table" if isinstance(image, np.ndarray) else image
            raise FacekpError(f"a face in {source} has {cause}: label or remove it")
        self.targets = {**make_default_targets(faces), **self.targets}
        self._cache_key = object()

    def __len__(self) -> int:
        return len(self.annotations)

    def load_sample(self, index: int, rng: Random, upright: bool = False) -> Sample:
        """Load a face with the ROI of its box or, if `upright`, with the ROI rolled like the face."""
        image, matrix = self.load_patch(index)
        sample = Sample(image, self.annotations.points[index], rng)
        for name, values in self.targets.items():
            setattr(sample, name, values[index])
        sample.replace_image(image, matrix)
        sample.roi = (self.upright_rois if upright else self.rois)[index].tolist()
        sample.mark_invisible(find_outside_points(sample.points, image.shape[1], image.shape[0]))
        return sample

    def load_crop(self, index: int) -> Sample:
        """Load a face as prediction crops it, without normalisation."""
        transform = Compose(build_crop_transforms(self.preprocessing, self.framing))
        return transform(self.load_sample(index, Random(0)))

    def load_patch(self, index: int) -> Patch:
        """Return the pixels that the crops of one face can cover."""

        def load() -> Patch:
            image = self.annotations.load_image(index)
            if self.framing.kind != "face":
                return image, np.eye(2, 3)
            return self.crop_context(image, *self.rois[index, :3])

        return self.cache.get((self._cache_key, index), load)

    def load_texture(self, rng: Random) -> np.ndarray:
        """Return the pixels of a random face, for an occluder."""
        return self.load_patch(rng.randrange(len(self)))[0]

    def crop_context(self, image: np.ndarray, x: float, y: float, side: float) -> Patch:
        """Crop the part of `image` that augmented crops of the ROI can cover."""
        margin, size = self.preprocessing.margin, self.preprocessing.size
        return crop_patch(image, x, y, side * margin * _PATCH_SIDE, size * _PATCH_SIDE)


def make_default_targets(faces: Annotations) -> dict[str, np.ndarray]:
    """Return the (N, K) `confidence` and `visibility` targets that the labels imply."""
    is_unknown = np.isnan(faces.points[..., 0]) & ~faces.covered
    visibility = np.where(is_unknown, np.nan, ~faces.covered).astype(np.float32)
    return {"confidence": np.ones_like(visibility), "visibility": visibility}


@dataclass
class NegativeLoader:
    """Loads samples without points: proposals, backgrounds, ROIs beside a face and inverted faces."""

    faces: FaceLoader
    probability: float  # of replacing a training sample
    proposals: Sequence[Proposal] = ()
    includes_inverted: bool = False

    def load_sample(self, index: int, rng: Random) -> Sample:
        """Load a random negative; face `index` is the source of those that are made from a face."""
        faces, is_face, roll = self.faces, False, 0.0
        backgrounds = faces.annotations.background_images
        if self.includes_inverted and rng.random() < _INVERTED_PROBABILITY:
            image, matrix = faces.load_patch(index)
            x, y, side, roll = faces.upright_rois[index].tolist()
            roll += math.pi + rng.uniform(-_INVERTED_RANGE, _INVERTED_RANGE)
        elif self.proposals and rng.random() < 0.8:
            proposal_index = rng.randrange(len(self.proposals))
            source, x, y, side, is_face = self.proposals[proposal_index]
            image, matrix = faces.cache.get(
                ("proposal", proposal_index), lambda: faces.crop_context(read_image(source), x, y, side)
            )
        elif backgrounds and rng.random() < 0.6:
            path = rng.choice(backgrounds)
            image, matrix = faces.cache.get(path, lambda: (read_image(path), np.eye(2, 3)))
            x, y = (rng.uniform(0.15, 0.85) * length for length in image.shape[1::-1])
            side = min(image.shape[:2]) * sample_log_uniform(0.1, 1, rng) / faces.preprocessing.margin
        else:
            image, matrix = faces.load_patch(index)
            x, y, side, _ = faces.upright_rois[index].tolist()
            angle, distance = (
                rng.uniform(0, math.tau),
                side * faces.preprocessing.margin * rng.uniform(0.55, 0.8),
            )
            x, y = x + distance * math.cos(angle), y + distance * math.sin(angle)
            side *= rng.uniform(0.3, 0.7)
        points = np.full((len(faces.annotations.scheme), 2), np.nan)
        return Sample(image, points, rng, matrix, (x, y, side, roll), is_face)

"""Masks of the faces whose points are geometrically implausible."""

import numpy as np

from ..structures.boxes import compute_tight_boxes
from ..structures.shapes import convert_to_complex
from .annotations import Annotations

_MIN_INSIDE_POINTS = 0.5
_MIN_INSIDE_AREA = 0.2


def find_outside_faces(annotations: Annotations, image_sizes: np.ndarray) -> np.ndarray:
    """Mask the faces that are mostly outside their image, of (N, 2) `image_sizes`, or have a stray point.

    Correct labels continue beyond the border for a face that it cuts.
    """
    boxes, points = annotations.get_face_boxes(), annotations.points
    inside = np.clip(boxes, 0, np.tile(image_sizes, 2))
    excess = np.abs(boxes - inside).max(axis=1)
    inside_sizes, box_sizes = inside[:, 2:] - inside[:, :2], boxes[:, 2:] - boxes[:, :2]
    inside_count = ((points >= 0) & (points <= image_sizes[:, None])).all(axis=2).sum(axis=1)
    point_count = np.isfinite(points[..., 0]).sum(axis=1)
    is_mostly_outside = np.where(
        point_count > 0,
        inside_count < _MIN_INSIDE_POINTS * point_count,
        inside_sizes.prod(axis=1) < _MIN_INSIDE_AREA * box_sizes.prod(axis=1),
    )
    is_outside = is_mostly_outside & (excess > inside_sizes.max(axis=1) / 2)
    return (is_outside | (excess > image_sizes.max(axis=1))) & ~annotations.ignored


def find_empty_faces(annotations: Annotations) -> np.ndarray:
    """Mask the faces that have neither a box nor two distinct points, and so cannot be cropped."""
    boxes = np.stack([compute_tight_boxes(annotations.points), annotations.boxes])
    return ~(boxes[..., 2:] > boxes[..., :2]).any(axis=(0, 2)) & ~annotations.ignored


def find_collapsed_faces(annotations: Annotations) -> np.ndarray:
    """Mask the faces whose two normalising points are equal."""
    if annotations.scheme.normalizer is None:
        return np.zeros(len(annotations), bool)
    first, second = annotations.scheme.normalizer
    return (annotations.points[:, first] == annotations.points[:, second]).all(axis=1)


def find_reflected_faces(annotations: Annotations) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks of the faces with x and y swapped, and with left and right swapped.

    Both are reflections, which no roll produces: the mouth is on the wrong side of the eye line. Swapping
    x and y makes that line vertical; mirroring keeps it horizontal.
    """
    if len(annotations.scheme) < 3 or not len(annotations):
        return np.zeros(len(annotations), bool), np.zeros(len(annotations), bool)
    points = convert_to_complex(annotations.points)
    left, right, lower = _select_anchors(annotations, points)
    eye_line = points[:, right] - points[:, left]
    downward = _compute_nanmean(points[:, lower], axis=1) - points[:, left]
    is_reflected = (downward * eye_line.conj()).imag < -0.1 * np.abs(eye_line) ** 2
    is_vertical = np.abs(eye_line.imag) > np.abs(eye_line.real)
    return is_reflected & is_vertical, is_reflected & ~is_vertical


def _select_anchors(annotations: Annotations, points: np.ndarray) -> tuple[int, int, list[int]]:
    """Return two indices, and indices of points below the line between them when it runs rightwards."""
    scheme = annotations.scheme
    lower = [*scheme.regions.get("nose", ()), *scheme.regions.get("mouth", ())]
    if scheme.normalizer is not None and lower:
        return *scheme.normalizer, lower
    # The scheme does not define them, so the set's mean face is the reference.
    boxes = compute_tight_boxes(annotations.points)
    sides = np.maximum((boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True), 1e-9)
    centred = points - _compute_nanmean(points, axis=1)[:, None]
    mean = np.nan_to_num(_compute_nanmean(centred * (1 / sides), axis=0))
    left, right = scheme.normalizer or (int(mean.real.argmin()), int(mean.real.argmax()))
    offsets = ((mean - mean[left]) * (mean[right] - mean[left]).conj()).imag
    farthest = int(np.abs(offsets).argmax())
    return (left, right, [farthest]) if offsets[farthest] > 0 else (right, left, [farthest])


def _compute_nanmean(values: np.ndarray, axis: int) -> np.ndarray:
    """np.nanmean without its warning for all-NaN slices."""
    counts = (~np.isnan(values)).sum(axis)
    return np.nansum(values, axis) * np.where(counts, 1 / np.maximum(counts, 1), np.nan)

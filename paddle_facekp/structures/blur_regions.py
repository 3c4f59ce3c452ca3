"""Blur regions (centre x, centre y, width, height) and their rendering."""

import cv2
import numpy as np

from .boxes import compute_tight_boxes

_CELL_COUNT = 4  # mean colours kept across a face. A Gaussian blur can be partly inverted; averaging cannot
_MASK_SIZE = 64  # pixels across a face at which the mask is drawn
_MAX_FACE_OFFSET = 0.6  # of a face's points from its region's centre, relative to the region's sides
_POINT_MARGIN = 0.12  # around a face's points, relative to their longer side; the outline's corners are round
_DILATION_KERNEL = np.ones((3, 3), np.uint8)
_UNIT_CIRCLE = np.exp(2j * np.pi * np.arange(24) / 24)
# Between an ellipse, which cuts the jaw and forehead of a turned head, and a rectangle.
_UNIT_OUTLINE = _UNIT_CIRCLE / (abs(_UNIT_CIRCLE.real) ** 2.5 + abs(_UNIT_CIRCLE.imag) ** 2.5) ** 0.4 / 2


def blur_regions(image: np.ndarray, regions: np.ndarray, in_place: bool = False) -> np.ndarray:
    """Blur a rounded rectangle for each region.

    Args:
        image: an RGB uint8 array.
        regions: (N, 4) regions.
        in_place: modify `image` instead of a copy.

    Returns:
        The blurred image.
    """
    canvas = image if in_place else image.copy()
    for outline in compute_outlines(regions):
        blur_convex_hull(canvas, outline)
    return canvas


def extend_regions(regions: np.ndarray, face_points: np.ndarray) -> np.ndarray:
    """Return the (N, 4) `regions`, with the one nearest to each face of (M, K, 2) `face_points` enlarged."""
    if not len(regions):
        return regions
    regions = regions.copy()
    for minimum, maximum in compute_tight_boxes(face_points).reshape(-1, 2, 2):
        offsets = (abs(regions[:, :2] - (minimum + maximum) / 2) / regions[:, 2:]).max(axis=1)
        if offsets[index := offsets.argmin()] <= _MAX_FACE_OFFSET:
            centre, size = regions[index].reshape(2, 2)
            margin = _POINT_MARGIN * max(maximum - minimum)
            start = np.minimum(centre - size / 2, minimum - margin)
            stop = np.maximum(centre + size / 2, maximum + margin)
            regions[index] = *(start + stop) / 2, *(stop - start)
    return regions


def compute_outlines(regions: np.ndarray) -> np.ndarray:
    """Convert (N, 4) regions to (N, 24, 2) polygons."""
    x, y, width, height = regions.T[..., None]
    return np.stack([x + width * _UNIT_OUTLINE.real, y + height * _UNIT_OUTLINE.imag], axis=-1)


def blur_convex_hull(canvas: np.ndarray, points: np.ndarray) -> None:
    """Replace the convex hull of the (K, 2) `points` by a smooth blend of its mean colours, in place."""
    minimum, maximum = points.min(axis=0), points.max(axis=0)
    side, limits = max(4.0, float((maximum - minimum).max())), canvas.shape[1::-1]
    start = np.clip(minimum - side / 8, 0, limits).astype(int)
    stop = np.clip(maximum + side / 8 + 2, 0, limits).astype(int)
    if (stop <= start).any():
        return
    patch, size = canvas[start[1] : stop[1], start[0] : stop[0]], stop - start
    grid_size = np.rint(size * _CELL_COUNT / side).clip(min=1).astype(int)
    mask_size = np.ceil(size * _MASK_SIZE / side).astype(int)
    cells = cv2.resize(patch, grid_size, interpolation=cv2.INTER_AREA)
    blurred = cv2.resize(cv2.GaussianBlur(cv2.resize(cells, mask_size), (0, 0), 4), size)
    hull = cv2.convexHull(np.rint(((points - start + 0.5) * mask_size / size - 0.5) * 16).astype(np.int32))
    mask = cv2.fillConvexPoly(np.zeros(mask_size[::-1], np.uint8), hull, 255, shift=4)
    # Dilated by the radius of the feathering, so that the transition lies outside the hull.
    mask = cv2.GaussianBlur(cv2.dilate(mask, _DILATION_KERNEL), (3, 3), 0)
    alpha = cv2.resize(mask.astype(np.float32) / 255, size)
    patch[:] = cv2.blendLinear(blurred, patch, alpha, 1 - alpha)

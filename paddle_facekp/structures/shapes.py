"""Point sets as shapes: the similarity fit, upright ROIs and the mean shape."""

import math

import numpy as np

from .boxes import Roi, compute_tight_box, compute_tight_boxes, convert_boxes_to_rois


def convert_to_complex(points: np.ndarray) -> np.ndarray:
    """Convert (..., 2) points to (...) x + iy, where rotation and scaling are one multiplication."""
    return np.ascontiguousarray(points, float).view(complex)[..., 0]


def convert_to_points(numbers: np.ndarray) -> np.ndarray:
    """Invert `convert_to_complex`."""
    return np.ascontiguousarray(numbers)[..., None].view(float)


def fit_similarity(source: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit `target = factor * source + offset` by least squares, ignoring NaN targets.

    Args:
        source: (K, 2) or (N, K, 2) points.
        targets: (N, K, 2) points.

    Returns:
        (N,) complex factors (scale and clockwise rotation) and (N,) complex offsets; NaN where a
        target has fewer than two points.
    """
    target = convert_to_complex(targets)
    is_known = ~np.isnan(target)
    target, known = np.where(is_known, target, 0), np.where(is_known, convert_to_complex(source), 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        point_count = is_known.sum(axis=1)
        source_mean = known.sum(axis=1) / point_count
        centred = ((known - source_mean[:, None]) * is_known).conj()
        factors = (target * centred).sum(axis=1) / (known * centred).sum(axis=1).real
        return factors, target.sum(axis=1) / point_count - factors * source_mean


def fit_shape(points: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Return the (K, 2) `shape` similarity-fitted to each face of the (N, K, 2) `points`."""
    factors, offsets = fit_similarity(shape, points)
    return convert_to_points(convert_to_complex(shape) * factors[:, None] + offsets[:, None])


def compute_upright_roi(points: np.ndarray, shape: np.ndarray) -> Roi:
    """Return the ROI of (K, 2) `points`, rolled like the face. `shape` is upright and zero-mean."""
    (xx, xy), (yx, yy) = shape.T.dot(points).tolist()
    roll = math.atan2(xy - yx, xx + yy)
    cos, sin = math.cos(roll), math.sin(roll)
    upright = np.array([[cos, sin], [-sin, cos]], points.dtype).dot(points.T)
    left, top, right, bottom = compute_tight_box(upright[0], upright[1])
    x, y = (left + right) / 2, (top + bottom) / 2
    return cos * x - sin * y, sin * x + cos * y, max(right - left, bottom - top), roll


def compute_upright_rois(points: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Vectorised `compute_upright_roi`, for the (N, K, 2) points of a dataset."""
    faces = convert_to_complex(points)
    roll = np.angle(faces @ convert_to_complex(shape).conj())
    rotation = np.exp(1j * roll)
    upright = faces / rotation[:, None]
    xs, ys = upright.real, upright.imag
    left, top, right, bottom = xs.min(axis=1), ys.min(axis=1), xs.max(axis=1), ys.max(axis=1)
    centre = (left + right + 1j * (top + bottom)) * rotation / 2
    return np.array([centre.real, centre.imag, np.maximum(right - left, bottom - top), roll]).T


def compute_mean_shape(points: np.ndarray) -> np.ndarray:
    """Return the (K, 2) mean of box-normalised faces, with a mean of 0 and a longer side of 1."""
    point_counts = np.isfinite(points).all(axis=2).sum(axis=1)
    rois = convert_boxes_to_rois(compute_tight_boxes(points))
    usable = (point_counts >= point_counts.max() / 2) & (rois[:, 2] > 0)
    normalized = (points[usable] - rois[usable, None, :2]) / rois[usable, 2, None, None]
    shape = np.ma.masked_invalid(normalized).mean(axis=0).filled(0)
    return (shape - shape.mean(axis=0)) / max(np.ptp(shape, axis=0).max(), 1e-9)

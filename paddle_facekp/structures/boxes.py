"""Boxes (x1, y1, x2, y2) and ROIs (centre x, centre y, side, clockwise roll in radians)."""

from collections.abc import Sequence

import cv2
import numpy as np

# One box or ROI. For the usual one or two faces, plain floats are several times faster than NumPy.
Box = Sequence[float]
Roi = Sequence[float]


def compute_tight_boxes(points: np.ndarray) -> np.ndarray:
    """Convert (..., K, 2) points to (..., 4) boxes, ignoring NaN points; NaN if all points are."""
    axes = np.ascontiguousarray(np.swapaxes(points, -1, -2), float)  # contiguous rows reduce much faster
    minimum = np.fmin.reduce(axes, axis=-1, initial=np.nan)
    maximum = np.fmax.reduce(axes, axis=-1, initial=np.nan)
    return np.concatenate([minimum, maximum], axis=-1)


def compute_tight_box(xs: np.ndarray, ys: np.ndarray) -> Box:
    """Return the box of one face's finite coordinates."""
    (left, right, _, _), (top, bottom, _, _) = cv2.minMaxLoc(xs), cv2.minMaxLoc(ys)
    return left, top, right, bottom


def compute_box_iou(first: np.ndarray, second: np.ndarray, of_smaller: bool = False) -> np.ndarray:
    """Return the pairwise intersection over union, or over the smaller area if `of_smaller`."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    intersection = np.maximum(sides, 0).prod(axis=2)
    first_area = (first[:, 2:] - first[:, :2]).prod(axis=1)[:, None]
    second_area = (second[:, 2:] - second[:, :2]).prod(axis=1)
    divisor = np.minimum(first_area, second_area) if of_smaller else first_area + second_area - intersection
    return intersection / np.maximum(divisor, 1e-9)


def compute_overlaps(first: Box, second: Box) -> tuple[float, float]:
    """Return the intersection of two boxes over their union, and over the smaller area."""
    width = min(first[2], second[2]) - max(first[0], second[0])
    height = min(first[3], second[3]) - max(first[1], second[1])
    if width <= 0 or height <= 0:
        return 0.0, 0.0
    first_area = (first[2] - first[0]) * (first[3] - first[1])
    second_area = (second[2] - second[0]) * (second[3] - second[1])
    intersection = width * height
    return intersection / (first_area + second_area - intersection), intersection / min(
        first_area, second_area
    )


def match_boxes(first: np.ndarray, second: np.ndarray, min_overlap: float) -> list[tuple[int, int]]:
    """Return one-to-one index pairs with IoU >= `min_overlap`, matched greedily by descending IoU."""
    iou = compute_box_iou(first, second)
    pairs = []
    while iou.size and iou.max() >= min_overlap:
        row, column = divmod(int(iou.argmax()), len(second))
        pairs.append((row, column))
        iou[row] = iou[:, column] = -1
    return pairs


def convert_boxes_to_rois(boxes: np.ndarray) -> np.ndarray:
    """Convert (N, 4) boxes to (N, 4) ROIs with the longer side and a roll of 0."""
    sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True)
    return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, sides, np.zeros_like(sides)])


def convert_roi_to_box(roi: Roi) -> Box:
    """Return the square box of `roi`, ignoring its roll."""
    x, y, side, _ = roi
    return x - side / 2, y - side / 2, x + side / 2, y + side / 2

"""The detector interface, and the scaling and merging that all detectors share."""

import cmath
from abc import ABC, abstractmethod

import cv2
import numpy as np

from ...structures.affine import get_resize_matrix, halve_image
from ...structures.boxes import Box, compute_overlaps
from ...structures.detection_codec import NO_DETECTIONS, Candidate, Detections


class Detector(ABC):
    @abstractmethod
    def detect(self, image: np.ndarray, quick: bool = False) -> Detections:
        """Find the faces of an RGB `image`, by descending score.

        `quick` takes about a quarter of the time and may miss faces under twice `min_face`.
        """


def resize_image(image: np.ndarray, scale: float, flip: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return the scaled, optionally flipped image and the affine matrix from it back to `image`."""
    original_width, step = image.shape[1], 1
    while scale <= 0.5 and min(image.shape[:2]) > 1:
        # The dropped odd column must be the one that is last after the flip.
        image, scale, step = halve_image(image[:, flip * (image.shape[1] % 2) :]), scale * 2, step * 2
    height, width = image.shape[:2]
    size = max(1, round(width * scale)), max(1, round(height * scale))
    resized = image if size == (width, height) else cv2.resize(image, size)
    scale_x, scale_y = step * width / size[0], step * height / size[1]
    if flip:
        return cv2.flip(resized, 1), get_resize_matrix(-scale_x, scale_y, original_width / scale_x)
    return resized, get_resize_matrix(scale_x, scale_y)


def transform_detections(detections: Detections, matrix: np.ndarray) -> Detections:
    """Apply a `matrix` without rotation."""
    if not len(detections.scores):
        return detections
    (scale_x, _, offset_x), (_, scale_y, offset_y) = matrix.tolist()
    boxes = []
    for left, top, right, bottom in detections.boxes.tolist():
        left, right = sorted((left * scale_x + offset_x, right * scale_x + offset_x))
        boxes.append((left, top * scale_y + offset_y, right, bottom * scale_y + offset_y))
    return Detections(
        np.array(boxes), detections.scores, -detections.rolls if scale_x < 0 else detections.rolls
    )


def merge_detections(detections: Detections, min_score: float) -> Detections:
    """Apply `merge_candidates` to `detections`."""
    rows = np.column_stack([detections.scores, detections.boxes, detections.rolls]).tolist()
    return merge_candidates(list(map(tuple, rows)), min_score)


def merge_candidates(candidates: list[Candidate], min_score: float) -> Detections:
    """Weighted non-maximum suppression: average each cluster whose best score reaches `min_score`."""
    clusters: list[tuple[Box, list[Candidate]]] = []  # the best candidate's box, and those to average
    for candidate in sorted(candidates, reverse=True):
        left, top, right, bottom = box = candidate[1:5]
        for best_box, members in clusters:
            if left < best_box[2] and best_box[0] < right and top < best_box[3] and best_box[1] < bottom:
                iou, containment = compute_overlaps(best_box, box)
                if iou > 0.5:
                    members.append(candidate)
                if iou >= 0.3 or containment >= 0.8:  # a box inside another is a part of the same face
                    break
        else:
            if candidate[0] >= min_score:
                clusters.append((box, [candidate]))
    if not clusters:
        return NO_DETECTIONS
    merged = np.array([_average_candidates(members) for _, members in clusters])
    return Detections(merged[:, 1:5], merged[:, 0], merged[:, 5])


def _average_candidates(candidates: list[Candidate]) -> Candidate:
    """Weight by the squared score. The result has the first candidate's score."""
    total, top_left, bottom_right, direction = 0.0, 0j, 0j, 0j
    for score, left, top, right, bottom, roll in candidates:
        weight = score * score
        total += weight
        top_left += weight * complex(left, top)
        bottom_right += weight * complex(right, bottom)
        direction += cmath.rect(weight, roll)
    top_left, bottom_right, roll = top_left / total, bottom_right / total, cmath.phase(direction)
    return candidates[0][0], top_left.real, top_left.imag, bottom_right.real, bottom_right.imag, roll

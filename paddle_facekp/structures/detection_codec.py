"""The encoding of face boxes as the detector's output maps, and its inverse."""

import math
from typing import NamedTuple

import numpy as np

# Score logit; x and y offset and log width and height, relative to `Level.anchor_size`; cos and sin of the
# roll; the logit of "a face too small for this level is here". Format 1 and 2 detectors have the first five.
CHANNELS = 8
BOX_CHANNELS, ROLL_CHANNELS, SMALL_FACE_CHANNEL = slice(1, 5), slice(5, 7), 7
# The rows that follow the CHANNELS targets in the result of `encode`.
SCORE_WEIGHT, BOX_WEIGHT, ROLL_WEIGHT, SMALL_FACE_WEIGHT = range(CHANNELS, CHANNELS + 4)
_MAX_LOG_SIZE = 20  # a diverged network exceeds it, and math.exp would overflow


class Detections(NamedTuple):
    boxes: np.ndarray  # (N, 4) x1, y1, x2, y2
    scores: np.ndarray  # (N,)
    rolls: np.ndarray  # (N,) clockwise radians; 0 from a detector that predicts none


NO_DETECTIONS = Detections(np.empty((0, 4)), np.empty(0), np.empty(0))


def concatenate_detections(parts: list[Detections]) -> Detections:
    parts = [part for part in parts if len(part.scores)] or [NO_DETECTIONS]
    return parts[0] if len(parts) == 1 else Detections(*map(np.concatenate, zip(*parts, strict=True)))


# One cell's detection before merging: score, x1, y1, x2, y2, roll. An image has too few for NumPy to pay.
Candidate = tuple[float, float, float, float, float, float]


class Level(NamedTuple):
    """One output map, responsible for faces whose longer side is `min_size` to `max_size` input pixels."""

    stride: int
    min_size: float
    max_size: float

    @property
    def anchor_size(self) -> float:
        return (self.min_size * self.max_size) ** 0.5

    def get_cell_centres(self, indices: np.ndarray) -> np.ndarray:
        return (indices + 0.5) * self.stride - 0.5


LEVELS = (Level(8, 10, 36), Level(16, 28, 112))


def convert_to_logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


def decode(
    maps: np.ndarray, level: Level, min_score: float, step: int = 1, left: int = 0, top: int = 0
) -> list[Candidate]:
    """Return one candidate for each cell of the (channels, H, W) `maps` whose score exceeds `min_score`.

    The network's input began at pixel (`left`, `top`) of the image reduced by a factor of `step`.
    """
    cells = maps.reshape(len(maps), -1)
    (indices,) = (cells[0] > convert_to_logit(min_score)).nonzero()
    if not len(indices):
        return []
    stride, anchor_size, column_count = level.stride * step, level.anchor_size * step, maps.shape[2]
    first_x, first_y = left * step + (stride - 1) / 2, top * step + (stride - 1) / 2
    candidates = []
    for index, cell in zip(indices.tolist(), cells.take(indices, 1).T.tolist(), strict=True):
        x = first_x + index % column_count * stride + cell[1] * anchor_size
        y = first_y + index // column_count * stride + cell[2] * anchor_size
        if not (cell[3] < _MAX_LOG_SIZE and cell[4] < _MAX_LOG_SIZE):
            continue
        half_width, half_height = math.exp(cell[3]) * anchor_size / 2, math.exp(cell[4]) * anchor_size / 2
        roll = math.atan2(cell[6], cell[5]) if len(cell) == CHANNELS else 0.0
        score = 1 / (1 + math.exp(-cell[0]))
        candidates.append((score, x - half_width, y - half_height, x + half_width, y + half_height, roll))
    return candidates


def encode(
    boxes: np.ndarray, ignored: np.ndarray, level: Level, size: int, rolls: np.ndarray | None = None
) -> np.ndarray:
    """Build the training targets of one level.

    Args:
        boxes: (N, 4) faces in a square input of `size` pixels.
        ignored: (N,) marks boxes that count as neither face nor background.
        level: one of LEVELS.
        size: the side of the input.
        rolls: (N,) radians, NaN or None where unknown.

    Returns:
        (CHANNELS + 4, cell count): the targets, then the rows SCORE_WEIGHT to SMALL_FACE_WEIGHT.
    """
    centres = level.get_cell_centres(np.arange(size // level.stride))
    targets = np.zeros((CHANNELS + 4, len(centres), len(centres)), np.float32)
    targets[SCORE_WEIGHT] = targets[SMALL_FACE_WEIGHT] = 1
    min_distance = np.full(targets.shape[1:], 2.0)
    rolls = np.full(len(boxes), np.nan) if rolls is None else rolls
    for (left, top, right, bottom), is_ignored, roll in zip(boxes.tolist(), ignored, rolls, strict=True):
        x, y, width, height = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
        side = max(width, height)
        if not (level.min_size / 4 < side < level.max_size * 1.5 and min(width, height) > 0):
            continue  # background at this scale
        # The nearest cell is at a distance of at most 1.
        distance = np.hypot(centres - x, (centres - y)[:, None]) / max(0.71 * level.stride, 0.2 * side)
        scores = np.clip((1.7 - distance) / 0.7, 0, 1)
        is_usable = not is_ignored and 0 <= min(x, y) <= max(x, y) < size
        if is_usable and 0.5 <= side / level.min_size <= 1.4:
            np.maximum(targets[SMALL_FACE_CHANNEL], scores, out=targets[SMALL_FACE_CHANNEL])
        elif side < 2 * level.min_size:
            targets[SMALL_FACE_WEIGHT][distance < 2] = 0
        if side <= level.min_size / 2:
            continue
        rows, columns = cells = np.nonzero(distance < min_distance)
        min_distance[cells] = distance[cells]
        is_positive, anchor = is_usable and level.min_size <= side <= level.max_size, level.anchor_size
        targets[0][cells] = scores[cells]
        targets[1][cells], targets[2][cells] = (x - centres[columns]) / anchor, (y - centres[rows]) / anchor
        targets[3][cells], targets[4][cells] = math.log(width / anchor), math.log(height / anchor)
        targets[5][cells], targets[6][cells] = np.nan_to_num([math.cos(roll), math.sin(roll)])
        targets[SCORE_WEIGHT][cells] = is_positive
        targets[BOX_WEIGHT][cells] = (scores[cells] + 0.1) * (1 if is_positive else 0.2)
        targets[ROLL_WEIGHT][cells] = targets[BOX_WEIGHT][cells] * math.isfinite(roll)
    return targets.reshape(len(targets), -1)

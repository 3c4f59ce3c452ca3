"""Anti-aliased lines, dots and text at sub-pixel positions, painted in place."""

from collections.abc import Iterable, Sequence
from itertools import groupby

import cv2
import numpy as np

Color = tuple[int, int, int]

WHITE: Color = (255, 255, 255)
DARK: Color = (24, 24, 28)

FRACTION_BITS = 4  # OpenCV takes coordinates in fixed point


def paint_polylines(
    canvas: np.ndarray, points: np.ndarray, polylines: Iterable[Sequence[int]], color: Color, thickness: int
) -> None:
    """Paint `polylines` of indices into the (K, 2) `points`, without the segments that end in NaN."""
    is_finite = np.isfinite(points).all(axis=1).tolist()
    if not all(is_finite):
        runs = (run for line in polylines for run in groupby(line, is_finite.__getitem__))
        polylines = [list(indices) for is_drawn, indices in runs if is_drawn]
    fixed = convert_to_fixed_point(points)
    lines = [fixed.take(line, axis=0) for line in polylines]
    cv2.polylines(canvas, lines, False, color, thickness, cv2.LINE_AA, FRACTION_BITS)


def paint_dots(
    canvas: np.ndarray, points: np.ndarray, radius: float, colors: Sequence[Sequence[float]]
) -> None:
    """Paint a disc of `radius` pixels at each finite one of the (K, 2) `points`."""
    fixed_radius, is_finite = round(radius * 2**FRACTION_BITS), np.isfinite(points).all(axis=1).tolist()
    for center, color, is_drawn in zip(
        convert_to_fixed_point(points).tolist(), colors, is_finite, strict=True
    ):
        if is_drawn:
            cv2.circle(canvas, center, fixed_radius, color, cv2.FILLED, cv2.LINE_AA, FRACTION_BITS)


def paint_text(canvas: np.ndarray, text: str, origin: tuple[float, float], height: float) -> None:
    """Paint white text with a dark outline, its baseline starting at `origin`."""
    scale, thickness = height / 22, max(1, round(height / 12))
    corner = round(origin[0]), round(origin[1])
    cv2.putText(canvas, text, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, DARK, thickness + 2, cv2.LINE_AA)
    cv2.putText(canvas, text, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, WHITE, thickness, cv2.LINE_AA)


def convert_to_fixed_point(points: np.ndarray) -> np.ndarray:
    """Return int32 coordinates. NaN and the outputs of an untrained network are clamped, not overflowed."""
    return np.rint(np.fmin(np.fmax(points, -1e5), 1e5) * 2**FRACTION_BITS).astype(np.int32)

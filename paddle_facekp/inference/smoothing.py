"""Temporal smoothing without lag: small changes are averaged over time, large ones pass unfiltered."""

import math

import numpy as np

from ..structures.shapes import convert_to_complex, convert_to_points

_TIME_CONSTANT = 0.15  # seconds, for a value that only changes by noise
# Changes that pass unfiltered, relative to the ROI's side. The centre is a mean, and so less noisy.
_CENTRE_THRESHOLD, _POINT_THRESHOLD, _DEPTH_THRESHOLD = 0.012, 0.022, 0.04
_SCORE_THRESHOLDS = {"visibility": 0.2, "blendshapes": 0.1}
SMOOTHED_OUTPUTS = ("points", "depth", *_SCORE_THRESHOLDS)


def smooth_outputs(
    previous: dict[str, np.ndarray], current: dict[str, np.ndarray], side: float, elapsed: float
) -> dict[str, np.ndarray]:
    """Filter the outputs of one face.

    Args:
        previous: this function's result for the last frame.
        current: those of SMOOTHED_OUTPUTS that the network has, by name.
        side: the side of the face's ROI in pixels.
        elapsed: seconds since the last frame.

    Returns:
        New arrays under the names of `current`.
    """
    min_gain = -math.expm1(-elapsed / _TIME_CONSTANT)
    start = convert_to_complex(previous["points"])
    change = convert_to_complex(current["points"]) - start
    # The common motion is filtered separately, so that a moving face keeps a steady shape.
    shift = sum(change.tolist()) / len(change)
    shift_gain = min((abs(shift) / (_CENTRE_THRESHOLD * side)) ** 2 + min_gain, 1)
    points = start + _filter_change(change - shift, _POINT_THRESHOLD * side, min_gain) + shift * shift_gain
    smoothed = {"points": convert_to_points(points)}
    for name, values in current.items():
        if name != "points":
            threshold = _SCORE_THRESHOLDS.get(name) or _DEPTH_THRESHOLD * side
            smoothed[name] = previous[name] + _filter_change(values - previous[name], threshold, min_gain)
    return smoothed


def _filter_change(change: np.ndarray, threshold: float, min_gain: float) -> np.ndarray:
    ratio = abs(change) / threshold
    return change * np.minimum(ratio * ratio + min_gain, 1.0)

"""The conversion from a face's box to a network's input."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from ..utils.errors import FacekpError
from .affine import get_affine_matrix

_INTEGER_LIMITS: dict[str, float] = {"size": 2048, "channels": 3, "passes": 8}
_POSITIVE_LIMITS = {"margin": 100, "detector_scale": 100, "label_std": 1e6}
_MAGNITUDE_LIMITS = {"shift": 100, "detector_shift": 100, "label_mean": 1e6, "realign_threshold": 100}
_NORMALIZED_LEVELS = np.arange(256, dtype=np.float32) * np.float32(1 / 255)  # faster than casting and scaling


@dataclass
class Preprocessing:
    """The conversion from a face's box to a network's input, shared by training and prediction."""

    size: int = 112  # side of the square crop, in pixels
    margin: float = 1.25  # side of the crop in the image, relative to the longer side of the box
    shift: float = 0.0  # downward offset of the crop's centre from the box's, relative to that side
    box: str = "points"  # the box in training: the tight box of the "points", or the label "file"'s
    detector_scale: float = 1.0  # side of that box relative to the side of a detection
    detector_shift: float = 0.0  # downward offset of its centre from a detection's, relative to the latter
    grey: bool = False
    channels: int = 3
    passes: int = 1  # each further pass crops upright around the points of the previous one
    mirrored: bool = False  # the exported graph averages over the crop and its horizontal flip
    label_mean: float = 0.0  # the network outputs (pixel - label_mean) / label_std
    label_std: float = 1.0
    # Format 2 models only: an x and y offset for each point, relative to the box's side.
    lean: list[list[float]] | None = field(default=None, repr=False)
    flip_test: bool = False  # passes on still images average over the crop and its horizontal flip
    canonical_flip: bool = False  # `flip_test` runs only the one of the two whose left half is brighter
    realign_threshold: float = 0.0  # a further pass is skipped if the ROI moved less, relative to its side
    roll_search: bool = False  # the face score is low on inverted crops, so other rolls can be tried

    def __post_init__(self) -> None:
        for name, limit in _INTEGER_LIMITS.items():
            if not (type(value := getattr(self, name)) is int and 1 <= value <= limit):
                raise FacekpError(f"preprocessing.{name} must be an integer from 1 to {limit}, got {value}")
        for name, limit in _POSITIVE_LIMITS.items():
            if not 1 / limit <= (value := getattr(self, name)) <= limit:
                raise FacekpError(
                    f"preprocessing.{name} must be from {1 / limit:g} to {limit:g}, got {value}"
                )
        for name, limit in _MAGNITUDE_LIMITS.items():
            if not abs(value := getattr(self, name)) <= limit:
                raise FacekpError(f"preprocessing.{name} must be from {-limit:g} to {limit:g}, got {value}")

    def convert_detections_to_rois(self, boxes: np.ndarray, rolls: np.ndarray) -> np.ndarray:
        """Convert a detector's (N, 4) `boxes` and (N,) `rolls` to the ROIs that this model expects."""
        rois = []
        for (left, top, right, bottom), roll in zip(boxes.tolist(), rolls.tolist(), strict=True):
            side = max(right - left, bottom - top)
            x = (left + right) / 2 - self.detector_shift * side * math.sin(roll)
            y = (top + bottom) / 2 + self.detector_shift * side * math.cos(roll)
            rois.append((x, y, side * self.detector_scale, roll))
        return np.array(rois).reshape(-1, 4)

    def crop(self, x: float, y: float, side: float, roll: float = 0.0) -> np.ndarray:
        """Return the affine matrix from the image to the crop of this ROI."""
        offset = self.shift * side
        x, y = x - offset * math.sin(roll), y + offset * math.cos(roll)
        return get_affine_matrix(x, y, side * self.margin, self.size, roll)

    def get_lean_in_crop_pixels(self) -> np.ndarray:
        return np.array(self.lean or 0, np.float32) * (self.size / self.margin)

    def normalize(self, crops: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
        """Convert N (H, W, 3) uint8 RGB crops to (N, channels, H, W) float32 from 0 to 1."""
        planes = np.empty((len(crops), self.channels if self.grey else 3, *crops[0].shape[:2]), np.uint8)
        for index in range(len(crops)):
            if self.grey:
                planes[index] = cv2.cvtColor(crops[index], cv2.COLOR_RGB2GRAY)
            else:  # several times faster than NumPy's transpose
                cv2.split(crops[index], [planes[index, 0], planes[index, 1], planes[index, 2]])
        return cv2.LUT(planes.reshape(-1, planes.shape[3]), _NORMALIZED_LEVELS).reshape(planes.shape)

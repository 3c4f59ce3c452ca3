"""The keypoint network on an image: from ROIs (see structures.boxes) to points in image pixels."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from ..models.card import Card
from ..structures.affine import invert_affine, is_brighter_on_right, warp_image
from ..structures.blendshapes import BLENDSHAPE_MIRROR
from ..structures.boxes import Box, Roi, compute_tight_box
from ..structures.shapes import compute_upright_roi
from ..utils.errors import FacekpError
from .runtimes import load_runtime

PER_POINT_OUTPUTS = {"points", "confidence", "visibility", "depth"}
_FLIPPABLE_OUTPUTS = {*PER_POINT_OUTPUTS, "scores", "blendshapes"}
_MAX_BATCH_PIXELS = 8 * 96**2  # bounds memory on images with many faces
_MAX_ROI_ERROR = 0.12  # relative to the side; a crop this close to the exact one gives the same points
_REJECTION_SCORE = 0.5
_OTHER_ROLL_SCORE = 0.9  # higher, since it is the best of three attempts

# How a crop is run. "canonical" flips it if its right half is brighter, and "both" averages two runs.
Orientation = Literal["original", "flipped", "canonical", "both"]


class KeypointPredictions(dict[str, np.ndarray]):
    """The network's outputs by name, one row per face. "points" and "depth" are in image pixels."""

    def select(self, indices: np.ndarray | list[int] | slice) -> "KeypointPredictions":
        """Return the rows at `indices`. The result can share its arrays with this one."""
        if isinstance(indices, list) and indices == list(range(len(self["points"]))):
            return self
        return KeypointPredictions({name: values[indices] for name, values in self.items()})

    def compute_boxes(self) -> list[Box]:
        """Return the tight box of each face's points."""
        axes = self["points"].transpose(0, 2, 1).copy()
        return [compute_tight_box(axes[row, 0], axes[row, 1]) for row in range(len(axes))]

    def assign(self, indices: np.ndarray | list[int], other: "KeypointPredictions") -> None:
        for name, values in self.items():
            values[indices] = other[name]


def concatenate_predictions(parts: list[KeypointPredictions]) -> KeypointPredictions:
    if len(parts) == 1:
        return parts[0]
    return KeypointPredictions({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


class KeypointModel:
    """One head of the model in `directory`, whose card is `card`. Threads may share it."""

    def __init__(
        self, directory: Path, card: Card, device: str, threads: int, scheme: str | None = None
    ) -> None:
        self.card = card.select_head(scheme)
        if self.card.task != "landmarks":
            raise FacekpError(f"{directory} holds a face detector: give it as the detector, not as the model")
        self._runtime = load_runtime(directory, device, threads, scheme, card)
        self._preprocessing = preprocessing = self.card.preprocessing
        self._mean_shape, self._mirror = (
            np.array(self.card.mean_shape, np.float32),
            np.array(self.card.scheme.mirror),
        )
        self._batch_size = max(1, _MAX_BATCH_PIXELS // preprocessing.size**2)
        # A multi-pass model is trained on the ROIs of its own points, and has a meaningful face score.
        self.can_track = preprocessing.passes > 1
        # A new track's first frame must not have the opposite orientation to its later ones.
        self.new_track_orientation: Orientation = "both" if preprocessing.flip_test else "original"
        is_canonical = preprocessing.flip_test and preprocessing.canonical_flip
        self.photo_orientation: Orientation = "canonical" if is_canonical else self.new_track_orientation
        self.is_reliable = self.card.training.get("beats_mean_shape", True)
        if not self.is_reliable:
            logging.getLogger(__name__).warning(
                "%s did not beat the mean shape in validation, so its scores are 0; train it longer",
                directory,
            )
        self._no_predictions: KeypointPredictions | None = None

    def predict_rois(
        self, image: np.ndarray, rois: list[Roi], orientation: Orientation = "original"
    ) -> KeypointPredictions:
        """Run one pass."""
        if not rois:
            if self._no_predictions is None:  # one run gives the outputs' names and shapes
                self._no_predictions = self._predict_batch(image, [(0, 0, 1, 0)], "original")
            return self._no_predictions.select(slice(0))
        step = max(1, self._batch_size // 2) if orientation == "both" else self._batch_size
        if len(rois) <= step:
            return self._predict_batch(image, rois, orientation)
        return concatenate_predictions(
            [
                self._predict_batch(image, rois[start : start + step], orientation)
                for start in range(0, len(rois), step)
            ]
        )

    def compute_rois(self, points: np.ndarray) -> list[Roi]:
        """Return the upright ROIs of (N, K, 2) `points`."""
        rois = [compute_upright_roi(points[index], self._mean_shape) for index in range(len(points))]
        return [(x, y, max(side, 1), roll) for x, y, side, roll in rois]  # points can collapse without a face

    def search_rolls(
        self,
        image: np.ndarray,
        predictions: KeypointPredictions,
        rois: list[Roi],
        count: int,
        orientation: Orientation,
    ) -> None:
        """Retry the rejected of the first `count` ROIs at three other rolls; on success, update in place."""
        if not self._preprocessing.roll_search:
            return
        for index, score in enumerate(predictions["scores"].tolist()[:count]):
            if score >= _REJECTION_SCORE:
                continue
            x, y, side, roll = rois[index]
            candidates: list[Roi] = [(x, y, side, roll + turns * math.pi / 2) for turns in (1, 2, 3)]
            alternatives = self.predict_rois(image, candidates, orientation)
            if alternatives["scores"][best := int(alternatives["scores"].argmax())] >= _OTHER_ROLL_SCORE:
                predictions.assign([index], alternatives.select([best]))
                rois[index] = candidates[best]

    def refine_keypoints(
        self, image: np.ndarray, predictions: KeypointPredictions, rois: list[Roi], orientation: Orientation
    ) -> bool:
        """Run the model's further passes; update `predictions` and `rois` in place.

        Returns:
            True if the points are known to be so close to `rois` that `realign_rois` would change nothing.
        """
        preprocessing = self._preprocessing
        if preprocessing.lean and not preprocessing.mirrored:
            orientation = "flipped"
        for _ in range(preprocessing.passes - 1):
            new_rois = self.compute_rois(predictions["points"])
            if not (indices := _find_moved_rois(rois, new_rois, preprocessing.realign_threshold)):
                return preprocessing.realign_threshold <= _MAX_ROI_ERROR
            refined = self.predict_rois(image, [new_rois[index] for index in indices], orientation)
            for row, index in enumerate(indices):
                # Weight the previous pass by cos(roll_delta)^8 / 3: the errors of two crops partly cancel.
                weight = max(0, math.cos(new_rois[index][3] - rois[index][3])) ** 8 / 3
                for name in "points", "confidence":
                    refined[name][row] += (predictions[name][index] - refined[name][row]) * weight
                rois[index] = new_rois[index]
            predictions.assign(indices, refined)
        return False

    def realign_rois(
        self,
        image: np.ndarray,
        predictions: KeypointPredictions,
        rois: list[Roi],
        orientation: Orientation = "original",
    ) -> list[Roi]:
        """Predict again, in place, the faces whose points are far from `rois`. Returns the points' ROIs."""
        new_rois = self.compute_rois(predictions["points"])
        if indices := _find_moved_rois(rois, new_rois, _MAX_ROI_ERROR):
            self.repredict_faces(image, predictions, new_rois, indices, orientation)
        return new_rois

    def repredict_faces(
        self,
        image: np.ndarray,
        predictions: KeypointPredictions,
        rois: list[Roi],
        indices: list[int],
        orientation: Orientation = "original",
    ) -> None:
        """Replace the `predictions` at `indices` by a pass on their `rois`, and those by the new points'."""
        repeated = self.predict_rois(image, [rois[index] for index in indices], orientation)
        predictions.assign(indices, repeated)
        for index, roi in zip(indices, self.compute_rois(repeated["points"]), strict=True):
            rois[index] = roi

    def _predict_batch(
        self, image: np.ndarray, rois: list[Roi], orientation: Orientation
    ) -> KeypointPredictions:
        preprocessing, count = self._preprocessing, len(rois)
        matrices = [preprocessing.crop(*roi) for roi in rois]
        crops = [warp_image(image, matrix, preprocessing.size) for matrix in matrices]
        flipped_rows: Sequence[int] = ()
        if orientation == "both":
            crops, flipped_rows = crops * 2, range(count, 2 * count)
        elif orientation != "original":
            flipped_rows = [
                row for row in range(count) if orientation == "flipped" or is_brighter_on_right(crops[row])
            ]
        for row in flipped_rows:
            crops[row] = cv2.flip(crops[row], 1)
        outputs = KeypointPredictions(self._runtime(preprocessing.normalize(crops)))
        for row in flipped_rows:
            self._unflip_outputs(outputs, row)
        if orientation == "both":
            for name, values in outputs.items():
                outputs[name] = (
                    (values[:count] + values[count:]) / 2 if name in _FLIPPABLE_OUTPUTS else values[:count]
                )
        points = outputs["points"]
        for row, matrix in enumerate(matrices):
            points[row] = cv2.transform(points[row : row + 1], invert_affine(matrix))[0]
            if "depth" in outputs:
                outputs["depth"][row] *= rois[row][2] * preprocessing.margin / preprocessing.size
        return outputs

    def _unflip_outputs(self, outputs: KeypointPredictions, row: int) -> None:
        """Convert one `row` of `outputs`, in place, from a flipped crop to the original one."""
        points = outputs["points"][row]
        if self._preprocessing.lean:  # the graph added it, and it points the other way in a flipped crop
            points -= 2 * self._preprocessing.get_lean_in_crop_pixels()
        points[:, 0] = self._preprocessing.size - 1 - points[:, 0]
        for name, values in outputs.items():
            if name in PER_POINT_OUTPUTS:
                values[row] = values[row].take(self._mirror, 0)
            elif name == "blendshapes":
                values[row] = values[row].take(BLENDSHAPE_MIRROR, 0)


def _find_moved_rois(rois: list[Roi], new_rois: list[Roi], threshold: float) -> list[int]:
    indices = []
    for index, (old, (x, y, side, roll)) in enumerate(zip(rois, new_rois, strict=True)):
        arc_length = abs(math.remainder(roll - old[3], math.tau)) * side / 2
        if max(abs(x - old[0]), abs(y - old[1]), abs(side - old[2]), arc_length) >= threshold * side:
            indices.append(index)
    return indices

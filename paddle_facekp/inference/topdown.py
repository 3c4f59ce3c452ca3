"""The top-down pipeline: the detector proposes faces, the keypoint model locates points and verifies."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..structures.boxes import (
    Box,
    Roi,
    compute_overlaps,
    convert_boxes_to_rois,
    convert_roi_to_box,
)
from ..structures.faces import Faces
from ..structures.schemes import Scheme
from .detectors import MIN_SCORE, Detector
from .keypoint_model import PER_POINT_OUTPUTS, KeypointModel, KeypointPredictions

UNVERIFIED_MIN_SCORE = 0.65  # the detector's threshold for a model without a face score
WEAK_DETECTION_SCORE = 0.4  # from this score, a detection counts if the face score confirms it
_CONFIRMING_FACE_SCORE = 0.95
_NEW_TRACK_MIN_SCORE = 0.7  # in video, a face below this is tried again at the next search
DUPLICATE_IOU = 0.45
_PROBABILITY_OUTPUTS = {"scores", "confidence", "visibility"}


@dataclass
class TopDownPipeline:
    """A detector and a keypoint model.

    Args:
        detector: proposes the faces.
        model: locates their points.
        scheme: the scheme of the results.
        point_indices: the model's points that form `scheme`; None for all.
        max_faces: keep only this many faces, by descending score.
        min_score: the threshold of the combined score.
        region_finder: see `Faces`.
    """

    detector: Detector
    model: KeypointModel
    scheme: Scheme
    point_indices: list[int] | None = None
    max_faces: int | None = None
    min_score: float = MIN_SCORE
    region_finder: Callable[[np.ndarray], np.ndarray] | None = None

    def find_faces(
        self, image: np.ndarray, known_boxes: list[Box] | None = None, quick: bool = False
    ) -> tuple[KeypointPredictions, np.ndarray]:
        """Detect faces and predict their points.

        Args:
            image: RGB.
            known_boxes: in video, the tight boxes of the tracked faces, which are skipped.
            quick: see `Detector.detect`.

        Returns:
            The predictions by descending score, and their (N, 4) boxes.
        """
        model, min_score, max_faces = self.model, self.min_score, self.max_faces
        if known_boxes is not None:
            min_score = max(min_score, _NEW_TRACK_MIN_SCORE)
            max_faces = max_faces and max(0, max_faces - len(known_boxes))
        elif not model.can_track and min_score >= MIN_SCORE:
            min_score = max(min_score, UNVERIFIED_MIN_SCORE)
        orientation = model.photo_orientation if known_boxes is None else model.new_track_orientation
        known = known_boxes or []
        rois, scores = self._propose_rois(image, quick, min_score, known)
        if max_faces is not None:  # extra candidates replace those that the face score rejects
            count = max_faces and max_faces + 3 * model.can_track
            rois, scores = rois[:count], scores[:count]
        boxes = [convert_roi_to_box(roi) for roi in rois]
        predictions = model.predict_rois(image, rois, orientation)
        if not (model.can_track and rois):
            predictions["scores"] = np.array(scores)
            return predictions, np.array(boxes).reshape(-1, 4)

        # The detector can mistake a face's roll. Detections are sorted, so the confident ones come first.
        model.search_rolls(image, predictions, rois, sum(score >= MIN_SCORE for score in scores), orientation)
        scores = list(map(_combine_scores, scores, predictions["scores"].tolist()))
        indices = [index for index, score in enumerate(scores) if score >= min_score]
        indices.sort(key=scores.__getitem__, reverse=True)
        predictions, rois = predictions.select(indices), [rois[index] for index in indices]
        if not model.refine_keypoints(image, predictions, rois, orientation):
            model.realign_rois(image, predictions, rois, orientation)
        predictions["scores"] = np.array([scores[index] for index in indices])
        tight_boxes = predictions.compute_boxes()
        kept = [
            row for row, box in enumerate(tight_boxes) if not _is_duplicate(box, known + tight_boxes[:row])
        ]
        kept = kept[:max_faces]
        # The union with the detection, since the points of a profile span only a narrow box.
        unions = [_unite_boxes(tight_boxes[row], boxes[indices[row]]) for row in kept]
        return predictions.select(kept), np.array(unions).reshape(-1, 4)

    def _propose_rois(
        self, image: np.ndarray, quick: bool, min_score: float, known_boxes: list[Box]
    ) -> tuple[list[Roi], list[float]]:
        """Return the ROIs and descending scores of the detections that are worth a keypoint pass."""
        detections = self.detector.detect(image, quick)
        all_rois = self.model.card.preprocessing.convert_detections_to_rois(
            detections.boxes, detections.rolls
        )
        accepts_weak = self.model.can_track and min_score <= MIN_SCORE
        rois, scores = [], []
        for roi, score in zip(all_rois.tolist(), detections.scores.tolist(), strict=True):
            if (accepts_weak or score >= min_score) and not _is_duplicate(
                convert_roi_to_box(roi), known_boxes
            ):
                rois.append(roi)
                scores.append(score)
        return rois, scores

    def predict_boxes(self, image: np.ndarray, boxes: np.ndarray) -> KeypointPredictions:
        """Predict the points of each of the (N, 4) `boxes`, in order."""
        rois, orientation = convert_boxes_to_rois(boxes).tolist(), self.model.photo_orientation
        predictions = self.model.predict_rois(image, rois, orientation)
        self.model.search_rolls(image, predictions, rois, len(rois), orientation)
        self.model.refine_keypoints(image, predictions, rois, orientation)
        return predictions

    def make_faces(
        self,
        predictions: KeypointPredictions,
        boxes: np.ndarray,
        image: np.ndarray,
        ids: np.ndarray | None = None,
        is_complete: bool = True,
    ) -> Faces:
        """Wrap `predictions` as Faces of `scheme`. `is_complete` means that the whole image was searched."""
        outputs: dict[str, np.ndarray] = predictions
        if self.point_indices is not None:
            outputs = {
                name: values[:, self.point_indices] if name in PER_POINT_OUTPUTS else values
                for name, values in predictions.items()
            }
        if not self.model.is_reliable:
            outputs = outputs | {name: outputs[name] * 0 for name in outputs.keys() & _PROBABILITY_OUTPUTS}
        return Faces(
            outputs["points"],
            outputs["confidence"],
            boxes,
            outputs["scores"],
            self.scheme,
            ids,
            image,
            visibility=outputs.get("visibility"),
            depth=outputs.get("depth"),
            blendshape_scores=outputs.get("blendshapes"),
            region_finder=self.region_finder if is_complete else None,
        )


def _combine_scores(detector_score: float, face_score: float) -> float:
    is_confirmed = detector_score >= WEAK_DETECTION_SCORE and face_score > _CONFIRMING_FACE_SCORE
    return max(detector_score * (1 + face_score) / 2, MIN_SCORE * is_confirmed)


def _is_duplicate(box: Box, others: list[Box]) -> bool:
    left, right = box[0], box[2]
    return any(
        compute_overlaps(box, other)[0] > DUPLICATE_IOU
        for other in others
        if left < other[2] and other[0] < right
    )


def _unite_boxes(first: Box, second: Box) -> Box:
    return (
        min(first[0], second[0]),
        min(first[1], second[1]),
        max(first[2], second[2]),
        max(first[3], second[3]),
    )

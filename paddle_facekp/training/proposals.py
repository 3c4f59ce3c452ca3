"""Low-scoring detections, from which the face score learns to reject false positives."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..data.annotations import Annotations
from ..data.samples import Proposal
from ..images import read_image
from ..inference.detectors import open_detector
from ..structures.boxes import compute_box_iou
from ..structures.preprocessing import Preprocessing
from .prediction_cache import Columns, PredictionCache

_MIN_SCORE, _MAX_POSITIVE_SCORE = 0.3, 0.8  # a face with a higher score is too easy to be informative
_MAX_POSITIVE_ROLL = 0.8  # radians; proposals are cropped without roll
_MIN_POSITIVE_IOU, _MAX_NEGATIVE_IOU = 0.45, 0.1


def find_proposals(
    sets: Sequence[Annotations], detector_name: str, preprocessing: Preprocessing, cache: PredictionCache
) -> list[Proposal]:
    """Run a detector on `sets`, in which every face must have a box, and classify its detections."""
    face_boxes = {image: np.empty((0, 4)) for faces in sets for image in faces.background_images}
    for faces in sets:
        for rows in faces.group_rows_by_image():
            if isinstance(image := faces.images[rows[0]], Path):  # pixels in a table are already crops
                face_boxes[image] = faces.boxes[rows]
    if not face_boxes:
        return []
    detector = open_detector(detector_name, min_score=_MIN_SCORE)

    def propose_rois(image: Path) -> Columns:
        boxes, scores, rolls = detector.detect(read_image(image))
        iou = compute_box_iou(boxes, face_boxes[image]).max(axis=1, initial=0)
        is_face = iou > _MIN_POSITIVE_IOU
        rows = np.column_stack([preprocessing.convert_detections_to_rois(boxes, rolls)[:, :3], is_face])
        is_face &= abs(rolls) < _MAX_POSITIVE_ROLL
        return {"rows": rows[(iou < _MAX_NEGATIVE_IOU) | (is_face & (scores < _MAX_POSITIVE_SCORE))]}

    images, columns = cache.predict_images("proposals", list(face_boxes), propose_rois)
    return [
        Proposal(image, x, y, side, bool(is_face))
        for image, (x, y, side, is_face) in zip(images, columns["rows"].tolist(), strict=True)
    ]

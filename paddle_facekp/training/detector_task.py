"""Training the face detector."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from ..backend import paddle
from ..data.annotations import Annotations
from ..data.cache import PatchCache
from ..data.detection_dataset import DetectionDataset
from ..data.transforms.pipeline import Augmentation
from ..images import write_image
from ..inference.detectors import MIN_FACE, PyramidDetector
from ..models.card import Card
from ..models.factory import make_deployable
from ..structures.boxes import compute_box_iou, match_boxes
from ..viz.draw import grid
from .dataset_splits import DatasetSplits
from .distributed import map_shards

_MIN_IOU = 0.3  # low, since data sets define their boxes differently
_PREVIEW_IMAGE_COUNT, _PREVIEW_SIZE = 12, 384


class DetectorTask:
    """Trains a detector on the result of `dataset_splits.convert_to_boxes`."""

    def __init__(
        self, card: Card, splits: DatasetSplits, augmentation: Augmentation, cache: PatchCache
    ) -> None:
        self.card, self._splits = card, splits
        faces = splits.train
        if np.isnan(faces.points).all():  # without any roll target, that output would be arbitrary
            faces = replace(faces, points=np.tile([[0.0, 0], [1, 0]], (len(faces), 1, 1)))
        self.dataset = DetectionDataset(faces, card.preprocessing, augmentation, cache)
        self.shapes = {name: values.shape for name, values in self.dataset[0].items()}
        self.indices = self.dataset.indices

    def select_indices(self, count: int) -> list[int]:
        return [0]

    def validate(self, network: paddle.nn.Layer, directory: Path | None) -> dict[str, float]:
        if not self._splits.val:
            return {}
        preview_path = directory and directory / "validation.jpg"
        return {
            "val_ap": self._compute_average_precision(network, self._splits.val, preview_path, sharded=True)
        }

    def test(self, network: paddle.nn.Layer, directory: Path) -> tuple[dict[str, float], str]:
        if not self._splits.test:
            return {}, ""
        precision = self._compute_average_precision(network, self._splits.test, directory / "test.jpg")
        return {"test_ap": precision}, f"Average precision on the test set: {precision:.2%}"

    def _compute_average_precision(
        self, network: paddle.nn.Layer, labels: Annotations, preview_path: Path | None, sharded: bool = False
    ) -> float:
        deployable = make_deployable(network, self.card)

        def run_network(images: np.ndarray) -> dict[str, np.ndarray]:
            with paddle.no_grad():
                return {name: maps.numpy() for name, maps in deployable(paddle.to_tensor(images)).items()}

        detector = PyramidDetector(run_network, self.card, MIN_FACE, min_score=0.2)
        is_too_small = (labels.boxes[:, 2:] - labels.boxes[:, :2]).max(axis=1) < MIN_FACE
        labels, groups = replace(labels, ignored=labels.ignored | is_too_small), labels.group_rows_by_image()
        tiles: list[np.ndarray] = []

        def match_detections(indices: Sequence[int]) -> list[tuple[float, bool]]:
            results = []
            for rows in (groups[index] for index in indices):
                image, expected, ignored = (
                    labels.load_image(rows[0]),
                    labels.boxes[rows],
                    labels.ignored[rows],
                )
                boxes, scores, _ = detector.detect(image)
                is_matched = np.isin(
                    range(len(boxes)),
                    [index for index, _ in match_boxes(boxes, expected[~ignored], _MIN_IOU)],
                )
                overlaps = compute_box_iou(boxes, expected[ignored], of_smaller=True).max(axis=1, initial=0)
                is_counted = is_matched | (overlaps <= _MIN_IOU)
                results += list(
                    zip(scores[is_counted].tolist(), is_matched[is_counted].tolist(), strict=True)
                )
                if preview_path and len(tiles) < _PREVIEW_IMAGE_COUNT:
                    tiles.append(_draw_boxes(image, boxes[scores > 0.5]))
            return results

        results = (
            map_shards(match_detections, len(groups)) if sharded else match_detections(range(len(groups)))
        )
        if preview_path and tiles:
            write_image(preview_path, grid(tiles))
        is_correct = np.array([is_matched for _, is_matched in sorted(results, reverse=True)], bool)
        precision = is_correct.cumsum() / np.arange(1, len(is_correct) + 1)
        return float(precision[is_correct].sum() / max(1, (~labels.ignored).sum()))


def _draw_boxes(image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    scale = _PREVIEW_SIZE / max(image.shape)
    image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    for left, top, right, bottom in (boxes * scale).round().astype(int).tolist():
        cv2.rectangle(image, (left, top), (right, bottom), (0, 255, 0))
    return image

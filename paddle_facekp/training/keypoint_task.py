"""Training a keypoint network: its datasets and its scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from ..backend import paddle
from ..data.annotations import Annotations
from ..data.cache import PatchCache
from ..data.dataset import KeypointTargetDataset, MultiSchemeDataset
from ..data.samples import FaceLoader, NegativeLoader, Proposal
from ..data.split import select_evenly_spaced_indices
from ..data.submission import write_submission
from ..data.transforms.pipeline import Augmentation, Framing
from ..images import write_image
from ..models.card import Card
from ..models.factory import make_deployable
from ..structures.affine import get_resize_matrix, invert_affine, transform_points
from ..structures.face_geometry import compute_openness
from ..structures.preprocessing import Preprocessing
from ..utils.tables import format_table
from ..viz.draw import draw_comparison, grid, write_gif
from .dataset_splits import DatasetSplits
from .distributed import map_shards
from .evaluation import score
from .evaluation import tables as score_tables
from .metrics import NME

_BATCH_SIZE = 16
_PREVIEW_SIZE, _PREVIEW_FACE_COUNT, _GIF_FRAME_COUNT = 224, 16, 80
_MEAN_SHAPE_FACE_COUNT, _SCORED_TRAINING_FACE_COUNT = 4096, 64
_MAX_ROLL_WITH_INVERTED = 60  # degrees; with more, inverted negatives would overlap the positives
_CLOSED_EYE_OPENNESS, _OPEN_MOUTH_OPENNESS = 0.12, 0.5


def uses_inverted_negatives(preprocessing: Preprocessing, augmentation: Augmentation) -> bool:
    """Whether the face score learns to reject inverted faces, which needs upright training ROIs."""
    return (
        preprocessing.passes > 1
        and augmentation.faceless > 0
        and augmentation.roll <= _MAX_ROLL_WITH_INVERTED
    )


def _find_rare_expressions(faces: Annotations) -> np.ndarray:
    openness = compute_openness(faces.points, faces.scheme, ("right_eye", "left_eye", "inner_mouth"))
    return (openness[:, :2] < _CLOSED_EYE_OPENNESS).any(axis=1) | (openness[:, 2] > _OPEN_MOUTH_OPENNESS)


@dataclass
class Predictions:
    crop_points: np.ndarray  # (N, K, 2)
    points: np.ndarray  # in the source images
    mean_shape_points: np.ndarray  # in the source images, from a model that ignores its input


class HeadEvaluator:
    """Predicts and scores the splits of one head, in one pass on the labels' ROIs."""

    def __init__(self, card: Card, train: FaceLoader, splits: DatasetSplits) -> None:
        self.card, self.train = card, train
        sample = train.annotations.select(
            select_evenly_spaced_indices(len(train), _SCORED_TRAINING_FACE_COUNT)
        )
        self.val, self.test, self.train_sample = (
            replace(train, annotations=faces, targets={}) if faces else None
            for faces in (splits.val, splits.test, sample)
        )

    @cached_property
    def _mean_crop_points(self) -> np.ndarray:
        indices = select_evenly_spaced_indices(len(self.train), _MEAN_SHAPE_FACE_COUNT)
        points = np.ma.masked_invalid([self.train.load_crop(index).points for index in indices])
        return np.asarray(points.mean(axis=0).filled(np.nan))

    def predict_points(
        self, network: paddle.nn.Layer, loader: FaceLoader, sharded: bool = False
    ) -> Predictions:
        """Predict all faces of `loader`; if `sharded`, together with the other ranks."""
        deployable, dataset = make_deployable(network, self.card), KeypointTargetDataset(loader)

        def predict_shard(indices: Sequence[int]) -> list[tuple[np.ndarray, np.ndarray]]:
            results: list[tuple[np.ndarray, np.ndarray]] = []
            for start in range(0, len(indices), _BATCH_SIZE):
                samples = [dataset[index] for index in indices[start : start + _BATCH_SIZE]]
                with paddle.no_grad():
                    outputs = deployable(paddle.to_tensor(np.array([sample["image"] for sample in samples])))
                results += zip(
                    outputs["points"].numpy(), [invert_affine(s["matrix"]) for s in samples], strict=True
                )
            return results

        results = map_shards(predict_shard, len(dataset)) if sharded else predict_shard(range(len(dataset)))
        return Predictions(
            np.array([points for points, _ in results]),
            np.array([transform_points(points, matrix) for points, matrix in results]),
            np.array([transform_points(self._mean_crop_points, matrix) for _, matrix in results]),
        )

    def compute_scores(self, predictions: Predictions, loader: FaceLoader) -> dict[str, float]:
        labels, normalizer = loader.annotations.points, self.card.scheme.normalizer
        return {
            "nme": NME(normalizer).update(predictions.points, labels),
            "nme_of_mean_shape": NME(normalizer).update(predictions.mean_shape_points, labels),
            "rmse_pixels": float(np.sqrt(np.nanmean((predictions.points - labels) ** 2))),
        }

    def draw_face(self, predictions: Predictions, loader: FaceLoader, index: int) -> np.ndarray:
        sample = loader.load_crop(index)
        matrix = get_resize_matrix(*[_PREVIEW_SIZE / len(sample.image)] * 2)
        predicted, labels = (
            transform_points(points, matrix) for points in (predictions.crop_points[index], sample.points)
        )
        return draw_comparison(
            cv2.resize(sample.image, (_PREVIEW_SIZE,) * 2), predicted, labels, self.card.scheme
        )


@dataclass
class HeadData:
    """The data of one head. The last `model_labelled_count` training faces come from a teacher."""

    splits: DatasetSplits
    targets: dict[str, np.ndarray]  # see FaceLoader
    model_labelled_count: int = 0


class KeypointTask:
    """Trains one head for each scheme.

    Args:
        card: describes the network and each head's preprocessing.
        heads: the data, in the order of `card.head_names`.
        framing: what a crop covers.
        augmentation: the random transforms.
        cache: for decoded pixels.
        proposals: ROIs that train the face score.
        labelled_repeats: how often a labelled face is drawn per pass where a teacher adds faces.
        expression_repeats: the further factor for a face with a closed eye or an open mouth.
        lookup_table: Kaggle's IdLookupTable.csv, to write the test predictions as a submission.
    """

    def __init__(
        self,
        card: Card,
        heads: Sequence[HeadData],
        framing: Framing,
        augmentation: Augmentation,
        cache: PatchCache,
        proposals: Sequence[Proposal] = (),
        labelled_repeats: int = 1,
        expression_repeats: int = 1,
        lookup_table: str | None = None,
    ) -> None:
        self.card, self._lookup_table = card, lookup_table
        self._evaluators: dict[str, HeadEvaluator] = {}
        datasets: dict[str, KeypointTargetDataset] = {}
        repeats = []
        for name, head in zip(card.head_names, heads, strict=True):
            head_card = card.select_head(name)
            preprocessing, mean_shape = head_card.preprocessing, np.array(head_card.mean_shape)
            loader = FaceLoader(head.splits.train, preprocessing, mean_shape, framing, cache, head.targets)
            negatives = None
            if framing.kind == "face" and card.has_spatial_head:
                inverted = uses_inverted_negatives(preprocessing, augmentation)
                # Proposals are sized for the default head's ROIs.
                negatives = NegativeLoader(
                    loader, augmentation.faceless, () if datasets else proposals, inverted
                )
            datasets[name] = KeypointTargetDataset(loader, augmentation, negatives)
            self._evaluators[name] = HeadEvaluator(head_card, loader, head.splits)
            counts = np.ones(len(loader), int)
            counts[: len(loader) - head.model_labelled_count] = labelled_repeats
            if expression_repeats > 1:
                counts[_find_rare_expressions(head.splits.train)] *= expression_repeats
            repeats += counts.tolist()
        self.dataset = MultiSchemeDataset(datasets)
        self.shapes, self.indices = self.dataset.shapes, np.arange(len(self.dataset)).repeat(repeats)

    def select_indices(self, count: int) -> list[int]:
        offsets = self.dataset.offsets
        return [
            int(start + index)
            for start, end in pairwise(offsets)
            for index in select_evenly_spaced_indices(end - start, count)
        ]

    def validate(self, network: paddle.nn.Layer, directory: Path | None) -> dict[str, float]:
        scores, tiles = {}, []
        for name, evaluator in self._evaluators.items():
            if loader := evaluator.val:
                predictions = evaluator.predict_points(network, loader, sharded=True)
                scores[name] = evaluator.compute_scores(predictions, loader)
                indices = select_evenly_spaced_indices(
                    len(loader), _PREVIEW_FACE_COUNT // len(self._evaluators)
                )
                tiles += [evaluator.draw_face(predictions, loader, index) for index in indices]
        if tiles and directory:
            write_image(directory / "validation.jpg", grid(tiles))
        return _average_heads("val", scores)

    def test(self, network: paddle.nn.Layer, directory: Path) -> tuple[dict[str, float], str]:
        train_scores, test_scores, reports, frames = {}, {}, [], []
        for name, evaluator in self._evaluators.items():
            if loader := evaluator.train_sample:
                train_scores[name] = evaluator.compute_scores(
                    evaluator.predict_points(network, loader), loader
                )
            if loader := evaluator.test:
                predictions, labels = evaluator.predict_points(network, loader), loader.annotations
                frames += [
                    evaluator.draw_face(predictions, loader, index)
                    for index in range(min(len(labels), _GIF_FRAME_COUNT))
                ]
                if self._lookup_table:
                    write_submission(
                        directory / "submission.csv", predictions.points, labels, self._lookup_table
                    )
                if np.isfinite(labels.points).any():
                    test_scores[name] = evaluator.compute_scores(predictions, loader)
                    reports.append(_format_report(predictions, labels))
        if frames:
            write_gif(directory / "test.gif", frames, fps=5)
        return _average_heads("train", train_scores) | _average_heads("test", test_scores), "\n\n".join(
            reports
        )


def _average_heads(split: str, scores: dict[str, dict[str, float]]) -> dict[str, float]:
    """Return the mean of each score over the heads and, if there are several, each head's NME."""
    keys = next(iter(scores.values()), {})
    means = {f"{split}_{key}": float(np.mean([head[key] for head in scores.values()])) for key in keys}
    return means | {f"{split}_nme/{name}": head["nme"] for name, head in scores.items() if len(scores) > 1}


def _format_report(predictions: Predictions, labels: Annotations) -> str:
    results = [
        score("model", predictions.points, labels),
        score("mean shape", predictions.mean_shape_points, labels),
    ]
    tables = [score_tables.build_summary_table(results, labels)]
    if len(labels.scheme) < 20:
        tables.append(score_tables.build_point_table(results[:1], labels))
    return "\n\n".join([score_tables.describe_scores(labels, results[0].scores), *map(format_table, tables)])

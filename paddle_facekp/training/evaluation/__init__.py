"""Predictions for labelled faces: (N, K, 2) points, row for row with the labels, NaN for a missed face."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from ...data.annotations import Annotations
from ...structures.boxes import compute_tight_boxes
from ...structures.named_points import convert_points, match_points
from ...structures.schemes import Scheme, find_builtin_scheme, get_scheme
from ...structures.shapes import fit_shape
from ...utils.errors import FacekpError
from ...utils.parallel import map_in_order
from .scores import MISSED_ERROR, Scores, compute_face_errors, compute_point_errors, compute_scores

if TYPE_CHECKING:
    from ...inference.predictor import Predictor

_MIN_SHARED_POINTS = 3
_MIN_OUTLINE_POINTS = 30  # fewer points span only the middle of a face


@dataclass(frozen=True, eq=False)
class Result:
    """One model's or file's predictions for a set of labelled faces, and their scores."""

    name: str
    points: np.ndarray
    scores: Scores


def score(name: str, points: np.ndarray, labels: Annotations) -> Result:
    """Score predictions.

    Args:
        name: the result's title in tables.
        points: (N, K, 2) predictions, NaN for a missed face.
        labels: the labelled faces. Ignored ones are not scored.

    Returns:
        The predictions with their scores.
    """
    targets = np.where(labels.ignored[:, None, None], np.nan, labels.points)
    return Result(name, points, compute_scores(points, targets, labels.scheme, labels.groups))


def predict_labelled(predictor: "Predictor", labels: Annotations, end_to_end: bool = False) -> np.ndarray:
    """Predict the points of labelled faces.

    Args:
        predictor: a model that has all points of the labels; see `select_shared_points`.
        labels: the labelled faces.
        end_to_end: detect the faces, instead of using the labels' boxes.

    Returns:
        (N, K, 2) points in the labels' scheme, NaN for a missed face.
    """
    require_points(predictor.scheme, labels.scheme)
    predicted = np.full(labels.points.shape, np.nan)
    is_scored = np.isfinite(labels.points).all(axis=2).any(axis=1) & ~labels.ignored
    boxes = None if end_to_end else _compute_input_boxes(predictor, labels, is_scored)

    def predict_rows(rows: list[int]) -> None:
        faces = predictor(labels.load_image(rows[0]), boxes=None if boxes is None else boxes[rows])
        points = convert_points(faces.points, faces.scheme, labels.scheme)
        predicted[rows] = match_faces(points, labels.points[rows], labels.scheme) if end_to_end else points

    jobs = [rows for group in labels.group_rows_by_image() if (rows := [r for r in group if is_scored[r]])]
    list(tqdm(map_in_order(predict_rows, jobs), total=len(jobs), unit="image", leave=False, disable=None))
    return predicted


def select_shared_points(labels: Annotations, schemes: Sequence[Scheme]) -> Annotations:
    """Reduce labels to the points that every one of `schemes` predicts.

    Args:
        labels: the labelled faces.
        schemes: the schemes of the models and prediction files to compare.

    Returns:
        The labels; in a subset that their scheme declares, such as 68 of 98, if all of it is shared.
    """
    scheme = labels.scheme
    shared = set(range(len(scheme)))
    for other in schemes:
        shared &= match_points(other, scheme).keys()
        if len(shared) < min(_MIN_SHARED_POINTS, len(scheme)):
            require_points(other, scheme)
    if len(shared) == len(scheme):
        return labels
    for name, indices in (find_builtin_scheme(scheme) or scheme).subsets.items():
        if shared.issuperset(indices):
            return labels.convert_scheme(get_scheme(name))
    positions = {index: position for position, index in enumerate(sorted(shared))}
    regions = {
        name: [positions[i] for i in indices if i in shared] for name, indices in scheme.regions.items()
    }
    normalizer = scheme.normalizer if shared.issuperset(scheme.normalizer or ()) else None
    subset = Scheme(
        f"{len(shared)} of {scheme.name}",
        tuple(scheme.names[index] for index in positions),
        normalizer=normalizer and (positions[normalizer[0]], positions[normalizer[1]]),
        regions={name: tuple(indices) for name, indices in regions.items() if indices},
    )
    columns = list(positions)
    return replace(
        labels, scheme=subset, points=labels.points[:, columns], covered=labels.covered[:, columns]
    )


def require_points(predicted: Scheme, labelled: Scheme) -> None:
    """Raise FacekpError unless the scheme `predicted` has every point of the scheme `labelled`."""
    matches = match_points(predicted, labelled)
    if len(matches) < len(labelled):
        missing = next(name for index, name in enumerate(labelled.names) if index not in matches)
        raise FacekpError(
            f"{len(predicted)} predicted points (scheme '{predicted.name}') cannot be scored against "
            f"{len(labelled)} labelled ones (scheme '{labelled.name}'), as they lack '{missing}': "
            "use a model trained on these points, or give the labels' scheme with --scheme"
        )


def match_faces(predicted: np.ndarray, labels: np.ndarray, scheme: Scheme) -> np.ndarray:
    """Assign the `predicted` faces of one image to its `labels` one to one, greedily by ascending error.

    Returns:
        The predictions in the order of `labels`; NaN where none has an error below MISSED_ERROR.
    """
    matched = np.full(labels.shape, np.nan)
    if not len(predicted):
        return matched
    targets = (np.broadcast_to(face, predicted.shape) for face in labels)
    errors = np.array(
        [compute_face_errors(compute_point_errors(predicted, t, scheme.normalizer)) for t in targets]
    )
    errors[np.isnan(errors)] = np.inf
    while errors.min() < MISSED_ERROR:
        row, column = divmod(int(errors.argmin()), len(predicted))
        matched[row] = predicted[column]
        errors[row] = errors[:, column] = np.inf
    return matched


def _compute_input_boxes(predictor: "Predictor", labels: Annotations, is_scored: np.ndarray) -> np.ndarray:
    """Return the boxes that the model was trained on: the tight box of its own points, or the file's."""
    card = predictor.card
    points = convert_points(labels.points, labels.scheme, card.scheme, partial=True)
    if card.mean_shape is not None:  # points without a label take their position in the mean shape
        points = np.where(np.isnan(points), fit_shape(points, np.array(card.mean_shape)), points)
    boxes = compute_tight_boxes(points)
    boxes[~(boxes[:, 2:] > boxes[:, :2]).all(axis=1)] = np.nan
    is_sparse = len(labels.scheme) < min(len(card.scheme), _MIN_OUTLINE_POINTS)
    first, second = (
        (labels.boxes, boxes) if is_sparse or card.preprocessing.box == "file" else (boxes, labels.boxes)
    )
    boxes = np.where(np.isnan(first), second, first)
    if missing_count := np.isnan(boxes[is_scored]).any(axis=1).sum():
        raise FacekpError(
            f"{missing_count} of {is_scored.sum()} labelled faces have too few points for a box: "
            "add boxes to the labels, or detect the faces with --end-to-end"
        )
    return boxes

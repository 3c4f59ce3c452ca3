"""Errors and their summary. Errors are fractions of the eye distance, unless named as pixels."""

from dataclasses import dataclass

import numpy as np

from ...structures.boxes import compute_tight_boxes
from ...structures.schemes import Scheme
from ...utils.errors import FacekpError

FAILURE_ERROR = 0.1
MISSED_ERROR = 1.0  # the error of a labelled point without a prediction

_RESAMPLE_COUNT = 1000


def compute_point_errors(
    predicted: np.ndarray, labels: np.ndarray, normalizer: tuple[int, int] | None
) -> np.ndarray:
    """Return the (N, K) distances between (N, K, 2) points, each divided by its face's `compute_face_scales`.

    NaN only where the label is missing. A prediction that is not finite costs MISSED_ERROR.
    """
    errors = _compute_distances(predicted, labels) / compute_face_scales(labels, normalizer)[:, None]
    errors[~np.isfinite(errors)] = MISSED_ERROR
    errors[~np.isfinite(labels).all(axis=-1)] = np.nan
    return errors


def compute_face_scales(labels: np.ndarray, normalizer: tuple[int, int] | None) -> np.ndarray:
    """Return the (N,) distances between the two normalising points; always positive and finite.

    If there are none, or one is missing, or they coincide, it is half the diagonal of the
    labels' box, which on a whole face is near the eye distance; for a single point it is 1.
    """
    boxes = compute_tight_boxes(labels)
    scales = _compute_distances(boxes[:, :2], boxes[:, 2:]) / 2
    if normalizer is not None:
        scales = _replace_non_positive(
            _compute_distances(labels[:, normalizer[0]], labels[:, normalizer[1]]), scales
        )
    return _replace_non_positive(scales, 1.0)


def compute_face_errors(errors: np.ndarray) -> np.ndarray:
    """Return the (N,) mean over each face's labelled points; NaN for a face that has none."""
    return _compute_nanmean(errors, axis=1)


def compute_face_metrics(errors: np.ndarray) -> dict[str, np.ndarray]:
    """Return the (N,) values whose means are NME, failure rate and AUC, from the faces' `errors`."""
    return {
        "nme": errors,
        "failure_rate": np.where(np.isnan(errors), np.nan, errors > FAILURE_ERROR),
        "auc": np.maximum(0, 1 - errors / FAILURE_ERROR),
    }


@dataclass(frozen=True, eq=False)
class Scores:
    """The metrics of one set of predictions. Faces without a labelled point are excluded."""

    faces: int
    missed: int  # faces with no prediction at all; included in all metrics but nme_found and rmse_pixels
    nme: float
    nme_found: float  # without the missed faces
    failure_rate: float  # share of faces with an error over FAILURE_ERROR
    auc: float  # area under the cumulative error curve up to FAILURE_ERROR, from 0 to 1
    rmse_pixels: float  # per coordinate, as Kaggle scores; without the missed faces
    regions: dict[str, float]  # NME
    intervals: dict[str, tuple[float, float]]  # 95%, of nme, failure_rate and auc
    point_medians: np.ndarray  # (K,)
    point_successes: np.ndarray  # (K,) share of errors within FAILURE_ERROR
    errors: np.ndarray  # (N,) of every row given


def compute_scores(
    predicted: np.ndarray, labels: np.ndarray, scheme: Scheme, groups: list[str] | None = None
) -> Scores:
    """Score (N, K, 2) predictions, NaN for a missed face. Intervals resample whole `groups`."""
    errors = compute_point_errors(predicted, labels, scheme.normalizer)
    by_face = compute_face_errors(errors)
    labelled = ~np.isnan(by_face)
    if not labelled.any():
        raise FacekpError("no face has labelled points, so there is nothing to score against")
    is_found = labelled & np.isfinite(predicted).all(axis=2).any(axis=1)
    # Each metric is a mean over faces, so one bootstrap serves them all.
    per_face = compute_face_metrics(by_face)
    offsets = (np.asarray(predicted, float) - labels).ravel()
    return Scores(
        faces=int(labelled.sum()),
        missed=int((labelled & ~is_found).sum()),
        nme=float(_compute_nanmean(per_face["nme"])),
        nme_found=float(_compute_nanmean(by_face[is_found])),
        failure_rate=float(_compute_nanmean(per_face["failure_rate"])),
        auc=float(_compute_nanmean(per_face["auc"])),
        rmse_pixels=float(np.sqrt(_compute_nanmean(offsets[np.isfinite(offsets)] ** 2))),
        regions={
            name: float(_compute_nanmean(compute_face_errors(errors[:, list(indices)])))
            for name, indices in scheme.regions.items()
        },
        intervals={name: compute_mean_interval(values, groups) for name, values in per_face.items()},
        point_medians=np.ma.median(np.ma.masked_invalid(errors), axis=0).filled(np.nan),
        point_successes=_compute_nanmean(np.where(np.isnan(errors), np.nan, errors <= FAILURE_ERROR), axis=0),
        errors=by_face,
    )


def compute_mean_interval(values: np.ndarray, groups: list[str] | None = None) -> tuple[float, float]:
    """Return the deterministic 95% bootstrap interval of the mean of the `values` that are not NaN.

    Errors within a video are correlated, so whole `groups` are resampled; rows, if there is only one.
    """
    is_valid = ~np.isnan(values)
    members = np.arange(is_valid.sum())
    if groups is not None:
        names, numbers = np.unique(np.asarray(groups)[is_valid], return_inverse=True)
        members = numbers if len(names) > 1 else members
    sums, counts = np.bincount(members, values[is_valid]), np.bincount(members)
    generator = np.random.default_rng(0)
    draws = (generator.integers(len(sums), size=len(sums)) for _ in range(_RESAMPLE_COUNT))
    low, high = np.percentile([sums[draw].sum() / counts[draw].sum() for draw in draws], [2.5, 97.5])
    return float(low), float(high)


def _compute_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.asarray(first, float) - second, axis=-1)


def _replace_non_positive(values: np.ndarray, fallback: np.ndarray | float) -> np.ndarray:
    return np.where(np.isfinite(values) & (values > 1e-6), values, fallback)


def _compute_nanmean(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """np.nanmean without its warning for all-NaN slices."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=axis) / (~np.isnan(values)).sum(axis=axis)

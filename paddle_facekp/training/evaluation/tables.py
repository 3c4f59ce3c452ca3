"""Scores as tables, in percent, and as JSON, in fractions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.annotations import Annotations
from ...utils.tables import Table
from . import Result
from .scores import FAILURE_ERROR, Scores, compute_face_metrics, compute_mean_interval

_LIMIT = f"{FAILURE_ERROR:.0%}"


def describe_scores(labels: Annotations, scores: Scores) -> str:
    """Return what was scored, and in which unit."""
    scheme = labels.scheme
    unit = "half the diagonal of the labels' box"
    if scheme.normalizer is not None:
        unit = "the distance from {} to {}".format(*(scheme.names[point] for point in scheme.normalizer))
    unscored_count = len(labels) - scores.faces
    remark = f" ({unscored_count} more are unlabelled or marked to be ignored)" if unscored_count else ""
    return f"{scores.faces} faces{remark}, {len(scheme)} points. Errors are in percent of {unit}."


def build_summary_table(results: Sequence[Result], labels: Annotations) -> Table:
    """Return one column per result. The difference from the first has a paired interval."""

    def format_metric(scores: Scores, metric: str) -> str:
        low, high = scores.intervals[metric]
        return f"{_format_percent(getattr(scores, metric))} [{_format_percent(low)}, {_format_percent(high)}]"

    def format_difference(scores: Scores) -> str:
        low, high = compute_mean_interval(scores.errors - first.errors, labels.groups)
        return f"{100 * (scores.nme - first.nme):+.2f} [{100 * low:+.2f}, {100 * high:+.2f}]"

    first, *others = all_scores = [result.scores for result in results]
    table = [
        ["[95% interval]", *(result.name for result in results)],
        ["NME", *(format_metric(scores, "nme") for scores in all_scores)],
        [f"failure rate at {_LIMIT}", *(format_metric(scores, "failure_rate") for scores in all_scores)],
        [f"AUC at {_LIMIT}", *(format_metric(scores, "auc") for scores in all_scores)],
        ["RMSE in pixels", *(f"{scores.rmse_pixels:.2f}" for scores in all_scores)],
        ["missed faces", *(str(scores.missed) for scores in all_scores)],
    ]
    if any(scores.missed for scores in all_scores):
        table.append(
            ["NME without the missed", *(_format_percent(scores.nme_found) for scores in all_scores)]
        )
    if others:
        table.append(["NME minus the first's", "", *map(format_difference, others)])
    return table


def build_region_table(results: Sequence[Result]) -> Table:
    """Return the NME of each region."""
    return [["NME by region", *(result.name for result in results)]] + [
        [region, *(_format_percent(result.scores.regions[region]) for result in results)]
        for region in results[0].scores.regions
    ]


def build_point_table(results: Sequence[Result], labels: Annotations) -> Table:
    """Return each point's median error and its share under FAILURE_ERROR."""
    header = ["point"]
    rows = [
        [f"{index} {name}" if name != str(index) else name] for index, name in enumerate(labels.scheme.names)
    ]
    for result in results:
        header += [f"{result.name}: median", f"under {_LIMIT}"]
        for row, median, share in zip(
            rows, result.scores.point_medians, result.scores.point_successes, strict=True
        ):
            row += [_format_percent(median), _format_percent(share)]
    return [header, *rows]


def build_subset_table(results: Sequence[Result], labels: Annotations) -> Table:
    """Return the NME and the failure rate of the faces with each attribute."""
    table = [["NME / failure rate by subset", *(result.name for result in results)]]
    subsets = [score_subsets(result, labels) for result in results]
    for name, first in subsets[0].items():
        metrics = (each[name] for each in subsets)
        cells = [
            f"{_format_percent(each['nme'])} / {_format_percent(each['failure_rate'])}" for each in metrics
        ]
        table.append([f"{name} ({first['faces']} faces)", *cells])
    return table


def score_subsets(result: Result, labels: Annotations) -> dict[str, dict[str, float]]:
    """Return the face count, NME, failure rate and AUC for each attribute that a scored face has."""
    subsets = {}
    for name, mask in labels.attributes.items():
        errors = result.scores.errors[mask & ~np.isnan(result.scores.errors)]
        if len(errors):
            means = {metric: float(values.mean()) for metric, values in compute_face_metrics(errors).items()}
            subsets[name] = {"faces": len(errors), **means}
    return subsets


def build_record(result: Result, labels: Annotations) -> dict[str, Any]:
    """Return `result` as JSON values, with null for an undefined metric."""

    def convert_to_json(value: float) -> float | None:
        return float(value) if math.isfinite(value) else None

    scores = result.scores
    metrics = ("nme", "nme_found", "failure_rate", "auc", "rmse_pixels")
    by_point = zip(labels.scheme.names, scores.point_medians, scores.point_successes, strict=True)
    return {
        "name": result.name,
        "faces": scores.faces,
        "missed": scores.missed,
        **{metric: convert_to_json(getattr(scores, metric)) for metric in metrics},
        "intervals": scores.intervals,
        "regions": {region: convert_to_json(nme) for region, nme in scores.regions.items()},
        "subsets": score_subsets(result, labels),
        "points": {
            name: {"median": convert_to_json(median), "success": convert_to_json(share)}
            for name, median, share in by_point
        },
    }


def _format_percent(fraction: float) -> str:
    return "-" if math.isnan(fraction) else f"{100 * fraction:.2f}"

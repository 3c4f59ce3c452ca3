"""Choosing the point scheme of a label file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...structures.named_points import match_points
from ...structures.schemes import (
    BUILTIN_SCHEMES,
    Scheme,
    get_scheme,
    make_numbered_scheme,
    normalize_point_name,
)
from ...structures.shapes import compute_mean_shape, fit_shape
from ...utils.errors import FacekpError, make_unknown_name_error

# Numbered points of these counts are conventionally in one order. Five or fifteen come in many.
CONVENTIONAL_SCHEMES = {68: "68", 98: "98", 478: "478"}
_SHAPE_SAMPLE_SIZE = 200
_MAX_SHAPE_RESIDUAL = 0.5  # relative to the shape's radius


def match_scheme(
    path: Path,
    points: np.ndarray,
    names: Sequence[str],
    requested: Scheme | None,
    is_ordered: bool = True,
    mirror: tuple[int, ...] | None = None,
) -> tuple[Scheme, list[int]]:
    """Choose the scheme of a file's points.

    Args:
        path: the label file, for errors.
        points: (N, K, 2) points in the file's order.
        names: the file's K point names; empty if it has none.
        requested: the scheme that the user gave.
        is_ordered: whether the order of `names` is meaningful.
        mirror: the flip permutation that the file states.

    Returns:
        The scheme, and for each of its points the file's index, or -1 if the file lacks it. The scheme
        differs from `requested` only if it can be converted to that.
    """
    point_count, keys = points.shape[1], list(map(normalize_point_name, names))
    index_by_key = {key: index for index, key in enumerate(keys)}
    if len(index_by_key) < len(names):
        duplicate = next(name for index, name in enumerate(names) if index_by_key[keys[index]] != index)
        raise FacekpError(f"{path}: two points are named '{duplicate}'")
    if requested is not None and point_count == 0:
        return requested, [-1] * len(requested)
    numbers = parse_point_numbers(names)
    for scheme in [requested] if requested else map(get_scheme, BUILTIN_SCHEMES if names else ()):
        expected = list(map(normalize_point_name, scheme.names))
        # Numbers that cover only a part of a scheme could start at 0 or at 1.
        if set(keys) == set(expected) or (requested and names and not numbers and set(keys) < set(expected)):
            return scheme, [index_by_key.get(key, -1) for key in expected]
    if requested is not None and len(requested) < point_count:
        scheme, order = match_scheme(path, points, names, None, is_ordered, mirror)
        if len(match_points(scheme, requested)) == len(requested):
            return scheme, order

    order = np.argsort(numbers).tolist() if numbers else list(range(point_count))
    names = [] if numbers else names
    if requested is None:
        if not names and point_count in CONVENTIONAL_SCHEMES:
            scheme = get_scheme(CONVENTIONAL_SCHEMES[point_count])
            sample = points[:: len(points) // _SHAPE_SAMPLE_SIZE + 1, order]
            if mirror in (None, scheme.mirror) and not _contradicts_mirror_pairs(sample, scheme):
                return scheme, order
        scheme = Scheme(f"named-{point_count}", tuple(names)) if names else make_numbered_scheme(point_count)
        return replace(scheme, mirror=mirror if order == sorted(order) else None), order
    if names and not is_ordered and not requested.is_numbered:
        unknown = next(name for name, key in zip(names, keys, strict=True) if key not in expected)
        raise FacekpError(f"{path}: {make_unknown_name_error('point', unknown, requested.names)}")
    if len(requested) != point_count:
        raise FacekpError(
            f"{path} has {point_count} points per face, but scheme '{requested.name}' has {len(requested)}"
        )
    for name, key, expected_name, expected_key in zip(names, keys, requested.names, expected, strict=False):
        if key != expected_key and key in expected:
            raise FacekpError(
                f"{path} has point '{name}' where scheme '{requested.name}' has '{expected_name}': "
                "use the scheme's names for all points, or its order"
            )
    return requested, order


def parse_point_numbers(names: Sequence[str]) -> list[int]:
    """Return the numbers of names such as 0, 1, 2 or part_0, part_1, part_2; empty for other names."""
    prefixes = [name.rstrip("0123456789") for name in names]
    if len({prefix.casefold() for prefix in prefixes}) != 1 or set(prefixes) & set(names):
        return []
    return [int(name[len(prefix) :]) for name, prefix in zip(names, prefixes, strict=True)]


def _contradicts_mirror_pairs(points: np.ndarray, scheme: Scheme) -> bool:
    """Whether the faces share a two-dimensional shape that is not symmetric under `scheme.mirror`."""
    points = points[np.isfinite(points).all(axis=2).mean(axis=1) >= 0.5]
    is_labelled = np.isfinite(points).all(axis=2).any(axis=0)
    if not is_labelled.any() or np.nanstd(points, axis=1).min() == 0:
        return False
    shape = compute_mean_shape(points)
    reflected = np.where(is_labelled[:, None], shape * (-1, 1), np.nan)[list(scheme.mirror or ())]
    reflected[~is_labelled] = np.nan
    if np.isnan(reflected).all():
        return False
    targets = np.concatenate([reflected[None], points])
    residuals = np.nanmean((fit_shape(targets, shape) - targets) ** 2, axis=(1, 2))
    asymmetry, *deviations = np.sqrt(residuals / np.nanvar(targets, axis=1).mean(axis=1))
    return bool(np.median(deviations) < _MAX_SHAPE_RESIDUAL < asymmetry)

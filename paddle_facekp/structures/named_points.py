"""Points looked up by name, and conversion between point schemes."""

import numpy as np

from ..utils.errors import FacekpError, make_unknown_name_error
from .schemes import Scheme, find_builtin_scheme, get_scheme, normalize_point_name

# Derived for schemes that have no point of this name. Eye corners, unlike lids, do not move in a blink.
_MIDPOINTS = {
    "right_eye_center": ("right_eye_outer_corner", "right_eye_inner_corner"),
    "left_eye_center": ("left_eye_inner_corner", "left_eye_outer_corner"),
    "mouth_center": ("mouth_right_corner", "mouth_left_corner"),
}


def get_named_indices(scheme: Scheme) -> dict[str, list[int]]:
    """Map each point, midpoint and region name of `scheme` to the indices whose mean is its position."""
    points = {name: [index] for index, name in enumerate(scheme.names)}
    midpoints = {
        name: points[first] + points[second]
        for name, (first, second) in _MIDPOINTS.items()
        if first in points and second in points
    }
    return {name: list(indices) for name, indices in scheme.regions.items()} | midpoints | points


def locate_named_points(points: np.ndarray, scheme: Scheme, names: list[str]) -> np.ndarray:
    """Look up positions by name.

    Args:
        points: (..., K, 2) points in `scheme`.
        scheme: their scheme.
        names: keys of `get_named_indices`, or point indices as text.

    Returns:
        (..., len(names), 2) positions.
    """
    named_indices = get_named_indices(scheme)
    indices = {str(index): [index] for index in range(len(scheme))} | named_indices
    for name in names:
        if name not in indices:
            raise make_unknown_name_error(f"landmark of scheme '{scheme.name}'", name, named_indices)
    return np.stack([points[..., indices[name], :].mean(axis=-2) for name in names], axis=-2)


def match_points(source: Scheme, target: Scheme) -> dict[int, list[int]]:
    """Find the points of `target` that `source` provides.

    Points correspond through a subset that both schemes declare, and otherwise by name in any letter
    case; region names and numbered names count only if one scheme has all points of the other. A scheme
    without names corresponds by position to any scheme of its size.

    Args:
        source: the scheme of the available points.
        target: the scheme of the requested points.

    Returns:
        By target index, ascending, the source indices whose mean is that point.
    """
    if source.names == target.names or source.is_numbered or target.is_numbered:
        return {index: [index] for index in range(len(target))} if len(source) == len(target) else {}
    named_indices = get_named_indices(source)
    matches: dict[int, list[int]] = {}
    source_subsets, target_subsets = _get_subsets(source), _get_subsets(target)
    for name in sorted(source_subsets.keys() & target_subsets.keys()):
        matches |= {t: [s] for s, t in zip(source_subsets[name], target_subsets[name], strict=True)}
        for point_name in get_scheme(name).names:  # jaw_1 is a different point in 68 and in 98
            named_indices.pop(point_name, None)
    by_key = {normalize_point_name(name): indices for name, indices in named_indices.items()}
    keys = list(map(normalize_point_name, target.names))
    by_name = {index: by_key[key] for index, key in enumerate(keys) if key in by_key and index not in matches}
    if len(matches) + len(by_name) < min(len(source), len(target)):
        # Between unrelated schemes, a name such as jaw_1 or left_eye is equal only by coincidence.
        regions = set(map(normalize_point_name, source.regions.keys() - source.names))
        by_name = {i: by_name[i] for i in by_name if keys[i] not in regions and not keys[i][-1:].isdecimal()}
    matches |= by_name
    return dict(sorted(matches.items()))


def convert_points(values: np.ndarray, source: Scheme, target: Scheme, partial: bool = False) -> np.ndarray:
    """Convert per-point values from one scheme to another, as `match_points` pairs them.

    Args:
        values: (N, K, ...) values in `source`, such as points or confidences.
        source: their scheme.
        target: the scheme to convert to.
        partial: give NaN for the points that `source` lacks, instead of raising FacekpError.

    Returns:
        (N, len(target), ...) floats.
    """
    matches = match_points(source, target)
    if len(matches) < len(target) and not partial:
        raise FacekpError(
            f"scheme '{source.name}' has only {len(matches)} of the {len(target)} points "
            f"of scheme '{target.name}'"
        )
    dtype = np.result_type(values, np.float32)
    converted = np.full((len(values), len(target), *values.shape[2:]), np.nan, dtype)
    converted[:, list(matches)] = values[:, [indices[0] for indices in matches.values()]]
    for index, indices in matches.items():
        if len(indices) > 1:
            converted[:, index] = values[:, indices].mean(axis=1)
    return converted


def _get_subsets(scheme: Scheme) -> dict[str, tuple[int, ...]]:
    builtin = find_builtin_scheme(scheme)  # older model directories store 98 without its subset
    return (
        scheme.subsets if builtin is None else {builtin.name: tuple(range(len(builtin))), **builtin.subsets}
    )

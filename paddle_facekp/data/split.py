"""Selecting rows: even samples, and validation splits that keep a person, video or image on one side."""

from dataclasses import replace
from itertools import chain

import numpy as np

from ..utils.errors import FacekpError
from .annotations import Annotations

_HELD_OUT_RUN_COUNT = 4


def select_evenly_spaced_indices(count: int, max_count: int) -> np.ndarray:
    """Return up to `max_count` of the indices below `count`, evenly from the first to the last."""
    return np.unique(np.linspace(0, count - 1, max_count if count else 0).astype(int))


def split_by_group(
    annotations: Annotations, fraction: float, seed: int = 0
) -> tuple[Annotations, Annotations]:
    """Split faces into a training and a validation set that share no group and no image.

    If all faces are in one group, or each image is its own, runs of consecutive images are held out:
    they may be video frames, which a random choice would leak. Background images go to training.

    Args:
        annotations: the faces.
        fraction: the share of faces in validation, as nearly as whole groups allow.
        seed: selects the groups.

    Returns:
        The training set and the validation set.
    """
    if not 0 < fraction < 1:
        raise FacekpError(f"the validation fraction must be above 0 and below 1, got {fraction}")
    units, by_image = _group_linked_rows(annotations), annotations.group_rows_by_image()
    if len(by_image) < 2:
        raise FacekpError("a validation split needs labelled faces in at least two images")
    if len(units) in (1, len(by_image)):
        by_image = by_image if len(units) == 1 else units
        length = max(1, int(len(by_image) * fraction / _HELD_OUT_RUN_COUNT))
        units = [list(chain(*by_image[start : start + length])) for start in range(0, len(by_image), length)]
    units = [units[unit] for unit in np.random.default_rng(seed).permutation(len(units))]

    target_count = fraction * len(annotations)
    held_out: list[int] = []
    for rows in units:
        if len(held_out) + len(rows) / 2 < target_count and len(held_out) + len(rows) < len(annotations):
            held_out += rows
    held_out = held_out or min(units, key=len)
    train = annotations.select(np.setdiff1d(np.arange(len(annotations)), held_out))
    return replace(train, background_images=annotations.background_images), annotations.select(
        sorted(held_out)
    )


def _group_linked_rows(annotations: Annotations) -> list[list[int]]:
    """Return the row indices of each group, sorted by name. Groups that share an image are merged."""
    parents = {group: group for group in annotations.groups}

    def find_root(group: str) -> str:
        while parents[group] != group:
            parents[group] = group = parents[parents[group]]
        return group

    for rows in annotations.group_rows_by_image():
        first, *others = sorted({find_root(annotations.groups[row]) for row in rows})
        parents.update(dict.fromkeys(others, first))
    linked: dict[str, list[int]] = {}
    for row, group in enumerate(annotations.groups):
        linked.setdefault(find_root(group), []).append(row)
    return [linked[group] for group in sorted(linked)]

"""Reads a config's label files into training, validation and test sets, one for each point scheme."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..data.annotations import Annotations, concatenate
from ..data.check import require_images
from ..data.readers import read_annotations
from ..data.split import split_by_group
from ..structures.schemes import Scheme, make_numbered_scheme, normalize_point_name
from ..structures.shapes import compute_mean_shape, convert_to_points, fit_similarity
from ..utils.errors import FacekpError, make_unknown_name_error
from .config import Data, LabelSource, parse_label_sources

logger = logging.getLogger(__name__)

LabelCheck = Callable[[Annotations, str], None]


@dataclass
class DatasetSplits:
    """The faces of one scheme."""

    train: Annotations
    val: Annotations | None = None
    test: Annotations | None = None


def read_splits(
    data: Data,
    seed: int,
    boxes_only: bool = False,
    check_labels: LabelCheck | None = None,
    known_schemes: Sequence[Scheme] = (),
) -> list[DatasetSplits]:
    """Read, filter and split the labels.

    Args:
        data: the config's `data` section.
        seed: of the validation split and of `data.limit`.
        boxes_only: convert all sets with `convert_to_boxes`, so that they have one scheme.
        check_labels: called with the faces and the path of each label file.
        known_schemes: a set with the points of one of these, or of an earlier set, takes on its order.

    Returns:
        One entry for each scheme, in the order of `data.train`.
    """
    schemes = {_get_point_set(scheme): scheme for scheme in known_schemes}

    def read_by_scheme(setting: Any) -> dict[tuple[str, ...], Annotations]:
        parts: dict[tuple[str, ...], list[Annotations]] = {}
        for source in parse_label_sources(setting):
            faces = read_source(
                replace(source, scheme=source.scheme or data.scheme, images=source.images or data.images),
                schemes,
            )
            if boxes_only:
                faces = convert_to_boxes(faces)
            elif setting is not data.test and not np.isfinite(faces.points).any():
                raise FacekpError(f"{source.path} contains no points: give a file with labelled keypoints")
            elif check_labels and np.isfinite(faces.points).any():
                check_labels(faces, source.path)
            parts.setdefault(faces.scheme.names, []).append(faces)
        return {names: concatenate(sets) for names, sets in parts.items()}

    train, val, test = map(read_by_scheme, (data.train, data.val, data.test))
    for sets, key in (val, "data.val"), (test, "data.test"):
        if sets.keys() - train.keys():
            raise FacekpError(f"{key} has points that no set in data.train has: give sets of the same scheme")
    _check_filters(list(train.values()), data.exclude, data.test_groups)
    if data.test_groups and test:
        raise FacekpError("data.test_groups and data.test both define the test set: set only one")
    splits: list[DatasetSplits] = []
    for names, faces in train.items():
        split = DatasetSplits(
            _drop_faces(faces, _match_images(faces, data.exclude), "data.exclude"),
            val.get(names),
            test.get(names),
        )
        if (is_test := np.isin(split.train.groups, data.test_groups)).any():
            split.test = split.train.select(np.flatnonzero(is_test))
            split.train = _drop_faces(split.train, is_test, "data.test_groups")
        if not val and data.val_fraction > 0:
            split.train, split.val = split_by_group(split.train, data.val_fraction, seed)
        if data.limit is not None:
            is_excess = np.ones(len(split.train), bool)
            is_excess[np.random.default_rng(seed).permutation(len(split.train))[: data.limit]] = False
            split.train = _drop_faces(split.train, is_excess, "data.limit")
        if faces.scheme.name in [
            other.train.scheme.name for other in splits
        ]:  # a head is named after its scheme
            split.train = replace(
                split.train, scheme=replace(faces.scheme, name=f"{faces.scheme.name}-{len(splits) + 1}")
            )
        splits.append(split)
    if len(splits) > 1:  # an image that validates one head must not train the shared backbone through another
        held_out = {
            image for split in splits if split.val for image in split.val.images if isinstance(image, Path)
        }
        for split in splits:
            is_shared = np.array(
                [isinstance(image, Path) and image in held_out for image in split.train.images]
            )
            split.train = _drop_faces(split.train, is_shared, "the validation set")
    return splits


def read_source(source: LabelSource, schemes: dict[frozenset[str], Scheme] | None = None) -> Annotations:
    """Read one label file and apply its options. A missing point is `covered` if it is turned away.

    Args:
        source: the file and its options.
        schemes: the point order to use for each set of point names. A new set is added to it.
    """
    faces = read_annotations(source.path, source.scheme, source.images)
    require_images(faces)
    if schemes is not None:
        scheme = schemes.setdefault(_get_point_set(faces.scheme), faces.scheme)
        faces = faces if scheme.names == faces.scheme.names else faces.convert_scheme(scheme)
    for note in faces.notes:
        logger.info("%s: %s", source.path, note)
    covered = np.where(np.isnan(faces.points[..., 0]), source.missing == "turned_away", faces.covered)
    return replace(faces, points=faces.points - source.label_offset, covered=covered)


def read_background_images(setting: Any) -> list[Path]:
    """Return the images without faces that the label files of `setting` list."""
    return [path for source in parse_label_sources(setting) for path in read_source(source).background_images]


def convert_to_boxes(faces: Annotations) -> Annotations:
    """Give every face a box, and replace its points by the two ends of a unit vector along its roll.

    The vector is NaN where the points do not determine the roll.
    """
    directions = np.full(len(faces), np.nan, complex)
    if len(faces.scheme) > 1 and np.isfinite(faces.points).any():
        factors, _ = fit_similarity(compute_mean_shape(faces.points), faces.points)
        np.divide(factors, abs(factors), out=directions, where=abs(factors) > 0)
    return replace(
        faces,
        boxes=np.where(np.isnan(faces.boxes), faces.get_face_boxes(), faces.boxes),
        points=convert_to_points(np.column_stack([directions * 0, directions])),
        covered=np.zeros((len(faces), 2), bool),
        scheme=make_numbered_scheme(2),
    )


def compute_labels_digest(splits: Sequence[DatasetSplits]) -> str:
    """Hash the schemes, image names and labels of the training and validation sets."""
    digest = hashlib.sha256()
    for faces in (faces for split in splits for faces in (split.train, split.val) if faces):
        names = [image.name if isinstance(image, Path) else "" for image in faces.images]
        digest.update(ascii((faces.scheme.names, faces.scheme.mirror, names)).encode())
        for values in faces.points, faces.boxes, faces.covered, faces.ignored:
            digest.update(np.nan_to_num(values * 1000.0, nan=-1e12).round().astype("<i8").tobytes())
    return digest.hexdigest()


def _get_point_set(scheme: Scheme) -> frozenset[str]:
    return frozenset(map(normalize_point_name, scheme.names))


def _check_filters(sets: Sequence[Annotations], patterns: Sequence[str], groups: Sequence[str]) -> None:
    for pattern in patterns:
        if not any(_match_images(faces, [pattern]).any() for faces in sets):
            raise FacekpError(f"data.exclude: no training image matches '{pattern}': correct or remove it")
    known_groups = {group for faces in sets for group in faces.groups}
    for group in set(groups) - known_groups:
        raise make_unknown_name_error("group", group, sorted(known_groups)[:20])


def _match_images(faces: Annotations, patterns: Sequence[str]) -> np.ndarray:
    return np.array(
        [isinstance(image, Path) and any(map(image.match, patterns)) for image in faces.images], bool
    )


def _drop_faces(faces: Annotations, mask: np.ndarray, cause: str) -> Annotations:
    if mask.all():
        raise FacekpError(f"{cause} leaves no faces of the scheme {faces.scheme.name} to train on")
    return replace(faces.select(np.flatnonzero(~mask)), background_images=faces.background_images)

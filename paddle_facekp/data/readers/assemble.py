"""From the values that a reader parsed to Annotations."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...structures.schemes import Scheme
from ...utils.errors import FacekpError
from ..annotations import Annotations, ImageSource
from ..image_geometry import apply_stated_sizes
from .groups import infer_groups
from .scheme_matching import match_scheme, parse_point_numbers
from .source import LabelSource

UNLABELLED, COVERED, VISIBLE = 0, 1, 2  # the visibility flags of COCO and YOLO
_SENTINELS = (0, -1, -99, -100, 9999, 65535, 99999)  # as both x and y
_MAX_NEGATIVE_SENTINEL = -999  # as x or y
_FACE_LABEL = re.compile(r"(?<![a-z])faces?(?![a-z])|脸", re.I)


def build_annotations(
    source: LabelSource,
    images: Sequence[ImageSource],
    points: np.ndarray,
    *,
    origin: int = 0,
    stated_sizes: Mapping[Path, tuple[float, float]] | None = None,
    **fields: Any,
) -> Annotations:
    """Finish reading a label file: mask its sentinels, match its scheme and honour its image sizes.

    Args:
        source: the labels.
        images: one image per face.
        points: (N, K, 2) coordinates as written; modified in place.
        origin: the coordinate of the first pixel.
        stated_sizes: by image, the width and height that the file states.
        **fields: the keyword arguments of `assemble`.

    Returns:
        The faces.
    """
    mask_sentinels(points)
    points -= origin
    annotations = assemble_annotations(source.path, images, points, source.scheme, **fields)
    return apply_stated_sizes(annotations, stated_sizes, source.path) if stated_sizes else annotations


def mask_sentinels(points: np.ndarray) -> None:
    """Set the (..., 2) points that stand for a missing one, such as (-1, -1) or (0, 0), to NaN."""
    x, y = points[..., 0], points[..., 1]
    is_sentinel = x == y
    is_sentinel[is_sentinel] = np.isin(x[is_sentinel], _SENTINELS)
    points[is_sentinel | (x <= _MAX_NEGATIVE_SENTINEL) | (y <= _MAX_NEGATIVE_SENTINEL)] = np.nan


def assemble_annotations(
    path: Path,
    images: Sequence[ImageSource],
    points: np.ndarray,
    scheme: Scheme | None,
    *,
    names: Sequence[str] = (),
    is_ordered: bool = True,
    mirror: tuple[int, ...] | None = None,
    boxes: ArrayLike | None = None,
    groups: Sequence[str | None] | None = None,
    covered: np.ndarray | None = None,
    ignored: ArrayLike | None = None,
    all_images: Sequence[Path] = (),
    attributes: dict[str, np.ndarray] | None = None,
    notes: Sequence[str] = (),
) -> Annotations:
    """Create Annotations, with defaults for what a format lacks.

    Args:
        path: the label file, for errors.
        images: one image per face.
        points: (N, K, 2) 0-based pixels, NaN where missing.
        scheme: the requested scheme. It, `names`, `is_ordered` and `mirror` go to `match_scheme`.
        all_images: every image of the file; those without a face become background images.

    The other arguments are the fields of `Annotations`.
    """
    face_count, point_count = points.shape[:2]
    if not face_count and not all_images:
        raise FacekpError(f"{path} contains no labelled faces")
    if covered is None:
        covered = np.zeros((face_count, point_count), bool)
    is_missing = np.isnan(points[..., 0]) | np.isnan(points[..., 1])
    points[is_missing], covered = np.nan, covered & ~is_missing
    file_scheme, order = match_scheme(path, points, names, scheme, is_ordered, mirror)
    if order != list(range(point_count)):  # index -1 selects the padding
        points = np.pad(points, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)[:, order]
        covered = np.pad(covered, ((0, 0), (0, 1)))[:, order]
    face_images = set(images) if all_images else ()
    annotations = Annotations(
        list(images),
        points,
        file_scheme,
        np.full((face_count, 4), np.nan) if boxes is None else np.array(boxes, float).reshape(face_count, 4),
        _fill_groups(groups or [None] * face_count, images, has_points=point_count > 0),
        covered,
        np.zeros(face_count, bool) if ignored is None else np.array(ignored, bool),
        [image for image in dict.fromkeys(all_images) if image not in face_images],
        attributes or {},
        tuple(notes),
    )
    if scheme is None or scheme is file_scheme:
        return annotations
    note = f"converted from scheme {file_scheme.name} to scheme {scheme.name}"
    return replace(annotations.convert_scheme(scheme), notes=(*notes, note))


def _fill_groups(groups: Sequence[str | None], images: Sequence[ImageSource], has_points: bool) -> list[str]:
    ungrouped = [str(image) for group, image in zip(groups, images, strict=True) if not group]
    # Detection images are named and filed by event or date, not by person.
    inferred = iter(infer_groups(ungrouped) if has_points else ungrouped)
    return [group or next(inferred) for group in groups]


def stack_named_points(
    faces: Sequence[Mapping[str, tuple[float, ...]]], value_count: int = 2
) -> tuple[np.ndarray, list[str]]:
    """Stack each face's values by point name.

    Returns:
        (N, K, value_count) values, NaN where a face lacks a name, and the K names: in the faces' own
        order if they all agree on it, else sorted.
    """
    orders = dict.fromkeys(tuple(face) for face in faces)
    names = [*max(orders, key=len)] if orders else []
    indices = {name: index for index, name in enumerate(names)}
    for order in orders:
        if any(name not in indices for name in order) or list(order) != sorted(
            order, key=indices.__getitem__
        ):
            names = sorted({name for face in faces for name in face})
            indices = {name: index for index, name in enumerate(names)}
            break
    numbers = parse_point_numbers(names)
    if numbers and max(numbers) < 1000:
        # A number that no face has is still a point, or all later ones would shift.
        first, prefix = min(1, *numbers), names[0].rstrip("0123456789")
        indices = {name: number - first for name, number in zip(names, numbers, strict=True)}
        names = [f"{prefix}{number}" for number in range(first, max(numbers) + 1)]
    values = np.full((len(faces), len(names), value_count), np.nan)
    for row, face in enumerate(faces):
        if face:
            values[row, [indices[name] for name in face]] = list(face.values())
    return values, names


def decode_visibility(
    triples: np.ndarray, has_occlusion_flags: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Split (N, K, 3) x, y and COCO visibility into points and a mask of the covered ones.

    MMPose's face files flag every labelled point 1, so 1 means covered only if 2 occurs as well, or with
    `has_occlusion_flags`.
    """
    flags = triples[..., 2]
    covered = (flags == COVERED) & (has_occlusion_flags or bool((flags == VISIBLE).any()))
    return np.where(flags[..., None] > UNLABELLED, triples[..., :2], np.nan), covered


def select_face_classes(path: Path, classes: Collection[str], is_required: bool = True) -> set[str]:
    """Return the class names that contain the word "face", or all `classes` if none does.

    With `is_required`, several classes of which none is a face raise FacekpError.
    """
    face_classes = {name for name in classes if _FACE_LABEL.search(name)}
    if not face_classes and len(set(classes)) > 1 and is_required:
        raise FacekpError(
            f"{path} has boxes of the classes {', '.join(sorted(set(classes))[:8])}: "
            "put the word 'face' in the names of those that are faces"
        )
    return face_classes or set(classes)


def convert_xywh_boxes(boxes: ArrayLike) -> np.ndarray:
    """Convert rows of x, y, width, height to (N, 4) x1, y1, x2, y2."""
    corners = np.array(boxes, float).reshape(-1, 4)
    corners[:, 2:] += corners[:, :2]
    return corners

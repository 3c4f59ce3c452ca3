"""Grouping the shapes of a labelling tool into faces."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import nan
from pathlib import Path

import numpy as np

from ...structures.boxes import compute_tight_boxes
from ...structures.shapes import convert_to_complex, convert_to_points
from ..annotations import Annotations
from .assemble import build_annotations, select_face_classes, stack_named_points
from .source import LabelSource
from .text import locate_errors

_MIN_UNNAMED_POINTS = 3


@dataclass(frozen=True)
class Shape:
    """A point, a polyline or a box."""

    label: str
    points: np.ndarray  # (n, 2)
    group: object = None  # the shapes of a group are one face
    is_box: bool = False
    covered: bool = False


@dataclass(frozen=True)
class Drawing:
    """The shapes on one image."""

    file: Path  # the label file, for errors
    image: Path
    shapes: list[Shape]
    stated_size: tuple[float, float] = (nan, nan)


@dataclass
class _Face:
    points: dict[str, tuple[float, ...]] = field(default_factory=dict)  # x, y and whether covered
    box: np.ndarray | None = None


def assemble_drawings(
    source: LabelSource, drawings: Sequence[Drawing], notes: Sequence[str] = ()
) -> Annotations:
    """Return the faces of `drawings`, which were read from `source`, with the reader's `notes`."""
    spellings: dict[str, str] = {}  # "Nose" in one image is "nose" in another
    point_counts: dict[str, int] = {}
    box_labels = set()
    for drawing in drawings:
        with locate_errors(drawing.file, drawing.image.name):
            for index, shape in enumerate(drawing.shapes):
                if (label := spellings.setdefault(shape.label.casefold(), shape.label)) != shape.label:
                    drawing.shapes[index] = replace(shape, label=label)
                if shape.is_box:
                    box_labels.add(label)
                elif point_counts.setdefault(label, len(shape.points)) != len(shape.points):
                    # One omitted point would shift all later ones.
                    raise ValueError(
                        f"'{label}' has {len(shape.points)} points here and {point_counts[label]} elsewhere"
                    )
    face_labels = select_face_classes(source.path, box_labels, is_required=not point_counts)
    is_shape_a_face = len(point_counts) == 1 and max(point_counts.values()) > 1
    is_unnamed = list(point_counts.values()) == [1] and any(
        count >= _MIN_UNNAMED_POINTS
        for drawing in drawings
        for count in Counter(shape.group for shape in drawing.shapes if not shape.is_box).values()
    )
    images: list[Path] = []
    faces: list[_Face] = []
    for drawing in drawings:
        shapes = [shape for shape in drawing.shapes if not shape.is_box or shape.label in face_labels]
        with locate_errors(drawing.file, drawing.image.name):
            for face in _group_shapes(shapes, is_shape_a_face, is_unnamed):
                if is_unnamed and face.points:
                    expected = next((len(other.points) for other in faces if other.points), len(face.points))
                    if len(face.points) != expected:
                        raise ValueError(
                            f"a face has {len(face.points)} points of one label and another has {expected}: "
                            "label each point with its name, and give each face a group id"
                        )
                images.append(drawing.image)
                faces.append(face)
    if is_unnamed and any(len(face.points) > 1 for face in faces):
        notes = [*notes, "all points have one label, so they are numbered in the order of the file"]
    values, names = stack_named_points([face.points for face in faces], value_count=3)
    return build_annotations(
        source,
        images,
        values[..., :2].copy(),
        stated_sizes={drawing.image: drawing.stated_size for drawing in drawings},
        names=names,
        is_ordered=False,
        boxes=[np.full(4, np.nan) if face.box is None else face.box for face in faces],
        covered=values[..., 2] > 0,
        all_images=[drawing.image for drawing in drawings],
        notes=notes,
    )


def parse_point_list(pairs: object) -> np.ndarray:
    """Return `pairs` as (n, 2) finite floats. Raises ValueError for anything else."""
    points = np.array(pairs, float)
    if points.ndim != 2 or points.shape[1] != 2 or not np.isfinite(points).all():
        raise ValueError("points must be pairs of numbers, x and y")
    return points


def rotate_box_corners(box: np.ndarray, degrees: float, pivot: np.ndarray) -> np.ndarray:
    """Return the (4, 2) corners of a (2, 2) `box` after a clockwise rotation about `pivot`."""
    (x1, y1), (x2, y2) = box - pivot
    corners = convert_to_complex(np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]]))
    return convert_to_points(corners * np.exp(1j * np.radians(degrees))) + pivot if degrees else box


def _group_shapes(shapes: list[Shape], is_shape_a_face: bool, is_unnamed: bool) -> list[_Face]:
    faces: dict[object, _Face] = {}
    for shape in shapes:
        if shape.is_box:
            face = faces.setdefault(object() if shape.group is None else shape.group, _Face())
            if face.box is not None:
                raise ValueError(f"group {shape.group} has two rectangles: give each face its own group id")
            face.box = compute_tight_boxes(shape.points)
    boxes = {key: face.box for key, face in faces.items() if face.box is not None}
    for shape in shapes:
        if shape.is_box:
            continue
        key = shape.group if shape.group is not None else _find_enclosing_face(shape, boxes, is_shape_a_face)
        points = faces.setdefault(key, _Face()).points
        for index, (x, y) in enumerate(shape.points.tolist()):
            name = f"{shape.label}_{index}" if len(shape.points) > 1 else shape.label
            if is_unnamed:
                name = str(len(points))
            if name in points:
                raise ValueError(f"a face has '{shape.label}' twice: give each face's shapes a group id")
            points[name] = (x, y, shape.covered)
    return list(faces.values())


def _find_enclosing_face(shape: Shape, boxes: dict[object, np.ndarray], is_shape_a_face: bool) -> object:
    """Return the key of the face that an ungrouped shape belongs to."""
    centre = shape.points.mean(axis=0)
    keys = [key for key, box in boxes.items() if (box[:2] <= centre).all() and (centre <= box[2:]).all()]
    if len(keys) == 1:
        return keys[0]
    if is_shape_a_face:
        return object()
    if len(boxes) > 1:
        raise ValueError(f"'{shape.label}' is in {len(keys)} rectangles: give each face's shapes a group id")
    return next(iter(boxes), None)

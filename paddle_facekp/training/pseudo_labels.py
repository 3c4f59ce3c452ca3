"""Labels that a teacher model predicts."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ..data.annotations import Annotations
from ..data.readers import read_annotations
from ..data.readers.assemble import assemble_annotations
from ..images import find_images, read_image
from ..inference.detectors import open_detector
from ..inference.predictor import Predictor
from ..structures.boxes import convert_boxes_to_rois, match_boxes
from ..structures.schemes import Scheme, get_scheme, make_numbered_scheme
from ..structures.shapes import convert_to_points
from ..utils.errors import FacekpError
from ..utils.parallel import map_in_order
from .prediction_cache import Columns, PredictionCache

_MIN_FACE_SIZE = 36  # pixels; downsampled labelled faces already cover smaller ones
_MIN_CONFIDENCE = 0.3
_MESH_EAR_INDICES = [234, 454]
_MIN_IGNORED_SCORE, _MIN_FACE_SCORE = 0.4, 0.7
_NO_FACES_MESSAGE = "the teacher finds no clear face in data.unlabelled: give images of faces"


def open_teacher(name: str, schemes: Sequence[Scheme], device: str) -> Predictor:
    """Open the model `name` for the first of `schemes` that it predicts; without any, for its default."""
    teacher = Predictor(name, device=device, min_face=_MIN_FACE_SIZE)
    for scheme in schemes:
        if scheme.names == teacher.scheme.names:
            return teacher
        with suppress(FacekpError):
            other = Predictor(name, device=device, min_face=_MIN_FACE_SIZE, scheme=scheme.name)
            if scheme.names == other.scheme.names:
                return other
    if schemes:
        raise FacekpError(f"teacher={name} predicts no scheme of data.train: train a teacher on those points")
    return teacher


def label_images(
    teacher: Predictor, paths: Sequence[str], cache: PredictionCache
) -> tuple[Annotations, Columns]:
    """Label the faces that `teacher` is confident of.

    Args:
        teacher: the model.
        paths: image directories, or label files that list images.
        cache: stores the predictions for a resumed run.

    Returns:
        The faces, and their confidence and visibility; from a mesh model also depth and blendshapes.
    """

    def label_image(image: Path) -> Columns:
        faces = teacher(image)
        is_large = convert_boxes_to_rois(faces.boxes)[:, 2] >= _MIN_FACE_SIZE
        is_kept = is_large & (faces.confidence.mean(axis=1) >= _MIN_CONFIDENCE)
        columns = {
            "rows": np.dstack([faces.points, faces.confidence]),
            "visibility": faces.visibility,
            "depth": faces.depth,
            "blendshapes": faces.blendshape_scores,
        }
        return {
            name: values[is_kept].astype(np.float32) for name, values in columns.items() if values is not None
        }

    face_images, columns = cache.predict_images("teacher", _list_images(paths), label_image)
    if not face_images:
        raise FacekpError(_NO_FACES_MESSAGE)
    rows = columns.pop("rows").astype(float)
    return assemble_annotations(Path(), face_images, rows[..., :2], teacher.scheme), {
        "confidence": rows[..., 2],
        **columns,
    }


def read_mesh_labels(path: str) -> tuple[Annotations, Columns]:
    """Read a file of tools/label_with_mediapipe.py, in the form that `label_images` returns."""
    try:
        with np.load(path) as arrays:
            images, meshes, blendshapes = (
                list(map(Path, arrays["paths"])),
                arrays["meshes"],
                arrays["blendshapes"],
            )
    except (OSError, KeyError, ValueError, BadZipFile) as error:
        raise FacekpError(f"{path}: not a file of tools/label_with_mediapipe.py: {error}") from error
    # A point faces the camera if it does so on a sphere centred between the ears.
    normals = meshes - meshes[:, _MESH_EAR_INDICES].mean(axis=1, keepdims=True)
    visibility = np.clip(1.3 - 3.6 * normals[..., 2] / np.linalg.norm(normals, axis=2), 0, 1)
    faces = assemble_annotations(Path(), images, meshes[..., :2].astype(float), get_scheme("478"))
    return faces, {"visibility": visibility, "depth": meshes[..., 2], "blendshapes": blendshapes}


def _list_images(paths: Sequence[str]) -> list[Path]:
    images: list[Path] = []
    for path in paths:
        if Path(path).is_dir():
            images += [image.absolute() for image in find_images(path)]
        else:
            images += [image for image in read_annotations(path).images if isinstance(image, Path)]
    if not images:
        raise FacekpError("a teacher needs images to label: name a directory of them in data.unlabelled")
    return list(dict.fromkeys(images))


def relabel_boxes(faces: Annotations, teacher_name: str) -> Annotations:
    """Replace boxes by a detector's, since data sets define them differently.

    Its unmatched detections may be unlabelled faces, so they become ignored boxes, not background.
    """
    teacher, groups = open_detector(teacher_name, min_score=0.6), faces.group_rows_by_image()
    boxes, extra_rows, extra_boxes = faces.boxes.copy(), [], []
    detections = map_in_order(lambda rows: teacher.detect(faces.load_image(rows[0])).boxes, groups)
    for rows, detected in zip(groups, detections, strict=True):
        matches = dict(match_boxes(detected, boxes[rows], 0.3))
        for index, box in enumerate(detected):
            if index in matches:
                boxes[rows[matches[index]]] = box
            else:
                extra_rows.append(rows[0])
                extra_boxes.append(box)
    return replace(
        faces.select([*range(len(faces)), *extra_rows]),
        boxes=np.array([*boxes, *extra_boxes]),
        ignored=np.r_[faces.ignored, np.ones(len(extra_rows), bool)],
        background_images=faces.background_images,
    )


def label_boxes(teacher_name: str, paths: Sequence[str], cache: PredictionCache) -> Annotations:
    """Label the images of `paths` with a detector, in the form of `dataset_splits.convert_to_boxes`.

    Low-scoring detections are ignored boxes, and images without any are backgrounds.
    """
    teacher, images = open_detector(teacher_name, min_score=_MIN_IGNORED_SCORE), _list_images(paths)

    def detect_faces(image: Path) -> Columns:
        return {"rows": np.column_stack(teacher.detect(read_image(image)))}

    face_images, columns = cache.predict_images("teacher", images, detect_faces)
    boxes, (scores, rolls) = columns["rows"][:, :4], columns["rows"][:, 4:].T
    if not (scores >= _MIN_FACE_SCORE).any():
        raise FacekpError(_NO_FACES_MESSAGE)
    points = convert_to_points(np.exp(1j * rolls)[:, None] * [0, 1])
    backgrounds, groups = sorted(set(images) - set(face_images)), list(map(str, face_images))
    covered, ignored = np.zeros((len(boxes), 2), bool), scores < _MIN_FACE_SCORE
    return Annotations(
        list(face_images), points, make_numbered_scheme(2), boxes, groups, covered, ignored, backgrounds
    )

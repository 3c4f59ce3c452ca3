"""Compares labels with the faces that a bundled model finds in a sample of the images.

Labels that disagree with the model are tested against each repair in `data.repairs`. Images in which the
model finds no face are no evidence, so labels of animals, drawings or thermal images pass.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ...data.annotations import Annotations
from ...data.check import Finding
from ...data.image_geometry import read_headers, read_row_geometry
from ...data.plausibility import find_outside_faces, find_reflected_faces
from ...data.repairs import REPAIRS, count_arguments, describe_repair, parse_repair
from ...data.split import select_evenly_spaced_indices
from ...inference.predictor import Predictor
from ...structures.boxes import compute_tight_boxes
from ...structures.faces import Faces
from ...structures.named_points import convert_points, locate_named_points, match_points
from ...structures.schemes import find_builtin_scheme, get_scheme
from ...utils.errors import FacekpError
from ...utils.parallel import map_in_order

_SAMPLE_SIZE = 32  # images
_ROTATED_SAMPLE_SIZE = 8  # further images with an orientation tag, from up to _MAX_HEADER_COUNT
_MAX_HEADER_COUNT = 2000
_PIXEL_BUDGET = 120e6  # bounds the decoding time; at least _ROTATED_SAMPLE_SIZE images are decoded
_MAX_IMAGE_SIDE = 640
_MIN_SCORE = 0.7
_MIN_FACE_COUNT = 3
# Errors are mean point distances over the side of the detected face. Correct labels have about 0.02.
_MAX_CORRECT_ERROR = 0.055
_MIN_WRONG_ERROR = 0.075
_MAX_POINT_ERROR = 0.3  # points are clipped to this, so that a few stray ones do not decide
_MIN_SPAN = 0.2
_FIRST_INNER_POINT = 17
_FITTED_REPAIRS = ("scale", "size", "offset")
_ROW_OFFSETS = (1, -1, 2, -2)


@dataclass(frozen=True)
class FaceSample:
    """One labelled face for each sampled image in which the model found a face."""

    rows: np.ndarray
    labels: Annotations
    sizes: np.ndarray  # (N, 2) of the images
    orientations: np.ndarray
    detections: list[np.ndarray]  # per row, the (D, 68, 2) points of every detected face

    def apply_repair(self, spec: str) -> np.ndarray:
        repair, arguments = parse_repair(spec)
        return repair.apply(self.labels, self.sizes, self.orientations, *arguments).points

    def pair_points(self, points: np.ndarray, by_name: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the model's (N, K, 2) counterparts of `points`, and the (N,) sides of their faces.

        Without `by_name`, a labelled point's counterpart is the model point that is nearest over all rows.
        """
        boxes = compute_tight_boxes(points)
        faces = np.array(
            [
                candidates[np.nan_to_num(np.abs(compute_tight_boxes(candidates) - box).sum(axis=1)).argmin()]
                for candidates, box in zip(self.detections, boxes, strict=True)
            ]
        )
        sides, reference = np.ptp(faces, axis=1).max(axis=1), get_scheme(68)
        if by_name:
            targets = convert_points(faces, reference, self.labels.scheme, partial=True)
            # Data sets place the outline differently on turned heads.
            targets[:, list(self.labels.scheme.regions.get("jaw", ()))] = np.nan
            return targets, sides
        centres = locate_named_points(
            faces, reference, ["right_eye_center", "left_eye_center", "mouth_center"]
        )
        faces = np.hstack([faces, centres])
        distances = np.abs((points @ [1, 1j])[:, :, None] - (faces @ [1, 1j])[:, None]) / sides[:, None, None]
        return faces[:, np.fmin(distances, _MAX_POINT_ERROR / 2).sum(axis=0).argmin(axis=1)], sides

    def measure_errors(self, points: np.ndarray, by_name: bool) -> np.ndarray:
        """Return the (N,) errors of `points`; NaN for a face without comparable points."""
        targets, sides = self.pair_points(points, by_name)
        errors = np.minimum(np.linalg.norm(points - targets, axis=2) / sides[:, None], _MAX_POINT_ERROR)
        return np.ma.masked_invalid(errors).mean(axis=1).filled(np.nan)


def require_matching_labels(annotations: Annotations, name: str, model: str = "fast") -> None:
    """Raise FacekpError, with the cause and the remedy, if labels do not match their images.

    Args:
        annotations: the faces of one label file.
        name: the path of that file.
        model: the bundled model to compare with.
    """
    if finding := find_label_mismatch(annotations, name, Predictor(model, device="cpu")):
        raise FacekpError(f"{finding.summary}. If the labels are correct, set data.check_labels=false")


def find_label_mismatch(
    annotations: Annotations, name: str, predict: Callable[[np.ndarray], Faces]
) -> Finding | None:
    """Find a fault that affects many faces of a label file.

    Args:
        annotations: the faces of one label file.
        name: the path of that file.
        predict: a Predictor whose scheme contains the 68 points.

    Returns:
        The likely cause with its remedy and the affected faces of the sample, or None.
    """
    rows = _select_sample_rows(annotations)
    if not len(rows):
        return None
    sample = sample_faces(annotations, predict, rows)
    diagnosis = sample and _compare_with_model(annotations, sample, name, len(sample.rows) / len(rows))
    if not (diagnosis := diagnosis or _inspect_geometry(annotations.select(rows), rows, name)):
        return None
    cause, faulty_rows = diagnosis
    counts = f"{len(faulty_rows)} of {len(rows)} sampled faces"
    cases = [annotations.describe_row(row) for row in faulty_rows.tolist()]
    return Finding("mismatch", f"{name}: the labels of {counts} do not match their images: {cause}", cases)


def sample_faces(
    annotations: Annotations, predict: Callable[[np.ndarray], Faces], rows: np.ndarray | None = None
) -> FaceSample | None:
    """Run `predict` on the images of `rows`, by default a sample. Returns None if too few have a face."""
    rows = _select_sample_rows(annotations) if rows is None else rows
    detections = list(map_in_order(lambda row: _detect_faces(annotations, row, predict), rows))
    found = np.flatnonzero([len(faces) for faces in detections])
    if len(found) < min(_MIN_FACE_COUNT, len(rows)):
        return None
    labels = annotations.select(rows[found])
    return FaceSample(rows[found], labels, *read_row_geometry(labels), [detections[index] for index in found])


def _select_sample_rows(annotations: Annotations) -> np.ndarray:
    """Return the largest labelled face of evenly spaced images, and of some with an orientation tag."""
    is_usable = np.isfinite(annotations.points[..., 0]).any(axis=1) & ~annotations.ignored
    groups = [rows for rows in annotations.group_rows_by_image() if is_usable[rows].any()]
    groups = [groups[index] for index in select_evenly_spaced_indices(len(groups), _MAX_HEADER_COUNT)]
    images = [annotations.images[rows[0]] for rows in groups]
    headers = read_headers(images)
    by_index = {
        i: headers[image] for i, image in enumerate(images) if isinstance(image, Path) and image in headers
    }
    pixel_count = np.mean([math.prod(header.size) for header in by_index.values()] or [1])
    sample_size = int(np.clip(_PIXEL_BUDGET / pixel_count, _ROTATED_SAMPLE_SIZE, _SAMPLE_SIZE))
    indices = set(select_evenly_spaced_indices(len(groups), sample_size).tolist())
    rotated = [index for index, header in by_index.items() if header.orientation != 1]
    if len(indices.intersection(rotated)) < _ROTATED_SAMPLE_SIZE // 2:
        indices.update(rotated[i] for i in select_evenly_spaced_indices(len(rotated), _ROTATED_SAMPLE_SIZE))
    selected: list[int] = []
    for index in sorted(indices):
        usable_rows = [row for row in groups[index] if is_usable[row]]
        boxes = compute_tight_boxes(annotations.points[usable_rows])
        selected.append(usable_rows[(boxes[:, 2:] - boxes[:, :2]).max(axis=1).argmax()])
    return np.array(selected, int)


def _detect_faces(annotations: Annotations, row: int, predict: Callable[[np.ndarray], Faces]) -> np.ndarray:
    try:
        image = annotations.load_image(row)
    except FacekpError:  # reported by the image checks
        return np.empty((0, 68, 2))
    scale = min(1, _MAX_IMAGE_SIDE / max(image.shape[:2]))
    if scale < 1 and min(image.shape[:2]) * scale >= 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    faces = predict(image)
    points = convert_points(faces.points[faces.scores >= _MIN_SCORE], faces.scheme, get_scheme(68))
    return (points + 0.5) / scale - 0.5


def _compare_with_model(
    annotations: Annotations, sample: FaceSample, name: str, detection_rate: float
) -> tuple[str, np.ndarray] | None:
    """Return the cause and the faulty rows if the labels of `sample` disagree with its detections."""
    scheme, points = annotations.scheme, sample.labels.points
    # The names of a custom scheme may use left and right in either sense.
    by_name = find_builtin_scheme(scheme) is not None and len(match_points(get_scheme(68), scheme)) >= 5
    if not by_name and len(points) < _MIN_FACE_COUNT:
        return None
    errors = sample.measure_errors(points, by_name)
    is_wrong = errors > _MIN_WRONG_ERROR
    min_count = min(_MIN_FACE_COUNT, len(points))
    if is_wrong.sum() < min_count:
        return None
    best: tuple[float, str, np.ndarray] | None = None
    for spec, repaired in _generate_repairs(annotations, sample, by_name, is_wrong):
        if not by_name and not _spans_face(sample, repaired, spec):
            continue
        is_changed = (np.abs(repaired - points) > 0).any(axis=(1, 2))
        repaired_errors = sample.measure_errors(repaired, by_name)
        is_explained = is_wrong & (repaired_errors < np.minimum(_MAX_CORRECT_ERROR, errors / 2))
        if is_explained.sum() >= max(min_count, is_changed.sum() / 5, (is_wrong & is_changed).sum() / 2):
            cost = float(np.nanmean(np.fmin(repaired_errors, errors)))
            if best is None or cost < 0.8 * best[0]:
                best = cost, spec, is_explained
    if best is not None:
        _, spec, is_explained = best
        cause = describe_repair(spec, name)
        repaired_errors = sample.measure_errors(_repair_points(annotations, sample, spec), by_name)
        is_broken = (errors < _MAX_CORRECT_ERROR) & (repaired_errors > _MIN_WRONG_ERROR)
        if is_broken.sum() >= min_count:  # the repair would damage the correct rows
            cause = f"{cause.partition(';')[0]}, in a part of the file; correct or remove those rows"
        return cause, sample.rows[is_explained]
    if not by_name or detection_rate < 0.5 or is_wrong.mean() < 0.6:
        return None
    if np.nanmedian(sample.measure_errors(points, by_name=False)) < min(
        _MAX_CORRECT_ERROR, np.nanmedian(errors) / 2
    ):
        cause = f"the points are in another order than scheme {scheme.name}; give theirs with --scheme"
        return cause, sample.rows[is_wrong]
    # On something that only resembles a face, the labels still follow the model from image to image.
    other_errors = sample.measure_errors(np.roll(points, len(points) // 2, axis=0), by_name)
    if np.nanmedian(errors) < 0.75 * np.nanmedian(other_errors) or len(points) < 2 * _MIN_FACE_COUNT:
        return None
    cause = (
        "they may belong to other images; compare the order of names and rows, and view `facekp data show`"
    )
    return cause, sample.rows[is_wrong]


def _spans_face(sample: FaceSample, points: np.ndarray, spec: str) -> bool:
    """A few custom points, such as an ear's, can be moved onto some part of any face: that is no evidence."""
    targets, sides = sample.pair_points(points, by_name=False)
    is_spanned = np.median(np.ptp(targets, axis=1) / sides[:, None], axis=0) >= _MIN_SPAN
    return bool(is_spanned.all() if spec.startswith(_FITTED_REPAIRS) else is_spanned.any())


def _repair_points(annotations: Annotations, sample: FaceSample, spec: str) -> np.ndarray:
    if not spec.startswith("shift-rows"):
        return sample.apply_repair(spec)
    rows = np.clip(sample.rows + int(parse_repair(spec)[1][0]), 0, len(annotations) - 1)
    # Another face of the same image would match too, and is no evidence of a shift.
    is_same_image = [
        str(annotations.images[a]) == str(annotations.images[b])
        for a, b in zip(rows, sample.rows, strict=True)
    ]
    return annotations.points[np.where(is_same_image, sample.rows, rows)]


def _generate_repairs(
    annotations: Annotations, sample: FaceSample, by_name: bool, is_wrong: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each applicable repair with the points that it gives."""
    specs = [spec for spec in REPAIRS if count_arguments(spec) == 0]
    specs += [f"shift-rows={offset}" for offset in _ROW_OFFSETS]
    largest = np.array([faces[np.ptp(faces, axis=1).max(axis=1).argmax()] for faces in sample.detections])
    for first_index in (0, _FIRST_INNER_POINT):  # the labels may or may not include the outline
        centres = largest[:, first_index:].mean(axis=1, keepdims=True)
        specs += [_fit_repair(sample, repair, centres, by_name, is_wrong) for repair in _FITTED_REPAIRS]
    for spec in dict.fromkeys(specs):
        try:
            yield spec, _repair_points(annotations, sample, spec)
        except FacekpError:  # it needs boxes or mirror pairs, or the fit is degenerate
            continue


def _fit_repair(
    sample: FaceSample, repair: str, centres: np.ndarray, by_name: bool, is_wrong: np.ndarray
) -> str:
    """Estimate a repair's arguments by alternately pairing points and fitting, from the faces' `centres`."""
    points = sample.labels.points
    targets = np.broadcast_to(centres, points.shape)
    for iteration in range(4):
        is_paired = np.isfinite(points + targets)
        source, target = (np.where(is_paired, values, 0)[is_wrong] for values in (points, targets))
        with np.errstate(all="ignore"):
            if repair == "offset":
                values = (target - source).sum(axis=1) / is_paired[is_wrong].sum(axis=1)
            elif repair == "size":
                values = sample.sizes[is_wrong] * source.sum(axis=1) / target.sum(axis=1)
            else:
                values = (target.sum(axis=(1, 2)) / source.sum(axis=(1, 2)))[:, None]
        medians = np.ma.median(np.ma.masked_invalid(values), axis=0).filled(np.nan)
        spec = (
            f"{repair}={','.join(f'{_round_argument(value, repair, iteration == 3):g}' for value in medians)}"
        )
        try:
            targets, _ = sample.pair_points(sample.apply_repair(spec), by_name)
        except FacekpError:
            break
    return spec


def _round_argument(value: float, repair: str, is_final: bool) -> float:
    """Prefer the round number that a resize probably used."""
    if not (is_final and np.isfinite(value)):
        return value
    step = {"scale": 0.25, "size": 16, "offset": 1}[repair]
    rounded = step * round(value / step)
    if repair == "offset" or abs(rounded - value) < 0.015 * value:
        return rounded
    return float(f"{value:.3g}")


def _inspect_geometry(labels: Annotations, rows: np.ndarray, name: str) -> tuple[str, np.ndarray] | None:
    """Return the cause and the faulty rows of faults that show without a model."""
    if (is_outside := find_outside_faces(labels, read_row_geometry(labels)[0])).mean() > 0.5:
        cause = (
            "the points lie far outside the images; check the columns, and that the images were not resized"
        )
        return cause, rows[is_outside]
    if find_builtin_scheme(labels.scheme) and len(rows) >= 2 * _MIN_FACE_COUNT:
        for spec, mask in zip(("swap-xy", "swap-sides"), find_reflected_faces(labels), strict=True):
            if mask.mean() > 0.9:
                return describe_repair(spec, name), rows[mask]
    return None

"""Faults in labelled data: unreadable images, implausible points, duplicates and leaks between sets."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from ..images import read_image, read_image_size
from ..structures.boxes import compute_box_iou
from ..utils.errors import FacekpError
from ..utils.parallel import map_in_order
from .annotations import Annotations, ImageSource
from .plausibility import find_collapsed_faces, find_empty_faces, find_outside_faces, find_reflected_faces

_THUMBNAIL_SIZE = 24
_MIN_DUPLICATE_CORRELATION = 0.9
_MIN_DUPLICATE_IOU = 0.8
_CORRELATION_BATCH_SIZE = 256


@dataclass(frozen=True)
class Finding:
    """One kind of fault, with a description of each occurrence."""

    kind: str  # an identifier, such as "mirrored" or "near-identical"
    summary: str
    cases: list[str]


@dataclass(frozen=True)
class _Fingerprint:
    name: str
    rows: list[int]
    size: tuple[int, int]
    digest: bytes
    descriptor: np.ndarray  # of unit length, so that a dot product is a correlation


def require_images(annotations: Annotations) -> None:
    """Raise FacekpError if an image of `annotations` is missing or its header is unreadable."""
    images = annotations.images + annotations.background_images
    files, errors = dict.fromkeys(image for image in images if isinstance(image, Path)), {}
    for file in files:
        try:
            read_image_size(file)
        except FacekpError as error:
            errors[file] = error
    if len(errors) == 1:
        raise errors.popitem()[1]
    if errors:
        examples = ", ".join(f"{f} ({'unreadable' if f.exists() else 'missing'})" for f in list(errors)[:3])
        raise FacekpError(
            f"{len(errors)} of {len(files)} images are missing or unreadable, such as {examples}: "
            "give the image directory with --images, or list them with `facekp data check --all`"
        )


def check_sets(sets: Mapping[str, Annotations], progress: bool = False) -> list[Finding]:
    """Find the faults that show without a model.

    Args:
        sets: the sets by name.
        progress: show a progress bar on a terminal.

    Returns:
        The faults of each set, then the leaks between each pair of sets.
    """
    findings, fingerprints = [], {}
    for name, annotations in sets.items():
        fingerprints[name], errors = _compute_fingerprints(annotations, name, progress)
        findings.append(Finding("unreadable", f"{name}: missing or unreadable images", errors))
        findings += _find_label_faults(name, annotations, fingerprints[name])
    for first, second in combinations(sets, 2):
        prefix = f"leak between {first} and {second}"
        groups = sorted(set(sets[first].groups) & set(sets[second].groups))
        pairs = list(_find_similar_images(*sorted((fingerprints[first], fingerprints[second]), key=len)))
        findings.append(Finding("shared-group", f"{prefix}: people, videos or images in both", groups))
        findings.append(Finding("near-identical", f"{prefix}: near-identical images", pairs))
    return [finding for finding in findings if finding.cases]


def _compute_fingerprints(
    annotations: Annotations, name: str, progress: bool
) -> tuple[list[_Fingerprint], list[str]]:
    """Return the fingerprints of the images that decode, and the errors of the others."""

    def compute_fingerprint(job: tuple[ImageSource, list[int]]) -> _Fingerprint | str:
        source, rows = job
        try:
            image = read_image(source)
        except FacekpError as error:
            return str(error)
        title = source.name if isinstance(source, Path) else f"image {rows[0] + 1}"
        size = (image.shape[1], image.shape[0])
        return _Fingerprint(
            title, rows, size, hashlib.sha256(image.data).digest(), _compute_descriptor(image)
        )

    jobs = [(annotations.images[rows[0]], rows) for rows in annotations.group_rows_by_image()]
    jobs += [(image, []) for image in annotations.background_images]
    is_disabled = None if progress else True  # None shows the bar on a terminal only
    outputs = map_in_order(compute_fingerprint, jobs)
    results = list(tqdm(outputs, name, len(jobs), leave=False, unit="image", disable=is_disabled))
    return [r for r in results if isinstance(r, _Fingerprint)], [r for r in results if isinstance(r, str)]


def _compute_descriptor(image: np.ndarray) -> np.ndarray:
    """A high-pass thumbnail: unrelated portraits correlate in their low frequencies."""
    grey, size = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (_THUMBNAIL_SIZE, _THUMBNAIL_SIZE)
    thumbnail = cv2.resize(grey, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    descriptor = (thumbnail - cv2.GaussianBlur(thumbnail, (0, 0), 3)).ravel()
    return descriptor / max(float(np.linalg.norm(descriptor)), 1.0)


def _find_label_faults(
    name: str, annotations: Annotations, fingerprints: Sequence[_Fingerprint]
) -> Iterator[Finding]:
    sizes, describe_row = np.full((len(annotations), 2), np.nan), annotations.describe_row
    for fingerprint in fingerprints:
        sizes[fingerprint.rows] = fingerprint.size
    is_swapped, is_mirrored = find_reflected_faces(annotations)
    for kind, mask, summary in (
        ("outside", find_outside_faces(annotations, sizes), "faces with points far outside the image"),
        ("swapped", is_swapped, "faces whose x and y look swapped"),
        ("mirrored", is_mirrored, "faces whose left and right look swapped (mirrored)"),
        ("empty", find_empty_faces(annotations), "faces with neither a box nor two distinct points"),
        ("collapsed", find_collapsed_faces(annotations), "faces with both eyes at one position"),
    ):
        yield Finding(kind, f"{name}: {summary}", list(map(describe_row, np.flatnonzero(mask).tolist())))
    pairs = _find_duplicate_faces(annotations, fingerprints)
    cases = [f"{describe_row(row)} repeats {describe_row(first)}" for row, first in pairs]
    yield Finding("duplicate", f"{name}: duplicate faces", cases)


def _find_duplicate_faces(
    annotations: Annotations, fingerprints: Sequence[_Fingerprint]
) -> Iterator[tuple[int, int]]:
    """Yield each row with an earlier one at the same position in identical pixels, under any file name."""
    rows_by_digest: dict[bytes, list[int]] = {}
    for fingerprint in fingerprints:
        rows_by_digest.setdefault(fingerprint.digest, []).extend(fingerprint.rows)
    all_boxes = annotations.get_face_boxes()
    for rows in rows_by_digest.values():
        boxes = all_boxes[rows]
        for index in range(1, len(rows)):
            is_duplicate = compute_box_iou(boxes[index, None], boxes[:index])[0] >= _MIN_DUPLICATE_IOU
            if is_duplicate.any():
                yield rows[index], rows[is_duplicate.argmax()]


def _find_similar_images(
    queries: Sequence[_Fingerprint], references: Sequence[_Fingerprint]
) -> Iterator[str]:
    descriptors = np.array([reference.descriptor for reference in references])
    for start in range(0, len(queries), _CORRELATION_BATCH_SIZE):
        batch = queries[start : start + _CORRELATION_BATCH_SIZE]
        correlations = np.array([query.descriptor for query in batch]) @ descriptors.T
        for query, row in zip(batch, correlations, strict=True):
            if row.max() >= _MIN_DUPLICATE_CORRELATION:
                yield f"{query.name} looks like {references[row.argmax()].name} (correlation {row.max():.2f})"

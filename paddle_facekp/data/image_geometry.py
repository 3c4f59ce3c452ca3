"""Moving labels between an image's stored pixels, its displayed pixels and a size that a file states."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..images import ImageHeader, read_image_header
from ..structures.boxes import compute_tight_boxes
from ..utils.errors import FacekpError
from .annotations import Annotations, ImageSource

# By EXIF orientation, the linear part of the map from stored to displayed pixels.
_ORIENTATION_MATRICES = {
    1: ((1, 0), (0, 1)),
    2: ((-1, 0), (0, 1)),
    3: ((-1, 0), (0, -1)),
    4: ((1, 0), (0, -1)),
    5: ((0, 1), (1, 0)),
    6: ((0, -1), (1, 0)),
    7: ((0, -1), (-1, 0)),
    8: ((0, 1), (-1, 0)),
}


def read_headers(images: Iterable[ImageSource]) -> dict[Path, ImageHeader]:
    """Return the headers of the readable files among `images`. `require_images` reports the others."""
    headers = {}
    for path in dict.fromkeys(image for image in images if isinstance(image, Path)):
        try:
            headers[path] = read_image_header(path)
        except FacekpError:
            continue
    return headers


def read_row_geometry(annotations: Annotations) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's (N, 2) displayed image size, NaN if unreadable, and its (N,) EXIF orientation."""
    headers = read_headers(annotations.images)
    sizes, orientations = np.full((len(annotations), 2), np.nan), np.ones(len(annotations), int)
    for row, image in enumerate(annotations.images):
        if not isinstance(image, Path):
            sizes[row] = image.shape[1::-1]
        elif image in headers:
            sizes[row], orientations[row] = headers[image].size, headers[image].orientation
    return sizes, orientations


def get_orientation_matrices(orientations: np.ndarray | int, sizes: np.ndarray) -> np.ndarray:
    """Return (N, 2, 3) affine maps from stored to displayed pixels, for (N, 2) displayed `sizes`."""
    linear = np.array([_ORIENTATION_MATRICES[value] for value in range(1, 9)], float)
    linear = linear[np.broadcast_to(orientations, len(sizes)) - 1]
    return np.dstack([linear, np.where(linear.sum(axis=2) < 0, sizes - 1, 0)])


def make_scale_matrices(scales: np.ndarray, offsets: np.ndarray | float = 0.0) -> np.ndarray:
    """Return (N, 2, 3) affine maps that multiply by (N, 2) `scales` and then add `offsets`."""
    return np.dstack([scales[:, :, None] * np.eye(2), np.broadcast_to(offsets, scales.shape)])


def transform_annotations(annotations: Annotations, matrices: np.ndarray) -> Annotations:
    """Apply one axis-aligned (2, 3) affine map per row to the points and boxes."""

    def transform(points: np.ndarray) -> np.ndarray:
        return points @ matrices[:, :, :2].transpose(0, 2, 1) + matrices[:, None, :, 2]

    boxes = compute_tight_boxes(transform(annotations.boxes.reshape(-1, 2, 2)))
    return replace(annotations, points=transform(annotations.points), boxes=boxes)


def convert_stored_pixels(annotations: Annotations, inverse: bool = False) -> Annotations:
    """Convert labels from stored to displayed pixels or, with `inverse`, back."""
    sizes, orientations = read_row_geometry(annotations)
    if (orientations == 1).all():
        return annotations
    if inverse:
        sizes = np.where(orientations[:, None] >= 5, sizes[:, ::-1], sizes)
        orientations = np.select([orientations == 6, orientations == 8], [8, 6], orientations)
    return transform_annotations(annotations, get_orientation_matrices(orientations, sizes))


def apply_stated_sizes(
    annotations: Annotations, stated_sizes: Mapping[Path, tuple[float, float]], path: Path
) -> Annotations:
    """Convert labels from the image sizes that their file states to the displayed pixels.

    Args:
        annotations: the labels as written.
        stated_sizes: width and height by image. Values that are NaN or at most 1 state nothing.
        path: the label file, for errors.

    Returns:
        The labels, scaled where an image was resized and rotated where the sizes are the stored ones.
    """
    headers = read_headers(
        image
        for image in annotations.images
        if all(side > 1 for side in stated_sizes.get(image, (0,)))  # type: ignore[arg-type]
    )
    scales, orientations = {}, {}
    is_stored_by_evidence = set()
    for image, header in headers.items():
        if header.orientation == 1 and header.size == stated_sizes[image]:
            continue
        fits_displayed = _has_same_aspect(stated_sizes[image], header.size)
        fits_stored = _has_same_aspect(stated_sizes[image], header.stored_size)
        if not (fits_displayed or fits_stored):
            stated, actual = ("{:g}x{:g}".format(*size) for size in (stated_sizes[image], header.size))
            raise FacekpError(
                f"{path} states {stated} for {image}, which is {actual}: restore the image as it was "
                "labelled, or correct the stated size"
            )
        if fits_displayed and fits_stored and header.size != header.stored_size:  # almost square
            fits_displayed = stated_sizes[image] != header.stored_size
            fits_stored = stated_sizes[image] != header.size
        if fits_displayed != fits_stored:
            is_stored_by_evidence.add(fits_stored)
        orientations[image] = (fits_displayed, fits_stored)
    # Square images and 180-degree rotations fit both; they follow the other images of the file.
    is_stored_by_default = is_stored_by_evidence == {True}
    matrices, rotated_images = np.tile(np.eye(2, 3), (len(annotations), 1, 1)), set()
    for row, image in enumerate(annotations.images):  # type: ignore[assignment]
        if image in orientations:
            header, (fits_displayed, fits_stored) = headers[image], orientations[image]
            is_stored = (
                header.orientation != 1 and fits_stored and (is_stored_by_default or not fits_displayed)
            )
            if is_stored:
                matrices[row] = get_orientation_matrices(header.orientation, np.array([header.size]))[0]
                rotated_images.add(image)
            scales[image] = np.divide(header.stored_size if is_stored else header.size, stated_sizes[image])
            matrices[row, :, :2] *= scales[image]
    counts = {
        "converted from stored pixels to the EXIF or XMP orientation": len(rotated_images),
        "scaled from the stated to the actual image size": sum((s != 1).any() for s in scales.values()),
    }
    notes = [f"labels of {count:,} images were {action}" for action, count in counts.items() if count]
    if not notes:
        return annotations
    return replace(transform_annotations(annotations, matrices), notes=(*annotations.notes, *notes))


def _has_same_aspect(first: tuple[float, float], second: tuple[float, float]) -> bool:
    """Whether one size is a resized copy of the other, up to rounding of each side."""
    return abs(first[0] * second[1] - first[1] * second[0]) <= sum(first) + sum(second)

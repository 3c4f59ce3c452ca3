"""Steps that several writers share."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from ...files import unused_path
from ...images import read_image, read_image_header, write_image
from ...structures.boxes import compute_tight_boxes
from ..annotations import Annotations
from ..readers.assemble import COVERED, UNLABELLED, VISIBLE

_PORTABLE_FORMATS = ("JPEG", "MPO", "PNG", "WEBP", "BMP", "TIFF")


def group_rows_by_file(annotations: Annotations) -> dict[Path, list[int]]:
    """Return the row indices by image file, with an empty list for a background image."""
    rows = {Path(str(annotations.images[rows[0]])): rows for rows in annotations.group_rows_by_image()}
    return rows | {image: [] for image in annotations.background_images}


def copy_images(annotations: Annotations, directory: Path) -> Iterator[tuple[Path, list[int]]]:
    """Copy the images into `directory`, keeping subdirectories.

    Tools disagree on orientation tags, so a tagged image is re-encoded upright. A copy is renamed if its
    label files would collide with another's.

    Yields:
        Each copy with its row indices.
    """
    rows_by_file = group_rows_by_file(annotations)
    root = os.path.commonpath([image.parent for image in rows_by_file])
    used_stems: set[str] = set()
    for image, rows in rows_by_file.items():
        copy = _claim_copy_path(directory / image.relative_to(root), len(rows), used_stems)
        copy.parent.mkdir(parents=True, exist_ok=True)
        header = read_image_header(image)
        if header.orientation == 1 and header.format in _PORTABLE_FORMATS:
            shutil.copyfile(image, copy)
        else:
            copy = copy.with_suffix(".png" if header.format == "PNG" else ".jpg")
            write_image(copy, read_image(image))
        yield copy, rows


def _claim_copy_path(preferred: Path, face_count: int, used_stems: set[str]) -> Path:
    def list_stems(path: Path) -> set[str]:
        return {str(path.parent / s).lower() for s in (path.stem, *list_face_stems(path.stem, face_count))}

    path = unused_path(preferred, lambda candidate: not used_stems.isdisjoint(list_stems(candidate)))
    used_stems.update(list_stems(path))
    return path


def list_face_stems(stem: str, face_count: int) -> list[str]:
    """Return the label file stems of an image: `stem` for one face, else stem_1, stem_2 and so on."""
    digit_count = len(str(face_count))
    return [stem] if face_count == 1 else [f"{stem}_{n:0{digit_count}}" for n in range(1, face_count + 1)]


def get_required_boxes(annotations: Annotations) -> np.ndarray:
    """Return the file's boxes, or the tight box of the points where it has none."""
    return np.where(np.isnan(annotations.boxes), compute_tight_boxes(annotations.points), annotations.boxes)


def encode_visibility(annotations: Annotations) -> np.ndarray:
    """Return the (N, K) visibility flags of COCO and YOLO."""
    flags = np.where(annotations.covered, COVERED, VISIBLE)
    return np.where(np.isnan(annotations.points[..., 0]), UNLABELLED, flags)


def get_named_groups(annotations: Annotations) -> list[str]:
    """Return the groups, with an empty string where one is only the image's local path."""
    pairs = zip(annotations.groups, annotations.images, strict=True)
    return [group if group != str(image) else "" for group, image in pairs]


def get_relative_path(image: object, label_file: Path) -> str:
    """Return the path of `image` relative to the directory of `label_file`, with forward slashes."""
    try:
        return os.path.relpath(str(image), label_file.parent).replace(os.sep, "/")
    except ValueError:  # another drive on Windows
        return str(image)


def write_xml(root: ElementTree.Element, path: Path, has_declaration: bool = True) -> None:
    """Write `root` to `path`, indented and in UTF-8."""
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=has_declaration)

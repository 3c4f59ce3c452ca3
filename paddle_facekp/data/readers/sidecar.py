"""Formats with one file per face, named after its image."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...utils.errors import FacekpError
from ..annotations import Annotations
from .assemble import build_annotations
from .locate import ImageIndex
from .source import LabelSource
from .text import locate_errors, parse_numbers

_FACE_SUFFIX = re.compile(r"[_.](\d+|pts|landmarks?|ldmks|keypoints)$", re.I)  # a_1.pts belongs to a.jpg
_FLICKR_STEM = re.compile(r"(\d{5,})_\d+")  # AFW and Helen: the image's id, then the face's


def build_sidecar_annotations(
    source: LabelSource,
    points_by_file: Mapping[Path, np.ndarray],
    origin: int = 0,
    image_names: Mapping[Path, str] | None = None,
) -> Annotations:
    """Create Annotations from one face per file.

    Args:
        source: the labels.
        points_by_file: each file's (K, 2) coordinates as written.
        origin: the coordinate of the first pixel.
        image_names: the image names that files state.
    """
    (first_file, first_points), index, images = next(iter(points_by_file.items())), ImageIndex(), []
    for file, points in points_by_file.items():
        if len(points) != len(first_points):
            raise FacekpError(f"{file} has {len(points)} points, but {first_file} has {len(first_points)}")
        names = [file.stem, _FACE_SUFFIX.sub("", file.stem)]
        if image_names and file in image_names:
            names.insert(0, image_names[file])
        images.append(index.find_sidecar_image(source, file, names))
    groups = [match[1] if (match := _FLICKR_STEM.fullmatch(image.stem)) else None for image in images]
    stacked = np.array(list(points_by_file.values()), float)
    return build_annotations(source, images, stacked, origin=origin, groups=groups)


def parse_point_lines(file: Path, lines: list[tuple[int, str]], declared_count: int | None) -> np.ndarray:
    """Return (K, 2) points from the numbered `lines` of `file`, which must be `declared_count` if given."""
    points = []
    for number, line in lines:
        with locate_errors(file, f"line {number}"):
            points.append(parse_numbers(line))
            if len(points[-1]) != 2:
                raise ValueError(f"expected two numbers, x and y, got '{line.strip()[:40]}'")
    if not points:
        raise FacekpError(f"{file} contains no points")
    if declared_count not in (None, len(points)):
        raise FacekpError(f"{file} contains {len(points)} points, but its header says {declared_count}")
    return np.array(points)

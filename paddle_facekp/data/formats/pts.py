"""300-W .pts files: one face per file, with coordinates that start at 1."""

import re
from pathlib import Path

import numpy as np

from ...utils.errors import FacekpError
from ..annotations import Annotations
from ..readers.sidecar import build_sidecar_annotations, parse_point_lines
from ..readers.source import LabelSource
from ..readers.text import locate_errors, read_numbered_lines
from ..writers.common import copy_images, list_face_stems
from . import LabelFormat

_HEADER_LINE = re.compile(r"\s*(?:(version|n_points|image_size_[xy])\s*:(.*)|[{}]\s*)", re.I)


def read_pts(source: LabelSource) -> Annotations:
    return build_sidecar_annotations(source, {file: _read_points(file) for file in source.files}, origin=1)


def _read_points(file: Path) -> np.ndarray:
    lines, declared_count = [], None
    for number, line in read_numbered_lines(file):
        if not (match := _HEADER_LINE.fullmatch(line)):
            lines.append((number, line))
        elif (match[1] or "").lower() == "n_points":
            with locate_errors(file, f"line {number}"):
                declared_count = int(match[2])
    return parse_point_lines(file, lines, declared_count)


def write_pts(annotations: Annotations, directory: Path) -> None:
    if not annotations.points.size:
        raise FacekpError(".pts files store only points, and this set has none: write COCO instead")
    for image, rows in copy_images(annotations.select(range(len(annotations))), directory):
        for stem, row in zip(list_face_stems(image.stem, len(rows)), rows, strict=True):
            lines = [f"{x:.12g} {y:.12g}" for x, y in (annotations.points[row] + 1).tolist()]
            text = "\n".join(["version: 1", f"n_points: {len(lines)}", "{", *lines, "}", ""])
            image.with_name(f"{stem}.pts").write_text(text, encoding="utf-8")


FORMAT = LabelFormat(
    (".pts",),
    lambda source: True,
    read_pts,
    is_multi_file=True,
    write=write_pts,
    unsupported=("scheme", "names", "groups", "covered", "boxes", "ignored", "background", "attributes"),
)

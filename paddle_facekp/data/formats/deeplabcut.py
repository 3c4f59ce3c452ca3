"""DeepLabCut's CollectedData_*.csv: header rows scorer, individuals (optional), bodyparts and coords."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...utils.errors import FacekpError
from ..annotations import Annotations
from ..readers.assemble import build_annotations, stack_named_points
from ..readers.locate import locate_images
from ..readers.source import LabelSource
from ..readers.table import detect_separator, read_table, split_cells
from ..readers.text import locate_errors, read_numbered_lines
from . import LabelFormat

_MAX_HEADER_LINES = 8
_BODYPARTS_LINE = re.compile(r'"?bodyparts\b', re.I)


def read_deeplabcut(source: LabelSource) -> Annotations:
    # machinelabels*.csv, beside the labels, contains uncorrected predictions.
    files = [file for file in source.files if file.name.lower().startswith("collecteddata")] or source.files
    faces = [face for file in files for face in _read_faces(replace(source, path=file))]
    points, names = stack_named_points([points for _, _, points in faces])
    images, groups = [image for image, _, _ in faces], [video for _, video, _ in faces]
    return build_annotations(source, images, points, names=names, groups=groups)


def _read_faces(source: LabelSource) -> list[tuple[Path, str, dict[str, tuple[float, ...]]]]:
    """Return the image, the video and the points by name of each labelled individual."""
    path, lines = source.path, read_numbered_lines(source.path)
    separator, header = detect_separator([line for _, line in lines[:30]]), {}
    with locate_errors(path, "header"):
        for _, line in lines[:_MAX_HEADER_LINES]:
            cells = split_cells(line, separator)
            header[cells[0].lower()] = cells
            del lines[0]
            if "coords" in header:
                break
        axes, parts = [cell.lower() for cell in header["coords"]], header["bodyparts"]
        individuals = header.get("individuals", [""] * len(axes))
        columns: dict[str, dict[str, dict[str, int]]] = {}
        for column, axis in enumerate(axes):
            if axis in ("x", "y"):
                point = columns.setdefault(individuals[column], {}).setdefault(parts[column], {})
                if point.setdefault(axis, column) != column:
                    raise ValueError(f"'{parts[column]}' has two {axis} columns")
        path_column_count = axes.index("x")  # newer versions split the path over three columns
    titles = separator.join(f"{axis or 'path'}_{column}" for column, axis in enumerate(axes))
    table = read_table(path, lines=[(0, titles), *lines])
    names = ["/".join(cells) for cells in zip(*map(table.get_texts, range(path_column_count)), strict=True)]
    if names[0].isdecimal():
        raise FacekpError(f"{path} has frame numbers, not image paths: give a CollectedData_*.csv file")
    images, faces = locate_images(source, names), []
    columns.pop("single", None)  # the unique body parts of a multi-animal project belong to no individual
    with locate_errors(path, "header"):
        points = [
            table.get_points(*([point[axis] for point in by_name.values()] for axis in "xy"))
            for by_name in columns.values()
        ]
    for row, image in enumerate(images):
        video = "".join(re.split(r"[/\\]", names[row])[-2:-1])
        for by_name, values in zip(columns.values(), points, strict=True):
            if not np.isnan(values[row]).all():
                faces.append(
                    (image, video, dict(zip(by_name, map(tuple, values[row].tolist()), strict=True)))
                )
    return faces


FORMAT = LabelFormat(
    (".csv",),
    lambda source: any(map(_BODYPARTS_LINE.match, source.head[:_MAX_HEADER_LINES])),
    read_deeplabcut,
    is_multi_file=True,
)

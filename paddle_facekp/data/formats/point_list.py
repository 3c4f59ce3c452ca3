"""One text file per face with one point per line, as in Helen, LaPa and JD-landmark."""

import re
from pathlib import Path

import numpy as np

from ...utils.errors import FacekpError
from ..annotations import Annotations
from ..readers.sidecar import build_sidecar_annotations, parse_point_lines
from ..readers.source import LabelSource
from ..readers.table import TABLE_SUFFIXES
from ..readers.text import read_numbered_lines, try_parse_numbers
from . import LabelFormat

_COLUMN_TITLES = re.compile(r"\W*([xy])\W+[xy]\W*", re.I)
_MIN_ROW_LENGTH = 6  # of a file that has all coordinates on one line


def is_point_list(source: LabelSource) -> bool:
    lengths = [len(try_parse_numbers(line)) for line in source.head[:5]]
    is_single_row = len(lengths) == 1 and lengths[0] >= _MIN_ROW_LENGTH
    return is_single_row or lengths[-2:] == [2, 2]


def read_point_lists(source: LabelSource) -> Annotations:
    points_by_file, image_names = {}, {}
    for file in source.files:
        lines, declared_count, step = read_numbered_lines(file), None, 1
        # Up to two lines may precede the points: their count, the image's name or column titles.
        for _ in range(min(2, len(lines) - 1)):
            first_line = lines[0][1].strip(' \t,;"')
            if titles := _COLUMN_TITLES.fullmatch(first_line):
                step = 1 if titles[1].lower() == "x" else -1
            elif first_line.isdecimal() and int(first_line) < 1000:
                declared_count = int(first_line)
            elif _is_title(first_line) or re.fullmatch(r"\d+_\d+", first_line):
                image_names[file] = first_line
            else:
                break
            del lines[0]
        points_by_file[file] = _parse_points(file, lines, declared_count)[:, ::step]
    return build_sidecar_annotations(source, points_by_file, image_names=image_names)


def _is_title(line: str) -> bool:
    """A line that has a number, such as "12 x", is a damaged point and must not be skipped."""
    return not any(try_parse_numbers(cell) for cell in re.split(r"[\s,;]+", line))


def _parse_points(file: Path, lines: list[tuple[int, str]], declared_count: int | None) -> np.ndarray:
    values = try_parse_numbers(lines[0][1]) if len(lines) == 1 else []
    if len(values) < _MIN_ROW_LENGTH:
        return parse_point_lines(file, lines, declared_count)
    if len(values) % 2 and values.pop(0) != len(values) / 2:
        raise FacekpError(f"{file} contains an odd number of coordinates: each point needs x and y")
    return np.reshape(values, (-1, 2))


FORMAT = LabelFormat(TABLE_SUFFIXES, is_point_list, read_point_lists, is_multi_file=True)

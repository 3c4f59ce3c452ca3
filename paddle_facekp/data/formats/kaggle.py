"""Kaggle's Facial Keypoints tables, whose Image column contains the pixels of a square grey image."""

import hashlib
import math
from dataclasses import replace

import numpy as np

from ...structures.schemes import get_scheme
from ..annotations import Annotations
from ..readers.assemble import build_annotations
from ..readers.columns import find_point_columns
from ..readers.source import LabelSource
from ..readers.table import TABLE_SUFFIXES, Table
from . import LabelFormat


def is_kaggle(source: LabelSource) -> bool:
    column = source.table.find_column("Image")
    values = [] if column is None else str(source.table.cells[column].iloc[0]).split()
    return len(values) >= 4 and all(value.isdecimal() for value in values[:4])


def read_kaggle(source: LabelSource) -> Annotations:
    table = source.table
    (column,) = table.require_columns("Image")
    images = [_parse_image(table, row, column, text) for row, text in enumerate(table.get_texts(column))]
    names, xs, ys = find_point_columns(table)
    # An image that occurs twice must not be on both sides of a split.
    groups = [hashlib.sha256(image.tobytes()).hexdigest()[:16] for image in images]
    if not names:  # test.csv, whose ids a submission needs
        source = replace(source, scheme=source.scheme or get_scheme(15))
        groups = table.get_texts(table.require_columns("ImageId")[0])
    boxes = [(0, 0, len(image) - 1, len(image) - 1) for image in images]
    return build_annotations(
        source, images, table.get_points(xs, ys), names=names, boxes=boxes, groups=groups
    )


def _parse_image(table: Table, row: int, column: int, text: str) -> np.ndarray:
    try:
        pixels = np.loadtxt([text], dtype=np.uint8, comments=None, ndmin=1)
    except ValueError as error:
        raise table.make_error(row, column, "pixels must be integers from 0 to 255") from error
    side = math.isqrt(pixels.size)
    if side * side != pixels.size:
        cause = f"{pixels.size} pixels are not a square image (Excel truncates cells at 32,767 characters)"
        raise table.make_error(row, column, cause)
    return pixels.reshape(side, side)


FORMAT = LabelFormat(TABLE_SUFFIXES, is_kaggle, read_kaggle)

"""The five-point lists of CelebA and MTFL. Their "left" is the image's left, the subject's right."""

import numpy as np

from ...structures.schemes import get_scheme, normalize_point_name
from ..annotations import Annotations
from ..readers.assemble import build_annotations
from ..readers.columns import find_image_names
from ..readers.locate import locate_images
from ..readers.source import LabelSource
from ..readers.table import TABLE_SUFFIXES, Table
from . import LabelFormat

_CELEBA_NAMES = ("lefteye", "righteye", "nose", "leftmouth", "rightmouth")
_CELEBA_TITLES = [f"{name}_{axis}" for name in _CELEBA_NAMES for axis in "xy"]
_MTFL_COLUMN_COUNT = 15  # the image, five x, five y, and four attributes from 1 to 5


def _is_celeba(table: Table) -> bool:
    if [title.lower() for title in table.header[1:]] != _CELEBA_TITLES:
        return False
    left_x, right_x = table.get_numbers([1, 3]).T  # other files use these titles for the subject's sides
    return bool((left_x < right_x).mean() > 0.5)


def _is_mtfl(table: Table) -> bool:
    if table.header or table.cells.shape[1] != _MTFL_COLUMN_COUNT:
        return False
    return bool(np.isin(table.cells.iloc[:, 11:].to_numpy(), range(1, 6)).all())


def read_celeba(source: LabelSource) -> Annotations:
    table = source.table
    xs, ys = (range(1, 11, 2), range(2, 11, 2)) if table.header else (range(1, 6), range(6, 11))
    names = get_scheme(5).names
    if source.scheme and set(map(normalize_point_name, source.scheme.names)) == set(_CELEBA_NAMES):
        names = _CELEBA_NAMES
    images = locate_images(source, find_image_names(table)[1])
    return build_annotations(source, images, table.get_points(xs, ys), names=names)


FORMAT = LabelFormat(
    TABLE_SUFFIXES, lambda source: _is_celeba(source.table) or _is_mtfl(source.table), read_celeba
)

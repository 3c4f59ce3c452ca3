"""WFLW's lists: 98 points, then a box and six attributes (absent from its test subsets), then the image."""

from ..annotations import Annotations
from ..readers.assemble import build_annotations
from ..readers.locate import locate_images
from ..readers.source import LabelSource
from ..readers.table import TABLE_SUFFIXES, is_image_name
from . import LabelFormat

_COORDINATE_COUNT = 196
_ATTRIBUTES = ("pose", "expression", "illumination", "make-up", "occlusion", "blur")


def is_wflw(source: LabelSource) -> bool:
    table = source.table
    has_layout = not table.header and table.cells.shape[1] - _COORDINATE_COUNT in (1, 11)
    return has_layout and is_image_name(str(table.cells.iloc[0, -1]).strip())


def read_wflw(source: LabelSource) -> Annotations:
    table, image_column = source.table, source.table.cells.shape[1] - 1
    images = locate_images(source, table.get_texts(image_column))
    extras = table.get_numbers(range(_COORDINATE_COUNT, image_column))
    return build_annotations(
        source,
        images,
        table.get_points(range(0, _COORDINATE_COUNT, 2), range(1, _COORDINATE_COUNT, 2)),
        boxes=extras[:, :4] if extras.size else None,
        groups=list(map(str, images)),  # its directories are events, not people
        attributes=dict(zip(_ATTRIBUTES, extras[:, 4:].T > 0, strict=False)),
    )


FORMAT = LabelFormat(TABLE_SUFFIXES, is_wflw, read_wflw)

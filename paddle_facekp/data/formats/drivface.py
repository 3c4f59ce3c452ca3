"""DrivFace's drivPoints.txt: a box and five points for each frame of four drivers."""

from ...structures.schemes import get_scheme
from ..annotations import Annotations
from ..readers.assemble import build_annotations, convert_xywh_boxes
from ..readers.locate import locate_images
from ..readers.source import LabelSource
from ..readers.table import TABLE_SUFFIXES, is_image_name
from . import LabelFormat

_POINT_NAMES = ("RE", "LE", "N", "RM", "LM")


def read_drivface(source: LabelSource) -> Annotations:
    table = source.table
    stems, subjects = map(table.get_texts, table.require_columns("fileName", "subject"))
    return build_annotations(
        source,
        locate_images(source, [stem if is_image_name(stem) else f"{stem}.jpg" for stem in stems]),
        table.get_points(*(table.require_columns(*(axis + name for name in _POINT_NAMES)) for axis in "xy")),
        names=get_scheme(5).names,
        boxes=convert_xywh_boxes(table.get_numbers(table.require_columns("xF", "yF", "wF", "hF"))),
        groups=subjects,
    )


FORMAT = LabelFormat(
    TABLE_SUFFIXES,
    lambda source: None not in map(source.table.find_column, ("xRE", "xF")),
    read_drivface,
)

"""OpenFace's result tables, recognised only to refuse them with the cause."""

import re

from ...utils.errors import FacekpError
from ..annotations import Annotations
from ..readers.source import LabelSource
from . import LabelFormat


def is_openface(source: LabelSource) -> bool:
    titles = set(re.split(r'[\s,;"]+', source.head[0])) if source.head else set()
    return (
        {"confidence", "x_0", "y_0"} <= titles and bool({"face", "frame"} & titles) and "image" not in titles
    )


def refuse_openface(source: LabelSource) -> Annotations:
    raise FacekpError(
        f"{source.files[0]} is OpenFace output, one table per image or video with no image column: join the "
        "tables, add a column 'image', and keep the pixel columns x_0, y_0 but not the millimetres X_0, Y_0"
    )


FORMAT = LabelFormat((".csv",), is_openface, refuse_openface, is_multi_file=True)

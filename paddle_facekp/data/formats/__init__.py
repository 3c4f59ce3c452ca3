"""The label formats, one module each. Reading, writing and the command line all use this registry."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ...utils.registry import Registry

if TYPE_CHECKING:
    from ..annotations import Annotations
    from ..readers.source import LabelSource


@dataclass(frozen=True)
class LabelFormat:
    """How one format is recognised, read and written.

    Args:
        suffixes: the lower-case suffixes of its files.
        recognize: whether the first file of a source is in this format.
        read: parses a recognised source.
        is_multi_file: whether the files of a directory form one set, as with one file per image.
        list_splits: the sets that a source refers to, if it describes training and test sets together.
        write: writes annotations to a path that does not exist yet.
        output_suffix: the suffix of the written file; empty if `write` creates a directory.
        unsupported: the keys of `writers.FEATURES` that `write` loses.
    """

    suffixes: tuple[str, ...]
    recognize: "Callable[[LabelSource], bool]"
    read: "Callable[[LabelSource], Annotations]"
    is_multi_file: bool = False
    list_splits: "Callable[[LabelSource], list[Path]] | None" = None
    write: "Callable[[Annotations, Path], None] | None" = None
    output_suffix: str = ""
    unsupported: tuple[str, ...] = ()


# The first format that recognises a file reads it. "csv" accepts any table, so it is last.
FORMATS: Registry[LabelFormat] = Registry(
    "format",
    __name__,
    {
        "pts": ".pts:FORMAT",
        "mat": ".mat:FORMAT",
        "labelme": ".labelme:FORMAT",
        "label-studio": ".label_studio:FORMAT",
        "coco": ".coco:FORMAT",
        "dlib": ".dlib:FORMAT",
        "cvat": ".cvat:FORMAT",
        "yolo": ".yolo:FORMAT",
        "retinaface": ".retinaface:FORMAT",
        "deeplabcut": ".deeplabcut:FORMAT",
        "openface": ".openface:FORMAT",
        "txt": ".point_list:FORMAT",
        "kaggle": ".kaggle:FORMAT",
        "drivface": ".drivface:FORMAT",
        "wflw": ".wflw:FORMAT",
        "celeba": ".celeba:FORMAT",
        "csv": ".wide_table:FORMAT",
    },
)

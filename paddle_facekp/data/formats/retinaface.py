"""RetinaFace's label.txt: a line "# image", then one line per face with a box and five points."""

import numpy as np

from ...structures.schemes import get_scheme
from ..annotations import Annotations
from ..readers.assemble import build_annotations, convert_xywh_boxes
from ..readers.locate import locate_images
from ..readers.source import LabelSource
from ..readers.table import is_image_name
from ..readers.text import locate_errors, parse_numbers, read_numbered_lines
from . import LabelFormat

_VALUE_COUNT = 19  # x, y, width, height and five times x, y, flag; a score may follow


def read_retinaface(source: LabelSource) -> Annotations:
    names: list[str] = []
    image_indices, rows = [], []
    for number, line in read_numbered_lines(source.path):
        with locate_errors(source.path, f"line {number}"):
            if line.lstrip().startswith("#"):
                name = line.strip().lstrip("# ")
                if is_image_name(name):
                    names.append(name)
                elif names:
                    raise ValueError(f"expected '# ' and an image path, got '{line.strip()[:40]}'")
            elif names:
                values = parse_numbers(line)
                if len(values) != 4 and len(values) < _VALUE_COUNT:
                    raise ValueError(f"expected a box of 4 numbers, or 20 with points, got {len(values)}")
                image_indices.append(len(names) - 1)
                rows.append([*values, *[np.nan] * _VALUE_COUNT][:_VALUE_COUNT])
    files, table = locate_images(source, names), np.reshape(rows, (-1, _VALUE_COUNT))
    triples = table[:, 4:].reshape(-1, 5, 3)
    if np.isnan(triples).all():  # the validation list has only boxes
        triples = triples[:, :0]
    return build_annotations(
        source,
        [files[index] for index in image_indices],
        np.where(triples[..., 2:] >= 0, triples[..., :2], np.nan),
        names=get_scheme(5).names[: triples.shape[1]],
        boxes=convert_xywh_boxes(table[:, :4]),
        groups=[str(files[index]) for index in image_indices],  # its directories are events, not people
        covered=triples[..., 2] == 1,
        ignored=(table[:, 2:4] <= 0).any(axis=1),  # WIDER FACE has some boxes without area
        all_images=files,
    )


FORMAT = LabelFormat(
    (".txt",),
    lambda source: any(line.startswith("#") and is_image_name(line) for line in source.head[:3]),
    read_retinaface,
)

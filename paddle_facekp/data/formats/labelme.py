"""LabelMe's JSON, one file per image."""

import json
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from ...images import read_image_size
from ..annotations import Annotations
from ..readers.drawings import Drawing, Shape, assemble_drawings, parse_point_list
from ..readers.locate import ImageIndex
from ..readers.source import LabelSource
from ..readers.text import locate_errors, parse_number, read_json
from ..writers.common import copy_images
from . import LabelFormat

_SHAPE_TYPES = ("point", "points", "line", "linestrip", "polygon", "rectangle")


def is_labelme(source: LabelSource) -> bool:
    # The search avoids parsing a large COCO file while a directory is scanned.
    return (
        b'"shapes"' in source.files[0].read_bytes()
        and isinstance(source.json, dict)
        and "shapes" in source.json
    )


def read_labelme(source: LabelSource) -> Annotations:
    index, documents = ImageIndex(), ((file, read_json(file)) for file in source.files)
    drawings = [
        _parse_drawing(source, file, document, index)
        for file, document in documents
        if isinstance(document, dict) and {"shapes", "imagePath"} & document.keys()  # skips unrelated JSON
    ]
    return assemble_drawings(source, drawings)


def _parse_drawing(source: LabelSource, file: Path, document: Any, index: ImageIndex) -> Drawing:
    with locate_errors(file, "as a LabelMe file"):
        records, stated_path = list(document["shapes"]), PureWindowsPath(document["imagePath"].strip())
        size = parse_number(document.get("imageWidth")), parse_number(document.get("imageHeight"))
    # LabelMe names a file after its image, and renaming both leaves imagePath stale.
    names = [stated_path.as_posix(), stated_path.name]
    names.insert(2 if stated_path.stem == file.stem else 0, file.stem)
    image = index.find_sidecar_image(source, file, names)
    if not image.exists():
        image = index.find_sidecar_image(source, file, [stated_path.as_posix()])
    shapes = []
    for number, record in enumerate(records, 1):
        with locate_errors(file, f"shape {number}"):
            shape_type = (record.get("shape_type") or "polygon").strip().lower()
            if shape_type not in _SHAPE_TYPES:
                raise ValueError(f"a {shape_type} has no keypoints: delete it, or draw points")
            covered = bool((record.get("flags") or {}).get("occluded"))
            label, points = str(record["label"]).strip(), parse_point_list(record["points"])
            group = None if record.get("group_id") in (None, "") else str(record["group_id"])
            shapes.append(Shape(label, points, group, shape_type == "rectangle", covered))
    return Drawing(file, image, shapes, size)


def write_labelme(annotations: Annotations, directory: Path) -> None:
    for image, rows in copy_images(annotations, directory):
        shapes: list[dict[str, Any]] = []
        for group, row in enumerate(rows, 1):
            if np.isfinite(annotations.boxes[row]).all():
                corners = annotations.boxes[row].reshape(2, 2).tolist()
                shapes.append(
                    {"label": "face", "points": corners, "group_id": group, "shape_type": "rectangle"}
                )
            for index in np.flatnonzero(~np.isnan(annotations.points[row, :, 0])):
                shapes.append(
                    {
                        "label": annotations.scheme.names[index],
                        "points": [annotations.points[row, index].tolist()],
                        "group_id": group,
                        "shape_type": "point",
                        "flags": {"occluded": bool(annotations.covered[row, index])},
                    }
                )
        width, height = read_image_size(image)
        document: dict[str, Any] = {
            "version": "5.0.0",
            "flags": {},
            "shapes": shapes,
            "imagePath": image.name,
            "imageData": None,
            "imageHeight": height,
            "imageWidth": width,
        }
        image.with_suffix(".json").write_text(json.dumps(document, indent=1), encoding="utf-8")


FORMAT = LabelFormat(
    (".json",),
    is_labelme,
    read_labelme,
    is_multi_file=True,
    write=write_labelme,
    unsupported=("scheme", "groups", "ignored", "attributes"),
)

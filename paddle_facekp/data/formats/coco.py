"""COCO JSON with keypoints, boxes or both, and COCO-WholeBody."""

import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ...images import read_image_size
from ...structures.schemes import Scheme
from ...utils.errors import FacekpError
from ..annotations import Annotations
from ..readers.assemble import build_annotations, convert_xywh_boxes, decode_visibility, select_face_classes
from ..readers.drawings import Drawing, Shape, assemble_drawings, parse_point_list
from ..readers.locate import locate_images
from ..readers.source import LabelSource
from ..readers.text import locate_errors, parse_number
from ..writers.common import (
    encode_visibility,
    get_named_groups,
    get_relative_path,
    get_required_boxes,
    group_rows_by_file,
)
from . import LabelFormat

_MAX_POINT_BOX_SIDE = 2
Record = dict[str, Any]


def read_coco(source: LabelSource) -> Annotations:
    path, document = source.path, source.json
    with locate_errors(path, "images"):
        entries = {str(entry["id"]): entry for entry in document["images"]}
        if len(entries) < len(document["images"]):
            raise ValueError("two images have the same id")
        files = locate_images(source, [entry["file_name"] for entry in entries.values()])
        image_by_id = dict(zip(entries, files, strict=True))
        sizes = {
            file: (parse_number(entry.get("width")), parse_number(entry.get("height")))
            for file, entry in zip(files, entries.values(), strict=True)
        }
    with locate_errors(path, "categories"):
        categories = {str(category.get("id")): category for category in document.get("categories") or []}
    with locate_errors(path, "annotations"):
        records = dict(enumerate(document.get("annotations") or [], 1))
        for number, record in records.items():
            if str(record["image_id"]) not in image_by_id:
                raise ValueError(f"no image has the id {record['image_id']!r} of annotation {number}")
        if not records and any("keypoints" in c and "scheme" not in c for c in categories.values()):
            raise FacekpError(
                f"{path} has keypoint categories but no annotations: the export lost the points; "
                "export the labelling tool's own format instead"
            )
        classes = {number: _get_class_name(record, categories) for number, record in records.items()}
        if len(set(classes.values())) > 1 and all(map(_is_point_box, records.values())):
            drawings = {file: Drawing(path, file, [], sizes[file]) for file in files}
            for number, record in records.items():
                shape = Shape(classes[number], parse_point_list([record["bbox"][:2]]))
                drawings[image_by_id[str(record["image_id"])]].shapes.append(shape)
            return assemble_drawings(source, list(drawings.values()), ["each 1-pixel box is read as a point"])
        is_whole_body = any("face_kpts" in record for record in records.values())
        if is_whole_body:
            faces = {
                number: {**record, "keypoints": record["face_kpts"], "bbox": record.get("face_box")}
                for number, record in records.items()
                if record.get("face_valid", True) and any(record.get("face_kpts") or ())
            }
            # A person without face labels may still show a face, so the image is not background.
            person_images = {image_by_id[str(record["image_id"])] for record in records.values()}
            files = [file for file in files if file not in person_images]
        else:
            with_points = {classes[number] for number, record in records.items() if record.get("keypoints")}
            declared = {_get_class_name({"category_id": key}, categories) for key in categories}
            selected = select_face_classes(path, with_points or declared | set(classes.values()), False)
            selected &= set(classes.values())
            selected = select_face_classes(path, selected, is_required=not with_points)
            faces = {number: record for number, record in records.items() if classes[number] in selected}
    triples, boxes = _parse_faces(path, faces)
    with locate_errors(path, "categories"):
        names, scheme = (
            ([], None) if is_whole_body else _parse_point_names(categories, faces, triples.shape[1])
        )
    points, covered = decode_visibility(triples, has_occlusion_flags=scheme is not None)
    if source.scheme is None:
        source = replace(source, scheme=scheme)
    with locate_errors(path, "annotations"):
        ignored = [int(face.get("iscrowd") or face.get("ignore") or 0) for face in faces.values()]
    skipped_count = len(records) - len(faces)
    return build_annotations(
        source,
        [image_by_id[str(face["image_id"])] for face in faces.values()],
        points,
        stated_sizes=sizes,
        names=names,
        boxes=convert_xywh_boxes(boxes),
        groups=[str(face.get("group") or "") for face in faces.values()],
        covered=covered,
        ignored=ignored,
        all_images=files,
        attributes=_parse_attributes(list(faces.values())),
        notes=[f"{skipped_count:,} annotations are not faces and are skipped"] * bool(skipped_count),
    )


def _get_class_name(record: Record, categories: dict[str, Record]) -> str:
    key = str(record.get("category_id", next(iter(categories), "")))
    return str(categories.get(key, {}).get("name", key))


def _is_point_box(record: Record) -> bool:
    """LabelMe's COCO converter writes each point as a tiny box of its own category."""
    box = record.get("bbox") or ()
    return not record.get("keypoints") and len(box) == 4 and max(map(float, box[2:])) <= _MAX_POINT_BOX_SIDE


def _parse_faces(path: Path, faces: dict[int, Record]) -> tuple[np.ndarray, list[list[float]]]:
    """Return (N, K, 3) keypoints and the boxes as x, y, width, height."""
    keypoints, boxes = {}, []
    for number, face in faces.items():
        with locate_errors(path, f"annotation {number}"):
            values = np.array(face.get("keypoints") or [], float)
            if values.size % 3 or np.isinf(values).any():
                raise ValueError("keypoints must be three finite numbers for each point: x, y and visibility")
            keypoints[number] = values.reshape(-1, 3)
            if (keypoints[number][:, 2] > 3).any():
                raise ValueError("every third number of keypoints must be a visibility of 0, 1 or 2")
            boxes.append([parse_number(value) for value in face.get("bbox") or [None] * 4])
            if len(boxes[-1]) != 4:
                raise ValueError("bbox must be x, y, width and height")
            if not face.get("bbox") and "keypoints" not in face:
                raise ValueError("it has neither keypoints nor a bbox")
    point_count = max(map(len, keypoints.values()), default=0)
    triples = np.zeros((len(faces), point_count, 3))
    for row, (number, values) in enumerate(keypoints.items()):
        if len(values) not in (0, point_count):
            raise FacekpError(
                f"{path}, annotation {number}: {len(values)} points, but others have {point_count}"
            )
        triples[row, : len(values)] = values
    return triples, boxes


def _parse_point_names(
    categories: dict[str, Record], faces: dict[int, Record], point_count: int
) -> tuple[list[str], Scheme | None]:
    """Return the point names and, for files that `write_coco` wrote, the scheme."""
    keys = {str(face.get("category_id")) for face in faces.values() if face.get("keypoints")}
    used = [category for key, category in categories.items() if key in keys and category.get("keypoints")]
    name_lists = {tuple(map(str, category["keypoints"])) for category in used}
    if not name_lists:
        return [], None
    if len(name_lists) > 1:
        raise ValueError("they name different points: put the word 'face' in the name of the faces' category")
    names = list(name_lists.pop())
    if len(names) != point_count:
        raise ValueError(f"{len(names)} points are named, but annotations have {point_count}")
    fields = used[0].get("scheme")
    return names, Scheme.from_dict(fields) if fields and fields["names"] == names else None


def _parse_attributes(faces: list[Record]) -> dict[str, np.ndarray]:
    values: list[Record] = [
        face["attributes"] if isinstance(face.get("attributes"), dict) else {} for face in faces
    ]
    names = dict.fromkeys(name for fields in values for name, value in fields.items() if value is True)
    return {name: np.array([fields.get(name) is True for fields in values]) for name in names}


def write_coco(annotations: Annotations, path: Path) -> None:
    scheme, groups = annotations.scheme, get_named_groups(annotations)
    boxes, flags = np.nan_to_num(get_required_boxes(annotations)), encode_visibility(annotations)
    images, records = [], {}
    for image_id, (image, rows) in enumerate(group_rows_by_file(annotations).items(), 1):
        width, height = read_image_size(image)
        images.append(
            {"id": image_id, "file_name": get_relative_path(image, path), "width": width, "height": height}
        )
        for row in rows:
            x1, y1, x2, y2 = boxes[row].tolist()
            triples = zip(
                *np.nan_to_num(annotations.points[row]).T.tolist(), flags[row].tolist(), strict=True
            )
            records[row] = {
                "id": row + 1,
                "image_id": image_id,
                "category_id": 1,
                "keypoints": [value for triple in triples for value in triple],
                "num_keypoints": int(np.count_nonzero(flags[row])),
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": (x2 - x1) * (y2 - y1),
                "iscrowd": int(annotations.ignored[row]),
            }
            if groups[row]:
                records[row]["group"] = groups[row]
            if annotations.attributes:
                records[row]["attributes"] = {
                    name: bool(m[row]) for name, m in annotations.attributes.items()
                }
    category = {
        "id": 1,
        "name": "face",
        "keypoints": scheme.names,
        "skeleton": [[a + 1, b + 1] for contour in scheme.contours for a, b in pairwise(contour)],  # 1-based
        "scheme": scheme.to_dict(),
    }
    ordered = [records[row] for row in sorted(records)]
    document = {"info": {}, "images": images, "annotations": ordered, "categories": [category]}
    path.write_text(json.dumps(document), encoding="utf-8")


FORMAT = LabelFormat(
    (".json",),
    lambda source: isinstance(source.json, dict) and "images" in source.json,
    read_coco,
    write=write_coco,
    output_suffix=".json",
)

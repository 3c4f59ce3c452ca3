"""Label Studio's JSON and JSON-MIN exports, whose coordinates are percentages of the image size."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit
from xml.etree import ElementTree

import numpy as np

from ...images import read_image_size
from ...utils.errors import FacekpError
from ..annotations import Annotations
from ..readers.drawings import Drawing, Shape, assemble_drawings, parse_point_list, rotate_box_corners
from ..readers.locate import locate_images
from ..readers.source import LabelSource
from ..readers.table import is_image_name
from ..readers.text import locate_errors
from ..writers.common import copy_images, get_required_boxes, write_xml
from . import LabelFormat

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # added to the names of uploaded files
_LABEL_KEYS = ("keypointlabels", "rectanglelabels", "polygonlabels", "labels")
_LOCAL_FILES_URL = "/data/local-files/?d="


def is_label_studio(source: LabelSource) -> bool:
    task = source.json[0] if isinstance(source.json, list) and source.json else source.json
    return isinstance(task, dict) and (isinstance(task.get("data"), dict) or "annotation_id" in task)


def read_label_studio(source: LabelSource) -> Annotations:
    tasks = source.json if isinstance(source.json, list) else [source.json]
    with locate_errors(source.path, "tasks"):
        is_reviewed = any(task.get("annotations") or task.get("completions") for task in tasks)
    names, results, notes = {}, {}, []
    for number, task in enumerate(tasks, 1):
        with locate_errors(source.path, f"task {number}"):
            if (result := _select_result(task, is_reviewed)) is not None:
                key = task.get("id", number) if "annotation_id" in task else number  # JSON-MIN repeats tasks
                names[key], results[key] = _get_image_name(task.get("data", task)), result
    if len(results) < len(tasks):
        notes.append(f"{len(tasks) - len(results):,} tasks are skipped, unlabelled or superseded")
    if not is_reviewed and any(task.get("predictions") for task in tasks):
        notes.append("no task has an annotation, so the labels are the uncorrected predictions")
    images = locate_images(source, list(names.values()), lambda name: _UPLOAD_PREFIX.sub("", name))
    drawings = []
    for image, result in zip(images, results.values(), strict=True):
        with locate_errors(source.path, image.name):
            drawings.append(_parse_drawing(source.path, image, result))
    return assemble_drawings(source, drawings, notes)


def _select_result(task: dict[str, Any], is_reviewed: bool) -> list[dict[str, Any]] | None:
    """Return the regions of the ground truth, else of the last annotation; None if there is none."""
    if "annotation_id" in task:
        values = [value for field in task.values() if isinstance(field, list) for value in field]
        return [{**value, "value": value} for value in values if isinstance(value, dict)]
    candidates = (
        (task.get("annotations") or task.get("completions")) if is_reviewed else task.get("predictions")
    )
    candidates = [candidate for candidate in candidates or [] if not candidate.get("was_cancelled")]
    candidates = [candidate for candidate in candidates if candidate.get("ground_truth")] or candidates
    return list(candidates[-1]["result"]) if candidates else None


def _get_image_name(data: dict[str, Any]) -> str:
    for value in data.values():
        if isinstance(value, str):
            url = urlsplit(value)
            name = parse_qs(url.query).get("d", [unquote(url.path)])[0]
            if is_image_name(name):
                return name
    raise ValueError("'data' has no image path")


def _parse_drawing(file: Path, image: Path, result: list[dict[str, Any]]) -> Drawing:
    regions: dict[object, dict[str, Any]] = {}  # a region's geometry and label may be separate items
    for index, item in enumerate(result):
        if "x" in item.get("value", ()) or "points" in item.get("value", ()):
            regions.setdefault(item.get("id", index), {}).update({**item, **item["value"]})
    sized = next((region for region in regions.values() if region.get("original_width")), None)
    if not regions:
        return Drawing(file, image, [])
    size = (
        (float(sized["original_width"]), float(sized["original_height"])) if sized else read_image_size(image)
    )
    scale, parents = np.divide(size, 100), {region.get("parentID") for region in regions.values()}
    shapes = []
    for key, region in regions.items():
        if "radiusX" in region:
            raise ValueError("an ellipse has no keypoints: delete it, or draw points")
        label = str(next((region[name][0] for name in _LABEL_KEYS if region.get(name)), "point")).strip()
        points = parse_point_list(region.get("points") or [[region["x"], region["y"]]]) * scale
        if is_box := "height" in region:
            box = np.vstack(
                [points, points + parse_point_list([[region["width"], region["height"]]]) * scale]
            )
            points = rotate_box_corners(box, float(region.get("rotation") or 0), pivot=box[0])
        group = key if key in parents else region.get("parentID") or None
        shapes.append(Shape(label, points, group, is_box))
    return Drawing(file, image, shapes, size)


def write_label_studio(annotations: Annotations, directory: Path) -> None:
    """Write the faces as predictions, each a rectangle that is the parent of its points."""
    if not len(annotations.scheme):
        raise FacekpError("this set has no points to correct in Label Studio: write COCO instead")
    tasks, boxes = [], np.nan_to_num(get_required_boxes(annotations))
    for image, rows in copy_images(annotations, directory / "images"):
        width, height = read_image_size(image)
        scale = np.divide(100, (width, height))
        common = {"to_name": "image", "original_width": width, "original_height": height, "image_rotation": 0}
        result = []
        for row in rows:
            (x1, y1), (x2, y2) = (boxes[row].reshape(2, 2) * scale).tolist()
            box = {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "rectanglelabels": ["face"]}
            result.append(
                {"id": f"f{row}", "type": "rectanglelabels", "from_name": "box", "value": box, **common}
            )
            for index, (x, y) in enumerate((annotations.points[row] * scale).tolist()):
                if not np.isnan(x):
                    point = {
                        "x": x,
                        "y": y,
                        "width": 0.3,
                        "keypointlabels": [annotations.scheme.names[index]],
                    }
                    region = {"id": f"f{row}p{index}", "parentID": f"f{row}", "type": "keypointlabels"}
                    result.append({**region, "from_name": "points", "value": point, **common})
        url = _LOCAL_FILES_URL + quote(image.relative_to(directory).as_posix())
        tasks.append({"data": {"image": url}, "predictions": [{"model_version": "facekp", "result": result}]})
    (directory / "tasks.json").write_text(json.dumps(tasks), encoding="utf-8")

    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    controls = [("RectangleLabels", "box", ("face",)), ("KeyPointLabels", "points", annotations.scheme.names)]
    for tag, name, labels in controls:
        control = ElementTree.SubElement(view, tag, name=name, toName="image")
        for label in labels:
            ElementTree.SubElement(control, "Label", value=label)
    # Not .xml, so that the directory has one label file; no declaration, as the text is pasted into a form.
    write_xml(view, directory / "labeling_interface.config", has_declaration=False)


FORMAT = LabelFormat(
    (".json",),
    is_label_studio,
    read_label_studio,
    write=write_label_studio,
    unsupported=("scheme", "groups", "covered", "ignored", "attributes"),
)

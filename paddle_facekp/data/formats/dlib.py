"""dlib's XML, as imglab writes it. dlib ignores EXIF orientation, so its labels are in stored pixels."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from ..annotations import Annotations
from ..image_geometry import convert_stored_pixels
from ..readers.assemble import build_annotations, convert_xywh_boxes, stack_named_points
from ..readers.locate import locate_images
from ..readers.source import LabelSource
from ..readers.text import locate_errors, parse_number
from ..writers.common import get_relative_path, get_required_boxes, group_rows_by_file, write_xml
from . import LabelFormat


def read_dlib(source: LabelSource) -> Annotations:
    elements = source.xml.findall("images/image")
    with locate_errors(source.path, "images"):
        files = locate_images(source, [element.attrib["file"] for element in elements])
    images, faces, boxes, ignored = [], [], [], []
    for file, element in zip(files, elements, strict=True):
        for number, box in enumerate(element.findall("box"), 1):
            with locate_errors(source.path, f"box {number} of {file.name}"):
                parts = sorted((part.attrib for part in box.findall("part")), key=lambda part: part["name"])
                face = {p["name"].strip(): (parse_number(p["x"]), parse_number(p["y"])) for p in parts}
                if len(face) < len(parts):
                    raise ValueError("two parts have the same name")
                boxes.append([parse_number(box.attrib[side]) for side in ("left", "top", "width", "height")])
            images.append(file)
            faces.append(face)
            ignored.append(box.get("ignore", "0").strip().lower() in ("1", "true"))
    points, names = stack_named_points(faces)
    corners = convert_xywh_boxes(boxes) - (0, 0, 1, 1)  # dlib's width counts both end pixels
    return convert_stored_pixels(
        build_annotations(
            source, images, points, names=names, boxes=corners, ignored=ignored, all_images=files
        )
    )


def write_dlib(annotations: Annotations, path: Path) -> None:
    annotations = convert_stored_pixels(annotations, inverse=True)
    root = ElementTree.Element("dataset")
    images = ElementTree.SubElement(root, "images")
    boxes = np.rint(np.nan_to_num(get_required_boxes(annotations))).astype(int)
    digit_count = max(2, len(str(len(annotations.scheme) - 1)))  # dlib sorts part names as text
    for image, rows in group_rows_by_file(annotations).items():
        element = ElementTree.SubElement(images, "image", file=get_relative_path(image, path))
        for row in rows:
            x1, y1, x2, y2 = boxes[row].tolist()
            sides = {"top": y1, "left": x1, "width": x2 - x1 + 1, "height": y2 - y1 + 1}
            box = ElementTree.SubElement(element, "box", {side: str(value) for side, value in sides.items()})
            if annotations.ignored[row]:
                box.set("ignore", "1")
            for index, (x, y) in enumerate(annotations.points[row].tolist()):
                if not np.isnan(x):
                    name = f"{index:0{digit_count}}"
                    ElementTree.SubElement(box, "part", name=name, x=str(round(x)), y=str(round(y)))
    write_xml(root, path)


FORMAT = LabelFormat(
    (".xml",),
    lambda source: source.xml.tag == "dataset",
    read_dlib,
    write=write_dlib,
    output_suffix=".xml",
    unsupported=("scheme", "names", "groups", "covered", "fractions", "attributes"),
)

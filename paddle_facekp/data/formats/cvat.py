"""The XML of "CVAT for images 1.1", with skeletons, points and boxes."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from ...images import read_image_size
from ...utils.errors import FacekpError
from ..annotations import Annotations
from ..readers.drawings import Drawing, Shape, assemble_drawings, parse_point_list, rotate_box_corners
from ..readers.locate import locate_images
from ..readers.source import LabelSource
from ..readers.text import locate_errors, parse_number
from ..writers.common import copy_images, write_xml
from . import LabelFormat


def read_cvat(source: LabelSource) -> Annotations:
    if source.xml.find("track") is not None:
        raise FacekpError(f"{source.path} contains video tracks: export the task as 'CVAT for images 1.1'")
    elements = source.xml.findall("image")
    with locate_errors(source.path, "images"):
        images = locate_images(source, [element.attrib["name"] for element in elements])
    part_prefixes, drawings = _find_part_prefixes(elements), []
    for image, element in zip(images, elements, strict=True):
        with locate_errors(source.path, image.name):
            size = parse_number(element.get("width")), parse_number(element.get("height"))
            drawings.append(Drawing(source.path, image, list(_parse_shapes(element, part_prefixes)), size))
    return assemble_drawings(source, drawings)


def _find_part_prefixes(images: list[Element]) -> dict[str, str]:
    """If each skeleton is a part of a face, return the prefix for its point names by skeleton label."""
    point_names: dict[str, set[str]] = {}
    label_sets = set()
    for image in images:
        skeletons = image.findall("skeleton")
        label_sets.add(frozenset(skeleton.get("label", "") for skeleton in skeletons))
        for skeleton in skeletons:
            names = point_names.setdefault(skeleton.get("label", ""), set())
            names.update(point.get("label", "") for point in skeleton.findall("points"))
    if len(point_names) < 2:
        return {}
    if sum(map(len, point_names.values())) == len(set.union(*point_names.values())):
        return dict.fromkeys(point_names, "")
    # Skeletons with the same point names are parts, such as two eyes, only if they always occur together.
    return {label: f"{label}_" for label in point_names} if len(label_sets - {frozenset()}) == 1 else {}


def _parse_shapes(parent: Element, part_prefixes: dict[str, str]) -> Iterator[Shape]:
    for element in parent:
        fields = element.attrib
        group = None if fields.get("group_id", "0") == "0" else fields["group_id"]
        if element.tag == "skeleton":
            prefix = part_prefixes.get(fields.get("label", ""), "")
            for shape in _parse_shapes(element, {}):
                yield replace(
                    shape, label=prefix + shape.label, group=group or (None if part_prefixes else element)
                )
        elif element.tag == "box":
            box = parse_point_list([[fields["xtl"], fields["ytl"]], [fields["xbr"], fields["ybr"]]])
            corners = rotate_box_corners(box, parse_number(fields.get("rotation", 0)), box.mean(axis=0))
            yield Shape(fields["label"].strip(), corners, group, is_box=True)
        elif element.tag in ("points", "polyline", "polygon"):
            points = parse_point_list([pair.split(",") for pair in fields["points"].split(";")])
            if fields.get("outside") == "1":
                points[:] = np.nan
            yield Shape(fields["label"].strip(), points, group, covered=fields.get("occluded") == "1")
        elif element.tag not in ("tag", "attribute"):
            raise ValueError(f"<{element.tag}> has no keypoints: delete it, or draw points")


def write_cvat(annotations: Annotations, directory: Path) -> None:
    """Write each face as one shape of points, so that the task needs only a label 'face' and no skeleton."""
    if np.isnan(annotations.points).any():
        raise FacekpError("CVAT's shapes cannot store missing points: write COCO or LabelMe instead")
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    for index, (image, rows) in enumerate(copy_images(annotations, directory / "images")):
        name = image.relative_to(directory / "images").as_posix()
        width, height = map(str, read_image_size(image))
        element = SubElement(root, "image", id=str(index), name=name, width=width, height=height)
        for row in rows:
            face = {"label": "face", "occluded": "0", "z_order": "0", "group_id": str(row + 1)}
            if np.isfinite(annotations.boxes[row]).all():
                sides = zip(("xtl", "ytl", "xbr", "ybr"), annotations.boxes[row], strict=True)
                SubElement(element, "box", face | {side: f"{value:.12g}" for side, value in sides})
            if points := ";".join(f"{x:.12g},{y:.12g}" for x, y in annotations.points[row].tolist()):
                SubElement(element, "points", face, points=points)
    write_xml(root, directory / "annotations.xml")


FORMAT = LabelFormat(
    (".xml",),
    lambda source: source.xml.tag == "annotations",
    read_cvat,
    write=write_cvat,
    unsupported=("scheme", "names", "groups", "covered", "ignored", "attributes"),
)

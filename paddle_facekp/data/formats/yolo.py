"""Ultralytics YOLO pose: data.yaml, and one text file per image with normalised boxes and points."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ...images import find_images, read_image_size
from ...utils.errors import FacekpError
from ..annotations import Annotations
from ..readers.assemble import assemble_annotations, decode_visibility, mask_sentinels, select_face_classes
from ..readers.locate import ImageIndex
from ..readers.source import LabelSource
from ..readers.text import locate_errors, parse_numbers, read_numbered_lines, read_text, try_parse_numbers
from ..writers.common import copy_images, encode_visibility, get_required_boxes
from . import LabelFormat

_CONFIG_SUFFIXES = (".yaml", ".yml")
_BOX_VALUE_COUNT = 5  # class, centre x, centre y, width, height
_MAX_CONFIG_DEPTH = 3


def is_yolo(source: LabelSource) -> bool:
    if source.files[0].suffix.lower() in _CONFIG_SUFFIXES:
        return "train" in _read_config(source.files[0])
    values = try_parse_numbers(source.head[0]) if source.head else []
    return len(values) >= _BOX_VALUE_COUNT and values[0] % 1 == 0 and all(0 < v <= 1.5 for v in values[3:5])


def list_splits(source: LabelSource) -> list[Path]:
    """Return the label directory of each split that data.yaml defines by one image directory."""
    config = _read_config(source.path) if source.path.suffix.lower() in _CONFIG_SUFFIXES else {}
    entries = [config[key] for key in ("train", "val", "test") if isinstance(config.get(key), str)]
    paths = [_resolve_entry(source.path, config, entry) for entry in entries]
    directories = [_get_label_path(path / "_").parent for path in paths if path and path.is_dir()]
    return [directory for directory in dict.fromkeys(directories) if directory.is_dir()]


def read_yolo(source: LabelSource) -> Annotations:
    if source.path.suffix.lower() in _CONFIG_SUFFIXES and source.path.is_file():
        config = _read_config(source.path)
        with locate_errors(source.path, "train"):
            label_files = {image: _get_label_path(image) for image in _list_training_images(source, config)}
    else:
        config, index = _find_config(source.files[0]), ImageIndex()
        label_files = {index.find_sidecar_image(source, file, [file.stem]): file for file in source.files}
    images, rows = [], []
    for image, file in label_files.items():
        for number, line in read_numbered_lines(file) if file.is_file() else ():
            with locate_errors(file, f"line {number}"):
                values = parse_numbers(line)
                if len(values) < _BOX_VALUE_COUNT:
                    raise ValueError(f"expected a class, a box and points, got {len(values)} numbers")
                if max(values[1:_BOX_VALUE_COUNT]) > 1.5:
                    raise ValueError("the box must be in fractions of the image size, not in pixels")
            images.append(image)
            rows.append((f"{file}, line {number}", values))
    if not rows:
        raise FacekpError(
            f"{source.path} has no labelled faces: expected .txt files in labels/ beside images/"
        )
    with locate_errors(source.path, "data.yaml"):
        class_names = config.get("names") or {}
        class_names = dict(enumerate(class_names)) if isinstance(class_names, list) else class_names
        classes = [str(class_names.get(int(values[0]), int(values[0]))) for _, values in rows]
        with_points = {name for name, (_, v) in zip(classes, rows, strict=True) if any(v[_BOX_VALUE_COUNT:])}
        selected = select_face_classes(source.path, with_points or set(classes), is_required=not with_points)
        kept = [index for index, name in enumerate(classes) if name in selected]
        table, value_count = _stack_rows([rows[index] for index in kept], config.get("kpt_shape"))
        point_names: list[str] = next(iter((config.get("kpt_names") or {}).values()), [])
        mirror = tuple(map(int, config.get("flip_idx") or ()))
    images = [images[index] for index in kept]
    size_by_image = {image: read_image_size(image) for image in dict.fromkeys(images)}
    sizes = np.array([size_by_image[image] for image in images])
    keypoints = table[:, _BOX_VALUE_COUNT:].reshape(len(table), -1, value_count)
    points, covered = decode_visibility(keypoints) if value_count == 3 else (keypoints, None)
    mask_sentinels(points)
    point_indices = list(range(points.shape[1]))
    # Roboflow writes the identity when no pairs were set.
    is_valid_mirror = sorted(mirror) == point_indices != list(mirror)
    centres, half_sizes = table[:, 1:3] * sizes, table[:, 3:5] * sizes / 2
    return assemble_annotations(
        source.path,
        images,
        points * sizes[:, None],
        source.scheme,
        names=list(map(str, point_names)) if len(point_names) == points.shape[1] else (),
        mirror=mirror if is_valid_mirror and [mirror[i] for i in mirror] == point_indices else None,
        boxes=np.hstack([centres - half_sizes, centres + half_sizes]),
        covered=covered,
        all_images=list(label_files),
    )


def _stack_rows(rows: list[tuple[str, list[float]]], keypoint_shape: Any) -> tuple[np.ndarray, int]:
    """Return the rows as an array, zero where a face has only a box, and the values per point."""
    length = max(len(values) for _, values in rows)
    if keypoint_shape:
        length = _BOX_VALUE_COUNT + int(keypoint_shape[0]) * int(keypoint_shape[1])
    table = np.zeros((len(rows), length))
    for row, (location, values) in enumerate(rows):
        if len(values) not in (_BOX_VALUE_COUNT, length):
            raise FacekpError(f"{location}: {len(values)} numbers, expected {length}: check kpt_shape")
        table[row, : len(values)] = values
    if keypoint_shape and int(keypoint_shape[1]) in (2, 3):
        return table, int(keypoint_shape[1])
    keypoints = table[:, _BOX_VALUE_COUNT:]
    if keypoints.size and keypoints.shape[1] % 3 == 0 and np.isin(keypoints[:, 2::3], (-1, 0, 1, 2)).all():
        return table, 3
    if keypoints.shape[1] % 2 or (keypoints.shape[1] % 3 == 0 and keypoints.size):
        raise FacekpError(
            f"{rows[0][0]}: cannot tell whether {keypoints.shape[1]} numbers are pairs or triples: "
            "add a data.yaml with train and kpt_shape"
        )
    return table, 2


def _read_config(path: Path) -> dict[str, Any]:
    try:
        config = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise FacekpError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    return config if isinstance(config, dict) else {}


def _find_config(label_file: Path) -> dict[str, Any]:
    """Return the data.yaml in the nearest directory above `label_file`, or an empty one."""
    for directory in Path(os.path.abspath(label_file)).parents[:_MAX_CONFIG_DEPTH]:
        for path in sorted(directory.glob("*.y*ml")):
            if {"train", "names"} <= (config := _read_config(path)).keys():
                return config
    return {}


def _resolve_entry(config_file: Path, config: dict[str, Any], entry: str) -> Path | None:
    """`path` often refers to another machine, and Roboflow writes a spurious "../"."""
    home, entry = Path(os.path.abspath(config_file)).parent, entry.replace("\\", "/")
    root = str(config.get("path") or "").replace("\\", "/")
    parts = entry.split("/")
    tails = ["/".join(parts[start:]) for start in range(1, len(parts) - 1)]
    candidates = [home / entry.removeprefix("../"), home / root / entry, home / Path(root).name / entry]
    candidates += [home / tail for tail in tails]
    return next((Path(os.path.normpath(path)) for path in candidates if path.exists()), None)


def _list_training_images(source: LabelSource, config: dict[str, Any]) -> list[Path]:
    images = []
    for entry in config["train"] if isinstance(config["train"], list) else [config["train"]]:
        path = source.image_directory or _resolve_entry(source.path, config, entry)
        if path is None:
            raise ValueError(f"'{entry}' does not exist: correct it, or give the directory with --images")
        if path.is_dir():
            images += find_images(path)
        else:
            images += [path.parent / line.strip() for _, line in read_numbered_lines(path)]
    return [Path(os.path.abspath(image)) for image in images]


def _get_label_path(image: Path) -> Path:
    """Ultralytics' rule: replace the last directory named images by labels, and the suffix by .txt."""
    head, separator, tail = image.as_posix().rpartition("/images/")
    return Path(f"{head}/labels/{tail}" if separator else image).with_suffix(".txt")


def write_yolo(annotations: Annotations, directory: Path) -> None:
    """Ultralytics rejects coordinates outside the image, so boxes are clipped and such points omitted."""
    boxes, scheme = get_required_boxes(annotations), annotations.scheme
    for image, rows in copy_images(annotations, directory / "images" / "train"):
        size, lines = np.array(read_image_size(image)), []
        rows = [row for row in rows if not annotations.ignored[row] and np.isfinite(boxes[row]).all()]
        faces = annotations.select(rows)
        points = faces.points / size
        points[((points < 0) | (points > 1)).any(axis=2)] = np.nan
        flags = encode_visibility(replace(faces, points=points))
        for box, triples in zip(boxes[rows], np.dstack([np.nan_to_num(points), flags]), strict=True):
            corners = (box.reshape(2, 2) / size).clip(0, 1)
            values = [0, *corners.mean(axis=0), *(corners[1] - corners[0]), *triples.ravel()]
            lines.append(" ".join(f"{value:.12g}" for value in values) + "\n")
        label_file = (directory / "labels" / image.relative_to(directory / "images")).with_suffix(".txt")
        label_file.parent.mkdir(parents=True, exist_ok=True)
        label_file.write_text("".join(lines), encoding="utf-8")
    config: dict[str, Any] = {"train": "images/train", "val": "images/train", "names": {0: "face"}}
    if len(scheme):
        config |= {"kpt_shape": [len(scheme), 3], "kpt_names": {0: list(scheme.names)}}
    if scheme.mirror:
        config["flip_idx"] = list(scheme.mirror)
    text = yaml.safe_dump(config, sort_keys=False, default_flow_style=None, allow_unicode=True)
    (directory / "data.yaml").write_text(text, encoding="utf-8")


FORMAT = LabelFormat(
    (".txt", *_CONFIG_SUFFIXES),
    is_yolo,
    read_yolo,
    is_multi_file=True,
    list_splits=list_splits,
    write=write_yolo,
    unsupported=("scheme", "groups", "ignored", "outside", "attributes"),
)

"""Tables with one face per row: an image, then x and y of each point, as in YouTube Faces and MUCT."""

import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd

from ...structures.boxes import compute_tight_boxes
from ...structures.schemes import BUILTIN_SCHEMES, get_scheme, normalize_point_name
from ...utils.errors import FacekpError
from ...utils.tables import escape_csv_cell
from ..annotations import Annotations
from ..readers.assemble import build_annotations, convert_xywh_boxes, decode_visibility, mask_sentinels
from ..readers.columns import (
    BOX_COLUMNS,
    find_box_columns,
    find_image_names,
    find_point_columns,
    index_titles,
)
from ..readers.locate import locate_images
from ..readers.scheme_matching import CONVENTIONAL_SCHEMES
from ..readers.source import LabelSource
from ..readers.table import TABLE_SUFFIXES, Table, is_image_name
from ..writers.common import get_named_groups, get_relative_path
from . import LabelFormat

_GROUP_TITLES = [name + suffix for name in ("group", "person", "subject", "video") for suffix in ("", "_id")]
_SIZE_PREFIXES = ("image", "img", "original", "")
_SAMPLE_SIZE = 200
_BOX_LAYOUTS = {
    "x1, y1, x2, y2": lambda values: values,
    "left, right, top, bottom": lambda values: values[:, [0, 2, 1, 3]],
    "x, y, width, height": convert_xywh_boxes,
}


def read_wide_table(source: LabelSource) -> Annotations:
    table, notes = source.table, []
    image_column, image_names = find_image_names(table)
    images = locate_images(source, image_names)
    if not is_image_name(image_names[0]):
        for row, image in enumerate(images):  # only an existing file tells a stem from a row of totals
            if not is_image_name(image.name):
                cause = f"no image is named '{image_names[row][:40]}': add its suffix, or give --images"
                raise table.make_error(row, image_column, cause)
    box_columns, boxes = find_box_columns(table)
    names, xs, ys = find_point_columns(table, box_columns)
    numbered = [c for c, title in enumerate(table.header) if title.isdecimal() and c != image_column]
    if len(numbered) > 2 * len(names) or not (names or box_columns):
        names, columns = [], numbered if table.header else list(range(image_column + 1, table.cells.shape[1]))
        if not table.header and not columns:
            columns = list(range(image_column))
        if boxes is None and (inferred := _infer_box(source, columns)):
            columns, boxes, note = inferred
            notes.append(note)
        points, covered = _read_unnamed_points(table, columns)
    else:
        points = table.get_points(xs, ys)
        covered = _read_point_flags(table, names, points)
    ignored_column = table.find_column("ignored")
    return build_annotations(
        source,
        images,
        points,
        stated_sizes=_read_stated_sizes(table, images, points, box_columns),
        names=names,
        boxes=boxes,
        groups=_read_groups(table),
        covered=covered,
        ignored=None if ignored_column is None else table.get_numbers([ignored_column])[:, 0] > 0,
        notes=notes,
    )


def _read_unnamed_points(table: Table, columns: list[int]) -> tuple[np.ndarray, np.ndarray | None]:
    """Read x, y pairs, or triples whose third value is a visibility flag or a depth."""
    if not columns:
        raise FacekpError(f"{table.path} has no point columns: name them x0, y0, x1, y1 or nose_x, nose_y")
    if len(columns) % 3 == 0 and len(columns) > 6:
        third = table.get_numbers(columns[2::3])
        is_flag = np.isin(third, (0, 1, 2)).all()
        if is_flag or len(columns) // 3 in CONVENTIONAL_SCHEMES:
            points = table.get_points(columns[::3], columns[1::3])
            return (
                decode_visibility(np.dstack([points, third])) if is_flag and third.any() else (points, None)
            )
    if len(columns) % 2:
        raise FacekpError(f"{table.path} has {len(columns)} coordinate columns: each point needs x and y")
    return table.get_points(columns[::2], columns[1::2]), None


def _infer_box(source: LabelSource, columns: list[int]) -> tuple[list[int], np.ndarray, str] | None:
    """Find four untitled columns, first or last, that are a box around the other points of every row."""
    schemes = map(get_scheme, [source.scheme or BUILTIN_SCHEMES[0], *BUILTIN_SCHEMES])
    if len(columns) % 2 or len(columns) < 10 or any(len(columns) == 2 * len(scheme) for scheme in schemes):
        return None
    values = source.table.get_numbers(columns)
    sample, candidates = values[:: len(values) // _SAMPLE_SIZE + 1], []
    for position, box_slice, rest in (("first", np.s_[:4], np.s_[4:]), ("last", np.s_[-4:], np.s_[:-4])):
        points = sample[:, rest].reshape(len(sample), -1, 2).copy()
        mask_sentinels(points)
        tight = compute_tight_boxes(points)
        for layout, convert in _BOX_LAYOUTS.items():
            boxes = convert(sample[:, box_slice])
            sizes = boxes[:, 2:] - boxes[:, :2]
            margins = np.hstack([tight[:, :2] - boxes[:, :2], boxes[:, 2:] - tight[:, 2:]])
            margins /= np.maximum(np.tile(sizes, 2), 1e-9)
            if ((margins > -0.15) & (margins < 0.5)).all(axis=1).mean() >= 0.8 and np.nanmedian(
                np.abs(margins[:, 0] - margins[:, 2])
            ) < 0.2:
                note = f"the {position} four numbers of each row are read as a box: {layout}"
                candidates.append(
                    (np.nanmean(np.abs(margins)), columns[rest], convert(values[:, box_slice]), note)
                )
    return min(candidates, key=lambda candidate: candidate[0])[1:] if candidates else None


def _read_point_flags(table: Table, names: list[str], points: np.ndarray) -> np.ndarray:
    """Return the covered mask from columns such as nose_covered or v3, and mask unlabelled `points`."""
    keys, covered = index_titles(table), np.zeros(points.shape[:2], bool)
    for flag in ("v", "vis", "visible", "visibility", "occluded", "covered"):
        columns = {
            index: keys[key]
            for index, name in enumerate(map(normalize_point_name, names))
            for key in (name + flag, flag + name)
            if key in keys
        }
        values = table.get_numbers(list(columns.values()))
        if flag in ("occluded", "covered"):
            covered[:, list(columns)] |= values > 0
        elif (values == 2).any():  # COCO's flags
            triples = np.dstack([points[:, list(columns)], values])
            points[:, list(columns)], covered[:, list(columns)] = decode_visibility(triples)
        else:
            covered[:, list(columns)] |= values < 0.5
    return covered


def _read_stated_sizes(
    table: Table, images: list[Path], points: np.ndarray, box_columns: list[int]
) -> dict[Path, tuple[float, float]]:
    keys = index_titles(table)
    for prefix in _SIZE_PREFIXES:
        columns = [keys.get(prefix + title, -1) for title in ("width", "height")]
        if -1 not in columns and columns[0] not in box_columns:
            sizes = table.get_numbers(columns)
            # A bare width and height could be the face's, which the points would exceed.
            if prefix or (points > sizes[:, None]).any(axis=(1, 2)).mean() < 0.1:
                return dict(zip(images, map(tuple, sizes.tolist()), strict=True))
    return {}


def _read_groups(table: Table) -> list[str] | None:
    """Names that differ only in letter case are one group, under the first spelling."""
    column = table.find_column(*_GROUP_TITLES)
    if column is None:
        return None
    spellings: dict[str, str] = {}
    names = table.get_texts(column, required=False)
    return [spellings.setdefault(unicodedata.normalize("NFKC", name).casefold(), name) for name in names]


def write_csv(annotations: Annotations, path: Path) -> None:
    if not len(annotations):
        raise FacekpError("a table has one row per face, and there are none: write COCO instead")
    names = list(map(escape_csv_cell, annotations.scheme.names))
    images = [escape_csv_cell(get_relative_path(image, path), is_path=True) for image in annotations.images]
    columns: dict[str, object] = {"image": images}
    if any(groups := get_named_groups(annotations)):
        columns["group"] = list(map(escape_csv_cell, groups))
    if np.isfinite(annotations.boxes).any():
        columns.update(zip(BOX_COLUMNS, annotations.boxes.T, strict=True))
    if annotations.ignored.any():
        columns["ignored"] = annotations.ignored.astype(int)
    for index, name in enumerate(names):
        columns[f"{name}_x"], columns[f"{name}_y"] = annotations.points[:, index].T
    if annotations.covered.any():
        titles = [f"{name}_covered" for name in names]
        columns.update(zip(titles, annotations.covered.T.astype(int), strict=True))
    # Excel needs the byte-order mark to decode UTF-8.
    pd.DataFrame(columns).to_csv(path, index=False, float_format="%.12g", encoding="utf-8-sig")


FORMAT = LabelFormat(
    TABLE_SUFFIXES,
    lambda source: True,
    read_wide_table,
    write=write_csv,
    output_suffix=".csv",
    unsupported=("scheme", "background", "attributes"),
)

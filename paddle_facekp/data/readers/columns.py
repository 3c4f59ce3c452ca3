"""Finding the image, box and point columns of a table by their titles."""

import re
from collections.abc import Collection

import numpy as np

from ...structures.schemes import normalize_point_name
from ...utils.errors import FacekpError
from .assemble import convert_xywh_boxes
from .table import Table, is_image_name

BOX_COLUMNS = ("box_x1", "box_y1", "box_x2", "box_y2")
_IMAGE_TITLES = (
    "image", "file", "filename", "file_name", "path", "image_name", "image_path", "source",
    "img", "image_id", "name",
)  # fmt: skip
# A title that matches one of these is a coordinate, and an error if the other axis is missing.
_COORDINATE_TITLES = (
    re.compile(r"(?P<name>.+?)(?:[ _.-]+|(?<=\d))(?P<axis>[xy])", re.I),  # nose_x, p3x
    re.compile(r"(?P<axis>[xy])(?:[ _.-]+|(?=\d))(?P<name>.+)", re.I),  # x_nose, x3
    re.compile(r"(?P<name>.+?) *[(\[](?P<axis>[xy])[)\]]", re.I),  # nose (x)
)
# These are coordinates only in pairs: "index" and "year" are not.
_UNSEPARATED_TITLES = (
    re.compile(r"(?P<name>.+)(?P<axis>[xy])", re.I),  # leftEyeX
    re.compile(r"(?P<axis>[xy])(?P<name>.+)", re.I),  # xNose
)
_UNIT_SUFFIX = re.compile(r"[ _]*[(\[]?(?<![a-z])(px|pixels?)[)\]]?$", re.I)
_BOX_PREFIXES = ("box", "bbox", "bb", "face", "facebox", "rect", "roi", "")
_CORNER_TITLES = (
    ("x1", "y1", "x2", "y2"),
    ("x0", "y0", "x1", "y1"),
    ("xmin", "ymin", "xmax", "ymax"),
    ("minx", "miny", "maxx", "maxy"),
    ("xtl", "ytl", "xbr", "ybr"),
    ("left", "top", "right", "bottom"),
    ("topleftx", "toplefty", "bottomrightx", "bottomrighty"),
)
_ORIGIN_TITLES = (("x", "y"), ("left", "top"), ("xmin", "ymin"), ("x1", "y1"), ("x0", "y0"))
_CENTRE_TITLES = (("cx", "cy"), ("centerx", "centery"), ("xcenter", "ycenter"))
_CELEBA_BOX_TITLES = ("x1", "y1", "width", "height")
_SIZE_TITLES = (("w", "h"), ("width", "height"))


def index_titles(table: Table) -> dict[str, int]:
    """Return the column indices by `normalize_point_name` of their titles."""
    return {normalize_point_name(title): column for column, title in reversed(list(enumerate(table.header)))}


def find_image_names(table: Table) -> tuple[int, list[str]]:
    """Return the index and the cells of the image column. Names may lack a suffix if all of them do."""
    first_row = [str(cell).strip() for cell in table.cells.iloc[0]]
    by_content = [column for column, cell in enumerate(first_row) if is_image_name(cell)]
    column = table.find_column(*_IMAGE_TITLES)
    if by_content and column not in by_content:
        column = by_content[0]
    if column is None and table.cells[0].dtype.kind not in "iufb":
        column = 0
    if column is None:
        raise FacekpError(
            f"{table.path}, row {table.cells.index[0]}: no cell names an image file: "
            "add a column 'image' with names such as face.jpg"
        )
    names = table.get_texts(column)
    for row, name in enumerate(names if by_content else ()):
        if not is_image_name(name):  # a row of totals must not become a face
            raise table.make_error(row, column, f"'{name[:40]}' is not an image name such as face.jpg")
    return column, names


def find_point_columns(
    table: Table, excluded: Collection[int] = ()
) -> tuple[list[str], list[int], list[int]]:
    """Return the point names with their x and y columns, in order of the header, except `excluded`."""
    titles = {c: _UNIT_SUFFIX.sub("", title) for c, title in enumerate(table.header) if c not in excluded}
    points: dict[str, tuple[str, dict[str, int]]] = {}
    for patterns in (_COORDINATE_TITLES, *zip(_UNSEPARATED_TITLES)):
        candidates: dict[str, tuple[str, dict[str, int]]] = {}
        for column, title in titles.items():
            if match := next(filter(None, (pattern.fullmatch(title) for pattern in patterns)), None):
                _, axes = candidates.setdefault(normalize_point_name(match["name"]), (match["name"], {}))
                if axes.setdefault(match["axis"].lower(), column) != column:
                    raise FacekpError(f"{table.path}: the header has column '{title}' twice")
        for key, (name, axes) in candidates.items():
            if len(axes) == 2:
                points[key] = name, axes
                del titles[axes["x"]], titles[axes["y"]]
            elif patterns is _COORDINATE_TITLES:
                raise FacekpError(f"{table.path}: point '{name}' has no {'y' if 'x' in axes else 'x'} column")
    # eye_x and eye_y beside eye_width are the corner of a box.
    keys = index_titles(table)
    ordered = [point for key, point in points.items() if f"{key}w" not in keys and f"{key}width" not in keys]
    ordered.sort(key=lambda point: point[1]["x"])
    return (
        [name for name, _ in ordered],
        [axes["x"] for _, axes in ordered],
        [axes["y"] for _, axes in ordered],
    )


def find_box_columns(table: Table) -> tuple[list[int], np.ndarray | None]:
    """Return the columns of the face box and its (N, 4) corners; an empty list and None without one."""
    keys = index_titles(table)
    numbered_count = sum(bool(re.fullmatch(r"x\d+", key)) for key in keys)
    paired_count = sum(
        (k[:1] == "x" and f"y{k[1:]}" in keys) or (k[-1:] == "x" and f"{k[:-1]}y" in keys) for k in keys
    )
    has_other_points = paired_count > numbered_count or any(key.isdecimal() for key in keys)

    def find_columns(prefix: str, titles: tuple[str, ...]) -> list[int]:
        # Without a prefix, x1 and y1 are a point if the numbering continues or there is no other point.
        count = 0 if prefix else sum(bool(re.fullmatch(r"x\d", title)) for title in titles)
        if count and (numbered_count > count or not (has_other_points or titles == _CELEBA_BOX_TITLES)):
            return []
        return [keys[prefix + title] for title in titles] if all(prefix + t in keys for t in titles) else []

    for prefix in _BOX_PREFIXES:
        for titles in _CORNER_TITLES:
            if columns := find_columns(prefix, titles):
                return columns, table.get_numbers(columns)
        for position in (*_ORIGIN_TITLES, *_CENTRE_TITLES):
            for size in _SIZE_TITLES:
                if columns := find_columns(prefix, position + size):
                    values = table.get_numbers(columns)
                    if position in _CENTRE_TITLES:
                        values[:, :2] -= values[:, 2:] / 2
                    return columns, convert_xywh_boxes(values)
    if any(table.find_column(title) is not None for title in BOX_COLUMNS):
        table.require_columns(*BOX_COLUMNS)
    return [], None

"""The columns of `Faces.to_table` and the keys of `Faces.to_dicts`."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np

from ..utils.errors import FacekpError
from .blendshapes import BLENDSHAPE_NAMES
from .face_geometry import compute_openness, estimate_gaze
from .head_pose import estimate_head_rotations
from .schemes import Scheme


class TableLayout(NamedTuple):
    """Where each value is in a face's row. New values are appended, so that columns keep their indices."""

    column_names: tuple[str, ...]
    scales: np.ndarray  # for each column, 10 to the power of its number of decimals
    indices: dict[str, int | slice]  # the columns of each dict key
    openness_parts: tuple[str, ...]


@cache
def get_table_layout(scheme: Scheme, has_depth: bool, has_blendshapes: bool) -> TableLayout:
    """Return the layout of the values that `scheme` has the points for, and of the optional outputs."""
    no_points, openness_parts = np.empty((0, len(scheme), 2)), []
    fields: dict[str, tuple[Sequence[str] | None, int]] = {}  # column names (None for a scalar) and decimals
    gaze_keys: tuple[str, ...] = ()

    def name_columns(*suffixes: str) -> list[str]:
        return [f"{point}_{suffix}" for point in scheme.names for suffix in suffixes]

    fields |= {"score": (None, 3), "box": (("x1", "y1", "x2", "y2"), 2)}
    with suppress(FacekpError):
        rotations = estimate_head_rotations(no_points, scheme)
        fields |= dict.fromkeys(("yaw", "pitch", "roll"), (None, 1))
        estimate_gaze(no_points, scheme, rotations, no_points[..., 0])
        gaze_keys = "gaze_yaw", "gaze_pitch"
    for part in ("right_eye", "left_eye", "inner_mouth"):
        with suppress(FacekpError):
            compute_openness(no_points, scheme, (part,))
            openness_parts.append(part)
            fields[f"{part.removeprefix('inner_')}_openness"] = None, 3
    fields["points"] = name_columns("x", "y"), 2
    fields |= {key: (name_columns(key), 3) for key in ("confidence", "visibility")}
    fields |= dict.fromkeys(gaze_keys, (None, 1))
    if has_depth:
        fields["depth"] = name_columns("depth"), 2
    if has_blendshapes:
        fields["blendshapes"] = BLENDSHAPE_NAMES, 3

    column_names: list[str] = []
    scales: list[float] = []
    indices: dict[str, int | slice] = {"box": 0}  # a dict starts with the box, and a row with the score
    for key, (names, decimals) in fields.items():
        start = len(column_names)
        column_names += names or [key]
        scales += [10.0**decimals] * (len(column_names) - start)
        indices[key] = start if names is None else slice(start, len(column_names))
    return TableLayout(tuple(column_names), np.array(scales), indices, tuple(openness_parts))

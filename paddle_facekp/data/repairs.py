"""Corrections of systematic label faults. The label check tests each; `data convert --repair` applies one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..utils.errors import FacekpError, make_unknown_name_error
from .annotations import Annotations
from .image_geometry import (
    get_orientation_matrices,
    make_scale_matrices,
    read_row_geometry,
    transform_annotations,
)

_MAX_NORMALIZED_COORDINATE = 2


@dataclass(frozen=True)
class Repair:
    """One fault and its correction.

    Args:
        cause: the fault, with a placeholder for each argument.
        apply: takes annotations, their (N, 2) image sizes, their (N,) EXIF orientations and the arguments.
    """

    cause: str
    apply: Callable[..., Annotations]


def _scale(annotations: Annotations, scales: np.ndarray, offsets: np.ndarray | float = 0.0) -> Annotations:
    scales = np.broadcast_to(scales, (len(annotations), 2))
    return transform_annotations(annotations, make_scale_matrices(scales, offsets))


def _orient(
    annotations: Annotations, sizes: np.ndarray, orientations: np.ndarray, orientation: int | None = None
) -> Annotations:
    return transform_annotations(annotations, get_orientation_matrices(orientation or orientations, sizes))


def _deinterleave(annotations: Annotations, *_: np.ndarray, step: int = 1) -> Annotations:
    planes = annotations.points.reshape(len(annotations), 2, -1)[:, ::step]
    return replace(annotations, points=planes.transpose(0, 2, 1).copy())


def _swap_sides(annotations: Annotations, *_: np.ndarray) -> Annotations:
    if annotations.scheme.mirror is None:
        raise FacekpError(f"scheme '{annotations.scheme.name}' has no mirror pairs: give one with --scheme")
    mirror = list(annotations.scheme.mirror)
    return replace(annotations, points=annotations.points[:, mirror], covered=annotations.covered[:, mirror])


def _add_box_origin(annotations: Annotations, *_: np.ndarray) -> Annotations:
    return replace(annotations, points=annotations.points + np.nan_to_num(annotations.boxes[:, None, :2]))


def _scale_to_box(annotations: Annotations, *_: np.ndarray) -> Annotations:
    if np.isnan(annotations.boxes).any():
        raise FacekpError("the repair 'box-fractions' needs a box for every face")
    box_sizes = annotations.boxes[:, None, 2:] - annotations.boxes[:, None, :2]
    return _add_box_origin(replace(annotations, points=annotations.points * box_sizes))


def _scale_to_image(annotations: Annotations, sizes: np.ndarray, _: np.ndarray) -> Annotations:
    scaled = _scale(annotations, sizes)
    return replace(scaled, boxes=annotations.boxes) if _has_pixel_boxes(annotations) else scaled


def _shift_rows(annotations: Annotations, _: np.ndarray, __: np.ndarray, offset: float) -> Annotations:
    """Give each image the labels of the row `offset` below it; rows without such a row are removed."""
    rows = np.arange(max(0, -int(offset)), len(annotations) - max(0, int(offset)))
    kept = annotations.select(rows)
    return replace(annotations.select(rows + int(offset)), images=kept.images, groups=kept.groups)


# Of two repairs that fit equally well, the label check names the earlier.
REPAIRS = {
    "stored-pixels": Repair("the labels ignore the images' EXIF or XMP rotation", _orient),
    "swap-xy": Repair("x and y are swapped (transposed)", partial(_orient, orientation=5)),
    "xxyy": Repair("the columns are in another order: all x, then all y", _deinterleave),
    "yyxx": Repair("the columns are in another order: all y, then all x", partial(_deinterleave, step=-1)),
    "swap-sides": Repair("left and right points are swapped (mirrored)", _swap_sides),
    "flip-x": Repair("the labels were made on mirrored images", partial(_orient, orientation=2)),
    "flip-x-swap-sides": Repair(
        "the labels were made on mirrored images",
        lambda annotations, sizes, tags: _swap_sides(_orient(annotations, sizes, tags, orientation=2)),
    ),
    "flip-y": Repair("y is measured from the bottom edge (flipped)", partial(_orient, orientation=4)),
    "rotate-90": Repair("the images were rotated clockwise after labelling", partial(_orient, orientation=6)),
    "rotate-180": Repair("the images were rotated by 180 degrees", partial(_orient, orientation=3)),
    "rotate-270": Repair("the images were rotated anticlockwise", partial(_orient, orientation=8)),
    "center-origin": Repair(
        "the origin is the image centre, with y pointing up",
        lambda annotations, sizes, _: _scale(annotations, np.array([1, -1]), sizes / 2),
    ),
    "box-origin": Repair("the points are relative to the corner of the box", _add_box_origin),
    "box-fractions": Repair("the points are normalised: fractions of the box", _scale_to_box),
    "fractions": Repair("the coordinates are normalised: fractions of the image size", _scale_to_image),
    "signed-fractions": Repair(
        "the coordinates are normalised to the range -1 to 1",
        lambda annotations, sizes, _: _scale(annotations, sizes / 2, sizes / 2),
    ),
    "percent": Repair(
        "the coordinates are normalised: percentages of the image size",
        lambda annotations, sizes, _: _scale(annotations, sizes / 100),
    ),
    "shift-rows": Repair("the labels are shifted by {0:+g} row against the image names", _shift_rows),
    "scale": Repair(
        "the labels are scaled, as for resized images: they need multiplying by {0:g}",
        lambda annotations, _, __, factor: _scale(annotations, np.array(factor)),
    ),
    "size": Repair(
        "the labels are scaled for images resized to {0:g}x{1:g}",
        lambda annotations, sizes, _, width, height: _scale(annotations, sizes / (width, height)),
    ),
    "offset": Repair(
        "the labels are offset, as for cropped or padded images: they need moving by {0:g}, {1:g} pixels",
        lambda annotations, _, __, x, y: _scale(annotations, np.ones(2), np.array([x, y])),
    ),
}


def count_arguments(name: str) -> int:
    """Return the number of arguments of the repair `name`."""
    return REPAIRS[name].cause.count("{")


def parse_repair(spec: str) -> tuple[Repair, list[float]]:
    """Return the repair and the arguments of a `spec` such as "swap-xy", "scale=2" or "size=224,224"."""
    name, _, text = spec.partition("=")
    if name not in REPAIRS:
        raise make_unknown_name_error("repair", name, REPAIRS)
    argument_count = count_arguments(name)
    try:
        arguments = [float(value) for value in text.split(",")] if text else []
    except ValueError:
        arguments = [np.nan]
    is_in_range = np.isfinite(arguments).all() and (
        name not in ("scale", "size") or min(arguments or [1]) > 0
    )
    if len(arguments) != argument_count or not is_in_range:
        usage = f"{name}={','.join(['NUMBER'] * argument_count)}".rstrip("=")
        raise FacekpError(f"invalid repair '{spec}': expected {usage}")
    return REPAIRS[name], arguments


def apply_repair(annotations: Annotations, spec: str) -> Annotations:
    """Return `annotations` corrected by the repair that `spec` names (see `parse_repair`)."""
    repair, arguments = parse_repair(spec)
    sizes, orientations = read_row_geometry(annotations)
    for row in np.flatnonzero(np.isnan(sizes[:, 0])):
        raise FacekpError(f"{annotations.images[row]} is missing or unreadable: a repair needs the images")
    return repair.apply(annotations, sizes, orientations, *arguments)


def describe_repair(spec: str, path: Path | str) -> str:
    """Return the fault that `spec` corrects, and the command that corrects the labels at `path`."""
    repair, arguments = parse_repair(spec)
    quoted = f'"{path}"' if " " in str(path) else path
    return f"{repair.cause.format(*arguments)}; run `facekp data convert {quoted} fixed.json --repair {spec}`"


def require_pixel_coordinates(annotations: Annotations, path: Path) -> None:
    """Raise FacekpError if the points of the label file `path` are normalised instead of in pixels."""
    points = annotations.points[:: len(annotations) // 1000 + 1]
    values = points[np.isfinite(points)]
    if not values.size or not isinstance(annotations.images[0], Path) or not (values % 1).any():
        return
    if np.quantile(np.abs(values), 0.99) < _MAX_NORMALIZED_COORDINATE:
        spec = "signed-fractions" if np.quantile(values, 0.1) < -0.05 else "fractions"
        alternative = " (box-fractions if they refer to the box)" if _has_pixel_boxes(annotations) else ""
        raise FacekpError(f"{path}: {describe_repair(spec, path)}{alternative}")


def _has_pixel_boxes(annotations: Annotations) -> bool:
    return bool((annotations.boxes > _MAX_NORMALIZED_COORDINATE).any())

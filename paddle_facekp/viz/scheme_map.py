"""A numbered map of a point scheme."""

import numpy as np
from matplotlib.figure import Figure

from ..files import StrPath, atomic_path
from ..structures.canonical_face import load_canonical_face
from ..structures.named_points import get_named_indices, locate_named_points
from ..structures.schemes import Scheme, get_scheme
from ..utils.errors import FacekpError
from .wireframe import is_mesh_scheme

# A schematic face, with one entry for each contour of the 68- and 98-point schemes: the centre and radii
# of an ellipse, and the start and end angle in units of pi, clockwise from its leftmost point.
_CONTOUR_ARCS: list[tuple[float, ...]] = [
    (0, 0, 112, 165, 0, -1),  # jaw
    (-54, -26, 38, 14, 0.1, 0.9),  # brows
    (54, -26, 38, 14, 0.1, 0.9),
    (0, 26, 0, 36, 0.75, 1.25),  # ridge and base of the nose
    (0, 56, 30, 14, -0.2, -0.8),
    (-52, 2, 25, 11, 0, 2),  # eyes
    (52, 2, 25, 11, 0, 2),
    (0, 110, 54, 25, 0, 2),  # outer and inner lips
    (0, 110, 36, 8, 0, 2),
]


def plot_scheme(scheme: Scheme, path: StrPath, points: np.ndarray | None = None) -> None:
    """Save a map of the scheme's points with their indices.

    Args:
        scheme: The scheme.
        path: The output image.
        points: (K, 2) points of one face; required unless the scheme uses the built-in names.
    """
    is_sparse, is_dense = len(scheme) <= 20, len(scheme) > 200
    figure = Figure(figsize=(20, 23) if is_dense else (6, 5.6), layout="constrained")
    axes = figure.subplots()
    if points is None:
        points, background = get_schematic_points(scheme), get_scheme(68)
        for contour in background.contours if is_sparse else ():
            axes.plot(*_build_schematic_face(background)[list(contour)].T, color="#e3e6ea", linewidth=1)
    for contour in scheme.contours:
        axes.plot(*points[list(contour)].T, color="#9db4c8", linewidth=1)
    axes.plot(*points.T, "o", color="#1268b3", markersize=4)
    for index, (name, point) in enumerate(zip(scheme.names, points, strict=True)):
        font_size = 11 if is_sparse else 8
        axes.annotate(str(index), point, (0, 4), textcoords="offset points", ha="center", fontsize=font_size)
        if is_sparse and name != str(index):
            axes.plot([], [], " ", label=f"{index}  {name}")
    if axes.get_legend_handles_labels()[1]:
        figure.legend(loc="outside lower center", ncols=2, frameon=False, handlelength=0)
    axes.set(aspect="equal", title=f"{len(scheme)} points")
    axes.invert_yaxis()
    axes.set_axis_off()
    with atomic_path(path) as temporary_path:
        figure.savefig(temporary_path, dpi=100)


def get_schematic_points(scheme: Scheme) -> np.ndarray:
    """Return (K, 2) points of a schematic face, with (0, 0) between eyes that are about 100 apart."""
    if is_mesh_scheme(scheme):
        points = load_canonical_face().vertices[:, :2]
        right_eye, left_eye = locate_named_points(points, scheme, ["right_eye_center", "left_eye_center"])
        return (points - (right_eye + left_eye) / 2) * 100 / (left_eye[0] - right_eye[0])
    for builtin in map(get_scheme, (68, 98)):
        if set(scheme.names) <= get_named_indices(builtin).keys():
            return locate_named_points(_build_schematic_face(builtin), builtin, list(scheme.names))
    raise FacekpError(f"scheme '{scheme.name}' has no known point positions: pass the points of one face")


def _build_schematic_face(scheme: Scheme) -> np.ndarray:
    points = np.zeros((len(scheme), 2))
    for contour, (x, y, radius_x, radius_y, start, end) in zip(scheme.contours, _CONTOUR_ARCS, strict=True):
        angles = np.linspace(start, end, len(contour))
        if contour[0] == contour[-1] and end != 2:  # the 98-point brows have a lower edge too
            upper, lower = np.linspace(start, end, 5), -np.linspace(0.8, 0.2, 4)
            angles = np.concatenate([upper, lower, upper[:1]])
            y, radius_y = y - 6, radius_y * 0.7
        points[list(contour), 0] = x - radius_x * np.cos(np.pi * angles)
        points[list(contour), 1] = y - radius_y * np.sin(np.pi * angles)
    for eye in ("right_eye", "left_eye"):
        if f"{eye}_center" in scheme.names:
            corners = locate_named_points(points, scheme, [f"{eye}_outer_corner", f"{eye}_inner_corner"])
            points[scheme.names.index(f"{eye}_center")] = corners.mean(axis=0)
    return points

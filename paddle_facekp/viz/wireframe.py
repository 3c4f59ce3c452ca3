"""The translucent wireframe of the 478-point mesh."""

from functools import cache

import cv2
import numpy as np

from ..structures.canonical_face import load_canonical_face
from ..structures.schemes import Scheme, find_builtin_scheme
from ..structures.shapes import convert_to_complex
from .primitives import FRACTION_BITS, Color, convert_to_fixed_point

_OPACITY = 0.4


@cache
def is_mesh_scheme(scheme: Scheme) -> bool:
    """Return whether `scheme` is the built-in 478-point scheme."""
    return scheme.name == "478" and find_builtin_scheme(scheme) is not None


def find_front_triangles(points: np.ndarray) -> np.ndarray:
    """Return the mask of the triangles of the (478, 2) `points` that face the camera."""
    with np.errstate(invalid="ignore"):
        first, second, third = convert_to_complex(points)[load_canonical_face().triangles.T]
        return ((second - first).conj() * (third - first)).imag < 0


def remove_hidden_outline(points: np.ndarray, scheme: Scheme, is_front_facing: np.ndarray) -> np.ndarray:
    """Return `points` with NaN for the face oval's vertices that are in no front-facing triangle."""
    is_hidden = np.zeros(len(points), bool)
    is_hidden[list(scheme.regions["face_oval"])] = True
    is_hidden[load_canonical_face().triangles[is_front_facing]] = False
    return np.where(is_hidden[:, None], np.nan, points)


def paint_wireframe(
    canvas: np.ndarray, points: np.ndarray, is_front_facing: np.ndarray, color: Color, thickness: int
) -> None:
    """Paint the edges of the triangles in the mask `is_front_facing`, between the (478, 2) `points`."""
    if not is_front_facing.any():
        return
    edges, edge_indices = _get_edges()
    is_drawn = np.zeros(len(edges), bool)
    is_drawn[edge_indices[is_front_facing]] = True
    size = canvas.shape[1::-1]
    left, top = (np.fmin.reduce(points) - thickness - 1).clip(0, size).astype(int)
    right, bottom = (np.fmax.reduce(points) + thickness + 2).clip(0, size).astype(int)
    region = canvas[top:bottom, left:right]
    if region.size:
        overlay = region.copy()
        segments = convert_to_fixed_point(points - (left, top))[edges[is_drawn]]
        cv2.polylines(overlay, list(segments), False, color, thickness, cv2.LINE_AA, FRACTION_BITS)
        region[:] = cv2.addWeighted(overlay, _OPACITY, region, 1 - _OPACITY, 0)


@cache
def _get_edges() -> tuple[np.ndarray, np.ndarray]:
    """Return the (E, 2) distinct edges and each triangle's three indices into them."""
    triangles = load_canonical_face().triangles
    pairs = np.sort(triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2))
    edges, indices = np.unique(pairs, axis=0, return_inverse=True)
    return edges, indices.reshape(-1, 3)

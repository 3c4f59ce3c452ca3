"""Measurements of a face's points: openness, scale, gaze and alignment matrices.

Points are looked up by name, so these work for any scheme that uses the built-in names.
"""

import math
from functools import cache
from itertools import pairwise

import numpy as np

from ..utils.errors import FacekpError, make_unknown_name_error
from .head_pose import load_regressor, match_template_points
from .named_points import get_named_indices, locate_named_points
from .schemes import Scheme
from .shapes import convert_to_complex, fit_similarity

DEFAULT_MARGIN = 0.2

# Lengths are millimetres on the mean face.
_FACE_CENTER, _FACE_HEIGHT = 20j, 149  # from above the brows to the chin
_EYEBALL_RADIUS = 11  # from the centre of rotation to the pupil
# The pupil of an eye that looks straight ahead, relative to the midpoint of the eye's corners.
_RESTING_PUPIL_OFFSETS = np.array([[-1.0, -1.8, -3.0], [1.0, -1.8, -3.0]])
# The lids cover the iris, so its point moves less vertically than the eye turns. With this gain, nodding
# heads that look at the camera read a pitch near 0.
_VERTICAL_GAIN = 1.5
_MAX_EYE_ROTATION_SINE = math.sin(math.radians(50))

_CORNER_NAMES = {
    "right_eye": ("right_eye_outer_corner", "right_eye_inner_corner"),
    "left_eye": ("left_eye_inner_corner", "left_eye_outer_corner"),
    "inner_mouth": ("inner_mouth_right_corner", "inner_mouth_left_corner"),
}
# InsightFace's positions in a crop of 112 pixels. An eye is the mean of its region, where there is one.
_ARCFACE_POINTS = {
    "right_eye": (38.2946, 51.6963),
    "left_eye": (73.5318, 51.5014),
    "nose_tip": (56.0252, 71.7366),
    "mouth_right_corner": (41.5493, 92.3655),
    "mouth_left_corner": (70.7299, 92.2041),
}


def compute_openness(points: np.ndarray, scheme: Scheme, parts: tuple[str, ...]) -> np.ndarray:
    """Compute height over width of the ellipse that has the corners and the area of a contour.

    Args:
        points: (N, K, 2) points.
        scheme: Their scheme.
        parts: Any of "right_eye", "left_eye" and "inner_mouth".

    Returns:
        (N, len(parts)) ratios; NaN where the corners coincide.
    """
    triangles, starts, corners = _get_triangle_fans(scheme, parts)
    plane = convert_to_complex(points)
    origins = plane[:, triangles[0]]
    areas = ((plane[:, triangles[1]] - origins).conj() * (plane[:, triangles[2]] - origins)).imag
    widths = abs(plane[:, corners[0]] - plane[:, corners[1]])
    widths[widths == 0] = np.nan
    return abs(np.add.reduceat(areas, starts, axis=1)) / (math.pi / 2 * widths * widths)


def estimate_face_scales(points: np.ndarray, scheme: Scheme, rotations: np.ndarray) -> np.ndarray:
    """Return (N,) pixels per millimetre of the mean face, which do not change as a head turns."""
    indices, template = _get_inner_template(scheme)
    factors, _ = fit_similarity(template @ rotations[:, :2].transpose(0, 2, 1), points[:, indices])
    return abs(factors)


def estimate_gaze(
    points: np.ndarray, scheme: Scheme, rotations: np.ndarray, visibility: np.ndarray
) -> np.ndarray:
    """Estimate the gaze direction from each pupil's position on an eyeball of average size.

    Args:
        points: (N, K, 2) points.
        scheme: Their scheme, with eye corners and iris or pupil centres.
        rotations: (N, 3, 3) head rotations.
        visibility: (N, K) from 0 to 1, which weights the two eyes.

    Returns:
        (N, 2) degrees of yaw (towards the image's right) and pitch (up) from the line to the camera.
    """
    indices = _find_eye_indices(scheme)
    eyes, forward = points[:, indices], -rotations[:, :, 2]
    scales = estimate_face_scales(points, scheme, rotations)[:, None, None]
    offsets = (eyes[:, :, 0] - (eyes[:, :, 1] + eyes[:, :, 2]) / 2) / np.where(scales > 0, scales, np.nan)
    shifts = (offsets - _RESTING_PUPIL_OFFSETS @ rotations[:, :2].transpose(0, 2, 1)) / _EYEBALL_RADIUS
    # The far eye of a turned head is foreshortened or hidden.
    frontality = (0.6 + rotations[:, 2, :1] * (1, -1)).clip(0.01)
    weights = (visibility[:, indices[:, 0]] + 1e-3) * frontality
    shift = (shifts * weights[..., None]).sum(axis=1) / weights.sum(axis=1, keepdims=True)
    vertical = rotations[:, :2, 1]
    shift += (_VERTICAL_GAIN - 1) * (shift * vertical).sum(axis=1, keepdims=True) * vertical
    shift *= _MAX_EYE_ROTATION_SINE / np.maximum(np.hypot(*shift.T), _MAX_EYE_ROTATION_SINE)[:, None]
    right, down = (forward[:, :2] + shift).T
    towards_camera = np.sqrt((1 - right**2 - down**2).clip(0))
    yaw, pitch = np.arctan2(right, towards_camera), np.arctan2(-down, np.hypot(right, towards_camera))
    return np.degrees(np.array([yaw, pitch]).T)


def compute_alignment_matrices(
    points: np.ndarray, scheme: Scheme, size: int, margin: float = DEFAULT_MARGIN, template: str | None = None
) -> np.ndarray:
    """Fit each face to a frontal template. `Faces.get_alignment_matrices` documents the arguments."""
    if size < 1 or margin <= -0.5:
        raise FacekpError(f"size must be at least 1 and margin above -0.5, got {size} and {margin}")
    if template not in (None, "arcface"):
        raise make_unknown_name_error("template", template, ["arcface"])
    if template and margin != DEFAULT_MARGIN:
        raise FacekpError(f"template '{template}' fixes the crop: omit margin ({margin})")
    factors, offsets = (
        _fit_arcface(points, scheme, size) if template else _fit_mean_face(points, scheme, size, margin)
    )
    columns = np.array([factors, 1j * factors, offsets]).T
    return np.stack([columns.real, columns.imag], axis=1)


def _fit_mean_face(
    points: np.ndarray, scheme: Scheme, size: int, margin: float
) -> tuple[np.ndarray, np.ndarray]:
    indices, template = _get_inner_template(scheme)
    if len(indices) < 2:
        raise FacekpError(
            f"scheme '{scheme.name}' names too few points for alignment: name the eyes, nose tip and mouth "
            "corners as the built-in schemes do (left_eye_center, nose_tip, mouth_left_corner and so on)"
        )
    # Fitted from the template to the face, which keeps the scale on a turned head, and then inverted.
    factors, offsets = fit_similarity(template[:, :2], points[:, indices])
    with np.errstate(invalid="ignore"):
        inverse = size / (_FACE_HEIGHT * (1 + 2 * margin)) / np.where(abs(factors) > 1e-6, factors, np.nan)
    return inverse, (size - 1) / 2 * (1 + 1j) - inverse * (offsets + factors * _FACE_CENTER)


def _fit_arcface(points: np.ndarray, scheme: Scheme, size: int) -> tuple[np.ndarray, np.ndarray]:
    known_names = get_named_indices(scheme)
    names = [
        name if name in known_names or "eye" not in name else f"{name}_center" for name in _ARCFACE_POINTS
    ]
    source = locate_named_points(points, scheme, names)
    template = np.array(list(_ARCFACE_POINTS.values())) * size / 112
    return fit_similarity(source, np.where(np.isfinite(source), template, np.nan))


@cache
def _get_inner_template(scheme: Scheme) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and mean positions of the points of brows, eyes, nose and upper lip."""
    indices, template_indices = match_template_points(scheme)
    is_inner = (template_indices >= 17) & (template_indices < 55) | (template_indices >= 68)
    return indices[is_inner], load_regressor()["mean_shape"][template_indices[is_inner]].astype(float)


@cache
def _get_triangle_fans(scheme: Scheme, parts: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (3, T) triangles that cover the parts, each part's first triangle, and (2, P) corners."""
    contours, corners = zip(*(find_contour(scheme, part) for part in parts), strict=True)
    fans = [[(contour[0], *edge) for edge in pairwise(contour[1:])] for contour in contours]
    return np.concatenate(fans).T, np.cumsum([0, *map(len, fans[:-1])]), np.array(corners).T


def find_contour(scheme: Scheme, part: str) -> tuple[tuple[int, ...], list[int]]:
    """Return the indices of the closed contour of `part`, and of its two corners."""
    corners = [index for index, name in enumerate(scheme.names) if name in _CORNER_NAMES[part]]
    for contour in scheme.contours:
        if len(corners) == 2 and set(corners) < set(contour) and contour[0] == contour[-1]:
            return contour, corners
    raise FacekpError(
        f"scheme '{scheme.name}' has no closed contour through {' and '.join(_CORNER_NAMES[part])}, "
        "which openness needs: use a model with 68, 98 or 478 points"
    )


@cache
def _find_eye_indices(scheme: Scheme) -> np.ndarray:
    """Return (2, 3) indices: the pupil and the two corners, of the right and the left eye."""
    # Without eye contours, as in the 15-point scheme, an eye's centre is not its pupil.
    kind = "iris" if "left_iris_center" in scheme.names else "eye"
    names = [(f"{side}_{kind}_center", *_CORNER_NAMES[f"{side}_eye"]) for side in ("right", "left")]
    if not set(names[0] + names[1]) <= set(scheme.names) or len(scheme.regions.get("left_eye", ())) < 6:
        raise FacekpError(
            f"scheme '{scheme.name}' has no pupils or irises, which gaze needs: "
            'use Predictor("mesh") or Predictor(scheme=98)'
        )
    return np.array([[scheme.names.index(name) for name in eye] for eye in names])

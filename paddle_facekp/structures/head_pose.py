"""Head rotation from points, in the axes of the canonical face.

Points with depth get a weighted rigid fit. 2D points go through a small regressor that
tools/train_pose_regressor.py trains on projections of a deformable head model, because a rigid fit cannot
follow the jaw points, which slide along the face's outline as the head turns.
"""

import cmath
import math
from functools import cache

import numpy as np

from ..utils.errors import FacekpError
from .canonical_face import TEMPLATE_DIRECTORY, load_canonical_face
from .named_points import match_points
from .schemes import Scheme, get_scheme
from .shapes import convert_to_complex, fit_similarity

# Yaw, pitch and roll are singular at 90 degrees from the camera axis, so estimates stop short of it.
MAX_SWING = math.radians(85)
# A point counts fully from the second fraction of its face's highest visibility, and not up to the first.
_VISIBILITY_RAMP = 0.1, 0.5
_MIN_POINT_COUNT = 5


def estimate_head_rotations(
    points: np.ndarray,
    scheme: Scheme,
    visibility: np.ndarray | None = None,
    depth: np.ndarray | None = None,
) -> np.ndarray:
    """Estimate each head's rotation relative to the line from the camera to the face.

    Args:
        points: (N, K, 2) points; NaN marks a missing one.
        scheme: Their scheme.
        visibility: (N, K) from 0 to 1. Without `depth`, points of low visibility are ignored.
        depth: (N, K) in the units of `points`; used if `scheme` is the mesh or one of its subsets.

    Returns:
        (N, 3, 3) rotations from head axes to image axes (x right, y down, z away from the camera);
        NaN for a face whose points are degenerate.

    Raises:
        FacekpError: `scheme` names too few points.
    """
    if depth is not None and (reference := _get_rigid_reference(scheme)) is not None:
        indices, weighted_vertices = reference
        points_3d = np.concatenate([points[:, indices], depth[:, indices, None]], axis=2, dtype=float)
        return _fit_rigid_rotations(points_3d, weighted_vertices)
    indices, mean_shape, layers = _get_scheme_regressor(scheme)
    weights = np.ones((len(points), len(indices)))
    if visibility is not None:
        # The offset gives all points of a face with no visible point the full weight.
        relative = visibility[:, indices] + 1e-6
        weights = np.interp(relative / relative.max(axis=1, keepdims=True), _VISIBILITY_RAMP, (0, 1))
    hidden, rolls = compute_regressor_features(points[:, indices], weights, mean_shape)
    # The first layer outputs two rows a face: for it and for its mirror image, whose mean is symmetric.
    for weight, bias in layers[:-1]:
        hidden = np.maximum((hidden @ weight).reshape(-1, len(bias)) + bias, 0)
    outputs = (hidden @ layers[-1][0] + layers[-1][1]).reshape(-1, 6)
    rotations = []
    for (right, down, twist, *mirrored), roll in zip(outputs.tolist(), rolls.tolist(), strict=True):
        swing = complex(right - mirrored[0], down + mirrored[1]) / 2
        swing *= MAX_SWING / max(abs(swing), MAX_SWING)
        rotations.append(compose_rotation(swing, roll + (twist - mirrored[2]) / 2))
    return np.array(rotations).reshape(-1, 3, 3)


def convert_rotations_to_angles(rotations: np.ndarray) -> np.ndarray:
    """Return (N, 3) yaw, pitch and roll in degrees. Roll is applied last: it is the slope of the eye line."""
    yaw = np.arcsin(rotations[:, 2, 0].clip(-1, 1))
    pitch = np.arctan2(-rotations[:, 2, 1], rotations[:, 2, 2])
    roll = np.arctan2(rotations[:, 1, 0], rotations[:, 0, 0])
    return np.degrees(np.array([yaw, pitch, roll]).T)


def compose_rotation(swing: complex, twist: float) -> list[float]:
    """Build a rotation from a swing away from the camera axis, followed by a twist about it.

    Args:
        swing: Radians; the real part turns the face to the image's right, and the imaginary part down.
        twist: Clockwise radians.

    Returns:
        The nine entries of the matrix, row by row; NaN if an argument is.
    """
    if math.isnan(twist) or cmath.isnan(swing):
        return [math.nan] * 9
    angle, direction, turn = abs(swing), cmath.rect(1, cmath.phase(swing)), cmath.rect(1, twist)
    tilt, contraction = math.sin(angle) * direction, (math.cos(angle) - 1) * direction
    # Each column's x and y as one complex number, which the twist multiplies.
    x, y, z = (
        (1 + contraction * direction.real) * turn,
        (1j + contraction * direction.imag) * turn,
        -tilt * turn,
    )
    return [x.real, y.real, z.real, x.imag, y.imag, z.imag, tilt.real, tilt.imag, math.cos(angle)]


def compute_regressor_features(
    points: np.ndarray, weights: np.ndarray, mean_shape: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Remove position, scale and roll from the regressor's points.

    Args:
        points: (N, M, 2) points; NaN marks a missing one.
        weights: (N, M) from 0 to 1.
        mean_shape: (M, 2) the same points of the mean face, in millimetres.

    Returns:
        (N, 3 M) weighted x and y offsets from the mean face and the weights, and the (N,) roll that was
        removed, in radians. The roll is NaN for a degenerate face.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        factors, offsets = fit_similarity(mean_shape, points)
        aligned = (convert_to_complex(points) - offsets[:, None]) / factors[:, None]
        is_known = np.isfinite(aligned)
        weights = weights * is_known
        residuals = np.where(is_known, aligned - convert_to_complex(mean_shape), 0) * (weights / 15)
    features = np.concatenate([residuals.real, residuals.imag, weights], axis=1, dtype=np.float32)
    is_valid = (is_known.sum(axis=1) >= _MIN_POINT_COUNT) & (abs(factors) > 1e-6)
    return features, np.where(is_valid, np.arctan2(factors.imag, factors.real), np.nan)


@cache
def get_regressor_scheme() -> Scheme:
    """Return the regressor's input points: the 68, then the eye centres for schemes without eye contours."""
    base = get_scheme(68)
    return Scheme(
        "pose", (*base.names, "right_eye_center", "left_eye_center"), (*(base.mirror or ()), 69, 68)
    )


@cache
def load_regressor() -> dict[str, np.ndarray]:
    """Return `mean_shape` and each layer's `weight_i` and `bias_i`. The arrays are shared."""
    with np.load(TEMPLATE_DIRECTORY / "pose_regressor.npz") as arrays:
        return {name: array.astype(np.float32) for name, array in arrays.items()}


def _fit_rigid_rotations(points_3d: np.ndarray, weighted_vertices: np.ndarray) -> np.ndarray:
    """Solve the weighted orthogonal Procrustes problem for each face of the (N, M, 3) `points_3d`."""
    with np.errstate(invalid="ignore"):
        covariances = (points_3d - points_3d[:, :1]).transpose(0, 2, 1) @ weighted_vertices
    covariances[~np.isfinite(covariances).all(axis=(1, 2))] = 0
    left, singular_values, right = np.linalg.svd(covariances)
    left[:, :, 2] *= np.sign(np.linalg.det(left @ right))[:, None]
    rotations = left @ right
    rotations[singular_values[:, 1] <= 1e-6 * singular_values[:, 0]] = np.nan
    return rotations


@cache
def _get_rigid_reference(scheme: Scheme) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the indices of the points to fit and their centred, weighted canonical vertices."""
    matches = {index: source[0] for index, source in match_points(get_scheme(478), scheme).items()}
    if len(matches) < 68 or scheme.is_numbered:
        return None
    canonical, mesh_indices = load_canonical_face(), list(matches.values())
    weights = canonical.weights[mesh_indices]
    if len(matches) < len(canonical.vertices):
        # A subset has few of the weighted vertices, so it uses all of its points but the lips.
        weights = 1.0 - np.isin(mesh_indices, get_scheme(478).regions["mouth"])
    vertices = canonical.vertices[mesh_indices]
    weighted = (vertices - np.average(vertices, axis=0, weights=weights)) * weights[:, None]
    return np.array(list(matches))[weights > 0], weighted[weights > 0]


@cache
def match_template_points(scheme: Scheme) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the points that `scheme` shares with the regressor: in `scheme`, and in it."""
    if scheme.is_numbered:  # an equal point count does not imply an equal order
        return np.empty(0, int), np.empty(0, int)
    matches = {
        index: rows[0] for index, rows in match_points(scheme, get_scheme(68)).items() if len(rows) == 1
    }
    if len(matches) < 68:
        for index, rows in match_points(scheme, get_regressor_scheme()).items():
            if index >= 68 and len(rows) == 1:
                matches[index] = rows[0]
    return np.array(list(matches.values()), int), np.array(list(matches), int)


@cache
def _get_scheme_regressor(
    scheme: Scheme,
) -> tuple[np.ndarray, np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """Return the indices of the points in use, their mean shape, and each layer's weight and bias."""
    regressor, (indices, input_indices) = load_regressor(), match_template_points(scheme)
    shape = regressor["mean_shape"][input_indices].astype(float)
    if len(shape) < _MIN_POINT_COUNT or np.linalg.matrix_rank(shape - shape.mean(axis=0), tol=5) < 3:
        raise FacekpError(
            f"scheme '{scheme.name}' names too few points for head pose: name the eyes, nose tip and mouth "
            "corners as the built-in schemes do (left_eye_center, nose_tip, mouth_left_corner and so on)"
        )
    layers = [(regressor[f"weight_{index}"], regressor[f"bias_{index}"]) for index in range(4)]
    # Absent points have zero features, so their rows are dropped. Mirroring permutes rows and negates x.
    mirror = np.array(get_regressor_scheme().mirror)
    weight = layers[0][0].reshape(3, len(mirror), -1)
    mirrored = weight[:, mirror] * np.array([-1, 1, 1], np.float32)[:, None, None]
    both = np.concatenate([weight, mirrored], axis=2)[:, input_indices]
    layers[0] = both.reshape(3 * len(indices), -1), layers[0][1]
    return indices, shape[:, :2].copy(), layers

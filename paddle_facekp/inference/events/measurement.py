"""Eye and mouth openness, corrected for yaw."""

import math
from functools import cache

import numpy as np

from ...structures.face_geometry import compute_openness, find_contour
from ...structures.faces import Faces
from ...structures.schemes import Scheme
from ...utils.errors import FacekpError

_PARTS = "right_eye", "left_eye", "inner_mouth"
_MIN_VISIBILITY = 0.25
_MAX_YAW = math.radians(60)
_MAX_FAR_EYE_YAW = math.radians(25)


def measure_faces(faces: Faces) -> list[tuple[float, float]]:
    """Return each face's eye and mouth openness as if it were frontal; NaN where it is not measurable."""
    contours = get_measured_contours(faces.scheme)
    openness = compute_openness(faces.points, faces.scheme, _PARTS[: len(contours)])
    visibility = faces.visibility
    for column, contour in enumerate(contours):
        openness[visibility[:, contour].sum(axis=1) < _MIN_VISIBILITY * len(contour), column] = np.nan
    try:
        yaws = np.radians(faces.pose[:, 0]).tolist()
    except FacekpError:  # a custom scheme with eye contours alone
        yaws = [0.0] * len(faces)
    measurements = []
    for (right_eye, left_eye, *mouth), yaw in zip(openness.tolist(), yaws, strict=True):
        eyes = [right_eye] * (yaw > -_MAX_FAR_EYE_YAW) + [left_eye] * (yaw < _MAX_FAR_EYE_YAW)
        # The more open eye counts, so that a wink is no closure.
        eye = max(filter(math.isfinite, eyes), default=math.nan)
        foreshortening = math.cos(yaw) if abs(yaw) <= _MAX_YAW else math.nan
        measurements.append((eye * foreshortening, mouth[0] * foreshortening if mouth else math.nan))
    return measurements


@cache
def get_measured_contours(scheme: Scheme) -> list[np.ndarray]:
    """Return the point indices of both eyes, and of the inner mouth if `scheme` has it."""
    contours = []
    for part in _PARTS:
        try:
            contours.append(np.array(find_contour(scheme, part)[0][:-1]))
        except FacekpError:
            if part != "inner_mouth":
                raise FacekpError(
                    f"scheme '{scheme.name}' has no eye contours, which events need: "
                    "use a model with 68, 98 or 478 points"
                ) from None
    return contours

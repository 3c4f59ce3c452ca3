"""Blurring of predicted faces."""

from typing import TYPE_CHECKING

import numpy as np

from ..images import ImageLike, read_image
from ..structures.blur_regions import blur_convex_hull, blur_regions
from ..structures.schemes import Scheme

if TYPE_CHECKING:
    from ..structures.faces import Faces


def blur_faces(image: ImageLike, faces: "Faces", in_place: bool = False) -> np.ndarray:
    """Blur faces inside their outlines, foreheads included.

    Args:
        image: the image that `faces` were predicted on.
        faces: given a whole result of a Predictor, `image` is also searched as by an Anonymizer, for faces
            too small or uncertain for keypoints. Given a selection such as `faces[1:]`, only it is blurred.
        in_place: modify `image`, if it is an RGB uint8 array, instead of a copy.

    Returns:
        The blurred RGB image.
    """
    canvas = read_image(image) if in_place else read_image(image).copy()
    if faces.region_finder is not None:
        blur_regions(canvas, faces.region_finder(canvas), in_place=True)
    for points in faces.points.astype(float):
        is_finite = np.isfinite(points).all(axis=1)
        if is_finite.all():
            blur_convex_hull(canvas, _add_margin(_compute_outline(points, faces.scheme)))
        elif is_finite.any():
            blur_convex_hull(canvas, _compute_enclosing_circle(points[is_finite]))
    return canvas


def _compute_outline(points: np.ndarray, scheme: Scheme) -> np.ndarray:
    """Return points whose convex hull contains the whole face."""
    if "face_oval" in scheme.regions:
        return points
    if "jaw" not in scheme.regions:
        return _compute_enclosing_circle(points)
    jaw = points[list(scheme.regions["jaw"])]
    direction = (jaw[-1] - jaw[0]) / max(1e-6, float(np.linalg.norm(jaw[-1] - jaw[0])))
    normal = np.array([-direction[1], direction[0]])
    # The forehead has no points: reflect the jaw over the line between its ends, at 65% of its depth.
    forehead = jaw - 1.65 * np.outer((jaw - jaw[0]) @ normal, normal)
    return np.concatenate([points, forehead])


def _add_margin(outline: np.ndarray) -> np.ndarray:
    """Move each point outwards by 4% and one pixel, for the error of the prediction."""
    offsets = outline - outline.mean(axis=0)
    return outline + 0.04 * offsets + np.sign(offsets)


def _compute_enclosing_circle(points: np.ndarray) -> np.ndarray:
    """Return a circle around a face of which `points` span only the middle."""
    centre = points.mean(axis=0)
    radius = max(4.0, 2 * np.linalg.norm(points - centre, axis=1).max())
    angles = np.linspace(0, 2 * np.pi, 32)
    return centre + radius * np.stack([np.cos(angles), np.sin(angles)], axis=1)

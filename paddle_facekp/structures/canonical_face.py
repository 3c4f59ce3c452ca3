"""The canonical 3D face of the 478-point scheme. Its source and licence are in templates/NOTICE."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"


class CanonicalFace(NamedTuple):
    """A neutral adult face in millimetres: x to the image's right, y down, z away from the camera."""

    vertices: np.ndarray  # (478, 3)
    triangles: np.ndarray  # (898, 3) vertex indices; the irises are in no triangle
    weights: np.ndarray  # (478,) of the rigid fit; 0 for vertices that move with expressions


@cache
def load_canonical_face() -> CanonicalFace:
    """Return the canonical face. The arrays are shared: do not modify them."""
    with np.load(TEMPLATE_DIRECTORY / "canonical_face.npz") as arrays:
        return CanonicalFace(
            arrays["vertices"].astype(float), arrays["triangles"].astype(int), arrays["weights"].astype(float)
        )

import numpy as np
import pytest

from paddle_facekp import Faces
from paddle_facekp.structures.boxes import compute_tight_boxes
from paddle_facekp.structures.schemes import get_scheme
from paddle_facekp.viz.scheme_map import get_schematic_points


@pytest.fixture
def make_faces():
    """Schematic faces whose eyes are `size` times 100 pixels apart, one around each centre."""

    def make(*centres, size=0.5, scheme=68):
        scheme = get_scheme(scheme)
        points = size * get_schematic_points(scheme) + np.reshape(centres, (-1, 1, 2))
        return Faces(
            points, np.ones(points.shape[:2]), compute_tight_boxes(points), np.ones(len(points)), scheme
        )

    return make


@pytest.fixture
def grey():
    return np.full((320, 320, 3), 128, np.uint8)

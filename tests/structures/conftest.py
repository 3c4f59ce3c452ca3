import cv2
import numpy as np
import pytest

from paddle_facekp import Faces
from paddle_facekp.structures.boxes import compute_tight_boxes
from paddle_facekp.structures.canonical_face import load_canonical_face
from paddle_facekp.structures.head_pose import get_regressor_scheme, load_regressor
from paddle_facekp.structures.named_points import convert_points
from paddle_facekp.structures.schemes import get_scheme


@pytest.fixture(scope="session")
def project_head():
    """Project the canonical face (478 points, with depth) or the mean face (other schemes) at a pose."""

    def project(scheme, yaw=0, pitch=0, roll=0, scale=1, vertices=None):
        scheme = get_scheme(scheme)
        if vertices is None and len(scheme) == 478:
            vertices = load_canonical_face().vertices
        elif vertices is None:
            vertices = convert_points(load_regressor()["mean_shape"][None], get_regressor_scheme(), scheme)[0]
        x, y, z = (cv2.Rodrigues(axis)[0] for axis in np.diag(np.radians([-pitch, -yaw, roll])))
        rotated = (scale * vertices @ (z @ y @ x).T + (300, 200, 0))[None]
        points, depth = rotated[..., :2], rotated[..., 2] if len(scheme) == 478 else None
        return Faces(
            points, np.ones(points.shape[:2]), compute_tight_boxes(points), np.ones(1), scheme, depth=depth
        )

    return project

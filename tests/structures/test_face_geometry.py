from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.transform import estimate_transform

from paddle_facekp import FacekpError, Faces
from paddle_facekp.structures.affine import transform_points
from paddle_facekp.structures.canonical_face import load_canonical_face
from paddle_facekp.structures.face_geometry import compute_openness, estimate_face_scales
from paddle_facekp.structures.named_points import convert_points
from paddle_facekp.structures.schemes import get_scheme, make_numbered_scheme

ARCFACE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.sampled_from([5, 68, 478]), st.floats(-180, 180), st.floats(0.1, 20))
def test_alignment_removes_roll_and_scale(project_head, scheme, roll, scale):
    upright, rolled = (
        transform_points(faces.points[0], faces.get_alignment_matrices()[0])
        for faces in (project_head(scheme), project_head(scheme, roll=roll, scale=scale))
    )
    assert rolled == pytest.approx(upright, abs=0.01)
    assert upright[:, 0].mean() == pytest.approx(55.5, abs=0.01)


@pytest.mark.parametrize("size", [112, 224])
def test_arcface_matrices_are_the_least_squares_fit_to_its_template(project_head, size):
    faces = project_head(5, 25, 10, 140, 2)
    expected = estimate_transform("similarity", faces.points[0].astype(float), ARCFACE * size / 112).params[
        :2
    ]
    assert faces.get_alignment_matrices(size, template="arcface")[0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("scheme", [15, 68, 478])
def test_arcface_crops_have_the_eyes_and_mouth_on_the_template(project_head, portrait, scheme):
    faces = replace(project_head(scheme, roll=30, scale=0.7), image=portrait)
    matrix = faces.get_alignment_matrices(template="arcface")[0]
    five_points = convert_points(faces.points, faces.scheme, get_scheme(5))[0]
    assert transform_points(five_points, matrix) == pytest.approx(ARCFACE, abs=4)
    assert (faces.aligned(template="arcface")[0] == cv2.warpAffine(portrait, matrix, (112, 112))).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"template": "ArcFace"}, "did you mean 'arcface'"),
        ({"template": "arcface", "margin": 0.5}, "omit margin"),
        ({"size": 0}, "size must be"),
    ],
)
def test_invalid_alignment_arguments_are_refused(project_head, arguments, message):
    with pytest.raises(FacekpError, match=message):
        project_head(5).get_alignment_matrices(**arguments)


@pytest.mark.parametrize("yaw", [0, 40, 70])
def test_the_scale_does_not_change_as_the_head_turns(project_head, yaw):
    faces = project_head(68, yaw, scale=3)
    assert estimate_face_scales(faces.points, faces.scheme, faces.rotations)[0] == pytest.approx(3, rel=0.04)


@pytest.mark.parametrize(("count", "tolerance"), [(68, 0.18), (98, 0.11), (478, 0.03)])
@pytest.mark.parametrize("part", ["right_eye", "left_eye", "inner_mouth"])
@pytest.mark.parametrize("height", [0, 0.3, 1.2])
def test_openness_is_height_over_width(count, tolerance, part, height):
    scheme, points = get_scheme(count), np.zeros((1, count, 2))
    contour = [index for index in scheme.regions[part] if not scheme.names[index].endswith("center")]
    angles = np.linspace(0, 2 * np.pi, len(contour), endpoint=False)
    points[0, contour] = np.c_[-np.cos(angles), -height * np.sin(angles)] @ [[16, 12], [-12, 16]] + 100
    assert compute_openness(points, scheme, (part,))[0, 0] == pytest.approx(height, rel=tolerance, abs=1e-9)


def rotate_eyes(yaw, pitch):
    """Return the canonical vertices with both irises turned on eyeballs of 11 mm, less so vertically."""
    vertices, yaw, pitch = load_canonical_face().vertices.copy(), np.radians(yaw), np.radians(pitch)
    vertices[468:] += 11 * np.array(
        [np.sin(yaw) * np.cos(pitch), -np.sin(pitch) / 1.5, 1 - np.cos(yaw) * np.cos(pitch)]
    )
    return vertices


@pytest.mark.parametrize(
    ("head", "eyes", "expected"),
    [
        ((0, 0, 0), (20, 0), (20, 0)),
        ((0, 0, 0), (0, -15), (0, -15)),
        ((30, 0, 0), (0, 0), (30, 0)),
        ((0, 20, 0), (0, 0), (0, 20)),
        ((-30, 0, 0), (30, 0), (0, 0)),  # a turned head that looks at the camera
        ((0, 0, 90), (20, 0), (0, -20)),
        ((0, 0, 180), (20, 0), (-20, 0)),
    ],
)
def test_gaze_adds_the_rotation_of_the_eyes_to_the_heads(project_head, head, eyes, expected):
    assert project_head(478, *head, vertices=rotate_eyes(*eyes)).gaze[0] == pytest.approx(expected, abs=3)


def test_gaze_follows_the_pupils_of_98_points_and_ignores_a_covered_eye(project_head):
    head = project_head(68)
    points = convert_points(head.points, head.scheme, get_scheme(98), partial=True)
    faces = Faces(points, np.ones((1, 98)), head.boxes, head.scores, get_scheme(98))
    faces.points[0, 96:] += (0, -1.8)
    assert faces.gaze[0] == pytest.approx((0, 0), abs=4)
    faces.points[0, 96:] += [(4, -4), (-9, 9)]
    faces.confidence[0, 97] = 0
    assert (faces.gaze[0] > 15).all()


def test_a_scheme_without_the_points_names_what_it_needs(project_head):
    with pytest.raises(FacekpError, match="68, 98 or 478"):
        _ = project_head(15).eye_openness
    with pytest.raises(FacekpError, match="nose_tip"):
        Faces.empty(make_numbered_scheme(29)).get_alignment_matrices()
    for scheme in (5, 15, 68):
        with pytest.raises(FacekpError, match="no pupils or irises"):
            _ = project_head(scheme).gaze


def test_the_mesh_scheme_agrees_with_the_canonical_face():
    scheme, vertices = get_scheme(478), load_canonical_face().vertices
    assert vertices[list(scheme.mirror)] * (-1, 1, 1) == pytest.approx(vertices, abs=1e-3)
    for name, indices in scheme.regions.items():
        side = {"right": -1, "left": 1}.get(name.split("_")[0], 0)
        assert np.sign(vertices[list(indices), 0].mean().round()) == side, name
    assert scheme.normalizer == (33, 263)

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddle_facekp import FacekpError, Faces
from paddle_facekp.data.readers import read_annotations
from paddle_facekp.structures.canonical_face import load_canonical_face
from paddle_facekp.structures.head_pose import convert_rotations_to_angles, estimate_head_rotations
from paddle_facekp.structures.named_points import convert_points
from paddle_facekp.structures.schemes import Scheme, get_scheme, make_numbered_scheme

seeded = settings(derandomize=True, max_examples=40, deadline=None)
rolls, scales = st.floats(-170, 170), st.floats(0.1, 20)


def estimate_angles(points, scheme):
    return convert_rotations_to_angles(estimate_head_rotations(points, get_scheme(scheme)))


@seeded
@given(st.floats(-85, 85), st.floats(-60, 60), rolls, scales)
def test_the_rigid_fit_recovers_the_pose_of_a_mesh(project_head, yaw, pitch, roll, scale):
    mesh = project_head(478, yaw, pitch, roll, scale)
    assert mesh.pose[0] == pytest.approx((yaw, pitch, roll), abs=0.1)
    subset = list(mesh.scheme.subsets["68"])
    points, depth = mesh.points[:, subset], mesh.depth[:, subset]
    faces = Faces(points, np.ones((1, 68)), mesh.boxes, mesh.scores, get_scheme(68), depth=depth)
    assert faces.pose[0] == pytest.approx((yaw, pitch, roll), abs=0.1)


def test_moving_the_lips_does_not_change_the_pose_of_a_mesh(project_head):
    vertices = load_canonical_face().vertices.copy()
    vertices[list(get_scheme(478).regions["mouth"]), 1] += 20
    assert project_head(478, 30, vertices=vertices).pose[0] == pytest.approx((30, 0, 0), abs=0.01)


@seeded
@given(st.sampled_from([5, 15, 68]), st.floats(-50, 50), st.floats(-20, 20), rolls, scales)
def test_the_regressor_recovers_the_pose_of_2d_points(project_head, scheme, yaw, pitch, roll, scale):
    assert project_head(scheme, yaw, pitch, roll, scale).pose[0] == pytest.approx((yaw, pitch, roll), abs=6)


@pytest.mark.parametrize("scheme", [5, 15, 68])
@pytest.mark.parametrize("yaw", [-75, 45, 60])
def test_large_turns_are_not_underestimated(project_head, scheme, yaw):
    assert project_head(scheme, yaw).pose[0, 0] == pytest.approx(yaw, abs=5)


@pytest.mark.parametrize("yaw", [88, 95, -100])
def test_a_full_profile_does_not_flip_pitch_and_roll(project_head, yaw):
    angles = project_head(68, yaw).pose[0]
    assert angles[0] * np.sign(yaw) > 75 and abs(angles[1:]).max() < 30


def test_a_mirrored_face_has_exactly_the_mirrored_pose(project_head):
    faces = project_head(68, 35, 10, 20)
    points = faces.points + np.random.default_rng(0).normal(0, 2, faces.points.shape)
    mirrored = points[:, list(faces.scheme.mirror)] * (-1, 1)
    assert estimate_angles(mirrored, 68) * (-1, 1, -1) == pytest.approx(estimate_angles(points, 68), abs=0.01)


def test_signs_follow_the_image(project_head):
    faces = project_head(5)
    faces.points[0, 2] += (10, -10)  # the nose points to the right and up
    assert (faces.pose[0, :2] > 5).all()


def test_invisible_and_missing_points_are_ignored(project_head):
    faces, visibility = project_head(68, 20), np.full((1, 68), 0.9)
    expected = faces.pose[0]
    faces.points[0, 27:36] += (15, 0)
    visibility[0, 27:36] = 0.02
    assert abs(faces.pose[0] - expected).max() > 5
    assert replace(faces, visibility=visibility).pose[0] == pytest.approx(expected, abs=3)
    faces.points[0, 27:36] = np.nan
    assert faces.pose[0] == pytest.approx(expected, abs=3)


def test_a_face_has_the_same_pose_alone_and_with_others(project_head):
    points = np.concatenate([project_head(68, yaw).points for yaw in (-30, 40)])
    confidence = np.random.default_rng(0).random((2, 68))
    image = np.zeros((260, 400, 3), np.uint8)  # cuts off the chin
    faces = Faces(points, confidence, np.zeros((2, 4)), np.ones(2), get_scheme(68), image=image)
    assert faces[1].pose[0] == pytest.approx(faces.pose[1], abs=0.01)
    assert replace(faces, image=None).pose == pytest.approx(faces.pose)


def test_98_points_and_custom_names_are_matched_to_the_68(project_head):
    faces = project_head(68, 30, 10)
    points = convert_points(faces.points, faces.scheme, get_scheme(98), partial=True)
    assert estimate_angles(points, 98) == pytest.approx(faces.pose, abs=0.01)
    indices = [8, 54, 48, 30, 45, 36]
    custom = Scheme("custom", tuple(faces.scheme.names[index] for index in indices))
    assert estimate_angles(faces.points[:, indices], custom)[0] == pytest.approx((30, 10, 0), abs=6)


@pytest.mark.parametrize("count", [5, 15, 68, 98, 478])
@pytest.mark.parametrize("value", [7, np.nan, np.inf])
def test_degenerate_points_have_no_pose(count, value):
    points = np.full((1, count, 2), value)
    assert np.isnan(estimate_head_rotations(points, get_scheme(count))).all()
    assert np.isnan(estimate_head_rotations(points, get_scheme(count), depth=points[..., 0])).all()


@pytest.mark.parametrize("count", [5, 29, 68, 70])
def test_a_scheme_without_names_has_no_pose(count):
    with pytest.raises(FacekpError, match="nose_tip"):
        estimate_head_rotations(np.zeros((1, count, 2)), make_numbered_scheme(count))


def test_yaw_follows_drivface(real_data):
    table = real_data / "drivface" / "drivPoints.txt"
    labels = read_annotations(table)
    yaw = pd.Series(estimate_angles(labels.points, labels.scheme)[:, 0])
    medians = yaw.groupby(pd.read_csv(table)["ang"]).median()
    assert medians.is_monotonic_increasing
    assert np.abs(medians - medians.index).mean() < 10

from dataclasses import replace

import cv2
import numpy as np
import pytest

from paddle_facekp.viz import blur_faces

NOISE = np.random.default_rng(0).integers(256, size=(320, 320, 3), dtype=np.uint8)


@pytest.mark.parametrize("scheme", [5, 15, 68, 98])
@pytest.mark.parametrize(
    ("centre", "size"), [((160, 130), 0.5), ((5, 5), 0.5), ((160, 130), 0.1), ((160, 99), 4)]
)
def test_no_detail_is_left_from_forehead_to_chin(make_faces, scheme, centre, size):
    forehead = np.add(centre, (0, -80 * size))
    outline = np.vstack([make_faces(centre, size=size).points[0], forehead]).astype(np.int32)
    face = cv2.fillConvexPoly(np.zeros((320, 320), np.uint8), cv2.convexHull(outline), 1) > 0
    blurred = blur_faces(NOISE, make_faces(centre, size=size, scheme=scheme))
    assert abs(blurred[face] - 127.5).max() < 35


def test_the_blur_follows_the_outline_not_the_box(make_faces):
    faces = make_faces((160, 110), size=0.8)
    is_unchanged = (blur_faces(NOISE, faces) == NOISE).all(axis=2)
    left, _, right, bottom = faces.boxes[0].astype(int)
    assert is_unchanged[bottom, left] and is_unchanged[bottom, right] and is_unchanged[:, :40].all()


def test_a_face_outside_the_image_changes_nothing(make_faces):
    assert (blur_faces(NOISE, make_faces((-500, 900))) == NOISE).all()


def test_a_complete_result_also_blurs_the_found_regions_but_a_selection_does_not(make_faces):
    faces = replace(make_faces((80, 80)), region_finder=lambda image: np.array([[250.0, 250, 40, 40]]))
    assert blur_faces(NOISE, faces)[235:265, 235:265].std() < 10
    assert (blur_faces(NOISE, faces[0])[200:] == NOISE[200:]).all()


def test_a_face_with_missing_points_is_blurred(make_faces):
    faces = make_faces((160, 130))
    faces.points[0, :5] = np.nan
    assert blur_faces(NOISE, faces)[120:180, 130:190].std() < 10

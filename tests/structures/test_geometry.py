import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from paddle_facekp.structures.affine import (
    compose_affine,
    flip_affine_matrix,
    get_affine_matrix,
    get_resize_matrix,
    invert_affine,
    transform_points,
    warp_image,
)
from paddle_facekp.structures.boxes import compute_box_iou, compute_overlaps, compute_tight_boxes, match_boxes
from paddle_facekp.structures.shapes import compute_upright_roi, compute_upright_rois

seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)
places, rolls = st.floats(-500, 3000), st.floats(-math.pi, math.pi)
crops = st.builds(get_affine_matrix, places, places, st.floats(4, 4000), st.integers(8, 256), rolls)
points = st.lists(st.tuples(places, places), min_size=1, max_size=5).map(np.array)
boxes = st.lists(st.tuples(*[st.integers(0, 20)] * 2, *[st.integers(1, 20)] * 2), max_size=5).map(
    lambda rows: np.array([(x, y, x + w, y + h) for x, y, w, h in rows], float).reshape(-1, 4)
)


@seeded
@given(crops, points)
def test_inverse_brings_points_back(crop, points):
    there = transform_points(points, crop)
    assert_allclose(transform_points(there, invert_affine(crop)), points, atol=1e-6)


@seeded
@given(crops, crops, points)
def test_composing_equals_one_after_the_other(first, then, points):
    expected = transform_points(transform_points(points, first), then)
    assert_allclose(transform_points(points, compose_affine(first, then)), expected, atol=1e-4)


@seeded
@given(places, places, st.floats(4, 4000), st.integers(8, 256), rolls)
def test_square_crop_shows_the_turned_square_upright(x, y, side, size, roll):
    right = side / 2 * np.array([math.cos(roll), math.sin(roll)])
    down = np.array([-right[1], right[0]])
    corners = np.array([x, y]) + np.array([-right - down, right - down, right + down])
    low, high = -0.5, size - 0.5
    in_crop = transform_points(corners, get_affine_matrix(x, y, side, size, roll))
    assert_allclose(in_crop, [(low, low), (high, low), (high, high)], atol=1e-6)


@seeded
@given(st.floats(200, 300), st.floats(200, 300), st.floats(40, 900), rolls)
def test_a_spot_lands_where_its_point_does_at_any_scale(x, y, side, roll):
    rows, columns = np.mgrid[:501, :503]
    spot = np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * (side / 25) ** 2)).astype(np.float32)
    crop = get_affine_matrix(x + side / 10, y - side / 8, side, 48, roll)
    moments = cv2.moments(warp_image(spot, crop, 48))
    centre = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    assert_allclose(centre, transform_points(np.array([x, y]), crop), atol=0.06)


@pytest.mark.parametrize("side", [130, 333, 700])
def test_shrinking_does_not_alias(side):
    stripes = np.tile(np.array([0, 255], np.uint8), (1000, 500))
    assert_allclose(warp_image(stripes, get_affine_matrix(500, 500, side, 32, 0.3), 32), 128, atol=2)


@seeded
@given(crops)
def test_any_crop_has_its_size_and_is_black_beyond_the_photo(crop):
    cut = warp_image(np.full((61, 83, 3), 200, np.uint8), crop, (24, 16))
    assert cut.shape == (16, 24, 3)
    pixels = np.stack(np.meshgrid(np.arange(24), np.arange(16)), axis=-1)
    in_photo = transform_points(pixels, invert_affine(crop))
    reach = 2 + 2 / math.hypot(*crop[0, :2])
    assert (cut[((in_photo < -reach) | (in_photo > np.add((83, 61), reach))).any(axis=-1)] == 0).all()
    assert (cut[((in_photo > reach) & (in_photo < np.subtract((83, 61), reach))).all(axis=-1)] == 200).all()


def test_resize_crop_agrees_with_opencv():
    image = np.random.default_rng(0).random((20, 30), np.float32)
    ours = warp_image(image, get_resize_matrix(2, 4, left=5, top=3), (50, 68))
    assert_allclose(ours[2:-2, 2:-2], cv2.resize(image[3:, 5:], (50, 68))[2:-2, 2:-2], atol=1e-5)


@seeded
@given(crops, points)
def test_a_mirrored_crop_exchanges_left_and_right(crop, points):
    plain, mirrored = (transform_points(points, one) for one in (crop, flip_affine_matrix(crop, 96)))
    assert_allclose(mirrored, plain * (-1, 1) + (95, 0), atol=1e-6)


def test_tight_boxes_pass_over_missing_points():
    faces = np.array([[[1, 8], [np.nan, np.nan], [5, 2]], [[np.nan, np.nan]] * 3])
    assert_array_equal(compute_tight_boxes(faces), [[1, 2, 5, 8], [np.nan] * 4])


@seeded
@given(boxes, boxes)
def test_overlaps_equal_a_count_of_cells(first, second):
    def cells(box):
        x1, y1, x2, y2 = map(int, box)
        return {(x, y) for x in range(x1, x2) for y in range(y1, y2)}

    pairs = [(cells(a), cells(b)) for a in first for b in second]
    assert_allclose(compute_box_iou(first, second).ravel(), [len(a & b) / len(a | b) for a, b in pairs])
    of_smaller = compute_box_iou(first, second, of_smaller=True).ravel()
    assert_allclose(of_smaller, [len(a & b) / min(len(a), len(b)) for a, b in pairs])


@seeded
@given(boxes, boxes)
def test_matches_are_one_to_one_and_leave_no_good_pair(first, second):
    pairs, overlaps = match_boxes(first, second, 0.1), compute_box_iou(first, second)
    rows, columns = [row for row, _ in pairs], [column for _, column in pairs]
    assert len(set(rows)) == len(set(columns)) == len(pairs)
    assert (overlaps[rows, columns] >= 0.1).all()
    assert (np.delete(np.delete(overlaps, rows, 0), columns, 1) < 0.1).all()


@pytest.mark.parametrize("seed", range(5))
def test_scalar_geometry_agrees_with_the_vectorised_functions(seed):
    rng = np.random.default_rng(seed)
    points, shape = rng.uniform(0, 50, (6, 3, 2)), rng.normal(size=(3, 2))
    assert_allclose(
        [compute_upright_roi(face, shape) for face in points], compute_upright_rois(points, shape)
    )
    boxes = compute_tight_boxes(points)
    overlaps = np.array([[compute_overlaps(first, second) for second in boxes] for first in boxes])
    assert_allclose(overlaps[..., 0], compute_box_iou(boxes, boxes))
    assert_allclose(overlaps[..., 1], compute_box_iou(boxes, boxes, of_smaller=True))

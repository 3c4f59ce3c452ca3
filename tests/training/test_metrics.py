import math

import numpy as np
import pytest

from paddle_facekp import NME, FacekpError
from paddle_facekp.backend import paddle
from paddle_facekp.structures.schemes import get_scheme


def make_faces(count, points=68, eyes=(36, 45)):
    """Labels whose eye distance is 50."""
    labels = np.random.default_rng(0).uniform(0, 200, (count, points, 2))
    labels[:, eyes[1]] = labels[:, eyes[0]] + (30, 40)
    return labels


def test_sum_and_count_both_span_all_batches():
    metric = NME()
    metric.update(make_faces(3) + np.array([3, 4]), make_faces(3))
    metric.update(make_faces(1) + np.array([0, 25]), make_faces(1))
    assert metric.accumulate() == pytest.approx((3 * 0.1 + 0.5) / 4)
    metric.reset()
    assert math.isnan(metric.accumulate())


@pytest.mark.parametrize("points", [5, 15, 68, 98])
def test_error_is_divided_by_the_schemes_eye_distance(points):
    labels = make_faces(2, points, get_scheme(points).normalizer)
    assert NME().update(labels + np.array([3, 4]), labels) == pytest.approx(0.1)


def test_own_normalizer_and_flat_tensors():
    labels = make_faces(2, 7, (1, 2))
    flat = paddle.to_tensor((labels + np.array([3, 4])).reshape(2, 14))
    assert NME((1, 2)).update(flat, labels) == pytest.approx(0.1)


def test_missing_labels_are_left_out():
    labels = make_faces(2)
    predicted = labels + np.array([3, 4])
    predicted[0, :9] = 1000
    labels[0, :9] = labels[1] = np.nan
    assert NME().update(predicted, labels) == pytest.approx(0.1)


def test_zero_eye_distance_stays_finite():
    labels = make_faces(1)
    labels[:, 45] = labels[:, 36]
    assert 0 < NME().update(labels + 1, labels) < 0.1


def test_other_number_of_points():
    with pytest.raises(FacekpError, match="do not match"):
        NME().update(np.zeros((2, 10)), make_faces(2))

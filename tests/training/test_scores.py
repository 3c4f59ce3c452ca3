import numpy as np
import pytest

from paddle_facekp import FacekpError
from paddle_facekp.structures.schemes import get_scheme
from paddle_facekp.training.evaluation.scores import (
    compute_face_scales,
    compute_mean_interval,
    compute_point_errors,
    compute_scores,
)

FIVE = get_scheme(5)
FACE = np.array([[100, 100], [200, 100], [150, 150], [110, 200], [190, 200]], float)  # eyes 100 apart


def shifted(*pixels):
    labels = np.tile(FACE, (len(pixels), 1, 1))
    return labels + np.array(pixels, float)[:, None, None] * (0.6, 0.8), labels


def test_figures_match_a_count_by_hand():
    scores = compute_scores(*shifted(2, 4, 6, 20), FIVE)
    assert (scores.faces, scores.missed) == (4, 0)
    assert scores.nme == pytest.approx(0.08)
    assert scores.failure_rate == 0.25
    assert scores.auc == pytest.approx((0.8 + 0.6 + 0.4 + 0) / 4)
    assert scores.rmse_pixels == pytest.approx(np.sqrt((4 + 16 + 36 + 400) / 8))
    assert scores.point_medians == pytest.approx([0.05] * 5)
    assert scores.point_successes == pytest.approx([0.75] * 5)


def test_auc_is_the_area_under_the_error_curve():
    scores = compute_scores(*shifted(*np.random.default_rng(0).uniform(0, 15, 50)), FIVE)
    curve = (scores.errors <= np.linspace(0, 0.1, 10_000)[:, None]).mean(axis=1)
    assert scores.auc == pytest.approx(curve.mean(), abs=1e-3)


def test_regions_see_only_their_own_points():
    predicted, labels = shifted(0)
    predicted[0, 3, 0] += 10
    regions = compute_scores(predicted, labels, FIVE).regions
    assert (regions["mouth"], regions["eyes"]) == (pytest.approx(0.05), 0)


def test_a_missed_face_counts_as_a_failure():
    scores = compute_scores(*shifted(2, np.nan), FIVE)
    assert (scores.missed, scores.failure_rate) == (1, 0.5)
    assert (scores.nme, scores.nme_found) == pytest.approx((0.51, 0.02))


def test_missing_labels_are_masked():
    predicted, labels = shifted(3, 50)
    predicted[0, 2], labels[0, 2], labels[1] = 9999, np.nan, np.nan
    scores = compute_scores(predicted, labels, FIVE)
    assert (scores.faces, scores.nme) == (1, pytest.approx(0.03))
    assert np.isnan(scores.regions["nose"]) and np.isnan(scores.point_medians[2])


def test_no_labels_at_all_is_an_error():
    with pytest.raises(FacekpError, match="nothing to score"):
        compute_scores(FACE[None], np.full((1, 5, 2), np.nan), FIVE)


@pytest.mark.parametrize("right_eye", [FACE[1], (np.nan, np.nan)])
def test_a_useless_eye_distance_falls_back_to_the_box(right_eye):
    labels = FACE[None].copy()
    labels[0, 0] = right_eye
    assert compute_face_scales(labels, (0, 1)) == pytest.approx(np.hypot(90, 100) / 2)
    assert compute_face_scales(np.zeros((1, 5, 2)), (0, 1)) == 1


@pytest.mark.parametrize("seed", range(5))
def test_errors_do_not_change_with_place_size_or_roll(seed):
    generator = np.random.default_rng(seed)
    both = generator.uniform(0, 200, (2, 7, 5, 2))
    a, b, x, y = generator.normal(size=4)
    moved = both @ np.array([[a, -b], [b, a]]) + (x, y)
    assert compute_point_errors(*moved, (0, 1)) == pytest.approx(compute_point_errors(*both, (0, 1)))


def test_intervals_repeat_and_widen_when_frames_share_a_video():
    values = np.repeat(np.random.default_rng(0).normal(size=20), 25)
    low, high = compute_mean_interval(values)
    assert (low, high) == compute_mean_interval(values)
    assert high - low == pytest.approx(2 * 1.96 * values.std() / np.sqrt(500), rel=0.15)
    wide = compute_mean_interval(values, [str(row // 25) for row in range(500)])
    assert wide[1] - wide[0] > 4 * (high - low)

import pytest

from paddle_facekp.inference.topdown import _combine_scores


@pytest.mark.parametrize(
    ("detector_score", "face_score", "expected"),
    [(0.9, 1, 0.9), (0.9, 0, 0.45), (0.8, 0.5, 0.6), (0.4, 0.96, 0.5), (0.4, 0.9, 0.38), (0.3, 1, 0.3)],
)
def test_the_face_score_lowers_a_detection_or_confirms_a_weak_one(detector_score, face_score, expected):
    assert _combine_scores(detector_score, face_score) == pytest.approx(expected)

import cv2
import numpy as np
import pytest

from paddle_facekp.inference.gap_bridging import MAX_GAP, AnalyzedFrame, bridge_gaps

FPS = 10
TEXTURE = cv2.resize(np.random.default_rng(0).integers(0, 256, (40, 200, 3), np.uint8), (1000, 200))


def make_frame(index, x, is_detected, image=None, score=0.9):
    """A 30 px target at (`x`, 100), which `image` shows; by default a textured square on grey."""
    if image is None:
        image = np.full((200, 400, 3), 110, np.uint8)
        image[85:115, x - 15 : x + 15] = TEXTURE[:30, :30]
    regions = np.array([[x, 100.0, 30, 30]])[: int(is_detected)]
    return AnalyzedFrame(image, index / FPS, regions, np.full(len(regions), score))


def get_covered(frames, xs, **options):
    return [
        bool((np.hypot(regions[:, 0] - x, regions[:, 1] - 100) < 5).any())
        for regions, x in zip(bridge_gaps(frames, **options), xs, strict=True)
    ]


def test_a_target_on_a_curved_path_is_followed_in_both_directions():
    xs = [round(200 + 60 * np.sin(index / 5)) for index in range(31)]
    assert all(get_covered([make_frame(index, x, index == 15) for index, x in enumerate(xs)], xs))


def test_a_gap_without_a_template_match_is_interpolated():
    xs, blank = range(50, 110, 4), np.full((200, 400, 3), 110, np.uint8)
    frames = [make_frame(i, x, not 3 < i < 13, blank if 3 < i < 13 else None) for i, x in enumerate(xs)]
    assert all(get_covered(frames, xs))


def test_a_pan_faster_than_the_search_window_is_followed():
    offsets = [0, 40, 80, 120, 90, 130, 170, 210]
    xs = [350 - offset for offset in offsets]
    frames = [make_frame(i, x, i == 4, TEXTURE[:, 350 - x : 750 - x].copy()) for i, x in enumerate(xs)]
    assert all(get_covered(frames, xs))


@pytest.mark.parametrize(("score", "expected_count"), [(0.6, 1), (0.9, 41)])
def test_only_a_confident_detection_is_extended(score, expected_count):
    frames = [make_frame(index, 200, index == 30, score=score) for index in range(60)]
    assert sum(get_covered(frames, [200] * 60)) == expected_count


def test_a_gap_between_weak_detections_is_interpolated():
    frames = [make_frame(index, 200, index in (1, 5), score=0.3) for index in range(7)]
    assert get_covered(frames, [200] * 7) == [False, *[True] * 5, False]


def test_without_delay_gaps_are_bridged_forwards_only():
    frames = [make_frame(index, 200, index == 2) for index in range(5)]
    assert get_covered(frames, [200] * 5, delay=0) == [False, False, True, True, True]


def test_the_read_ahead_is_bounded():
    frames = (make_frame(index, 200, True) for index in range(100))
    next(bridge_gaps(frames))
    assert next(frames).timestamp <= MAX_GAP + 2 / FPS

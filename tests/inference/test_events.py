import pickle

import numpy as np
import pytest

from paddle_facekp import FacekpError, Faces, Scheme
from paddle_facekp.images import read_image
from paddle_facekp.inference.events import EventDetector
from paddle_facekp.structures.face_geometry import compute_openness
from paddle_facekp.structures.head_pose import compose_rotation, load_regressor
from paddle_facekp.structures.schemes import get_scheme
from paddle_facekp.viz.timeline import plot_timeline

SCHEME = get_scheme(68)
MEAN_FACE = load_regressor()["mean_shape"][:68].astype(float)
PARTS = "right_eye", "left_eye", "inner_mouth"


def make_faces(eyes=0.3, mouth=0.02, yaw=0, visibility=1.0, track_id=1):
    """One face with this openness as seen from the front; `eyes` is one value, or one for each eye."""
    vertices = MEAN_FACE.copy()
    for part, expected in zip(PARTS, (*np.broadcast_to(eyes, 2), mouth), strict=True):
        indices = list(SCHEME.regions[part])
        center = vertices[indices, 1].mean()
        vertices[indices, 1] = center - np.sin(np.linspace(0, 2 * np.pi, len(indices), endpoint=False))
        ratio = expected / compute_openness(vertices[None, :, :2], SCHEME, (part,))[0, 0]
        vertices[indices, 1] = center + (vertices[indices, 1] - center) * ratio
    points = (vertices @ np.reshape(compose_rotation(np.radians(yaw), 0), (3, 3))[:2].T)[None]
    return Faces(points, np.full((1, 68), visibility), np.zeros((1, 4)), np.ones(1), SCHEME, [track_id])


def run_detector(*segments, fps=10, detector=None):
    """Each segment is a duration in seconds and the Faces of all its frames."""
    detector = detector or EventDetector()
    frames = [faces for seconds, faces in segments for _ in range(round(seconds * fps))]
    events = [event for index, faces in enumerate(frames) for event in detector.update(faces, index / fps)]
    return [event.to_row()[:4] for event in events + detector.finish()], detector


OPEN, CLOSED, EMPTY = make_faces(), make_faces(0.06), Faces.empty(SCHEME)


@pytest.mark.parametrize("fps", [5, 30])
def test_events_have_their_kinds_and_times_at_any_frame_rate(fps):
    yawn = make_faces(mouth=0.8)
    segments = (1, OPEN), (0.2, CLOSED), (4.8, OPEN), (1, CLOSED), (1, OPEN), (3, yawn), (1, OPEN)
    events, detector = run_detector(*segments, fps=fps)
    assert events == [(1, "blink", 1, 1.2), (1, "long_closure", 6, 7), (1, "yawn", 8, 11)]
    assert detector.get_summaries()[0] == pytest.approx((1, 12, 1, 1, 1, 5, 0.1), rel=0.02)
    assert "PERCLOS 10." in str(detector.get_summaries()[0])


@pytest.mark.parametrize(("open_value", "closed_value"), [(0.14, 0.04), (0.17, 0.07), (0.38, 0.16)])
def test_the_threshold_adapts_to_narrow_and_wide_eyes(open_value, closed_value):
    random = np.random.default_rng(0)
    values = np.r_[[open_value] * 20, [closed_value] * 2, [open_value] * 50] + random.normal(0, 0.008, 72)
    assert run_detector(*((0.1, make_faces(value)) for value in values))[0] == [(1, "blink", 2, 2.2)]


def test_a_closure_in_the_first_frames_or_until_the_last_is_found():
    events, _ = run_detector((1, CLOSED), (2, OPEN), (1, CLOSED))
    assert events == [(1, "long_closure", 0, 1), (1, "long_closure", 3, 4)]
    assert run_detector((8, make_faces(0.03)))[0] == [(1, "long_closure", 0, 8)]


def test_a_closure_of_minutes_does_not_become_the_baseline():
    assert run_detector((10, OPEN), (300, make_faces(0.1)), fps=1)[0] == [(1, "long_closure", 10, 310)]


def test_noise_around_the_threshold_does_not_split_a_closure():
    noisy = [(0.1, make_faces(value)) for value in [0.16, 0.185] * 5]
    assert run_detector((3, OPEN), *noisy, (1, OPEN))[0] == [(1, "long_closure", 3, 4)]


@pytest.mark.parametrize(
    "segment",
    [
        (1, make_faces((0.03, 0.3))),
        (1, make_faces(mouth=0.8)),
        (4, make_faces(0.22, mouth=0.35)),
        (4, make_faces(mouth=0.35, yaw=50)),
        (2, make_faces(0.05, mouth=0.9, visibility=0.1)),
        (2, make_faces(0.05, yaw=80)),
    ],
    ids=["wink", "shout", "laugh", "turned laugh", "covered", "profile"],
)
def test_other_expressions_are_no_events(segment):
    assert run_detector((3, OPEN), segment, (1, OPEN))[0] == []


def test_a_turned_head_does_not_raise_the_baseline():
    events, _ = run_detector(
        (6, make_faces(0.2, yaw=50)), (0.2, make_faces(0.08, yaw=50)), (2, make_faces(0.16))
    )
    assert events == [(1, "blink", 6, 6.2)]


def test_a_short_gap_is_bridged_and_a_long_one_is_not_observed():
    segments = (2, OPEN), (0.4, CLOSED), (0.1, EMPTY), (0.5, CLOSED), (10, EMPTY), (0.2, CLOSED), (1.8, OPEN)
    events, detector = run_detector(*segments)
    assert events == [(1, "long_closure", 2, 3), (1, "blink", 13, 13.2)]
    assert detector.get_summaries()[0].observed_seconds == pytest.approx(5)


def test_each_id_has_its_own_baseline_and_events():
    def pair(*eyes):
        points = np.concatenate([make_faces(value).points for value in eyes])
        return Faces(points, np.ones((2, 68)), np.zeros((2, 4)), np.ones(2), SCHEME, [7, 3])

    events, detector = run_detector((2, pair(0.36, 0.15)), (0.2, pair(0.15, 0.15)), (1, pair(0.36, 0.15)))
    assert events == [(7, "blink", 2, 2.2)]
    assert [summary[:3:2] for summary in detector.get_summaries()] == [(3, 0), (7, 1)]


def test_a_closure_in_progress_is_reported_while_the_eyes_are_measurable():
    detector, durations = EventDetector(), []
    for index, faces in enumerate([OPEN] * 60 + [CLOSED] * 11 + [make_faces(visibility=0)] * 5):
        detector.update(faces, index / 10)
        durations.append(detector.get_closure_durations())
    assert (durations[59], durations[70], durations[-1]) == ({}, {1: 1.0}, {})


def test_the_state_does_not_grow_with_the_video():
    sizes = [len(pickle.dumps(run_detector((seconds, OPEN), fps=2)[1])) for seconds in (10, 100)]
    assert sizes[0] == sizes[1]


def test_a_scheme_with_eye_contours_alone_gives_blinks():
    scheme = Scheme("eyes", SCHEME.names[36:48], contours=((0, 1, 2, 3, 4, 5, 0), (6, 7, 8, 9, 10, 11, 6)))
    open_eyes, closed_eyes = (
        Faces(faces.points[:, 36:48], np.ones((1, 12)), faces.boxes, faces.scores, scheme, [1])
        for faces in (OPEN, CLOSED)
    )
    assert run_detector((1, open_eyes), (0.1, closed_eyes), (1, open_eyes))[0] == [(1, "blink", 1, 1.1)]


def test_invalid_input_names_the_cause():
    with pytest.raises(FacekpError, match="no eye contours"):
        EventDetector.check_scheme(get_scheme(15))
    with pytest.raises(FacekpError, match="ids is None"):
        EventDetector().update(Faces(OPEN.points, OPEN.confidence, OPEN.boxes, OPEN.scores, SCHEME), 0)
    with pytest.raises(FacekpError, match="timestamp"):
        EventDetector().update(OPEN, np.nan)
    assert "not measurable" in str(run_detector((1, make_faces(visibility=0)))[1].get_summaries()[0])


@pytest.mark.parametrize("segments", [[(1, EMPTY)], [(2, OPEN), (1, CLOSED), (1, OPEN)]])
def test_the_timeline_marks_the_events(tmp_path, segments):
    events, detector = run_detector(*segments, detector=EventDetector(keep_signals=True))
    plot_timeline(detector.get_signals(), events, tmp_path / "timeline.png")
    is_marked = abs(read_image(tmp_path / "timeline.png")[50:] - np.array([234, 174, 127])).max(axis=2) < 4
    assert is_marked.any(axis=0).mean() == pytest.approx(0.21 * len(events), abs=0.03)

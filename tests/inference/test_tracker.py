import json
import shutil
import weakref

import cv2
import numpy as np
import pytest
from skimage.data import astronaut

from paddle_facekp import FacekpError, Predictor
from paddle_facekp.images import read_image, sample_photo
from paddle_facekp.inference.identity import assign_tracks
from paddle_facekp.inference.smoothing import smooth_outputs
from paddle_facekp.inference.topdown import TopDownPipeline
from paddle_facekp.models.card import find_model

HEADS = [
    cv2.resize(crop, (160, 180), interpolation=cv2.INTER_AREA)
    for crop in (read_image(sample_photo())[40:400, 100:420], astronaut()[10:212, 135:315])
]
HEAD_MASK = cv2.ellipse(np.zeros((180, 160), np.uint8), (82, 90), (58, 76), 0, 0, 360, 1, -1) > 0


def draw_scene(*xs, people=(0, 0)):
    """Draw a face of about 90 px at each x on a grey frame, back to front."""
    frame = np.full((240, 640, 3), 110, np.uint8)
    for x, person in zip(xs, people, strict=False):
        frame[30:210, x : x + 160][HEAD_MASK] = HEADS[person][HEAD_MASK]
    return frame


def get_ids(faces):
    return faces.ids[np.argsort(faces.boxes[:, 0])].tolist()


def track_ids(predictor, frames):
    """Return the ids of each frame, from left to right."""
    return [get_ids(faces) for faces in predictor.track(frames)]


def test_moving_faces_keep_their_ids_and_a_new_one_is_found(predictor):
    ids = track_ids(predictor, [draw_scene(5 * step, *[480 - 3 * step] * (step >= 5)) for step in range(25)])
    assert ids[:5] == [[0]] * 5
    assert ids[15:] == [[0, 1]] * 10


@pytest.mark.parametrize(
    ("score", "confidence", "expected_ids"), [(0.8, 0.4, []), (0.8, 0.6, [0]), (0.9, 0.4, [0])]
)
def test_a_weak_face_starts_a_track_only_with_confident_points(score, confidence, expected_ids, monkeypatch):
    find_faces = TopDownPipeline.find_faces

    def find_weak_faces(*arguments, **options):
        predictions, boxes = find_faces(*arguments, **options)
        predictions["scores"][:], predictions["confidence"][:] = score, confidence
        return predictions, boxes

    monkeypatch.setattr(TopDownPipeline, "find_faces", find_weak_faces)
    assert track_ids(Predictor(), [draw_scene(20)]) == [expected_ids]


def test_a_small_new_face_is_found_within_a_second(predictor):
    later = draw_scene(20)
    later[100:160, 400:560] = cv2.resize(draw_scene(200), (160, 60), interpolation=cv2.INTER_AREA)
    assert track_ids(predictor, [draw_scene(20)] + [later] * 30)[-1] == [0, 1]


def test_a_face_that_leaves_is_dropped_immediately(predictor):
    ids = track_ids(predictor, [draw_scene(20, 400)] * 3 + [draw_scene(400)] * 3)
    assert ids[3:] == [ids[0][1:]] * 3


@pytest.mark.parametrize(("hidden_count", "expected_id"), [(4, 0), (25, 0), (40, 1)])
def test_an_id_survives_occlusion_for_a_second(predictor, hidden_count, expected_id):
    visible, hidden = draw_scene(100), draw_scene(100)
    hidden[70:185, 125:240] = 110
    assert track_ids(predictor, [visible] + [hidden] * hidden_count + [visible] * 5)[-1] == [expected_id]


@pytest.mark.parametrize("people", [(0, 1), (1, 0), (0, 0)])
def test_ids_survive_a_crossing(predictor, people):
    frames = [draw_scene(120 + 6 * step, 360 - 6 * step, people=people) for step in range(41)]
    ids = track_ids(predictor, frames)
    assert len(ids[0]) == 2 and ids[-1] == ids[0][::-1]


def test_ids_survive_when_two_people_meet_and_turn_back(predictor):
    frames = [draw_scene(240 - 6 * abs(step), 240 + 6 * abs(step), people=(0, 1)) for step in range(-20, 21)]
    ids = track_ids(predictor, frames)
    assert len(ids[0]) == 2 and ids[-1] == ids[0]


@pytest.mark.parametrize("gain", [0, 0.02, 0.3, 1.3])
def test_an_id_survives_brightness_changes(predictor, gain):
    frames = [cv2.convertScaleAbs(draw_scene(100 + step), alpha=gain if step % 2 else 1) for step in range(9)]
    ids = track_ids(predictor, frames)
    assert ids[::2] == [[0]] * 5 and all(frame_ids in ([], [0]) for frame_ids in ids)


def test_a_moving_face_keeps_its_id_under_a_strobe_light(predictor):
    frames = [draw_scene(20 + 8 * step) * np.uint8(step % 2 == 0) for step in range(41)]
    assert track_ids(predictor, frames)[::2] == [[0]] * 21


def test_an_id_survives_two_seconds_behind_another_face(predictor):
    xs = [*range(360, 240, -6), *[240] * 60, *range(240, 100, -6)]
    ids = track_ids(predictor, [draw_scene(240, x, people=(0, 1)) for x in xs])
    assert len(ids[0]) == 2 and ids[-1] == ids[0][::-1]


@pytest.mark.parametrize("black_count", [0, 3])
def test_another_person_at_the_same_position_gets_a_new_id(predictor, black_count):
    first, second = draw_scene(200), draw_scene(200, people=[1])
    results = list(predictor.track([first] * 3 + [np.zeros_like(first)] * black_count + [second]))
    assert (get_ids(results[2]), get_ids(results[-1])) == ([0], [1])
    np.testing.assert_allclose(results[-1].points, predictor(second).points, atol=3)


def test_the_frame_size_can_change(predictor):
    assert [len(ids) for ids in track_ids(predictor, [draw_scene(100), draw_scene(300)[:220, :500]])] == [
        1,
        1,
    ]


def test_timestamps_pace_the_search(predictor):
    frames = [draw_scene(20), draw_scene(20, 400)]
    for interval, expected_count in (0.01, 1), (0.5, 2):
        tracker = predictor.create_tracker(fps=1000)
        results = [tracker.update(frame, 1.8e9 + index * interval) for index, frame in enumerate(frames)]
        assert len(results[-1]) == expected_count


def test_repeated_decreasing_and_missing_timestamps_are_accepted(predictor):
    tracker = predictor.create_tracker()
    assert [get_ids(tracker.update(draw_scene(100), time)) for time in (5, 5, 1, None, 900)] == [[0]] * 5
    with pytest.raises(FacekpError, match="timestamp"):
        tracker.update(draw_scene(100), float("nan"))


def test_the_caller_may_reuse_its_buffer_and_modify_results(predictor):
    frames = [draw_scene(100), draw_scene(101), draw_scene(101, people=[1])]
    tracker, buffer = predictor.create_tracker(), np.empty_like(frames[0])
    for frame, expected in zip(frames, predictor.track(frames), strict=True):
        buffer[:] = frame
        faces = tracker.update(buffer)
        np.testing.assert_array_equal(faces.points, expected.points)
        assert get_ids(faces) == get_ids(expected)
        faces.points[:], faces.ids[:], buffer[:] = 0, 7, 0


def test_no_frame_is_retained(predictor):
    tracker, frame = predictor.create_tracker(), draw_scene(100)
    tracker.update(frame)
    reference = weakref.ref(frame)
    del frame
    assert reference() is None


def test_max_faces_keeps_the_tracked_face():
    ids = track_ids(Predictor(max_faces=1), [draw_scene(400)] + [draw_scene(20, 400)] * 15 + [draw_scene(20)])
    assert ids == [[0]] * 16 + [[1]]


def test_no_score_is_below_min_score():
    frames = [draw_scene(100) for _ in range(12)]
    for step, frame in enumerate(frames):
        frame[210 - 15 * step :] = 110
    scores = np.concatenate([faces.scores for faces in Predictor(min_score=0.8).track(frames)])
    assert 0 < len(scores) < 12 and scores.min() >= 0.8


def test_every_face_is_smoothed(predictor):
    generator, still = np.random.default_rng(0), draw_scene(20, 400)
    frames = [(still + generator.normal(0, 4, still.shape)).clip(0, 255).astype(np.uint8) for _ in range(12)]
    raw, smoothed = (
        np.abs(np.diff([faces.points for faces in predictor.track(frames, smooth)], axis=0)).mean(
            axis=(0, 2, 3)
        )
        for smooth in (False, True)
    )
    assert (smoothed < 0.6 * raw).all()


def test_smoothing_follows_a_pan_and_a_blink_without_lag():
    previous = np.random.default_rng(0).uniform(0, 100, (68, 2))
    blink = previous.copy()
    blink[[37, 38, 43, 44], 1] += 3
    for current, tolerance in (previous + (5, 0), 0.01), (blink, 0.31):
        smoothed = smooth_outputs({"points": previous}, {"points": current}, 100, 1 / 30)
        np.testing.assert_allclose(smoothed["points"], current, atol=tolerance)


@pytest.mark.parametrize(
    ("name", "noise", "step"), [("depth", 0.3, 9), ("visibility", 0.02, 1), ("blendshapes", 0.01, 1)]
)
def test_other_outputs_are_smoothed_without_lag(name, noise, step):
    previous = {"points": np.zeros((2, 2)), name: np.zeros(2)}
    current = {**previous, name: np.array([noise, step])}
    smoothed = smooth_outputs(previous, current, 100, 1 / 30)[name]
    assert 0 < smoothed[0] < noise / 3 and smoothed[1] == step


def test_assignment_minimises_the_sum_and_skips_infinite_costs():
    assert assign_tracks(np.array([[0.1, 0.2], [0.3, 0.9], [np.inf, np.inf]])) == {0: 1, 1: 0}


def test_a_single_pass_model_is_tracked_by_detection(tmp_path):
    directory = shutil.copytree(find_model("fast"), tmp_path / "model")
    card = json.loads((directory / "model.json").read_text())
    card["preprocessing"]["passes"] = 1
    (directory / "model.json").write_text(json.dumps(card))
    ids = track_ids(Predictor(directory), [draw_scene(5 * step, 400) for step in range(4)] + [draw_scene()])
    assert ids == [ids[0]] * 4 + [[]]
    assert sorted(ids[0]) == [0, 1]


def test_a_video_file(predictor, make_video, tmp_path):
    clip = make_video(tmp_path / "clip.mp4", [draw_scene(4 * step) for step in range(6)])
    assert track_ids(predictor, clip) == track_ids(predictor, str(clip)) == [[0]] * 6


def test_a_camera_is_opened_once(predictor, make_video, tmp_path, monkeypatch):
    captures = [cv2.VideoCapture(str(make_video(tmp_path / "clip.mp4", [draw_scene(100)] * 3)))]
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: captures.pop())
    assert get_ids(next(predictor.track(0))) == [0]


def test_invalid_arguments_are_refused_at_the_call(predictor, portrait):
    for arguments, message in (
        (["missing.mp4"], "no such file"),
        ([portrait], "predictor"),
        ([[], True, 0], "fps"),
    ):
        with pytest.raises(FacekpError, match=message):
            predictor.track(*arguments)

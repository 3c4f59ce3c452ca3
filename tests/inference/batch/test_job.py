"""Jobs with a stub predictor whose score is the mean of the image that it received."""

import json
import os
import signal
import weakref
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from paddle_facekp import FacekpError, Faces
from paddle_facekp.images import read_image, write_image
from paddle_facekp.inference.batch import (
    InputList,
    InputProcessor,
    JobOptions,
    Shard,
    checkpoints,
    job,
    run_job,
)
from paddle_facekp.inference.batch.journal import Journal
from paddle_facekp.structures.schemes import get_scheme
from paddle_facekp.video import frame_rate, read_frames

SCHEME = get_scheme(5)
ALL_RECORDS = {
    "parquet": "faces.parquet",
    "json": "faces.jsonl",
    "csv": "faces.csv",
    "summary": "summary.csv",
}


class Killed(BaseException):
    pass


class StubPredictor:
    """A black image has no face."""

    def __init__(self, hooks=None):
        self.images, self.max_alive_count, self.hooks = [], 0, hooks or {}

    def __call__(self, image, boxes=None):
        if boxes is None:
            self.images.append(weakref.ref(image))
            alive_count = sum(reference() is not None for reference in self.images)
            self.max_alive_count = max(self.max_alive_count, alive_count)
            self.hooks.get(len(self.images), lambda: None)()
        ids = None if boxes else [0]
        faces = Faces(
            np.zeros((1, 5, 2)), np.ones((1, 5)), [[0, 0, 9, 9]], [image.mean()], SCHEME, ids, image
        )
        return faces if boxes or image.any() else faces[:0]

    def create_tracker(self, smooth, fps):
        return self

    def update(self, image, timestamp):
        return self(image)


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_gray(level):
    return np.full((48, 64, 3), level, np.uint8)


def write_images(count, directory="photos"):
    for level in range(count):
        write_image(f"{directory}/{level:02}.png", make_gray(level))


def send_sigint():
    signal.raise_signal(signal.SIGINT)
    signal.raise_signal(signal.SIGINT)  # as under `timeout` or `uv run`


def raise_killed():
    raise Killed


def run_stub_job(*paths, predictor=None, records=None, shard=None, worker_count=1, **options):
    processor = InputProcessor(predictor or StubPredictor(), lambda image, _: ~image)
    records = {"json": "faces.jsonl"} if records is None else records
    return run_job(
        InputList(paths, shard=shard), processor, JobOptions(Path("out"), records, worker_count, **options)
    )


def read_lines(name="faces.jsonl"):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def list_names(directory="."):
    return sorted(os.listdir(directory))


@pytest.mark.parametrize("worker_count", [1, 3])
def test_every_input_is_accounted_for_in_order(capsys, worker_count):
    write_images(20, "照片")
    Path("照片/07.png").write_text("broken")
    totals = run_stub_job("照片", records=ALL_RECORDS, worker_count=worker_count).totals
    assert (totals.input_count, totals.failure_count, totals.no_face_count, totals.face_count) == (
        20,
        1,
        1,
        18,
    )
    assert "Error: 照片/07.png: " in capsys.readouterr().err
    levels = [level for level in range(1, 20) if level != 7]
    assert [face["score"] for line in read_lines() for face in line["faces"]] == levels
    assert pd.read_csv("faces.csv")["score"].tolist() == levels
    table, summary = pd.read_parquet("faces.parquet"), pd.read_csv("summary.csv")
    assert table["source"].tolist() == summary["source"].tolist() == [f"照片/{n:02}.png" for n in range(20)]
    assert table["face_count"].fillna(-1).tolist() == [0, *[1] * 6, -1, *[1] * 12]
    assert table["error"].dropna().index.tolist() == [7] and table["faces"][19][0]["score"] == 19
    assert summary["status"][[0, 1, 7]].tolist() == ["no_face", "ok", "error"]
    assert read_image(summary["output"][19])[0, 0, 0] == 255 - 19
    assert list_names() == sorted([*ALL_RECORDS.values(), "out", "照片"]) and len(list_names("out")) == 19


def test_an_inaccessible_path_fails_only_its_input():
    write_images(2)
    Path("loop").symlink_to("loop")
    totals = run_stub_job("a" * 300 + ".jpg", "loop/a.jpg", "photos").totals
    assert (totals.failure_count, totals.image_count) == (2, 2)


def test_inputs_without_a_face_are_listed(capsys):
    write_images(2)
    run_stub_job("photos")
    assert capsys.readouterr().err == "photos/00.png: no face found\n"


def test_an_unexpected_exception_fails_only_its_input(capsys):
    write_images(3)
    assert run_stub_job("photos", predictor=StubPredictor({2: lambda: 1 / 0})).totals.failure_count == 1
    assert "photos/01.png: ZeroDivisionError" in capsys.readouterr().err and len(read_lines()) == 2


def test_an_output_error_keeps_all_records_and_is_retried_on_resume(capsys):
    write_images(2, "photos/a")
    write_images(2, "photos/b")
    Path("out").mkdir()
    Path("out/a").touch()
    assert run_stub_job("photos").totals.failure_count == 2
    assert "out/a/01.png: cannot write" in capsys.readouterr().err
    assert len(read_lines()) == 4 and len(list_names("out/b")) == 2
    Path("out/a").unlink()
    predictor = StubPredictor()
    assert run_stub_job("photos", predictor=predictor, resume=True).totals.failure_count == 0
    assert (
        len(predictor.images) == 2 and len(read_lines()) == 4 and list_names("out/a") == ["00.png", "01.png"]
    )


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize(("records", "expected_count"), [({}, 1), ({"csv": "faces.csv"}, 3)])
def test_a_failed_stream_ends_the_job_only_if_it_is_the_last_output(capsys, records, expected_count):
    write_images(3)
    options = JobOptions(None, {"json": "/dev/full", **records}, 1)
    summary = run_job(InputList(["photos"]), InputProcessor(StubPredictor()), options)
    assert summary.has_record_error and summary.totals.input_count == expected_count
    assert capsys.readouterr().err.count("/dev/full: cannot write: No space left") == 1
    assert not records or len(pd.read_csv("faces.csv")) == 2


def test_a_video_keeps_its_frame_rate_rotation_and_audio(make_video):
    run_stub_job(
        make_video("clip.mov", [make_gray(20 * step) for step in range(8)], 12, sound="aac", rotation=90)
    )
    fields = [(line["frame"], line["time"], line["width"], line["height"]) for line in read_lines()]
    assert fields == [(step, round(step / 12, 4), 48, 64) for step in range(8)]
    frames = list(read_frames("out/clip.mp4"))
    assert [frame.mean() for frame in frames] == pytest.approx(255 - 20 * np.arange(8), abs=4)
    assert frames[0].shape == (64, 48, 3) and frame_rate("out/clip.mp4") == 12
    with av.open("out/clip.mp4") as container:
        assert len(container.streams.audio) == 1


def test_parallel_videos_keep_their_record_order_and_distinct_names(make_video):
    paths = [make_video(name, [make_gray(9)] * 270) for name in ("clip.mp4", "clip.mkv")]
    run_stub_job(*paths, worker_count=2)
    assert [(line["source"], line["frame"]) for line in read_lines()] == [
        (p, n) for p in paths for n in range(270)
    ]
    assert list_names("out") == ["clip-2.mp4", "clip.mp4"]


@pytest.mark.parametrize("name", ["a.gif", "a.tif"])
def test_every_frame_of_a_multi_frame_image_is_processed(name):
    first, *others = (Image.fromarray(make_gray(level)) for level in (10, 20, 30))
    first.save(name, save_all=True, append_images=others)
    run_stub_job(name)
    assert [(line["frame"], line["faces"][0]["score"]) for line in read_lines()] == [
        (0, 10),
        (1, 20),
        (2, 30),
    ]
    assert Image.open(f"out/{name}").n_frames == 3


def test_frames_are_released(make_video):
    predictor = StubPredictor()
    run_stub_job(make_video("clip.mp4", [make_gray(9)] * 70), predictor=predictor)
    assert len(predictor.images) == 70 and predictor.max_alive_count <= 3


def test_sigint_leaves_valid_files_that_agree(make_video):
    handler, path = signal.getsignal(signal.SIGINT), make_video("clip.mp4", [make_gray(9)] * 20)
    assert run_stub_job(path, predictor=StubPredictor({6: send_sigint}), records=ALL_RECORDS).is_interrupted
    assert len(list(read_frames("out/clip.mp4"))) == len(read_lines()) == len(pd.read_csv("faces.csv")) == 6
    assert pd.read_csv("summary.csv")["status"].tolist() == ["interrupted"]
    assert signal.getsignal(signal.SIGINT) is handler and not list(Path().rglob(".*"))


def test_resume_after_sigint_replaces_only_the_jobs_own_outputs(make_video):
    write_images(4)
    make_video("photos/01.mp4", [make_gray(9)] * 5)
    run_stub_job("photos", predictor=StubPredictor({3: send_sigint}))
    assert len(read_lines()) == 3
    predictor = StubPredictor()
    run_stub_job("photos", predictor=predictor, resume=True)
    assert len(predictor.images) == 8 and len(read_lines()) == 9
    assert list_names() == ["faces.jsonl", "out", "photos"] and list_names("out") == list_names("photos")
    assert len(list(read_frames("out/01.mp4"))) == 5


def run_table_job(path, predictor, name="faces.jsonl", **options):
    return run_job(InputList([path]), InputProcessor(predictor), JobOptions(None, {"json": name}, **options))


@pytest.fixture
def killed_video_job(make_video, monkeypatch):
    """Five of eight frames are saved."""
    monkeypatch.setattr(checkpoints, "_SAVE_INTERVAL_SECONDS", -1)
    make_video("clip.mp4", [make_gray(20 * step) for step in range(1, 9)])
    with pytest.raises(Killed):
        run_table_job("clip.mp4", StubPredictor({6: raise_killed}))


def test_a_video_continues_after_a_partial_write_and_again_after_sigint(killed_video_job):
    (path,) = Path().glob(".*/*.checkpoint")
    os.truncate(path, path.stat().st_size - 1)
    assert run_table_job("clip.mp4", StubPredictor({3: send_sigint}), resume=True).is_interrupted
    assert len(read_lines()) == 6
    predictor = StubPredictor()
    totals = run_table_job("clip.mp4", predictor, resume=True).totals
    assert (len(predictor.images), totals.frame_count, totals.face_count) == (3, 8, 8)
    assert [line["faces"][0]["score"] for line in read_lines()] == pytest.approx(range(20, 161, 20), abs=4)
    assert list_names() == ["clip.mp4", "faces.jsonl"]


def test_frames_that_were_saved_twice_appear_once(killed_video_job):
    (path,) = Path().glob(".*/*.checkpoint")
    path.write_text(path.read_text() + path.read_text().splitlines(keepends=True)[-1])
    run_table_job("clip.mp4", StubPredictor(), resume=True)
    assert [line["frame"] for line in read_lines()] == list(range(8))


def test_a_run_without_a_journal_is_reported(capsys):
    write_images(1)
    Path(".faces.jsonl.resume").write_text("not a database" * 10)
    run_stub_job("photos")
    assert "continues without a journal" in capsys.readouterr().err and len(read_lines()) == 1


def test_a_changed_video_starts_again(killed_video_job, make_video):
    run_table_job(make_video("clip.mp4", [make_gray(0)] * 7), StubPredictor(), resume=True)
    assert [line["faces"] for line in read_lines()] == [[]] * 7


def test_a_checkpoint_is_not_used_or_lost_by_another_job(killed_video_job):
    write_images(1)
    with pytest.raises(FacekpError, match="model=None, not mesh"):
        run_table_job("clip.mp4", StubPredictor(), resume=True, settings={"model": "mesh"})
    with pytest.raises(FacekpError, match=r"clip\.mp4 is not among"):
        run_table_job("photos", StubPredictor(), resume=True)
    restarted, resumed = StubPredictor(), StubPredictor()
    run_table_job("clip.mp4", restarted)
    run_table_job("clip.mp4", resumed, "faces-earlier.jsonl", resume=True)
    assert (len(restarted.images), len(resumed.images)) == (8, 4)
    assert read_lines() == read_lines("faces-earlier.jsonl") and not list(Path().glob(".*"))


@pytest.fixture
def killed_job(monkeypatch):
    """Five of eight images are finished."""
    monkeypatch.setattr(job, "_COMMIT_INTERVAL_SECONDS", -1)
    write_images(8)
    with pytest.raises(Killed):
        run_stub_job("photos", predictor=StubPredictor({6: raise_killed}), settings={"model": "fast"})


@pytest.mark.parametrize("method", ["finish_input", "list_staged_outputs", "mark_published"])
def test_a_kill_at_any_step_of_publishing_writes_each_output_once(monkeypatch, method):
    write_images(3)
    original = getattr(Journal, method)

    def kill_after_first_result(journal, *arguments):
        return original(journal, *arguments) if journal.is_empty() else raise_killed()

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Journal, method, kill_after_first_result)
        run_stub_job("photos")
    run_stub_job("photos", resume=True)
    assert list_names("out") == list_names("photos") and len(read_lines()) == 3


def test_resume_takes_new_inputs_and_keeps_results_of_deleted_ones(killed_job):
    Path("photos/01.png").rename("photos/new.png")
    predictor = StubPredictor()
    run_stub_job("photos", predictor=predictor, resume=True, settings={"model": "fast"})
    assert len(predictor.images) == 4 and len({line["source"] for line in read_lines()}) == 9


@pytest.mark.parametrize(
    ("path", "model", "cause"),
    [("photos", "mesh", "model=fast, not mesh"), ("photos/07.png", "fast", "00.png is not among")],
)
def test_resume_refuses_another_job(killed_job, path, model, cause):
    with pytest.raises(FacekpError, match=cause):
        run_stub_job(path, resume=True, settings={"model": model})
    assert Path(".faces.jsonl.resume").exists()


def test_starting_again_keeps_a_killed_job_resumable(killed_job, capsys):
    run_stub_job("photos/07.png")
    assert "faces-earlier.jsonl" in capsys.readouterr().err
    predictor, records = StubPredictor(), {"json": "faces-earlier.jsonl"}
    run_stub_job("photos", predictor=predictor, records=records, resume=True, settings={"model": "fast"})
    assert len(predictor.images) == 3 and len(read_lines("faces-earlier.jsonl")) == 8


def test_resume_starts_a_new_job_and_does_not_repeat_a_finished_one():
    write_images(3)
    predictor = StubPredictor()
    for _ in range(2):
        summary = run_stub_job("photos", predictor=predictor, records={"parquet": "a.parquet"}, resume=True)
    assert len(predictor.images) == summary.totals.input_count == 3


def test_concurrent_jobs_with_the_same_output_names_lose_nothing(make_video):
    def run_second_job():
        with pytest.raises(FacekpError, match="another process"):
            run_stub_job("clip.mp4", resume=True)
        run_stub_job("clip.mp4")

    run_stub_job(make_video("clip.mp4", [make_gray(9)] * 4), predictor=StubPredictor({2: run_second_job}))
    assert list_names("out") == ["clip-2.mp4", "clip.mp4"]
    assert len(read_lines()) == len(read_lines("faces-earlier.jsonl")) == 4


def test_shards_form_one_parquet_dataset_even_if_some_are_empty():
    write_images(3)
    for number in range(5):
        run_stub_job("photos", records={"parquet": f"table/{number}.parquet"}, shard=Shard(number, 5))
    assert sorted(pd.read_parquet("table")["source"]) == [f"photos/{name}" for name in list_names("photos")]
    assert len(list_names("table")) == 5


def test_a_truncated_video_keeps_its_readable_frames(make_video, capsys):
    noise = np.random.default_rng(0).integers(0, 256, (40, 48, 64, 3), np.uint8)
    path = make_video(Path("cut.mkv"), noise)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert run_stub_job("cut.mkv", "missing.mp4").totals.failure_count == 2
    assert "cut.mkv: damaged video" in capsys.readouterr().err
    assert 5 < len(list(read_frames("out/cut.mp4"))) == len(read_lines())


def test_a_second_run_loses_nothing():
    for level in (10, 20):
        write_image("a.png", make_gray(level))
        run_stub_job("a.png")
    assert [read_image(name)[0, 0, 0] for name in ("out/a.png", "out/a-2.png")] == [245, 235]
    assert [read_lines(name)[0]["faces"][0]["score"] for name in ("faces-earlier.jsonl", "faces.jsonl")] == [
        10,
        20,
    ]


def test_a_run_without_any_result_leaves_the_earlier_file():
    Path("faces.jsonl").write_text("{}\n")
    run_stub_job("missing.jpg", "gone.jpg")
    assert list_names() == ["faces.jsonl"] and read_lines() == [{}]


def test_unusual_file_names_stay_text_in_every_format():
    names = ["=1+1.png", os.fsdecode(b"caf\xe9.png"), 'a\\ud"\n😀.png']
    for name in names:
        write_image(name, make_gray(3))
    run_stub_job(*names, records=ALL_RECORDS)
    assert [line["source"] for line in read_lines()] == names
    assert pd.read_csv("faces.csv")["source"].tolist() == ["./=1+1.png", "caf\\udce9.png", names[2]]
    assert pd.read_parquet("faces.parquet")["source"].tolist() == [names[0], "caf\\udce9.png", names[2]]


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ({"json": "a.png"}, "name of an image"),
        ({"json": "-", "csv": "-"}, "both"),
        ({"csv": "f.parquet"}, "use --parquet"),
        ({"parquet": "-"}, "binary"),
        ({"csv": "."}, "is a directory"),
        ({"csv": "a.png/f.csv"}, "a parent of this path is a file"),
    ],
)
def test_unusable_record_paths_are_refused_before_any_work(records, cause):
    write_image("a.png", make_gray(3))
    with pytest.raises(FacekpError, match=cause):
        run_stub_job("a.png", records=records)
    assert list_names() == ["a.png"]

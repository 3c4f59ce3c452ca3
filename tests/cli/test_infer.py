import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from paddle_facekp.cli import facekp
from paddle_facekp.images import read_image, write_image
from paddle_facekp.inference.tracker import Tracker

TOOLS = Path(__file__).parents[2] / "tools"


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_and_list_imports(*arguments):
    completed = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
    )
    return completed.stdout, {line.split("|")[-1].strip() for line in completed.stderr.splitlines()}


def test_the_sample_needs_no_heavy_library(portrait):
    _, modules = run_and_list_imports("-m", "paddle_facekp", "infer", "--sample")
    assert "cv2" in modules and not modules & {"paddle", "pandas", "matplotlib", "av", "pyarrow"}
    assert np.abs(read_image("out/grace_hopper.jpg") - portrait.astype(int)).max() > 100


@pytest.mark.parametrize("tool", ["infer", "train", "eval", "export"])
def test_tools_show_examples_without_loading_numpy(tool):
    text, modules = run_and_list_imports(TOOLS / f"{tool}.py", "--help")
    assert f"facekp {tool} " in text.split("Example")[1] and "numpy" not in modules


def test_json_and_csv_hold_the_predictors_output(portrait, predictor):
    write_image("photos/two.png", np.hstack([portrait, portrait]))
    write_image("photos/wall.png", np.full((90, 120, 3), 128, np.uint8))
    result = CliRunner().invoke(facekp, ["infer", "photos", "--json", "faces.jsonl", "--csv", "faces.csv"])
    assert result.exit_code == 0 and not Path("out").exists()
    two, wall = map(json.loads, Path("faces.jsonl").read_text().splitlines())
    assert wall == {
        "source": "photos/wall.png",
        "frame": None,
        "time": None,
        "width": 120,
        "height": 90,
        "faces": [],
    }
    faces = predictor("photos/two.png")
    assert len(faces) == 2 and two["faces"] == faces.to_dicts()
    assert pd.read_csv("faces.csv")["nose_tip_x"].tolist() == pytest.approx(faces.points[:, 30, 0], abs=0.01)


def test_a_face_in_a_video_keeps_its_id(portrait, make_video):
    make_video("clip.mp4", [np.roll(portrait[:400], 3 * step, axis=1) for step in range(6)])
    assert CliRunner().invoke(facekp, ["infer", "clip.mp4", "--csv", "faces.csv"]).exit_code == 0
    table = pd.read_csv("faces.csv")
    assert table["frame"].tolist() == list(range(6)) and table["id"].nunique() == 1
    assert np.ptp(table["nose_tip_x"]) == pytest.approx(15, abs=4)


def test_a_missing_file_is_one_line():
    result = CliRunner().invoke(facekp, ["infer", "missing.jpg"])
    assert (result.exit_code, result.output) == (1, "Error: missing.jpg: no such file; check the path\n")


def test_selection_options_reach_the_predictor(portrait):
    write_image("two.jpg", np.hstack([portrait, portrait]))
    Path("list.txt").write_text("two.jpg\n")
    arguments = ["infer", "--input-list", "list.txt", "--json", "-"]
    (face,) = json.loads(CliRunner().invoke(facekp, [*arguments, "--max-faces", "1"]).stdout)["faces"]
    assert len(face["points"]) == 68
    assert json.loads(CliRunner().invoke(facekp, [*arguments, "--min-score", "1"]).stdout)["faces"] == []


def test_events_are_listed_summarized_and_plotted(portrait, make_video):
    make_video("clip.mp4", [portrait[:400]] * 20)
    result = CliRunner().invoke(facekp, ["infer", "clip.mp4", "--events", "e.csv", "--timeline", "e.png"])
    assert result.exit_code == 0 and "PERCLOS" in result.stderr
    assert Path("e.csv").read_text() == "source,id,kind,start,end,duration\n"
    assert read_image("e.png").std() > 0 and not Path("out").exists()


@pytest.mark.parametrize("shard", ["3/2", "1/0", "1", "-1/2"])
def test_an_invalid_shard_is_a_usage_error(shard):
    result = CliRunner().invoke(facekp, ["infer", "--sample", "--shard", shard])
    assert result.exit_code == 2 and "I/N" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["infer", ""], 1, "input path is empty"),
        (["infer", "--sample", "--parquet", ""], 2, "--parquet: the value is empty"),
        (["sticker", "a.jpg", "--blur", "--out", ""], 2, "--out: the value is empty"),
        (["infer", "a.mp4", "--timeline", "file/a.png"], 1, "a parent of this path is a file"),
        (["infer", "--sample", "--timeline", "a.png"], 0, "no video frame was read"),
    ],
)
def test_an_unusable_path_is_reported(arguments, status, cause):
    Path("file").touch()
    result = CliRunner().invoke(facekp, arguments)
    assert result.exit_code == status and cause in result.stderr and os.listdir() == ["file"]


def test_show_without_a_display_is_one_line(monkeypatch):
    monkeypatch.setattr("sys.executable", "false")  # as when Qt aborts
    result = CliRunner().invoke(facekp, ["infer", "--sample", "--show"])
    assert result.exit_code == 1 and result.stderr.startswith("Error: no display")


def test_a_job_resumed_after_sigkill_has_each_input_once(portrait):
    write_image("small.jpg", np.ascontiguousarray(portrait[::8, ::8]))
    Path("photos").mkdir()
    names = [f"{index:03}.jpg" for index in range(300)]
    for name in names:
        os.link("small.jpg", f"photos/{name}")
    arguments = ["infer", "photos", "--out", "out", "--parquet", "a.parquet", "--resume", "--workers", "2"]
    script = "from paddle_facekp.inference.batch import job; job._COMMIT_INTERVAL_SECONDS = 0.01\n"
    script += "from paddle_facekp.cli import main; main()"
    with subprocess.Popen([sys.executable, "-c", script, *arguments], stderr=subprocess.PIPE) as process:
        while not Path("out/010.jpg").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
        process.communicate(timeout=60)  # returns when the orphaned worker has exited too
    result = CliRunner().invoke(facekp, arguments)
    assert result.exit_code == 0 and "Resuming after" in result.stderr
    assert pd.read_parquet("a.parquet")["source"].tolist() == [f"photos/{name}" for name in names]
    assert sorted(os.listdir("out")) == names and not list(Path().glob(".*"))


# The first run blocks after 20 frames of each video, so that the kill does not depend on timing.
BLOCKING_SCRIPT = """
import pathlib, threading
from paddle_facekp.cli import main
from paddle_facekp.inference.batch import checkpoints

checkpoints._SAVE_INTERVAL_SECONDS = -1
save = checkpoints.VideoCheckpoint.save

def save_and_block(checkpoint):
    save(checkpoint)
    if checkpoint.state.frame_count == 20:
        pathlib.Path(checkpoint.state.source + ".blocked").touch()
        threading.Event().wait()

checkpoints.VideoCheckpoint.save = save_and_block
main()
"""


@pytest.mark.parametrize("names", [["a.mp4"], ["a.mp4", "b.ts"]])
def test_videos_continue_after_sigkill_with_their_ids(portrait, make_video, monkeypatch, names):
    face, wall = portrait[:400:2, ::2], np.full((200, 256, 3), 128, np.uint8)
    # Id 0 has left before the kill, id 1 stays, and a third face appears where id 0 was.
    scenes = [(face, wall)] * 3 + [(wall, wall)] * 12 + [(wall, face)] * 10 + [(face, face)] * 10
    for name in names:
        make_video(name, [np.hstack(scene) for scene in scenes])
    arguments = ["infer", *names, "--parquet", "a.parquet", "--csv", "a.csv", "--workers", "2", "--resume"]
    with subprocess.Popen([sys.executable, "-c", BLOCKING_SCRIPT, *arguments]) as process:
        while len(list(Path().glob("*.blocked"))) < len(names) and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    timestamps, update = [], Tracker.update
    monkeypatch.setattr(Tracker, "update", lambda *values: timestamps.append(values[2]) or update(*values))
    assert CliRunner().invoke(facekp, arguments).exit_code == 0
    assert len(timestamps) == 16 * len(names) and min(timestamps) == pytest.approx(1.9)
    table, rows = pd.read_parquet("a.parquet"), pd.read_csv("a.csv")
    assert table[["source", "frame"]].to_numpy().tolist() == [[name, n] for name in names for n in range(35)]
    assert len(rows) == table["face_count"].sum() and not list(Path().glob(".*"))
    for name in names:
        ids = [[face["id"] for face in faces] for faces in table["faces"][table["source"] == name]]
        assert (ids[0], ids[19], ids[20]) == ([0], [1], [1]) and ids[-1][0] == 1 < ids[-1][1]


def test_a_sticker_is_drawn_under_the_points():
    for options in ["--out", "plain"], ["--out", "sticker", "--sticker", "sunglasses"]:
        assert CliRunner().invoke(facekp, ["infer", "--sample", *options]).exit_code == 0
    plain, with_sticker = (
        read_image(f"{name}/grace_hopper.jpg")[175:205, 200:330] for name in ("plain", "sticker")
    )
    assert with_sticker.mean() < plain.mean() - 10

import json
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from paddle_facekp.cli import facekp
from paddle_facekp.images import read_image, write_image
from paddle_facekp.video import read_frames
from paddle_facekp.video_writer import write_video


def run_sticker(*arguments):
    return CliRunner().invoke(facekp, ["sticker", *arguments], catch_exceptions=False)


@pytest.fixture(autouse=True)
def input_directory(tmp_path, monkeypatch, portrait):
    monkeypatch.chdir(tmp_path)
    write_image("photo.png", portrait)
    Image.new("RGBA", (21, 101), (0, 255, 0, 255)).save("bar.png")


def test_built_in_and_custom_stickers_combine(portrait, predictor):
    anchors = ["--anchor", "nose_tip=10,0", "--anchor", "chin=10,100"]
    assert (
        run_sticker("photo.png", "--sticker", "sunglasses", "--sticker", "bar.png", *anchors).exit_code == 0
    )
    image, points = read_image("out/photo.png"), predictor(portrait).points[0]
    x, y = points[[30, 8]].mean(axis=0).astype(int)
    assert image[y, x].tolist() == [0, 255, 0]
    x, y = points[27].astype(int)
    assert (image[y - 5 : y + 15, x - 50 : x + 50] != portrait[y - 5 : y + 15, x - 50 : x + 50]).mean() > 0.5
    assert (image[450:] == portrait[450:]).all()


def test_a_face_that_enters_a_video_is_blurred_from_its_first_frame(portrait):
    with write_video("clip.mp4", 30) as writer:
        for number in range(6):
            frame = portrait.copy()
            frame[100:340, 160:370] = frame[100:340, 160:370] if number >= 2 else 128
            writer.add(frame)
    assert run_sticker("clip.mp4", "--blur", "--out", "blurred").exit_code == 0

    def measure_detail(image):
        return cv2.Laplacian(np.ascontiguousarray(image[170:290, 210:320]), cv2.CV_32F).std()

    details = [measure_detail(frame) for frame in read_frames("blurred/clip.mp4")]
    assert len(details) == 6 and max(details) < measure_detail(portrait) / 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--blur", "--max-faces", "1"], "omit --max-faces"),
        (["--blur", "--detector", "har"], "haar"),
        (["--sticker", "glasses"], "did you mean 'sunglasses'"),
        (["--sticker", "bar.png", "--anchor", "chin"], "LANDMARK=X,Y"),
        (["--sticker", "hat", "--anchor", "chin=1,2"], "one custom image"),
        (["--sticker", "bar.png", "--anchor", "chinn=1,2", "--anchor", "nose=3,4"], "did you mean 'chin'"),
    ],
)
def test_usage_errors_are_named_before_anything_is_written(tmp_path, arguments, message):
    result = run_sticker("photo.png", *arguments)
    assert result.exit_code != 0 and message in result.stderr and not (tmp_path / "out").exists()


def test_blurred_outputs_never_stand_beside_an_unblurred_file_of_their_name(portrait):
    assert run_sticker("photo.png").exit_code == 0
    refused = run_sticker("photo.png", "--blur", "--out", "out")
    assert refused.exit_code == 1 and "could be mistaken" in refused.stderr
    assert [path.name for path in Path("out").iterdir()] == ["photo.png"]
    assert run_sticker("photo.png", "--blur").exit_code == run_sticker("photo.png", "--blur").exit_code == 0
    assert (read_image("blurred/photo.png") != portrait).any() and Path("blurred/photo-2.png").exists()


def test_blur_reports_its_regions_and_the_files_without_a_face():
    result = run_sticker("photo.png", "bar.png", "--blur", "--json", "-")
    first, second = map(json.loads, result.stdout.splitlines())
    x, y = first["faces"][0]["points"][30]
    assert any(x1 < x < x2 and y1 < y < y2 for x1, y1, x2, y2 in first["blurred"])
    assert second["blurred"] == [] and "bar.png: no face found" in result.stderr


@pytest.mark.parametrize(("options", "stream_count"), [([], 1), (["--mute"], 0)])
def test_mute_omits_the_audio(make_video, options, stream_count):
    make_video("clip.mp4", [np.zeros((48, 64, 3), np.uint8)] * 3, sound="aac")
    assert run_sticker("clip.mp4", *options).exit_code == 0
    with av.open("out/clip.mp4") as container:
        assert len(container.streams.audio) == stream_count

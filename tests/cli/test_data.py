import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

from paddle_facekp.cli import facekp
from paddle_facekp.data.readers import read_annotations
from paddle_facekp.data.writers import write_annotations
from paddle_facekp.images import read_image, sample_photo, write_image


def run_data(*arguments, status=0):
    result = CliRunner().invoke(facekp, ["data", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture(autouse=True)
def faces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_data("practice", "faces", "--count", "12")


def test_check_passes_a_correct_set():
    output = run_data("check", "faces")
    assert "12 faces in 12 images, 3 groups, 68 points" in output and "No faults" in output


def test_check_compares_the_sets_of_a_directory():
    shutil.copyfile("faces/labels.csv", "faces/test.csv")
    output = run_data("check", "faces", status=1)
    assert "people, videos or images in both: 3" in output and "and 7 more" in output
    assert run_data("check", "faces", "--all", status=1).count("looks like") == 12


def test_convert_names_losses_and_replaces_nothing():
    assert "cannot store fractions of a pixel" in run_data("convert", "faces", "a.xml")
    assert len(read_annotations("a.xml")) == 12
    assert "exists already" in run_data("convert", "faces", "a.xml", status=1)


def test_check_names_a_fault_and_its_command_repairs_it():
    faces = read_annotations("faces")
    write_annotations(replace(faces, points=faces.points / 2), "small.csv")
    command = re.search(r"`facekp data (.*)`", run_data("check", "small.csv", status=1))[1]
    run_data(*command.split())
    assert_allclose(read_annotations("fixed.json").points, faces.points, atol=3)
    assert "expected scale=NUMBER" in run_data(
        "convert", "small.csv", "a.csv", "--repair", "scale=0", status=1
    )


def test_a_wrong_path_is_one_line():
    assert run_data("check", "nowhere.csv", status=1) == "Error: nowhere.csv does not exist: check the path\n"


def test_fetch_names_a_wrong_zip():
    assert "not a complete zip" in run_data(
        "fetch", "youtube-faces", "--source", "faces/labels.csv", status=1
    )


def test_show_draws_different_augmentations_and_keeps_earlier_images():
    assert [run_data("show", "faces", "--count", "1").strip() for _ in range(2)] == [
        "samples.png",
        "samples-2.png",
    ]
    sheet = read_image("samples.png")
    assert np.array_equal(sheet, read_image("samples-2.png"))
    tiles = [sheet[3:227, 3 + 227 * column :][:, :224].tobytes() for column in range(5)]
    assert len(set(tiles)) == 5


@pytest.mark.parametrize("format", ["labelme", "cvat", "yolo", "label-studio"])
def test_label_writes_the_models_points_and_skips_a_damaged_image(predictor, format):
    write_image("photos/wall.png", np.full((64, 64, 3), 128, np.uint8))
    shutil.copyfile(sample_photo(), "photos/face.jpg")
    Path("photos/broken.jpg").write_text("not an image")
    output = run_data("label", "photos", "--out", "labels", "--format", format, status=1)
    assert "broken.jpg" in output and "Model-labelled" in Path("labels/README.md").read_text()
    labels = read_annotations("labels")
    assert len(labels) == 1 and [image.name for image in labels.background_images] == ["wall.png"]
    assert_allclose(labels.points, predictor("photos/face.jpg").points, atol=0.01)

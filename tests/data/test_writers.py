import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from paddle_facekp import FacekpError, Scheme
from paddle_facekp.data.practice import make_practice_set
from paddle_facekp.data.readers import read_annotations
from paddle_facekp.data.writers import get_writable_formats, write_annotations

TARGETS = {"csv": "a.csv", "coco": "a.json", "dlib": "a.xml", "pts": "a", "labelme": "a", "cvat": "a"}
TARGETS |= {"yolo": "a", "label-studio": "a"}


@pytest.fixture
def faces(tmp_path):
    return read_annotations(make_practice_set(tmp_path / "faces", 12))


@pytest.mark.parametrize("format", TARGETS)
def test_plain_labels_round_trip(faces, tmp_path, format):
    losses = write_annotations(faces, tmp_path / "out" / TARGETS[format], format)
    restored = read_annotations(tmp_path / "out" / TARGETS[format])
    assert len(losses) == (format == "dlib")
    assert_allclose(restored.points, faces.points.round() if losses else faces.points, atol=1e-9)
    assert (restored.scheme, restored.groups) == (faces.scheme, faces.groups)
    assert [image.read_bytes() for image in restored.images] == [image.read_bytes() for image in faces.images]


@pytest.mark.parametrize("format", TARGETS)
def test_exactly_the_lost_features_are_listed(faces, tmp_path, format):
    complete = replace(
        faces.select([0, 0, 1, 4]),
        points=faces.points[:4, [36, 45, 30]].copy(),
        scheme=Scheme("mine", ("right", "left", "nose"), (1, 0, 2), (0, 1)),
        boxes=np.arange(16.0).reshape(4, 4),
        groups=["ann", "ann", "bo", "bo"],
        covered=np.eye(4, 3, dtype=bool),
        ignored=np.array([False, True, False, False]),
        background_images=[faces.images[9]],
    )
    if format != "cvat":
        complete.points[3, 1] = np.nan
    losses = " ".join(write_annotations(complete, tmp_path / TARGETS[format], format))
    restored = read_annotations(tmp_path / TARGETS[format])
    with_scheme = read_annotations(tmp_path / TARGETS[format], complete.scheme)
    if format == "yolo":  # it omits the ignored face
        assert "ignored" in losses
        complete = replace(complete.select([0, 2, 3]), ignored=np.ones(3, bool))
    assert_allclose(with_scheme.points, complete.points, atol=0.5)
    kept = {
        "mirror pairs": restored.scheme == complete.scheme,
        "of the points": restored.scheme.names == complete.scheme.names,
        "one person": restored.groups == complete.groups,
        "covered": np.array_equal(with_scheme.covered, complete.covered),
        "boxes": np.allclose(restored.boxes, complete.boxes),
        "ignored": np.array_equal(restored.ignored, complete.ignored),
        "without a face": len(restored.background_images) == 1,
        "fractions": np.allclose(with_scheme.points, complete.points, atol=1e-9, equal_nan=True),
    }
    assert {phrase: phrase not in losses for phrase in kept} == kept


@pytest.mark.parametrize("format", TARGETS)
def test_labels_of_an_exif_rotated_image_round_trip(faces, tmp_path, format):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(faces.load_image(0)[:, :200])).save(tmp_path / "rotated.jpg", exif=exif)
    faces = replace(faces.select([0]), images=[tmp_path / "rotated.jpg"], points=faces.points[:1] * 0.8)
    write_annotations(faces, tmp_path / "out" / TARGETS[format], format)
    restored = read_annotations(tmp_path / "out" / TARGETS[format])
    assert_allclose(restored.points, faces.points, atol=0.5)
    assert_allclose(restored.load_image(0).astype(int), faces.load_image(0), atol=60)


def test_every_writable_format_is_tested():
    assert get_writable_formats().keys() == TARGETS.keys()


def test_pts_files_do_not_clash(faces, tmp_path):
    names = ["a.jpg", "a.jpg", "a_1.jpg", "a.png", "sub/a.jpg"]
    (tmp_path / "sub").mkdir()
    for row, name in enumerate(names):
        shutil.copyfile(faces.images[row], tmp_path / name)
    faces = replace(faces.select(range(5)), images=[tmp_path / name for name in names])
    write_annotations(faces, tmp_path / "out")

    def list_contents(faces):
        return sorted(
            zip(faces.points.round(6).tolist(), [i.read_bytes() for i in faces.images], strict=True)
        )

    assert list_contents(read_annotations(tmp_path / "out")) == list_contents(faces)


def test_kaggle_pixels_become_files(tmp_path):
    (tmp_path / "k.csv").write_text("nose_x,nose_y,Image\n0,1,0 1 2 255")
    write_annotations(read_annotations(tmp_path / "k.csv"), tmp_path / "k.json")
    assert_array_equal(read_annotations(tmp_path / "k.json").load_image(0)[..., 0], [[0, 1], [2, 255]])


def test_text_is_no_formula_in_a_spreadsheet(faces, tmp_path):
    faces = replace(faces.select([0]), images=[tmp_path / "=1+1.jpg"], groups=["@ann"])
    write_annotations(faces, tmp_path / "a.csv")
    assert list(csv.reader((tmp_path / "a.csv").read_text("utf-8").splitlines()))[1][:2] == [
        "./=1+1.jpg",
        "'@ann",
    ]
    restored = read_annotations(tmp_path / "a.csv")
    assert (restored.images, restored.groups) == (faces.images, faces.groups)


@pytest.mark.parametrize(
    ("target", "format", "cause"),
    [
        ("faces/labels.csv", None, "exists already"),
        ("a.txt", None, "end the name"),
        ("a.csv", "coco", "must end"),
    ],
)
def test_refusals_leave_everything_as_it_was(faces, tmp_path, target, format, cause):
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    with pytest.raises(FacekpError, match=cause):
        write_annotations(faces, tmp_path / target, format)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before

import shutil
from dataclasses import replace

import numpy as np
import pytest

from paddle_facekp import FacekpError
from paddle_facekp.data.check import check_sets, require_images
from paddle_facekp.data.practice import make_practice_set
from paddle_facekp.data.readers import read_annotations
from paddle_facekp.images import write_image
from paddle_facekp.structures.schemes import make_numbered_scheme


@pytest.fixture
def faces(tmp_path):
    return read_annotations(make_practice_set(tmp_path, 12))


def find_faults(**sets):
    return {finding.kind: finding.cases for finding in check_sets(sets)}


FAULTS = {
    "swapped": lambda points, mirror: points[..., ::-1],
    "mirrored": lambda points, mirror: points[..., list(mirror), :],
    "outside": lambda points, mirror: points * 3,
}


@pytest.mark.parametrize("kind", FAULTS)
@pytest.mark.parametrize("known_scheme", [True, False])
def test_one_bad_face_is_named(faces, kind, known_scheme):
    faces.points[5] = FAULTS[kind](faces.points[5], faces.scheme.mirror)
    faces.points[2, 10:40] = np.nan
    faces = faces if known_scheme else replace(faces, scheme=make_numbered_scheme(68))
    assert find_faults(train=faces) == {kind: ["face 6 (practice001_01.jpg)"]}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_of_the_whole_file_is_found(faces, kind):
    faces = replace(faces, points=FAULTS[kind](faces.points, faces.scheme.mirror).copy())
    assert len(find_faults(train=faces)[kind]) == 12


def test_rolled_heads_and_faces_cut_by_the_border_are_no_faults(faces):
    faces.points[0] = (faces.points[0] - 112) @ [[0, 1], [-1, 0]] + 112
    faces.points[1] = 224 - faces.points[1]
    faces.points[2, :, 0] -= faces.points[2, :, 0].min() + 20
    assert find_faults(train=faces) == {}


def test_a_profile_cut_in_half_is_no_fault_but_a_stray_point_is(faces):
    faces.points[0, :17, 0] -= 150
    faces.points[1, 30] = (900, 100)
    assert find_faults(train=faces)["outside"] == ["face 2 (practice000_01.jpg)"]


def test_eyes_at_one_position(faces):
    faces.points[0, 45] = faces.points[0, 36]
    assert list(find_faults(train=faces)) == ["collapsed"]


def test_a_row_without_points(faces):
    faces.points[0] = np.nan
    assert list(find_faults(train=faces)) == ["empty"]


def test_a_copy_under_another_name_is_a_duplicate_but_a_second_face_is_not(faces):
    shutil.copyfile(faces.images[0], faces.images[7])
    faces.points[7] = faces.points[0] + 1
    faces.images[8], faces.points[8] = faces.images[0], faces.points[0] / 3
    assert find_faults(train=faces) == {
        "duplicate": ["face 8 (practice001_03.jpg) repeats face 1 (practice000_00.jpg)"]
    }


def test_leaks_by_person_and_by_image(faces):
    assert find_faults(train=faces.select(range(8)), test=faces.select(range(8, 12))) == {}
    write_image(faces.images[11], faces.load_image(0) // 2 + 30)
    leaks = find_faults(train=faces.select(range(6)), test=faces.select(range(6, 12)))
    assert leaks["shared-group"] == ["practice001"]
    (pair,) = leaks["near-identical"]
    assert faces.images[0].name in pair and faces.images[11].name in pair


def test_missing_damaged_and_truncated_images(faces):
    require_images(faces)
    faces.images[0].unlink()
    with pytest.raises(FacekpError, match=r"practice000_00\.jpg: no such file"):
        require_images(faces)
    faces.images[1].write_text("not an image")
    with pytest.raises(FacekpError, match=r"2 of 12 .*00\.jpg \(missing\), .*01\.jpg \(unreadable\)"):
        require_images(faces)
    faces.images[2].write_bytes(faces.images[2].read_bytes()[:2000])
    assert {kind: len(cases) for kind, cases in find_faults(train=faces).items()} == {"unreadable": 3}


def test_youtube_faces_leaks(real_data):
    tables = {name: real_data / f"youtube_faces/{name}_frames_keypoints.csv" for name in ("training", "test")}
    leaks = find_faults(**{name: read_annotations(table) for name, table in tables.items()})
    assert len(leaks["shared-group"]) == 347 and len(leaks["near-identical"]) > 200

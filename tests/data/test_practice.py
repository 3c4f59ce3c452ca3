import pytest

from paddle_facekp import FacekpError
from paddle_facekp.data.check import check_sets
from paddle_facekp.data.practice import make_practice_set
from paddle_facekp.data.readers import read_annotations


def test_set_is_valid_and_has_the_youtube_faces_layout(tmp_path):
    labels = make_practice_set(tmp_path, 12)
    faces = read_annotations(tmp_path)
    assert labels.read_text().startswith(",0,1,2,")
    assert (faces.points.shape, len(set(faces.groups))) == ((12, 68, 2), 3)
    assert check_sets({"practice": faces}) == []
    assert "nothing about real faces" in (tmp_path / "README.md").read_text()


def test_labels_match_the_rendered_face(tmp_path):
    faces = read_annotations(make_practice_set(tmp_path, 8))
    for row, points in enumerate(faces.points.round().astype(int)):
        red = faces.load_image(row)[..., 0]
        brow, forehead = points[19], (points[21] + points[22]) // 2
        assert red[brow[1], brow[0]] < red[forehead[1], forehead[0]] - 10


def test_seed_determines_the_set(tmp_path):
    first, again, other = (
        make_practice_set(tmp_path / f, 2, seed) for f, seed in zip("abc", (0, 0, 1), strict=True)
    )
    assert first.read_text() == again.read_text() != other.read_text()


def test_existing_set_is_reused_only_with_equal_arguments(tmp_path):
    assert make_practice_set(tmp_path, 2) == make_practice_set(tmp_path, 2)
    with pytest.raises(FacekpError, match="exists already"):
        make_practice_set(tmp_path, 3)

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from paddle_facekp import FacekpError, Faces, Scheme
from paddle_facekp.data.readers.assemble import assemble_annotations
from paddle_facekp.data.writers import write_annotations
from paddle_facekp.images import write_image
from paddle_facekp.structures.boxes import compute_tight_boxes
from paddle_facekp.structures.canonical_face import load_canonical_face
from paddle_facekp.structures.named_points import convert_points
from paddle_facekp.structures.schemes import get_scheme, make_numbered_scheme
from paddle_facekp.training.evaluation import match_faces, predict_labelled, score, select_shared_points
from paddle_facekp.training.evaluation.prediction_files import read_predictions
from paddle_facekp.training.evaluation.tables import build_subset_table

FIVE = get_scheme(5)
FACE = np.array([[10, 10], [30, 10], [20, 20], [12, 30], [28, 30]], float)
POINTS = np.stack([FACE, FACE + 50, FACE + 5])


@pytest.fixture
def labels(tmp_path):
    """Two faces in a/1.png and one in b/1.png."""
    images = [tmp_path / "data" / directory / "1.png" for directory in "aab"]
    for image in images:
        write_image(image, np.zeros((100, 100, 3), np.uint8))
    return assemble_annotations(tmp_path, images, POINTS.copy(), FIVE)


class BoxPredictor:
    """Predicts FACE at each box's corner, and detects only the face at (60, 60)."""

    scheme = FIVE

    def __init__(self, box="points"):
        self.card = SimpleNamespace(
            preprocessing=SimpleNamespace(box=box), scheme=FIVE, mean_shape=FACE / 20 - 1
        )

    def __call__(self, image, boxes=None):
        boxes = compute_tight_boxes(POINTS[1:2]) if boxes is None else boxes
        points = FACE - 10 + boxes[:, None, :2]
        return Faces(points, np.ones((len(boxes), 5)), boxes, np.ones(len(boxes)), FIVE)


def test_given_boxes_are_predicted_row_for_row(labels):
    assert predict_labelled(BoxPredictor(), labels) == pytest.approx(POINTS)


def test_a_model_trained_on_the_files_boxes_gets_those(labels):
    labels.boxes[0] = (0, 0, 40, 40)
    assert predict_labelled(BoxPredictor("file"), labels) == pytest.approx(np.stack([FACE - 10, *POINTS[1:]]))


def test_a_half_labelled_face_gets_the_box_of_a_whole_one(labels):
    labels.points[1, :2] = np.nan
    assert predict_labelled(BoxPredictor(), labels) == pytest.approx(POINTS)


def test_end_to_end_counts_the_faces_not_found(labels):
    result = score("echo", predict_labelled(BoxPredictor(), labels, end_to_end=True), labels)
    assert result.scores.missed == 2
    assert result.scores.errors.tolist() == [1, 0, 1]


def test_ignored_faces_are_not_scored(labels):
    labels.ignored[0] = True
    scores = score("echo", predict_labelled(BoxPredictor(), labels), labels).scores
    assert (scores.faces, scores.missed, scores.nme) == (2, 0, 0)


def test_one_found_face_serves_only_the_nearer_label():
    matched = match_faces(FACE[None] + 4, POINTS, FIVE)
    assert np.isnan(matched[:2]).all() and matched[2] == pytest.approx(FACE + 4)


def make_labels(scheme):
    points = np.random.default_rng(0).uniform(5, 90, (1, len(scheme), 2))
    return assemble_annotations(Path(), [Path("a.png")], points, scheme)


@pytest.mark.parametrize(
    ("labelled", "predicted", "expected"),
    [(98, [68], 68), (98, [98, 68], 68), (68, [98], 68), (98, [478], 68), (68, [478], 68), (5, [68], 5)],
)
def test_builtin_schemes_are_scored_on_a_builtin_subset(labelled, predicted, expected):
    shared = select_shared_points(make_labels(get_scheme(labelled)), list(map(get_scheme, predicted)))
    assert shared.scheme == get_scheme(expected)


def test_other_schemes_are_scored_on_the_points_that_they_share():
    labels = make_labels(get_scheme(15))
    shared = select_shared_points(labels, [FIVE])
    assert set(shared.scheme.names) == set(FIVE.names) and shared.scheme.normalizer == (1, 0)
    assert shared.points.tolist() == labels.points[:, [0, 1, 10, 11, 12]].tolist()


@pytest.mark.parametrize(
    "labelled", [make_numbered_scheme(9), Scheme("own", tuple(f"own{i}" for i in range(68)))]
)
def test_unrelated_schemes_are_refused(labelled):
    with pytest.raises(FacekpError, match="cannot be scored"):
        select_shared_points(make_labels(labelled), [get_scheme(68)])


@pytest.mark.parametrize("scheme", [68, 98])
def test_a_mesh_model_gets_the_box_of_its_own_points(scheme):
    mesh, boxes_seen = get_scheme(478), []
    shape = load_canonical_face().vertices[:, :2].astype(float)
    points = shape[None] / 2 + 50

    def predict(image, boxes):
        boxes_seen.append(boxes)
        return Faces(points, np.ones((1, 478)), boxes, np.ones(1), mesh)

    predict.scheme = mesh
    predict.card = SimpleNamespace(scheme=mesh, mean_shape=shape, preprocessing=SimpleNamespace(box="points"))
    labelled = convert_points(points, mesh, get_scheme(scheme), partial=True)
    labels = assemble_annotations(
        Path(), [np.zeros((99, 99, 3), np.uint8)], labelled, get_scheme(scheme), groups=["a"]
    )
    labels = select_shared_points(labels, [mesh])
    assert score("mesh", predict_labelled(predict, labels), labels).scores.nme == pytest.approx(0, abs=1e-5)
    assert boxes_seen[0] == pytest.approx(compute_tight_boxes(points))


def test_attribute_subsets(labels):
    labels = replace(labels, attributes={"blur": np.array([True, True, False]), "pose": np.zeros(3, bool)})
    result = score("a", POINTS + np.array([1, 3, 0])[:, None, None] * (1, 0), labels)
    assert build_subset_table([result], labels)[1:] == [["blur (2 faces)", "10.00 / 50.00"]]


def test_point_names_match_in_any_letter_case(labels, tmp_path):
    labels = replace(labels, scheme=Scheme("own", tuple("abcde")))
    write_annotations(
        replace(labels, scheme=Scheme("own", tuple("EDCBA")), points=POINTS[:, ::-1]), tmp_path / "p.csv"
    )
    assert read_predictions(tmp_path / "p.csv", labels) == pytest.approx(POINTS)


def write_json_lines(path, faces_by_source):
    records = (
        {"source": source, "faces": [{"points": face.tolist()} for face in faces]}
        for source, faces in faces_by_source.items()
    )
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.mark.parametrize("name", ["saved.jsonl", "saved.json"])
def test_json_lines_from_another_machine_match_by_path_and_position(labels, tmp_path, name):
    faces = {"D:\\faces\\b\\1.png": POINTS[2:], "D:\\faces\\a\\1.png": [FACE + 900, POINTS[1], POINTS[0]]}
    assert read_predictions(write_json_lines(tmp_path / name, faces), labels) == pytest.approx(POINTS)


def test_an_image_without_predictions_is_missed_despite_another_of_its_name(labels, tmp_path):
    predicted = read_predictions(write_json_lines(tmp_path / "saved.jsonl", {"a/1.png": POINTS[:2]}), labels)
    assert predicted[:2] == pytest.approx(POINTS[:2]) and np.isnan(predicted[2]).all()


@pytest.mark.parametrize(
    ("faces", "message"),
    [
        ({"1.png": POINTS}, "give names with directories"),
        ({"x/a/1.png": POINTS, "y/a/1.png": POINTS}, "keep one of them"),
        ({"other.png": POINTS}, "no face for any labelled image"),
        ({"a/1.png": POINTS, "b/1.png": POINTS[:, :4]}, "line 2"),
        ({"a/1.png": POINTS[:, :4]}, "4 predicted points"),
    ],
)
def test_unclear_files_are_refused(labels, tmp_path, faces, message):
    with pytest.raises(FacekpError, match=f"saved.jsonl.*{message}"):
        read_predictions(write_json_lines(tmp_path / "saved.jsonl", faces), labels)


def test_a_directory_of_pts_files_needs_no_images_beside_it(labels, tmp_path):
    for name, face in zip(["a/1.pts", "a/1_1.pts", "b/1.pts"], POINTS, strict=True):
        (tmp_path / "saved" / name).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(tmp_path / "saved" / name, face + 1)
    assert read_predictions(tmp_path / "saved", labels) == pytest.approx(POINTS)


def test_images_without_names_match_by_row(labels, tmp_path):
    nameless = replace(labels, images=[np.zeros((8, 8, 3), np.uint8) for _ in range(3)])
    saved = write_json_lines(Path(tmp_path, "saved.jsonl"), {"any": POINTS + 1})
    assert read_predictions(saved, nameless) == pytest.approx(POINTS + 1)
    with pytest.raises(FacekpError, match="matched by row"):
        read_predictions(saved, nameless.select([0, 1]))

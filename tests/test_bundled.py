"""The bundled models: behaviour on the sample portrait, accuracy on real faces, and their ONNX copies."""

import shutil

import cv2
import numpy as np
import pandas as pd
import pytest

from paddle_facekp import Predictor
from paddle_facekp.data.annotations import concatenate
from paddle_facekp.data.readers import read_annotations
from paddle_facekp.inference.runtimes import load_runtime
from paddle_facekp.models.card import find_model, read_card
from paddle_facekp.structures.affine import get_affine_matrix, warp_image
from paddle_facekp.structures.boxes import match_boxes
from paddle_facekp.training.evaluation import predict_labelled, score
from paddle_facekp.training.evaluation.scores import compute_point_errors

CORNERS = [36, 39, 42, 45, 48, 54]
WFLW_CORNERS = [60, 64, 68, 72, 76, 82]
KEYPOINT_MODELS = ["fast", "accurate", "mesh"]


def compute_nme(points, expected):
    return compute_point_errors(points, expected, (36, 45)).mean()


@pytest.mark.parametrize("model", KEYPOINT_MODELS)
def test_a_mirror_image_gives_the_mirrored_points(model, portrait):
    predictor = Predictor(model, scheme=68)
    mirrored = predictor(cv2.flip(portrait, 1)).points[:, predictor.scheme.mirror] * (-1, 1) + (511, 0)
    assert compute_nme(mirrored, predictor(portrait).points) < 0.003
    assert predictor.card.preprocessing.lean is None


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_faces_are_found_at_any_roll(predictor, portrait, quarter_turns):
    faces = predictor(np.rot90(portrait, -quarter_turns))
    assert len(faces) == 1
    assert abs((faces.pose[0, 2] - 90 * quarter_turns + 180) % 360 - 180) < 10


def test_a_given_box_on_an_inverted_face_gives_inverted_points(predictor, portrait):
    upright = predictor(portrait)
    corner = np.array([511, 599])
    faces = predictor(portrait[::-1, ::-1], boxes=(corner - upright.boxes.reshape(2, 2)[::-1]).ravel())
    assert compute_nme(corner - faces.points, upright.points) < 0.03


@pytest.mark.parametrize(
    ("model", "scheme", "corners"),
    [("fast", 98, WFLW_CORNERS), ("accurate", 98, WFLW_CORNERS), ("mesh", 478, [33, 133, 362, 263, 61, 291])],
)
def test_all_schemes_agree_on_the_corners(predictor, portrait, model, scheme, corners):
    points = Predictor(model, scheme=scheme)(portrait).points
    assert points.shape == (1, scheme, 2)
    assert np.linalg.norm(points[:, corners] - predictor(portrait).points[:, CORNERS], axis=2).mean() < 6


def test_the_mesh_nose_is_nearer_than_the_ears(portrait):
    faces = Predictor("mesh")(portrait)
    assert (faces.points_3d[0, [234, 454], 2] > faces.points_3d[0, 1, 2] + 50).all()
    assert faces.blendshapes["jawOpen"][0] < 0.2


def test_visibility_falls_on_covered_points(predictor, portrait):
    boxes = predictor(portrait).boxes
    portrait[250:320, 205:325] = 40, 90, 160
    visibility = predictor(portrait, boxes).visibility[0]
    assert visibility[48:].mean() < 0.5 < visibility[36:48].mean()


@pytest.mark.parametrize(("model", "max_nme"), [("fast", 0.0335), ("accurate", 0.0295)])
def test_nme_on_300w_common(model, max_nme, real_data):
    labels = concatenate(
        [read_annotations(real_data / "300w" / name / "testset") for name in ("helen", "lfpw")]
    )
    assert score(model, predict_labelled(Predictor(model), labels), labels).scores.nme < max_nme


@pytest.mark.parametrize(("model", "max_nme"), [("fast", 0.044), ("accurate", 0.041)])
def test_nme_on_300w_indoor(model, max_nme, real_data):
    labels = read_annotations(real_data / "300w" / "01_Indoor")
    assert score(model, predict_labelled(Predictor(model), labels), labels).scores.nme < max_nme


def test_indoor_faces_are_usable_and_confidence_predicts_the_error(predictor, real_data):
    labels, pairs = read_annotations(real_data / "300w" / "01_Indoor"), []
    for image, expected in zip(labels.images, labels.points, strict=True):
        faces = predictor(image)
        errors = compute_point_errors(faces.points, np.broadcast_to(expected, faces.points.shape), (36, 45))
        for index in np.flatnonzero(errors[:, CORNERS].mean(axis=1) <= 0.1)[:1]:
            pairs.append(np.column_stack([1 - faces.confidence[index], errors[index]]))
    assert len(pairs) / len(labels) > 0.98
    assert pd.DataFrame(np.vstack(pairs)).corr("spearman").iloc[0, 1] > 0.46


def test_recall_on_fddb(predictor, real_data):
    labels, matched_count, face_count = read_annotations(real_data / "detection" / "fddb_test.json"), 0, 0
    for rows in labels.group_rows_by_image():
        boxes = labels.boxes[rows][~labels.ignored[rows]]
        boxes = boxes[boxes[:, 3] - boxes[:, 1] >= 40]
        matched_count += len(match_boxes(predictor(labels.images[rows[0]]).boxes, boxes, 0.3))
        face_count += len(boxes)
    assert matched_count / face_count > 0.93


@pytest.mark.parametrize("name", [*KEYPOINT_MODELS, "detector", "mesh_detector"])
def test_the_onnx_copies_equal_the_paddle_weights(name, portrait, tmp_path):
    weights_only = shutil.copytree(find_model(name), tmp_path / name, ignore=shutil.ignore_patterns("*.onnx"))
    card = read_card(weights_only)
    size = card.preprocessing.size
    images = card.preprocessing.normalize(
        warp_image(portrait, get_affine_matrix(263, 228, 230, size), size)[None]
    )
    for head_name in card.head_names:
        actual, expected = (
            load_runtime(path, "cpu", scheme=head_name)(images) for path in (find_model(name), weights_only)
        )
        for output_name, values in expected.items():
            np.testing.assert_allclose(actual[output_name], values, atol=0.02, rtol=0)
    assert ("research only" in card.terms) != name.startswith("mesh")

import io
import itertools
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from paddle_facekp import FacekpError, Predictor
from paddle_facekp.images import sample_photo
from paddle_facekp.models.card import find_model, read_card, write_card
from paddle_facekp.structures.affine import get_affine_matrix, transform_points, warp_image
from paddle_facekp.training.evaluation.scores import compute_point_errors
from paddle_facekp.training.export import export_model

EYES_AND_MOUTH = {36: (208, 194), 45: (320, 189), 48: (234, 279), 54: (298, 275)}  # model-labelled


def compute_nme(found, expected):
    return compute_point_errors(found, expected, (36, 45)).mean()


@pytest.mark.parametrize("settings", [{}, {"model": "accurate"}, {"detector": "haar"}])
def test_the_sample_face(settings):
    faces = Predictor(**settings)(sample_photo())
    assert (faces.points.shape, faces.confidence.shape, faces.ids) == ((1, 68, 2), (1, 68), None)
    np.testing.assert_allclose(faces.points[0, list(EYES_AND_MOUTH)], list(EYES_AND_MOUTH.values()), atol=10)
    assert 0.5 < faces.scores[0] <= 1


def test_yunet_from_a_file(real_data, predictor, portrait):
    faces = Predictor(detector=real_data / "yunet" / "face_detection_yunet_2023mar.onnx")(portrait)
    assert compute_nme(faces.points, predictor(portrait).points) < 0.03


def test_paths_arrays_and_pil_images_agree(predictor, portrait):
    expected = predictor(sample_photo()).points
    for image in portrait, portrait / 255, Image.fromarray(portrait):
        np.testing.assert_allclose(predictor(image).points, expected, atol=0.01)
    assert compute_nme(predictor(cv2.cvtColor(portrait, cv2.COLOR_RGB2GRAY)).points, expected) < 0.03


@pytest.mark.parametrize("shape", [(1, 1), (3, 2000), (480, 640)])
def test_no_face_is_an_empty_result(predictor, shape):
    faces = predictor(np.random.default_rng(0).integers(0, 255, (*shape, 3), np.uint8))
    assert (faces.points.shape, faces.boxes.shape, faces.scores.shape) == ((0, 68, 2), (0, 4), (0,))


@pytest.mark.parametrize(
    ("scale", "degrees"), [(0.17, 0), (0.3, 20), (0.6, 0), (1, 45), (1, -45), (2.2, 0), (4, 10), (11, 0)]
)
def test_small_large_and_rolled_faces(predictor, portrait, scale, degrees):
    size = round(400 * scale)
    crop = get_affine_matrix(265, 220, 400, size, np.radians(degrees))
    faces = predictor(warp_image(portrait, crop, size))
    assert len(faces) == 1
    assert compute_nme(faces.points, transform_points(predictor(portrait).points, crop)) < 0.05


def test_a_face_that_fills_the_photo_or_is_cut_by_its_border(predictor, portrait):
    expected = predictor(portrait).points
    for left, top, right, bottom in (165, 130, 365, 340), (205, 0, 512, 600):
        assert compute_nme(predictor(portrait[top:bottom, left:right]).points + (left, top), expected) < 0.06


def test_each_face_of_a_crowd_once_across_tiles(predictor, portrait):
    tile = cv2.resize(portrait[40:400, 80:440], (90, 90), interpolation=cv2.INTER_AREA)
    faces = predictor(np.tile(tile, (2, 25, 1)))
    assert len({tuple(cell) for cell in faces.points[:, 30] // 90}) == len(faces) == 50
    assert (np.diff(faces.scores) <= 0).all()


def test_given_boxes_are_predicted_in_order(predictor, portrait):
    found = predictor(portrait)
    boxes = [[0, 450, 100, 550], found.boxes[0], [-900, -900, -800, -800]]
    faces = predictor(portrait, boxes=boxes)
    np.testing.assert_allclose(faces.boxes, boxes)
    assert compute_nme(faces.points[1:2], found.points) < 0.03
    assert (faces.scores > 0.5).tolist() == [False, True, False]
    assert len(predictor(portrait, boxes=[])) == 0
    assert len(predictor(portrait, boxes=found.boxes[0])) == 1


@pytest.mark.parametrize(
    "boxes", [[[1, 2, 3]], [[9, 9, 1, 1]], [[1, 1, 1, 1]], [[0, 0, np.nan, 5]], "box", [[[0, 0, 5, 5]]]]
)
def test_invalid_boxes(predictor, portrait, boxes):
    with pytest.raises(FacekpError, match="x1, y1, x2, y2"):
        predictor(portrait, boxes=boxes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "quick"}, "no model 'quick'"),
        ({"model": "detector"}, "holds a face detector"),
        ({"detector": "hog"}, "no detector 'hog'"),
        ({"detector": __file__}, "not a YuNet model"),
        ({"min_face": 2}, "min_face"),
        ({"device": "tpu"}, "device"),
        ({"max_faces": 0}, "max_faces"),
        ({"min_score": 2}, "min_score"),
        ({"scheme": 478}, "does not predict the points of scheme '478'"),
    ],
)
def test_invalid_settings(settings, message):
    with pytest.raises(FacekpError, match=message):
        Predictor(**settings)


def test_confidence_falls_on_covered_points(predictor, portrait):
    clear, covered = predictor(portrait), portrait.copy()
    covered[250:320, 205:325] = 40, 90, 160
    drop = (clear.confidence - predictor(covered, boxes=clear.boxes).confidence)[0]
    assert drop[48:].mean() > max(0.15, 2 * drop[36:48].mean())


def test_threads_share_a_predictor(predictor, portrait):
    images = [portrait[shift:, shift:] for shift in range(0, 64, 4)]
    with ThreadPoolExecutor(4) as pool:
        for faces, image in zip(pool.map(predictor, images), images, strict=True):
            np.testing.assert_array_equal(faces.points, predictor(image).points)


def test_a_paddle_export_gives_the_same_points_on_several_people(predictor, portrait, tmp_path):
    pair = np.hstack([portrait, portrait[:, ::-1] // 2])
    exported = Predictor(export_model("fast", "paddle", tmp_path / "export"))(pair)
    assert len(exported) == 2
    np.testing.assert_allclose(exported.points, predictor(pair).points, atol=0.1, rtol=0)


def test_predicting_imports_nothing_heavy():
    script = (
        "import sys, paddle_facekp, paddle_facekp.images as images\n"
        "assert len(paddle_facekp.Predictor()(images.sample_photo())) == 1\n"
        "print(*{'paddle', 'pandas', 'matplotlib', 'av', 'pyarrow', 'scipy'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.split() == []
    )


def test_bytes_and_file_objects_equal_the_path(predictor):
    contents = sample_photo().read_bytes()
    for image in contents, io.BytesIO(contents):
        np.testing.assert_array_equal(predictor(image).points, predictor(sample_photo()).points)


def test_max_faces_and_min_score_keep_the_best_faces(predictor, portrait):
    image = np.hstack([portrait, cv2.blur(portrait, (25, 25))])
    faces = predictor(image)
    assert len(faces) == 2
    for settings in {"max_faces": 1}, {"min_score": float(faces.scores.mean())}:
        np.testing.assert_allclose(Predictor(**settings)(image).points, faces.points[:1], atol=0.01)


def test_a_pickled_predictor_keeps_its_settings_in_another_directory(portrait, tmp_path, monkeypatch):
    monkeypatch.chdir(find_model("fast").parent)
    original = Predictor("./accurate", max_faces=1)
    monkeypatch.chdir(tmp_path)
    image = np.hstack([portrait, portrait])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(original))(image).points, original(image).points)


def test_predict_images_is_lazy_and_ordered(predictor, portrait):
    images = (portrait[:, : 512 if index % 2 else 64] for index in itertools.count())
    results = itertools.islice(predictor.predict_images(images, workers=2), 6)
    assert [len(faces) for faces in results] == [0, 1] * 3
    with pytest.raises(FacekpError, match="iterable of images"):
        predictor.predict_images("photo.jpg")


def test_a_model_that_lost_to_the_mean_shape_reports_scores_of_zero(portrait, tmp_path, caplog):
    directory = shutil.copytree(find_model("fast"), tmp_path / "model")
    write_card(directory, replace(read_card(directory), training={"beats_mean_shape": False}))
    faces = Predictor(directory)(portrait)
    assert (faces.scores.tolist(), faces.confidence.max()) == ([0], 0)
    assert "mean shape" in caplog.text

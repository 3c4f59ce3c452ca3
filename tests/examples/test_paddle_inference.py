import json
import runpy
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from paddle_facekp import Predictor
from paddle_facekp.backend import paddle
from paddle_facekp.images import write_image
from paddle_facekp.models.card import Card
from paddle_facekp.models.factory import build_network, save_model, weights_of
from paddle_facekp.structures.preprocessing import Preprocessing
from paddle_facekp.structures.schemes import get_scheme
from paddle_facekp.training.export import export_model

EXAMPLE = Path(__file__).parents[2] / "examples" / "paddle_inference.py"
BOX = np.array([175, 160, 350, 330])


def write_grey_model(directory, options):
    """Predicts a rotated face, which its random weights move according to the pixels."""
    shape = np.array([[-0.5, -0.4], [0.5, -0.4], [0, 0], [-0.3, 0.4], [0.3, 0.4]])
    settings = Preprocessing(
        48, shift=0.1, grey=True, channels=1, passes=2, label_mean=23.5, label_std=30, **options
    )
    card = Card("landmarks", {"name": "plain", "convs": [[4, 3]], "dense": []}, get_scheme(5), settings)
    card.mean_shape = shape.tolist()
    paddle.seed(0)
    weights = weights_of(build_network(card))
    weights["head.1.weight"] *= 0.2
    weights["head.1.bias"] = np.float32(shape @ [[0.95, 0.3], [-0.3, 0.95]]).ravel()
    save_model(directory, weights, card)
    return directory


@pytest.mark.parametrize(
    "options", [None, {"flip_test": True}, {"lean": [[0.02, 0]] * 5}, {"realign_threshold": 1.0}], ids=str
)
def test_example_gives_the_predictors_points(options, portrait, tmp_path, monkeypatch, capsys):
    model = write_grey_model(tmp_path / "model", options) if options else "fast"
    export = export_model(model, "paddle", tmp_path / "export")
    predictor = Predictor(model, detector="haar")
    for scale in 0.5, 1, 2:
        image_path, box = tmp_path / "photo.png", BOX * scale
        write_image(image_path, cv2.resize(portrait, None, fx=scale, fy=scale))
        monkeypatch.setattr(sys, "argv", ["example", *map(str, (export, image_path, *box))])
        runpy.run_path(str(EXAMPLE), run_name="__main__")
        points = json.loads(capsys.readouterr().out)
        np.testing.assert_allclose(points, predictor(image_path, boxes=[box]).points[0], atol=0.1, rtol=0)


def test_example_does_not_import_the_package():
    assert "paddle_facekp" not in EXAMPLE.read_text()

"""Model directories that released commits wrote open and predict as they did."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from paddle_facekp import Predictor
from paddle_facekp.backend import paddle
from paddle_facekp.images import sample_photo
from paddle_facekp.inference.runtimes import load_runtime
from paddle_facekp.models.card import WEIGHTS_FILE, read_card, write_card

RELEASED = Path(__file__).parent / "released"
GENERATOR = runpy.run_path(str(RELEASED / "generate.py"))


@pytest.mark.parametrize("name", sorted(path.name for path in RELEASED.glob("format*")))
def test_released_directory_predicts_as_before(name, tmp_path):
    if name.endswith("paddle") and paddle.__version__.startswith("2."):
        pytest.skip("the stored export needs Paddle 3")
    directory = shutil.copytree(RELEASED / name, tmp_path / name)
    if (directory / "shapes.json").exists():
        shapes = json.loads((directory / "shapes.json").read_bytes())
        save_file(GENERATOR["generate_weights"](shapes), directory / WEIGHTS_FILE)
    card, expected = read_card(directory), dict(np.load(directory / "expected.npz"))

    if card.task == "landmarks":
        faces = Predictor(directory, device="cpu")(sample_photo(), GENERATOR["BOXES"])
        np.testing.assert_allclose(faces.points, expected.pop("image_points"), atol=0.05)
    outputs = load_runtime(directory, "cpu")(GENERATOR["generate_images"](card))
    assert outputs.keys() == expected.keys()
    for output_name, values in expected.items():
        np.testing.assert_allclose(outputs[output_name], values, atol=2e-4, rtol=1e-4)

    write_card(directory, card)
    assert read_card(directory) == card

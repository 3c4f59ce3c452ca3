"""Writes the model directories beside this file, with the code of a released commit.

    PYTHONPATH=CHECKOUT_OF_5201a52 python generate.py 1
    PYTHONPATH=CHECKOUT_OF_76e120c python generate.py 2

Weights are not stored: `generate_weights` recreates them from the released keys in shapes.json.
"""

import json
import sys
from pathlib import Path

import numpy as np

BOXES = [[175, 160, 350, 330], [60, 300, 160, 420]]


def generate_weights(shapes):
    random = np.random.RandomState(0)  # the stream of this generator is frozen across NumPy versions
    weights = {}
    for key, shape in shapes.items():
        values = random.standard_normal(shape)
        if key.endswith("_variance") or (key.endswith("weight") and len(shape) == 1):
            values = 0.8 + 0.05 * values
        elif len(shape) == 1 or key.endswith("readers"):
            values *= 0.1
        elif not key.endswith("queries"):
            values /= np.sqrt(shape[0] if len(shape) == 2 else np.prod(shape[1:]))
        weights[key] = values.astype(np.float32)
    return weights


def generate_images(card):
    size = card.preprocessing.size
    return np.random.RandomState(1).rand(2, card.preprocessing.channels, size, size).astype(np.float32)


def write_directories(version):
    import tempfile

    from paddle_facekp.schemes import get_scheme

    from paddle_facekp import Predictor
    from paddle_facekp.backend import paddle
    from paddle_facekp.images import sample_photo
    from paddle_facekp.inference.runtimes import open_runtime
    from paddle_facekp.models import factory
    from paddle_facekp.models.card import Card, Preprocessing, write_card
    from paddle_facekp.training.export import export_model

    class TinyDetector(paddle.nn.Layer):
        """Keeps a stored detector export small."""

        def __init__(self):
            super().__init__()
            self.fine, self.coarse = paddle.nn.Conv2D(3, 5, 1, 8), paddle.nn.Conv2D(3, 5, 1, 16)

        def forward(self, images):
            return self.fine(images), self.coarse(images)

    mean_shape = [[-0.45, -0.45], [0.45, -0.45], [0, 0], [-0.35, 0.5], [0.35, 0.5]]
    lean = (
        {"lean": [[0.02, 0.01], [0.02, -0.01], [0.03, 0], [0.01, 0.02], [0.01, -0.02]]} if version > 1 else {}
    )
    spatial = {"size": 64, "label_mean": 31.5, "label_std": 32, "passes": 2, **lean}
    compact = {"name": "compact", "depth": [1, 1, 1, 1]}
    plain = {"name": "plain", "convs": [[4, 3], [4, 3]], "dense": [4], "batch_norm": True}
    regression = {"size": 16, "label_mean": 8, "label_std": 12, "grey": True, "channels": 1}
    cases = {
        "compact": (compact, spatial, None),
        "detector": ({"name": "detector"}, {"size": 32}, None),
        "plain": (plain, regression, None),
        "plain-onnx": (plain, {**regression, **lean, "passes": 2}, "onnx"),
        "plain-paddle": (plain, {**regression, **lean, "mirrored": True}, "paddle"),
    }
    if version > 1:
        cases["mobile_pyramid"] = ({"name": "mobile_pyramid"}, {**spatial, "mirrored": True}, None)
        cases["resnet50"] = ({"name": "resnet50"}, {**regression, "size": 32, "channels": 3}, None)
        cases["detector-onnx"] = ({"name": "detector"}, {"size": 32}, "onnx")
        cases["detector-paddle"] = ({"name": "detector"}, {"size": 32}, "paddle")
    for name, (architecture, preprocessing, export_format) in cases.items():
        task = "detector" if name.startswith("detector") else "landmarks"
        card = Card(task, architecture, get_scheme(5), Preprocessing(**preprocessing), mean_shape)
        if task == "detector" and export_format:
            factory.DetectorNet = TinyDetector
        shapes = {key: list(value.shape) for key, value in factory.build_network(card).state_dict().items()}
        target = Path(__file__).parent / f"format{version}-{name}"
        with tempfile.TemporaryDirectory() as source:
            factory.save_model(source, generate_weights(shapes), card)
            if export_format:
                source = export_model(source, export_format, target)
            else:
                write_card(target, card)
                (target / "shapes.json").write_text(json.dumps(shapes) + "\n")
            names = ("fine", "coarse") if task == "detector" else ("points", "confidence", "scores")
            expected = dict(zip(names, open_runtime(source, "cpu")(generate_images(card)), strict=True))
            if task == "landmarks":
                expected["image_points"] = Predictor(source)(sample_photo(), BOXES).points
        np.savez(target / "expected.npz", **expected)


if __name__ == "__main__":
    write_directories(int(sys.argv[1]))

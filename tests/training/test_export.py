import runpy
import sys
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from paddle_facekp import FacekpError
from paddle_facekp.backend import paddle
from paddle_facekp.cli import facekp
from paddle_facekp.inference.runtimes import load_runtime
from paddle_facekp.models.card import Card, HeadCard, read_card
from paddle_facekp.models.factory import build_network, read_weights, save_model, weights_of, write_weights
from paddle_facekp.structures.preprocessing import Preprocessing
from paddle_facekp.structures.schemes import get_scheme
from paddle_facekp.training.export import export_model
from paddle_facekp.training.export.onnx_export import round_to_float16

needs_onnx = pytest.mark.skipif(not find_spec("paddle2onnx"), reason="needs the onnx extra")
COMPACT = {"name": "compact", "depth": [0, 0, 1, 0]}
ARCHITECTURES = {
    "plain": {"name": "plain", "convs": [[8, 3]], "dense": [64], "batch_norm": True, "dense_dropout": [0.5]},
    "compact": COMPACT,
    "mesh": {**COMPACT, "head": "mesh", "anchor_indices": [0, 1, 4]},
    "detector": {"name": "detector", "depth": [0, 1]},
}


def write_model(directory, name="plain", other_schemes=()):
    preprocessing = Preprocessing(32, label_mean=15.5, label_std=16, mirrored=name == "mesh")
    random = np.random.default_rng(0)
    card = Card(
        "detector" if name == "detector" else "landmarks", ARCHITECTURES[name], get_scheme(5), preprocessing
    )
    card.mean_shape = random.uniform(-0.5, 0.5, (5, 2)).tolist()
    card.other_heads = [HeadCard(get_scheme(scheme)) for scheme in other_schemes]
    paddle.seed(0)
    # Noise, because some layers start at zero.
    weights = {
        key: values + random.normal(0, 0.02, values.shape).astype(np.float32)
        for key, values in weights_of(build_network(card)).items()
    }
    save_model(directory, weights, card)
    return directory


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model")


def generate_images(batch_size=4, height=32, width=32):
    return np.random.default_rng(0).random((batch_size, 3, height, width), np.float32)


def assert_outputs_close(actual, expected, atol=1e-3):
    assert list(actual) == list(expected)
    for name, output in actual.items():
        np.testing.assert_allclose(output, expected[name], atol=atol, rtol=0, err_msg=name)


@pytest.mark.parametrize("format", ["paddle", pytest.param("onnx", marks=needs_onnx)])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_export_matches_the_model_at_a_new_input_shape(tmp_path, capfd, name, format):
    model = write_model(tmp_path / "model", name)
    out = export_model(model, format, tmp_path / "导出 1")
    assert capfd.readouterr().out == ""
    program = "inference.json" if paddle.__version__ >= "3" else "inference.pdmodel"
    files = {"model.onnx"} if format == "onnx" else {program, "inference.pdiparams"}
    assert {file.name for file in out.iterdir()} == {"model.json", *files}
    assert read_card(out) == read_card(model)
    images = generate_images(2, 48, 80) if name == "detector" else generate_images()
    expected = load_runtime(model, "cpu")(images)
    assert_outputs_close(load_runtime(out, "cpu")(images), expected)

    if format == "onnx":
        network = cv2.dnn.readNetFromONNX(np.fromfile(out / "model.onnx", np.uint8))
        for batch_size in (1, len(images)):
            network.setInput(images[:batch_size])
            for output_name, output in zip(expected, network.forward(list(expected)), strict=True):
                np.testing.assert_allclose(
                    output.ravel(), expected[output_name][:batch_size].ravel(), atol=1e-3
                )


@needs_onnx
def test_bundle_has_float16_weights_and_an_onnx_file_per_head(tmp_path, monkeypatch):
    import onnx

    monkeypatch.setattr("paddle_facekp.models.card.BUNDLED", tmp_path / "weights")
    monkeypatch.setattr("sys.path", list(sys.path))
    model, bundled = write_model(tmp_path / "model", "compact", [15]), tmp_path / "weights" / "tiny"
    write_model(bundled).joinpath("stale.txt").touch()
    command = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "bundle.py"))["bundle_model"]
    assert CliRunner().invoke(command, [str(model), "tiny"]).exit_code == 0

    binary_files = {"model.onnx", "model-15.onnx", "weights.safetensors"}
    assert {file.name for file in bundled.iterdir()} == {"model.json", *binary_files}
    for name in binary_files:
        assert (bundled / name).stat().st_size < 0.55 * (model / "weights.safetensors").stat().st_size
    graph = onnx.load(bundled / "model-15.onnx").graph
    assert [output.name for output in graph.output] == ["points", "confidence", "scores", "visibility"]
    assert {node.domain for node in graph.node} == {""}
    assert "Resize" in {node.op_type for node in graph.node}
    for scheme in (None, 15):
        actual, expected = (
            load_runtime(directory, "cpu", scheme=scheme)(generate_images()) for directory in (bundled, model)
        )
        assert_outputs_close(actual, expected, atol=0.02)


def test_values_that_overflow_float16_are_kept():
    assert round_to_float16(np.float32([1, 1e6])).tolist() == [1, 1e6]


def test_export_that_differs_is_not_kept(model, tmp_path, monkeypatch):
    def load_biased_runtime(directory, device):
        runtime = load_runtime(directory, device)
        return lambda images: {name: output + 0.1 for name, output in runtime(images).items()}

    monkeypatch.setattr("paddle_facekp.training.export.load_runtime", load_biased_runtime)
    with pytest.raises(FacekpError, match=r"differs from the model by 0\.1"):
        export_model(model, "paddle", tmp_path / "out")
    assert list(tmp_path.iterdir()) == [model]


def test_model_with_nan_weights_is_not_exported(model, tmp_path):
    weights = read_weights(model / "weights.safetensors")
    write_weights(model / "weights.safetensors", {key: values * np.nan for key, values in weights.items()})
    with pytest.raises(FacekpError, match="NaN"):
        export_model(model, "paddle", tmp_path / "out")


@pytest.mark.parametrize(
    ("format", "out", "options", "message"),
    [
        ("paddle", "model", {}, "already exists"),
        ("paddle", "model/model.json", {}, "already exists"),
        ("onxx", "out", {}, "did you mean 'onnx'"),
        ("paddle", "out", {"half": True}, "onnx only"),
        ("paddle", "out", {"scheme": 98}, "no scheme '98'"),
    ],
)
def test_refusal_changes_no_file(model, tmp_path, format, out, options, message):
    paths_before = sorted(tmp_path.rglob("*"))
    with pytest.raises(FacekpError, match=message):
        export_model(model, format, tmp_path / out, **options)
    assert sorted(tmp_path.rglob("*")) == paths_before


def test_missing_extra_is_named(model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle2onnx", None)
    with pytest.raises(FacekpError, match="pip install paddle2onnx"):
        export_model(model, "onnx", tmp_path / "out")


def test_command_exports_only_the_selected_head_to_an_unused_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model(tmp_path / "model", "compact", [98])
    Path("out/export").mkdir(parents=True)
    assert (
        CliRunner()
        .invoke(facekp, ["export", "--model", "model", "--out", "out/export", "--scheme", "98"])
        .exit_code
        == 0
    )
    assert "export-2" in CliRunner().invoke(facekp, ["export", "--model", "model"]).stdout
    assert [read_card(out).head_names for out in ("out/export", "out/export-2")] == [["98"], ["5"]]
    assert (
        Path("out/export-2/inference.pdiparams").stat().st_size
        < 0.6 * Path("model/weights.safetensors").stat().st_size
    )
    images = generate_images()
    assert_outputs_close(
        load_runtime("out/export", "cpu")(images), load_runtime("model", "cpu", scheme=98)(images)
    )
    result = CliRunner().invoke(facekp, ["export", "--model", "out/export"])
    assert result.exit_code == 1
    assert "not an export's" in result.output

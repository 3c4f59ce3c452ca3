import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from paddle_facekp import FacekpError
from paddle_facekp.backend import choose_device, paddle
from paddle_facekp.inference.runtimes import load_runtime
from paddle_facekp.inference.runtimes.onnx_runtime import import_onnxruntime
from paddle_facekp.models.card import Card
from paddle_facekp.models.factory import build_network, save_model, weights_of
from paddle_facekp.structures.preprocessing import Preprocessing
from paddle_facekp.structures.schemes import get_scheme
from paddle_facekp.training.export import export_model

HAS_GPU = choose_device() == "gpu"
IMAGES = np.random.default_rng(0).random((6, 3, 32, 32), np.float32)


@pytest.fixture(scope="module")
def weights_directory(tmp_path_factory):
    architecture = {"name": "plain", "convs": [[16, 3], [16, 3]], "dense": [16]}
    card = Card("landmarks", architecture, get_scheme(5), Preprocessing(32, label_std=16))
    directory = tmp_path_factory.mktemp("weights_directory")
    save_model(directory, weights_of(build_network(card)), card)
    return directory


@pytest.fixture(scope="module")
def paddle_export(weights_directory, tmp_path_factory):
    return export_model(weights_directory, "paddle", tmp_path_factory.mktemp("paddle"))


@pytest.fixture(scope="module")
def onnx_export(weights_directory, tmp_path_factory):
    pytest.importorskip("paddle2onnx")
    return export_model(weights_directory, "onnx", tmp_path_factory.mktemp("onnx"))


@pytest.fixture(params=["weights_directory", "paddle_export", "onnx_export"])
def directory(request):
    return request.getfixturevalue(request.param)


def test_threads_share_a_runtime(directory, weights_directory):
    expected = load_runtime(weights_directory, "cpu")(IMAGES)["points"]
    runtime = load_runtime(directory, "cpu", threads=2)
    parts = [slice(start, start + length) for start in range(4) for length in (1, 2, 3)] * 5
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda part: runtime(IMAGES[part]), parts))
    for part, outputs in zip(parts, results, strict=True):
        points, confidence, scores = outputs["points"], outputs["confidence"], outputs["scores"]
        np.testing.assert_allclose(points, expected[part], atol=1e-3)
        assert (confidence.shape, scores.shape) == (points.shape[:2], points.shape[:1])


def test_strided_input_is_accepted(directory):
    runtime, mirrored = load_runtime(directory, "cpu"), IMAGES[..., ::-1]
    np.testing.assert_allclose(runtime(mirrored)["points"], runtime(mirrored.copy())["points"], atol=1e-4)


def test_onnx_needs_no_paddle_and_sends_no_telemetry(onnx_export):
    script = """
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
from paddle_facekp.inference.runtimes import load_runtime
load_runtime(sys.argv[1])
print("paddle" in sys.modules, os.environ["ORT_DISABLE_TELEMETRY"])
"""
    assert subprocess.check_output([sys.executable, "-c", script, onnx_export], text=True).split() == [
        "False",
        "1",
    ]


@pytest.mark.parametrize(
    ("source", "pattern"),
    [("onnx_export", "model.onnx"), ("paddle_export", "*.pdiparams"), ("paddle_export", "inference.*[nl]")],
)
@pytest.mark.parametrize("kept_fraction", [0, 0.5])
def test_truncated_file_is_refused(request, tmp_path, source, pattern, kept_fraction):
    (file,) = shutil.copytree(request.getfixturevalue(source), tmp_path / "copy").glob(pattern)
    file.write_bytes(file.read_bytes()[: int(kept_fraction * file.stat().st_size)])
    with pytest.raises(FacekpError, match="export it again"):
        load_runtime(file.parent, "cpu")


def test_unknown_device_is_refused(weights_directory):
    with pytest.raises(FacekpError, match="did you mean 'gpu'"):
        load_runtime(weights_directory, "gpu0")


@pytest.mark.skipif(HAS_GPU, reason="needs a machine without a GPU")
def test_missing_gpu_is_an_error(directory):
    with pytest.raises(FacekpError, match="no GPU"):
        load_runtime(directory, "gpu")


@pytest.fixture
def requested_gpus(monkeypatch):
    """Simulates two GPUs for Paddle Inference, which still runs on the CPU. Lists the indices it is given."""
    indices = []
    module = "paddle_facekp.inference.runtimes.paddle_runtimes"
    monkeypatch.setattr(f"{module}.choose_device", lambda device: "cpu" if device == "cpu" else "gpu")
    monkeypatch.setattr(paddle.device.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(
        paddle.inference.Config, "enable_use_gpu", lambda _, pool, index: indices.append(index)
    )
    return indices


def test_weights_are_converted_for_the_gpu(weights_directory, requested_gpus):
    expected = load_runtime(weights_directory, "cpu")(IMAGES)["points"]
    runtime = load_runtime(weights_directory, "gpu")
    runtime._idle_predictors.clear()  # as if another thread were using it
    with ThreadPoolExecutor(3) as pool:
        for outputs in pool.map(runtime, [IMAGES] * 12):
            np.testing.assert_allclose(outputs["points"], expected, atol=1e-3)
    assert requested_gpus == [0]


def test_gpu_index_comes_from_the_device_or_from_paddle(paddle_export, requested_gpus, monkeypatch):
    load_runtime(paddle_export, "gpu:1")
    monkeypatch.setattr(paddle, "get_device", lambda: "gpu:1")
    load_runtime(paddle_export, "gpu")
    load_runtime(paddle_export, "gpu:0")
    assert requested_gpus == [1, 1, 0]
    with pytest.raises(FacekpError, match="no gpu:2"):
        load_runtime(paddle_export, "gpu:2")


def test_paddle_build_without_onednn(weights_directory, paddle_export, monkeypatch):
    """The macOS and ARM builds."""
    expected = load_runtime(weights_directory, "cpu")(IMAGES)["points"]
    monkeypatch.delattr(paddle.inference.Config, "set_mkldnn_cache_capacity", raising=False)
    np.testing.assert_allclose(load_runtime(paddle_export, "cpu")(IMAGES)["points"], expected, atol=1e-3)


def test_paddle_inference_restores_the_thread_count(paddle_export, monkeypatch):
    thread_counts = []
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setattr(paddle.base.core, "set_num_threads", thread_counts.append)
    load_runtime(paddle_export, "cpu")(IMAGES)
    assert thread_counts == [3, 3]


@pytest.mark.parametrize("provider_loads", [True, False])
def test_onnx_uses_a_gpu_provider_only_on_request(onnx_export, monkeypatch, provider_loads):
    onnxruntime, requests = import_onnxruntime(), []
    cuda, cpu = "CUDAExecutionProvider", "CPUExecutionProvider"
    create_session = onnxruntime.InferenceSession

    def create_simulated_session(path, options, providers):
        requests.append(providers)
        session = create_session(path, options, [cpu])
        session.get_providers = lambda: [cuda, cpu] if provider_loads else [cpu]
        return session

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [cuda, cpu])
    monkeypatch.setattr(onnxruntime, "InferenceSession", create_simulated_session)
    load_runtime(onnx_export, "auto")
    if provider_loads:
        assert load_runtime(onnx_export, "gpu:1")(IMAGES)["points"].shape == (6, 5, 2)
    else:
        with pytest.raises(FacekpError, match="onnxruntime-gpu"):
            load_runtime(onnx_export, "gpu:1")
    assert requests == [[cpu], [(cuda, {"device_id": 1}), cpu]]


def test_directory_with_only_a_card_is_refused(weights_directory, tmp_path):
    shutil.copy(weights_directory / "model.json", tmp_path)
    with pytest.raises(FacekpError, match="neither weights nor an export"):
        load_runtime(tmp_path, "cpu")


@pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
def test_gpu_agrees_with_cpu(weights_directory, paddle_export):
    expected = load_runtime(weights_directory, "cpu")(IMAGES)["points"]
    for directory in weights_directory, paddle_export:
        np.testing.assert_allclose(load_runtime(directory, "gpu")(IMAGES)["points"], expected, atol=0.1)

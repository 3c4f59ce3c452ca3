import hashlib
import io
import pickle
from urllib.error import URLError

import numpy as np
import pytest
from safetensors.numpy import save_file

from paddle_facekp import FacekpError
from paddle_facekp.backend import paddle
from paddle_facekp.models.pretrained import load_imagenet

WEIGHTS = {
    "bn1.weight": np.float32([1, 2]),
    "bn1.bias": np.float32([3, 4]),
    "bn1._mean": np.float32([5, 6]),
    "bn1._variance": np.float32([7, 8]),
    "fc.weight": np.float32([[1, 2, 3], [4, 5, 6]]),
    "fc.bias": np.float32([7, 8, 9]),
}
TIMM_WEIGHTS = {
    "bn1.weight": WEIGHTS["bn1.weight"],
    "bn1.bias": WEIGHTS["bn1.bias"],
    "bn1.running_mean": WEIGHTS["bn1._mean"],
    "bn1.running_var": WEIGHTS["bn1._variance"],
    "bn1.num_batches_tracked": np.array([100]),
    "fc.weight": np.float32([[1, 4], [2, 5], [3, 6]]),
    "fc.bias": WEIGHTS["fc.bias"],
}


@pytest.fixture
def network():
    """The two kinds of layer that timm stores differently, under a ResNet's names."""
    return paddle.nn.Sequential(("bn1", paddle.nn.BatchNorm2D(2)), ("fc", paddle.nn.Linear(2, 3)))


@pytest.fixture(autouse=True)
def hosts(monkeypatch, tmp_path):
    """Mocks both hosts. Remove a name from the set to make that host unreachable."""
    reachable = {"paddle", "timm/resnet18.a1_in1k", "timm/resnet18.tv_in1k"}
    save_file(TIMM_WEIGHTS, tmp_path / "model.safetensors")
    paddle.save(
        {key: paddle.to_tensor(array) for key, array in WEIGHTS.items()}, str(tmp_path / "own.pdparams")
    )

    def probe(request, timeout):
        assert timeout <= 5
        if "paddle" not in reachable:
            raise URLError("timed out")
        return io.BytesIO()

    def download_from_paddle(url, checksum):
        assert "paddle" in reachable, "this call would hang"
        return str(tmp_path / "own.pdparams")

    def download_from_hub(repository, name, revision):
        if repository not in reachable:
            raise ConnectionError
        return str(tmp_path / name)

    monkeypatch.setattr("urllib.request.urlopen", probe)
    monkeypatch.setattr(paddle.utils.download, "WEIGHTS_HOME", str(tmp_path))
    monkeypatch.setattr(paddle.utils.download, "get_weights_path_from_url", download_from_paddle)
    monkeypatch.setattr("paddle_facekp.models.pretrained.HUB_PINS", {})
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download_from_hub)
    return reachable


def assert_loaded(network):
    centred = {**WEIGHTS, "fc.weight": [[-1, 0, 1], [-1, 0, 1]], "fc.bias": [-1, 0, 1]}
    for key, parameter in network.state_dict().items():
        np.testing.assert_array_equal(parameter.numpy(), centred[key])


def test_logits_are_centred_and_give_the_same_probabilities(network):
    load_imagenet(network, "resnet18")
    features = np.float32([[0.3, -0.1], [-0.2, 0.4]])
    logits, given = (
        network.fc(paddle.to_tensor(features)),
        features @ WEIGHTS["fc.weight"] + WEIGHTS["fc.bias"],
    )
    np.testing.assert_allclose(logits.numpy().mean(axis=1), 0, atol=1e-6)
    probabilities = np.exp(given) / np.exp(given).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(paddle.nn.functional.softmax(logits).numpy(), probabilities, atol=1e-6)


def test_paddles_host_is_preferred(network):
    assert load_imagenet(network, "resnet18").endswith("/resnet18.pdparams")
    assert_loaded(network)


def test_timm_is_the_fallback_for_paddles_host(network, hosts):
    hosts.remove("paddle")
    assert "timm/resnet18.a1_in1k" in load_imagenet(network, "resnet18")
    assert_loaded(network)


def test_resnet50_prefers_the_weights_that_suit_the_recipe(network, hosts):
    hosts.remove("paddle")
    for repository in "timm/resnet50.a1_in1k", "timm/resnet50.tv_in1k":
        hosts.add(repository)
        assert repository in load_imagenet(network, "resnet50")


def test_pinned_download_is_verified(network, monkeypatch, tmp_path):
    path, revisions = tmp_path / "model.safetensors", []
    pins = {"timm/resnet18.a1_in1k": ("abc123", hashlib.sha256(path.read_bytes()).hexdigest())}
    monkeypatch.setattr("paddle_facekp.models.pretrained.HUB_PINS", pins)
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *_, revision: revisions.append(revision) or path
    )
    load_imagenet(network, "resnet18", "timm/resnet18.a1_in1k")
    assert revisions == ["abc123"]
    save_file({**TIMM_WEIGHTS, "fc.bias": np.float32([0, 0, 0])}, path)
    with pytest.raises(FacekpError, match="SHA-256"):
        load_imagenet(network, "resnet18", "timm/resnet18.a1_in1k")


def test_hub_name(network):
    assert "timm/resnet18.tv_in1k" in load_imagenet(network, "resnet18", "timm/resnet18.tv_in1k")
    assert_loaded(network)


def test_never_falls_back_to_random_weights(network, hosts):
    hosts.clear()
    with pytest.raises(FacekpError, match="cannot download"):
        load_imagenet(network, "resnet18")


@pytest.mark.parametrize("name", ["model.safetensors", "own.pdparams"])
def test_local_file(network, hosts, tmp_path, name):
    hosts.clear()
    assert load_imagenet(network, "resnet18", tmp_path / name) == str(tmp_path / name)
    assert_loaded(network)


def test_network_may_lack_layers(network):
    del network.fc
    load_imagenet(network, "resnet18")
    assert_loaded(network)


@pytest.mark.parametrize("layer", ["fc", "extra"])
def test_weights_may_not_lack_layers(network, layer):
    network.add_sublayer(layer, paddle.nn.Linear(4, 4))
    with pytest.raises(FacekpError, match=f"no '{layer}.weight' of shape"):
        load_imagenet(network, "resnet18")


def test_missing_file_is_not_taken_for_a_hub_name(network):
    with pytest.raises(FacekpError, match="no such weights file"):
        load_imagenet(network, "resnet18", "weights/resnet18.safetensors")


@pytest.mark.parametrize("name", ["bad.safetensors", "bad.pdparams"])
@pytest.mark.parametrize("contents", [b"", b"<html>Not found</html>", pickle.dumps({"fc.bias": range(3)})])
def test_anything_but_arrays_is_refused(network, tmp_path, name, contents):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(FacekpError, match="not plain weights"):
        load_imagenet(network, "resnet18", tmp_path / name)

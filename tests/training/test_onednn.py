import subprocess
import sys

import numpy as np
import pytest

from paddle_facekp.backend import paddle
from paddle_facekp.models.backbones import CompactBackbone
from paddle_facekp.models.classic import PlainNet
from paddle_facekp.models.factory import set_weights, weights_of
from paddle_facekp.training.onednn import accelerated, library
from paddle_facekp.training.onednn.self_test import find_self_test_failure

pytestmark = pytest.mark.skipif(not library.is_available(), reason="this Paddle has no oneDNN 3 with AVX2")
nn, resnet = paddle.nn, paddle.vision.models.resnet


def create_small_resnet():
    downsample = nn.Sequential(nn.Conv2D(16, 32, 1, 2, bias_attr=False), nn.BatchNorm2D(32))
    stem = nn.Conv2D(3, 16, 7, 2, 3), nn.BatchNorm2D(16), nn.ReLU(), nn.MaxPool2D(3, 2, 1)
    return nn.Sequential(*stem, resnet.BasicBlock(16, 16), resnet.BottleneckBlock(16, 8, 2, downsample))


def get_plain_factory(**arguments):
    return lambda: PlainNet(5, 48, 3, [[8, 5], [16, 3]], [20], **arguments)


NETWORKS = {
    "resnet": create_small_resnet,
    "compact": lambda: CompactBackbone((16, 32, 48, 96), (1, 1, 1)),
    "relu": get_plain_factory(),
    "elu": get_plain_factory(activation="elu"),
    "leaky": get_plain_factory(activation="leaky_relu", padded=True, batch_norm=True, repeat=2),
}


def run_step(network, seed):
    """The outputs, the gradients and the batch norms' running statistics, each as one vector."""
    paddle.seed(seed)
    outputs = network(paddle.rand([4, 3, 48, 48]))
    flat = paddle.concat(
        [output.flatten() for output in (outputs if isinstance(outputs, list) else [outputs])]
    )
    network.clear_gradients()
    (flat * paddle.randn(flat.shape)).sum().backward()
    gradients = [tensor.grad.numpy().ravel() for tensor in network.parameters() if tensor.grad is not None]
    return (
        flat.numpy(),
        np.concatenate(gradients),
        np.concatenate([*map(np.ravel, weights_of(network).values())]),
    )


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_step_matches_paddle(name, bfloat16):
    if bfloat16 and not library.supports_bfloat16():
        pytest.skip("this processor has no bfloat16")
    paddle.set_device("cpu")
    paddle.seed(0)
    network = NETWORKS[name]()
    initial_weights = weights_of(network)
    errors = []
    for seed in range(4):
        set_weights(network, initial_weights)
        expected = run_step(network, seed)
        set_weights(network, initial_weights)
        with accelerated(network, bfloat16):
            assert any("forward" in vars(layer) for layer in network.sublayers(include_self=True))
            actual = run_step(network, seed)
        errors.append(
            [np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(actual, expected, strict=True)]
        )
    # The best input counts: rounding can switch a ReLU or a pooling, and so its gradient.
    assert (np.min(errors, axis=0) < (0.5 if bfloat16 else 1e-3)).all(), errors


def test_evaluation_and_later_calls_are_unchanged():
    paddle.set_device("cpu")
    network, images = create_small_resnet(), paddle.rand([2, 3, 32, 32])
    network.eval()
    expected = network(images).numpy()
    with accelerated(network):
        np.testing.assert_array_equal(network(images).numpy(), expected)
    assert not any("forward" in vars(layer) for layer in network.sublayers(include_self=True))


def test_two_forwards_before_a_backward_are_refused():
    paddle.set_device("cpu")
    network, images = create_small_resnet(), paddle.rand([2, 3, 32, 32])
    with accelerated(network):
        first, _ = network(images), network(images)
        with pytest.raises(Exception, match="stores one batch"):
            first.sum().backward()


@pytest.fixture
def repeat_self_test():
    paddle.set_device("cpu")
    find_self_test_failure.cache_clear()
    yield
    find_self_test_failure.cache_clear()


@pytest.mark.parametrize(
    ("constant", "value"),
    [("ELU_USE_DST", library.RELU_USE_DST), ("FORWARD", 12345), ("ADD", library.ADD + 1)],
)
def test_library_with_other_constants_falls_back_to_paddle(
    repeat_self_test, monkeypatch, caplog, constant, value
):
    monkeypatch.setattr(library, constant, value)
    network = create_small_resnet()
    with accelerated(network) as is_active:
        assert not is_active
        assert not any("forward" in vars(layer) for layer in network.sublayers(include_self=True))
    assert "Paddle's own CPU kernels" in caplog.text


def test_self_test_changes_neither_random_numbers_nor_parameter_names(repeat_self_test):
    results = []
    for enabled in (False, True):
        paddle.seed(7)
        with (
            paddle.utils.unique_name.guard(),
            accelerated(create_small_resnet(), enabled=enabled) as is_active,
        ):
            assert is_active == enabled
            weight = nn.Conv2D(1, 1, 3).weight
            results.append((weight.name, weight.numpy().tolist()))
    assert results[0] == results[1]


def test_freed_memory_returns_to_the_system_after_the_block():
    script = """
import numpy as np
from paddle_facekp.backend import paddle
from paddle_facekp.training.onednn import accelerated

def measure_retained_megabytes():
    read_resident = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096 / 2**20
    before = read_resident()
    np.ones(200 * 2**20, np.uint8)
    return read_resident() - before

paddle.set_device("cpu")
with accelerated(paddle.nn.Conv2D(3, 8, 3)):
    print(measure_retained_megabytes())
print(measure_retained_megabytes())
"""
    inside, after = map(float, subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert after < 20 < 150 < inside

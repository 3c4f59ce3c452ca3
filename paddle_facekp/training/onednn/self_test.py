"""Compares one training step through oneDNN with Paddle's own, since the library is called by number."""

import warnings
from functools import cache

import numpy as np

from ...backend import paddle
from ...models.blocks import ResidualBlock, create_conv_block
from .layers import patch_layers

nn = paddle.nn

# Of the relative L2 error. In bfloat16, rounding switches some ReLUs and poolings, and their gradients.
_FLOAT32_TOLERANCE, _BFLOAT16_TOLERANCE = 1e-2, 0.3


@cache
def find_self_test_failure(bfloat16: bool) -> str | None:
    """Test each kind of kernel. Paddle's random state and parameter names are left unchanged.

    Args:
        bfloat16: test mixed precision instead of float32.

    Returns:
        What went wrong, or None if oneDNN's results are Paddle's.
    """
    random_state = paddle.get_rng_state()
    try:
        with paddle.utils.unique_name.guard(), paddle.enable_grad(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "When training, we now always track")
            expected, network = _run_step(_create_network()), _create_network()
            with patch_layers(network, bfloat16):
                actual = _run_step(network)
    except (AttributeError, OSError, RuntimeError) as error:
        return f"oneDNN failed its self-test ({error})"
    finally:
        paddle.set_rng_state(random_state)
    for name, reference in expected.items():
        relative_error = np.linalg.norm(actual[name] - reference) / np.linalg.norm(reference)
        if not relative_error < (_BFLOAT16_TOLERANCE if bfloat16 else _FLOAT32_TOLERANCE):
            return f"oneDNN's {name} differ from Paddle's by {relative_error:.0%}"
    return None


def _create_network() -> paddle.nn.Layer:
    paddle.seed(0)
    depthwise = ResidualBlock(create_conv_block(16, 16, groups=16, relu=False))
    stem = create_conv_block(3, 16, stride=2), depthwise, nn.MaxPool2D(2)
    return nn.Sequential(*stem, nn.Conv2D(16, 16, 1), nn.LeakyReLU(0.1), nn.Conv2D(16, 8, 3), nn.ELU())


def _run_step(network: paddle.nn.Layer) -> dict[str, np.ndarray]:
    images = paddle.to_tensor(np.random.RandomState(0).rand(4, 3, 16, 16), "float32", stop_gradient=False)
    outputs = network(images)
    outputs.square().sum().backward()
    trainable = [parameter for parameter in network.parameters() if not parameter.stop_gradient]
    statistics = [parameter for parameter in network.parameters() if parameter.stop_gradient]
    return {
        "outputs": outputs.numpy(),
        "input gradients": images.grad.numpy(),
        "weight gradients": np.concatenate([parameter.grad.numpy().ravel() for parameter in trainable]),
        "running statistics": np.concatenate([parameter.numpy() for parameter in statistics]),
    }

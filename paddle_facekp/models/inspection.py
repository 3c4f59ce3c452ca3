"""Inspects a network: its layers' sizes and costs, its filters and its feature maps."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from ..backend import paddle
from ..utils.errors import FacekpError, make_unknown_name_error


class LayerSummary(NamedTuple):
    name: str
    kind: str
    shape: tuple[int, ...]  # of its output for one image
    weights: int
    flops: int  # two for each multiply-add of a convolution or dense layer; 0 for the others


def summarize_layers(network: paddle.nn.Layer, shape: tuple[int, int, int]) -> list[LayerSummary]:
    """Describe the leaf layers.

    Args:
        network: any layer. Its mode and running statistics are left unchanged.
        shape: the (channels, height, width) of one input image.

    Returns:
        One row per leaf layer, in execution order.
    """
    rows = []

    def add_row(name: str, layer: paddle.nn.Layer, layer_input: paddle.Tensor, output: paddle.Tensor) -> None:
        if not layer.sublayers():
            flops = _count_flops(layer, layer_input, output)
            rows.append(
                LayerSummary(name, type(layer).__name__, tuple(output.shape[1:]), count_weights(layer), flops)
            )

    _run_with_hook(network, np.zeros((1, *shape), np.float32), add_row)
    return rows


def count_weights(network: paddle.nn.Layer) -> int:
    """Count the trainable weights of `network`, which excludes batch normalisation's running statistics."""
    return sum(math.prod(weights.shape) for weights in network.parameters() if not weights.stop_gradient)


def filters(network: paddle.nn.Layer, name: str) -> np.ndarray:
    """Read the kernels of a convolution, or of a block's first convolution.

    Args:
        network: any layer.
        name: a sublayer's dotted name. Its first part, such as "backbone.", may be omitted.

    Returns:
        (output channels, input channels, height, width) weights.
    """
    if not has_filters(network, name):
        raise FacekpError(f"layer '{name}' has no filters: choose a Conv2D from the summary")
    return _list_convolutions(_find_layer(network, name))[0].weight.numpy()


def has_filters(network: paddle.nn.Layer, name: str) -> bool:
    """Whether the sublayer `name` of `network` is or contains a convolution."""
    return bool(_list_convolutions(_find_layer(network, name)))


def feature_maps(network: paddle.nn.Layer, name: str, image: np.ndarray) -> np.ndarray:
    """Compute the output of a layer or block.

    Args:
        network: any layer. Its mode and running statistics are left unchanged.
        name: as for `filters`.
        image: one normalised CHW image.

    Returns:
        (channels, height, width) maps; the first, if the block has several outputs.
    """
    selected_layer, outputs = _find_layer(network, name), []

    def record_output(_: str, layer: paddle.nn.Layer, __: paddle.Tensor, output: paddle.Tensor) -> None:
        if layer is selected_layer:
            outputs.append(output.numpy()[0])

    _run_with_hook(network, image[None], record_output)
    if not outputs or outputs[0].ndim != 3:
        raise FacekpError(f"layer '{name}' gives no feature maps: choose one with a 3D output in the summary")
    return outputs[0]


def _find_layer(network: paddle.nn.Layer, name: str) -> paddle.nn.Layer:
    layers = dict(network.named_sublayers())
    for full_name in (name, *(f"{child_name}.{name}" for child_name, _ in network.named_children())):
        if full_name in layers:
            return layers[full_name]
    raise make_unknown_name_error(
        "layer", name, [key for key, layer in layers.items() if _list_convolutions(layer)][:12]
    )


def _list_convolutions(block: paddle.nn.Layer) -> list[paddle.nn.Conv2D]:
    return [layer for layer in block.sublayers(include_self=True) if isinstance(layer, paddle.nn.Conv2D)]


def _run_with_hook(
    network: paddle.nn.Layer,
    batch: np.ndarray,
    callback: Callable[[str, paddle.nn.Layer, paddle.Tensor, paddle.Tensor], None],
) -> None:
    """Run in evaluation mode, passing each layer's name, first input and first output to `callback`."""
    names = {id(layer): name for name, layer in network.named_sublayers()}

    def forward_hook(layer: paddle.nn.Layer, inputs: tuple[paddle.Tensor, ...], output: object) -> None:
        output = output[0] if isinstance(output, list) else output
        if isinstance(output, paddle.Tensor):
            callback(names[id(layer)], layer, inputs[0], output)

    with ExitStack() as stack, paddle.no_grad():
        for layer in network.sublayers():
            stack.callback(layer.register_forward_post_hook(forward_hook).remove)
        if network.training:
            stack.callback(network.train)
        network.eval()
        network(paddle.to_tensor(batch))


def _count_flops(layer: paddle.nn.Layer, layer_input: paddle.Tensor, output: paddle.Tensor) -> int:
    if isinstance(layer, paddle.nn.Conv2D):
        position_count = math.prod(output.shape[2:])
    elif isinstance(layer, paddle.nn.Conv2DTranspose):
        position_count = math.prod(layer_input.shape[2:])
    elif isinstance(layer, paddle.nn.Linear):
        position_count = math.prod(output.shape[1:-1])
    else:
        return 0
    return 2 * position_count * math.prod(layer.weight.shape)

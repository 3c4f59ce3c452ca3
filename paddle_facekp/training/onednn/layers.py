"""Finds the sequences of a network's layers that oneDNN can train, and replaces their `forward`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ...backend import paddle
from ...models.blocks import ResidualBlock
from . import library
from .plan import Convolution, Normalization, Plan, Pooling, Residual, Step

nn, resnet = paddle.nn, paddle.vision.models.resnet


@contextmanager
def patch_layers(network: paddle.nn.Layer, bfloat16: bool) -> Iterator[bool]:
    """Route supported layers through oneDNN within the block. Yields whether `network` has any."""
    sequences = list(_find_sequences(network))
    for layers, steps in sequences:
        fused = _FusedSequence(layers, steps, bfloat16)
        layers[0].forward = fused.forward
        for layer in layers[1:]:
            layer.forward = fused.create_bypass(layer)
    try:
        yield bool(sequences)
    finally:
        for layer in (layer for layers, _ in sequences for layer in layers):
            del layer.forward


class _FusedSequence:
    """Computes a whole sequence when its first layer is called; the other layers return their input."""

    def __init__(self, layers: Sequence[paddle.nn.Layer], steps: list[Step], bfloat16: bool) -> None:
        self._first, self._first_forward = layers[0], layers[0].forward
        self._steps, self._bfloat16 = steps, bfloat16
        self._plan: Plan | None = None
        self._plan_signature: object = None
        self._is_fused = False
        self.call_count = 0

    def forward(self, images: paddle.Tensor) -> paddle.Tensor:
        self._is_fused = self._first.training and images.dtype == paddle.float32 and self._update_plan(images)
        if not self._is_fused or self._plan is None:
            return self._first_forward(images)
        self.call_count += 1
        return _PlannedStep.apply(self, self._plan, images, *self._plan.parameters)

    def create_bypass(self, layer: paddle.nn.Layer) -> Any:
        forward = layer.forward
        return lambda images: images if self._is_fused else forward(images)

    def _update_plan(self, images: paddle.Tensor) -> bool:
        signature = images.shape, images.stop_gradient
        if signature != self._plan_signature:
            self._plan, self._plan_signature = None, signature  # frees the old buffers first
            try:
                self._plan = Plan(self._steps, images.shape, self._bfloat16, not images.stop_gradient)
            except library.UnsupportedOperationError:
                return False
        return self._plan is not None


class _PlannedStep(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context: Any, owner: _FusedSequence, plan: Plan, *tensors: paddle.Tensor) -> paddle.Tensor:
        context.owner, context.call, context.plan = owner, owner.call_count, plan
        context.frozen = [tensor.stop_gradient for tensor in tensors]
        return plan.forward(tensors[0])

    @staticmethod
    def backward(context: Any, gradient: paddle.Tensor) -> tuple[paddle.Tensor | None, ...]:
        if context.call != context.owner.call_count:
            raise RuntimeError("an accelerated layer stores one batch: call backward before the next forward")
        gradients = context.plan.backward(gradient)
        return tuple(
            None if frozen else tensor for tensor, frozen in zip(gradients, context.frozen, strict=True)
        )


def _find_sequences(layer: paddle.nn.Layer) -> Iterator[tuple[list[paddle.nn.Layer], list[Step]]]:
    """Yield layers that are each called on the output of the previous one, with their steps."""
    if steps := _convert_layers([layer]):
        yield [layer], steps
        return
    children = list(layer.children())
    if isinstance(layer, resnet.ResNet | nn.Sequential):  # both call their children in order
        while children:
            length = next((end for end in range(len(children), 1, -1) if _convert_layers(children[:end])), 1)
            sequence, children = children[:length], children[length:]
            yield from [(sequence, _convert_layers(sequence))] if length > 1 else _find_sequences(sequence[0])
    for child in children:
        yield from _find_sequences(child)


def _convert_layers(layers: Sequence[paddle.nn.Layer]) -> list[Step]:
    """Empty unless oneDNN supports every layer."""
    steps: list[Step] = []
    for layer in layers:
        if type(layer) is nn.ReLU and steps and isinstance(steps[-1], Normalization):
            steps[-1].relu = True
        elif (
            (activation := _convert_activation(layer))
            and steps
            and isinstance(steps[-1], Convolution)
            and not steps[-1].activation
        ):
            steps[-1].activation = activation
        elif layer_steps := _convert_layer(layer):
            steps += layer_steps
        else:
            return []
    return steps


def _convert_activation(layer: paddle.nn.Layer) -> tuple[int, float] | None:
    if type(layer) in (nn.ReLU, nn.LeakyReLU):
        return library.RELU_USE_DST, getattr(layer, "_negative_slope", 0)
    return (library.ELU_USE_DST, layer._alpha) if type(layer) is nn.ELU else None


def _convert_layer(layer: paddle.nn.Layer) -> list[Step]:
    kind = type(layer)
    if kind is nn.Sequential:
        return _convert_layers(list(layer))
    if kind is nn.Conv2D:
        is_supported = layer._padding_mode == "zeros" and layer._padding_algorithm == "EXPLICIT"
        is_supported = is_supported and layer._data_format == "NCHW" and list(layer._dilation) == [1, 1]
        return [Convolution(layer)] if is_supported and len(layer._updated_padding) == 2 else []
    if kind is nn.BatchNorm2D:
        is_supported = layer._data_format == "NCHW" and not layer._use_global_stats
        return (
            [Normalization(layer)]
            if is_supported and layer.weight is not None and layer.bias is not None
            else []
        )
    if kind is nn.MaxPool2D:
        square = all(type(side) is int for side in (layer.ksize, layer.stride or 0, layer.padding))
        is_supported = layer.data_format == "NCHW" and not layer.ceil_mode and not layer.return_mask
        return [Pooling(layer)] if is_supported and square else []
    if kind is ResidualBlock:
        branch, shortcut = [layer.branch], []
    elif kind in (resnet.BasicBlock, resnet.BottleneckBlock):
        branch = [layer.conv1, layer.bn1, layer.relu, layer.conv2, layer.bn2]
        branch += [layer.relu, layer.conv3, layer.bn3] if kind is resnet.BottleneckBlock else []
        shortcut = [layer.downsample] if layer.downsample else []
    else:
        return []
    residual = Residual(_convert_layers(branch), _convert_layers(shortcut), relu=kind is not ResidualBlock)
    return [residual] if residual.branch and bool(residual.shortcut) == bool(shortcut) else []

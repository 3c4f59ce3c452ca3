"""A sequence of layers, forward and backward, as two fixed lists of oneDNN kernels.

Inside a plan activations stay channels-last, in bfloat16 if asked, and every buffer is allocated once.
Parameters and their gradients are Paddle's own float32 tensors.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from ctypes import c_float
from dataclasses import dataclass

import numpy as np

from ...backend import paddle
from . import library as dnnl
from .library import Arg, Kernel, Memory, Operation, create_dims


@dataclass
class Convolution:
    layer: paddle.nn.Conv2D
    activation: tuple[int, float] | None = None  # oneDNN's algorithm kind and its alpha


@dataclass
class Normalization:
    layer: paddle.nn.BatchNorm2D
    relu: bool = False


@dataclass
class Pooling:
    layer: paddle.nn.MaxPool2D


@dataclass
class Residual:
    branch: list["Step"]
    shortcut: list["Step"]
    relu: bool


Step = Convolution | Normalization | Pooling | Residual
# Given the gradient of a step's result, adds its backward kernels and returns that of its input.
Backward = Callable[[Memory], Memory]


class Plan:
    def __init__(self, steps: list[Step], shape: Sequence[int], bfloat16: bool, input_gradient: bool) -> None:
        self._dtype = dnnl.BFLOAT16 if bfloat16 else dnnl.FLOAT32
        self._forward: list[Callable[[], None]] = []
        self._backward: list[Callable[[], None]] = []
        self._free_buffers: dict[tuple[int, ...], list[Memory]] = defaultdict(list)
        self.parameters: list[paddle.Tensor] = []
        self._parameter_views: list[tuple[Memory, Memory]] = []  # value, gradient

        self._input = _create_view(shape)
        first = self._allocate_activation(shape)
        self._forward.append(_create_reorder(self._input, first))
        self._input_without_gradient = None if input_gradient else first
        last, backward = self._add_steps(steps, first)
        self._output = _create_view(last.shape)
        self._forward.append(_create_reorder(last, self._output))

        gradient = self._allocate_activation(last.shape)
        self._backward.append(_create_reorder(self._output, gradient))
        gradient = backward(gradient)
        if input_gradient:
            self._backward.append(_create_reorder(gradient, self._input))

    def forward(self, images: paddle.Tensor) -> paddle.Tensor:
        for parameter, (value, _) in zip(self.parameters, self._parameter_views, strict=True):
            value.set_address(parameter.data_ptr())
        result = paddle.empty(self._output.shape, "float32")
        self._run_kernels(self._forward, images, result)
        return result

    def backward(self, result_gradient: paddle.Tensor) -> list[paddle.Tensor | None]:
        """The gradients of the last forward call's input and of each parameter."""
        gradients = [paddle.empty(parameter.shape, "float32") for parameter in self.parameters]
        for tensor, (_, gradient) in zip(gradients, self._parameter_views, strict=True):
            gradient.set_address(tensor.data_ptr())
        input_gradient = None if self._input_without_gradient else paddle.empty(self._input.shape, "float32")
        self._run_kernels(self._backward, input_gradient, result_gradient)
        return [input_gradient, *gradients]

    def _run_kernels(
        self, kernels: list[Callable[[], None]], *boundary_tensors: paddle.Tensor | None
    ) -> None:
        packed = [None if tensor is None else tensor.contiguous() for tensor in boundary_tensors]
        for memory, tensor in zip((self._input, self._output), packed, strict=True):
            if tensor is not None:
                memory.set_address(tensor.data_ptr())
        for kernel in kernels:
            kernel()

    def _allocate_activation(self, shape: Sequence[int]) -> Memory:
        return Memory(dnnl.create_layout(shape, self._dtype, dnnl.CHANNELS_LAST), shape)

    def _allocate_gradient(self, shape: tuple[int, ...]) -> Memory:
        return (
            self._free_buffers[shape].pop() if self._free_buffers[shape] else self._allocate_activation(shape)
        )

    def _add_parameter(self, parameter: paddle.Tensor, shape: Sequence[int] = ()) -> tuple[Memory, Memory]:
        self.parameters.append(parameter)
        self._parameter_views.append(
            (_create_view(shape or parameter.shape), _create_view(shape or parameter.shape))
        )
        return self._parameter_views[-1]

    def _add_steps(self, steps: list[Step], source: Memory) -> tuple[Memory, Backward]:
        builders: dict[type, Callable[..., tuple[Memory, Backward]]] = {
            Convolution: self._add_convolution,
            Normalization: self._add_normalization,
            Pooling: self._add_pooling,
            Residual: self._add_residual,
        }
        backwards = []
        for step in steps:
            source, step_backward = builders[type(step)](step, source)
            backwards.append(step_backward)

        def backward(output_gradient: Memory) -> Memory:
            gradient = output_gradient
            for step_backward in reversed(backwards):
                consumed, gradient = gradient, step_backward(gradient)
                if consumed is not output_gradient:  # the caller may still need its own
                    self._free_buffers[consumed.shape].append(consumed)
            return gradient

        return source, backward

    def _add_convolution(self, step: Convolution, source: Memory) -> tuple[Memory, Backward]:
        layer, groups = step.layer, step.layer._groups
        filters, *filter_shape = layer.weight.shape
        shape = [filters, *filter_shape] if groups == 1 else [groups, filters // groups, *filter_shape]
        weights, weights_gradient = self._add_parameter(layer.weight, shape)
        bias, bias_gradient = (None, None) if layer.bias is None else self._add_parameter(layer.bias)
        padding = layer._updated_padding
        result = self._allocate_activation(
            _compute_output_shape(source, filters, filter_shape[1:], layer._stride, padding)
        )
        window = create_dims(layer._stride), create_dims([0, 0]), create_dims(padding), create_dims(padding)
        any_weights = dnnl.create_layout(shape, self._dtype, dnnl.ANY_LAYOUT)
        bias_layout = bias and bias.layout
        method = dnnl.DIRECT_CONVOLUTION

        layouts = source.layout, any_weights, bias_layout, result.layout
        forward = Operation("convolution_forward", dnnl.FORWARD, method, *layouts, *window)
        packed = forward.allocate(Arg.WEIGHTS)
        self._forward += [
            _create_reorder(weights, packed),
            Kernel(forward, src=source, weights=packed, bias=bias, dst=result),
        ]
        activation_backward = self._add_activation(result, step.activation)

        def backward(gradient: Memory) -> Memory:
            activation_backward(gradient)
            layouts = (
                source.layout,
                dnnl.create_layout(shape, order=dnnl.ANY_LAYOUT),
                bias_layout,
                result.layout,
            )
            weights_backward = Operation("convolution_backward_weights", method, *layouts, *window, forward)
            packed = weights_backward.allocate(Arg.DIFF_WEIGHTS)
            self._backward += [
                Kernel(
                    weights_backward,
                    src=source,
                    diff_dst=gradient,
                    diff_weights=packed,
                    diff_bias=bias_gradient,
                ),
                _create_reorder(packed, weights_gradient),
            ]
            source_gradient = self._allocate_gradient(source.shape)
            if source is not self._input_without_gradient:
                data_layouts = source.layout, any_weights, result.layout
                source_backward = Operation(
                    "convolution_backward_data", method, *data_layouts, *window, forward
                )
                packed = source_backward.allocate(Arg.WEIGHTS)
                self._backward += [
                    _create_reorder(weights, packed),
                    Kernel(source_backward, diff_dst=gradient, weights=packed, diff_src=source_gradient),
                ]
            return source_gradient

        return result, backward

    def _add_normalization(self, step: Normalization, source: Memory) -> tuple[Memory, Backward]:
        layer, layout = step.layer, source.layout
        scale, scale_gradient = self._add_parameter(layer.weight)
        shift, shift_gradient = self._add_parameter(layer.bias)
        result = self._allocate_activation(source.shape)
        settings = c_float(layer._epsilon), dnnl.SCALE_AND_SHIFT | dnnl.FUSED_RELU * step.relu
        forward = Operation("batch_normalization_forward", dnnl.FORWARD, layout, layout, *settings)
        statistics = np.empty((2, source.shape[1]), np.float32)
        mean, variance = _create_view(statistics.shape[1:]), _create_view(statistics.shape[1:])
        mean.set_address(statistics[0].ctypes.data)
        variance.set_address(statistics[1].ctypes.data)
        mask = forward.allocate(Arg.WORKSPACE) if step.relu else None
        saved = {"src": source, "mean": mean, "variance": variance, "scale": scale, "workspace": mask}

        def update_running_statistics() -> None:
            for tensor, batch_values in zip((layer._mean, layer._variance), statistics, strict=True):
                running = dnnl.view_as_array(tensor)
                running += (1 - layer._momentum) * (batch_values - running)

        self._forward += [Kernel(forward, **saved, shift=shift, dst=result), update_running_statistics]

        def backward(gradient: Memory) -> Memory:
            operation = Operation(
                "batch_normalization_backward", dnnl.BACKWARD, layout, layout, layout, *settings, forward
            )
            source_gradient = self._allocate_gradient(source.shape)
            gradients = {
                "diff_src": source_gradient,
                "diff_scale": scale_gradient,
                "diff_shift": shift_gradient,
            }
            self._backward.append(Kernel(operation, **saved, diff_dst=gradient, **gradients))
            return source_gradient

        return result, backward

    def _add_pooling(self, step: Pooling, source: Memory) -> tuple[Memory, Backward]:
        layer = step.layer
        size, stride, padding = [layer.ksize] * 2, [layer.stride or layer.ksize] * 2, [layer.padding] * 2
        result = self._allocate_activation(
            _compute_output_shape(source, source.shape[1], size, stride, padding)
        )
        window = (
            create_dims(stride),
            create_dims(size),
            create_dims([0, 0]),
            create_dims(padding),
            create_dims(padding),
        )
        settings = dnnl.MAX_POOLING, source.layout, result.layout, *window
        forward = Operation("pooling_forward", dnnl.FORWARD, *settings)
        max_indices = forward.allocate(Arg.WORKSPACE)
        self._forward.append(Kernel(forward, src=source, dst=result, workspace=max_indices))

        def backward(gradient: Memory) -> Memory:
            operation, source_gradient = (
                Operation("pooling_backward", *settings, forward),
                self._allocate_gradient(source.shape),
            )
            self._backward.append(
                Kernel(operation, diff_dst=gradient, diff_src=source_gradient, workspace=max_indices)
            )
            return source_gradient

        return result, backward

    def _add_activation(
        self, result: Memory, activation: tuple[int, float] | None
    ) -> Callable[[Memory], None]:
        """Apply the activation in place, and return the function that adds its in-place backward kernel."""
        if activation is None:
            return lambda gradient: None
        kind, layout, shape = activation[0], result.layout, (c_float(activation[1]), c_float(0))
        forward = Operation("eltwise_forward", dnnl.FORWARD, kind, layout, layout, *shape)
        self._forward.append(Kernel(forward, src=result, dst=result))

        def backward(gradient: Memory) -> None:
            operation = Operation("eltwise_backward", kind, layout, layout, layout, *shape, forward)
            self._backward.append(Kernel(operation, dst=result, diff_dst=gradient, diff_src=gradient))

        return backward

    def _add_residual(self, step: Residual, source: Memory) -> tuple[Memory, Backward]:
        # A branch ends in a normalisation without ReLU, whose backward pass does not read its result.
        result, branch_backward = self._add_steps(step.branch, source)
        shortcut, shortcut_backward = self._add_steps(step.shortcut, source)
        self._forward.append(_create_addition(result, shortcut))
        activation_backward = self._add_activation(result, (dnnl.RELU_USE_DST, 0) if step.relu else None)

        def backward(gradient: Memory) -> Memory:
            activation_backward(gradient)
            source_gradient = branch_backward(gradient)
            self._backward.append(_create_addition(source_gradient, shortcut_backward(gradient)))
            return source_gradient

        return result, backward


def _create_view(shape: Sequence[int]) -> Memory:
    return Memory(dnnl.create_layout(shape), shape, borrowed=True)


def _create_reorder(source: Memory, target: Memory) -> Kernel:
    return Kernel(Operation("reorder", source.layout, target.layout), src=source, dst=target)


def _create_addition(total: Memory, term: Memory) -> Kernel:
    return Kernel(Operation("binary", dnnl.ADD, *[total.layout] * 3), src=total, src_1=term, dst=total)


def _compute_output_shape(
    source: Memory, channels: int, size: Sequence[int], stride: Sequence[int], padding: Sequence[int]
) -> tuple[int, ...]:
    sides = zip(source.shape[2:], size, stride, padding, strict=True)
    return (
        source.shape[0],
        channels,
        *((side + 2 * pad - width) // step + 1 for side, width, step, pad in sides),
    )

"""Converts Paddle Inference's files to one simplified ONNX file of standard operators."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ...inference.runtimes.onnx_runtime import LOG_FATAL_ONLY, import_onnxruntime
from ...models.necks import get_upsampling_matrix
from ...models.static_graph import StaticGraph
from ...utils.errors import FacekpError

_OPSET = 17
_MIN_FLOAT16_SIZE = 2048  # smaller arrays save little, and include the constants of the decoding


def write_onnx(graph: StaticGraph, target: Path, half: bool) -> None:
    """Write an ONNX file whose outputs have the names in `graph`.

    Args:
        graph: from `save_graph`.
        target: the file to write.
        half: store large weights as float16. The arithmetic stays float32.
    """
    try:
        import onnx
        import paddle2onnx
    except (ImportError, ValueError) as error:  # the ValueError is paddle2onnx refusing Paddle 2
        raise FacekpError(
            "ONNX export needs Paddle 3, Python 3.12 or older and `pip install paddle2onnx`; "
            "the format paddle needs none of them"
        ) from error
    try:
        # Its default optimiser would run pip.
        contents = paddle2onnx.export(
            str(graph.program), str(graph.parameters), opset_version=_OPSET, optimize_tool=None
        )
    except UnboundLocalError as error:  # how it ends after logging a failure
        raise FacekpError("paddle2onnx cannot convert this network: use the format paddle") from error
    model = onnx.load_from_string(_simplify_model(contents))
    model.ClearField("opset_import")  # ONNX Runtime lists its own domains, though no node uses them
    model.opset_import.append(onnx.helper.make_opsetid("", _OPSET))
    model.graph.ClearField("value_info")
    _rename_outputs(model.graph, graph.output_names)
    _replace_upsampling_products(model.graph)
    _replace_flattening_reshapes(model.graph)
    _remove_unused(model.graph)
    if half:
        _store_as_float16(model.graph)
    onnx.checker.check_model(model)
    onnx.save(model, str(target))


def round_to_float16(array: np.ndarray) -> np.ndarray:
    """Return `array` as float16, or unchanged if a value overflows it, as a running variance can."""
    return array.astype(np.float16) if np.abs(array).max() <= np.finfo(np.float16).max else array


def _simplify_model(contents: bytes) -> bytes:
    """Fold constants and batch normalisations. This optimisation level is independent of the hardware."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = LOG_FATAL_ONLY
    with tempfile.TemporaryDirectory() as directory:
        options.optimized_model_filepath = str(Path(directory, "simplified.onnx"))
        onnxruntime.InferenceSession(contents, options, ["CPUExecutionProvider"])
        return Path(options.optimized_model_filepath).read_bytes()


def _rename_outputs(graph: Any, names: list[str]) -> None:
    new_names = {output.name: name for output, name in zip(graph.output, names, strict=True)}
    for output in graph.output:
        output.name = new_names[output.name]
        output.type.tensor_type.shape.dim[0].dim_param = "batch"
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    for node in graph.node:
        node.input[:] = [new_names.get(name, name) for name in node.input]
        node.output[:] = [new_names.get(name, name) for name in node.output]


def _replace_upsampling_products(graph: Any) -> None:
    """Turn UpsampleBlock's matrix product into Resize, which keeps ONNX Runtime's blocked layout."""
    from onnx import helper, numpy_helper

    producers = {name: node for node in graph.node for name in node.output}
    initializers = {initializer.name: initializer for initializer in graph.initializer}
    graph.initializer.append(numpy_helper.from_array(np.array([1, 1, 2, 2], np.float32), "upsampling_scales"))
    for node in graph.node:
        product = producers.get(node.input[0]) if node.op_type == "Reshape" else None
        if product is None or product.op_type != "MatMul" or product.input[1] not in initializers:
            continue
        matrix = numpy_helper.to_array(initializers[product.input[1]])
        if matrix.shape == (len(matrix), 4 * len(matrix)) and np.array_equal(
            matrix, get_upsampling_matrix(round(len(matrix) ** 0.5))
        ):
            inputs = [producers[product.input[0]].input[0], "", "upsampling_scales"]
            node.CopyFrom(
                helper.make_node(
                    "Resize",
                    inputs,
                    list(node.output),
                    mode="linear",
                    coordinate_transformation_mode="half_pixel",
                )
            )


def _replace_flattening_reshapes(graph: Any) -> None:
    """paddle2onnx writes flatten(1) as a Reshape to a computed shape, which cv2.dnn cannot load."""
    from onnx import helper

    producers = {name: node for node in graph.node for name in node.output}
    for node in graph.node:
        shape = producers.get(node.input[1]) if node.op_type == "Reshape" else None
        if shape is not None and shape.op_type == "Concat" and len(shape.input) == 2:
            node.CopyFrom(helper.make_node("Flatten", node.input[:1], list(node.output), axis=1))


def _remove_unused(graph: Any) -> None:
    used_names = {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        if used_names.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            used_names.update(graph.node[index].input)
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used_names:
            del graph.initializer[index]


def _store_as_float16(graph: Any) -> None:
    """Runtimes fold each Cast once, on loading."""
    from onnx import TensorProto, helper, numpy_helper

    for initializer in graph.initializer:
        name, array = initializer.name, numpy_helper.to_array(initializer)
        if array.dtype == np.float32 and array.size >= _MIN_FLOAT16_SIZE:
            initializer.CopyFrom(numpy_helper.from_array(round_to_float16(array), f"{name}.float16"))
            graph.node.insert(0, helper.make_node("Cast", [initializer.name], [name], to=TensorProto.FLOAT))

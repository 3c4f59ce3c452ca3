"""ONNX Runtime, on the CPU or through a GPU execution provider."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from ...models.card import WEIGHTS_FILE, Card, get_onnx_file_name
from ...utils.errors import FacekpError
from .request import Runtime, RuntimeRequest

_CPU_PROVIDER = "CPUExecutionProvider"
_GPU_PROVIDERS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider", "ROCMExecutionProvider")
LOG_FATAL_ONLY = 4  # errors also arrive as exceptions


def load_onnx_runtime(request: RuntimeRequest) -> Runtime | None:
    """Open the requested head's ONNX file.

    Returns:
        None if there is no such file, or if only Paddle could run the model on the requested GPU.
    """
    path = request.directory / get_onnx_file_name(request.card, request.scheme)
    if not path.is_file():
        return None
    if request.device != "gpu":
        return OnnxRuntime(path, request.card, request.threads)
    onnxruntime = import_onnxruntime()
    for provider in _GPU_PROVIDERS:
        if provider in onnxruntime.get_available_providers():
            options = {"device_id": request.gpu_index or 0}
            runtime = OnnxRuntime(path, request.card, request.threads, (provider, options))
            # A provider whose libraries are missing is dropped from the session without an exception.
            if provider in runtime.session.get_providers():
                return runtime
    if (request.directory / WEIGHTS_FILE).is_file():
        return None
    raise FacekpError(
        f"{path}: ONNX Runtime finds no GPU: use the device cpu, or replace onnxruntime by the "
        "onnxruntime-gpu that fits your CUDA version"
    )


class OnnxRuntime:
    def __init__(self, path: Path, card: Card, threads: int, *providers: tuple[str, dict[str, int]]) -> None:
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # It keeps a memory plan for every input shape, and a detector sees any number of them.
        options.enable_mem_pattern = card.task != "detector"
        options.log_severity_level = LOG_FATAL_ONLY
        try:
            self.session = onnxruntime.InferenceSession(str(path), options, [*providers, _CPU_PROVIDER])
        except Exception as error:  # its errors have no common base class
            raise FacekpError(f"{path}: not a model that ONNX Runtime can load; export it again") from error
        self._graph_names = [output.name for output in self.session.get_outputs()]
        self._output_names = output_names = card.output_names
        if len(self._graph_names) != len(output_names):
            raise FacekpError(f"{path} does not have the outputs {output_names}; export it again")

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        outputs = self.session.run(self._graph_names, {"images": images})
        return dict(zip(self._output_names, outputs, strict=True))


def import_onnxruntime() -> Any:
    """Import ONNX Runtime with the telemetry of its official builds disabled."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime

"""The runtimes that need Paddle: Paddle Inference for exports and the GPU, otherwise the dynamic graph."""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ...backend import choose_device, paddle, restore_threads
from ...models.card import WEIGHTS_FILE, Card
from ...models.factory import load_network, make_deployable
from ...models.static_graph import StaticGraph, find_graph, save_graph
from ...utils.errors import FacekpError
from .request import Runtime, RuntimeRequest

_INITIAL_GPU_POOL_MEGABYTES = 64
_CACHED_SHAPE_COUNT = 8


def load_paddle_runtime(request: RuntimeRequest) -> Runtime | None:
    """Open a Paddle Inference export or, failing that, the weights.

    Returns:
        None if the directory holds neither.
    """
    card = request.card.select_head(request.scheme)
    gpu_index = _choose_gpu_index(request) if choose_device(request.device) == "gpu" else None
    if card is request.card and (graph := find_graph(request.directory, card.output_names)):
        return InferenceRuntime(graph, gpu_index, request.threads)
    if not (request.directory / WEIGHTS_FILE).is_file():
        return None
    network = load_deployable(request.directory, card)
    if gpu_index is None:
        return LayerRuntime(network)
    graph_directory = tempfile.TemporaryDirectory()
    with use_cpu():
        runtime = InferenceRuntime(
            save_graph(network, card, Path(graph_directory.name)), gpu_index, request.threads
        )
    weakref.finalize(runtime, graph_directory.cleanup)  # not earlier: each clone reads the program again
    return runtime


def _choose_gpu_index(request: RuntimeRequest) -> int:
    """Without an index in the request, use Paddle's current GPU, which `set_device` or the launcher chose."""
    if request.gpu_index is None:
        device_type, _, index = paddle.get_device().partition(":")
        return int(index) if device_type == "gpu" else 0
    if request.gpu_index >= (gpu_count := paddle.device.cuda.device_count()):
        raise FacekpError(f"there is no gpu:{request.gpu_index}: choose an index below {gpu_count}")
    return request.gpu_index


def load_deployable(directory: Path, card: Card) -> "paddle.nn.Layer":
    """Load the network of `directory` on the CPU, with the decoding of the default head of `card`."""
    with use_cpu():
        return make_deployable(load_network(directory), card)


@contextmanager
def use_cpu() -> Iterator[None]:
    """Set Paddle's process-wide current device to the CPU, and restore it on exit."""
    previous_device = paddle.get_device()
    paddle.set_device("cpu")
    try:
        yield
    finally:
        paddle.set_device(previous_device)


class LayerRuntime:
    """Runs a dynamic graph on the CPU, with the thread count of OMP_NUM_THREADS."""

    _lock = threading.Lock()  # shared by all instances, as the current device is

    def __init__(self, network: "paddle.nn.Layer") -> None:
        self._network = network

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        with self._lock, use_cpu(), paddle.no_grad():
            outputs = self._network(paddle.to_tensor(images))
            return {name: output.numpy() for name, output in outputs.items()}


class InferenceRuntime:
    """Paddle Inference. A predictor serves one call at a time, so concurrent calls get clones."""

    def __init__(self, graph: StaticGraph, gpu_index: int | None, threads: int) -> None:
        program, parameters, output_names = graph
        if program.suffix == ".json" and paddle.__version__.startswith("2."):
            raise FacekpError(f"{program} needs Paddle 3: export the model again with this Paddle")
        config = paddle.inference.Config(str(program), str(parameters))
        config.disable_glog_info()
        if gpu_index is not None:
            config.enable_use_gpu(_INITIAL_GPU_POOL_MEGABYTES, gpu_index)
        else:
            config.set_cpu_math_library_num_threads(threads)
            # Builds without oneDNN, those for macOS and ARM, do not bind this method.
            if hasattr(config, "set_mkldnn_cache_capacity"):
                config.enable_mkldnn()
                config.set_mkldnn_cache_capacity(_CACHED_SHAPE_COUNT)
        try:
            self._prototype = paddle.inference.create_predictor(config)
        except Exception as error:  # its errors have no common base class
            raise FacekpError(
                f"{program}: Paddle Inference cannot load this model; export it again"
            ) from error
        finally:
            restore_threads()
        self._idle_predictors = [self._prototype]
        graph_names = self._prototype.get_output_names()
        if len(graph_names) != len(output_names):
            raise FacekpError(f"{program} does not have the outputs {output_names}; export it again")
        self._graph_names = dict(zip(output_names, graph_names, strict=True))

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        try:
            predictor = self._idle_predictors.pop()
        except IndexError:
            predictor = self._prototype.clone()
        try:
            predictor.get_input_handle("images").copy_from_cpu(np.ascontiguousarray(images))
            predictor.run()
        finally:
            restore_threads()
        outputs = {
            name: predictor.get_output_handle(graph_name).copy_to_cpu()
            for name, graph_name in self._graph_names.items()
        }
        self._idle_predictors.append(predictor)
        return outputs

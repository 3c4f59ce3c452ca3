"""Runs a model directory with the runtime that fits its files. Paddle is imported only if they need it."""

from collections.abc import Callable
from pathlib import Path

from ...files import StrPath
from ...models.card import Card, read_card
from ...utils.errors import FacekpError
from ...utils.registry import Registry
from .request import Runtime, RuntimeRequest, parse_device

# In order of preference. A loader returns None if it cannot serve the request.
RUNTIME_LOADERS: Registry[Callable[[RuntimeRequest], Runtime | None]] = Registry(
    "runtime",
    __name__,
    {
        "onnx": ".onnx_runtime:load_onnx_runtime",
        "paddle": ".paddle_runtimes:load_paddle_runtime",
    },
)


def load_runtime(
    directory: StrPath,
    device: str = "auto",
    threads: int = 1,
    scheme: str | int | None = None,
    card: Card | None = None,
) -> Runtime:
    """Open one head of a model for prediction.

    Args:
        directory: a model directory with weights or an export.
        device: "auto", "cpu", "gpu" or "gpu:INDEX". "auto" keeps an ONNX file on the CPU.
        threads: the CPU threads for one call.
        scheme: the name of the head, or None for the default head.
        card: the result of `read_card(directory)`, if the caller has it.

    Returns:
        A thread-safe function from float32 NCHW images to output arrays by name.
    """
    if threads < 1:
        raise FacekpError(f"threads must be 1 or more, got {threads}")
    card = card or read_card(directory)
    request = RuntimeRequest(Path(directory), card, scheme, *parse_device(device), threads)
    request.card.select_head(scheme)  # refuses an unknown scheme before Paddle is imported
    for name in RUNTIME_LOADERS:
        if runtime := RUNTIME_LOADERS[name](request):
            return runtime
    raise FacekpError(f"{directory} holds neither weights nor an export: copy the directory again")


__all__ = ["RUNTIME_LOADERS", "Runtime", "load_runtime"]

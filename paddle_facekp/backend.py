"""The only module that imports Paddle, after setting its CPU environment variables."""

import functools
import logging
import os
import warnings
from unittest import mock

from .utils.environment import CONVOLUTION_PROBE, DEVICES, resolve_cpu_settings, run_python
from .utils.errors import FacekpError, make_unknown_name_error

os.environ.update(resolve_cpu_settings())
_log_level = logging.root.level
try:
    # On import Paddle warns of a missing compiler cache and advises against more than one thread.
    with warnings.catch_warnings(), mock.patch("builtins.print"):
        warnings.filterwarnings("ignore", "No ccache")
        import paddle
except ModuleNotFoundError as error:
    if error.name not in ("paddle", "setuptools"):  # Paddle imports setuptools without declaring it
        raise
    raise FacekpError(
        f"this needs PaddlePaddle, and the module '{error.name}' is missing: for a CPU run "
        "`pip install paddlepaddle setuptools`; `facekp doctor` prints the command for paddlepaddle-gpu"
    ) from None
logging.root.setLevel(_log_level)  # Paddle lowers it, which enables every other library's log output


def choose_device(device: str = "auto") -> str:
    """Select the device. A GPU is usable only if a test convolution on it gives the correct result.

    Args:
        device: "auto", "cpu" or "gpu". "auto" logs a warning and selects the CPU if the test fails.

    Returns:
        "gpu" or "cpu".

    Raises:
        FacekpError: `device` is "gpu" and no GPU is usable.
    """
    if device not in DEVICES:
        raise make_unknown_name_error("device", device, DEVICES)
    if device == "cpu":
        return "cpu"
    if not (paddle.device.is_compiled_with_cuda() and paddle.device.cuda.device_count() > 0):
        if device == "gpu":
            raise FacekpError("Paddle finds no GPU: use the device cpu, or run `facekp doctor` to see why")
        return "cpu"
    is_usable, cause = _probe_gpu()
    if is_usable:
        return "gpu"
    message = f"a test convolution fails on the GPU ({cause}): run `facekp doctor` for the remedy"
    if device == "gpu":
        raise FacekpError(message)
    logging.getLogger(__name__).warning("Using the CPU, because %s", message)
    paddle.set_device("cpu")  # a CUDA build creates tensors on the GPU by default
    return "cpu"


@functools.cache
def _probe_gpu() -> tuple[bool, str]:
    """The subprocess inherits FLAGS_selected_gpus, so under the launcher it tests this rank's GPU."""
    return run_python(CONVOLUTION_PROBE.format(device="gpu"))


def restore_threads() -> None:
    """Reset the thread count, which Paddle Inference sets to 1 for the whole process."""
    if (thread_count := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        paddle.base.core.set_num_threads(int(thread_count))


__all__ = ["choose_device", "paddle", "restore_threads"]

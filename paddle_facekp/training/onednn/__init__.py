"""CPU training through the oneDNN library in Paddle's wheel, which Paddle uses for inference only."""

import ctypes
import logging
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

from ...backend import paddle
from . import library
from .layers import patch_layers
from .self_test import find_self_test_failure

_logger = logging.getLogger(__name__)

# mallopt's parameters, from glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
# Setting any of them ends glibc's adaptation of the two thresholds. These are the values that it adapts
# to once a process has freed a 32 MB block, and the default of the third.
_STEADY_MALLOC_SETTINGS = {_M_TRIM_THRESHOLD: 64 * 2**20, _M_MMAP_THRESHOLD: 32 * 2**20, _M_MMAP_MAX: 65536}


@contextmanager
def accelerated(network: paddle.nn.Layer, bfloat16: bool = False, enabled: bool = True) -> Iterator[bool]:
    """Run the training steps of a network's convolutions through oneDNN within the block.

    Parameters stay Paddle's. Nothing changes on a GPU, in evaluation mode, without oneDNN, or if
    oneDNN's results differ from Paddle's in a self-test, which logs a warning.

    Args:
        network: any layer. Each forward pass needs its backward pass before the next one.
        bfloat16: use mixed precision, if the processor supports it.
        enabled: False leaves all layers to Paddle.

    Yields:
        Whether oneDNN is in use.
    """
    if not (enabled and paddle.get_device() == "cpu" and library.is_available()):
        yield False
        return
    bfloat16 = bfloat16 and library.supports_bfloat16() and not find_self_test_failure(True)
    if failure := find_self_test_failure(bfloat16):
        _logger.warning("Training with Paddle's own CPU kernels, which is slower: %s", failure)
        yield False
        return
    with patch_layers(network, bfloat16) as is_patched, _retain_freed_memory():
        yield is_patched


@contextmanager
def _retain_freed_memory() -> Iterator[None]:
    """glibc returns large freed blocks to the system, so each step would fault their pages in again."""
    is_configured = any(name.startswith("MALLOC_") and name.endswith("_") for name in os.environ)
    if platform.libc_ver()[0] != "glibc" or is_configured or "malloc" in os.environ.get("GLIBC_TUNABLES", ""):
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    libc.mallopt(_M_MMAP_MAX, 0)
    try:
        yield
    finally:
        for parameter, value in _STEADY_MALLOC_SETTINGS.items():
            libc.mallopt(parameter, value)
        libc.malloc_trim(0)


__all__ = ["accelerated"]

"""What a runtime's loader receives and returns."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...models.card import Card
from ...utils.environment import DEVICES
from ...utils.errors import make_unknown_name_error

# From float32 NCHW images to the network's outputs by name. Threads may share one.
Runtime = Callable[[np.ndarray], dict[str, np.ndarray]]


class RuntimeRequest(NamedTuple):
    directory: Path
    card: Card  # as stored; `card.select_head(scheme)` describes the requested head
    scheme: str | int | None
    device: str  # "auto", "cpu" or "gpu"
    gpu_index: int | None  # None selects the library's current GPU
    threads: int


def parse_device(device: str) -> tuple[str, int | None]:
    """Split a device argument.

    Args:
        device: "auto", "cpu", "gpu" or "gpu:INDEX".

    Returns:
        The device type, and the GPU index if one is given.
    """
    if match := re.fullmatch(r"gpu:([0-9]{1,3})", str(device)):
        return "gpu", int(match[1])
    if device not in DEVICES:
        raise make_unknown_name_error("device", device, DEVICES)
    return device, None

"""Upper bounds on a network's arguments, so that a corrupt model.json cannot exhaust memory."""

from collections.abc import Sequence
from typing import Any

from ..utils.errors import FacekpError

MAX_WIDTH = 512  # channels of a stage or neck; the size of a hidden vector or code; the anchor count
MAX_DEPTH = 16  # blocks of a stage; stages, repeats and dense layers of `plain`
MAX_SPATIAL_SIZE = 512  # the input side of networks with a neck, whose upsampling matrix grows as size^4
MAX_PLAIN_WIDTH = 16_384
MAX_PLAIN_WEIGHTS = 500_000_000


def check_integer(name: str, value: Any, minimum: int, maximum: int) -> None:
    """Raise FacekpError unless `value`, the argument `name`, is an integer in the closed range."""
    if type(value) is not int or not minimum <= value <= maximum:
        raise FacekpError(f"{name} must be an integer from {minimum} to {maximum:,}, got {value!r:.40}")


def check_integers(name: str, values: Any, length: int, minimum: int, maximum: int) -> None:
    """Raise FacekpError unless `values`, the argument `name`, are `length` integers in the closed range."""
    if not isinstance(values, Sequence) or len(values) != length:
        raise FacekpError(f"{name} must be a list of {length} integers, got {values!r:.40}")
    for value in values:
        check_integer(f"each entry of {name}", value, minimum, maximum)

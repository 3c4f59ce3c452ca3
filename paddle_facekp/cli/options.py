"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from ..utils.environment import DEVICES

Function = TypeVar("Function", bound=Callable[..., Any])

model_option = click.option(
    "--model",
    default="fast",
    show_default=True,
    metavar="NAME|DIR",
    help="fast, accurate, mesh, or the directory of a trained or exported model.",
)
detector_option = click.option(
    "--detector",
    default="bundled",
    show_default=True,
    metavar="NAME|FILE",
    help="bundled, haar, yunet, YuNet's .onnx file, or a trained detector's directory.",
)
device_option = click.option(
    "--device",
    type=click.Choice(DEVICES),
    default="auto",
    show_default=True,
    help="Where the networks run.",
)
threads_option = click.option(
    "--threads",
    type=click.IntRange(min=1),
    default=1,
    show_default=True,
    metavar="N",
    help="CPU threads for one forward pass of a network.",
)
min_face_option = click.option(
    "--min-face",
    type=click.IntRange(min=1),
    default=24,
    show_default=True,
    metavar="PIXELS",
    help="The smallest face to detect; larger is faster.",
)


def predictor_options(function: Function) -> Function:
    """Add the five options above. Pass their values on as `Predictor(**settings)`."""
    for option in (min_face_option, threads_option, device_option, detector_option, model_option):
        function = option(function)
    return function

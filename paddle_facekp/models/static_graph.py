"""A network as Paddle Inference's two files: a program and its parameters."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..backend import paddle
from ..utils.errors import FacekpError
from .card import Card

_STEM = "inference"  # not "model": Paddle 3 names its program STEM.json


class StaticGraph(NamedTuple):
    program: Path
    parameters: Path
    output_names: list[str]


class _PositionalOutputs(paddle.nn.Layer):
    """paddle.jit.save would sort a dict's outputs by name."""

    def __init__(self, network: paddle.nn.Layer) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: paddle.Tensor) -> list[paddle.Tensor]:
        return list(self.network(images).values())


def save_graph(network: paddle.nn.Layer, card: Card, directory: Path) -> StaticGraph:
    """Write a network with a dynamic batch size and, for a detector, a dynamic image size.

    Args:
        network: from `make_deployable`.
        card: its card.
        directory: receives the two files.

    Returns:
        Their paths, and the names of the outputs in order.
    """
    if paddle.__version__.startswith("2.") and np.lib.NumpyVersion(np.__version__).major >= 2:
        raise FacekpError('Paddle 2 cannot export with NumPy 2: run `pip install "numpy<2"`')
    channels, size = card.preprocessing.channels, card.preprocessing.size
    with paddle.no_grad():
        output_names = list(network(paddle.zeros([1, channels, size, size])))
    side = None if card.task == "detector" else size
    images = paddle.static.InputSpec([None, channels, side, side], "float32", "images")
    paddle.jit.save(_PositionalOutputs(network), str(directory / _STEM), [images])
    # Paddle 2 adds a pickle that only further training needs.
    (directory / f"{_STEM}.pdiparams.info").unlink(missing_ok=True)
    graph = find_graph(directory, output_names)
    assert graph is not None
    return graph


def find_graph(directory: Path, output_names: list[str]) -> StaticGraph | None:
    """Return the export of Paddle 3 or Paddle 2 in `directory`, whose outputs have `output_names`, if any."""
    parameters = directory / f"{_STEM}.pdiparams"
    for program in (parameters.with_suffix(".json"), parameters.with_suffix(".pdmodel")):
        if program.is_file() and parameters.is_file():
            return StaticGraph(program, parameters, output_names)
    return None

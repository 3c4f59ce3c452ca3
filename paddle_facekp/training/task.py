"""The interface between the trainer and what it trains."""

from pathlib import Path
from typing import Protocol

import numpy as np

from ..backend import paddle
from ..data.sampler import TrainingDataset
from ..models.card import Card


class Task(Protocol):
    card: Card
    indices: np.ndarray  # into `dataset`, for one pass over the training set
    shapes: dict[str, tuple[int, ...]]  # of one sample's "image" and then of its targets

    @property
    def dataset(self) -> TrainingDataset: ...

    def validate(self, network: paddle.nn.Layer, directory: Path | None) -> dict[str, float]:
        """Return the val_* scores, if there is a validation set. All ranks call this together.

        Rank 0 gives a `directory`, which receives validation.jpg.
        """

    def test(self, network: paddle.nn.Layer, directory: Path) -> tuple[dict[str, float], str]:
        """Return the final scores, and a report if there is a test set. Only rank 0 calls this."""

    def select_indices(self, count: int) -> list[int]:
        """Return up to `count` indices into `dataset` for each head."""

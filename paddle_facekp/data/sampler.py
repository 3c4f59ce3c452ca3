"""Training batches that depend only on the seed and the epoch, whichever process loads them."""

import math
import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from random import Random
from typing import Any, Protocol

import numpy as np

from ..backend import paddle

_SHARED_MEMORY = "/dev/shm"
_BATCHES_PER_WORKER = 4  # two prefetched, one being built, and one in the device's queue


class TrainingDataset(Protocol):
    rng: Random  # the only source of randomness in `__getitem__`

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> dict[str, Any]: ...

    def preload(self, index: int) -> bool: ...


class EpochDataset(paddle.io.Dataset):
    """The samples of one epoch, in a whole number of batches, each with its own random seed.

    Args:
        dataset: the source of the samples.
        indices: the indices into `dataset` of one pass; an index may repeat.
        batch_size: per process. It is reduced if one pass has fewer samples.
        min_steps: a small dataset is repeated to fill this many batches.
        seed: of the order and the augmentation.
        world_size: the number of training processes.
    """

    def __init__(
        self,
        dataset: TrainingDataset,
        indices: np.ndarray,
        batch_size: int,
        min_steps: int,
        seed: int,
        world_size: int = 1,
    ) -> None:
        super().__init__()
        self.dataset, self._seed, self.world_size, self._epoch = dataset, seed, world_size, 0
        self._indices = np.random.default_rng(seed).permutation(indices)
        self.batch_size = min(batch_size, math.ceil(len(indices) / world_size))
        self.step_count = max(min_steps, math.ceil(len(indices) / (self.batch_size * world_size)))

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __len__(self) -> int:
        return self.step_count * self.batch_size * self.world_size

    def __getitem__(self, index: int) -> dict[str, Any]:
        position = self._epoch * len(self) + index  # the padding rotates, so no sample is favoured
        self.dataset.rng.seed(self._seed << 64 | position)
        return self.dataset[int(self._indices[position % len(self._indices)])]


def collate_samples(
    shapes: Mapping[str, Sequence[int]], samples: Sequence[Mapping[str, Any]]
) -> list[np.ndarray]:
    """Stack the fields that `shapes` names into float32 arrays, with NaN where a sample lacks a field."""
    batch = []
    for name, shape in shapes.items():
        batch.append(values := np.empty((len(samples), *shape), np.float32))
        for index, sample in enumerate(samples):
            values[index] = sample.get(name, np.nan)
    return batch


class BatchLoader:
    """Iterates over this rank's batches of one epoch, for paddle.Model.fit.

    Args:
        dataset: the samples.
        shapes: the fields of a batch, in order.
        worker_count: the number of loader processes; 0 loads in the calling thread.
    """

    def __init__(self, dataset: EpochDataset, shapes: Mapping[str, Sequence[int]], worker_count: int) -> None:
        self._dataset, self._collate, self._worker_count = (
            dataset,
            partial(collate_samples, shapes),
            worker_count,
        )
        self._sampler = paddle.io.DistributedBatchSampler(dataset, dataset.batch_size, shuffle=True)
        batch_bytes = 4 * dataset.batch_size * sum(map(math.prod, shapes.values()))
        free_bytes = shutil.disk_usage(_SHARED_MEMORY).free if os.path.isdir(_SHARED_MEMORY) else 0
        # Otherwise workers use pipes. A container has 64 MB of shared memory by default.
        self.uses_shared_memory = (
            batch_bytes * worker_count * _BATCHES_PER_WORKER * dataset.world_size < free_bytes
        )

    def set_epoch(self, epoch: int) -> None:
        self._dataset.set_epoch(epoch)
        self._sampler.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self._sampler)

    def __iter__(self) -> Iterator[list[Any]]:
        if not self._worker_count or sys.platform != "linux":
            # Without workers, paddle.io.DataLoader blocks forever if its dataset raises an exception.
            for indices in self._sampler:
                yield self._collate([self._dataset[index] for index in indices])
            return
        batches = iter(
            paddle.io.DataLoader(
                self._dataset,
                batch_sampler=self._sampler,
                collate_fn=self._collate,
                num_workers=self._worker_count,
                use_shared_memory=self.uses_shared_memory,
            )
        )
        try:
            yield from batches
        finally:
            batches._try_shutdown_all()  # the workers of an unfinished epoch would outlive the run

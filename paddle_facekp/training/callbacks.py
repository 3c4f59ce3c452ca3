"""Callbacks for paddle.Model.fit. `trainer` lists them in the order in which they must run."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

from ..backend import paddle
from ..data.sampler import BatchLoader
from ..models.card import Card
from ..models.factory import Weights
from ..utils.errors import FacekpError
from .baseline import beats_mean_shape, record_verdict
from .checkpoint import History, capture_checkpoint
from .distributed import broadcast_tensor, gather_objects
from .lr_scheduler import TimeLimitedLR
from .run_directory import RunDirectory

Logs = dict[str, Any]
logger = logging.getLogger(__name__)

_EMA_INTERVAL = 8  # steps; the weights of consecutive steps differ too little to justify an update each
_LOGGED_SCORES = {"val_nme": "validation NME", "val_ap": "validation AP"}


class DivergenceError(FacekpError):
    """The loss or the weights are no longer finite."""


class SeedCallback(paddle.callbacks.Callback):
    """Derives all random state from the seed and the epoch, so that a checkpoint needs to store none."""

    def __init__(self, loader: BatchLoader, seed: int, first_epoch: int) -> None:
        super().__init__()
        self._loader, self._seed, self._first_epoch = loader, seed, first_epoch

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        epoch += self._first_epoch
        self._loader.set_epoch(epoch)
        paddle.seed(hash((self._seed, epoch, paddle.distributed.get_rank())) % 2**31)  # for dropout


class HistoryCallback(paddle.callbacks.Callback):
    """Appends each epoch's loss and timings to `history`, shows a progress bar and detects a NaN loss."""

    def __init__(self, history: History, scheduler: TimeLimitedLR, show_progress: bool) -> None:
        super().__init__()
        self._history, self._scheduler = history, scheduler
        self._bar = tqdm(
            total=1,
            initial=scheduler.progress,
            bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} remaining",
            disable=not show_progress,
            smoothing=0,
            mininterval=1,
        )

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._loss_sum, self._step_count, self._loading_seconds = 0.0, 0, 0.0
        self._last_step_time = time.monotonic()

    def on_train_batch_begin(self, step: int, logs: Logs | None = None) -> None:
        self._loading_seconds += time.monotonic() - self._last_step_time

    def on_train_batch_end(self, step: int, logs: Logs | None = None) -> None:
        self._loss_sum += float(np.sum((logs or {})["loss"]))
        self._step_count += 1
        epoch = len(self._history.rows) + 1
        # One rank's NaN reaches the others through the gradients, at most one step later.
        if not math.isfinite(self._loss_sum):
            raise DivergenceError(f"the loss became {self._loss_sum} in step {step + 1} of epoch {epoch}")
        self._bar.set_description_str(f"epoch {epoch}, loss {self._loss_sum / self._step_count:.4f}", False)
        self._bar.update(self._scheduler.progress - self._bar.n)
        self._last_step_time = time.monotonic()

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        rows, loss = self._history.rows, float(np.mean(gather_objects(self._loss_sum / self._step_count)))
        rows.append(
            {
                "epoch": len(rows) + 1,
                "loss": loss,
                "steps": self._step_count,
                "seconds_loading": self._loading_seconds,
            }
        )

    def close(self) -> None:
        self._bar.close()


class EmaCallback(paddle.callbacks.Callback):
    """Keeps an exponential moving average of the weights on their device. It is what a run saves.

    Args:
        network: the trained network.
        decay: per step; 0 makes the average equal to the weights.
        completed_steps: before a resumed run's first step.
        weights: a resumed run's average; by default the network's weights.
    """

    def __init__(
        self, network: paddle.nn.Layer, decay: float, completed_steps: int = 0, weights: Weights | None = None
    ) -> None:
        super().__init__()
        self._state, self._decay, self._step_count = network.state_dict(), decay, completed_steps
        self.average = {
            name: paddle.to_tensor(weights[name]) if weights else tensor.detach().clone()
            for name, tensor in self._state.items()
        }

    def on_train_batch_end(self, step: int, logs: Logs | None = None) -> None:
        self._step_count += 1
        if self._decay and self._step_count % _EMA_INTERVAL == 0:
            self._update_average()

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self._update_average()
        for name, tensor in self._state.items():
            if tensor.stop_gradient:  # batch norm statistics differ between ranks; validate the saved ones
                broadcast_tensor(self.average[name])

    def get_weights(self) -> Weights:
        """Copy the average to the host."""
        return {name: tensor.numpy() for name, tensor in self.average.items()}

    @contextmanager
    def apply_average(self) -> Iterator[None]:
        """Within the block, the network has the averaged weights."""
        trained = {name: tensor.detach().clone() for name, tensor in self._state.items()}
        self._assign_weights(self.average)
        try:
            yield
        finally:
            self._assign_weights(trained)

    def _assign_weights(self, weights: dict[str, paddle.Tensor]) -> None:
        for name, tensor in self._state.items():
            paddle.assign(weights[name], tensor.detach())

    def _update_average(self) -> None:
        # The decay ramps up, so that the initial weights do not persist in the average.
        decay = min(self._decay, self._step_count / (self._step_count + 10)) ** _EMA_INTERVAL
        for name, tensor in self._state.items():
            self.average[name].scale_(decay).add_(tensor.detach() * (1 - decay))


class ValidationCallback(paddle.callbacks.Callback):
    """Scores the averaged weights after each epoch, on all ranks, and completes the epoch's row."""

    def __init__(
        self,
        validate: Callable[[paddle.nn.Layer], dict[str, float]],
        ema: EmaCallback,
        history: History,
        scheduler: TimeLimitedLR,
    ) -> None:
        super().__init__()
        self._validate, self._ema, self._history, self._scheduler = validate, ema, history, scheduler

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        row = self._history.rows[-1]
        if not math.isfinite(sum(tensor.sum() for tensor in self._ema.average.values()).item()):  # type: ignore[union-attr]
            raise DivergenceError(f"the EMA weights contain NaN or Inf after epoch {row['epoch']}")
        with self._ema.apply_average():
            scores = self._validate(self.model.network)
        row.update(scores, seconds=self._scheduler.elapsed_seconds)
        summary = "".join(
            f", {name} {scores[key]:.2%}" for key, name in _LOGGED_SCORES.items() if key in scores
        )
        if beats_mean_shape(scores) is False:
            summary += f" (no better than the mean shape's {scores['val_nme_of_mean_shape']:.2%})"
        elif scores and self._history.best_row is row:
            summary += " (best)"
        logger.info("epoch %d: loss %.4f%s", row["epoch"], row["loss"], summary)


class CheckpointCallback(paddle.callbacks.Callback):
    """Writes the checkpoint, the models and the metrics after each epoch. For rank 0 only."""

    def __init__(
        self, run: RunDirectory, card: Card, labels_digest: str, ema: EmaCallback, history: History
    ) -> None:
        super().__init__()
        self._run, self._card, self._labels_digest = run, card, labels_digest
        self._ema, self._history = ema, history

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        rows = self._history.rows
        training = {
            **self._card.training,
            "epochs": len(rows),
            "steps": sum(row["steps"] for row in rows),
            "minutes": round(rows[-1]["seconds"] / 60, 1),
        }
        scores = {name: value for name, value in rows[-1].items() if name.startswith("val_")}
        record_verdict(card := replace(self._card, training=training, scores=scores))
        self._run.write_epoch(
            capture_checkpoint(self.model, card, self._history, self._labels_digest, self._ema.get_weights())
        )


class StoppingCallback(paddle.callbacks.Callback):
    """Stops at the time limit, also within an epoch, or after `max_stalled_epochs` without improvement."""

    def __init__(self, scheduler: TimeLimitedLR, history: History, max_stalled_epochs: int | None) -> None:
        super().__init__()
        self._scheduler, self._history, self._max_stalled_epochs = scheduler, history, max_stalled_epochs

    def should_stop(self) -> bool:
        self._scheduler.update_progress()
        history = self._history
        return bool(history.rows) and (
            self._scheduler.is_finished or history.has_stalled(self._max_stalled_epochs)
        )

    def on_train_batch_end(self, step: int, logs: Logs | None = None) -> None:
        if self._scheduler.is_finished:
            self.model.num_iters = 1  # fit's own countdown, the only way to end an epoch early

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self.model.stop_training = self.should_stop()

"""The learning rate as a function of steps and elapsed time."""

import math
import time

from ..backend import paddle
from .distributed import broadcast_float

_WARMUP_FRACTION = 0.03


class TimeLimitedLR(paddle.optimizer.lr.LRScheduler):
    """A schedule that ends after `total_steps` or at `time_limit`, whichever is reached first.

    Args:
        learning_rate: the peak rate.
        schedule: "cosine", with a linear warm-up, or "constant".
        total_steps: of the whole run.
        time_limit: of the whole run, in seconds; None for no limit.
        completed_steps: before a resumed run's first step.
        elapsed_seconds: before a resumed run's first step.
    """

    def __init__(
        self,
        learning_rate: float,
        schedule: str,
        total_steps: int,
        time_limit: float | None = None,
        completed_steps: int = 0,
        elapsed_seconds: float = 0.0,
    ) -> None:
        self._schedule, self._total_steps, self._time_limit = schedule, total_steps, time_limit
        self._start_time = time.monotonic() - elapsed_seconds
        self.progress = 0.0  # the fraction of the run at the middle of the next step
        super().__init__(learning_rate, last_epoch=completed_steps - 1)

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time

    @property
    def is_finished(self) -> bool:
        return self.progress >= 1

    def update_progress(self) -> None:
        """Read the clock. All ranks use rank 0's, so that they stop at the same step."""
        self.progress = min(1, (self.last_epoch + 0.5) / self._total_steps)
        if self._time_limit is not None:
            self.progress = max(
                self.progress, min(1, broadcast_float(self.elapsed_seconds) / self._time_limit)
            )

    def get_lr(self) -> float:
        self.update_progress()
        if self._schedule == "constant":
            return float(self.base_lr)
        return float(
            self.base_lr * min(self.progress / _WARMUP_FRACTION, (1 + math.cos(math.pi * self.progress)) / 2)
        )

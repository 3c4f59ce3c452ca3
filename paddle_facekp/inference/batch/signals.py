"""Turning SIGINT and SIGTERM into a request to stop."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def handle_stop_signals(request_stop: Callable[[], None]) -> Iterator[None]:
    """Stop between frames, where every file can be closed. A later signal raises KeyboardInterrupt."""
    first_time = math.inf

    def handle_signal(*_: object) -> None:
        nonlocal first_time
        first_time = min(first_time, time.monotonic())
        if time.monotonic() > first_time + 1:  # launchers forward one key press twice
            raise KeyboardInterrupt
        request_stop()

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, handle_signal))
        yield

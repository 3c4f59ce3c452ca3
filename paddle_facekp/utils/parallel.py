"""The package's one thread pool."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from .environment import count_usable_cores

T = TypeVar("T")
R = TypeVar("R")

_PENDING_PER_WORKER = 3


def map_in_order(
    function: Callable[[T], R], items: Iterable[T], worker_count: int | None = None
) -> Iterator[R]:
    """Apply `function` to `items` on threads, lazily and with bounded memory.

    Args:
        function: called once for each item. Its exception is raised at that item's position.
        items: any iterable; it is read at most 3 items per worker ahead of the consumer.
        worker_count: the number of threads; by default the number of usable cores.

    Yields:
        The results in the order of `items`.
    """
    worker_count = worker_count or count_usable_cores()
    if worker_count == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(worker_count)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= worker_count * _PENDING_PER_WORKER:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)

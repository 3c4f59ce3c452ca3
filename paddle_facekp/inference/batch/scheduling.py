"""Choosing between the main thread, worker threads and worker processes."""

from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing

import cv2

from ...utils.environment import count_usable_cores
from .inputs import InputItem, InputList
from .processing import InputProcessor, Preview, StopCondition
from .progress import show_progress
from .results import InputResult, RecordText

_MIN_INPUTS_FOR_PROCESSES = 300  # fewer are finished by threads before a process has paid for its start

# A result is final once its records are consumed.
Results = Generator[tuple[InputResult, Iterable[RecordText]], None, None]


def generate_results(
    processor: InputProcessor,
    inputs: InputList,
    pending_items: Iterable[InputItem],
    *,
    worker_count: int | None,
    allow_processes: bool,
    should_stop: StopCondition,
    preview: Preview | None,
) -> Results:
    """Yield the result and the records of each of `pending_items`, a subset of `inputs`, in order."""
    worker_count = min(worker_count or count_usable_cores(), len(inputs))
    thread_count = cv2.getNumThreads()
    if len(inputs) >= 2 * worker_count:
        cv2.setNumThreads(1)  # the workers already occupy the cores
    try:
        if worker_count > 1 and not preview and not inputs.count_type("camera"):
            from .workers import process_in_parallel  # multiprocessing is slow to import

            is_large = len(inputs) >= _MIN_INPUTS_FOR_PROCESSES or inputs.count_type("video") > worker_count
            use_processes = is_large and allow_processes
            yield from process_in_parallel(processor, pending_items, worker_count, use_processes, should_stop)
            return
        for item in pending_items:
            if should_stop():
                return
            result = InputResult(item)
            with closing(_process_with_progress(processor, result, should_stop, preview)) as records:
                yield result, records
    finally:
        cv2.setNumThreads(thread_count)


def _process_with_progress(
    processor: InputProcessor, result: InputResult, should_stop: StopCondition, preview: Preview | None
) -> Generator[RecordText, None, None]:
    with ExitStack() as stack:
        advance, shown_count = None, 0

        def poll_stop() -> bool:  # called after each frame
            nonlocal advance, shown_count
            if result.is_video and not preview:
                advance = advance or stack.enter_context(
                    show_progress(result.item.source, result.expected_frame_count, "frame")
                )
                advance(result.frame_count - shown_count)
                shown_count = result.frame_count
            return should_stop()

        yield from processor.process_input(result, poll_stop, preview)

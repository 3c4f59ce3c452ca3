"""Running an InputProcessor on several cores, with results in input order."""

import itertools
import multiprocessing
import pickle
import queue
import signal
import threading
import time
import warnings
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import cv2

from ...files import translate_write_errors
from ...utils.parallel import map_in_order
from .inputs import InputItem
from .processing import InputProcessor, StopCondition
from .results import InputResult, RecordText

_CHUNK_SECONDS = 0.1  # long enough to hide the cost of a round trip, short enough to stop promptly
_MAX_CHUNK_SIZE = 64
_MAX_BUFFERED_RECORDS = 256

# A result, the records that were spooled to a file, and the later ones.
_Buffered = tuple[InputResult, Path | None, list[RecordText]]


def process_in_parallel(
    processor: InputProcessor,
    items: Iterable[InputItem],
    worker_count: int,
    use_processes: bool,
    should_stop: StopCondition,
) -> Generator[tuple[InputResult, Iterator[RecordText]], None, None]:
    """Process `items` in chunks on `worker_count` threads.

    Args:
        processor: must be picklable if `use_processes` is set.
        items: read lazily.
        worker_count: the number of inputs in progress at a time.
        use_processes: all threads but one pass their chunks to a worker process, to avoid the GIL.
            Until a process has started, its thread does the work itself.
        should_stop: polled between inputs and video frames.

    Yields:
        Each input's result and records, in the order of `items`.
    """
    idle_workers: queue.SimpleQueue[_WorkerProcess] = queue.SimpleQueue()
    workers = [_WorkerProcess(processor, idle_workers) for _ in range((worker_count - 1) * use_processes)]
    chunk_size, is_closed = 1, False

    def is_stopped() -> bool:
        return is_closed or should_stop()

    def generate_chunks() -> Iterator[list[InputItem]]:
        for is_image, group in itertools.groupby(items, lambda item: item.media_type == "image"):
            while not is_stopped() and (
                chunk := list(itertools.islice(group, chunk_size if is_image else 1))
            ):
                yield chunk
            if is_stopped():
                return

    def run_chunk(chunk: list[InputItem]) -> list[_Buffered]:
        nonlocal chunk_size
        start_time = time.perf_counter()
        try:
            worker = idle_workers.get_nowait()
        except queue.Empty:
            results = _process_chunk(processor, chunk, is_stopped)
        else:
            results = worker.run_chunk(chunk, is_stopped)
        ideal_size = len(chunk) * _CHUNK_SECONDS / (time.perf_counter() - start_time)
        chunk_size = max(1, min(int(ideal_size), 2 * len(chunk), _MAX_CHUNK_SIZE))
        return results

    chunk_results = map_in_order(run_chunk, generate_chunks(), worker_count)
    try:
        for results in chunk_results:
            for result, spool_path, records in results:
                yield result, itertools.chain(_read_spool(spool_path) if spool_path else (), records)
    finally:
        is_closed = True
        del chunk_results  # joins the threads
        for worker in workers:
            worker.terminate()


def _process_chunk(
    processor: InputProcessor, chunk: list[InputItem], should_stop: StopCondition
) -> list[_Buffered]:
    results: list[_Buffered] = []
    for item in chunk:
        if should_stop():
            break
        result, spool_path, records = InputResult(item), None, []
        for record in processor.process_input(result, should_stop):
            records.append(record)
            if len(records) == _MAX_BUFFERED_RECORDS:
                spool_path = processor.staging_directory / f"{result.token}.records"
                with translate_write_errors(spool_path), spool_path.open("ab") as file:
                    pickle.dump(records, file)
                records = []
        results.append((result, spool_path, records))
    return results


def _read_spool(path: Path) -> Iterator[RecordText]:
    with path.open("rb") as file:
        while file.peek(1):
            yield from pickle.load(file)
    path.unlink()


class _WorkerProcess:
    """A child process. It puts itself into `idle_workers` whenever it can take a chunk.

    ProcessPoolExecutor does not fit: one crash breaks its pool, and its workers outlive a killed parent.
    """

    def __init__(self, processor: InputProcessor, idle_workers: "queue.SimpleQueue[_WorkerProcess]") -> None:
        self._idle_workers = idle_workers
        # ONNX Runtime, OpenCV and Paddle have threads, which a fork would not copy.
        context = multiprocessing.get_context("spawn")
        self._connection, child_connection = context.Pipe()
        self._process = context.Process(target=_serve_chunks, args=(child_connection,), daemon=True)
        # The child inherits this: Ctrl-C reaches it as a message, not as a signal during its imports.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            self._process.start()
        finally:
            signal.signal(signal.SIGINT, handler)
        child_connection.close()
        threading.Thread(target=self._initialize, args=(pickle.dumps(processor),), daemon=True).start()

    def _initialize(self, pickled_processor: bytes) -> None:
        with suppress(EOFError, OSError):  # terminated before it was needed
            self._connection.send_bytes(pickled_processor)
            self._connection.recv()
            self._idle_workers.put(self)

    def run_chunk(self, chunk: list[InputItem], should_stop: StopCondition) -> list[_Buffered]:
        is_stop_sent = False
        try:
            self._connection.send(chunk)
            while not self._connection.poll(0.2):
                if should_stop() and not is_stop_sent:
                    self._connection.send(None)
                    is_stop_sent = True
            results = self._connection.recv()
        except (EOFError, OSError):
            if should_stop():
                return []
            self._process.join(1)
            cause = f"its worker process ended with exit code {self._process.exitcode}"
            return [
                (InputResult(item, f"{item.source}: {cause}", is_retryable=True), None, []) for item in chunk
            ]
        if isinstance(results, Exception):
            raise results
        if not is_stop_sent:
            self._idle_workers.put(self)
        return results

    def terminate(self) -> None:
        self._process.kill()
        self._process.join()


def _serve_chunks(connection: Connection) -> None:
    """The main function of a worker process. It ends when the parent closes the pipe or dies."""
    warnings.filterwarnings("ignore", module="PIL")
    cv2.setNumThreads(1)
    with suppress(EOFError, ConnectionError):
        processor = connection.recv()
        connection.send("ready")
        while chunk := connection.recv():
            try:
                # During a chunk the pipe is readable only after a stop message or the parent's death.
                results: object = _process_chunk(processor, chunk, connection.poll)
            except Exception as error:
                results = error
            connection.send(results)

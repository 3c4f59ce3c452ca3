import itertools
import multiprocessing
import queue

import numpy as np
import pytest

from paddle_facekp.images import write_image
from paddle_facekp.inference.batch import InputProcessor, workers
from paddle_facekp.inference.batch.inputs import InputItem


@pytest.fixture
def processor(predictor, tmp_path):
    return InputProcessor(predictor, record_kinds=frozenset({"json", "csv"}), staging_directory=tmp_path)


@pytest.fixture
def item(portrait, tmp_path):
    write_image(tmp_path / "a.png", np.ascontiguousarray(portrait[::3, ::3]))
    return InputItem(str(tmp_path / "a.png"), "image", "a.png")


def test_a_worker_process_returns_the_same_records_and_reports_its_crash(processor, item):
    idle_workers = queue.SimpleQueue()
    worker = workers._WorkerProcess(processor, idle_workers)
    assert idle_workers.get(timeout=60) is worker
    ((result, _, records),) = worker.run_chunk([item], lambda: False)
    assert (
        result.face_count == 1 and records == workers._process_chunk(processor, [item], lambda: False)[0][2]
    )
    worker.terminate()
    ((result, _, records),) = worker.run_chunk([item], lambda: False)
    assert "worker process ended" in result.error and result.is_retryable and not records


def test_closing_the_results_ends_the_worker_processes(processor, item):
    children = set(multiprocessing.active_children())
    results = workers.process_in_parallel(processor, itertools.repeat(item), 2, True, lambda: False)
    assert next(results)[0].face_count == 1 and len(set(multiprocessing.active_children()) - children) == 1
    results.close()
    assert not set(multiprocessing.active_children()) - children

"""Console output of log records beside progress bars."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm


class _TqdmHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), sys.stderr)


@contextmanager
def log_to_console(logger: logging.Logger) -> Iterator[None]:
    """Within the block, write the INFO and higher records of `logger` to standard error, above any bar."""
    handler, level, propagate = _TqdmHandler(), logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # importing Paddle adds a root handler, which would repeat each record
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate

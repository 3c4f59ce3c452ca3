"""Progress bars and messages on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..records import escape_surrogates


def report_message(message: str) -> None:
    """Print a line above any progress bar."""
    if tqdm := sys.modules.get("tqdm"):
        tqdm.tqdm.write(escape_surrogates(message), sys.stderr)
    else:
        print(escape_surrogates(message), file=sys.stderr)


@contextmanager
def show_progress(label: str, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar. The bar appears after a second, and only on a terminal."""
    if total == 1 or not sys.stderr.isatty():
        yield lambda count: None
        return
    from tqdm import tqdm  # takes longer to import than one image takes to predict

    with tqdm(desc=label, total=total, unit=unit, delay=1, leave=False) as bar:
        yield bar.update

"""A run's directory. One process at a time writes to it, and it is consistent whenever that process dies."""

import csv
import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock, Timeout

from ..files import claim_path, create_parent_directory, translate_write_errors, write_text
from ..models.factory import save_model
from ..utils.errors import FacekpError
from ..viz.plots import plot_history
from .checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from .config import Config, flatten_settings, load_config, serialize_config

CONFIG_FILE = "config.yaml"
_LOCK_FILE = ".lock"
_DEFAULT_PARENT = Path("runs")
_FIRST_COLUMNS = (
    "epoch",
    "loss",
    "val_nme",
    "val_rmse_pixels",
    "val_ap",
    "steps",
    "seconds",
    "seconds_loading",
)
# These keys do not affect what a step learns.
_MUTABLE_ON_RESUME = {
    *("format_version", "out", "device", "data.cache_mb", "data.check_labels"),
    *("train.workers", "train.onednn", "train.epochs", "train.minutes", "train.patience"),
}


def find_run_directory(out: str | None, name: str) -> Path:
    """Return the run to resume: `out`, or else the latest of runs/`name`, runs/`name`-2 and so on."""
    numbered = (
        path for path in _DEFAULT_PARENT.glob("*-*") if path.name.removeprefix(f"{name}-").isdecimal()
    )
    latest = max([_DEFAULT_PARENT / name, *numbered], key=lambda path: (len(path.name), path.name))
    path = latest if out is None else Path(out)
    if not (path / CONFIG_FILE).is_file():
        raise FacekpError(f"{path} contains no run to resume: name its directory with out=DIRECTORY")
    return path


@contextmanager
def lock_run_directory(out: str | None, name: str, resume: bool) -> Iterator[Path]:
    """Claim a directory and hold its lock, which the system releases if the process dies.

    Args:
        out: the directory; None for a new one under runs/ or, to resume, the latest one there.
        name: the name of a directory under runs/.
        resume: whether the directory must contain a run; otherwise it must be empty.

    Yields:
        The directory. A new one is removed again if nothing was written to it.
    """
    if resume:
        path = find_run_directory(out, name)
    else:
        path = claim_path(_DEFAULT_PARENT / name, directory=True) if out is None else Path(out)
        _require_empty(path)
    lock = FileLock(path / _LOCK_FILE, timeout=0)
    try:
        with translate_write_errors(path):
            is_new = out is None or not path.exists()
            create_parent_directory(path / _LOCK_FILE)
            lock.acquire()
    except Timeout:
        raise FacekpError(
            f"{path} is in use by a running training: wait for it, or choose another out="
        ) from None
    try:
        if not resume:
            _require_empty(path)  # another run may have finished since the first check
        yield path
    finally:
        lock.release()
        if is_new and not _list_contents(path):
            with suppress(OSError):
                (path / _LOCK_FILE).unlink(missing_ok=True)
                path.rmdir()


def _list_contents(path: Path) -> list[Path]:
    return [entry for entry in path.glob("*") if entry.name != _LOCK_FILE]


def _require_empty(path: Path) -> None:
    if path.is_file() or _list_contents(path):
        raise FacekpError(f"{path} is in use: add --resume to continue that run, or choose another out=")


class RunDirectory:
    """Reads and writes the files of a run."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def require_same_config(self, config: Config) -> None:
        """Refuse a `config` that would change what the stored run learns."""
        stored = dict(flatten_settings(asdict(load_config(self.path / CONFIG_FILE))))
        for key, value in flatten_settings(asdict(config)):
            if key not in _MUTABLE_ON_RESUME and value != stored[key]:
                raise FacekpError(
                    f"{self.path} was started with {key}={stored[key]}, not {value}: keep it, or start anew"
                )

    def write_config(self, config: Config) -> None:
        write_text(self.path / CONFIG_FILE, serialize_config(config))

    def list_checkpoints(self) -> list[Path]:
        """Return the checkpoint directories, the oldest first."""
        return sorted(self.path.glob("checkpoint-" + "[0-9]" * 6))

    def read_latest_checkpoint(self) -> Checkpoint | None:
        """Return None for a run that stopped during its first epoch, and so has no model to lose."""
        if checkpoints := self.list_checkpoints():
            return read_checkpoint(checkpoints[-1])
        if (self.path / "best").exists() or (self.path / "last").exists():
            raise FacekpError(
                f"{self.path} has no checkpoint to resume, and starting again would overwrite its model: "
                f"fine-tune that in a new run with init={self.path}"
            )
        return None

    def write_epoch(self, checkpoint: Checkpoint) -> None:
        """Write the checkpoint, then the files that `write_results` can derive from it again."""
        stale = [*self.list_checkpoints(), *self.path.rglob(".partial-*")]
        write_checkpoint(self.path / f"checkpoint-{len(checkpoint.history.rows):06}", checkpoint)
        self.write_results(checkpoint)
        for path in stale:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

    def write_results(self, checkpoint: Checkpoint) -> None:
        """Write last/, metrics.csv and curves.png, and best/ if the latest epoch is the best."""
        rows = checkpoint.history.rows
        for name in ("last", "best") if checkpoint.history.best_row is rows[-1] else ("last",):
            save_model(self.path / name, checkpoint.ema_weights, checkpoint.card)
        text = io.StringIO()
        present = {key for row in rows for key in row}
        columns = [key for key in _FIRST_COLUMNS if key in present] + sorted(present - set(_FIRST_COLUMNS))
        table = csv.DictWriter(text, columns, lineterminator="\n")
        table.writeheader()
        table.writerows({key: f"{value:.8g}" for key, value in row.items()} for row in rows)
        write_text(self.path / "metrics.csv", text.getvalue())
        plot_history(rows, self.path / "curves.png")

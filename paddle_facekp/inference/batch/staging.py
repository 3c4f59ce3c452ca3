"""Output images and videos are written to a staging directory, journaled, and only then given their names.

In that order a kill at any point neither loses an output nor makes a resumed job write it twice.
"""

import os
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ...files import WriteError, describe_error, move_to_unused_path, translate_write_errors
from ...utils.errors import FacekpError
from .checkpoints import CHECKPOINT_SUFFIX
from .inputs import InputItem
from .journal import Journal
from .processing import get_output_name

BLURRED_DIRECTORY = "blurred"
_PREFIX = ".partial-"


def get_staging_directory(journal: Journal) -> Path | None:
    """Return the directory that `journal` records, if it exists."""
    directory = Path(journal.get_property("staging_directory") or "")
    return directory if directory.name.startswith(_PREFIX) and directory.is_dir() else None


def prepare_staging_directory(journal: Journal, parent: Path) -> Path:
    """Return the directory of `journal` if it holds checkpoints, or else a new hidden one in `parent`."""
    clean_staging_directory(journal, keep_checkpoints=True)
    directory = get_staging_directory(journal) or parent.absolute() / f"{_PREFIX}{uuid.uuid4().hex[:12]}"
    journal.set_property("staging_directory", str(directory))
    journal.commit()
    with translate_write_errors(parent):
        directory.mkdir(parents=True, exist_ok=True)
    return directory


def clean_staging_directory(journal: Journal, keep_checkpoints: bool) -> None:
    """Delete the unfinished files in the directory of `journal`, and the directory if it is then empty."""
    if directory := get_staging_directory(journal):
        with suppress(OSError):
            for path in directory.iterdir():
                if not (keep_checkpoints and path.suffix == CHECKPOINT_SUFFIX):
                    path.unlink()
            directory.rmdir()


def publish_outputs(journal: Journal) -> list[str]:
    """Commit `journal`, then move its staged files to their output paths, replacing nothing.

    Returns:
        The error message of each file that could not be moved. Its input is marked as failed.
    """
    journal.commit()
    directory, errors = journal.get_property("staging_directory"), []
    for result_id, staged_name, output in journal.list_staged_outputs():
        staged = Path(directory, staged_name)
        try:
            # A killed run may have moved or linked the file already.
            is_published = os.path.exists(output) and (not staged.exists() or staged.samefile(output))
            journal.mark_published(
                result_id, output if is_published else str(move_to_unused_path(staged, output))
            )
        except (WriteError, OSError) as error:
            errors.append(describe_error(error))
            journal.mark_published(result_id, None, errors[-1])
    journal.commit()
    return errors


def require_unused_output_names(items: Iterable[InputItem], output_directory: Path) -> None:
    """Refuse to give a blurred output a numbered name beside a file that may be unblurred."""
    if output_directory.name == BLURRED_DIRECTORY:
        return
    for item in items:
        if os.path.lexists(path := output_directory / get_output_name(item)):
            raise FacekpError(
                f"{path} exists and could be mistaken for the blurred {item.source}: "
                f"omit --out to write to {BLURRED_DIRECTORY}/, or give it an empty directory"
            )

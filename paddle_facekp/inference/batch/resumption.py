"""Choosing between continuing a journal and starting a new one."""

import itertools
import os
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...files import create_parent_directory, translate_write_errors, unused_path
from ...utils.errors import FacekpError
from .checkpoints import list_checkpoint_sources
from .inputs import InputList
from .journal import Journal, JournalUnavailableError
from .progress import report_message
from .staging import clean_staging_directory, get_staging_directory, publish_outputs


def get_journal_path(owner: Path) -> Path:
    """Return the journal of the output `owner`. It is hidden, so readers of Parquet directories ignore it."""
    return owner.with_name(f".{owner.name}.resume")


def open_journal(owner: Path | None, inputs: InputList, settings: dict[str, Any], resume: bool) -> Journal:
    """Open the journal of a job.

    Args:
        owner: the output after which the journal is named; None for a temporary journal.
        inputs: with `resume`, must include the inputs that are already journaled.
        settings: with `resume`, must equal the journaled ones.
        resume: keep the journaled results. Otherwise the journal is empty.

    Raises:
        FacekpError: `resume` is set, and the journal is in use or belongs to another job.
    """
    if owner is None:
        return Journal(None)
    path = get_journal_path(owner)
    with translate_write_errors(path):
        create_parent_directory(path)
        path.touch()  # SQLite would not name the cause of a failure
    try:
        journal = Journal(path, is_synchronous=len(inputs) > 1)
        if not resume and journal.get_property("settings"):
            _retire_journal(journal, owner)
            journal = Journal(path)
    except JournalUnavailableError as error:
        if resume:
            raise
        report_message(f"{error}. This run continues without a journal.")
        return Journal(None)  # both jobs run, and their outputs get distinct names
    if has_progress(journal) and (conflict := _find_resume_conflict(journal, inputs, settings)):
        journal.close()
        raise FacekpError(f"cannot resume: {conflict}; repeat the first command, or omit --resume")
    return journal


def close_journal(journal: Journal, keep: bool) -> None:
    """Release `journal`, and delete it unless `keep` is set and it has progress."""
    try:
        with suppress(sqlite3.Error):  # after a write error, which is being reported
            journal.rollback()
            keep = keep and has_progress(journal)
            if not journal.list_staged_outputs():
                clean_staging_directory(journal, keep_checkpoints=keep)
    finally:
        journal.close(delete=not keep)


def has_progress(journal: Journal) -> bool:
    """Return whether `journal` has results or video checkpoints."""
    return not journal.is_empty() or bool(list_checkpointed_videos(journal))


def list_checkpointed_videos(journal: Journal) -> list[str]:
    """Return the sources that have a checkpoint in the staging directory of `journal`."""
    directory = get_staging_directory(journal)
    return list_checkpoint_sources(directory) if directory else []


def _retire_journal(journal: Journal, owner: Path) -> None:
    """Free the name of `journal` without losing results that exist nowhere else."""
    publish_outputs(journal)
    keep = journal.get_property("needs_export") and has_progress(journal)
    clean_staging_directory(journal, keep_checkpoints=keep)
    journal.close(delete=not keep)
    if keep:
        earlier = unused_path(
            owner.with_stem(f"{owner.stem}-earlier"),
            lambda path: path.exists() or get_journal_path(path).exists(),
        )
        get_journal_path(owner).rename(get_journal_path(earlier))
        report_message(f"{owner}: starting again; the unfinished job is kept for --resume as {earlier}")


def _find_resume_conflict(journal: Journal, inputs: InputList, settings: dict[str, Any]) -> str | None:
    stored = journal.get_property("settings")
    for name in sorted(stored.keys() | settings.keys()):
        if stored.get(name) != settings.get(name):
            return f"the job was started with {name}={stored.get(name)}, not {settings.get(name)}"
    has_match = False
    journaled_sources = (source for source, *_ in journal.iterate_results())
    for source in itertools.chain(journaled_sources, list_checkpointed_videos(journal)):
        if inputs.contains_source(source):
            has_match = True
        elif os.path.lexists(source):  # a file that has been deleted keeps its results
            return f"the job's input {source} is not among the current inputs"
    return None if has_match else "the job has none of the current inputs"

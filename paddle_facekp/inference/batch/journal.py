"""A job's results so far, in a SQLite file that survives SIGKILL."""

import json
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ...utils.errors import FacekpError
from ..records import TableRow, escape_surrogates
from .results import INTERRUPTED, InputResult

_SCHEMA = """
CREATE TABLE IF NOT EXISTS properties (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS results (
    id INTEGER PRIMARY KEY, source BLOB UNIQUE, error TEXT, is_video INTEGER DEFAULT 0,
    frame_count INTEGER DEFAULT 0, face_count INTEGER DEFAULT 0,
    staged_name TEXT, output BLOB
);
CREATE TABLE IF NOT EXISTS records (result_id INTEGER, kind TEXT, text BLOB);
CREATE INDEX IF NOT EXISTS records_by_result ON records (result_id, kind);
CREATE INDEX IF NOT EXISTS staged_results ON results (output) WHERE staged_name IS NOT NULL;
"""


class JournalUnavailableError(FacekpError):
    """Another process holds the journal, or its file system has no locks."""


class Totals(NamedTuple):
    input_count: int
    failure_count: int
    image_count: int
    frame_count: int
    face_count: int
    no_face_count: int


class Journal:
    """Records and statuses by input. One process holds it at a time; a change is durable after `commit`.

    Args:
        path: the database file, or None for a temporary one that cannot be resumed.
        is_synchronous: also survive a power failure, at the cost of an fsync per commit.
    """

    def __init__(self, path: Path | None, is_synchronous: bool = True) -> None:
        self.path = path
        self._database = sqlite3.connect(path.absolute() if path else "", timeout=0)
        try:
            self._database.execute(f"PRAGMA synchronous = {'NORMAL' if is_synchronous else 'OFF'}")
            self._database.executescript(
                f"BEGIN EXCLUSIVE; PRAGMA locking_mode = EXCLUSIVE; {_SCHEMA} COMMIT;"
            )
        except sqlite3.DatabaseError as error:
            self._database.close()
            cause = "another process is running this job" if "locked" in str(error) else str(error)
            raise JournalUnavailableError(f"{path}: cannot resume: {cause}") from None

    def get_property(self, name: str) -> Any:
        row = self._database.execute("SELECT value FROM properties WHERE name = ?", [name]).fetchone()
        return row and json.loads(row[0])

    def set_property(self, name: str, value: object) -> None:
        self._database.execute("REPLACE INTO properties VALUES (?, ?)", [name, json.dumps(value)])

    def is_empty(self) -> bool:
        return not self._database.execute("SELECT 1 FROM results").fetchone()

    def is_finished(self, source: str) -> bool:
        query = "SELECT 1 FROM results WHERE source = ? AND error IS NULL"
        return bool(self._database.execute(query, [os.fsencode(source)]).fetchone())

    def count_finished(self) -> int:
        return self._database.execute("SELECT COUNT(*) FROM results WHERE error IS NULL").fetchone()[0]

    def get_output(self, source: str) -> str | None:
        """Return the output that an earlier attempt at `source` published."""
        query = "SELECT output FROM results WHERE source = ? AND staged_name IS NULL"
        row = self._database.execute(query, [os.fsencode(source)]).fetchone()
        return os.fsdecode(row[0]) if row and row[0] else None

    def begin_input(self, source: str) -> int:
        """Discard the records of an earlier attempt at `source` and return its id, its sort key."""
        key = os.fsencode(source)
        cursor = self._database.execute(
            "INSERT OR IGNORE INTO results (source, error) VALUES (?, ?)", [key, INTERRUPTED]
        )
        if cursor.rowcount and cursor.lastrowid:
            return cursor.lastrowid
        (result_id,) = self._database.execute("SELECT id FROM results WHERE source = ?", [key]).fetchone()
        self._database.execute("DELETE FROM records WHERE result_id = ?", [result_id])
        return result_id

    def add_record(self, result_id: int, kind: str, text: str) -> None:
        data = text.encode(errors="backslashreplace")
        self._database.execute("INSERT INTO records VALUES (?, ?, ?)", [result_id, kind, data])

    def finish_input(self, result_id: int, result: InputResult, output: str | None) -> None:
        """Store `result`. Its staged file, if any, is to be published as `output` after the next commit."""
        self._database.execute(
            "UPDATE results SET error = ?, is_video = ?, frame_count = ?, face_count = ?, staged_name = ?, "
            "output = COALESCE(?, output) WHERE id = ?",
            [
                result.error and escape_surrogates(result.error),
                result.is_video,
                result.frame_count,
                result.face_count,
                result.staged_name,
                output and os.fsencode(output),
                result_id,
            ],
        )

    def list_staged_outputs(self) -> list[tuple[int, str, str]]:
        """Return the id, staged file name and output path of each result that is not yet published."""
        rows = self._database.execute(
            "SELECT id, staged_name, output FROM results WHERE staged_name IS NOT NULL"
        )
        return [(result_id, staged_name, os.fsdecode(output)) for result_id, staged_name, output in rows]

    def is_output_pending(self, output: Path) -> bool:
        """Return whether a staged file is to be published as `output`."""
        query = "SELECT 1 FROM results WHERE output = ? AND staged_name IS NOT NULL"
        return bool(self._database.execute(query, [os.fsencode(output)]).fetchone())

    def mark_published(self, result_id: int, output: str | None, error: str | None = None) -> None:
        self._database.execute(
            "UPDATE results SET staged_name = NULL, output = ?, error = COALESCE(error, ?) WHERE id = ?",
            [output and os.fsencode(output), error and escape_surrogates(error), result_id],
        )

    def iterate_results(self) -> Iterator[tuple[str, int, int, str | None, str | None]]:
        """Yield the source, frame count, face count, output and error of each input, in order."""
        query = "SELECT source, frame_count, face_count, output, error FROM results ORDER BY id"
        for source, frame_count, face_count, output, error in self._database.execute(query):
            yield os.fsdecode(source), frame_count, face_count, output and os.fsdecode(output), error

    def iterate_records(self, kind: str) -> Iterator[str]:
        query = """SELECT text FROM results CROSS JOIN records ON result_id = id AND kind = ?
            ORDER BY id, records.rowid"""
        return (text.decode() for (text,) in self._database.execute(query, [kind]))

    def iterate_table_rows(self) -> Iterator[TableRow]:
        query = """SELECT source, error, text FROM results
            LEFT JOIN records ON result_id = id AND kind = 'json' ORDER BY id, records.rowid"""
        for source, error, text in self._database.execute(query):
            yield TableRow(os.fsdecode(source), error, text and text.decode())

    def compute_totals(self) -> Totals:
        query = """SELECT COUNT(*), TOTAL(error != ?), TOTAL(frame_count * NOT is_video),
            TOTAL(frame_count * is_video), TOTAL(face_count),
            TOTAL(error IS NULL AND face_count = 0) FROM results"""
        return Totals(*map(int, self._database.execute(query, [INTERRUPTED]).fetchone()))

    def commit(self) -> None:
        self._database.commit()

    def rollback(self) -> None:
        self._database.rollback()

    def close(self, delete: bool = False) -> None:
        """Release the journal. Uncommitted changes are lost."""
        self._database.close()
        if delete and self.path:
            self.path.unlink(missing_ok=True)

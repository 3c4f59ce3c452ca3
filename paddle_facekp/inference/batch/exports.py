"""The record outputs of a job: streams, and files that are exported from its journal."""

import itertools
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from ...files import WriteError, require_writable
from ...utils.errors import FacekpError
from ...utils.tables import escape_csv_cell
from ..records import (
    build_arrow_schema,
    create_output_file,
    escape_surrogates,
    format_csv,
    format_csv_header,
    is_stream,
    open_text_output,
    validate_output_name,
    write_parquet,
)
from .journal import Journal, Totals
from .processing import InputProcessor
from .progress import report_message
from .results import INTERRUPTED

_SUMMARY_COLUMNS = ("source", "status", "frame_count", "face_count", "output", "error")
_METADATA_KEY = b"paddle_facekp.job"


class RecordStream:
    """Standard output or a pipe, flushed at each write. A failure disables it without ending the job."""

    def __init__(self, name: str) -> None:
        self.has_failed = False
        self._name, self._stack = name, ExitStack()
        self._file = self._stack.enter_context(open_text_output(name))

    def write_text(self, text: str) -> None:
        if self.has_failed:
            return
        try:
            print(escape_surrogates(text), end="", file=self._file, flush=True)
        except OSError as error:
            self.has_failed = True
            if not isinstance(error, BrokenPipeError):
                report_message(f"Error: {self._name}: cannot write: {error.strerror}")
            with open(os.devnull, "w") as null:  # the flush at close or exit would fail again
                os.dup2(null.fileno(), self._file.fileno())

    def close(self) -> None:
        self._stack.close()


def validate_record_paths(record_paths: Mapping[str, str]) -> None:
    """Refuse, before any work is done, record files that cannot be written or whose name misleads."""
    for (kind, name), (other_kind, other_name) in itertools.combinations(record_paths.items(), 2):
        if Path(name).resolve() == Path(other_name).resolve():
            raise FacekpError(f"--{kind} and --{other_kind} both name {name}: give each its own file")
    for kind, name in record_paths.items():
        validate_output_name(name)
        suffix = Path(name).suffix.lower()
        if kind != "parquet" and suffix in (".parquet", ".pq"):
            raise FacekpError(f"{name}: --{kind} writes text, not Parquet; use --parquet {name}")
        if kind == "parquet" and (is_stream(name) or suffix in (".csv", ".json", ".jsonl")):
            raise FacekpError(f"{name}: --parquet writes a binary file; give it a name that ends in .parquet")
        if not is_stream(name):
            require_writable(name)


def format_header(kind: str, processor: InputProcessor) -> str:
    """Return the text that precedes the records of `kind`."""
    if kind == "csv":
        return format_csv_header(processor.predict_example())
    if kind == "events":
        from ..events import EVENT_COLUMNS

        return format_csv([("source", *EVENT_COLUMNS)])
    return format_csv([_SUMMARY_COLUMNS]) if kind == "summary" else ""


def export_record_files(
    journal: Journal,
    totals: Totals,
    record_paths: Mapping[str, str],
    processor: InputProcessor,
    settings: Mapping[str, object],
    input_digest: str | None,
) -> bool:
    """Write the record files from `journal`, reporting each failure on standard error.

    Args:
        journal: the results.
        totals: their counts.
        record_paths: the output path for any of "json", "csv", "events", "summary" and "parquet".
        processor: determines the columns.
        settings: stored in a Parquet file, for `read_finished_totals`.
        input_digest: likewise; None if the job is unfinished.

    Returns:
        Whether every file was written.
    """
    is_successful = True
    metadata = {"settings": settings, "totals": totals._asdict(), "inputs": input_digest}
    for kind, name in record_paths.items():
        try:
            _export_records(journal, kind, name, processor, metadata)
        except WriteError as error:
            report_message(f"Error: {error}")
            is_successful = False
    journal.set_property("needs_export", not is_successful)
    journal.commit()
    return is_successful


def _export_records(
    journal: Journal, kind: str, name: str, processor: InputProcessor, job_metadata: object
) -> None:
    """An existing file `name` is renamed, unless it is this job's own earlier export."""
    if (signature := _get_signature(name)) and journal.get_property(f"{kind}_export") == signature:
        os.unlink(name)
    if kind == "parquet":
        schema = build_arrow_schema(processor.predict_example())
        with create_output_file(Path(name)) as temporary:
            write_parquet(
                temporary, journal.iterate_table_rows(), schema, {_METADATA_KEY: json.dumps(job_metadata)}
            )
    else:
        with open_text_output(name) as file:
            file.write(format_header(kind, processor))
            file.writelines(_format_summary(journal) if kind == "summary" else journal.iterate_records(kind))
    journal.set_property(f"{kind}_export", _get_signature(name))
    journal.commit()


def read_finished_totals(
    parquet_path: str, settings: Mapping[str, object], input_digest: str
) -> Totals | None:
    """Return the totals in a Parquet file, if a finished job with these settings and inputs wrote it."""
    import pyarrow.parquet

    with suppress(OSError, ValueError), open(parquet_path, "rb") as file:
        metadata = json.loads((pyarrow.parquet.read_metadata(file).metadata or {}).get(_METADATA_KEY, "{}"))
        if metadata.get("settings") == settings and metadata.get("inputs") == input_digest:
            return Totals(**metadata["totals"])
    return None


def _format_summary(journal: Journal) -> Iterator[str]:
    for source, frame_count, face_count, output, error in journal.iterate_results():
        if error == INTERRUPTED:
            status, error = INTERRUPTED, None
        else:
            status = "error" if error else "ok" if face_count else "no_face"
        source, output, error = (
            escape_csv_cell(text or "", is_path=True) for text in (source, output, error)
        )
        yield format_csv([[source, status, frame_count, face_count, output, error]])


def _get_signature(name: str) -> list[int] | None:
    if is_stream(name) or not os.path.isfile(name):
        return None
    status = os.stat(name)
    return [status.st_size, status.st_mtime_ns]

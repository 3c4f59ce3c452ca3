"""Running a job: every input is processed, journaled, published and reported exactly once."""

import json
import os
import sqlite3
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from ...files import WriteError, unused_path
from ...utils.errors import FacekpError
from ..records import is_stream
from .exports import (
    RecordStream,
    export_record_files,
    format_header,
    read_finished_totals,
    validate_record_paths,
)
from .inputs import InputItem, InputList
from .journal import Totals
from .processing import InputProcessor, Preview
from .progress import report_message, show_progress
from .results import INTERRUPTED, InputResult
from .resumption import close_journal, get_journal_path, has_progress, list_checkpointed_videos, open_journal
from .scheduling import generate_results
from .signals import handle_stop_signals
from .staging import prepare_staging_directory, publish_outputs, require_unused_output_names

_COMMIT_INTERVAL_SECONDS = 1.0


@dataclass
class JobOptions:
    """Where a job's results go and how it runs.

    Attributes:
        output_directory: receives the rendered images and videos.
        record_paths: a file name, or "-", for any of "parquet", "json", "csv", "events" and "summary".
        worker_count: the number of inputs in progress at a time; by default the number of usable cores.
        allow_processes: False keeps the workers in this process, as a GPU needs.
        resume: continue the unfinished job that has the same first record file.
        settings: JSON values that determine the results. A job resumes only with equal ones.
    """

    output_directory: Path | None = None
    record_paths: Mapping[str, str] = field(default_factory=dict)
    worker_count: int | None = None
    allow_processes: bool = True
    resume: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)


class JobSummary(NamedTuple):
    totals: Totals  # including the runs before a resume
    is_interrupted: bool = False
    has_record_error: bool = False  # a record file or stream could not be written
    output: str | None = None  # of a job with one input


def run_job(
    inputs: InputList, processor: InputProcessor, options: JobOptions, preview: Preview | None = None
) -> JobSummary:
    """Process `inputs`, reporting progress and failures on standard error. Call it from the main thread.

    SIGINT and SIGTERM stop the job after the current frames, and the results so far are exported.

    Args:
        inputs: the images, videos and cameras.
        processor: what to do with each.
        options: the outputs and the parallelism.
        preview: shows each output image; the inputs are then processed one at a time.

    Returns:
        The counts. A failed input is counted there, not raised.
    """
    validate_record_paths(options.record_paths)
    output_directory = options.output_directory
    if output_directory and output_directory.exists() and not output_directory.is_dir():
        raise FacekpError(f"{output_directory}: is a file; give --out a directory")
    kinds = {"json" if kind == "parquet" else kind for kind in options.record_paths} - {"summary"}
    processor = replace(processor, record_kinds=frozenset(kinds), output_directory=output_directory)
    job = _Job(inputs, processor, options, preview)
    with ExitStack() as stack:
        if output_directory and not output_directory.exists():
            stack.callback(_remove_if_empty, output_directory)
        try:
            return job.run()
        except sqlite3.OperationalError as error:
            raise WriteError(
                f"{job.journal_path or tempfile.gettempdir()}: cannot write the job's journal: {error}; "
                "free disk space and run again with --resume"
            ) from None


class _Job:
    def __init__(
        self, inputs: InputList, processor: InputProcessor, options: JobOptions, preview: Preview | None
    ) -> None:
        self._inputs, self._processor, self._options, self._preview = inputs, processor, options, preview
        paths = options.record_paths
        self._stream_paths = {
            kind: name for kind, name in paths.items() if kind != "summary" and is_stream(name)
        }
        self._file_paths = {kind: name for kind, name in paths.items() if kind not in self._stream_paths}
        settings = {**options.settings, **dict.fromkeys(paths, True), "out": options.output_directory}
        self._settings = json.loads(json.dumps(settings | {"shard": inputs.shard}, default=str))
        self._is_interrupted = self._has_retryable_failure = False
        self._streams: dict[str, RecordStream] = {}
        self._commit_time = time.monotonic()
        self._journal_owner = next((Path(name) for name in paths.values() if not is_stream(name)), None)
        if self._journal_owner is None and options.output_directory:
            name = "job-{}-of-{}".format(*inputs.shard) if inputs.shard else "job"
            self._journal_owner = options.output_directory / name
        self.journal_path = self._journal_owner and get_journal_path(self._journal_owner)
        if options.resume and not self.journal_path:
            raise FacekpError("--resume needs an output file or --out: standard output cannot be continued")

    def run(self) -> JobSummary:
        for message in self._inputs.messages:
            report_message(message)
        if self._options.resume and (totals := self._find_finished_job()):
            return JobSummary(totals)
        self._journal = open_journal(self._journal_owner, self._inputs, self._settings, self._options.resume)
        self._keep_journal = True
        try:
            self._report_progress()
            self._prepare_outputs()
            with handle_stop_signals(self._interrupt):
                return self._process_and_export()
        finally:
            close_journal(self._journal, self._keep_journal)

    def _report_progress(self) -> None:
        if has_progress(self._journal):
            count, videos = self._journal.count_finished(), list_checkpointed_videos(self._journal)
            suffix = f", and {len(videos)} video(s) from a checkpoint" if videos else ""
            report_message(f"Resuming after {count:,} of {len(self._inputs):,} inputs{suffix}.")

    def _process_and_export(self) -> JobSummary:
        journal, inputs = self._journal, self._inputs
        self._process_inputs()
        self._publish_outputs()
        is_complete = not self._should_stop() and not self._has_retryable_failure
        digest = inputs.compute_digest() if is_complete and "parquet" in self._file_paths else None
        totals, paths = journal.compute_totals(), self._file_paths
        if len(inputs) and not totals.image_count + totals.frame_count:
            # An empty file from a failed run must not displace an earlier result.
            paths = {kind: name for kind, name in paths.items() if kind in ("parquet", "summary")}
        is_exported = export_record_files(journal, totals, paths, self._processor, self._settings, digest)
        is_unfinished = self._is_interrupted or self._has_retryable_failure
        is_resumable = len(inputs) > 1 or bool(list_checkpointed_videos(journal))
        self._keep_journal = not is_exported or (is_unfinished and is_resumable)
        if self._keep_journal and journal.path:
            report_message("Add --resume to the same command to continue this job.")
        output = journal.get_output(next(iter(inputs)).source) if len(inputs) == 1 else None
        has_record_error = not is_exported or any(stream.has_failed for stream in self._streams.values())
        return JobSummary(totals, self._is_interrupted, has_record_error, output)

    def _interrupt(self) -> None:
        self._is_interrupted = True

    def _should_stop(self) -> bool:
        if self._is_interrupted or (self._preview is not None and self._preview.is_closed):
            return True
        # As in `--json - | head`: no output is left.
        has_only_streams = self._streams and not self._journal_owner and not self._preview
        return bool(has_only_streams) and all(stream.has_failed for stream in list(self._streams.values()))

    def _find_finished_job(self) -> Totals | None:
        """A finished job has no journal, but its Parquet file identifies it."""
        paths = self._options.record_paths
        if "parquet" not in paths or os.path.exists(self.journal_path or ""):
            return None
        totals = read_finished_totals(paths["parquet"], self._settings, self._inputs.compute_digest())
        if not totals or not all(map(os.path.isfile, paths.values())):
            return None
        report_message(f"{paths['parquet']}: this job is already complete")
        return totals

    def _prepare_outputs(self) -> None:
        journal, output_directory = self._journal, self._options.output_directory
        publish_outputs(journal)
        if self._processor.anonymizer and output_directory:
            new_items = (item for item in self._inputs if not journal.get_output(item.source))
            require_unused_output_names(new_items, output_directory)
        journal.set_property("settings", self._settings)
        journal.set_property("needs_export", bool(self._file_paths))
        parent = output_directory or (journal.path.parent if journal.path else Path(tempfile.gettempdir()))
        self._processor.staging_directory = prepare_staging_directory(journal, parent)
        self._processor.use_checkpoints = journal.path is not None

    def _process_inputs(self) -> None:
        with ExitStack() as stack:
            for kind, name in self._stream_paths.items():
                self._streams[kind] = stack.enter_context(closing(RecordStream(name)))
                self._streams[kind].write_text(format_header(kind, self._processor))
            advance = stack.enter_context(show_progress("inputs", len(self._inputs), "input"))

            def is_pending(item: InputItem) -> bool:
                is_finished = self._options.resume and self._journal.is_finished(item.source)
                advance(is_finished)
                return not is_finished

            results = generate_results(
                self._processor,
                self._inputs,
                filter(is_pending, self._inputs),
                worker_count=self._options.worker_count,
                allow_processes=self._options.allow_processes,
                should_stop=self._should_stop,
                preview=self._preview,
            )
            for result, records in stack.enter_context(closing(results)):
                result_id = self._journal.begin_input(result.item.source)
                for kind, text in records:
                    if stream := self._streams.get(kind):
                        stream.write_text(text)
                    if not stream or (kind == "json" and "parquet" in self._options.record_paths):
                        self._journal.add_record(result_id, kind, text)
                self._finish_input(result_id, result)
                advance(1)

    def _finish_input(self, result_id: int, result: InputResult) -> None:
        output = None
        if result.staged_name and self._options.output_directory:
            if self._options.resume and (earlier_attempt := self._journal.get_output(result.item.source)):
                Path(earlier_attempt).unlink(missing_ok=True)
            output = self._options.output_directory / result.output_name
            output = unused_path(
                output, lambda path: os.path.lexists(path) or self._journal.is_output_pending(path)
            )
        self._journal.finish_input(result_id, result, str(output) if output else None)
        self._has_retryable_failure |= result.is_retryable
        for message in result.messages:
            report_message(message)
        if result.error and result.error != INTERRUPTED:
            report_message(f"Error: {result.error}")
        elif not result.face_count and self._processor.anonymizer:
            report_message(f"{result.item.source}: no face found, so nothing is blurred")
        # These two files list the inputs without a face, of which a large collection has many.
        elif not result.face_count and self._options.record_paths.keys().isdisjoint(("parquet", "summary")):
            report_message(f"{result.item.source}: no face found")
        # Videos that waited for an earlier one arrive together, and the next commit may be hours away.
        if (
            result.item.media_type == "video"
            or time.monotonic() > self._commit_time + _COMMIT_INTERVAL_SECONDS
        ):
            self._publish_outputs()
        if result.checkpoint_path and result.error != INTERRUPTED and not result.is_retryable:
            result.checkpoint_path.unlink(missing_ok=True)

    def _publish_outputs(self) -> None:
        for error in publish_outputs(self._journal):
            report_message(f"Error: {error}")
            self._has_retryable_failure = True
        self._commit_time = time.monotonic()


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()

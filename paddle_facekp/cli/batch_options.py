"""The options that `infer` and `sticker` share, and their translation into a job."""

import re
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..utils.errors import FacekpError
from .options import Function, predictor_options

if TYPE_CHECKING:
    from ..inference.batch import InputProcessor, JobSummary
    from ..inference.predictor import Predictor

DEFAULT_OUTPUT_DIRECTORY = Path("out")
# The journal is named after the first one given.
_RECORD_KINDS = ("parquet", "json", "csv", "events", "summary")
_PREDICTOR_SETTINGS = (
    "model", "detector", "device", "threads", "min_face", "scheme", "max_faces", "min_score",
)  # fmt: skip
_RESULT_INDEPENDENT = {
    "inputs", "input_list", "sample", "device", "threads", "workers", "resume", "show", "out", "timeline",
}  # fmt: skip


def _parse_shard(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d+)/([1-9]\d*)", text)
    if not match or int(match[1]) > int(match[2]):
        raise click.BadParameter(f"expected I/N with I from 1 to N, or from 0 to N-1, got '{text}'")
    return int(match[1]), int(match[2])


_OPTIONS: list[Callable[[Any], Any]] = [
    click.argument("inputs", nargs=-1, metavar="INPUT..."),
    click.option("--json", metavar="FILE|-", help="Write one JSON line for each image or frame."),
    click.option(
        "--summary", metavar="FILE|-", help="Write one CSV row for each input: ok, no_face or error."
    ),
    click.option("--show", is_flag=True, help="Show the result in a window; q quits."),
    click.option("--mute", is_flag=True, help="Omit the audio of output videos."),
    click.option(
        "--smooth/--no-smooth", default=True, show_default=True, help="Smooth the points from frame to frame."
    ),
    click.option("--input-list", metavar="FILE|-", help="Read more inputs from a file, one path per line."),
    click.option(
        "--workers",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="Inputs processed at a time.  [default: all cores]",
    ),
    click.option(
        "--shard", callback=_parse_shard, metavar="I/N", help="Process only part I of N of the inputs."
    ),
    click.option("--resume", is_flag=True, help="Continue this job if it is unfinished, else start it."),
    predictor_options,
    click.option(
        "--scheme", metavar="NAME", help="The points to return, such as 68 or 98.  [default: the model's]"
    ),
    click.option(
        "--max-faces", type=click.IntRange(min=1), metavar="N", help="Keep the N highest-scoring faces."
    ),
    click.option(
        "--min-score", type=click.FloatRange(0, 1), metavar="SCORE", help="Drop faces that score lower."
    ),
]


def batch_options(function: Function) -> Function:
    """Add the shared options. Take their values as `**options`."""
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def validate_options(options: dict[str, Any]) -> None:
    """Require an input, and refuse an empty path, which an unset shell variable produces."""
    for name, value in click.get_current_context().params.items():
        if value == "":
            raise click.BadParameter("the value is empty", param_hint=f"--{name.replace('_', '-')}")
    if not options["inputs"] and not options["input_list"]:
        hint = ", or try --sample" if "sample" in click.get_current_context().params else ""
        raise click.UsageError(f"name an image, a video, a directory or a camera index{hint}")


def create_predictor(options: dict[str, Any]) -> "Predictor":
    """Return the Predictor that `options` describe."""
    from ..inference.predictor import Predictor

    return Predictor(**{name: options[name] for name in _PREDICTOR_SETTINGS if options[name] is not None})


def has_record_output(options: dict[str, Any]) -> bool:
    return any(options.get(kind) for kind in _RECORD_KINDS)


def run_batch_command(
    processor: "InputProcessor", output_directory: Path | None, options: dict[str, Any]
) -> None:
    """Run the job that `options` describe, print its summary and set the exit status."""
    from ..inference.batch import InputList, JobOptions, Shard, run_job

    record_paths = {kind: options[kind] for kind in _RECORD_KINDS if options.get(kind)}
    input_list, shard = options["input_list"], options["shard"]
    if input_list not in (None, "-") and Path(input_list).resolve() in [
        Path(name).resolve() for name in record_paths.values()
    ]:
        raise FacekpError(f"{input_list}: is the input list; give the records another file name")
    job_options = JobOptions(
        output_directory,
        record_paths,
        options["workers"],
        allow_processes=not _uses_gpu(options["device"]),
        resume=options["resume"],
        settings=_describe_settings(),
    )
    with ExitStack() as stack:
        inputs = InputList(options["inputs"], input_list, output_directory, shard and Shard(*shard))
        stack.enter_context(closing(inputs))
        if processor.plot_timeline and len(inputs) > 1:
            raise click.UsageError(f"--timeline plots one video, got {len(inputs):,} inputs")
        preview = None
        if options["show"]:
            from ..viz.preview import PreviewWindow

            preview = stack.enter_context(closing(PreviewWindow()))
        summary = run_job(inputs, processor, job_options, preview)
    totals = summary.totals
    if totals.image_count or totals.frame_count or not totals.input_count:
        click.echo(_format_summary(summary, summary.output or output_directory, processor), err=True)
    if (options.get("events") or processor.plot_timeline) and not totals.frame_count:
        click.echo("--events and --timeline have no results, because no video frame was read", err=True)
    if summary.is_interrupted:
        raise KeyboardInterrupt
    if totals.failure_count and totals.input_count > 1:
        raise FacekpError(f"{totals.failure_count:,} of {totals.input_count:,} inputs failed")
    if totals.failure_count or summary.has_record_error:
        raise click.exceptions.Exit(1)


def _uses_gpu(device: str) -> bool:
    if device == "auto" and (paddle := sys.modules.get("paddle")):  # "auto" reaches a GPU only through Paddle
        return paddle.get_device() != "cpu"
    return device.startswith("gpu")


def _describe_settings() -> dict[str, Any]:
    """Return the command's parameters that determine its results."""
    context = click.get_current_context()
    excluded = _RESULT_INDEPENDENT.union(_RECORD_KINDS)
    settings = {name: value for name, value in context.params.items() if name not in excluded}
    for name in ("model", "detector"):  # a training run keeps replacing the files of its best model
        if Path(settings[name]).is_dir():
            settings[f"{name}_size_and_time"] = sorted(
                [path.stat().st_size, int(path.stat().st_mtime)] for path in Path(settings[name]).glob("*.*")
            )
    return settings | {"command": context.command.name}


def _format_summary(summary: "JobSummary", destination: object, processor: "InputProcessor") -> str:
    def format_count(count: int, noun: str) -> str:
        return f"{count:,} {noun}{'' if count == 1 else 's'}"

    totals = summary.totals
    counts = (totals.image_count, "photo"), (totals.frame_count, "frame")
    images = " and ".join(format_count(count, noun) for count, noun in counts if count) or "0 photos"
    text = (
        f"{format_count(totals.face_count, 'blurred region' if processor.anonymizer else 'face')} in {images}"
    )
    if totals.no_face_count and totals.input_count > 1:
        text += f" ({format_count(totals.no_face_count, 'input')} without a face)"
    return f"{text} -> {destination}" if destination else text

"""`facekp infer`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from ..files import move_to_unused_path, require_writable, temporary_sibling
from .batch_options import (
    DEFAULT_OUTPUT_DIRECTORY,
    batch_options,
    create_predictor,
    has_record_output,
    run_batch_command,
    validate_options,
)


@click.command("infer")
@click.option("--sample", is_flag=True, help="Predict on a sample portrait.")
@click.option("--out", metavar="DIR", help="Write the images and videos here, with the points drawn.")
@click.option("--boxes", is_flag=True, help="Also draw each face's box and score.")
@click.option(
    "--sticker",
    multiple=True,
    metavar="NAME",
    help="Also draw this sticker, under the points. May be repeated.",
)
@click.option("--csv", metavar="FILE|-", help="Write one row for each face.")
@click.option("--parquet", metavar="FILE", help="Write one row for each image, frame or failed input.")
@click.option(
    "--events", metavar="FILE|-", help="Write the blinks, long closures and yawns in videos as CSV."
)
@click.option("--timeline", metavar="PNG", help="Plot one video's eye and mouth openness with its events.")
@batch_options
def command(
    sample: bool, out: str | None, boxes: bool, sticker: tuple[str, ...], timeline: str | None, **options: Any
) -> None:
    """Find faces and their keypoints in images and video.

    An INPUT is an image, a video, a directory or a camera index. Without another output, annotated
    images go to the directory out. Earlier results are never overwritten.

    \b
    Examples:
      facekp infer --sample
      facekp infer photo.jpg --json -
      facekp infer photos/ clip.mp4 --out marked --csv faces.csv
      facekp infer --input-list paths.txt --parquet faces.parquet --resume
      facekp infer clip.mp4 --events events.csv --timeline timeline.png
      facekp infer 0 --show
    """
    from ..images import sample_photo
    from ..inference.batch import InputProcessor

    if sample:
        options["inputs"] += (str(sample_photo()),)
    validate_options(options)
    output_directory = Path(out) if out else None
    if not (out or options["show"]) and (sticker or not (timeline or has_record_output(options))):
        output_directory = DEFAULT_OUTPUT_DIRECTORY
    predictor = create_predictor(options)
    processor = InputProcessor(predictor, smooth=options["smooth"], mute=options["mute"])
    if output_directory or options["show"]:
        from ..viz.stickers import load_sticker

        stickers = [load_sticker(name) for name in sticker]
        for loaded in stickers:
            loaded.check(predictor.scheme)
        processor.render = partial(_draw_annotations, stickers, boxes)
    if options["events"] or timeline:
        from ..inference.events import EventDetector

        EventDetector.check_scheme(predictor.scheme)
    if timeline:
        if Path(timeline).suffix.lower() not in (".png", ".jpg", ".svg", ".pdf"):
            raise click.BadParameter("the name must end in .png, .jpg, .svg or .pdf", param_hint="--timeline")
        require_writable(timeline)
        processor.plot_timeline = partial(_plot_timeline, Path(timeline))
    run_batch_command(processor, output_directory, options)


def _draw_annotations(stickers: list[Any], boxes: bool, image: Any, faces: Any) -> Any:
    from ..viz.draw import draw_faces
    from ..viz.stickers import add_stickers

    return draw_faces(add_stickers(image, faces, *stickers) if stickers else image, faces, boxes=boxes)


def _plot_timeline(path: Path, signals: Any, events: Any) -> None:
    from ..viz.timeline import plot_timeline

    with temporary_sibling(path) as temporary:
        plot_timeline(signals, events, temporary)
        click.echo(f"Timeline -> {move_to_unused_path(temporary, path)}", err=True)

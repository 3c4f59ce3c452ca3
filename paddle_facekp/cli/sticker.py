"""`facekp sticker`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from .batch_options import (
    DEFAULT_OUTPUT_DIRECTORY,
    batch_options,
    create_predictor,
    run_batch_command,
    validate_options,
)

if TYPE_CHECKING:
    import numpy as np

    from ..inference.anonymization import Anonymizer
    from ..structures.faces import Faces


def _parse_anchors(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[float]]:
    anchors = {}
    for text in texts:
        name, _equals, position = text.partition("=")
        try:
            x, y = map(float, position.split(","))
        except ValueError:
            raise click.BadParameter(f"'{text}' is not LANDMARK=X,Y, as in nose_tip=120,80") from None
        anchors[name.strip()] = [x, y]
    return anchors


@click.command("sticker")
@click.option(
    "--sticker",
    "names",
    multiple=True,
    metavar="NAME|PNG",
    help="sunglasses (the default), moustache, hat, spring_festival or an image file. May be repeated.",
)
@click.option(
    "--anchor",
    "anchors",
    multiple=True,
    callback=_parse_anchors,
    metavar="LANDMARK=X,Y",
    help="A pixel of the sticker image and its landmark. Give two or more.",
)
@click.option(
    "--blur", is_flag=True, help="Blur every face, with a more sensitive search than that of infer."
)
@click.option(
    "--out",
    metavar="DIR",
    help="The output directory.  [default: out; with --blur: blurred]",
)
@batch_options
def command(
    names: tuple[str, ...], anchors: dict[str, list[float]], blur: bool, out: str | None, **options: Any
) -> None:
    """Put stickers on every face, or blur it, in images, directories, videos or a camera.

    \b
    Examples:
      facekp sticker photo.jpg --sticker sunglasses --sticker hat --out stickers
      facekp sticker clip.mp4 --sticker mask.png --anchor right_eye=90,120 --anchor left_eye=210,120
      facekp sticker photos/ clip.mp4 --blur --mute --summary summary.csv
      facekp sticker 0 --sticker spring_festival --show
    """
    from ..inference.batch import InputProcessor
    from ..inference.batch.staging import BLURRED_DIRECTORY
    from ..viz.stickers import list_sticker_names, load_sticker

    validate_options(options)
    if blur and options["max_faces"]:
        raise click.UsageError("--blur hides every face: omit --max-faces")
    custom_names = [name for name in names if name not in list_sticker_names()]
    if anchors and len(custom_names) != 1:
        raise click.UsageError("--anchor describes one custom image: give exactly one --sticker FILE.png")
    stickers = [
        load_sticker(name, anchors if name in custom_names else None)
        for name in names or ([] if blur else ["sunglasses"])
    ]
    processor = InputProcessor(None, smooth=options["smooth"], mute=options["mute"])
    if stickers or options["json"]:
        processor.predictor = predictor = create_predictor(options)
        for sticker in stickers:
            sticker.check(predictor.scheme)
        processor.render = partial(_add_stickers, stickers)
    if blur:
        processor.anonymizer = _create_anonymizer(options)
    output_directory = Path(out) if out else None
    if not (out or options["show"]):
        output_directory = Path(BLURRED_DIRECTORY) if blur else DEFAULT_OUTPUT_DIRECTORY
    run_batch_command(processor, output_directory, options)


def _create_anonymizer(options: dict[str, Any]) -> "Anonymizer":
    import numpy as np

    from ..inference.anonymization import Anonymizer

    # The anonymizer's default is lower than the option's.
    is_default = click.get_current_context().get_parameter_source("min_face") == ParameterSource.DEFAULT
    min_face = None if is_default else options["min_face"]
    anonymizer = Anonymizer(
        options["detector"], options["device"], options["threads"], min_face, options["min_score"]
    )
    anonymizer.find_regions(np.zeros((32, 32, 3), np.uint8))  # a bad detector fails here, not for each input
    return anonymizer


def _add_stickers(stickers: list[Any], image: "np.ndarray", faces: "Faces") -> "np.ndarray":
    from ..viz.stickers import add_stickers

    return add_stickers(image, faces, *stickers, in_place=True)

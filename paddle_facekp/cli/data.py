"""facekp data: get, check, view, convert and pre-label data sets."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .options import predictor_options

if TYPE_CHECKING:
    from ..data.annotations import Annotations

_MAX_SHOWN_CASES = 5
_PATH = click.Path(path_type=Path)
_scheme_option = click.option(
    "--scheme", metavar="NAME|YAML", help="What the points are, or a smaller scheme to convert them to."
)
_images_option = click.option(
    "--images", type=_PATH, metavar="DIRECTORY", help="The image directory, if not near the labels."
)
_seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, help="Another seed gives other faces."
)


class _FormatChoice(click.Choice):  # type: ignore[type-arg]
    """The writable formats, imported only when the option is parsed or its help is shown."""

    def __init__(self) -> None:
        self.case_sensitive = False

    @property
    def choices(self) -> Sequence[str]:  # type: ignore[override]
        from ..data.writers import get_writable_formats

        return tuple(get_writable_formats())


@click.group("data")
def command() -> None:
    """Get, check, view, convert and pre-label data sets.

    \b
    Examples:
      facekp data practice faces
      facekp data check train.csv test.csv
      facekp data convert labels.xml labels.csv
    """


@command.command()
@click.argument("name", type=click.Choice(["youtube-faces"]), metavar="NAME")
@click.option("--out", type=_PATH, default="data/youtube_faces", show_default=True, metavar="DIRECTORY")
@click.option("--source", metavar="ZIP|URL", help="A local zip, such as AI Studio's data.zip, or a mirror.")
def fetch(name: str, out: Path, source: str | None) -> None:
    """Download and unpack a public set: youtube-faces.

    An interrupted download continues when the command is run again.

    \b
    Examples:
      facekp data fetch youtube-faces
      facekp data fetch youtube-faces --source data.zip
    """
    from ..data.fetch import fetch_youtube_faces

    for table, count in fetch_youtube_faces(out, source, progress=True).items():
        click.echo(f"{table}: {count:,} faces")


@command.command()
@click.argument("labels", nargs=-1, required=True, type=_PATH)
@_scheme_option
@_images_option
@click.option("--all", "show_all", is_flag=True, help=f"List every case, not the first {_MAX_SHOWN_CASES}.")
def check(labels: tuple[Path, ...], scheme: str | None, images: Path | None, show_all: bool) -> None:
    """Find unreadable images, faulty labels and leaks between sets.

    The exit status is 1 if there are any.

    \b
    Examples:
      facekp data check faces/labels.csv
      facekp data check train.json test.json
      facekp data check data/youtube_faces
    """
    from ..data.check import check_sets
    from ..data.readers import find_label_sets, read_annotations
    from ..inference.predictor import Predictor
    from ..training.evaluation.label_check import find_label_mismatch

    sources = [source for path in labels for source in find_label_sets(path)]
    sets = {str(source): read_annotations(source, scheme, images) for source in sources}
    for name, annotations in sets.items():
        click.echo(f"{name}: {_describe_annotations(annotations)}")
    predictor = Predictor(device="cpu")
    mismatches = [find_label_mismatch(annotations, name, predictor) for name, annotations in sets.items()]
    findings = [*filter(None, mismatches), *check_sets(sets, progress=True)]
    for finding in findings:
        count = "" if finding in mismatches else f": {len(finding.cases):,}"
        click.echo(f"\n{finding.summary}{count}")
        shown = finding.cases if show_all else finding.cases[:_MAX_SHOWN_CASES]
        click.echo("\n".join(f"  {case}" for case in shown))
        if len(shown) < len(finding.cases):
            click.echo(f"  and {len(finding.cases) - len(shown):,} more (--all lists them)")
    if findings:
        sys.exit(1)
    click.echo("No faults found.")


@command.command()
@click.argument("labels", type=_PATH)
@click.option("--out", type=_PATH, default="samples.png", show_default=True, metavar="IMAGE")
@click.option("--count", type=click.IntRange(1, 100), default=6, show_default=True, help="Faces to draw.")
@_seed_option
@_scheme_option
@_images_option
def show(labels: Path, out: Path, count: int, seed: int, scheme: str | None, images: Path | None) -> None:
    """Draw samples before and after augmentation.

    \b
    Example:
      facekp data show faces/labels.csv --count 10
    """
    from ..data.readers import read_annotations
    from ..files import unused_path
    from ..images import write_image
    from ..viz.samples import draw_samples

    out = unused_path(out)
    write_image(out, draw_samples(read_annotations(labels, scheme, images), count, seed))
    click.echo(out)


@command.command()
@click.argument("labels", type=_PATH)
@click.argument("out", type=_PATH)
@click.option(
    "--format",
    type=_FormatChoice(),
    help="Without it OUT's suffix decides: .csv, .json (COCO), .xml (dlib) or none (.pts files).",
)
@_scheme_option
@_images_option
@click.option("--repair", metavar="NAME", help="Correct a fault that `facekp data check` names.")
def convert(
    labels: Path, out: Path, format: str | None, scheme: str | None, images: Path | None, repair: str | None
) -> None:
    """Write labels in another format.

    Whatever that format cannot store is listed.

    \b
    Examples:
      facekp data convert 300w/afw afw.csv
      facekp data convert faces/labels.csv to_correct --format labelme
      facekp data convert wflw.json wflw68.json --scheme 68
    """
    from ..data.readers import find_single_label_set, read_annotations
    from ..data.writers import write_annotations

    if labels.is_file():
        find_single_label_set(labels)  # YOLO's data.yaml would lose all but its training split
    annotations = read_annotations(labels, scheme, images, repair)
    for note in annotations.notes:
        click.echo(f"Note: {note}.", err=True)
    for loss in write_annotations(annotations, out, format):
        click.echo(f"This format cannot store {loss}.", err=True)
    click.echo(f"{out}: {len(annotations):,} faces")


@command.command()
@click.argument(
    "image_directory", metavar="DIRECTORY", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option(
    "--out", type=_PATH, required=True, metavar="DIRECTORY", help="A new directory for labels and images."
)
@click.option("--format", type=_FormatChoice(), default="labelme", show_default=True)
@predictor_options
def label(image_directory: Path, out: Path, format: str, **settings: Any) -> None:
    """Pre-label images, for correction in a labelling tool.

    \b
    Examples:
      facekp data label photos --out to_correct
      facekp data label photos --out to_correct --format cvat --model accurate
    """
    from ..data.prelabel import prelabel_images
    from ..data.writers import require_unused_path, write_annotations
    from ..files import write_text
    from ..images import find_images
    from ..inference.predictor import Predictor
    from ..utils.errors import FacekpError

    require_unused_path(out)
    if not (files := find_images(image_directory)):
        raise FacekpError(f"{image_directory} contains no images")
    annotations, errors = prelabel_images(files, Predictor(**settings))
    for error in errors:
        click.echo(f"Skipped {error}", err=True)
    write_annotations(annotations, out, format)
    notice = f"Model-labelled by '{settings['model']}': correct the points before training on them."
    if out.is_dir():
        write_text(out / "README.md", notice + "\n")
    click.echo(f"{out}: {_describe_annotations(annotations)}\n{notice}")
    if errors:
        sys.exit(1)


@command.command()
@click.argument("directory", type=_PATH)
@click.option("--count", type=int, default=240, show_default=True, help="Faces to draw.")
@_seed_option
def practice(directory: Path, count: int, seed: int) -> None:
    """Draw a practice set of cartoon faces, with no download.

    It is for trying the commands. Scores on it say nothing about real faces.

    \b
    Example:
      facekp data practice faces
    """
    from ..data.practice import make_practice_set

    click.echo(make_practice_set(directory, count, seed))


def _describe_annotations(annotations: "Annotations") -> str:
    import numpy as np

    scheme, background_count = annotations.scheme, len(annotations.background_images)
    parts = [
        f"{len(annotations):,} faces in {len(annotations.group_rows_by_image()) + background_count:,} images",
        f"{len(set(annotations.groups)):,} groups",
        f"{len(scheme)} points (scheme {scheme.name})" if len(scheme) else "boxes only",
    ]
    counts = {
        "points missing": np.isnan(annotations.points[..., 0]).sum(),
        "faces ignored": annotations.ignored.sum(),
        "images without a face": background_count,
    }
    parts += [f"{title}: {count:,}" for title, count in counts.items() if count]
    if len(scheme) and scheme.mirror is None:
        parts.append("no mirror pairs, so no flips (see --scheme)")
    notes = list(annotations.notes)
    if not len(annotations):
        notes.append("there are no labelled faces, so the set can serve only as data.faceless")
    return "\n  note: ".join([", ".join(parts), *notes])

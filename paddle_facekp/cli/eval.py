"""`facekp eval`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..utils.errors import FacekpError, make_unknown_name_error
from .options import detector_option, device_option, min_face_option, threads_option

if TYPE_CHECKING:
    from collections.abc import Iterable

    from ..data.annotations import Annotations
    from ..inference.predictor import Predictor
    from ..structures.schemes import Scheme

_PATH = click.Path(path_type=Path)


@click.command("eval")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="NAME|DIRECTORY",
    help="fast (the default), accurate, mesh or a model directory. Repeat it to compare models.",
)
@click.option(
    "--predictions",
    multiple=True,
    type=_PATH,
    help="Saved points, in any label format or from `facekp infer`. May be repeated.",
)
@click.option("--data", multiple=True, required=True, type=_PATH, help="Labels. Repeat it to join sets.")
@click.option("--images", type=_PATH, help="The image directory, if it is not found.")
@click.option("--scheme", metavar="NAME|YAML", help="What the points are, if the labels do not say.")
@click.option("--group", "groups", multiple=True, metavar="NAME", help="Score only this person or video.")
@click.option("--end-to-end", is_flag=True, help="Detect the faces instead of using the labels' boxes.")
@click.option("--per-point", is_flag=True, help="Also print each point's median error and share under 10%.")
@click.option("--report", type=_PATH, metavar="FILE.html", help="Write curves, tables and the worst faces.")
@click.option("--json", "json_file", metavar="FILE|-", help="Write the metrics, one line per model.")
@detector_option
@min_face_option
@device_option
@threads_option
def command(
    models: tuple[str, ...],
    predictions: tuple[Path, ...],
    data: tuple[Path, ...],
    images: Path | None,
    scheme: str | None,
    groups: tuple[str, ...],
    end_to_end: bool,
    per_point: bool,
    report: Path | None,
    json_file: str | None,
    **settings: Any,
) -> None:
    """Score models, or another tool's predictions, on labelled faces.

    \b
    Examples:
      facekp eval --model fast --data 300w/helen/testset --data 300w/lfpw/testset
      facekp eval --model fast --model accurate --data labels.csv --report report.html
      facekp eval --model fast --predictions dlib.xml --data labels.csv --end-to-end
    """
    from ..inference.records import open_text_output
    from ..training.evaluation import predict_labelled, score, select_shared_points
    from ..training.evaluation import tables as score_tables
    from ..training.evaluation.prediction_files import align_predictions, load_predictions
    from ..utils.tables import format_table

    inputs = {path.resolve() for path in (*data, *predictions) if path.is_file()}
    for output in (json_file, report):
        if output and Path(output).resolve() in inputs:
            raise FacekpError(f"{output} is an input of this run: give the result another name")
    labels = _select_groups(_read_labels(data, scheme, images), groups)
    names = models or ([] if predictions else ["fast"])
    predictors = {name: _load_predictor(name, labels.scheme, settings) for name in names}
    if scheme is None and (model_scheme := _find_model_scheme(labels.scheme, predictors.values())):
        labels = _select_groups(_read_labels(data, model_scheme, images), groups)
    # Files are read first, so that a faulty one is reported before the models run.
    files = [load_predictions(path, labels) for path in predictions]
    point_count = len(labels.scheme)
    schemes = [predictor.scheme for predictor in predictors.values()] + [file.scheme for file in files]
    labels = select_shared_points(labels, schemes)
    file_results = [score(str(file.path), align_predictions(file, labels), labels) for file in files]
    results = [
        score(name, predict_labelled(predictor, labels, end_to_end), labels)
        for name, predictor in predictors.items()
    ] + file_results

    description = score_tables.describe_scores(labels, results[0].scores)
    if len(labels.scheme) < point_count:
        description += (
            f" Only the {len(labels.scheme)} shared points of the labels' {point_count} are scored."
        )
    if predictors:
        description += " Models run " + ("end to end." if end_to_end else "on the labels' boxes.")
    tables = [score_tables.build_summary_table(results, labels)]
    if labels.scheme.regions:
        tables.append(score_tables.build_region_table(results))
    if labels.attributes:
        tables.append(score_tables.build_subset_table(results, labels))
    by_point = score_tables.build_point_table(results, labels)
    if json_file != "-":
        shown = [*tables, by_point] if per_point else tables
        click.echo("\n\n".join([description, *map(format_table, shown)]))
    if json_file:
        with open_text_output(json_file) as file:
            file.writelines(
                json.dumps(score_tables.build_record(result, labels)) + "\n" for result in results
            )
    if report:
        from ..training.evaluation.report import render_report

        title = "Evaluation on " + " + ".join(map(str, data))
        page = render_report(
            labels, results, title=title, description=description, tables=tables, point_table=by_point
        )
        target = report / "report.html" if report.is_dir() else report
        with open_text_output(str(target)) as file:
            file.write(page)
        click.echo(f"Report -> {target}", err=True)


def _load_predictor(model: str, labelled: "Scheme", settings: dict[str, Any]) -> "Predictor":
    """Select the model's head for the labels' scheme, if it has one."""
    from ..inference.predictor import Predictor  # scoring files alone needs no runtime
    from ..models.card import find_model, read_card

    has_head = labelled.name in read_card(find_model(model)).head_names
    return Predictor(model, **settings, scheme=labelled.name if has_head else None)


def _find_model_scheme(labelled: "Scheme", predictors: "Iterable[Predictor]") -> "Scheme | None":
    """Labels that define no normalizer take the scheme of a model that has exactly their points."""
    from ..structures.named_points import match_points

    for scheme in (predictor.scheme for predictor in predictors):
        is_equivalent = len(scheme) == len(labelled) == len(match_points(scheme, labelled))
        if is_equivalent and scheme.normalizer and not labelled.normalizer:
            return scheme
    return None


def _read_labels(
    paths: tuple[Path, ...], scheme: "Scheme | str | None", images: Path | None
) -> "Annotations":
    from ..data.annotations import concatenate
    from ..data.readers import find_single_label_set, read_annotations

    paths = tuple({path.resolve(): path for path in paths}.values())
    for path in filter(Path.is_file, paths):
        find_single_label_set(path)  # YOLO's data.yaml would be read as its training split
    first = read_annotations(paths[0], scheme, images)
    if not len(first.scheme):
        raise FacekpError(f"{paths[0]} has boxes but no points: give labels with keypoints")
    return concatenate([first, *(read_annotations(path, first.scheme, images) for path in paths[1:])])


def _select_groups(labels: "Annotations", groups: tuple[str, ...]) -> "Annotations":
    if not groups:
        return labels
    for group in groups:
        if group not in labels.groups:
            raise make_unknown_name_error("group", group, sorted(set(labels.groups))[:20])
    return labels.select([row for row, group in enumerate(labels.groups) if group in groups])

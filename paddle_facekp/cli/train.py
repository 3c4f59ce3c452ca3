"""`facekp train`."""

import json
from pathlib import Path

import click


@click.command()
@click.option(
    "-c", "--config", metavar="NAME|YAML", help="A YAML file, or the name of a recipe such as resnet50."
)
@click.option("--resume", is_flag=True, help="Continue the run in out=DIRECTORY, or the latest one.")
@click.argument("settings", nargs=-1, metavar="[LABELS]... [KEY=VALUE]...")
def command(config: str | None, resume: bool, settings: tuple[str, ...]) -> None:
    """Train a model. Given only labels, it fine-tunes the bundled `fast` model on them.

    \b
    Examples:
      facekp train my_faces/labels.csv
      facekp train my_faces/ init=accurate train.minutes=20 out=runs/mine
      facekp train my_faces/ init=mesh
      facekp train -c resnet50_cpu
      facekp train out=runs/mine --resume
    """
    from ..training.config import load_config

    labels = [setting for setting in settings if "=" not in setting or Path(setting).exists()]
    overrides = [setting for setting in settings if setting not in labels]
    if labels:
        overrides.insert(0, f"data.train={json.dumps(labels, ensure_ascii=False)}")
    loaded, name = load_config(config, overrides), Path(config or "faces").stem

    from ..training.run_directory import CONFIG_FILE, find_run_directory
    from ..training.trainer import train

    if resume and config is None:
        loaded = load_config(find_run_directory(loaded.out, name) / CONFIG_FILE, overrides)
    if outcome := train(loaded, resume, name):
        if outcome.test_report:
            click.echo(outcome.test_report + "\n")
        path, is_usable = outcome.folder / "best", outcome.beats_mean_shape is not False
        click.echo(
            f"The best model is {path}"
            if is_usable
            else f"{path} is saved for inspection, marked as unusable"
        )

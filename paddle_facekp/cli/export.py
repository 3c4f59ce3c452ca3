"""`facekp export`."""

from pathlib import Path

import click

from ..files import unused_path
from .options import model_option


@click.command()
@model_option
@click.option(
    "--format",
    type=click.Choice(["paddle", "onnx"], case_sensitive=False),
    default="paddle",
    show_default=True,
    help="Paddle Inference's files, or one ONNX file.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A new or empty directory.  [default: out/export, out/export-2, ...]",
)
@click.option("--half", is_flag=True, help="Store an ONNX file's weights as float16, at half the size.")
@click.option(
    "--scheme", metavar="NAME", help="The head to export, such as 98.  [default: the model's default]"
)
def command(model: str, format: str, out: Path | None, half: bool, scheme: str | None) -> None:
    """Export a model for Paddle Inference or ONNX Runtime.

    The export is loaded again and compared with the model before it is kept.

    \b
    Examples:
      facekp export --model runs/faces/best --format paddle --out exported
      facekp export --model fast --scheme 98 --format onnx --half --out exported-onnx
      facekp infer photo.jpg --model exported
    """
    from ..training.export import export_model

    directory = export_model(model, format, out or unused_path("out/export"), half, scheme)
    click.echo(f"Exported to {directory}; its outputs match the model's.")

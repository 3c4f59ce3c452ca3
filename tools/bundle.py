"""Make a trained model a bundled one: `python tools/bundle.py runs/fast/best fast`."""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from paddle_facekp.files import atomic_path
from paddle_facekp.models.card import BUNDLED, ONNX_FILE, find_model, get_onnx_file_name, read_card
from paddle_facekp.models.factory import load_network, save_model, weights_of
from paddle_facekp.training.export import export_model
from paddle_facekp.training.export.onnx_export import round_to_float16
from paddle_facekp.utils.errors import FacekpError


@click.command()
@click.argument("model")
@click.argument("name")
def bundle_model(model: str, name: str) -> None:
    """Replace paddle_facekp/weights/NAME with MODEL's card, float16 weights and an ONNX file per head."""
    if not name.replace("-", "_").isidentifier():
        raise click.BadParameter("give a plain name such as fast", param_hint="NAME")
    target = BUNDLED / name
    try:
        source = find_model(model)
        card = read_card(source)
        with atomic_path(target) as directory:
            directory.mkdir()
            for head_name in card.head_names:
                with tempfile.TemporaryDirectory() as export:
                    export_model(source, "onnx", export, half=True, scheme=head_name)
                    shutil.copy(Path(export, ONNX_FILE), directory / get_onnx_file_name(card, head_name))
                    card = replace(card, outputs=read_card(export).outputs)
            weights = weights_of(load_network(source))
            save_model(directory, {key: round_to_float16(values) for key, values in weights.items()}, card)
            shutil.rmtree(target, ignore_errors=True)
    except FacekpError as error:
        raise click.ClickException(str(error)) from error
    for file in sorted(target.iterdir()):
        click.echo(f"{file}  {file.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    bundle_model()

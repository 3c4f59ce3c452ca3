"""`facekp inspect`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..files import unused_path
from ..utils.errors import FacekpError
from ..utils.tables import format_table
from .options import model_option

if TYPE_CHECKING:
    import numpy as np

    from ..models.card import Card
    from ..models.inspection import LayerSummary


@click.command("inspect")
@click.argument("photo", required=False)
@model_option
@click.option("--layer", "layers", multiple=True, metavar="NAME", help="Draw this layer. May be repeated.")
@click.option("--scheme", metavar="NAME|YAML", help="Only draw a numbered map of this point scheme.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="out",
    show_default=True,
    metavar="DIR",
    help="The output directory for images.",
)
def command(photo: str | None, model: str, layers: tuple[str, ...], scheme: str | None, out: Path) -> None:
    """Show a network's layers, filters and feature maps.

    Alone it prints each layer's size, weights and FLOPs. With --layer it draws that layer's filters, and
    with a PHOTO also the layer's feature maps for the largest face; by default those of the first layer.

    \b
    Examples:
      facekp inspect --model accurate
      facekp inspect photo.jpg --layer backbone.stages.0 --layer neck
      facekp inspect --scheme 68
    """
    if scheme is None:
        _inspect_network(photo, model, layers, out)
        return
    from ..structures.schemes import get_scheme
    from ..viz.scheme_map import plot_scheme

    plot_scheme(get_scheme(scheme), target := unused_path(out / f"scheme-{Path(scheme).stem}.png"))
    click.echo(target)


def _inspect_network(photo: str | None, model: str, layers: tuple[str, ...], out: Path) -> None:
    from ..images import write_image
    from ..models import inspection
    from ..models.card import find_model, read_card
    from ..models.factory import load_network
    from ..viz.features import draw_feature_maps, draw_filters

    directory = find_model(model)
    card, network = read_card(directory), load_network(directory)
    shape = (card.preprocessing.channels, card.preprocessing.size, card.preprocessing.size)
    if not photo and not layers:
        rows = inspection.summarize_layers(network, shape)
        click.echo(_format_summary(rows, shape, inspection.count_weights(network)))
        return
    crop = _crop_largest_face(photo, card) if photo else None
    for name in layers or [inspection.summarize_layers(network, shape)[0].name]:
        images = {}
        if crop is not None:
            maps = inspection.feature_maps(network, name, card.preprocessing.normalize(crop[None])[0])
            images["maps"] = draw_feature_maps(maps, crop)
        if crop is None or inspection.has_filters(network, name):
            images["filters"] = draw_filters(inspection.filters(network, name))
        for kind, image in images.items():
            write_image(target := unused_path(out / f"{name}-{kind}.png"), image)
            click.echo(target)


def _format_summary(rows: list["LayerSummary"], shape: tuple[int, ...], weights: int) -> str:
    def format_shape(sides: tuple[int, ...]) -> str:
        return " x ".join(map(str, sides))

    table = [
        ["layer", "kind", "output", f"{'weights':>10}", f"{'MFLOPs':>9}"],
        ["input", "", format_shape(shape), "", ""],
    ]
    table += [
        [
            row.name,
            row.kind,
            format_shape(row.shape),
            f"{row.weights:10,}" * bool(row.weights),
            f"{row.flops / 1e6:9.2f}" * bool(row.flops),
        ]
        for row in rows
    ]
    table.append(["total", "", "", f"{weights:10,}", f"{sum(row.flops for row in rows) / 1e6:9.2f}"])
    return format_table(table)


def _crop_largest_face(path: str, card: "Card") -> "np.ndarray":
    from ..images import read_image
    from ..inference.predictor import Predictor
    from ..structures.affine import warp_image
    from ..structures.boxes import compute_tight_boxes, convert_boxes_to_rois

    image = read_image(path)
    faces = Predictor(device="cpu")(image)
    if not len(faces):
        raise FacekpError(f"{path}: no face found; choose an image with one")
    rois = convert_boxes_to_rois(compute_tight_boxes(faces.points))
    return warp_image(image, card.preprocessing.crop(*rois[rois[:, 2].argmax()]), card.preprocessing.size)

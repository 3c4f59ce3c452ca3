"""An evaluation as one HTML file with embedded images and no script."""

import base64
import io
import warnings
from collections.abc import Sequence
from html import escape
from pathlib import Path
from string import Template

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

from ...data.annotations import Annotations
from ...structures.affine import get_affine_matrix, transform_points, warp_image
from ...structures.boxes import compute_tight_boxes
from ...utils.tables import Table
from ...viz.draw import draw_comparison
from ...viz.plots import plot_error_curves, plot_errors_by_point
from . import Result

_WORST_FACE_COUNT = 30
_CROP_SIZE = 320


def render_report(
    labels: Annotations,
    results: Sequence[Result],
    *,
    title: str,
    description: str,
    tables: Sequence[Table],
    point_table: Table,
) -> str:
    """Return the HTML of `results` on `labels`. All text arguments are escaped."""
    return Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8")).substitute(
        title=escape(title),
        description=escape(description),
        tables="".join(map(_render_table, tables)),
        curve=_render_chart(
            plot_error_curves([(each.name, each.scores.errors) for each in results]), "error curve"
        ),
        points=_render_chart(
            plot_errors_by_point([(each.name, each.scores.point_medians) for each in results]),
            "error per point",
        ),
        point_table=_render_table(point_table),
        worst="".join(_render_worst_faces(result, labels) for result in results),
    )


def _render_table(table: Table) -> str:
    def render_row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    return (
        "<table>"
        + render_row(table[0], "th")
        + "".join(render_row(cells, "td") for cells in table[1:])
        + "</table>"
    )


def _render_chart(figure: Figure, description: str) -> str:
    contents = io.BytesIO()
    # Text is left to the browser, which has the CJK glyphs that matplotlib's font lacks.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "facekp"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(contents, format="svg", metadata={"Date": None})
    return _embed_image(contents, "svg+xml", description)


def _render_worst_faces(result: Result, labels: Annotations) -> str:
    errors = result.scores.errors
    worst = np.argsort(-errors, kind="stable")[
        : min(_WORST_FACE_COUNT, result.scores.faces)
    ]  # NaN sorts last
    figures = []
    for row in worst:
        box = compute_tight_boxes(labels.points[row])
        margin = 1.4 if len(labels.scheme) > 30 else 2.4  # few points span only the middle of a face
        side = max(16.0, margin * float((box[2:] - box[:2]).max()))
        crop = get_affine_matrix((box[0] + box[2]) / 2, (box[1] + box[3]) / 2, side, _CROP_SIZE)
        predicted, labelled = (
            transform_points(points[row], crop) for points in (result.points, labels.points)
        )
        image = draw_comparison(
            warp_image(labels.load_image(row), crop, _CROP_SIZE), predicted, labelled, labels.scheme
        )
        contents = io.BytesIO()
        Image.fromarray(image).save(contents, "JPEG", quality=85)
        source = labels.images[row]
        name = f"{source.parent.name}/{source.name}" if isinstance(source, Path) else f"face {row + 1}"
        error_text = "missed" if np.isnan(predicted).all() else f"{errors[row]:.1%}"
        caption = f"<figcaption><b>{error_text}</b> {escape(name)}</figcaption>"
        figures.append(f"<figure>{_embed_image(contents, 'jpeg', name)}{caption}</figure>\n")
    return f'<h3>{escape(result.name)}</h3><div class="faces">{"".join(figures)}</div>'


def _embed_image(contents: io.BytesIO, media_type: str, description: str) -> str:
    encoded = base64.b64encode(contents.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/{media_type};base64,{encoded}">'

"""Charts. They use matplotlib's Figure directly: pyplot would pick a GUI and keep global state."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..files import StrPath, atomic_path

# Each panel's title, the scale of its values, and its curve labels by column.
_HISTORY_PANELS = [
    ("loss", 1, {"loss": "training", "val_loss": "validation"}),
    ("NME (%)", 100, {"val_nme": "validation", "val_nme_of_mean_shape": "mean shape"}),
    ("average precision (%)", 100, {"val_ap": "validation"}),
]
_SPLIT_COLORS = {"training": "C0", "validation": "C1", "mean shape": "C7"}


def plot_history(rows: Sequence[Mapping[str, float]], path: StrPath) -> None:
    """Plot one row per epoch: `epoch`, `loss` and any of `val_loss`, `val_nme` and `val_ap`."""
    present = {"loss"}.union(*rows)
    panels = [panel for panel in _HISTORY_PANELS if present & panel[2].keys()]
    figure = Figure(figsize=(4.8 * len(panels), 3.6), layout="constrained")
    for axes, (title, factor, curves) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
    ):
        plotted: list[float] = []
        for column, split in curves.items():
            measured = [row for row in rows if np.isfinite(row.get(column, np.nan))]
            values = [row[column] * factor for row in measured]
            if values:
                marker = "o" if len(values) < 30 else ""
                epochs = [row["epoch"] for row in measured]
                axes.plot(
                    epochs, values, marker=marker, markersize=3, color=_SPLIT_COLORS[split], label=split
                )
                plotted += values
        if plotted:
            axes.legend(frameon=False)
            if 0 < 10 * min(plotted) < max(plotted):  # on a linear scale the first epochs would dominate
                axes.set_yscale("log")
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3, which="both")
    with atomic_path(path) as partial:
        figure.savefig(partial, dpi=100)


def plot_error_curves(results: Sequence[tuple[str, np.ndarray]], limit: float = 0.1) -> Figure:
    """For each name and its faces' errors, the fraction of faces within each error up to `limit`."""
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    thresholds = np.linspace(0, limit, 501)
    for _, errors in results:
        sorted_errors = np.sort(errors[~np.isnan(errors)])
        axes.plot(
            100 * thresholds, 100 * np.searchsorted(sorted_errors, thresholds, "right") / len(sorted_errors)
        )
    axes.set(xlabel="NME (%)", ylabel="faces within that error (%)", xlim=(0, 100 * limit), ylim=(0, 101))
    _add_legend(axes, [name for name, _ in results])
    return figure


def plot_errors_by_point(results: Sequence[tuple[str, np.ndarray]]) -> Figure:
    """For each name, its median error at every point."""
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    axes = figure.subplots()
    for _, medians in results:
        axes.plot(100 * medians, marker="o", markersize=4, linewidth=0.8)
    axes.set(xlabel="point", ylabel="median error (%)", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(20, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    _add_legend(axes, [name for name, _ in results])
    return figure


def _add_legend(axes: Axes, names: list[str]) -> None:
    # Names are users' paths, where matplotlib would read $ as mathematics and a first _ as "hide this".
    for text, name in zip(axes.legend(axes.lines, ["name"] * len(names)).get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)
    axes.grid(alpha=0.3)

"""A plot of eye and mouth openness over time, with the events found in them."""

from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..files import StrPath, atomic_path

MAX_TRACK_COUNT = 6

# By event kind: the signal in which it is found, and its colour.
_EVENT_STYLES = {
    "blink": ("eyes", "#56b4e9"),
    "long_closure": ("eyes", "#d55e00"),
    "yawn": ("mouth", "#e69f00"),
}


def plot_timeline(
    signals: Mapping[int, Mapping[str, np.ndarray]],
    events: Iterable[tuple[int, str, float, float]],
    path: StrPath,
) -> None:
    """Save a plot of the six longest tracks.

    Args:
        signals: The result of `EventDetector.get_signals`.
        events: The events that the same detector returned.
        path: The output image.
    """
    track_ids = sorted(sorted(signals, key=lambda key: -len(signals[key]["eyes"]))[:MAX_TRACK_COUNT])
    panels = [(track_id, part) for track_id in track_ids for part in ("eyes", "mouth")]
    figure = Figure(figsize=(11, 0.9 + 1.4 * max(1, len(panels))), layout="constrained")
    all_axes = figure.subplots(max(1, len(panels)), sharex=True, squeeze=False)[:, 0]
    spans: dict[tuple[int, str], list[tuple[float, float]]] = {}
    for track_id, kind, start, end in events:
        spans.setdefault((track_id, kind), []).append((start, end - start))
    handles: list = []
    for axes, (track_id, part) in zip(all_axes, panels, strict=False):
        timestamps, values, thresholds = signals[track_id][part].T
        handles = axes.plot(timestamps, values, color="#1b2733", linewidth=1, label="openness")
        handles += axes.plot(timestamps, thresholds, "--", color="#8a94a0", linewidth=1, label="threshold")
        top = 1.1 * np.nanmax([*values, 0.35 if part == "eyes" else 0.6])
        for kind, (event_part, color) in _EVENT_STYLES.items():
            if event_part == part:
                axes.broken_barh(spans.get((track_id, kind), []), (0, top), color=color, alpha=0.5)
        axes.set(ylabel=f"id {track_id}\n{part}", ylim=(0, top))
        axes.spines[["top", "right"]].set_visible(False)
    all_axes[-1].set_xlabel("seconds")
    if len(signals) > len(track_ids) or not signals:
        all_axes[0].set_title(
            f"the {len(track_ids)} longest of {len(signals)} tracks" if signals else "no face"
        )
    handles += [Patch(color=color, alpha=0.5, label=kind) for kind, (_, color) in _EVENT_STYLES.items()]
    figure.legend(handles=handles, loc="outside upper right", ncols=len(handles), frameon=False)
    with atomic_path(path) as temporary_path:
        figure.savefig(temporary_path, dpi=100)

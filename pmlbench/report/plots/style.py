"""The one style of every plot: Okabe and Ito's colour-blind-safe palette, with markers that also work in grey."""

import io
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pmlbench.report.board import Row

BLUE, VERMILION, GREEN, ORANGE, GREY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#777777"
_COLOURS = (BLUE, VERMILION, GREEN, ORANGE, "#CC79A7", "#56B4E9", "#000000")
_MARKERS, _DASHES = "osD^vPX<>*h", ("-", "--", ":", "-.")
_PANEL_INCHES, _PANELS_ACROSS = (3.4, 2.7), 4

SETTINGS: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "legend.frameon": False,
    "text.parse_math": False,  # a dollar sign in a name is text
    "svg.fonttype": "none",
    "svg.hashsalt": "pmlbench",  # else element ids are random
    "pdf.fonttype": 42,  # publishers refuse Type 3
}


@dataclass(frozen=True)
class Drawing:
    name: str
    caption: str
    figure: Figure
    dataset: str | None = None


Styles = dict[Row, dict[str, Any]]


def styles_of(rows: Sequence[Row]) -> Styles:
    return {row: style(index) for index, row in enumerate(rows)}


def style(index: int) -> dict[str, Any]:
    round_, colour = divmod(index, len(_COLOURS))
    marker, dashes = _MARKERS[index % len(_MARKERS)], _DASHES[round_ % len(_DASHES)]
    return {"color": _COLOURS[colour], "marker": marker, "linestyle": dashes}


def panels(titles: Sequence[str], x: str, y: str, legend: dict[str, dict[str, Any]]) -> tuple[Figure, list[Axes]]:
    """Return a figure with a panel for each title, and the legend beneath them."""
    across = min(len(titles), _PANELS_ACROSS)
    down, width = math.ceil(len(titles) / across), max(across, 1.5) * _PANEL_INCHES[0]
    legend_columns = max(int(width / (0.7 + 0.07 * max(map(len, legend), default=0))), 1)
    height = down * _PANEL_INCHES[1] + 0.2 * math.ceil(len(legend) / legend_columns)
    figure = Figure((width, height), layout="constrained")
    axes = [figure.add_subplot(down, across, index + 1) for index in range(len(titles))]
    for panel, title in zip(axes, titles, strict=True):
        panel.set(title=textwrap.fill(title, 45), xlabel=x, ylabel=y)
    if legend:
        handles = [Line2D([], [], **look) for look in legend.values()]
        figure.legend(handles, list(legend), loc="outside lower center", ncols=legend_columns)
    return figure, axes


def error_bars(panel: Axes, points: Sequence[tuple[float, float, float]], look: dict[str, Any]) -> None:
    x, means, deviations = zip(*points, strict=True)
    panel.errorbar(x, means, deviations, **look)


def to_bytes(figure: Figure, suffix: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=suffix, metadata={"Date" if suffix == "svg" else "CreationDate": None})
    return buffer.getvalue()

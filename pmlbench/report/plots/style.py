"""The one style of every plot: Okabe and Ito's colour-blind-safe palette, with markers that also work in grey."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pmlbench.report.board import Column, Row
from pmlbench.report.standings import Summary

BLUE, VERMILION, GREEN, ORANGE, GREY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#777777"
_COLOURS = (BLUE, VERMILION, GREEN, ORANGE, "#CC79A7", "#56B4E9", "#000000")
MOST_LINES = len(_COLOURS)
_MARKERS, _DASHES = "osD^vPX<>*h", ("-", "--", ":", "-.")

_SETTINGS: Any = {
    "axes.titlesize": "medium",
    "axes.titley": 1,  # or each drawing measures the axes to place their title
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


@dataclass(frozen=True)
class Grid:
    width: float  # of a panel, in inches
    height: float
    across: int  # the most panels in a row


SCREEN = Grid(3.4, 2.7, 4)
_LEFT, _RIGHT, _BELOW, _TITLE_LINE = 0.85, 0.15, 0.55, 0.16  # inches around a panel whose ticks are plain numbers


Styles = dict[Row, dict[str, Any]]


def styles_of(rows: Sequence[Row]) -> Styles:
    return {row: style(index) for index, row in enumerate(rows)}


def style(index: int) -> dict[str, Any]:
    round_, colour = divmod(index, len(_COLOURS))
    marker, dashes = _MARKERS[index % len(_MARKERS)], _DASHES[round_ % len(_DASHES)]
    return {"color": _COLOURS[colour], "marker": marker, "linestyle": dashes}


@contextmanager
def styled(font_size: float = 9, fonts: Sequence[str] = ("sans-serif",)) -> Iterator[None]:
    lettering = {"font.size": font_size, "font.family": list(fonts)}
    with matplotlib.style.context(["default", _SETTINGS, lettering]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG keeps such a name as text
        yield


def panels(
    titles: Sequence[str], x: str, y: str, legend: dict[str, dict[str, Any]], grid: Grid | None = None
) -> tuple[Figure, list[Axes]]:
    """Return a figure with a panel for each title, and the legend beneath them.

    With a `grid`, the margins are fitted to the text. That doubles the time, so a board's many plots have fixed ones.
    """
    is_fitted, grid = grid is not None, grid or SCREEN
    titles = [textwrap.fill(title, int((14 if is_fitted else 10) * grid.width)) for title in titles]
    across = min(len(titles), grid.across)
    down, width = math.ceil(len(titles) / across), max(across, 1.5) * grid.width
    legend_columns = max(int(width / (0.7 + 0.07 * max(map(len, legend), default=0))), 1)
    legend_height = 0.2 * math.ceil(len(legend) / legend_columns)
    height = down * grid.height + legend_height
    figure = Figure((width, height), layout="constrained" if is_fitted else None)
    if not is_fitted:
        above = _TITLE_LINE * (2 + max(title.count("\n") for title in titles))
        figure.subplots_adjust(
            left=_LEFT / width,
            right=1 - _RIGHT / width,
            bottom=(_BELOW + legend_height + 0.1) / height,
            top=1 - above / height,
            wspace=(_LEFT + _RIGHT) / (grid.width - _LEFT - _RIGHT),
            hspace=(above + _BELOW) / max(grid.height - above - _BELOW, 1),
        )
    axes = [figure.add_subplot(down, across, index + 1) for index in range(len(titles))]
    for index, (panel, title) in enumerate(zip(axes, titles, strict=True)):
        panel.set(title=title, xlabel=x, ylabel="" if index % across else y)
        if not is_fitted:
            panel.locator_params(nbins=4)  # ticks are most of a panel's cost
    if legend:
        handles = [Line2D([], [], **look) for look in legend.values()]
        place: Any = "outside lower center" if is_fitted else "lower center"
        figure.legend(handles, list(legend), loc=place, ncols=legend_columns)
    return figure, axes


def panels_by_dataset(
    columns: Sequence[Column], x: str, y: str, named: Callable[[str], str], grid: Grid
) -> tuple[Figure, list[tuple[Column, Axes, dict[str, Any]]]]:
    """Return a figure with a panel for each data set and a style for each noise, and where to draw each column."""
    datasets = list(dict.fromkeys(column.dataset for column in columns))
    looks = {noise: style(index) for index, noise in enumerate(dict.fromkeys(named(one.noise) for one in columns))}
    figure, axes = panels([*map(named, datasets)], x, y, looks, grid)
    return figure, [(column, axes[datasets.index(column.dataset)], looks[named(column.noise)]) for column in columns]


def error_bars(panel: Axes, points: Sequence[tuple[float, Summary | None]], look: dict[str, Any]) -> None:
    if known := [(x, summary.mean, summary.deviation or 0) for x, summary in points if summary]:
        places, means, deviations = zip(*known, strict=True)
        panel.errorbar(places, means, deviations, **look)


def to_bytes(figure: Figure, suffix: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=suffix, metadata={"Date" if suffix == "svg" else "CreationDate": None})
    figure.set_layout_engine("none")  # laying it out is half the work, and another format need not repeat that
    return buffer.getvalue()

"""Plots of what happened inside runs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pmlbench.arrays import Floats
from pmlbench.metrics.calibration import BINS
from pmlbench.report.board import Cell, Table
from pmlbench.report.plots.style import BLUE, GREEN, GREY, ORANGE, VERMILION, Drawing, Styles, panels
from pmlbench.store.record import Bins

_LEAST_PAIRS = 10  # a share of fewer is mostly chance
_LEAN = "Runs from a lean board count with seed 0 alone."
_CENTRES = (np.arange(BINS) + 0.5) / BINS
_CURVES = {
    "selection_score": ("learning", "epoch, over all phases", "selection score"),
    "objective": ("convergence", "logged step", "objective over its last value"),
}


def reliability(table: Table, styles: Styles) -> Iterator[Drawing]:
    if not styles:
        return
    legend = {row.title: look for row, look in styles.items()}
    drawn, axes = panels([*map(str, table.columns)], "mean probability", "share of true labels", legend)
    for panel, column in zip(axes, table.columns, strict=True):
        panel.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
        for row, look in styles.items():
            if runs := row.cells[column].runs.values():
                pairs, positives, sums = _pooled([run.measured.reliability for run in runs])
                panel.plot(_ratio(sums, pairs), _ratio(positives, pairs), **look, markersize=3)
    caption = (
        f"Reliability on the test set, pooled over seeds. Bins of under {_LEAST_PAIRS} pairs are left out. {_LEAN}"
    )
    yield Drawing("reliability", caption, drawn)


def curves(table: Table, styles: Styles) -> Iterator[Drawing]:
    for key, (name, x, y) in _CURVES.items():
        having = {row: look for row, look in styles.items() if key in row.records[0].curves}
        if not having:
            continue
        drawn, axes = panels([*map(str, table.columns)], x, y, {row.title: look for row, look in having.items()})
        for panel, column in zip(axes, table.columns, strict=True):
            for row, look in having.items():
                draw_curve(panel, row.cells[column], key, look)
        yield Drawing(name, f"{name.capitalize()} curves of the first seed's selected trial.", drawn)


def draw_curve(panel: Axes, cell: Cell, key: str, look: dict[str, Any]) -> None:
    """Draw a curve of the cell's first seed."""
    panel.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))  # one step gets one tick
    first = next(iter(cell.runs.values()), None)
    if first and (values := np.array(first.curves.get(key, ()))).size:
        values = values / (abs(values[-1]) or 1) if key == "objective" else values
        panel.plot(1 + np.arange(len(values)), values, **look, markevery=max(len(values) // 10, 1))


def weighting(table: Table) -> Iterator[Drawing]:
    """PML-CD's diagnostic figure, for every method that weighs its candidates."""
    legend: dict[str, dict[str, Any]] = {
        "true candidates": {"color": BLUE, "linewidth": 6},
        "false candidates": {"color": ORANGE, "linewidth": 6},
        "optimal weight": {"color": GREEN, "marker": "o"},
        "given weight": {"color": VERMILION, "marker": "s", "linestyle": "--"},
    }
    for row in table.rows:
        weighed = {
            column: bins
            for column in table.columns
            if (bins := [run.weighting.bins for run in row.cells[column].runs.values() if run.weighting])
        }
        if not weighed:
            continue
        titles = [f"{row.label}, {column}" for column in weighed]
        drawn, axes = panels(titles, "confidence", "weight, or relative count", legend)
        for panel, bins in zip(axes, weighed.values(), strict=True):
            pairs, true, weights = _pooled(bins)
            tallest = max(pairs.max(), 1)
            panel.stairs(pairs / tallest, np.linspace(0, 1, BINS + 1), fill=True, color=ORANGE)
            panel.stairs(true / tallest, np.linspace(0, 1, BINS + 1), fill=True, color=BLUE)
            panel.plot(_CENTRES, _ratio(true, pairs), **legend["optimal weight"])
            panel.plot(_CENTRES, _ratio(weights, pairs), **legend["given weight"])
        caption = (
            f"The training candidates when {row.label} first weighed them, stacked and pooled over classes and seeds. "
            f"The optimal weight is the share of true ones in a bin. {_LEAN}"
        )
        yield Drawing("weighting", caption, drawn)


def _pooled(bins: Sequence[Bins]) -> Floats:
    """A lean board keeps the first seed's bins alone."""
    kept = [[one.pairs, one.positives, one.sums] for one in bins if one.pairs]
    return np.reshape(kept, (-1, 3, BINS)).sum(axis=0)


def _ratio(totals: Floats, pairs: Floats) -> Floats:
    return np.where(pairs >= _LEAST_PAIRS, totals / pairs.clip(min=1), np.nan)

"""Plots of sweeps: a curve for one key, and a heat map for two. Switches have their table instead."""

from collections.abc import Callable, Iterator

import numpy as np
from matplotlib.figure import Figure

from pmlbench.hyperparameters import show
from pmlbench.report.board import Row, Table
from pmlbench.report.layout import sweeps
from pmlbench.report.metrics import Metric
from pmlbench.report.plots.style import SCREEN, Drawing, Grid, error_bars, panels, panels_by_dataset
from pmlbench.report.standings import summarise

_CHARACTERS_AN_INCH = 13
Namer = Callable[[str], str]  # from the name of a data set or of a noise to the name that is printed


def sensitivity(table: Table, metric: Metric) -> Iterator[Drawing]:
    for (name, keys), rows in sweeps(table).items():
        if can_draw(rows):
            caption = f"{metric.title} ({metric.unit}) of {name} by {' and '.join(keys)}, with values evenly spaced."
            yield Drawing("sweep", caption, draw_sweep(table, metric, rows))


def can_draw(rows: list[Row]) -> bool:
    switches = all(isinstance(value, bool) for row in rows for value in row.variant.sweep.values())
    return len(rows) > 1 and len(rows[0].variant.sweep) <= 2 and not switches


def draw_sweep(table: Table, metric: Metric, rows: list[Row], named: Namer = str, grid: Grid = SCREEN) -> Figure:
    return (_curves if len(rows[0].variant.sweep) == 1 else _heat_maps)(table, metric, rows, named, grid)


def _values(rows: list[Row], key: str) -> list[str]:
    return list(dict.fromkeys(show(row.variant.sweep[key]) for row in rows))


def _curves(table: Table, metric: Metric, rows: list[Row], named: Namer, grid: Grid) -> Figure:
    (key,) = rows[0].variant.sweep
    values = _values(rows, key)
    drawn, lines = panels_by_dataset(table.columns, key, metric.axis_label, named, grid)
    for column, panel, look in lines:
        panel.set_xticks(range(len(values)), values, rotation=_rotation(values, grid))
        points = [(values.index(show(row.variant.sweep[key])), summarise(row, column, metric)) for row in rows]
        error_bars(panel, points, look)
    return drawn


def _heat_maps(table: Table, metric: Metric, rows: list[Row], named: Namer, grid: Grid) -> Figure:
    down, across = rows[0].variant.sweep
    ys, xs = _values(rows, down), _values(rows, across)
    titles = [f"{named(column.dataset)}, {named(column.noise)}" for column in table.columns]
    drawn, axes = panels(titles, across, down, {}, grid)
    for panel, column in zip(axes, table.columns, strict=True):
        means = np.full((len(ys), len(xs)), np.nan)
        for row in rows:
            if summary := summarise(row, column, metric):
                y, x = ys.index(show(row.variant.sweep[down])), xs.index(show(row.variant.sweep[across]))
                means[y, x] = summary.mean
                box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
                panel.text(x, y, f"{summary.mean:.1f}", ha="center", va="center", bbox=box)
        panel.pcolormesh(np.arange(len(xs) + 1) - 0.5, np.arange(len(ys) + 1) - 0.5, means, cmap="cividis")
        panel.set_xticks(range(len(xs)), xs, rotation=_rotation(xs, grid))
        panel.set_yticks(range(len(ys)), ys)
    return drawn


def _rotation(labels: list[str], grid: Grid) -> int:
    """Turn labels that would touch."""
    return 90 if len(labels) * max(map(len, labels)) > _CHARACTERS_AN_INCH * grid.width else 0

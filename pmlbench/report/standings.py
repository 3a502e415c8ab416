"""A table's figures for one metric: means, deviations, ranks, and the share of the gap that a method closes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev

import numpy as np
from scipy.stats import rankdata

from pmlbench.arrays import Floats
from pmlbench.report.board import Column, Row, Table
from pmlbench.report.metrics import MAP, Metric

# Means this close are equal. Pages and lean boards round each seed to 0.0001, which can move two equal means
# 0.0001 apart, and two equal differences twice as far. One-error and Hamming loss count errors, so they often tie.
TIE = 0.000201


@dataclass(frozen=True)
class Summary:
    """One cell's values."""

    by_seed: dict[int, float]
    complete: bool  # it has every seed of its column

    @cached_property
    def mean(self) -> float:
        return fmean(self.by_seed.values())

    @property
    def deviation(self) -> float | None:
        return stdev(self.by_seed.values()) if len(self.by_seed) > 1 else None


def summarise(row: Row, column: Column, metric: Metric) -> Summary | None:
    cell = row.cells[column]
    runs = cell.runs if metric.unit == "%" else cell.timed_runs
    values = {seed: value for seed, run in runs.items() if (value := metric.of(run)) is not None}
    return Summary(values, len(values) == len(column.seeds)) if values else None


def status(row: Row, column: Column) -> str:
    cell = row.cells[column]
    if cell.runs:
        return "complete" if len(cell.runs) == len(column.seeds) else "incomplete"
    return "declined" if cell.declined else "failed" if cell.failures else "missing"


def complete_mean(row: Row, column: Column, metric: Metric) -> float | None:
    summary = summarise(row, column, metric)
    return summary.mean if summary and summary.complete else None


def contenders(table: Table, column: Column, metric: Metric) -> dict[Row, float]:
    """Return the means of one column that earn a rank."""
    return {row: mean for row in table.rows if row.ranked and (mean := complete_mean(row, column, metric)) is not None}


def complete_means(table: Table, metric: Metric) -> dict[Row, list[float]]:
    """Return the mean in each column, of every row that earns a rank in all of them."""
    columns = [contenders(table, column, metric) for column in table.columns]
    return {row: [one[row] for one in columns] for row in table.rows if all(row in one for one in columns)}


def ranks_of(means: Floats, metric: Metric) -> Floats:
    """Rank along the first axis, the best being 1. Equal means share a rank."""
    return rising_ranks(-means if metric.higher_is_better else means)


def rising_ranks(values: Floats) -> Floats:
    """Rank along the first axis, the smallest being 1. A value within `TIE` of the next shares its rank."""
    order, ordered = np.argsort(values, axis=0), np.sort(values, axis=0)
    groups = np.cumsum(np.diff(ordered, axis=0, prepend=ordered[:1]) > TIE, axis=0)
    return rankdata(np.take_along_axis(groups, np.argsort(order, axis=0), axis=0), axis=0)


def mean_ranks(table: Table, metric: Metric) -> dict[Row, float]:
    """Rank the complete rows among themselves."""
    means = complete_means(table, metric)
    ranks = ranks_of(np.array(list(means.values())), metric).mean(axis=1).tolist() if means else []
    return dict(zip(means, ranks, strict=True))


def in_order(table: Table, metric: Metric = MAP) -> list[Row]:
    ranks = mean_ranks(table, metric)
    return sorted(table.rows, key=lambda row: ranks.get(row, np.inf))


def floor_and_ceiling(table: Table) -> tuple[Row, Row] | None:
    """Return the rows of one model on the candidates and on the clean labels: NAME, and the reference NAME-clean.

    A deep model does not serve, since its epoch is picked on candidates. Nor does a plugin, so that the gap means the
    same on every board.
    """
    rows = {row.label: row for row in table.rows}
    for floor in table.rows:
        ceiling = rows.get(f"{floor.label}-clean")
        if not ceiling or not ceiling.card.reference or "deep" in ceiling.card.family:
            continue
        if not any(record.from_plugin for record in ceiling.records):
            return floor, ceiling
    return None


def gaps(table: Table, metric: Metric) -> dict[Column, tuple[float, float]]:
    """Return the means of the floor and the ceiling, in each column where both are complete."""
    if metric.unit != "%" or not (rows := floor_and_ceiling(table)):
        return {}
    ends = {column: [complete_mean(row, column, metric) for row in rows] for column in table.columns}
    return {column: (low, high) for column, (low, high) in ends.items() if low is not None and high is not None}


def share_of_gap(settings: Sequence[tuple[float, float, float]], metric: Metric) -> float | None:
    """Return a percentage, from each setting's (mean, floor, ceiling), or None if clean labels do not help.

    Gains and gaps are each summed first, since the ratio in one setting with a tiny gap means nothing.
    """
    whole = sum(ceiling - floor for _, floor, ceiling in settings)
    if not whole or (whole > 0) != metric.higher_is_better:
        return None
    return 100 * sum(mean - floor for mean, floor, _ in settings) / whole


def gap_closed(table: Table, metric: Metric) -> dict[Row, float]:
    """Return the percentage of the way from the floor to the ceiling that each row has come."""
    ends, shares = gaps(table, metric), {}
    for row in table.rows:
        means = [
            (mean, *gap) for column, gap in ends.items() if (mean := complete_mean(row, column, metric)) is not None
        ]
        if len(means) == len(ends) and (share := share_of_gap(means, metric)) is not None:
            shares[row] = share
    return shares

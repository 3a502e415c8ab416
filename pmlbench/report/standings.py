"""A table's figures for one metric: means, deviations, ranks, and the share of the gap that a method closes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np
from scipy.stats import rankdata

from pmlbench.arrays import Floats
from pmlbench.report.board import Column, Row, Table
from pmlbench.report.families import pooling
from pmlbench.report.metrics import MAP, Metric

# Means this close are equal. Lean boards round each seed to 0.0001, which can move two equal means
# 0.0001 apart, and two equal differences twice as far. One-error and Hamming loss count errors, so they often tie.
TIE = 0.000201
_LEAST_SECONDS = 0.001  # records keep no shorter time


@dataclass(frozen=True)
class Summary:
    """One cell's values."""

    by_seed: dict[int, float]
    complete: bool  # it has every seed of its column
    outdated: bool  # it rests on the calibration of pmlbench 0.1, and so compares only with others that do

    @cached_property
    def mean(self) -> float:
        return fmean(self.by_seed.values())

    @cached_property
    def deviation(self) -> float | None:
        count = len(self.by_seed)
        return math.dist([*self.by_seed.values()], [self.mean] * count) / math.sqrt(count - 1) if count > 1 else None


def summarise(row: Row, column: Column, metric: Metric) -> Summary | None:
    if (key := (column, metric)) not in row.summaries:
        cell = row.cells[column]
        runs = cell.runs if metric.unit == "%" else cell.timed_runs
        values = {seed: value for seed, run in runs.items() if (value := metric.of(run)) is not None}
        outdated = metric.is_calibrated and any(run.has_outdated_calibration for run in runs.values())
        row.summaries[key] = Summary(values, len(values) == len(column.seeds), outdated) if values else None
    return row.summaries[key]


def blocks(columns: Sequence[Column], noises_apart: bool = False) -> Floats:
    """Return the weights [columns, blocks] that average the columns within each independent block of evidence.

    A block is a family of data sets or, with `noises_apart`, a family under one noise.
    """
    return pooling([((column.family, column.noise * noises_apart), column.dataset) for column in columns])


def status(row: Row, column: Column) -> str:
    cell = row.cells[column]
    if cell.runs:
        return "complete" if len(cell.runs) == len(column.seeds) else "incomplete"
    return "declined" if cell.declined else "failed" if cell.failures else "missing"


def complete_mean(row: Row, column: Column, metric: Metric) -> float | None:
    summary = summarise(row, column, metric)
    return summary.mean if summary and summary.complete else None


def contenders(table: Table, column: Column, metric: Metric) -> dict[Row, float]:
    """Return the means of one column that earn a rank. Of two calibrations, the commoner does, or else the older."""
    found = {row: one for row in table.rows if row.ranked and (one := summarise(row, column, metric)) and one.complete}
    outdated = 2 * sum(one.outdated for one in found.values()) >= len(found)
    return {row: one.mean for row, one in found.items() if one.outdated == outdated}


def mixes_calibrations(table: Table, metric: Metric) -> bool:
    """Whether rivals in some column have different calibrations, as after a run beside a board of pmlbench 0.1."""
    return metric.is_calibrated and any(
        len({one.outdated for row in table.rows if row.ranked and (one := summarise(row, column, metric))}) > 1
        for column in table.columns
    )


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
    """Rank the complete rows among themselves in each column. Each family of data sets then counts once."""
    if not (means := complete_means(table, metric)):
        return {}
    ranks = ranks_of(np.array(list(means.values())), metric) @ blocks(table.columns, table.noises_apart)
    return dict(zip(means, ranks.mean(axis=1).round(10).tolist(), strict=True))  # so that equal ones stay equal


def typical_seconds(times: Sequence[float], weights: Floats) -> float:
    """Return the geometric mean, so that the largest data set does not decide it."""
    return math.exp(np.log(np.maximum(times, _LEAST_SECONDS)) @ weights)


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


def share_of_gap(means: Floats, ends: Floats, weights: Floats, metric: Metric) -> Floats | None:
    """Return percentages, from means [..., settings] and each setting's (floor, ceiling), if clean labels help.

    Gains and gaps are each averaged first, since the ratio in one setting with a tiny gap means nothing.
    """
    whole = (ends[:, 1] - ends[:, 0]) @ weights
    if abs(whole) < 1e-9 or (whole > 0) != metric.higher_is_better:
        return None
    return 100 * (means - ends[:, 0]) @ weights / whole


def gap_closed(table: Table, metric: Metric) -> dict[Row, float]:
    """Return the percentage of the way from the floor to the ceiling that each row has come."""
    if not (ends := gaps(table, metric)):
        return {}
    means = np.array([[complete_mean(row, column, metric) for column in ends] for row in table.rows], dtype=float)
    weights = blocks(list(ends), table.noises_apart).mean(axis=1)
    if (shares := share_of_gap(means, np.array(list(ends.values())), weights, metric)) is None:
        return {}
    return {row: share for row, share in zip(table.rows, shares.tolist(), strict=True) if not math.isnan(share)}

"""Tables as CSV and JSON, for programs. Figures are in the unit that the other tables show."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from pmlbench import text
from pmlbench.report import captions
from pmlbench.report.board import Column, Row, Table
from pmlbench.report.standings import Metric, figure, in_order, mean_ranks

FORMAT = 1
_DIGITS = 4


def as_csv(tables: Sequence[Table], metrics: Sequence[Metric]) -> str:
    """Return a line for each table, metric and method, with a mean, deviation and seed count for each problem."""
    lines = [line for number, table in enumerate(tables, 1) for one in metrics for line in _lines(number, table, one)]
    last = ["mean_rank", "notes"]
    keys = [*dict.fromkeys(key for line in lines for key in line if key not in last), *last]
    return text.as_csv([keys, *([line.get(key) for key in keys] for line in lines)])


def _lines(number: int, table: Table, metric: Metric) -> Iterator[dict[str, Any]]:
    ranks, protocol = mean_ranks(table, metric), table.protocol.model_dump(include={"track", "backbone", "selection"})
    for row in (*in_order(table), *table.swept):
        line = {"method": row.label, "metric": metric.key, "unit": metric.unit, "table": number, **protocol}
        line["trials"] = table.trials
        for column in table.columns:
            summary = _summary(row, column, metric) or {}
            line |= {f"{column} {key}": summary.get(key) for key in ("mean", "std")}
            line[f"{column} seeds"] = len(summary.get("by_seed", ()))
        gaps = [f"{column}: {status}." for column in table.columns if (status := _status(row, column)) != "complete"]
        yield line | {"mean_rank": _rounded(ranks.get(row)), "notes": " ".join(gaps + captions.notes_of(row))}


def as_json(tables: Sequence[Table], metrics: Sequence[Metric]) -> str:
    units = {metric.key: metric.unit for metric in metrics}
    content = {"format": FORMAT, "units": units, "tables": [_table(table, metrics) for table in tables]}
    return json.dumps(content, indent=1, ensure_ascii=False) + "\n"


def _table(table: Table, metrics: Sequence[Metric]) -> dict[str, Any]:
    ranks = {metric.key: mean_ranks(table, metric) for metric in metrics}
    rows = [
        {
            "method": row.label,
            "tags": row.tags,
            "sweep": row.variant.sweep,
            "notes": captions.notes_of(row),
            "mean_rank": {key: _rounded(own.get(row)) for key, own in ranks.items()},
            "cells": [_cell(table, row, column, metrics) for column in table.columns],
        }
        for row in (*in_order(table), *table.swept)
    ]
    return {"protocol": table.protocol.model_dump(), "trials": table.trials, "rows": rows}


def _cell(table: Table, row: Row, column: Column, metrics: Sequence[Metric]) -> dict[str, Any]:
    cell = row.cells[column]
    return {
        "dataset": column.dataset,
        "noise": column.noise,
        "status": _status(row, column),
        "runs": {seed: record.spec.id for seed, record in cell.runs.items()},
        "command": cell.command(table.trials),
        **{metric.key: _summary(row, column, metric) for metric in metrics},
    }


def _status(row: Row, column: Column) -> str:
    cell = row.cells[column]
    if cell.runs:
        return "complete" if len(cell.runs) == len(column.seeds) else "incomplete"
    return "failed" if cell.failures else "missing"


def _summary(row: Row, column: Column, metric: Metric) -> dict[str, Any] | None:
    own = figure(row, column, metric)
    if own is None:
        return None
    by_seed = {seed: _rounded(value) for seed, value in own.by_seed.items()}
    return {"mean": _rounded(own.mean), "std": _rounded(own.deviation), "by_seed": by_seed}


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, _DIGITS)

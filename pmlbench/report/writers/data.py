"""Tables as CSV and JSON, for programs. Figures are in the unit that the other tables show."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from pmlbench import text
from pmlbench.report import captions
from pmlbench.report.board import Column, Row, Table
from pmlbench.report.commands import command, why_no_command
from pmlbench.report.metrics import Metric, with_partners
from pmlbench.report.standings import gap_closed, gaps, in_order, mean_ranks, status, summarise

FORMAT = 1
_DIGITS = 4


def as_csv(tables: Sequence[Table], metrics: Sequence[Metric]) -> str:
    """Return a line for each table, metric and method, with a mean, deviation and seed count for each problem."""
    lines = [
        line
        for number, table in enumerate(tables, 1)
        for one in with_partners(table, metrics)
        for line in _lines(number, table, one)
    ]
    last = ["gap_closed", "gap_settings", "mean_rank", "notes"]
    keys = [*dict.fromkeys(key for line in lines for key in line if key not in last)]
    keys += [key for key in last if any(key in line for line in lines)]
    return text.as_csv([keys, *([line.get(key) for key in keys] for line in lines)])


def _lines(number: int, table: Table, metric: Metric) -> Iterator[dict[str, Any]]:
    ranks, shares, counted = mean_ranks(table, metric), gap_closed(table, metric), len(gaps(table, metric))
    protocol = table.protocol.model_dump(include={"track", "backbone", "selection", "verdicts"})
    protocol |= table.protocol.model_dump(exclude=set(table.protocol.always), exclude_defaults=True)
    for row in (*in_order(table), *table.swept):
        line = {"method": row.label, "metric": metric.key, "unit": metric.unit, "table": number, **protocol}
        line |= {"trials": table.trials} | ({"stored_as": metric.stored_as} if metric.stored_as else {})
        for column in table.columns:
            summary = _summary(row, column, metric) or {}
            line |= {f"{column} {key}": summary.get(key) for key in ("mean", "std")}
            line[f"{column} seeds"] = len(summary.get("by_seed", ()))
        lacking = [f"{column}: {state}." for column in table.columns if (state := status(row, column)) != "complete"]
        line |= {"gap_closed": _rounded(shares.get(row)), "gap_settings": counted} if shares else {}
        yield line | {"mean_rank": _rounded(ranks.get(row)), "notes": " ".join(lacking + captions.notes_of(row))}


def as_json(tables: Sequence[Table], metrics: Sequence[Metric]) -> str:
    units = {metric.key: metric.unit for table in tables for metric in with_partners(table, metrics)}
    content = {
        "format": FORMAT,
        "units": units,
        "tables": [_table(table, with_partners(table, metrics)) for table in tables],
    }
    return json.dumps(content, indent=1, ensure_ascii=False) + "\n"


def _table(table: Table, metrics: Sequence[Metric]) -> dict[str, Any]:
    ranks = {metric.key: mean_ranks(table, metric) for metric in metrics}
    shares = {metric.key: gap_closed(table, metric) for metric in metrics}
    rows = [
        {
            "method": row.label,
            "tags": row.tags,
            "sweep": row.variant.sweep,
            "notes": captions.notes_of(row),
            "mean_rank": {key: _rounded(by_row.get(row)) for key, by_row in ranks.items()},
            "gap_closed": {key: _rounded(by_row.get(row)) for key, by_row in shares.items()},
            "cells": [_cell(row, column, metrics) for column in table.columns],
        }
        for row in (*in_order(table), *table.swept)
    ]
    titles = {metric.key: metric.title for metric in metrics}
    return {
        "protocol": table.protocol.model_dump(),
        "trials": table.trials,
        "titles": titles,
        "gap_settings": {metric.key: len(gaps(table, metric)) for metric in metrics},
        "rows": rows,
    }


def _cell(row: Row, column: Column, metrics: Sequence[Metric]) -> dict[str, Any]:
    cell = row.cells[column]
    return {
        "dataset": column.dataset,
        "noise": column.noise,
        "folds": column.folds,
        "status": status(row, column),
        "runs": {seed: record.spec.id for seed, record in cell.runs.items()},
        "command": command(cell),
        "why_no_command": why_no_command(cell),
        **{metric.key: _summary(row, column, metric) for metric in metrics},
    }


def _summary(row: Row, column: Column, metric: Metric) -> dict[str, Any] | None:
    summary = summarise(row, column, metric)
    if summary is None:
        return None
    by_seed = {seed: _rounded(value) for seed, value in summary.by_seed.items()}
    return {"mean": _rounded(summary.mean), "std": _rounded(summary.deviation), "by_seed": by_seed}


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, _DIGITS)

"""A board as one static page, which works from a file and with no network.

The page carries each cell's seeds, and its script ranks and tests whatever the reader chooses to see.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from scipy import stats

from pmlbench.hyperparameters import show
from pmlbench.report import captions, layout, statistics
from pmlbench.report.about import About
from pmlbench.report.board import Column, Row, Table
from pmlbench.report.commands import command, why_no_command
from pmlbench.report.datasets import datasets_of
from pmlbench.report.metrics import METRICS, Metric, as_shown, calibrated_partner, is_measured, with_partners
from pmlbench.report.sections import Section
from pmlbench.report.standings import TIE, floor_and_ceiling, status, summarise
from pmlbench.report.writers import latex
from pmlbench.store.record import Record

_TEMPLATES = Path(__file__).parent / "templates"
_DIGITS = 4
# The page offers these besides the metrics that were asked for.
_OFFERED = (
    "map", "ece", "brier", "instance_ap", "ranking_loss", "one_error", "coverage", "hamming_loss", "micro_f1",
    "macro_f1", "disambiguation_ap", "confidence_ece", "weight_ece", "seconds", "peak_memory",
)  # fmt: skip


@dataclass(frozen=True)
class Link:
    text: str
    address: str  # empty for the page itself


def templates(*others: Path) -> Environment:
    """Return the board's templates, and those in other folders. Every value that they show is escaped."""
    environment = Environment(
        loader=FileSystemLoader([*others, _TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment


def page(
    sections: Sequence[Section],
    metrics: Sequence[Metric],
    *,
    about: About,
    files: Sequence[str],
    navigation: Sequence[Link],
    published: bool,
    reference: str | None,
) -> str:
    tables = [section.table for section in sections]
    most_seeds = max(len(column.seeds) for table in tables for column in table.columns)
    data = {
        "tables": [_table(table, metrics, published) for table in tables],
        "reference": reference,
        "tests": {
            "level": statistics.LEVEL,
            "tie": TIE,
            "leastSeeds": statistics.LEAST_SEEDS,
            "leastMethods": statistics.LEAST_METHODS,
            "leastSettings": statistics.LEAST_SETTINGS,
            "criticalT": stats.t.isf(statistics.LEVEL / 2, range(1, most_seeds)).round(6).tolist(),  # from one degree
        },
    }
    text = json.dumps(data, ensure_ascii=False)
    data["latex"] = {"opening": latex.OPENING, "fitted": latex.FITTED, "symbols": latex.symbols_for(text)}
    of_data = [caveat for table in tables for dataset in datasets_of(table) for caveat in dataset.source.caveats]
    return (
        templates()
        .get_template("board.html")
        .render(
            about=about,
            caveats=list(dict.fromkeys([*about.caveats, *of_data])),
            sections=sections,
            files=files,
            navigation=navigation,
            data=data,
        )
    )


def _table(table: Table, asked: Sequence[Metric], published: bool) -> dict[str, Any]:
    offered = with_partners(table, [*asked, *(METRICS[key] for key in _OFFERED if is_measured(table, METRICS[key]))])
    sweeps = {
        row: f"{name} by {' and '.join(keys)}" for (name, keys), rows in layout.sweeps(table).items() for row in rows
    }
    return {
        "heading": captions.heading(table),
        "test": captions.t_test_name(table),
        "gap": {"ends": [row.label for row in floor_and_ceiling(table) or ()], "caption": captions.gap_sentence(table)},
        "columns": [_column(table, column) for column in table.columns],
        "metrics": [_metric(table, metric, published) for metric in offered],
        "rows": [_row(table, row, offered) | {"sweep": sweeps.get(row)} for row in (*table.rows, *sweeps)],
    }


def _column(table: Table, column: Column) -> dict[str, Any]:
    overlap = statistics.overlap_in(table, column)
    return {"dataset": column.dataset, "noise": column.noise, "seeds": len(column.seeds), "overlap": overlap}


def _metric(table: Table, metric: Metric, published: bool) -> dict[str, Any]:
    partner = calibrated_partner(table, as_shown(table, metric))
    quoted = [layout.quoted_figures(column, metric) for column in table.columns] if published else []
    return {
        "key": metric.key,
        "title": metric.title,
        "unit": metric.unit,
        "higher": metric.higher_is_better,
        "partner": partner and partner.key,
        "caption": captions.metric_caption(table, metric) + (f" {layout.quoted_sentence()}" if any(quoted) else ""),
        "quoted": quoted,
    }


def _row(table: Table, row: Row, metrics: Sequence[Metric]) -> dict[str, Any]:
    variant = row.variant
    return {
        "label": row.label,
        "title": row.title,
        "ranked": row.ranked and not variant.sweep,
        "notes": captions.notes_of(row),
        "card": row.card.model_dump(exclude={"bibtex", "footnotes"}, exclude_defaults=True),
        "settings": [[key, show(value), variant.searched.get(key, "")] for key, value in variant.settings.items()],
        "earlyTrials": [*map(_assignments, variant.early_trials)],
        "machines": layout.machines(row),
        "cells": [_cell(row, column, metrics) for column in table.columns],
    }


def _cell(row: Row, column: Column, metrics: Sequence[Metric]) -> dict[str, Any]:
    cell = row.cells[column]
    runs = cell.runs.values()
    by_seed = [summary.by_seed if (summary := summarise(row, column, metric)) else {} for metric in metrics]
    content = {
        "status": status(row, column),
        "runs": [[run.spec.seed, run.spec.id, _selected(row, run)] for run in runs],
        "values": [[_rounded(values.get(seed)) for seed in cell.runs] for values in by_seed],  # by metric, then by run
        "command": command(cell),
        "whyNoCommand": why_no_command(cell),
        "warning": next((warning for run in runs for warning in run.warnings), None),
        "failures": list(dict.fromkeys(f"Seed {one.spec.seed}: {one.cause}" for one in cell.failures)),
    }
    return {key: value for key, value in content.items() if value}


def _selected(row: Row, run: Record) -> str:
    """Return what selection chose for a seed: the settings that are not the card's, and the epoch."""
    changed = {key: value for key, value in run.spec.parameters.items() if row.variant.settings.get(key) != value}
    epoch = f"epoch {run.selected_epoch} of {run.selected_phase}" if run.selected_phase else ""
    return ", ".join(filter(None, [_assignments(changed), epoch]))


def _assignments(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key}={show(value)}" for key, value in settings.items())


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, _DIGITS)

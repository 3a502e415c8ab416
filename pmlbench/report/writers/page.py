"""A board as one static page, which works from a file and with no network.

The page carries every figure, rank and test, and its script shows those that the reader chooses.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pmlbench.hyperparameters import show
from pmlbench.report import captions, layout
from pmlbench.report.about import About
from pmlbench.report.board import Column, Row, Table
from pmlbench.report.commands import command, why_no_command
from pmlbench.report.datasets import caveats_of
from pmlbench.report.metrics import METRICS, Metric, is_measured, with_partners
from pmlbench.report.sections import Section
from pmlbench.report.standings import status, summarise
from pmlbench.report.writers import page_latex
from pmlbench.report.writers.views import Texts, Views
from pmlbench.store.record import Record

_TEMPLATES = Path(__file__).parent / "templates"
_DIGITS = 2  # of one seed's figure
_COMMAND_PIECES = re.compile(r"(?= '?--recorded|,\"inputs\")")  # its middle piece is long, and the same along a row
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
    texts = Texts()
    data: dict[str, Any] = {
        "name": re.sub(r"\W+", "-", about.title.lower()).strip("-") or "pmlbench",
        "tables": [_table(table, metrics, about, texts, published, reference) for table in tables],
        "texts": list(texts),
        "reference": reference,
        "podium": layout.PODIUM,
    }
    data["latex"] = page_latex.templates_for(json.dumps(data, ensure_ascii=False))
    return (
        templates()
        .get_template("board.html")
        .render(
            about=about,
            caveats=list(dict.fromkeys([*about.caveats, *caveats_of(tables)])),
            sections=sections,
            files=files,
            navigation=navigation,
            data=data,
        )
    )


def _table(
    table: Table, asked: Sequence[Metric], about: About, texts: Texts, published: bool, reference: str | None
) -> dict[str, Any]:
    others = [METRICS[key] for key in _OFFERED if about.more_metrics and is_measured(table, METRICS[key])]
    offered = with_partners(table, [*asked, *others])
    sweeps = {
        row: f"{name} by {' and '.join(keys)}" for (name, keys), rows in layout.sweeps(table).items() for row in rows
    }
    rows = [*table.rows, *sweeps]
    views = Views(table, rows, reference, texts)
    return {
        "heading": captions.heading(table),
        "seedTests": layout.seed_tests_phrase(table),
        "gapCaption": captions.gap_sentence(table),
        "machines": captions.machines_sentence(table.rows),
        "columns": [{"dataset": column.dataset, "noise": column.noise} for column in table.columns],
        "choices": views.choices,
        "views": views.extents(),
        "metrics": [views.of(metric, published=published) for metric in offered],
        "rows": [_row(table, row, offered, about, texts) | {"sweep": sweeps.get(row)} for row in rows],
    }


def _row(table: Table, row: Row, metrics: Sequence[Metric], about: About, texts: Texts) -> dict[str, Any]:
    variant = row.variant
    card = row.card.model_copy(update={"family": about.method_families.get(variant.method, row.card.family)})
    return {
        "label": row.label,
        "title": row.title,
        "ranked": row.ranked and not variant.sweep,
        "notes": captions.notes_of(row),
        "card": card.model_dump(exclude={"bibtex", "footnotes"}, exclude_defaults=True),
        "settings": [[key, show(value), variant.searched.get(key, "")] for key, value in variant.settings.items()],
        "earlyTrials": [*map(_assignments, variant.early_trials)],
        "machines": layout.machines(row),
        "cells": [_cell(row, column, metrics, texts) for column in table.columns],
    }


def _cell(row: Row, column: Column, metrics: Sequence[Metric], texts: Texts) -> dict[str, Any]:
    cell = row.cells[column]
    runs = cell.runs.values()
    by_seed = [summary.by_seed if (summary := summarise(row, column, metric)) else {} for metric in metrics]
    content = {
        "missing": status(row, column) == "missing",
        "runs": [[run.spec.seed, run.spec.id, texts[_selected(row, run)]] for run in runs],
        "values": [[_rounded(one.get(seed)) for seed in cell.runs] for one in by_seed if runs],  # by metric and run
        "notes": [texts[note] for note in captions.development_notes(row, [column])],
        "command": [texts[piece] for piece in _COMMAND_PIECES.split(command(cell) or "") if piece],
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

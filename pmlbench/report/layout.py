"""Laying out a table's figures, costs, tests and sweeps as text."""

import tomllib
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from pmlbench.hyperparameters import show
from pmlbench.report import captions, statistics
from pmlbench.report.board import Column, Row, Table, grouped
from pmlbench.report.metrics import METRICS, Metric, as_shown, calibrated_partner, is_measured
from pmlbench.report.standings import contenders, gap_closed, gaps, in_order, mean_ranks, status, summarise
from pmlbench.report.text_table import Footnotes, Heading, TextCell, TextTable, fixed, plain_table
from pmlbench.text import counted

TICK = "✓"
HOLM_SENTENCE = "Wilcoxon's test counts each data set once, and Holm's correction counts the rivals that are tested."
PODIUM = "Best in bold, second best in italics."
_COSTS = [METRICS[key] for key in ("seconds", "samples_per_second", "peak_memory", "peak_gpu_memory")]


def ranking_table(table: Table, metric: Metric, *, published: bool = False) -> TextTable:
    metric, rows, notes = as_shown(table, metric), in_order(table), Footnotes()
    partner = calibrated_partner(table, metric)
    shown = {"": metric} | ({", calibrated": partner} if partner else {})
    columns = [(Heading("Method"), [TextCell(row.title, notes=notes.mark(captions.notes_of(row))) for row in rows])]
    caption = " ".join(filter(None, [captions.metric_caption(table, metric), captions.ranks_sentence(table), PODIUM]))
    for column in table.columns:
        for suffix, one in shown.items():
            places = podium(table, column, one)
            marks = {row: notes.mark(captions.development_notes(row, [column])) for row in rows}
            cells = [TextCell(figure_text(row, column, one), places.get(row), marks[row]) for row in rows]
            columns.append((Heading(column.noise + suffix, column.dataset), cells))
        if published and (quoted := quoted_figures(column, metric)):
            cells = [TextCell(f"{quoted[row.label]:.2f}" if row.label in quoted else "n/a") for row in rows]
            columns.append((Heading(f"{column.noise}, quoted", column.dataset), cells))
    if len(columns) > 1 + len(shown) * len(table.columns):
        caption += f" {quoted_sentence()}"
    if shares := gap_closed(table, metric):
        cells = [TextCell(f"{round(shares[row])}%" if row in shares else "n/a") for row in rows]
        columns.append((Heading(f"Gap closed {gap_extent(table, metric)}".strip()), cells))
        caption += f" {captions.gap_sentence(table)}"
    for suffix, one in shown.items():
        ranks = mean_ranks(table, one)
        cells = [TextCell(fixed(ranks[row], 2) if row in ranks else "none") for row in rows]
        columns.append((Heading(f"Mean rank{suffix}"), cells))
    body = [list(cells) for cells in zip(*(cells for _, cells in columns), strict=True)]
    headings = [heading for heading, _ in columns]
    return TextTable(
        key=metric.key, title=metric.title, caption=caption, headings=headings, rows=body, notes=notes.texts
    )


def gap_extent(table: Table, metric: Metric) -> str:
    count, total = len(gaps(table, metric)), len(table.columns)
    return f"in {count} of {total} settings" * (count < total)


def cost_table(table: Table) -> TextTable:
    def mean(row: Row, metric: Metric) -> str:
        runs = [run for cell in row.cells.values() for run in cell.timed_runs.values()]
        values = [value for run in runs if (value := metric.of(run)) is not None]
        return f"{fmean(values):.{int(metric.key == 'seconds')}f}" if values else "n/a"

    costs = [cost for cost in _COSTS if is_measured(table, cost)]
    lines = [[row.title, *(mean(row, cost) for cost in costs), machines(row) or "n/a"] for row in in_order(table)]
    caption = f"Means over settings and seeds, with {captions.verdict_budget(table)}. "
    caption += f"Speed counts training passes alone. {captions.cost_sentence(table)}"
    headings = ["Method", *(f"{cost.title} ({cost.unit})" for cost in costs), "Ran on"]
    return plain_table("cost", "Cost", caption, headings, lines)


def tests_table(table: Table, metric: Metric, reference: str | None) -> TextTable | None:
    """Test one row, by default the leader, against every other."""
    rows = [row for row in in_order(table, metric) if row.ranked]
    if len(rows) < 2:
        return None
    ours = next((row for row in rows if row.label.lower() == (reference or "").lower()), rows[0])
    p_values = statistics.against_rivals(table, ours, metric)
    lines = [
        [row.title, statistics.win_tie_loss(statistics.verdicts(table, ours, row, metric)), _wilcoxon(p_values, row)]
        for row in rows
        if row is not ours
    ]
    caption = [
        f"On {metric.title}, the settings that {ours.label} wins, ties and loses, {seed_tests_phrase(table)}",
        friedman_sentence(table, metric),
        p_values if isinstance(p_values, str) else HOLM_SENTENCE,
        captions.family_sentence(table),
    ]
    title = f"{ours.label} against each rival, on {metric.title}"
    headings = ["Rival", "Win/tie/loss", "Wilcoxon-Holm p"]
    return plain_table(f"tests-{metric.key}", title, " ".join(filter(None, caption)), headings, lines)


def seed_tests_phrase(table: Table) -> str:
    return (
        f"over {statistics.LEAST_SEEDS} or more seeds and with {captions.verdict_budget(table)} "
        f"({captions.t_test_name(table)}). "
        "The level is that of each test alone."
    )


def friedman_sentence(table: Table, metric: Metric) -> str:
    test = statistics.friedman(table, metric)
    if isinstance(test, str):
        return test
    return f"Friedman's test over {test.settings} {statistics.block_name(table)}: p = {test.p_value:.2g}."


def sweeps(table: Table) -> dict[tuple[str, tuple[str, ...]], list[Row]]:
    """Return the swept rows by their variant's name and their keys, in the order of their values."""

    def origin(row: Row) -> tuple[str, tuple[str, ...]]:
        keys = tuple(row.variant.sweep)
        return row.variant.name.rpartition(f" ({keys[0]}=")[0], keys

    def place(row: Row) -> list[tuple[float, str]]:
        return [(x, "") if isinstance(x, int | float) else (float("inf"), show(x)) for x in row.variant.sweep.values()]

    return {key: sorted(rows, key=place) for key, rows in grouped(table.swept, origin).items()}


def sweep_table(table: Table, metric: Metric, name: str, rows: list[Row]) -> TextTable:
    notes, keys, body = Footnotes(), list(rows[0].variant.sweep), []
    for row in rows:
        values = [TICK * value if isinstance(value, bool) else show(value) for value in row.variant.sweep.values()]
        label = row.title.replace(row.variant.name, name, 1)
        values += [figure_text(row, column, metric) for column in table.columns]
        body.append([TextCell(label, notes=notes.mark(captions.notes_of(row))), *map(TextCell, values)])
    return TextTable(
        key=f"sweep-{metric.key}",
        title=f"{metric.title} of {name} by {' and '.join(keys)}",
        caption=f"{captions.metric_caption(table, metric)} A sweep stands outside the ranking.",
        headings=[Heading("Method"), *map(Heading, keys), *(Heading(one.noise, one.dataset) for one in table.columns)],
        rows=body,
        notes=notes.texts,
    )


def podium(table: Table, column: Column, metric: Metric) -> dict[Row, Any]:
    """Figures that print the same get the same emphasis."""
    shown = {row: float(fixed(mean)) for row, mean in contenders(table, column, metric).items()}
    places = dict(zip(sorted(set(shown.values()), reverse=metric.higher_is_better), ("best", "second"), strict=False))
    return {row: places.get(value) for row, value in shown.items()}


def figure_text(row: Row, column: Column, metric: Metric) -> str:
    cell, summary = row.cells[column], summarise(row, column, metric)
    if summary is None:
        return "n/a" if cell.runs else status(row, column)
    text = " ± ".join(fixed(value) for value in (summary.mean, summary.deviation) if value is not None)
    if not summary.complete:
        failed = len({failure.spec.seed for failure in cell.failures} - set(cell.runs))
        text += f" ({len(summary.by_seed)} of {len(column.seeds)} seeds{f'; {failed} failed' if failed else ''})"
    return text


def _wilcoxon(p_values: dict[Row, float] | str, row: Row) -> str:
    if isinstance(p_values, str):
        return "not tested"
    return f"{p_values[row]:.2g}" if row in p_values else "incomplete"


def machines(row: Row) -> str:
    return "; ".join(sorted({*map(_machine, row.environments)}))


def _machine(environment: dict[str, Any]) -> str:
    threads = counted(environment.get("threads", 1), "thread") if environment.get("device") == "cpu" else None
    return ", ".join(filter(None, [captions.machine(environment), threads, environment.get("precision")]))


@cache
def published_figures() -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "published.toml").read_text(encoding="utf-8"))


def quoted_sentence() -> str:
    paper = published_figures()
    return f"Quoted figures are from {paper['source']}, not measured here: {paper['protocol']}."


def quoted_figures(column: Column, metric: Metric) -> dict[str, float]:
    paper = published_figures()
    if column.noise not in paper["noise"]:
        return {}
    figures = paper.get(metric.key, {}).get(column.dataset, {})
    return {method: values[paper["noise"].index(column.noise)] for method, values in figures.items()}

"""Laying out a table's figures, costs, tests and sweeps as sheets."""

import tomllib
from collections import Counter
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from pmlbench.hyperparameters import show
from pmlbench.report import captions, statistics
from pmlbench.report.board import Column, Row, Table, grouped
from pmlbench.report.sheet import Box, Heading, Sheet
from pmlbench.report.standings import METRICS, Metric, contenders, figure, in_order, mean_ranks
from pmlbench.text import counted

TICK = "✓"
_COSTS = [METRICS[key] for key in ("seconds", "samples_per_second", "peak_memory", "peak_gpu_memory")]


def ranking_sheet(table: Table, metric: Metric, *, published: bool = False) -> Sheet:
    rows, ranks, notes = in_order(table), mean_ranks(table, metric), _Footnotes()
    columns = [(Heading("Method"), [Box(row.title, notes=notes.mark(captions.notes_of(row))) for row in rows])]
    seeds, caption = [Box("Seeds")], _caption(table, metric) + " Best in bold, second best in italics."
    for column in table.columns:
        podium = _podium(table, column, metric)
        columns.append((Heading(column.noise, column.dataset), [_box(row, column, metric, podium) for row in rows]))
        seeds.append(Box(str(len(column.seeds))))
        if published and (quoted := _quoted(column, metric)):
            boxes = [Box(f"{quoted[row.label]:.2f}" if row.label in quoted else "n/a") for row in rows]
            columns.append((Heading(f"{column.noise}, quoted", column.dataset), boxes))
            seeds.append(Box(""))
    if len(columns) > 1 + len(table.columns):
        caption += f" Quoted figures are from {_published()['source']}, not measured here: {_published()['protocol']}."
    ranked = [Box(f"{ranks[row]:.2f}", value=ranks[row]) if row in ranks else Box("none") for row in rows]
    columns.append((Heading("Mean rank"), ranked))
    body = [list(boxes) for boxes in zip(*(boxes for _, boxes in columns), strict=True)]
    if len({len(column.seeds) for column in table.columns}) > 1:
        body.append([*seeds, Box("")])
    headings = [heading for heading, _ in columns]
    return Sheet(key=metric.key, title=metric.title, caption=caption, headings=headings, rows=body, notes=notes.texts)


def cost_sheet(table: Table) -> Sheet:
    def mean(row: Row, metric: Metric) -> Box:
        runs = [run for cell in row.cells.values() for run in cell.runs.values()]
        values = [value for run in runs if (value := metric.of(run)) is not None]
        digits = int(metric.key == "seconds")
        return Box(f"{fmean(values):.{digits}f}", value=fmean(values)) if values else Box("n/a")

    def machines(row: Row) -> Box:
        used = {_machine(record.environment) for record in row.records if record.environment}
        return Box("; ".join(sorted(used)) or "n/a")

    costs = [cost for cost in _COSTS if any(mean(row, cost).value is not None for row in table.rows)]
    return Sheet(
        key="cost",
        title="Cost",
        caption="Means over the selected runs. Speed counts training passes alone. Compare only on like hardware.",
        headings=[Heading("Method"), *(Heading(f"{cost.title} ({cost.unit})") for cost in costs), Heading("Ran on")],
        rows=[[Box(row.title), *(mean(row, cost) for cost in costs), machines(row)] for row in in_order(table)],
    )


def tests_sheet(table: Table, metric: Metric, reference: str | None) -> Sheet | None:
    """Test one row, by default the leader, against every other."""
    rows = [row for row in in_order(table, metric) if "oracle" not in row.tags]
    if len(rows) < 2:
        return None
    ours = next((row for row in rows if row.label.lower() == (reference or "").lower()), rows[0])
    overall, body = statistics.omnibus(table, metric), []
    for row in (row for row in rows if row is not ours):
        verdicts = Counter(test.verdict for test in statistics.paired_tests(table, ours, row, metric) if test)
        few = verdicts.pop("too few seeds", 0)
        tally = "/".join(str(verdicts[verdict]) for verdict in ("win", "tie", "loss"))
        tally += f", and too few seeds in {few}" if few else ""
        body.append([Box(row.title), Box(tally if verdicts else "too few seeds"), _wilcoxon(overall, ours, row)])
    friedman = overall if isinstance(overall, str) else f"Friedman's test over the settings: p = {overall.p_value:.2g}."
    return Sheet(
        key=f"tests-{metric.key}",
        title=f"{ours.label} against each rival, on {metric.title}",
        caption=(
            f"Settings that {ours.label} wins, ties and loses, by a two-sided paired t-test over "
            f"{statistics.LEAST_SEEDS} or more seeds at level {statistics.LEVEL}, uncorrected. {friedman} "
            "Settings that share a data set are not independent."
        ),
        headings=[Heading("Rival"), Heading("Win/tie/loss"), Heading("Wilcoxon-Holm p")],
        rows=body,
    )


def sweeps(table: Table) -> dict[tuple[str, tuple[str, ...]], list[Row]]:
    """Return the swept rows by their variant's name and their keys, in the order of their values."""

    def origin(row: Row) -> tuple[str, tuple[str, ...]]:
        keys = tuple(row.variant.sweep)
        return row.variant.name.rpartition(f" ({keys[0]}=")[0], keys

    def place(row: Row) -> list[tuple[float, str]]:
        return [(x, "") if isinstance(x, int | float) else (float("inf"), show(x)) for x in row.variant.sweep.values()]

    return {key: sorted(rows, key=place) for key, rows in grouped(table.swept, origin).items()}


def sweep_sheet(table: Table, metric: Metric, name: str, rows: list[Row]) -> Sheet:
    notes, keys, body = _Footnotes(), list(rows[0].variant.sweep), []
    for row in rows:
        values = [TICK * value if isinstance(value, bool) else show(value) for value in row.variant.sweep.values()]
        label = row.title.replace(row.variant.name, name, 1)
        figures = [_box(row, column, metric, {}) for column in table.columns]
        body.append([Box(label, notes=notes.mark(captions.notes_of(row))), *map(Box, values), *figures])
    return Sheet(
        key=f"sweep-{metric.key}",
        title=f"{metric.title} of {name} by {' and '.join(keys)}",
        caption=f"{_caption(table, metric)} A sweep stands outside the ranking.",
        headings=[Heading("Method"), *map(Heading, keys), *(Heading(one.noise, one.dataset) for one in table.columns)],
        rows=body,
        notes=notes.texts,
    )


class _Footnotes:
    def __init__(self) -> None:
        self.texts: list[str] = []

    def mark(self, notes: list[str]) -> tuple[int, ...]:
        self.texts += [note for note in notes if note not in self.texts]
        return tuple(sorted(1 + self.texts.index(note) for note in notes))


def _caption(table: Table, metric: Metric) -> str:
    better = "higher" if metric.higher_is_better else "lower"
    sentences = [captions.seeds_sentence(table), captions.protocol_sentence(table)]
    return f"{metric.title} ({metric.unit}); {better} is better. {' '.join(sentences)}"


def _podium(table: Table, column: Column, metric: Metric) -> dict[Row, Any]:
    """Figures that print the same get the same emphasis."""
    shown = {row: round(own.mean, 1) for row, own in contenders(table, column, metric).items()}
    places = dict(zip(sorted(set(shown.values()), reverse=metric.higher_is_better), ("best", "second"), strict=False))
    return {row: places.get(value) for row, value in shown.items()}


def _box(row: Row, column: Column, metric: Metric, podium: dict[Row, Any]) -> Box:
    cell, own = row.cells[column], figure(row, column, metric)
    if own is None:
        return Box("n/a" if cell.runs else "failed" if cell.failures else "missing", source=(row, column))
    text = f"{own.mean:.1f}" if own.deviation is None else f"{own.mean:.1f} ± {own.deviation:.1f}"
    if not own.complete:
        failed = len({failure.spec.seed for failure in cell.failures} - set(cell.runs))
        text += f" ({len(own.by_seed)} of {len(column.seeds)} seeds{f'; {failed} failed' if failed else ''})"
    return Box(text, podium.get(row), own.mean, source=(row, column))


def _wilcoxon(overall: statistics.Omnibus | str, ours: Row, theirs: Row) -> Box:
    if isinstance(overall, str):
        return Box("not tested")
    if ours.label not in overall.pairwise or theirs.label not in overall.pairwise:
        return Box("incomplete")
    p_value = float(overall.pairwise.loc[ours.label, theirs.label])
    return Box(f"{p_value:.2g}", value=p_value)


def _machine(environment: dict[str, Any]) -> str:
    threads = counted(environment.get("threads", 1), "thread") if environment.get("device") == "cpu" else None
    return ", ".join(filter(None, [environment.get("device"), threads, environment.get("precision")]))


@cache
def _published() -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "published.toml").read_text(encoding="utf-8"))


def _quoted(column: Column, metric: Metric) -> dict[str, float]:
    paper = _published()
    if column.noise not in paper["noise"]:
        return {}
    figures = paper.get(metric.key, {}).get(column.dataset, {})
    return {method: values[paper["noise"].index(column.noise)] for method, values in figures.items()}

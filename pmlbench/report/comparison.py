"""Two methods side by side, with a test over seeds and a bootstrap over test instances."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from pmlbench.errors import InputError, unknown_name
from pmlbench.report import bootstrap, captions
from pmlbench.report.board import Column, Row, Table
from pmlbench.report.metrics import Metric, as_shown
from pmlbench.report.standings import summarise
from pmlbench.report.statistics import Paired, cell_test
from pmlbench.report.text_table import TextTable, plain_table
from pmlbench.store.folder import SCORES, Store
from pmlbench.store.record import Record
from pmlbench.store.scores import Scores


@dataclass(frozen=True)
class Difference:
    """The first method minus the second in one setting, in the unit that tables show."""

    column: Column
    seeds: int = 0
    mean: float | None = None
    test: Paired | None = None
    interval: tuple[float, float] | None = None

    @property
    def verdict(self) -> str:
        return self.test.verdict if self.test else "different calibrations" if self.seeds else "missing"


@dataclass(frozen=True)
class Comparison:
    table: Table
    metric: Metric
    rows: tuple[Row, Row]
    differences: list[Difference]


def compare_rows(
    tables: Sequence[Table], names: tuple[str, str], metric: Metric, stores: Sequence[Store]
) -> Iterator[Comparison]:
    """Yield a comparison for each table that holds both methods."""
    by_table = {table: {row.label.lower(): row for row in (*table.rows, *table.swept)} for table in tables}
    for name in names:
        if not any(name.lower() in rows for rows in by_table.values()):
            raise unknown_name("method", name, {row.label for rows in by_table.values() for row in rows.values()})
    shared = {table: rows for table, rows in by_table.items() if all(name.lower() in rows for name in names)}
    if not shared:
        raise InputError(f"{names[0]} and {names[1]} share no table; run both with the same protocol and --trials.")
    for table, rows in shared.items():
        pair, shown = (rows[names[0].lower()], rows[names[1].lower()]), as_shown(table, metric)
        differences = [_difference(table, pair, column, shown, stores) for column in table.columns]
        yield Comparison(table, shown, pair, differences)


def as_text_table(comparison: Comparison) -> TextTable:
    metric, (ours, theirs) = comparison.metric, comparison.rows
    headings = ("Setting", "Seeds", f"{metric.title} difference", "Paired t-test", "95% bootstrap interval")
    caption = (
        f"{captions.direction_sentence(metric)} {captions.protocol_sentence(comparison.table)} "
        f"The test over seeds is a {captions.t_test_name(comparison.table)}. "
        f"The interval resamples test instances {bootstrap.RESAMPLES:,} times. "
        "It shows what another test set might give, not another seed."
    )
    lines = [_line(difference, metric) for difference in comparison.differences]
    return plain_table("comparison", f"{ours.title} minus {theirs.title}", caption, headings, lines)


def _line(difference: Difference, metric: Metric) -> list[str]:
    if not difference.seeds:
        return [str(difference.column), "0", *["missing"] * 3]
    p_value = difference.test and difference.test.p_value
    verdict = difference.verdict + ("" if p_value is None else f" (p = {p_value:.2g})")
    interval = " to ".join(f"{end:+.1f}" for end in difference.interval or ())
    lacking = "no score files" if _can_resample(metric) else "n/a"
    return [str(difference.column), str(difference.seeds), f"{difference.mean:+.1f}", verdict, interval or lacking]


def _can_resample(metric: Metric) -> bool:
    return metric.unit == "%" and bootstrap.is_of_test_rows(metric.key)


def _difference(
    table: Table, rows: tuple[Row, Row], column: Column, metric: Metric, stores: Sequence[Store]
) -> Difference:
    first, second = (summary.by_seed if (summary := summarise(row, column, metric)) else {} for row in rows)
    if not (seeds := sorted(first.keys() & second.keys())):
        return Difference(column)
    interval = None
    if _can_resample(metric):
        ours, theirs = (
            [one for seed in seeds if (one := _scores(row.cells[column].runs[seed], stores))] for row in rows
        )
        if len(ours) == len(theirs) == len(seeds):
            low, high = bootstrap.bootstrap_difference(ours, theirs, metric.stored_as or metric.key)
            interval = low * metric.scale, high * metric.scale
    mean = fmean(first[seed] - second[seed] for seed in seeds)
    return Difference(column, len(seeds), mean, cell_test(table, *rows, column, metric), interval)


def _scores(run: Record, stores: Sequence[Store]) -> Scores | None:
    return next((store.scores(run) for store in stores if store.file(run.spec.id, SCORES).exists()), None)

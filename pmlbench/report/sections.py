"""What a board shows of each table: its figures as text, and its plots."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pmlbench.report import layout
from pmlbench.report.board import Table
from pmlbench.report.metrics import Metric, as_shown
from pmlbench.report.text_table import TextTable


@dataclass(frozen=True)
class Plot:
    stem: str  # its path in the board, without a suffix
    caption: str
    dataset: str | None = None  # None if it shows them all


@dataclass(frozen=True, kw_only=True)
class Section:
    number: int
    table: Table
    figures: list[TextTable]  # rankings and sweeps
    further: list[TextTable]  # tests and costs
    plots: list[Plot] = field(default_factory=list)


def section(number: int, table: Table, metrics: Sequence[Metric], *, published: bool, reference: str | None) -> Section:
    shown = [as_shown(table, metric) for metric in metrics]
    rankings = [layout.ranking_table(table, metric, published=published) for metric in shown if table.rows]
    sweeps = [
        layout.sweep_table(table, metric, name, rows)
        for (name, _), rows in layout.sweeps(table).items()
        for metric in shown
    ]
    further = [layout.tests_table(table, shown[0], reference), layout.cost_table(table) if table.rows else None]
    return Section(number=number, table=table, figures=rankings + sweeps, further=[*filter(None, further)])

"""What is known of a table's data sets, from their runs and from the registry."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from pmlbench.data.sources import Source
from pmlbench.report.board import Column, Table, grouped
from pmlbench.report.families import source_of
from pmlbench.store.record import Record


@dataclass(frozen=True)
class DatasetFacts:
    name: str
    columns: list[Column]
    runs: list[Record]

    @cached_property
    def source(self) -> type[Source]:
        return source_of(self.runs)

    @property
    def caveats(self) -> tuple[str, ...]:
        """A plugin's data set is known by its records alone."""
        return self.source.caveats or max((run.data.caveats for run in self.runs if run.data), default=())

    @property
    def rows(self) -> int:
        return sum(self.runs[0].measured.rows.model_dump().values())


def datasets_of(table: Table) -> list[DatasetFacts]:
    """Return the data sets that have a finished run."""
    every = []
    for name, columns in grouped(table.columns, lambda column: column.dataset).items():
        rows = (*table.rows, *table.swept)
        if runs := [run for column in columns for row in rows for run in row.cells[column].trials]:
            every.append(DatasetFacts(name, columns, runs))
    return every


def caveats_of(tables: Iterable[Table]) -> list[str]:
    """Return what the tables' data sets say of themselves, each sentence once."""
    return [*dict.fromkeys(text for table in tables for dataset in datasets_of(table) for text in dataset.caveats)]

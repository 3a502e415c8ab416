"""What is known of a table's data sets, from their runs and from the registry."""

from dataclasses import dataclass

from pmlbench.data.sources import Source, sources
from pmlbench.report.board import Column, Table, grouped
from pmlbench.store.record import Record


@dataclass(frozen=True)
class DatasetFacts:
    name: str
    columns: list[Column]
    runs: list[Record]

    @property
    def source(self) -> type[Source]:
        """A user's file may have the name of a registered data set, so only runs that asked for that name count."""
        asked = sorted({run.origin.data.dataset for run in self.runs if run.origin})
        return next((sources.get(name) for name in asked if name in sources), Source)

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

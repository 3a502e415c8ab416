"""Setting several backbones side by side. Their runs have different protocols, and so come as separate tables."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from pmlbench.digests import digest_json
from pmlbench.report.board import Cell, Column, Row, Table, grouped

_OF_A_BACKBONE = {"weights", "pixel_mean", "pixel_deviation", "image_size", "grid", "pooling"}


@dataclass(frozen=True)
class BackboneColumn(Column):
    backbone: str = ""

    def __str__(self) -> str:
        return f"{super().__str__()} with {self.backbone}"


def backbone_of(column: Column) -> str:
    """Return "" unless the column's table has several backbones."""
    return column.backbone if isinstance(column, BackboneColumn) else ""


def side_by_side(tables: Sequence[Table]) -> list[Table]:
    """Merge the tables that differ only in their backbone."""

    def rest(table: Table) -> str:
        return digest_json([table.protocol.model_dump(exclude={"backbone", *_OF_A_BACKBONE}), table.trials])

    groups = grouped(tables, rest).values()
    return [table for group in groups for table in ([_merged(group)] if _can_merge(group) else group)]


def _can_merge(tables: list[Table]) -> bool:
    """A method needs every setting for a mean rank, so a backbone that few methods ran on stays apart."""
    labels = {row.label for table in tables for row in table.rows}
    distinct = len({table.protocol.backbone for table in tables}) == len(tables) > 1
    return distinct and all(2 * len(table.rows) > len(labels) for table in tables)


def _merged(tables: list[Table]) -> Table:
    def renamed(table: Table, column: Column) -> Column:
        return BackboneColumn(**asdict(column), backbone=table.protocol.backbone or "")

    every = (renamed(table, column) for table in tables for column in table.columns)
    columns, rows = sorted(every, key=lambda column: (column.dataset, backbone_of(column))), dict[str, Row]()
    for table in tables:
        for row in (*table.rows, *table.swept):
            merged = rows.setdefault(row.label, Row(row.label, row.variant, dict.fromkeys(columns, Cell())))
            merged.cells.update({renamed(table, column): cell for column, cell in row.cells.items()})
    ordered = [rows[label] for label in sorted(rows)]
    return replace(
        tables[0],
        columns=columns,
        rows=[row for row in ordered if not row.variant.sweep],
        swept=[row for row in ordered if row.variant.sweep],
    )

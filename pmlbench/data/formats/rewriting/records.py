"""Changing cells of Parquet and JSON files. A column keeps its type."""

import io
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pmlbench.compression import packed_like
from pmlbench.data.formats import records
from pmlbench.data.formats.parquet import read_parquet
from pmlbench.errors import InputError
from pmlbench.text import edited, read_text


def rewrite(path: Path, kind: str, edits: dict[int, dict[int, str]]) -> bytes:
    """`edits` has the new cells by the row's number, and then by the column's position."""
    if kind == records.PARQUET:
        return packed_like(path, _parquet(path, edits))
    rows, _ = records.read_json(path, kind)
    names = list(dict.fromkeys(name for row in rows.values() for name in row))
    for position in {position for cells in edits.values() for position in cells}:
        column = {number: row.get(names[position]) for number, row in rows.items()}
        for number, value in _new_values(path, column.values(), position, edits).items():
            rows[number][names[position]] = value
    characters = set(read_text(path))
    if kind == records.JSON_LIST:
        return packed_like(path, _as_json(list(rows.values()), characters).encode())
    return edited(path, {range(line, line + 1): _as_json(rows[line], characters) for line in edits})


def _as_json(value: Any, characters: set[str]) -> str:
    """Escape what is not among the file's own `characters`. Its encoding may lack those, as all lack half a pair."""

    def written(match: re.Match[str]) -> str:
        return match[0] if match[0] in characters else json.dumps(match[0])[1:-1]

    return re.sub(r"[^\0-\x7f]", written, json.dumps(value, ensure_ascii=False))


def _parquet(path: Path, edits: dict[int, dict[int, str]]) -> bytes:
    import pyarrow.parquet

    table = read_parquet(path)
    for position in {position for cells in edits.values() for position in cells}:
        column, field = dict(enumerate(records.values_of(table.column(position)), 1)), table.field(position)
        column |= _new_values(path, column.values(), position, edits)
        table = table.set_column(position, field, pyarrow.array(list(column.values()), field.type))
    pyarrow.parquet.write_table(table, buffer := io.BytesIO())
    return buffer.getvalue()


def _new_values(path: Path, column: Iterable[Any], position: int, edits: dict[int, dict[int, str]]) -> dict[int, Any]:
    holds_text = all(value is None or isinstance(value, str | bytes) for value in column)
    cells = {number: row[position] for number, row in edits.items() if position in row}
    try:
        return cells if holds_text else {number: json.loads(cell or "null") for number, cell in cells.items()}
    except json.JSONDecodeError:
        raise InputError(f"{path} has one label a row, so its copy cannot take a second; save them as lists.") from None

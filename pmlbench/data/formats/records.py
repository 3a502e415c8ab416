"""Tables whose values have types: Parquet, JSON records and data frames. They become cells, as in a CSV file."""

import json
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pmlbench.compression import read_start, suffix_of
from pmlbench.data.formats import label_studio
from pmlbench.data.formats.parquet import read_parquet
from pmlbench.data.sizes import check_cells, check_lines
from pmlbench.errors import InputError
from pmlbench.parsing import parse_json
from pmlbench.text import read_text, well_formed

PARQUET, JSON_LINES, JSON_LIST = FILE_KINDS = "Parquet", "JSON Lines", "a JSON list of records"
FRAME, FRAME_KIND = Path("the data frame"), "a data frame"

Columns = list[tuple[str, list[Any]]]  # an index has no name


def kind_of(path: Path) -> str | None:
    start, suffix = read_start(path, 100_000).removeprefix(b"\xef\xbb\xbf"), suffix_of(path)
    if start.startswith(b"PAR1\x15") or suffix == ".parquet":
        return PARQUET
    if re.match(rb"\s*\[\s*\{", start):
        return JSON_LIST
    return JSON_LINES if suffix in (".jsonl", ".ndjson") or re.match(rb'\s*\{".*\}\s*\n\s*\{', start) else None


def read(path: Path, kind: str) -> tuple[Columns, Sequence[int], list[str]]:
    """Return the columns, the number of each row or line, and what was left out."""
    if kind == PARQUET:
        table = read_parquet(path)
        index = (table.schema.pandas_metadata or {}).get("index_columns", [])
        numbers, columns = range(1, len(table) + 1), list[tuple[str, list[Any]]]()
        for name, column in zip(table.column_names, table.columns, strict=True):
            repeats = name in index and len(column.unique()) < len(column)  # then it cannot name the rows
            columns.append(("" if name in index else name, list(numbers) if repeats else values_of(column)))
        return columns, numbers, []
    records, problems = read_json(path, kind)
    names = dict.fromkeys(name for record in records.values() for name in record)
    check_cells(path, len(records) * len(names))
    return [(name, [record.get(name) for record in records.values()]) for name in names], list(records), problems


def values_of(column: Any) -> list[Any]:
    """Return a Parquet column's values. Arrow gives a map as a list of pairs."""
    from pyarrow import types

    values = column.to_pylist()
    return [None if one is None else dict(one) for one in values] if types.is_map(column.type) else values


def read_json(path: Path, kind: str) -> tuple[dict[int, dict[str, Any]], list[str]]:
    """Return the records by their line or, in a list, by their place from 1, and what was left out."""
    text = read_text(path)
    if kind == JSON_LIST:
        records = dict(enumerate(parse_json(text, path), 1))
    else:
        check_lines(path, text)
        records = {at: parse_json(line, path, at) for at, line in enumerate(text.split("\n"), 1) if line.strip()}
    if odd := [number for number, record in records.items() if not isinstance(record, dict)]:
        raise InputError(f'{path}: record {odd[0]} has no column names; write each like {{"x": 1, "labels": ["a"]}}.')
    is_export = kind == JSON_LIST and label_studio.is_export(records)
    return label_studio.flattened(path, records) if is_export else (records, [])


def of_frame(frame: Any) -> Columns:
    """An index names the rows, unless it only counts them or repeats itself."""
    index, values = frame.index, frame.astype(object).where(frame.notna(), None)
    names_rows = index.is_unique and (index.name is not None or index.dtype.kind not in "iu")
    return [("", index.tolist())] * names_rows + [(str(name), column.tolist()) for name, column in values.items()]


def as_cell(value: Any) -> str:
    value = _plain(value) if hasattr(value, "tolist") or isinstance(value, bytes) else value
    if isinstance(value, bool | list | tuple | set | frozenset | dict):
        return well_formed(json.dumps(value, ensure_ascii=False, default=_plain))
    return "" if value is None else well_formed(str(value).strip())


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, bytes) and b"\0" in value:  # no text, but a whole file, such as an image
        return f"<{len(value)} bytes with checksum {zlib.crc32(value):08x}>"
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value.tolist() if hasattr(value, "tolist") else str(value)

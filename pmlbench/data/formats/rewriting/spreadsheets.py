"""Changing the labels of a table, cell by cell."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from pmlbench.arrays import Indices
from pmlbench.data.formats import cells, spreadsheet
from pmlbench.data.formats.list_cells import read_lists
from pmlbench.data.formats.mapping_cells import parse_mapping
from pmlbench.data.formats.records import FILE_KINDS
from pmlbench.data.formats.rewriting import records
from pmlbench.data.formats.spreadsheet import Spreadsheet
from pmlbench.data.table import TableOptions
from pmlbench.text import edited, read_text

Edits = dict[int, dict[int, str]]  # new cells, by row and then by column
Editor = Callable[[Spreadsheet, Indices], Edits]  # from a sheet and the changes to its labels

_OPPOSITES = {"x": "", "✓": "", "true": "false", "yes": "no", "y": "n", "t": "f"}


def rewrite(
    paths: list[Path], options: TableOptions, editors: Sequence[tuple[Indices, Editor]], changes: Indices
) -> dict[Path, bytes]:
    """Each editor has its own rows, since test rows with no candidates are changed in the columns of labels."""
    sheet = spreadsheet.read(paths, options)
    edits: dict[Path, Edits] = {path: {} for path in paths}
    for rows, editor in editors:
        for row, new_cells in editor(sheet.part(rows), changes[rows]).items():
            path, line = sheet.lines[rows[row]]
            edits[path][line] = {sheet.files[path][1][column]: cell for column, cell in new_cells.items()}
    kinds = {path: kind for path, (kind, _) in sheet.files.items()}
    writers = {path: records.rewrite if kind in FILE_KINDS else _delimited for path, kind in kinds.items()}
    return {path: writers[path](path, kinds[path], edits[path]) if edits[path] else path.read_bytes() for path in paths}


def edit_columns(columns: list[int], sheet: Spreadsheet, changes: Indices) -> Edits:
    """The labels have a column each. A changed cell is spelt as the others in its column are."""
    edits: Edits = {}
    spellings = [Counter(sheet.cells(column)) for column in columns]
    everywhere = sum(spellings, Counter())
    for label, (column, in_column) in enumerate(zip(columns, spellings, strict=True)):
        words = {change: _spelling(change > 0, in_column, everywhere) for change in (-1, 1)}
        for row in np.flatnonzero(changes[:, label]).tolist():
            edits.setdefault(row, {})[column] = words[changes[row, label]]
    return edits


def _spelling(present: bool, in_column: Counter[str], everywhere: Counter[str]) -> str:
    """Return the commonest way in which a column, or else any label column, says that a label is present or absent."""
    if not present and everywhere["-1"] > everywhere["0"]:  # a 0 is then "difficult"
        return "-1"
    for word, _ in in_column.most_common() + everywhere.most_common():
        if cells.label_value(word) == 1 if present else not cells.label_value(word) > 0:
            return word
    return "1" if present else _OPPOSITES.get(cells.fold(next(iter(in_column))), "0")


def edit_lists(column: int, separator: str | None, names: Sequence[str], sheet: Spreadsheet, changes: Indices) -> Edits:
    """The labels are one column of lists: of `names`, or of a 0 or 1 for each label if there are none."""
    lists, edits = read_lists(sheet.cells(column), separator, sheet.place(column)), Edits()
    counts = Counter(item for items in lists.items for item in items)
    words = {} if names else {change: _spelling(change > 0, counts, counts) for change in (-1, 1)}
    known, folded = set(names), {cells.fold(name): name for name in names}
    for row in np.flatnonzero(changes.any(axis=1)).tolist():
        if names:
            removed = {names[label] for label in np.flatnonzero(changes[row] < 0).tolist()}
            items = [
                item
                for item in lists.items[row]
                if (item if item in known else folded[cells.fold(item)]) not in removed
            ]
            items += [names[label] for label in np.flatnonzero(changes[row] > 0).tolist()]
        else:
            items = [words.get(change, old) for old, change in zip(lists.items[row], changes[row], strict=True)]
        if items != lists.items[row]:
            edits[row] = {column: lists.style.write(items)}
    return edits


def edit_mappings(
    column: int, absent: float | None, kind: type, names: Sequence[str], sheet: Spreadsheet, changes: Indices
) -> Edits:
    """The labels are one column of mappings to values of one `kind`. Without a value for `absent`, the key goes."""
    edits: Edits = {}
    for row in np.flatnonzero(changes.any(axis=1)).tolist():
        mapping = parse_mapping(cell := sheet.rows[row][column]) or {}
        keys = {cells.as_typed(key): key for key in mapping}
        for label in np.flatnonzero(changes[row]).tolist():
            key = keys.get(names[label], names[label])
            if (value := 1 if changes[row, label] > 0 else absent) is None:
                mapping.pop(key, None)
            else:
                mapping[key] = kind(value)
        edits[row] = {column: repr(mapping) if cell.startswith("{'") else json.dumps(mapping, ensure_ascii=False)}
    return edits


def _delimited(path: Path, delimiter: str, edits: Edits) -> bytes:
    """Return a file with new cells, given by line and then by position."""
    text, replacements = read_text(path), {}
    starts = [0, *(end.end() for end in re.finditer("\n", text))]
    for line, new_cells in edits.items():
        raw = _raw_cells(text, starts[line - 1], delimiter)
        lines = range(line, line + 1 + sum(cell.count("\n") for cell in raw))
        for position, cell in new_cells.items():
            raw[position] = _in_place_of(raw[position], cell, delimiter)
        replacements[lines] = delimiter.join(raw)
    return edited(path, replacements)


def _raw_cells(text: str, start: int, delimiter: str) -> list[str]:
    """Return the cells of the record that begins at `start`, with their spaces and quotation marks."""
    pattern, raw = re.compile(rf' *(?:"(?:[^"]|"")*")?[^{re.escape(delimiter)}\n]*'), []
    while match := pattern.match(text, start):
        raw.append(match[0])
        if text[match.end() : match.end() + 1] != delimiter:
            break
        start = match.end() + 1
    return raw


def _in_place_of(old: str, cell: str, delimiter: str) -> str:
    margin = old[: len(old) - len(old.lstrip(" "))]
    needs_quotes = any(mark in cell for mark in (delimiter, '"', "\n")) or (delimiter == " " and not cell)
    return margin + ('"' + cell.replace('"', '""') + '"' if needs_quotes or old.lstrip().startswith('"') else cell)

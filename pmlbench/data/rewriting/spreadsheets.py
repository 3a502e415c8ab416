"""Changing the labels of a CSV or TSV file, cell by cell."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from pmlbench.arrays import Indices
from pmlbench.data.formats import cells, spreadsheet
from pmlbench.data.formats.spreadsheet import Spreadsheet
from pmlbench.text import edited, read_text

Edits = dict[int, dict[int, str]]  # new cells, by row and then by column

_OPPOSITES = {"x": "", "✓": "", "true": "false", "yes": "no", "y": "n", "t": "f"}


def rewrite_columns(paths: list[Path], header: int | None, columns: list[int], changes: Indices) -> dict[Path, bytes]:
    """The labels have a column each. A changed cell is spelt as the others in its column are."""

    def edit(sheet: Spreadsheet) -> Edits:
        edits: Edits = {}
        spellings = [Counter(sheet.cells(column)) for column in columns]
        everywhere = sum(spellings, Counter())
        for label, (column, own) in enumerate(zip(columns, spellings, strict=True)):
            words = {change: spelling(change > 0, own, everywhere) for change in (-1, 1)}
            for row in np.flatnonzero(changes[:, label]).tolist():
                edits.setdefault(row, {})[column] = words[changes[row, label]]
        return edits

    return _rewrite(paths, header, edit)


def spelling(present: bool, own: Counter[str], everywhere: Counter[str]) -> str:
    """Return the commonest way in which a column, or else any label column, says that a label is present or absent."""
    for word, _ in own.most_common() + everywhere.most_common():
        if cells.means_present(word) == present:
            return word
    return "1" if present else _OPPOSITES.get(cells.fold(next(iter(own))), "0")


def rewrite_lists(
    paths: list[Path], header: int | None, column: int, separator: str | None, names: Sequence[str], changes: Indices
) -> dict[Path, bytes]:
    """The labels are one column of lists: of `names`, or of a 0 or 1 for each label if there are none."""

    def edit(sheet: Spreadsheet) -> Edits:
        lists, style = cells.label_lists(sheet.cells(column), separator, sheet.place(column))
        edits: Edits = {}
        for row in np.flatnonzero(changes.any(axis=1)).tolist():
            if names:
                removed = {cells.fold(names[label]) for label in np.flatnonzero(changes[row] < 0).tolist()}
                items = [item for item in lists[row] if cells.fold(item) not in removed]
                items += [names[label] for label in np.flatnonzero(changes[row] > 0).tolist()]
            else:
                items = [str(int(own > 0)) if own else old for old, own in zip(lists[row], changes[row], strict=True)]
            if items != lists[row]:
                edits[row] = {column: style.write(items)}
        return edits

    return _rewrite(paths, header, edit)


def _rewrite(paths: list[Path], header: int | None, edit: Callable[[Spreadsheet], Edits]) -> dict[Path, bytes]:
    texts = {path: read_text(path) for path in paths}
    sheet = spreadsheet.parse(texts, header)
    starts = {path: [0, *(end.end() for end in re.finditer("\n", text))] for path, text in texts.items()}
    records: dict[Path, dict[range, str]] = {path: {} for path in paths}
    for row, own in edit(sheet).items():
        path, line = sheet.lines[row]
        delimiter, positions = sheet.files[path]
        raw = _raw_cells(texts[path], starts[path][line - 1], delimiter)
        lines = range(line, line + 1 + sum(cell.count("\n") for cell in raw))
        for column, cell in own.items():
            raw[positions[column]] = _in_place_of(raw[positions[column]], cell, delimiter)
        records[path][lines] = delimiter.join(raw)
    return {path: edited(path, own) for path, own in records.items()}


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

"""The line-by-line text files in which named data sets keep their annotations."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pmlbench.arrays import Binary
from pmlbench.errors import InputError
from pmlbench.text import read_text


def lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the place and the text of each line that is not blank."""
    if not path.is_file():
        raise InputError(f"{path} is missing; unpack all of the data set's archives into one folder.")
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line := line.strip():
            yield f"{path}, line {number}", line


def by_id(path: Path) -> dict[str, str]:
    """Read lines of an id and then a value."""
    values = {}
    for place, line in lines(path):
        key, *value = line.split(maxsplit=1)
        if not value or key in values:
            raise InputError(f"{place}: expected a new id and then a value; restore the official file.")
        values[key] = value[0]
    return values


def records(path: Path, *columns: str) -> list[dict[str, str]]:
    """Read a CSV file of a known layout, in which every line must have `columns`."""
    reader, found = csv.DictReader(io.StringIO(read_text(path), newline="")), []
    for record in reader:
        if lacking := [column for column in columns if record.get(column) is None]:
            raise InputError(f'{path}, line {reader.line_num}: there is no "{lacking[0]}"; restore the official file.')
        found.append(record)
    if not found:
        raise InputError(f"{path} has no rows; restore the official file.")
    return found


def records_as_csv(lines: list[dict[str, Any]]) -> bytes:
    """Return the file that `records` reads."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(lines[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(lines)
    return text.getvalue().encode()


def marks(lines: list[dict[str, str]], column: str, names: Sequence[str]) -> Binary:
    """Return [lines, names]: which of the `names` each line's `column` lists, joined by "|"."""
    listed = [set(line[column].split("|")) for line in lines]
    return np.array([[name in row for name in names] for row in listed], np.int32)

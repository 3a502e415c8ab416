"""From CSV or TSV text, as people and spreadsheets save it, to named columns of cells."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from pmlbench.data.formats.cells import MISSING, Place, fold, is_number
from pmlbench.errors import InputError

_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}  # a tie goes to the first
_SAMPLED_LINES = 100
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean")

Line = tuple[int, list[str]]


@dataclass
class Spreadsheet:
    names: list[str]
    rows: list[list[str]]
    lines: list[tuple[Path, int]]  # where each row is
    delimiter: str
    reading: list[str] = field(default_factory=list)
    first_test_row: int | None = None

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def place(self, column: int) -> Place:
        return lambda row: f'{self.lines[row][0]}, line {self.lines[row][1]}, column "{self.names[column]}"'


def parse(texts: dict[Path, str]) -> Spreadsheet:
    """Read one file, or a training file and then a test file with the same columns in any order."""
    sheet, *tests = (_parse(path, text) for path, text in texts.items())
    for test in tests:
        ours, theirs = ([fold(name) for name in one.names] for one in (sheet, test))
        if ours != theirs and (sorted(ours) != sorted(set(theirs))):
            odd = ", ".join(sorted(set(ours) ^ set(theirs))[:3])
            raise InputError(f"{test.lines[0][0]} and its training file differ in columns ({odd}); give both the same.")
        order = range(len(ours)) if ours == theirs else [theirs.index(name) for name in ours]
        sheet.first_test_row = len(sheet.rows)
        sheet.rows += [[row[column] for column in order] for row in test.rows]
        sheet.lines += test.lines
    return sheet


def _parse(path: Path, text: str) -> Spreadsheet:
    declared = re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE)  # Excel's own hint
    text = f"\n{text[declared.end() :]}" if declared else text
    delimiter = declared[1] if declared else _delimiter(path, text)
    lines = list(_lines(path, text, delimiter))
    if not lines:
        raise InputError(f"{path} holds only empty cells; give a file with a row for each instance.")
    width = Counter(len(cells) for _, cells in reversed(lines)).most_common(1)[0][0]
    used = len({index for _, cells in lines[-_SAMPLED_LINES:] for index, cell in enumerate(cells[:width]) if cell})
    start = next((index for index, (_, cells) in enumerate(lines) if not _is_title(cells, used)), 0)
    reading = [f"text separated by {_DELIMITERS.get(delimiter, repr(delimiter))}"]
    reading += [f"line {number} was taken as a title" for number, _ in lines[:start]]
    first, body = lines[start][1], lines[start + 1 :]
    if _is_header(first, body):
        # R leaves out the name of its first column, and NumPy marks the header as a comment.
        names = [""] * (len(first) == width - 1 and bool(body) and all(row[-1] for _, row in body[:5]))
        names += [first[0].removeprefix("#").strip(), *first[1:]]
        body = [line for line in body if line[1] != first]  # joined files repeat it
    else:
        names, body = [""] * width, lines[start:]
        reading.append("there is no header")
    while (
        body
        and fold(body[-1][1][0]).rstrip(":") in _SUMMARIES
        and sum(line[1][0] == body[-1][1][0] for line in body) == 1
    ):
        reading.append(f"line {body.pop()[0]} was taken as a summary of the others")
    if not body:
        raise InputError(f"{path} has a header but no rows; give a file with a row for each instance.")
    return _rectangular(path, names, body, Spreadsheet([], [], [], delimiter, reading))


def _lines(path: Path, text: str, delimiter: str, *, strict: bool = True) -> Iterator[Line]:
    source = (line.strip(" \n") + "\n" for line in io.StringIO(text))
    reader, number = csv.reader(source, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            if (
                strict
                and reader.line_num > number
                and sum(cell.count("\n") for cell in cells) > reader.line_num - number
            ):
                raise csv.Error("a quotation mark is never closed")
            if any(cells := [cell.strip() for cell in cells]):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"{path}, line {number}: {error}; check its quotation marks.") from None


def _delimiter(path: Path, text: str) -> str:
    """Return the delimiter under which most lines have one same width."""

    def agreement(delimiter: str) -> int:
        lines = islice(_lines(path, text, delimiter, strict=False), _SAMPLED_LINES)
        return max(Counter(len(cells) for _, cells in lines if len(cells) > 1).values(), default=0)

    scores = {delimiter: agreement(delimiter) for delimiter in _DELIMITERS}
    spaces = scores.pop(" ")
    best = max(scores, key=scores.__getitem__)
    return " " if spaces > 2 * scores[best] else best if scores[best] else ","


def _is_title(cells: list[str], width: int) -> bool:
    filled = [cell for cell in cells if cell]
    is_data = any(map(is_number, filled[:1]))
    return not is_data and (2 * len(filled) <= width or (cells[0].startswith("#") and len(cells) < width))


def _is_header(first: list[str], body: list[Line]) -> bool:
    if any(first == [str(start + index) for index in range(len(first))] for start in (0, 1)) and len(first) > 2:
        return True  # pandas numbers unnamed columns
    below = [cells for _, cells in body[:_SAMPLED_LINES] if len(cells) >= len(first)]
    numeric = [
        cell
        for index, cell in enumerate(first)
        if 2 * sum(is_number(cells[index]) for cells in below) > sum(bool(cells[index]) for cells in below)
    ]
    words = [cell for cell in numeric if not is_number(cell) and fold(cell) not in MISSING]
    if numeric:
        return bool(words) or not any(numeric)
    return not any(map(is_number, first)) and not re.search(
        r"\.(jpe?g|png|bmp|gif|tiff?|webp)$", first[0], re.IGNORECASE
    )


def _rectangular(path: Path, names: list[str], body: list[Line], sheet: Spreadsheet) -> Spreadsheet:
    width = len(names)
    while width > 1 and not names[width - 1] and not any(any(cells[width - 1 :]) for _, cells in body):
        width -= 1
    for number, cells in body:
        if len(cells) < width or any(cells[width:]):
            raise InputError(
                f"{path}, line {number}: found {len(cells)} cells where the table has {width}; "
                "correct that line, or copy the file again if it was cut short."
            )
    kept = [index for index in range(width) if names[index] or any(cells[index] for _, cells in body)]
    named = any(names)
    sheet.names = [
        " ".join(unicodedata.normalize("NFC", names[index]).split()) if named else f"column{number}"
        for number, index in enumerate(kept, 1)
    ]
    sheet.rows = [cells if len(cells) == len(kept) else [cells[index] for index in kept] for _, cells in body]
    sheet.lines = [(path, number) for number, _ in body]
    return sheet

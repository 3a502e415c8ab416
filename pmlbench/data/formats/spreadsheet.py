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

from pmlbench.data.formats.cells import Place, fold, is_number
from pmlbench.data.formats.header import Opening, find_opening, kind_of
from pmlbench.errors import InputError

_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}  # a tie goes to the first
_SAMPLED_LINES = 100
_TOTALS, _STATISTICS = ("total", "totals", "grand total"), ("sum", "mean", "average")

Line = tuple[int, list[str]]


@dataclass
class Spreadsheet:
    delimiter: str
    names: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    lines: list[tuple[Path, int]] = field(default_factory=list)  # where each row is
    files: dict[Path, tuple[str, list[int]]] = field(default_factory=dict)  # its delimiter, and each column's place
    reading: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    named: bool = True  # false where there is no header
    line_below_titles: int | None = None  # of a header that is not the first line
    first_test_row: int | None = None

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def place(self, column: int) -> Place:
        return lambda row: f'{self.lines[row][0]}, line {self.lines[row][1]}, column "{self.names[column]}"'


def parse(texts: dict[Path, str], header: int | None) -> Spreadsheet:
    """Read one file, or a training file and then a test file with the same columns in any order."""
    sheet, *tests = (_parse(path, text, header) for path, text in texts.items())
    for test in tests:
        ours, theirs = ([fold(name) for name in one.names] for one in (sheet, test))
        if ours != theirs and (sorted(ours) != sorted(set(theirs))):
            odd = ", ".join(sorted(set(ours) ^ set(theirs))[:3])
            raise InputError(f"{test.lines[0][0]} and its training file differ in columns ({odd}); give both the same.")
        order = range(len(ours)) if ours == theirs else [theirs.index(name) for name in ours]
        sheet.first_test_row = len(sheet.rows)
        sheet.rows += [[row[column] for column in order] for row in test.rows]
        sheet.lines += test.lines
        sheet.files |= {path: (mark, [places[at] for at in order]) for path, (mark, places) in test.files.items()}
        sheet.problems += [f"in the test file, {problem}" for problem in test.problems]
    return sheet


def _parse(path: Path, text: str, header: int | None) -> Spreadsheet:
    declared = re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE)  # Excel's own hint
    text = f"\n{text[declared.end() :]}" if declared else text
    delimiter = declared[1] if declared else _delimiter(path, text)
    lines = list(_lines(path, text, delimiter))
    if not lines:
        raise InputError(f"{path} holds only empty cells; give a file with a row for each instance.")
    longest = max(_length(cells) for _, cells in lines)  # a spreadsheet may pad every line with thousands
    lines = [(number, cells[:longest] if len(cells) > longest else cells) for number, cells in lines]
    width = Counter(len(cells) for _, cells in reversed(lines)).most_common(1)[0][0]
    if header is None:
        opening = find_opening([cells for _, cells in lines], width)
    else:
        opening = Opening(sum(number < header for number, _ in lines), header > 0)
    sheet = Spreadsheet(delimiter, reading=[f"text separated by {_DELIMITERS.get(delimiter, repr(delimiter))}"])
    sheet.reading += [f"line {number} was taken as a title" for number, _ in lines[: opening.titles]]
    names, body = [""] * width, lines[opening.titles :]
    if opening.has_header and body:
        (number, first), body = body[0], [line for line in body if line[1] != body[0][1]]  # joined files repeat it
        # R leaves out the name of its first column, and NumPy marks the header as a comment.
        names = [""] * (len(first) == width - 1 and bool(body) and all(row[-1] for _, row in body[:5]))
        names += [first[0].removeprefix("#").strip(), *first[1:]]
        sheet.line_below_titles = number if opening.titles else None
        sheet.problems += [f"line {number} was taken as the header; if it is data, give --header 0."] * opening.doubtful
    else:
        sheet.reading.append("there is no header")
    if len(body) > 1 and _is_summary(body[-1][1][0], body[-2][1][0]):
        sheet.problems.append(f"line {body.pop()[0]} was taken as a summary of the others, and is left out.")
    if not body:
        raise InputError(f"{path} has a header but no rows; give more rows, or --header 0 if that line is one.")
    return _rectangular(path, names, body, sheet)


def _length(cells: list[str]) -> int:
    return len(cells) - next(index for index, cell in enumerate(reversed(cells)) if cell)


def _is_summary(cell: str, above: str) -> bool:
    word = fold(cell).rstrip(":")
    return (word in _TOTALS and cell != above) or (word in _STATISTICS and is_number(above))


def _lines(path: Path, text: str, delimiter: str, *, strict: bool = True) -> Iterator[Line]:
    source = (line.strip(" \n") + "\n" for line in io.StringIO(text))
    reader, number = csv.reader(source, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            if strict and (broken := "".join(cell for cell in cells if "\n" in cell)):
                if broken.count("\n") > reader.line_num - number:
                    raise csv.Error("a quotation mark is never closed")
                if broken.count(delimiter) >= len(cells) - 1 > 0:
                    raise csv.Error("a quoted cell seems to hold whole rows")
            if any(cells := [cell.strip() for cell in cells]):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"{path}, line {number}: {error}; check its quotation marks.") from None


def _delimiter(path: Path, text: str) -> str:
    """Return the delimiter under which most lines have one same width, and then most cells are not mere text."""

    def agreement(delimiter: str) -> tuple[int, float]:
        rows = [cells for _, cells in islice(_lines(path, text, delimiter, strict=False), _SAMPLED_LINES)]
        kinds = [kind_of(cell) for cell in rows[-1] if cell] if rows else []
        alike = max(Counter(len(cells) for cells in rows if len(cells) > 1).values(), default=0)
        return alike, sum(kind != "text" for kind in kinds) / max(len(kinds), 1)

    scores = {delimiter: agreement(delimiter) for delimiter in _DELIMITERS}
    spaces, best = scores.pop(" ")[0], max(scores, key=scores.__getitem__)
    return " " if spaces > 2 * scores[best][0] else best if scores[best][0] else ","


def _rectangular(path: Path, names: list[str], body: list[Line], sheet: Spreadsheet) -> Spreadsheet:
    width = len(names)
    for number, cells in body:
        if len(cells) < width or any(cells[width:]):
            raise InputError(
                f"{path}, line {number}: found {len(cells)} cells where the table has {width}; "
                "correct that line, give --header, or copy the file again if it was cut short."
            )
    kept = [index for index in range(width) if names[index] or any(cells[index] for _, cells in body)]
    sheet.named = named = any(names)
    sheet.names = [
        " ".join(unicodedata.normalize("NFC", names[index]).split()) if named else f"column{number}"
        for number, index in enumerate(kept, 1)
    ]
    sheet.rows = [cells if len(cells) == len(kept) else [cells[index] for index in kept] for _, cells in body]
    sheet.files = {path: (sheet.delimiter, kept)}
    sheet.lines = [(path, number) for number, _ in body]
    return sheet

"""From CSV or TSV text, as people and spreadsheets save it, to named columns of cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from pmlbench.data.formats import parquet, records
from pmlbench.data.formats.cells import Place, as_typed, fold, is_image_name, is_number
from pmlbench.data.formats.header import Opening, find_opening, kind_of
from pmlbench.data.formats.list_cells import is_structure
from pmlbench.data.sizes import check_cells, check_lines
from pmlbench.data.table import TableOptions
from pmlbench.errors import InputError
from pmlbench.text import counted, read_text

_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}  # a tie goes to the first
_SAMPLED_LINES = 100
_TOTALS, _STATISTICS = ("total", "totals", "grand total"), ("sum", "mean", "average")

Line = tuple[int, list[str]]


@dataclass
class Spreadsheet:
    delimiter: str  # or, for records, their kind
    names: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    lines: list[tuple[Path, int]] = field(default_factory=list)  # where each row is
    files: dict[Path, tuple[str, dict[int, int]]] = field(default_factory=dict)  # its delimiter and columns' positions
    reading: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    named: bool = True  # false where there is no header
    line_below_titles: int | None = None  # of a header that is not the first line
    first_test_row: int | None = None
    class_names: list[dict[str, tuple[str, ...]]] = field(default_factory=list)  # what numbers stand for, in each file

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def place(self, column: int) -> Place:
        unit = "row" if self.delimiter in (records.PARQUET, records.JSON_LIST, records.FRAME_KIND) else "line"
        return lambda row: f'{self.lines[row][0]}, {unit} {self.lines[row][1]}, column "{self.names[column]}"'

    def part(self, rows: Iterable[int]) -> "Spreadsheet":
        rows = list(rows)
        return replace(self, rows=[self.rows[row] for row in rows], lines=[self.lines[row] for row in rows])

    def require(self, columns: Iterable[int]) -> None:
        """Check that the training and the test file both have these columns."""
        for column in columns:
            for path, (_, positions) in self.files.items():
                if column not in positions:
                    name = self.names[column]
                    raise InputError(f'{path} has no column "{name}"; give both files the same columns, or use --drop.')


def read(paths: Sequence[Path], options: TableOptions) -> Spreadsheet:
    """Read one file, or a training and a test file with columns in any order. A column that one lacks is empty."""
    sheet, *tests = (_read_one(path, options) for path in paths)
    for test in tests:
        unmatched, order = dict(enumerate(test.names)), list[int | None]()
        for name in sheet.names:
            matches = [at for at, other in unmatched.items() if other == name]
            matches = matches or [at for at, other in unmatched.items() if fold(other) == fold(name)]
            order.append(matches[0] if matches else None)
            unmatched.pop(matches[0] if matches else -1, None)
        if not sheet.named and len(sheet.names) != len(test.names):
            raise InputError(f"{paths[1]} and its training file differ in their number of columns; give both a header.")
        sheet.class_names += test.class_names
        order += unmatched
        sheet.names += unmatched.values()
        sheet.first_test_row = len(sheet.rows)
        for row in sheet.rows:
            row += [""] * len(unmatched)
        sheet.rows += [["" if at is None else row[at] for at in order] for row in test.rows]
        sheet.lines += test.lines
        mark, positions = test.files[paths[1]]
        sheet.files[paths[1]] = mark, {column: positions[at] for column, at in enumerate(order) if at is not None}
        sheet.problems += [f"in the test file, {problem}" for problem in test.problems]
    return sheet


def _read_one(path: Path, options: TableOptions) -> Spreadsheet:
    if kind := records.kind_of(path):
        columns, numbers, problems = records.read(path, kind)
        classes = [parquet.class_names(path)] if kind == records.PARQUET else []
        return replace(_of_columns(path, kind, columns, numbers), problems=problems, class_names=classes)
    return parse(path, read_text(path), options.header, options.text)


def of_frame(frame: Any) -> Spreadsheet:
    check_cells(records.FRAME, frame.size)
    return _of_columns(records.FRAME, records.FRAME_KIND, records.of_frame(frame), range(1, len(frame) + 1))


def _of_columns(path: Path, kind: str, columns: records.Columns, numbers: Sequence[int]) -> Spreadsheet:
    if not columns or not numbers:
        raise InputError(f"{path} is empty; give a row for each instance.")
    rows = [[*map(records.as_cell, row)] for row in zip(*(values for _, values in columns), strict=True)]
    names, files = [as_typed(name) for name, _ in columns], {path: (kind, {at: at for at in range(len(columns))})}
    return Spreadsheet(kind, names, rows, [(path, number) for number in numbers], files, reading=[kind])


def parse(path: Path, text: str, header: int | None, text_column: str | None = None) -> Spreadsheet:
    """Free text defeats a count of delimiters, so the line that names `text_column` settles them, and the header."""
    check_lines(path, text)
    declared = re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE)  # Excel's own hint
    text = f"\n{text[declared.end() :]}" if declared else text
    named_at, delimiter = _line_naming(path, text, text_column) if text_column else (None, None)
    header = named_at if header is None else header
    delimiter = declared[1] if declared else delimiter or _delimiter(path, text)
    check_cells(path, text.count("\n") + (0 if text_column else text.count(delimiter)), len(text))
    lines = list(_lines(path, text, delimiter, free_text=bool(text_column)))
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
    for number, cells in lines[: opening.titles]:
        sheet.reading.append(f"line {number} was taken as a title")
        if header is None and 2 * sum(map(bool, cells)) > width == len(cells):
            sheet.problems.append(f"line {number} was taken as a title; if it is the header or a row, give --header.")
    names, body = [""] * width, lines[opening.titles :]
    if opening.has_header and body:
        (number, first), body = body[0], [line for line in body if line[1] != body[0][1]]  # joined files repeat it
        if repeats := len(lines) - opening.titles - len(body) - 1:
            sheet.problems.append(f"the header comes again on {counted(repeats, 'line')}, left out.")
        # R leaves out the name of its first column, and NumPy marks the header as a comment.
        names = [""] * (len(first) == width - 1 > bool(text_column) and all(row[-1] for _, row in body[:5]))
        names += [first[0].removeprefix("#").strip(), *first[1:]]
        sheet.line_below_titles = number if opening.titles else None
        sheet.problems += [f"line {number} was taken as the header; if it is data, give --header 0."] * opening.doubtful
    else:
        sheet.reading.append("there is no header")
    if len(body) > 1 and not text_column and _is_summary(body[-1][1][0], body[-2][1][0]):
        sheet.problems.append(f"line {body.pop()[0]} was taken as a summary of the others, and is left out.")
    if not body:
        raise InputError(f"{path} has a header but no rows; give more rows, or --header 0 if that line is one.")
    return _rectangular(path, names, body, sheet)


def _length(cells: list[str]) -> int:
    return len(cells) - next(index for index, cell in enumerate(reversed(cells)) if cell)


def _is_summary(cell: str, above: str) -> bool:
    word = fold(cell).rstrip(":")
    return (word in _TOTALS and cell != above) or (word in _STATISTICS and is_number(above))


def _line_naming(path: Path, text: str, column: str) -> tuple[int | None, str | None]:
    """Return the first line that has `column` as a cell, and the delimiter under which it has."""
    found = [
        (number, -len(cells), delimiter)
        for delimiter in ",\t;|"
        for number, cells in islice(_lines(path, text, delimiter, strict=False), _SAMPLED_LINES)
        if fold(column) in map(fold, cells) and not is_number(column)
    ]
    number, _, delimiter = min(found, key=lambda match: match[:2], default=(None, 0, None))
    return number, delimiter


def _lines(path: Path, text: str, delimiter: str, *, strict: bool = True, free_text: bool = False) -> Iterator[Line]:
    # A text may hold line ends and commas, so there a stray quotation mark is told by the rules of CSV alone.
    by_rules = free_text and delimiter != "\t"
    source = (line[0].strip(" \n") + "\n" for line in re.finditer(r".+\n?|\n", text))
    reader, number = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=by_rules), 1
    try:
        for cells in reader:
            if strict and (broken := "".join(cell for cell in cells if "\n" in cell)):
                if broken.count("\n") > reader.line_num - number:
                    raise csv.Error("a quotation mark is never closed")
                if broken.count(delimiter) >= len(cells) - 1 > 0 and not by_rules and not is_structure(broken):
                    raise csv.Error("a quoted cell seems to hold whole rows (name a column of texts with --text)")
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

    def ends_image_names(delimiter: str) -> bool:
        rows = [cells for _, cells in islice(_lines(path, text, delimiter, strict=False), _SAMPLED_LINES)]
        return 2 * sum(len(cells) > 1 and is_image_name(cells[0]) for cells in rows) > len(rows)

    if len(after_names := [*filter(ends_image_names, _DELIMITERS)]) == 1:  # as in "a.png 1,0,1"
        return after_names[0]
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
    sheet.names = [as_typed(names[index]) if named else f"column{number}" for number, index in enumerate(kept, 1)]
    sheet.rows = [cells if len(cells) == len(kept) else [cells[index] for index in kept] for _, cells in body]
    sheet.files = {path: (sheet.delimiter, dict(enumerate(kept)))}
    sheet.lines = [(path, number) for number, _ in body]
    return sheet

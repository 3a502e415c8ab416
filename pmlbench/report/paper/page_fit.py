"""Splitting a table so that it fits a page at a readable size. Sizes are estimates, in points of 8-point type."""

import math
from collections.abc import Iterator
from dataclasses import replace

from pmlbench.report.text_table import TextTable
from pmlbench.report.writers import latex

_COLUMN_GAP = 3  # on each side
_MOST_ROWS = 40
_MOST_LINES = 57  # of one float, with its caption and notes, on a page of 550 points
_FRAME_LINES = 2.8  # a part's headings, rules and spacing
_CHARACTER = 4.6  # a digit in bold


def as_floats(table: TextTable, label: str, width: int) -> str:
    """Return one or more LaTeX tables. The first has the caption and the number, and the others continue it."""
    floats: list[list[TextTable]] = [[]]
    for part in split(table, width):
        if floats[-1] and _height([*floats[-1], part], width) > _MOST_LINES:
            floats.append([])
        floats[-1].append(part)
    lines = []
    for number, parts in enumerate(floats):
        first = rf"\caption{{{latex.escape(table.caption)}}}\label{{{label}}}"
        later = rf"\tablename~\ref{{{label}}}, continued: {latex.escape(table.title)}.\par"
        lines += [r"\begin{table*}[tp]\centering", later if number else first]
        lines.append(rf"\footnotesize\setlength{{\tabcolsep}}{{{_COLUMN_GAP}pt}}")
        for part in parts:
            lines += [r"\par\medskip", *latex.tabular(part)]
        lines += [*latex.footnotes(_notes(parts)), r"\end{table*}"]
    return "\n".join(lines) + "\n"


def _notes(parts: list[TextTable]) -> dict[int, str]:
    marks = [heading.notes for part in parts for heading in part.headings]
    marks += [cell.notes for part in parts for row in part.rows for cell in row]
    numbers = sorted({number for notes in marks for number in notes})
    return {number: parts[0].notes[number - 1] for number in numbers}


def _height(parts: list[TextTable], width: int) -> float:
    """Return the lines that one float of these parts takes."""
    text = len(parts[0].caption) * 1.5 + sum(map(len, _notes(parts).values()))  # a caption has larger type
    return (
        sum(1.1 * len(part.rows) + _FRAME_LINES + 1.3 * len(latex.spans(part)) for part in parts) + text * 4 / width + 2
    )


def split(table: TextTable, width: int) -> Iterator[TextTable]:
    """Yield parts that each repeat the columns of names."""
    size = math.ceil(len(table.rows) / math.ceil(len(table.rows) / _MOST_ROWS)) if table.rows else 1
    for start in range(0, len(table.rows), size):
        # A name that is left blank as a repeat must be there again at the top of a part.
        name = next((row[0] for row in table.rows[start::-1] if row[0].text), table.rows[start][0])
        rows = [[name, *table.rows[start][1:]], *table.rows[start + 1 : start + size]]
        for columns in _column_groups(table, width):
            headings = [table.headings[index] for index in columns]
            yield replace(table, headings=headings, rows=[[row[index] for index in columns] for row in rows])


def _column_groups(table: TextTable, width: int) -> list[list[int]]:
    """Return as few groups as fit, of about equal size. The columns under one heading stay together if they can."""
    widths = [
        2 * _COLUMN_GAP + max(text_width(one.text) + 6 * len(one.notes) for one in column)
        for column in zip(table.headings, *table.rows, strict=True)
    ]
    for level in latex.spans(table):
        for text, columns in level:  # LaTeX widens the last column under a long heading
            widths[columns[-1]] += max(0, 2 * _COLUMN_GAP + text_width(text) - sum(widths[one] for one in columns))
    names, figures = [*range(table.name_columns)], [*range(table.name_columns, len(widths))]

    def fits(columns: list[int]) -> bool:
        return sum(widths[one] for one in columns) <= width

    def packed(units: list[list[int]], most: int) -> list[list[int]]:
        groups = [list(names)]
        for unit in units:
            if len(groups[-1]) > len(names) and (
                len(groups[-1] + unit) - len(names) > most or not fits(groups[-1] + unit)
            ):
                groups.append(list(names))
            groups[-1] += unit
        return groups

    spans = [[*columns] for text, columns in (latex.spans(table) or [[]])[-1] if text and fits([*names, *columns])]
    together = sorted(spans + [[one] for one in figures if not any(one in span for span in spans)])
    return min((packed(together, most) for most in range(1, len(figures) + 2)), key=len)


def text_width(text: str) -> float:
    return sum(
        6.6 if sign.isupper() or sign in "±=mw" else 2.8 if sign in ".,:;- ()il" else _CHARACTER for sign in text
    )

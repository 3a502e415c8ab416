"""The LaTeX that a board's page fills with the view shown. It is cut from what the Python writers give."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from pmlbench.report.board import Row, Table
from pmlbench.report.paper import page_fit
from pmlbench.report.paper.study import PAGE_WIDTHS
from pmlbench.report.text_table import Heading, TextCell, TextTable
from pmlbench.report.writers import latex

WIDTH = PAGE_WIDTHS[2]
CLOSING = "\\pmlbenchend\n"
_MOST_ROWS = 32  # of a part, which leaves a page room for a caption and footnotes
_MARGIN = 8  # points for a column's gaps, or for footnotes' marks


def templates_for(text: str) -> dict[str, Any]:
    """Return templates, in which @ opens a placeholder, and the LaTeX of each special character of the text."""
    table = TextTable(
        key="", title="", caption="@caption", headings=[Heading("@head", notes=(1,))], rows=[[TextCell("@body")]]
    )
    table.notes.append("@notes")
    mark = latex.cell(TextCell("", notes=(1,)))
    part = page_fit.as_floats(table, "tab:@label", WIDTH).replace(mark, "")
    return {
        "opening": latex.OPENING,
        "part": re.sub(r"(?<=\\begin\{tabular\}\{l)(?=\})", "@align", part),
        "closing": CLOSING,
        "best": latex.cell(TextCell("@", "best")),
        "second": latex.cell(TextCell("@", "second")),
        "mark": mark.replace("1", "@"),
        "stack": r"\shortstack[r]{@}",
        "symbols": latex.symbols_for(text),
        "rows": _MOST_ROWS,
    }


def columns_in_a_part(table: Table, rows: Sequence[Row], figures: Iterable[str]) -> int:
    """Return how many columns of figures fit a page beside the methods' names, with no smaller type."""
    texts = {"calibrated", max(figures, key=len), *(name for one in table.columns for name in (one.dataset, one.noise))}
    names = max(page_fit.text_width(row.title) for row in rows) + 2 * _MARGIN
    return max(1, int((WIDTH - names) / (max(map(page_fit.text_width, texts)) + _MARGIN)))

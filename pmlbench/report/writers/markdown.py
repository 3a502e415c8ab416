"""Sheets as GitHub-flavoured Markdown."""

import re

from tabulate import tabulate

from pmlbench.report.sheet import Box, Sheet, superscript

_EMPHASIS = {"best": "**", "second": "*", None: ""}


def escape(text: str) -> str:
    # An underscore between letters is no emphasis, and a bracket is no link without what follows it.
    marks = r"[\\`*<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|:(?=//)"
    return re.sub(marks, lambda match: f"\\{match[0]}", " ".join(text.split()))


def markdown(sheet: Sheet) -> str:
    table = tabulate(
        [[_box(box) for box in row] for row in sheet.rows],
        [escape(str(heading)) for heading in sheet.headings],
        tablefmt="pipe",
        disable_numparse=True,
        colalign=["left", *["right"] * (len(sheet.headings) - 1)],
    )
    notes = [f"{superscript(number)} {escape(note)}" for number, note in enumerate(sheet.notes, 1)]
    return "\n\n".join([f"### {escape(sheet.title)}", table, escape(sheet.caption), *notes]) + "\n"


def _box(box: Box) -> str:
    mark = _EMPHASIS[box.emphasis]
    return f"{mark}{escape(box.text)}{mark} {superscript(*box.notes)}".strip()

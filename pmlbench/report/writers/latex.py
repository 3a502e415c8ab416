"""Tables as booktabs tables, in a file that compiles alone and can also be `\\input` into a paper."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby

from pmlbench.report.text_table import TextCell, TextTable

BLANK_MARK = "\u2063"  # as wide as a bullet, so that figures with and without one line up
LEVEL_BREAK = "\x1f"  # in a heading's group, between a line and the line beneath it
_SYMBOLS = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    "[": "{[}",  # or a row's first would be read as an option of the line break before it
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "✓": r"$\surd$",
    "•": r"$\bullet$",
    "○": r"$\circ$",
    BLANK_MARK: r"\phantom{$\bullet$}",
    "†": r"\dag{}",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "∞": r"$\infty$",
}
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"  # those that have a command of their own name
# What pdflatex sets with no font package: these letters, and these accents on a Latin one.
_LETTERS, _ACCENTS = "ßæÆœŒøØłŁ–—‘’“”", "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"
_LAST_LATIN = "\u017f"

_EMPHASIS = {"best": r"\textbf", "second": r"\textit"}
OPENING = r"""% Compile this file alone, or \input it into a paper that loads booktabs.
% With graphicx loaded too, a wide table shrinks to fit.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\pmlbenchend{}
\else
  \documentclass{article}
  \usepackage[margin=2cm]{geometry}
  \usepackage{booktabs,graphicx}
  \def\pmlbenchend{\end{document}}
  \begin{document}
\fi
"""
FITTED = r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\usebox0"


class RawLatex(str):
    """Text that is LaTeX already."""


def symbols_for(text: str) -> dict[str, str]:
    """Return the LaTeX of each character that needs some, of those in the text and those that tables add."""
    characters = sorted({*unicodedata.normalize("NFC", text), *_SYMBOLS})
    return {character: code for character in characters if (code := _character(character)) != character}


def escape(text: str) -> str:
    if isinstance(text, RawLatex):
        return text
    escaped = "".join(map(_character, unicodedata.normalize("NFC", " ".join(text.split()))))
    return re.sub(r"([-'])(?=\1)", r"\1{}", escaped)  # two in a row would join into one sign


def _character(character: str) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if character in _GREEK:
        name = unicodedata.name(character).split()[-1].lower().replace("lamda", "lambda")
        return f"$\\{name.capitalize() if character.isupper() else name}$"
    base, *accents = list(unicodedata.normalize("NFD", character))
    plain = base.isascii() and base.isprintable() and set(accents) <= set(_ACCENTS) and character <= _LAST_LATIN
    if plain or character in _LETTERS:
        return character
    code = f"{{[U+{ord(character):04X}]}}"
    return rf"\ifdefined\Umathcode {character}\else{code}\fi{{}}" if character.isprintable() else code


def tabular(table: TextTable) -> Iterator[str]:
    names = table.name_columns
    yield rf"\sbox0{{\begin{{tabular}}{{{'l' * names}{'r' * (len(table.headings) - names)}}}\toprule"
    yield from _groups(table)
    yield " & ".join(escape(heading.text) + _marks(heading.notes) for heading in table.headings) + r" \\ \midrule"
    for number, row in enumerate(table.rows):
        starts_group = names > 1 and number and row[0].text
        yield r"\addlinespace[2pt]" * bool(starts_group) + " & ".join(map(cell, row)) + r" \\"
    yield r"\bottomrule\end{tabular}}"
    yield FITTED


def footnotes(notes: dict[int, str]) -> Iterator[str]:
    if notes:
        text = " ".join(_marks((number,)) + escape(note) for number, note in notes.items())
        yield rf"\par\smallskip{{\footnotesize\raggedright {text}\par}}"


def _marks(numbers: tuple[int, ...]) -> str:
    return rf"\textsuperscript{{{','.join(map(str, numbers))}}}" if numbers else ""


def spans(table: TextTable) -> list[list[tuple[str, range]]]:
    """Return each line above the headings: its texts, and the columns under each."""
    paths = [heading.group.split(LEVEL_BREAK) if heading.group else [] for heading in table.headings]
    levels = []
    for depth in range(1, 1 + max(map(len, paths), default=0)):
        level, start = list[tuple[str, range]](), 0
        for path, members in groupby(path[:depth] for path in paths):
            level.append(("".join(path[depth - 1 :]), range(start, start := start + len([*members]))))
        levels.append(level)
    return levels


def _groups(table: TextTable) -> Iterator[str]:
    for level in spans(table):
        cells = [rf"\multicolumn{{{len(columns)}}}{{c}}{{{escape(text)}}}" for text, columns in level]
        rules = [rf"\cmidrule(lr){{{columns.start + 1}-{columns.stop}}}" for text, columns in level if text]
        yield " & ".join(cells) + r" \\ " + "".join(rules)


def cell(content: TextCell) -> str:
    text = escape(content.text)
    if content.emphasis:
        text = _EMPHASIS[content.emphasis] + f"{{{text}}}"
    return text + _marks(content.notes)

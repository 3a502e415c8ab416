"""Writing the folder: a file for each table and figure, the section that joins them, and a paper around it."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from pmlbench.errors import InputError
from pmlbench.outputs import OutputFolder
from pmlbench.report import captions
from pmlbench.report.board import Table
from pmlbench.report.metrics import Metric, find_metric, is_measured, with_partners
from pmlbench.report.paper import prose
from pmlbench.report.paper.bibliography import Bibliography
from pmlbench.report.paper.figures import figures_of
from pmlbench.report.paper.names import Names
from pmlbench.report.paper.page_fit import as_floats
from pmlbench.report.paper.study import PAGE_WIDTHS, Study
from pmlbench.report.paper.tables import tables_of
from pmlbench.report.render import check_ranked
from pmlbench.report.writers.latex import escape

DEFAULT_METRICS = ("instance_ap", "ranking_loss", "one_error", "coverage", "hamming_loss", "map")
_MARK = "% Written by `pmlbench paper`, which will not run here again if this file is changed. Edit a copy.\n"
_HERE = r"\ifx\CurrentFilePath\empty\else\CurrentFilePath/\fi "  # so that the folder can be anywhere in a paper
_MAIN = r"""\documentclass[%s]{article}
\usepackage{booktabs,graphicx}
\begin{document}
\sloppy
\input{experiments}
\clearpage
%s\end{document}
"""
_REFERENCES = "\\bibliographystyle{plain}\n\\bibliography{references}\n"
_MOST_LISTED = 3  # more references than this are given as a range


def write_paper(
    tables: Sequence[Table],
    out: Path,
    *,
    ours: str | None,
    metrics: Sequence[str],
    chosen_names: Mapping[str, str],
    percent: bool,
    columns: int,
    prefix: str | None,
) -> Path:
    """Write the folder, and return the file that compiles. Labels begin with `prefix`, or else the folder's path."""
    if columns not in PAGE_WIDTHS:
        raise InputError(f"--columns is {columns}; give 1 or 2, as your paper has.")
    if not (tables := [table for table in tables if table.runs]):
        raise InputError("no seed has finished all its trials; run the same command again to finish them.")
    check_ranked(ours, tables)
    names, bibliography = Names(tables, ours, chosen_names), Bibliography()
    texts, pdfs, section = dict[str, str](), dict[str, bytes](), [r"\section{Experiments}"]
    for number, table in enumerate(tables, 1):
        row = next((row for row in table.rows if row.label.lower() == (ours or "").lower()), None)
        shown, width = _metrics(table, metrics), PAGE_WIDTHS[columns]
        study = Study(table=table, ours=row, metrics=shown, names=names, percent=percent, width=width)
        part = f"{number}-" * (len(tables) > 1)
        start, labels, floats = f"{_slug(prefix or _default_prefix(out))}:{part}", {}, {}
        for one in tables_of(study):
            labels["tab", one.key] = f"tab:{start}{_slug(one.key)}"
            floats[f"table-{part}{_slug(one.key)}"] = as_floats(one, labels["tab", one.key], study.width)
        for key, caption, pdf in figures_of(study):
            labels["fig", key], stem = f"fig:{start}{_slug(key)}", f"figure-{part}{_slug(key)}"
            floats[stem], pdfs[f"{stem}.pdf"] = _figure(stem, caption, labels["fig", key]), pdf
        section += [rf"\subsection{{{escape(captions.heading(table))}}}"] if part else []
        section += prose.paragraphs(study, partial(_pointer, labels), bibliography)
        # LaTeX holds only a few dozen floats that wait for a page.
        section.append(rf"\extrafloats{{{sum(text.count('*}[tp]') for text in floats.values())}}}")
        section.append("\n".join(rf"\input{{{_HERE}{stem}}}" for stem in floats))
        texts |= {f"{stem}.tex": text for stem, text in floats.items()}
    texts["experiments.tex"] = "\n\n".join(section) + "\n"
    texts["references.bib"] = str(bibliography)
    texts["main.tex"] = _MAIN % ("twocolumn" if columns == 2 else "onecolumn", _REFERENCES * bool(bibliography))
    OutputFolder(out, "paper").write({name: (_MARK + text).encode() for name, text in texts.items()} | pdfs)
    return out / "main.tex"


def _metrics(table: Table, asked: Sequence[str]) -> list[Metric]:
    metrics = with_partners(table, [*map(find_metric, asked or DEFAULT_METRICS)])
    if asked and (lacking := [metric.key for metric in metrics if not is_measured(table, metric)]):
        raise InputError(f"no run of the {captions.heading(table)} has {lacking[0]}; leave it out of --metric.")
    return [metric for metric in metrics if is_measured(table, metric)]


def _slug(text: str) -> str:
    """Return what is safe in a label and a file name. A letter outside ASCII stands as its code."""
    plain = "".join(sign if sign.isascii() else f"{ord(sign):x}" for sign in text)
    return re.sub("[^A-Za-z0-9]+", "-", plain).strip("-") or "paper"


def _default_prefix(out: Path) -> str:
    """A folder's name alone is not enough: two projects may each write their `paper`."""
    folder, here = out.resolve(), Path.cwd().resolve()
    return str(folder.relative_to(here)) if here in folder.parent.parents else "/".join(folder.parts[-2:])


def _pointer(labels: dict[tuple[str, str], str], kind: str, *patterns: str) -> str:
    found = [
        label for (its_kind, key), label in labels.items() if its_kind == kind and re.match("|".join(patterns), key)
    ]
    numbers = [rf"\ref{{{label}}}" for label in found]
    noun = {"tab": "Table", "fig": "Figure"}[kind] + "s" * (len(numbers) > 1)
    if len(numbers) > _MOST_LISTED:
        return f"{noun}~{numbers[0]} to~{numbers[-1]}"
    return f"{noun}~{prose.listed(numbers)}" if numbers else ""


def _figure(stem: str, caption: str, label: str) -> str:
    return (
        "\\begin{figure*}[tp]\\centering\n"
        f"\\includegraphics{{{_HERE}{stem}.pdf}}\n"
        f"\\caption{{{escape(caption)}}}\\label{{{label}}}\n"
        "\\end{figure*}\n"
    )

"""Writing the folder: a file for each table and figure, the section, its appendix, and a document around each."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pmlbench.errors import InputError
from pmlbench.outputs import OutputFolder
from pmlbench.report import captions
from pmlbench.report.board import Table
from pmlbench.report.gathering import Gathered
from pmlbench.report.metrics import Metric, find_metric, is_measured, with_partners
from pmlbench.report.paper import prose, protocol
from pmlbench.report.paper.backbones import side_by_side
from pmlbench.report.paper.bibliography import PMLBENCH, Bibliography
from pmlbench.report.paper.figures import figures_of
from pmlbench.report.paper.names import Names, listed
from pmlbench.report.paper.page_fit import as_floats
from pmlbench.report.paper.study import PAGE_WIDTHS, Study
from pmlbench.report.paper.tables import appendix_tables, datasets_table, main_tables
from pmlbench.report.render import check_ranked
from pmlbench.report.standings import mixes_calibrations
from pmlbench.report.text_table import TextTable
from pmlbench.report.writers.latex import escape

logger = logging.getLogger(__name__)

DEFAULT_METRICS = ("instance_ap", "ranking_loss", "one_error", "coverage", "hamming_loss", "map")
IMAGE_METRICS = ("map", "cf1", "of1")
_MARK = "% Written by `pmlbench paper`, which will not run here again if this file is changed. Edit a copy.\n"
_HERE = r"\ifx\CurrentFilePath\empty\else\CurrentFilePath/\fi "  # so that the folder can be anywhere in a paper
_DOCUMENT = r"""\documentclass[%s]{article}
\usepackage{booktabs,graphicx}
\begin{document}
\sloppy\suppressfloats[t]
%s
\clearpage
\bibliographystyle{plain}
\bibliography{references}
\end{document}
"""
_MOST_LISTED = 3  # more references than this are given as a range


@dataclass(frozen=True, kw_only=True)
class Choices:
    """The flags of `pmlbench paper`."""

    ours: str | None
    metrics: Sequence[str]
    names: Mapping[str, str]
    percent: bool | None  # by default for images alone, as their papers have it
    columns: int
    prefix: str | None  # of the labels; by default the folder's path
    all_rivals: bool


class _Floats:
    """The tables and figures of one study, in the main text or in the appendix."""

    def __init__(self, study: Study, prefix: str, part: str) -> None:
        self._study, self._prefix, self._part = study, prefix, part
        self._labels: dict[tuple[str, str], str] = {}
        self.texts: dict[str, str] = {}  # by the stem of each file
        self.pdfs: dict[str, bytes] = {}

    def add_tables(self, tables: Iterable[TextTable]) -> None:
        for table in tables:
            table, label = replace(table, caption=self._whole(table.caption)), self._label("tab", table.key)
            self.texts[f"table-{self._part}{_slug(table.key)}"] = as_floats(table, label, self._study.width)

    def add_figure(self, key: str, caption: str, pdf: bytes) -> None:
        stem = f"figure-{self._part}{_slug(key)}"
        self.texts[stem], self.pdfs[f"{stem}.pdf"] = _figure(stem, self._whole(caption), self._label("fig", key)), pdf

    def _whole(self, caption: str) -> str:
        return f"{caption} {protocol.budget_sentence(self._study.table)}"

    def _label(self, kind: str, key: str) -> str:
        return self._labels.setdefault((kind, key), f"{kind}:{self._prefix}:{self._part}{_slug(key)}")

    def see(self, kind: str, *patterns: str) -> str:
        found = [
            label for key, label in self._labels.items() if key[0] == kind and re.match("|".join(patterns), key[1])
        ]
        numbers = [rf"\ref{{{label}}}" for label in found]
        noun = {"tab": "Table", "fig": "Figure"}[kind] + "s" * (len(numbers) > 1)
        if len(numbers) > _MOST_LISTED:
            return f"{noun}~{numbers[0]} to~{numbers[-1]}"
        return f"{noun}~{listed(numbers)}" if numbers else ""

    def inputs(self) -> list[str]:
        # LaTeX holds only a few dozen floats that wait for a page.
        room = rf"\extrafloats{{{sum(text.count('*}[tp]') for text in self.texts.values())}}}"
        return [room, "\n".join(rf"\input{{{_HERE}{stem}}}" for stem in self.texts)]


def write_paper(tables: Sequence[Table], out: Path, choices: Choices, gathered: Gathered, unused: int) -> Path:
    """Write the folder, and return the file that compiles. `unused` is as in `Study`."""
    if choices.columns not in PAGE_WIDTHS:
        raise InputError(f"--columns is {choices.columns}; give 1 or 2, as your paper has.")
    # As in the field's papers, each noise of a data set counts by itself.
    if not (tables := [replace(table, noises_apart=True) for table in tables if table.runs]):
        raise InputError("no seed has finished all its trials; run the same command again to finish them.")
    check_ranked(choices.ours, tables)
    names, bibliography = Names(tables, choices.ours, choices.names), Bibliography()
    tables, prefix = side_by_side(tables), _slug(choices.prefix or _default_prefix(out))
    section, appendix = [r"\section{Experiments}"], [r"\section{Further results}"]
    appendix.append(f"These experiments use the pmlbench benchmark{bibliography.cite(PMLBENCH)}.")
    texts, pdfs = dict[str, str](), dict[str, bytes]()
    earlier: Study | None = None
    for number, (table, heading) in enumerate(zip(tables, protocol.headings(tables, names), strict=True), 1):
        study, part = _study(table, names, choices, gathered, unused), f"{number}-" * (len(tables) > 1)
        main, further = _Floats(study, prefix, part), _Floats(study, prefix, part)
        if not earlier or _data_of(earlier) != _data_of(study):
            main.add_tables([datasets_table(study)])
        main.add_tables(main_tables(study))
        further.add_tables(appendix_tables(study))
        for key, caption, pdf in figures_of(study):
            is_main = key == f"nemenyi-{study.metrics[0].key}" or key.startswith("sensitivity")
            (main if is_main else further).add_figure(key, caption, pdf)
        opening = [rf"\subsection{{{escape(heading)}}}"] if part else []
        section += [*opening, *prose.set_up(study, main.see, bibliography, earlier)]
        section += [*prose.findings(study, main.see, further.see, bibliography), *main.inputs()]
        if further.texts:
            appendix += [*opening, prose.appendix_text(study, further.see, bibliography), *further.inputs()]
        texts |= {f"{stem}.tex": text for stem, text in (main.texts | further.texts).items()}
        pdfs, earlier = pdfs | main.pdfs | further.pdfs, study
    boards = gathered.boards_behind(run for table in tables for run in table.runs)
    appendix += [prose.quoted_caveats(board.title, board.caveats) for board in boards if board.caveats]
    texts["experiments.tex"], texts["appendix.tex"] = ("\n\n".join(parts) + "\n" for parts in (section, appendix))
    texts["references.bib"] = str(bibliography)
    page = "twocolumn" if choices.columns == 2 else "onecolumn"
    texts["main.tex"] = _DOCUMENT % (page, r"\input{experiments}")
    texts["supplement.tex"] = _DOCUMENT % (page, "\\appendix\n\\input{appendix}")
    OutputFolder(out, "paper").write({name: (_MARK + text).encode() for name, text in texts.items()} | pdfs)
    return out / "main.tex"


def _study(table: Table, names: Names, choices: Choices, gathered: Gathered, unused: int) -> Study:
    """Every metric that was asked for has its table in the main text. Of the defaults, the first has."""
    has_images = table.protocol.track != "tabular"
    metrics = _metrics(table, choices.metrics, IMAGE_METRICS if has_images else DEFAULT_METRICS)
    return Study(
        table=table,
        ours=next((row for row in table.rows if row.label.lower() == (choices.ours or "").lower()), None),
        metrics=metrics,
        main_metrics=len(metrics) if choices.metrics else 1,
        names=names,
        percent=has_images if choices.percent is None else choices.percent,
        width=PAGE_WIDTHS[choices.columns],
        all_rivals=choices.all_rivals,
        boards=gathered.boards,
        has_caveats=any(board.caveats for board in gathered.boards_behind(table.runs)),
        unused=unused,
    )


def _metrics(table: Table, asked: Sequence[str], defaults: Sequence[str]) -> list[Metric]:
    """Unless it is asked for, a metric is left out where two calibrations would decide who wins."""
    metrics = with_partners(table, [*map(find_metric, asked or defaults)])
    if asked and (lacking := [metric.key for metric in metrics if not is_measured(table, metric)]):
        raise InputError(f"no run of the table “{captions.heading(table)}” has {lacking[0]}; leave it out of --metric.")
    wanted = {find_metric(key).key for key in asked}
    if unfair := [metric.key for metric in metrics if metric.key not in wanted and mixes_calibrations(table, metric)]:
        logger.warning(
            "The section leaves out %s, since only some runs have the calibration of pmlbench 0.1; "
            "to compare them, run the rivals yourself.",
            listed(unfair),
        )
    return [metric for metric in metrics if is_measured(table, metric) and metric.key not in unfair]


def _data_of(study: Study) -> object:
    return datasets_table(study), {(column.dataset, column.noise) for column in study.table.columns}


def _slug(text: str) -> str:
    """Return what is safe in a label and a file name. A letter outside ASCII stands as its code."""
    plain = "".join(sign if sign.isascii() else f"{ord(sign):x}" for sign in text)
    return re.sub("[^A-Za-z0-9]+", "-", plain).strip("-") or "paper"


def _default_prefix(out: Path) -> str:
    """A folder's name alone is not enough: two projects may each write their `paper`."""
    folder, here = out.resolve(), Path.cwd().resolve()
    return str(folder.relative_to(here)) if here in folder.parent.parents else "/".join(folder.parts[-2:])


def _figure(stem: str, caption: str, label: str) -> str:
    return (
        "\\begin{figure*}[tp]\\centering\n"
        f"\\includegraphics{{{_HERE}{stem}.pdf}}\n"
        f"\\caption{{{escape(caption)}}}\\label{{{label}}}\n"
        "\\end{figure*}\n"
    )

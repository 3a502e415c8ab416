"""Writing a board: its records, and the tables, plots and page that they render to."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pmlbench.errors import InputError, unknown_name
from pmlbench.outputs import OutputFolder, UnlistedFolder, refuse_to_lose
from pmlbench.report.about import About, read_about
from pmlbench.report.board import Table, tabulate_runs
from pmlbench.report.captions import heading
from pmlbench.report.datasets import caveats_of
from pmlbench.report.gathering import read_stores
from pmlbench.report.metrics import find_metric
from pmlbench.report.paper.page_fit import as_floats
from pmlbench.report.sections import Section, section
from pmlbench.report.text_table import TextTable
from pmlbench.report.writers import latex, page_latex
from pmlbench.report.writers.data import as_csv, as_json
from pmlbench.report.writers.markdown import escape, markdown
from pmlbench.report.writers.page import Link, page
from pmlbench.store.abridging import abridged, is_abridged, passed_over
from pmlbench.store.bundles import Bundles
from pmlbench.store.folder import BOARD_RECORDS, Contents, Store, collector_paused
from pmlbench.store.record import Entry, Record
from pmlbench.text import counted

logger = logging.getLogger(__name__)

_STYLE_MARK = b"--paper: #fff; --ink: #1b1f24; --faint: #545d68;"


@dataclass(frozen=True, kw_only=True)
class Rendering:
    metrics: Sequence[str] = ()  # by default, those of the board's own `board.toml`
    published: bool = False
    reference: str | None = None  # the row that the tests set against the others; by default the leader
    plots: bool = True
    plain_t_test: bool = False
    navigation: Sequence[Link] = ()  # to the other pages of a site
    joined: Sequence[About] = ()  # the boards that some runs come from, whose caveats and families go with them


@dataclass(frozen=True)
class TabulatedBoard:
    """A board that is not rendered yet, so that a site can put its boards in order first."""

    out: Path
    about: About
    tables: list[Table]
    runs: list[Entry] | None  # for its bundles


@dataclass(frozen=True)
class RenderedBoard:
    """A board that is not written yet, so that a site can check all its boards before it writes one."""

    out: OutputFolder
    sections: list[Section]
    files: dict[str, bytes]
    bundles: Bundles | None

    def obstacles(self) -> list[Path]:
        return self.out.obstacles(self.files) + (self.bundles.obstacles() if self.bundles else [])

    def write(self) -> None:
        if self.bundles:
            Store(self.out.folder).keep_bundles(self.bundles)
        self.out.write(self.files)


def gather(stores: Sequence[Path]) -> list[Entry]:
    """Return the finished and failed runs of `stores`, without any board that they have joined."""
    return read_stores(stores).entries()


def check_ranked(name: str | None, tables: Sequence[Table]) -> None:
    labels = {row.label.lower(): row.label for table in tables for row in table.rows if row.ranked}
    if name and name.lower() not in labels:
        raise unknown_name("ranked method", name, labels.values())


@collector_paused()
def write_board(entries: Sequence[Entry], out: Path, rendering: Rendering) -> list[Section]:
    """Write the board into `out`. The same runs give the same bytes."""
    board = render_board(tabulate_board(entries, out, read_about(out), rendering.plain_t_test), rendering)
    refuse_to_lose(board.obstacles())
    board.write()
    return board.sections


def tabulate_board(entries: Sequence[Entry], out: Path, about: About, plain_t_test: bool) -> TabulatedBoard:
    kept = _runs_to_keep(entries, out, about.lean)
    if kept and about.lean:
        entries = kept  # so that the abridged records render to the same tables again
    return TabulatedBoard(out, about, tabulate_runs(entries, plain_t_test=plain_t_test, ours=about.ours), kept)


def render_board(board: TabulatedBoard, rendering: Rendering) -> RenderedBoard:
    about, tables, files = board.about, board.tables, dict[str, bytes]()
    metrics = [*dict.fromkeys(map(find_metric, rendering.metrics or about.metrics))]
    check_ranked(rendering.reference, tables)
    sections = [
        section(number, table, metrics, published=rendering.published, reference=rendering.reference)
        for number, table in enumerate(tables, 1)
    ]
    if rendering.plots:
        from pmlbench.report.plots import draw  # matplotlib takes a second to import

        for one in sections:
            files |= draw(one, metrics, lean=about.lean)
    borrowed = [
        f"From the board “{other.title}”: {caveat}"
        for other in rendering.joined
        for caveat in other.caveats
        if caveat not in about.caveats
    ]
    families = {method: family for one in (*rendering.joined, about) for method, family in one.method_families.items()}
    texts = {
        "leaderboard.md": as_markdown(sections) + _caveats_part("other boards", borrowed),
        "leaderboard.csv": as_csv(tables, metrics),
    }
    if not about.lean:
        texts |= {"leaderboard.json": as_json(tables, metrics), "leaderboard.tex": _as_latex(sections)}
    texts["index.html"] = page(
        sections,
        metrics,
        about=about.model_copy(update={"caveats": (*about.caveats, *borrowed), "method_families": families}),
        files=list(texts),
        navigation=rendering.navigation,
        published=rendering.published,
        reference=rendering.reference,
    )
    files |= {name: text.encode() for name, text in texts.items()}
    bundles = Bundles(board.out / BOARD_RECORDS, board.runs, small=about.lean) if board.runs else None
    return RenderedBoard(pages_folder(board.out, "board"), sections, files, bundles)


def pages_folder(out: Path, writer: str) -> OutputFolder:
    """Boards and sites of formats 1 and 2 have no manifest, and are known by the style sheet in their page."""
    folder, front = OutputFolder(out, writer), out / "index.html"
    is_earlier = not folder.has_manifest and front.is_file() and _STYLE_MARK in front.read_bytes()
    return UnlistedFolder(out, writer) if is_earlier else folder


def as_markdown(sections: Sequence[Section], *, brief: bool = False) -> str:
    parts = ["# Leaderboard\n"]
    for one in sections:
        tables = one.figures + ([] if brief else one.further)
        parts += [f"## {escape(heading(one.table))}\n", *map(markdown, tables)]
    return "\n".join(parts) + _caveats_part("the data sets", caveats_of(one.table for one in sections))


def _caveats_part(whose: str, caveats: Sequence[str]) -> str:
    return (f"\n## Caveats of {whose}\n\n" + "".join(f"- {escape(caveat)}\n" for caveat in caveats)) * bool(caveats)


def _as_latex(sections: Sequence[Section]) -> str:
    tables: dict[str, TextTable] = {}
    for one in sections:
        for table in one.figures + one.further:
            label = f"pmlbench-{one.number}-{table.key.replace('_', '-')}"
            tables[label if label not in tables else f"{label}-{len(tables)}"] = table
    floats = [as_floats(table, f"tab:{label}", page_latex.WIDTH) for label, table in tables.items()]
    return "\n".join([latex.OPENING, *floats, page_latex.CLOSING])


def _runs_to_keep(entries: Sequence[Entry], out: Path, lean: bool) -> list[Entry] | None:
    """A board carries its records, so that anyone can render it again or join it."""
    board = Store(out)
    if out.is_dir() and not board.is_board and board.runs():  # a folder of records would hide this store's runs
        return None
    contents = board.read() if board.is_board else Contents()
    if damaged := contents.damaged:
        raise InputError(f"{damaged[0]} is damaged, and its runs would be lost; restore it, or delete it.")
    present, given = {one.spec.id: one for one in contents.ended}, {one.spec.id: one for one in entries}
    if others := [record for record in contents.records if record.spec.id not in given]:
        raise InputError(
            f"{board.root} holds {len(others)} runs that this board would lose; "
            f"give another --out, or keep them with --store {out} and no --method."
        )
    new = {run: one for run, one in given.items() if isinstance(one, Record) and one != present.get(run)}
    _refuse_to_select_abridged_trials(contents.records, new, out)
    present |= new | {run: one for run, one in given.items() if not isinstance(present.get(run), Record)}
    if whole := [record for record in new.values() if lean and not is_abridged(record)]:
        unseen = passed_over(one for one in present.values() if isinstance(one, Record))
        present |= {one.spec.id: abridged(one, is_passed_over=one.spec.id in unseen) for one in whole}
        lost = (
            "per-class AP or, after seed 0, curves and reliability bins, and with few metrics for an unselected trial"
        )
        logger.warning("%s is lean, so it takes %s without %s; keep your store.", out, counted(len(whole), "run"), lost)
    return list(present.values())


def _refuse_to_select_abridged_trials(present: list[Record], new: dict[str, Record], out: Path) -> None:
    """A trial that is done again may score lower, and leave the selection to one that has lost most of its metrics."""
    if not any(record.spec.id in new for record in present):
        return
    kept = [record for record in present if record.spec.id not in new]
    exposed = passed_over(present) - passed_over([*kept, *new.values()])
    if record := next((one for one in kept if one.spec.id in exposed and is_abridged(one)), None):
        raise InputError(
            f"{out} has only a few metrics of {record.spec}, which the new runs would leave selected; "
            "do all trials of that search again, with --force."
        )

"""Writing a board: its records, and the tables, plots and page that they render to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pmlbench.digests import digest_json
from pmlbench.errors import InputError, unknown_name
from pmlbench.files import write_bytes
from pmlbench.report.board import tabulate_runs
from pmlbench.report.chapters import Chapter, chapter
from pmlbench.report.sheet import Sheet
from pmlbench.report.standings import Metric, find_metric
from pmlbench.report.writers.data import as_csv, as_json
from pmlbench.report.writers.latex import latex
from pmlbench.report.writers.markdown import escape, markdown
from pmlbench.report.writers.page import page
from pmlbench.store.folder import BOARD_RECORDS, FAILURE, RECORD, Store, no_finished_run, to_bytes
from pmlbench.store.record import Entry, Record


@dataclass(frozen=True, kw_only=True)
class Rendering:
    metrics: Sequence[str] = ("map", "ece")
    published: bool = False
    reference: str | None = None  # the row that the tests set against the others; by default the leader
    plots: bool = True


def gather(stores: Sequence[Path], joined: Sequence[Path] = ()) -> list[Entry]:
    """Return the finished and failed runs of `stores`, and those of `joined` that can stand beside them."""
    own = [entry for path in stores for entry in Store(path).read().ended]
    if not own:
        raise no_finished_run(stores[0])
    budgets: dict[str, int] = {}
    for entry in own:
        setting = _setting(entry)
        budgets[setting] = max(budgets.get(setting, 0), entry.spec.budget)
    for path in joined:
        matching = [entry for entry in Store(path).read().ended if entry.spec.trial < budgets.get(_setting(entry), 0)]
        if not matching:
            raise InputError(
                f"no run of {path} has the data, noise, seed and protocol of one of yours; "
                "run your method with the flags that its index.html gives for a cell."
            )
        own += matching
    chosen: dict[str, Entry] = {}
    for entry in own:  # a record outranks a failure of the same run, and an earlier store a later one
        if not isinstance(chosen.get(entry.spec.id), Record):
            chosen[entry.spec.id] = entry
    return list(chosen.values())


def only_methods(entries: Sequence[Entry], names: Sequence[str]) -> list[Entry]:
    """Return the runs of the variants or methods with these names."""
    known = {name for entry in entries for name in (entry.spec.variant.name, entry.spec.variant.method)}
    wanted = {name.lower(): name for name in names}
    if unknown := sorted(wanted.keys() - {name.lower() for name in known}):
        raise unknown_name("method", wanted[unknown[0]], known)
    return [one for one in entries if {one.spec.variant.name.lower(), one.spec.variant.method.lower()} & {*wanted}]


def _setting(entry: Entry) -> str:
    return digest_json([entry.spec.problem.identity(), entry.spec.protocol.identity(), entry.spec.seed])


def _chapters(entries: Sequence[Entry], metrics: Sequence[Metric], rendering: Rendering) -> list[Chapter]:
    tables = tabulate_runs(entries)
    labels = {row.label.lower(): row.label for table in tables for row in table.rows if "oracle" not in row.tags}
    if rendering.reference and rendering.reference.lower() not in labels:
        raise unknown_name("ranked method", rendering.reference, labels.values())
    return [
        chapter(number, table, metrics, published=rendering.published, reference=rendering.reference)
        for number, table in enumerate(tables, 1)
    ]


def write_board(entries: Sequence[Entry], out: Path, rendering: Rendering) -> list[Chapter]:
    """Write the board into `out`. The same runs give the same bytes."""
    metrics = [*dict.fromkeys(map(find_metric, rendering.metrics))]
    chapters, files = _chapters(entries, metrics, rendering), _record_files(entries, out)
    if rendering.plots:
        from pmlbench.report.plots import draw  # matplotlib takes a second to import

        for one in chapters:
            files |= draw(one, metrics[0])
    tables = [one.table for one in chapters]
    texts = {
        "leaderboard.md": as_markdown(chapters),
        "leaderboard.csv": as_csv(tables, metrics),
        "leaderboard.json": as_json(tables, metrics),
        "leaderboard.tex": _as_latex(chapters),
    }
    texts["index.html"] = page(chapters, list(texts))
    for name, content in (files | {name: text.encode() for name, text in texts.items()}).items():
        if not (out / name).is_file() or (out / name).read_bytes() != content:
            write_bytes(out / name, content)
    for name in files:
        if name.endswith(RECORD):
            (out / name).with_name(FAILURE).unlink(missing_ok=True)
    for outdated in out.glob("plots/table[0-9]*-*"):
        if outdated.suffix in (".svg", ".pdf") and f"plots/{outdated.name}" not in files:
            outdated.unlink()
    return chapters


def as_markdown(chapters: Sequence[Chapter], *, brief: bool = False) -> str:
    parts = ["# Leaderboard\n"]
    for one in chapters:
        sheets = one.rankings + one.sweeps + ([] if brief else one.further)
        parts += [f"## {escape(one.heading)}\n", *map(markdown, sheets)]
    return "\n".join(parts)


def _as_latex(chapters: Sequence[Chapter]) -> str:
    sheets: dict[str, Sheet] = {}
    for one in chapters:
        for sheet in one.rankings + one.sweeps + one.further:
            label = f"pmlbench-{one.number}-{sheet.key.replace('_', '-')}"
            sheets[label if label not in sheets else f"{label}-{len(sheets)}"] = sheet
    return latex(sheets)


def _record_files(entries: Sequence[Entry], out: Path) -> dict[str, bytes]:
    """A board carries its records, so that anyone can render it again or join it."""
    board = Store(out)
    present = board.runs() if out.is_dir() else []
    if present and board.root == out:  # `out` is itself a store, which a folder of records would hide
        return {}
    if others := {run for run in present if board.record(run)} - {entry.spec.id for entry in entries}:
        raise InputError(
            f"{board.root} holds {len(others)} runs that this board would lose; "
            f"give another --out, or keep them with --store {out} and no --method."
        )
    names = [f"{BOARD_RECORDS}/{one.spec.id}/{RECORD if isinstance(one, Record) else FAILURE}" for one in entries]
    return dict(zip(names, map(to_bytes, entries), strict=True))

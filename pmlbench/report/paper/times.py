"""The table of training times, in which each machine has its own rows."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from pmlbench.report.board import Column, Row, grouped
from pmlbench.report.paper.backbones import backbone_of
from pmlbench.report.paper.study import Study
from pmlbench.report.text_table import Footnotes, Heading, TextCell, TextTable
from pmlbench.store.record import Record
from pmlbench.text import counted


def time_table(study: Study, methods: Sequence[Row], key: str) -> TextTable | None:
    places = grouped(study.table.columns, lambda column: (column.dataset, backbone_of(column)))
    times: dict[str, dict[Row, dict[Column, list[float]]]] = {}  # by machine
    for row in methods:
        for column in study.table.columns:
            for run in row.cells[column].timed_runs.values():
                if run.cost.seconds is not None:
                    by_row = times.setdefault(_machine(study, run), {})
                    by_row.setdefault(row, defaultdict(list))[column].append(run.cost.seconds)
    if not times:
        return None
    notes, rows, is_mixed = Footnotes(), [], len(times) > 1
    for number, (machine, by_row) in enumerate(times.items(), 1):
        for place, (row, by_column) in enumerate(by_row.items()):
            means = [[fmean(by_column[one]) for one in columns if one in by_column] for columns in places.values()]
            name = TextCell("" if place else f"Machine {number}", notes=() if place else notes.mark([f"{machine}."]))
            rows.append([name] * is_mixed + [*map(TextCell, [study.names.method(row), *map(_seconds, means)])])
    headings = [
        Heading(study.names.setting(backbone or dataset), study.names.setting(dataset) if backbone else "")
        for dataset, backbone in places
    ]
    caption = "Training time in seconds of the first trial, as a mean over noise settings and seeds. "
    caption += "Times compare only within one machine." if is_mixed else f"{next(iter(times))}."
    return TextTable(
        key=key,
        title="Training time",
        caption=caption,
        headings=[Heading("Ran on")] * is_mixed + [Heading("Method"), *headings],
        rows=rows,
        notes=notes.texts * is_mixed,
        name_columns=1 + is_mixed,
    )


def _machine(study: Study, run: Record) -> str:
    """A board's runs are never taken to share the author's machine, even if both name the same processor."""
    device, board = run.environment.get("device"), study.boards.get(run.spec.id)
    if device == "cpu":
        threads = counted(run.environment.get("threads", 1), "thread")
        device = f"{run.environment.get('processor') or 'an unrecorded CPU'} with {threads}"
    return f"Measured on {device or 'an unrecorded machine'}" + f", for the leaderboard “{board}”" * bool(board)


def _seconds(means: list[float]) -> str:
    return "–" if not means else f"{fmean(means):.2f}" if fmean(means) < 10 else f"{fmean(means):,.0f}"

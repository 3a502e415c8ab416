"""`pmlbench leaderboard`, `compare` and `paper`, as Python functions. Keywords are the commands' flags."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from pmlbench.report.board import tabulate_runs
from pmlbench.report.comparison import Comparison, compare_rows
from pmlbench.report.gathering import Gathered, read_joined
from pmlbench.report.metrics import find_metric
from pmlbench.report.render import Rendering, write_board
from pmlbench.report.sections import Section
from pmlbench.store.folder import Store, collector_paused
from pmlbench.text import split_list

logger = logging.getLogger(__name__)

Folders = str | Path | Sequence[str | Path]
Names = str | Sequence[str]  # each text may hold several, with commas


def leaderboard(
    store: Folders = "runs",
    out: str | Path = "board",
    *,
    join: Folders = (),
    metric: Names = (),
    method: Names = (),
    published: bool = False,
    reference: str | None = None,
    plots: bool = True,
    plain_t_test: bool = False,
) -> Path:
    """Write a board, and return the path of its page."""
    rendering = Rendering(
        metrics=as_names(metric), published=published, reference=reference, plots=plots, plain_t_test=plain_t_test
    )
    write_leaderboard(store, join, method, Path(out).expanduser(), rendering)
    return Path(out).expanduser() / "index.html"


def compare(
    first: str,
    second: str,
    store: Folders = "runs",
    *,
    join: Folders = (),
    metric: str = "map",
    plain_t_test: bool = False,
) -> pd.DataFrame:
    """Return the first method minus the second, with a row for each setting.

    `difference`, `low` and `high` are in the unit of `load_results`. The last two bound a 95% bootstrap interval over
    test instances, and are missing without score files. `verdict` and `p_value` are a paired t-test's over seeds,
    with Nadeau and Bengio's correction where the seeds are folds, unless `plain_t_test` is set.
    """
    lines = []
    for number, comparison in enumerate(comparisons(first, second, store, join, metric, plain_t_test), 1):
        for one in comparison.differences:
            values = zip(("difference", "low", "high"), (one.mean, *(one.interval or (None, None))), strict=True)
            lines.append(
                {"table": number, "dataset": one.column.dataset, "noise": one.column.noise, "seeds": one.seeds}
                | {"metric": comparison.metric.stored_as or comparison.metric.key}
                | {key: None if value is None else value / comparison.metric.scale for key, value in values}
                | {"verdict": one.verdict, "p_value": one.test and one.test.p_value}
            )
    return pd.DataFrame(lines)


@collector_paused()
def paper(
    store: Folders = "runs",
    out: str | Path = "paper",
    *,
    ours: str | None = None,
    join: Folders = (),
    metric: Names = (),
    method: Names = (),
    name: Mapping[str, str] | None = None,
    percent: bool | None = None,
    all_rivals: bool = False,
    columns: int = 2,
    prefix: str | None = None,
    plain_t_test: bool = False,
) -> Path:
    """Write a paper's experiments section, and return the path of the LaTeX file that compiles.

    `name` maps a method, data set, noise, backbone or metric to the text that is printed for it. By default, `percent`
    holds for images alone.
    """
    from pmlbench.report.paper.writing import Choices, write_paper  # matplotlib takes a second to import

    gathered = _gathered(store, join)
    if own_caveats := [text for about in gathered.abouts if not about.title for text in about.caveats]:
        logger.warning("The section does not repeat your own caveats: %s", " ".join(own_caveats))
    entries = gathered.entries(as_names(method))
    own = gathered.own_method()
    tables = tabulate_runs(entries, plain_t_test=plain_t_test)
    choices = Choices(
        ours=ours or (own if any(row.label == own for table in tables for row in table.rows) else None),
        metrics=as_names(metric),
        names=name or {},
        percent=percent,
        columns=columns,
        prefix=prefix,
        all_rivals=all_rivals,
    )
    taken = {gathered.runs[run].spec.variant.name for run in gathered.boards}
    unused = len(taken - {entry.spec.variant.name for entry in entries})
    return write_paper(tables, Path(out).expanduser(), choices, gathered, unused)


def comparisons(
    first: str, second: str, store: Folders, join: Folders, metric: str, plain_t_test: bool
) -> list[Comparison]:
    stores = [*map(Store, _folders(store) + _folders(join))]
    tables = tabulate_runs(_gathered(store, join).entries(), plain_t_test=plain_t_test)
    return list(compare_rows(tables, (first, second), find_metric(metric), stores))


def write_leaderboard(store: Folders, join: Folders, method: Names, out: Path, rendering: Rendering) -> list[Section]:
    gathered = _gathered(store, join)
    entries = gathered.entries(as_names(method))
    return write_board(entries, out, replace(rendering, joined=gathered.boards_behind(entries)))


def _gathered(store: Folders, join: Folders) -> Gathered:
    return read_joined(_folders(store) or [Path("runs")], _folders(join))


def as_names(texts: Names) -> list[str]:
    return [name for text in ([texts] if isinstance(texts, str) else texts) for name in split_list(text)]


def _folders(paths: Folders) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | Path) else [*map(Path, paths)]

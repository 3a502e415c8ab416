"""A site's front page: its boards, and rankings that keep each kind of evidence apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from pmlbench.report import captions
from pmlbench.report.about import About
from pmlbench.report.board import Table, grouped, split_noise
from pmlbench.report.datasets import caveats_of, datasets_of
from pmlbench.report.metrics import Metric
from pmlbench.report.overall import LEAST_FAMILIES, Ranking, Setting, rank_methods
from pmlbench.report.writers.page import Link, templates

_PLOT = "accuracy-and-cost.svg"
_SIZES = {1_000: "Under 1,000 rows", 10_000: "1,000 to 9,999 rows"}


@dataclass(frozen=True, kw_only=True, eq=False)
class Listing:
    """What the front page knows of a board."""

    title: str
    address: str
    about: About
    tables: Sequence[Table]
    is_study: bool

    @cached_property
    def caveats(self) -> list[str]:
        return [*dict.fromkeys([*self.about.caveats, *caveats_of(self.tables)])]

    @property
    def precedence(self) -> tuple[bool, ...]:
        """Boards of images come first. Then those that are ranked come before the rest, and real noise first."""
        has_other_inputs = any(table.protocol.track == "tabular" for table in self.tables)
        is_injected = any(column.noise != "given" for table in self.tables for column in table.columns)
        return self.is_study, has_other_inputs, not self.about.overall, is_injected


def front_page(boards: Sequence[Listing], navigation: Sequence[Link], metric: Metric, plots: bool) -> dict[str, bytes]:
    """Return the page and its plot, by their names."""
    by_board = {board: _settings(board, metric) for board in boards if board.about.overall}
    settings = [setting for members in by_board.values() for setting in members]
    main = [ranking for board, members in by_board.items() for ranking in _rankings(board.title, members)]
    pooled = [one for one in _rankings("All boards", settings) if all(one.settings != other.settings for other in main)]
    widest = max(main + pooled, key=lambda ranking: ranking.families, default=None)
    points = {place.title: (place.seconds, place.rank) for place in widest.places if place.seconds} if widest else {}
    files = {_PLOT: _draw(points)} if plots and points else {}
    page = templates().get_template("front.html")
    text = page.render(
        navigation=navigation,
        boards=[board for board in boards if not board.is_study],
        studies=[board for board in boards if board.is_study],
        metric=metric,
        rankings=main + pooled,
        groups=_groups(settings),
        plot=files and _PLOT,
        plotted=widest,
        least_families=LEAST_FAMILIES,
        gap_caption=next((captions.gap_sentence(setting.table) for setting in settings if setting.gap), ""),
        has_ours=any(row.ours for setting in settings for row in setting.rows.values()),
    )
    return files | {"index.html": text.encode()}


def _settings(board: Listing, metric: Metric) -> list[Setting]:
    """Return each data set, noise and budget of verdicts once, from the largest table that has it.

    Selection on the test set never counts. Nor does a table of a few methods, which would leave the rest unranked.
    """
    fair = [table for table in board.tables if table.protocol.selection != "test" and table.rows]
    settings: dict[tuple[int, str, str], Setting] = {}
    for verdicts, tables in sorted(grouped(fair, lambda table: table.protocol.verdicts).items()):
        tables.sort(key=lambda table: -len(table.runs))
        for table in (table for table in tables if 2 * len(table.rows) > len(tables[0].rows)):
            address = f"{board.address}#table={1 + board.tables.index(table)}"
            for dataset in datasets_of(table):
                for column in dataset.columns:
                    setting = Setting(board.title, address, table, column, dataset, metric)
                    settings.setdefault((verdicts, column.dataset, column.noise), setting)
    return list(settings.values())


def _rankings(title: str, settings: Sequence[Setting]) -> list[Ranking]:
    """Real and injected noise never share a ranking, and nor do two budgets of verdicts."""
    rankings = []
    for (noise, verdicts), members in grouped(settings, _evidence).items():
        words = [
            title,
            noise * (noise not in title.lower()),
            captions.verdict_budget(members[0].table) * bool(verdicts),
        ]
        rankings.append(rank_methods(", ".join(filter(None, words)), members))
    return [ranking for ranking in rankings if ranking.every_place or ranking.flattered]


def _evidence(setting: Setting) -> tuple[str, int]:
    noise = {"given": "real noise", "none": "no noise"}.get(setting.column.noise, "injected noise")
    return noise, setting.table.protocol.verdicts


def _groups(settings: Sequence[Setting]) -> dict[str, list[Ranking]]:
    """Return a ranking for each kind of data that a reader may recognise."""
    kinds: dict[str, Callable[[Setting], str]] = {"By domain": _domain, "By kind of noise": _noise, "By size": _size}
    groups = {}
    for heading, kind in kinds.items():
        ordered = sorted(settings, key=lambda setting: setting.dataset.rows) if kind is _size else settings
        titled = [(title, members) for title, members in grouped(ordered, kind).items() if title]
        groups[heading] = [ranking for title, members in titled for ranking in _rankings(title, members)]
    return {heading: rankings for heading, rankings in groups.items() if rankings}


def _domain(setting: Setting) -> str:
    return setting.dataset.source.domain.capitalize()


def _noise(setting: Setting) -> str:
    kind = split_noise(setting.column.noise)[0]
    return {"given": "Real noise", "none": "No noise"}.get(kind, f"Injected noise of the kind “{kind}”")


def _size(setting: Setting) -> str:
    return next((name for limit, name in _SIZES.items() if setting.dataset.rows < limit), "10,000 rows or more")


def _draw(points: dict[str, tuple[float, float]]) -> bytes:
    from pmlbench.report.plots import results, style  # matplotlib takes a second to import

    with style.styled():
        return style.to_bytes(results.rank_against_time(points), "svg")

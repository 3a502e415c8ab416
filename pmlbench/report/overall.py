"""Rankings over settings from several boards, with intervals. Each data set counts once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import geometric_mean
from urllib.parse import urlencode

import numpy as np

from pmlbench.report import captions, statistics
from pmlbench.report.board import Column, Row, Table, grouped
from pmlbench.report.datasets import DatasetFacts
from pmlbench.report.intervals import mean_rank_intervals
from pmlbench.report.metrics import SECONDS, Metric, as_shown
from pmlbench.report.standings import Summary, complete_mean, gaps, ranks_of, share_of_gap, summarise
from pmlbench.text import counted

_LEAST_SECONDS = 0.001  # records keep no shorter time


@dataclass(frozen=True, eq=False)
class Setting:
    """One column of one board."""

    board: str  # its title
    address: str  # of its page
    table: Table
    column: Column
    dataset: DatasetFacts
    metric: Metric

    @cached_property
    def rows(self) -> dict[str, Row]:
        return {row.label: row for row in self.table.rows if row.ranked}

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        """Those that earn a rank, by label."""
        metric = as_shown(self.table, self.metric)
        every = {label: summarise(row, self.column, metric) for label, row in self.rows.items()}
        return {label: summary for label, summary in every.items() if summary and summary.complete}

    @cached_property
    def gap(self) -> tuple[float, float] | None:
        return gaps(self.table.only([self.column]), as_shown(self.table, self.metric)).get(self.column)


@dataclass(frozen=True, kw_only=True)
class Place:
    label: str
    title: str
    address: str  # of its card
    rank: float
    interval: tuple[float, float] | None
    mean: float
    gap_closed: float | None
    seconds: float | None


@dataclass(frozen=True)
class Ranking:
    title: str
    settings: Sequence[Setting]
    places: list[Place]  # the best first
    unranked: list[str]

    @property
    def extent(self) -> str:
        datasets = {setting.dataset.name for setting in self.settings}
        return f"{counted(len(self.settings), 'setting')} of {counted(len(datasets), 'data set')}"

    @property
    def boards(self) -> list[str]:
        return list(dict.fromkeys(setting.board for setting in self.settings))

    @property
    def has_gap(self) -> bool:
        return any(place.gap_closed is not None for place in self.places)

    @property
    def gap_caption(self) -> str:
        return next((captions.gap_sentence(setting.table) for setting in self.settings if setting.gap), "")

    @property
    def settings_with_gap(self) -> int:
        return sum(setting.gap is not None for setting in self.settings)

    def percent(self, rank: float) -> int:
        """Return a rank's position between the first place and the last."""
        return round(100 * (rank - 1) / max(len(self.places) - 1, 1))


def rank_methods(title: str, settings: Sequence[Setting]) -> Ranking:
    """Rank the methods that have a complete result in every one of the settings."""
    every = sorted({label for setting in settings for label in setting.rows})
    labels = [label for label in every if all(label in setting.summaries for setting in settings)]
    if not labels:
        return Ranking(title, settings, [], every)
    datasets = list(grouped(settings, lambda setting: setting.dataset.name).values())
    means = [np.array([[one.summaries[label].mean for one in group] for label in labels]) for group in datasets]
    ranks = np.stack([ranks_of(values, settings[0].metric).mean(axis=1) for values in means], axis=1)  # [methods, sets]
    figures = np.mean([values.mean(axis=1) for values in means], axis=0)
    intervals = mean_rank_intervals(ranks).tolist() if len(datasets) > 1 else _possible_ranks(settings, labels)
    places = [
        Place(
            label=label,
            title=settings[0].rows[label].title,
            address=f"{settings[0].address}&{urlencode({'method': label})}",
            rank=float(rank),
            interval=(ends[0], ends[1]) if ends else None,
            mean=float(figure),
            gap_closed=_gap_closed(settings, label),
            seconds=_seconds(settings, label),
        )
        for label, rank, figure, ends in zip(labels, ranks.mean(axis=1), figures, intervals, strict=True)
    ]
    places.sort(key=lambda place: round(place.rank, 8))
    return Ranking(title, settings, places, [label for label in every if label not in labels])


def _possible_ranks(settings: Sequence[Setting], labels: list[str]) -> list[list[float]]:
    """Return the best and the worst mean rank that one data set's seeds leave open, or no ends if seeds are few."""
    if any(len(setting.column.seeds) < statistics.LEAST_SEEDS for setting in settings):
        return [[] for _ in labels]
    ends = []
    for setting in settings:
        rows, metric = [setting.rows[label] for label in labels], as_shown(setting.table, setting.metric)
        ends.append([statistics.possible_ranks(setting.table, row, rows, setting.column, metric) for row in rows])
    return np.mean(ends, axis=0).tolist()


def _gap_closed(settings: Sequence[Setting], label: str) -> float | None:
    triples = [(setting.summaries[label].mean, *setting.gap) for setting in settings if setting.gap]
    return share_of_gap(triples, settings[0].metric)


def _seconds(settings: Sequence[Setting], label: str) -> float | None:
    times = [complete_mean(setting.rows[label], setting.column, SECONDS) for setting in settings]
    return None if None in times else geometric_mean(max(time or 0, _LEAST_SECONDS) for time in times)

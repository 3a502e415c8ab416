"""Rankings over settings from several boards, with intervals. Each family of data sets counts once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import urlencode

import numpy as np

from pmlbench.arrays import Floats
from pmlbench.report import captions, statistics
from pmlbench.report.board import Column, Row, Table
from pmlbench.report.datasets import DatasetFacts
from pmlbench.report.intervals import mean_interval, mean_rank_intervals
from pmlbench.report.metrics import SECONDS, Metric, as_shown
from pmlbench.report.standings import (
    blocks,
    complete_mean,
    contenders,
    floor_and_ceiling,
    gaps,
    ranks_of,
    share_of_gap,
    typical_seconds,
)
from pmlbench.text import counted

LEAST_FAMILIES = 3  # for a difference's interval; with fewer, its coverage is not known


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
    def means(self) -> dict[str, float]:
        """Those that earn a rank, by label."""
        return {row.label: mean for row, mean in contenders(self.table, self.column, self.shown).items()}

    @cached_property
    def shown(self) -> Metric:
        return as_shown(self.table, self.metric)

    @cached_property
    def floor(self) -> str | None:
        ends = floor_and_ceiling(self.table)
        return ends[0].label if ends and ends[0].label in self.means else None

    @cached_property
    def gap(self) -> tuple[float, float] | None:
        return gaps(self.table.only([self.column]), self.shown).get(self.column)


@dataclass(frozen=True, kw_only=True)
class Place:
    label: str
    title: str
    address: str  # of its card
    rank: float
    interval: tuple[float, float] | None
    mean: float
    lead: float | None  # its mean minus the floor's
    lead_interval: tuple[float, float] | None
    gap_closed: float | None
    seconds: float | None


@dataclass(frozen=True)
class Ranking:
    title: str
    settings: Sequence[Setting]
    places: list[Place]  # the best first
    # Each method that was developed on some of the families, with the settings of the others, and its place there.
    apart: list[tuple[Place, "Ranking"]]
    flattered: list[str]  # the titles of those that were developed on all
    unranked: list[str]

    @property
    def families(self) -> int:
        return len({setting.column.family for setting in self.settings})

    @property
    def extent(self) -> str:
        datasets = len({setting.dataset.name for setting in self.settings})
        families = f" in {self.families} {'families' if self.families > 1 else 'family'}" * (self.families < datasets)
        return f"{counted(len(self.settings), 'setting')} of {counted(datasets, 'data set')}{families}"

    @property
    def floor(self) -> str | None:
        return _floor(self.settings)

    @property
    def every_place(self) -> list[Place]:
        return [*self.places, *(place for place, _ in self.apart)]

    @property
    def has_gap(self) -> bool:
        return any(place.gap_closed is not None for place in self.every_place)

    @property
    def finding(self) -> str:
        """Say what the ranking shows beyond its own data sets."""
        if self.families < LEAST_FAMILIES:
            return "Too few independent data sets to show a general lead."
        if not self.floor:
            return ""
        sign = 1 if self.settings[0].metric.higher_is_better else -1
        tested = [(place.title, place.lead_interval) for place in self.every_place if place.lead_interval]
        ahead = [title for title, ends in tested if min(sign * end for end in ends) > 0]
        if not ahead:
            return f"No method is clearly ahead of {self.floor}."
        return f"Clearly ahead of {self.floor}: {', '.join(ahead)}."

    @property
    def caption(self) -> str:
        tables = [setting.table.only([setting.column]) for setting in self.settings]
        outside = {name: share for table in tables for name, share in captions.truth_outside(table).items()}
        with_gap, rows = sum(one.gap is not None for one in self.settings), _rows(self.settings)
        sentences = [
            f"Over {self.extent}, with {captions.verdict_budget(tables[0])}.",
            captions.family_sentence(replace(tables[0], columns=[setting.column for setting in self.settings])),
            captions.truth_outside_sentence(outside),
            f"Gap closed counts only the settings that have a run on clean labels: {with_gap} of {len(tables)}."
            * (self.has_gap and with_gap < len(tables)),
            captions.machines_sentence(rows),
            f"Not ranked, since they were developed on this data or its family: {', '.join(self.flattered)}."
            * bool(self.flattered),
            f"Not ranked, since they lack a result in some setting: {', '.join(self.unranked)}." * bool(self.unranked),
        ]
        return " ".join(filter(None, sentences))

    def percent(self, rank: float) -> int:
        """Return a rank's position between the first place and the last."""
        return round(100 * (rank - 1) / max(len(self.places) - 1, 1))


def rank_methods(title: str, settings: Sequence[Setting]) -> Ranking:
    """Rank the methods that have a complete result in every setting, and that have met none of the families.

    A method that has met some is ranked beside them on the other families alone.
    """
    rows = _rows(settings)
    titles, new_to = {row.label: row.title for row in rows}, {row.label: list(settings) for row in rows}
    for row in rows:
        new_to[row.label] = [one for one in new_to[row.label] if one.column.family not in row.families_met]
    complete = sorted(label for label, new in new_to.items() if new and all(label in one.means for one in new))
    field, apart = [label for label in complete if len(new_to[label]) == len(settings)], []
    for label in (label for label in complete if label not in field):
        beside = Ranking(title, new_to[label], _places(new_to[label], [*field, label]), [], [], [])
        apart.append((next(place for place in beside.places if place.label == label), beside))
    flattered = sorted(titles[label] for label, new in new_to.items() if not new)
    unranked = sorted(titles[label] for label, new in new_to.items() if new and label not in complete)
    return Ranking(title, settings, _places(settings, field), apart, flattered, unranked)


def _rows(settings: Sequence[Setting]) -> list[Row]:
    return [*dict.fromkeys(row for setting in settings for row in setting.rows.values())]


def _floor(settings: Sequence[Setting]) -> str | None:
    floors = {setting.floor for setting in settings}
    return floors.pop() if len(floors) == 1 else None


def _places(settings: Sequence[Setting], labels: list[str]) -> list[Place]:
    if not labels:
        return []
    weights, floor = blocks([setting.column for setting in settings]), _floor(settings)  # [settings, families]
    means = np.array([[setting.means[label] for setting in settings] for label in labels])
    ranks = ranks_of(means, settings[0].metric) @ weights  # [methods, families]
    intervals = (
        mean_rank_intervals(ranks).tolist() if ranks.shape[1] > 1 else _possible_ranks(settings, labels, weights)
    )
    leads = (means - [setting.means[floor] for setting in settings]) @ weights if floor else None
    shares, places = _gaps_closed(settings, means), []
    for index, (label, ends) in enumerate(zip(labels, intervals, strict=True)):
        lead = None if leads is None or label == floor else leads[index]
        times = [complete_mean(setting.rows[label], setting.column, SECONDS) for setting in settings]
        place = Place(
            label=label,
            title=settings[0].rows[label].title,
            address=f"{settings[0].address}&{urlencode({'method': label})}",
            rank=float(ranks[index].mean()),
            interval=(ends[0], ends[1]) if ends else None,
            mean=float((means[index] @ weights).mean()),
            lead=None if lead is None else float(lead.mean()),
            lead_interval=None if lead is None or len(lead) < LEAST_FAMILIES else mean_interval(lead),
            gap_closed=None if shares is None else float(shares[index]),
            seconds=None if None in times else typical_seconds([time or 0 for time in times], weights.mean(axis=1)),
        )
        places.append(place)
    return sorted(places, key=lambda place: round(place.rank, 8))


def _possible_ranks(settings: Sequence[Setting], labels: list[str], weights: Floats) -> list[list[float]]:
    """Return the best and the worst mean rank that one family's seeds leave open, or no ends if seeds are few."""
    if any(len(setting.column.seeds) < statistics.LEAST_SEEDS for setting in settings):
        return [[] for _ in labels]
    ends = [
        statistics.possible_ranks(one.table, [one.rows[label] for label in labels], one.column, one.shown)
        for one in settings
    ]
    return np.average(ends, axis=0, weights=weights[:, 0]).tolist()


def _gaps_closed(settings: Sequence[Setting], means: Floats) -> Floats | None:
    if not (known := [index for index, setting in enumerate(settings) if setting.gap]):
        return None
    weights = blocks([settings[index].column for index in known]).mean(axis=1)
    return share_of_gap(
        means[:, known], np.array([settings[index].gap for index in known]), weights, settings[0].metric
    )

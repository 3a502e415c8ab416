"""Which differences are more than noise. With too little data, each test says so in place of a p-value.

The tests over settings follow Demšar, "Statistical Comparisons of Classifiers over Multiple Data Sets", JMLR 7, 2006.
A board's page repeats some of them for the settings that it shows, in `templates/statistics.js`.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from scipy import special, stats

from pmlbench.arrays import Floats
from pmlbench.report.board import Column, Row, Table
from pmlbench.report.metrics import Metric
from pmlbench.report.standings import TIE, complete_means, ranks_of, rising_ranks, summarise

LEVEL = 0.05
LEAST_SEEDS = 3
LEAST_METHODS, LEAST_SETTINGS = 3, 6  # for the χ² approximation of Friedman's statistic


@dataclass(frozen=True)
class Paired:
    verdict: Literal["win", "tie", "loss", "too few seeds"]
    p_value: float | None = None


def fold_overlap(folds: int | None) -> float:
    """Return Nadeau and Bengio's term for folds that share training rows: a fold's test rows for each training row.

    Seeds of an official split all have the same rows, so a test over them speaks of that split alone, and needs none.
    """
    return 1 / (folds - 1) if folds else 0


def overlap_in(table: Table, column: Column) -> float:
    return 0 if table.plain_t_test else fold_overlap(column.folds)


def standard_error(differences: Floats, overlap: float = 0) -> float:
    """Return the standard error of the mean of differences that are paired by seed."""
    return float(differences.std(ddof=1)) * math.sqrt(1 / len(differences) + overlap)


def paired_test(
    ours: dict[int, float], theirs: dict[int, float], higher_is_better: bool = True, overlap: float = 0
) -> Paired:
    """A two-sided paired t-test over the seeds that both have."""
    differences = np.array([ours[seed] - theirs[seed] for seed in ours if seed in theirs])
    if (count := len(differences)) < LEAST_SEEDS:
        return Paired("too few seeds")
    if np.ptp(differences) < 1e-9:  # the t statistic has no value
        p_value = float(abs(differences[0]) < 1e-9)
    else:
        t = differences.mean() / standard_error(differences, overlap)
        p_value = float(2 * special.stdtr(count - 1, -abs(t)))
    if p_value >= LEVEL:
        return Paired("tie", p_value)
    return Paired("win" if (differences.mean() > 0) == higher_is_better else "loss", p_value)


def cell_test(table: Table, ours: Row, theirs: Row, column: Column, metric: Metric) -> Paired | None:
    """Return None where either row has no figure."""
    first, second = summarise(ours, column, metric), summarise(theirs, column, metric)
    if not (first and second):
        return None
    return paired_test(first.by_seed, second.by_seed, metric.higher_is_better, overlap_in(table, column))


def verdicts(table: Table, ours: Row, theirs: Row, metric: Metric) -> Counter[str]:
    tests = (cell_test(table, ours, theirs, column, metric) for column in table.columns)
    return Counter(test.verdict for test in tests if test)


def tally(counts: Counter[str]) -> str:
    return f"{counts['win']}/{counts['tie']}/{counts['loss']}"


def win_tie_loss(counts: Counter[str]) -> str:
    if (few := counts["too few seeds"]) == counts.total():
        return "too few seeds" if few else "n/a"
    return tally(counts) + (f", and too few seeds in {few}" if few else "")


def signed_rank_test(differences: Sequence[float]) -> float:
    """Return the exact two-sided p-value of Wilcoxon's test. Zeros are dropped, and equal sizes share a rank.

    With ties, scipy's test is approximate or slow.
    """
    values = np.array([value for value in differences if abs(value) > TIE])
    ranks = (2 * rising_ranks(abs(values))).astype(int)  # doubled, so that shared ranks are whole
    chances = np.zeros(1 + ranks.sum())  # of each sum of ranks, if signs are drawn at random
    chances[0] = 1
    for rank in ranks:
        chances = (chances + np.roll(chances, rank)) / 2
    smaller = min(ranks[values > 0].sum(), ranks[values < 0].sum())
    return min(1.0, 2 * float(chances[: smaller + 1].sum()))


def holm(p_values: Sequence[float]) -> list[float]:
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(p_values), 0, -1))
    return adjusted.clip(max=1).tolist()


def possible_ranks(table: Table, ours: Row, rows: Sequence[Row], column: Column, metric: Metric) -> tuple[int, int]:
    """Return the best and the worst rank among `rows` that paired tests with Holm's correction do not rule out."""
    tests = [test for row in rows if row is not ours and (test := cell_test(table, ours, row, column, metric))]
    p_values = holm([1 if test.p_value is None else test.p_value for test in tests])
    found = Counter(test.verdict for test, p_value in zip(tests, p_values, strict=True) if p_value < LEVEL)
    return 1 + found["loss"], len(rows) - found["win"]


def least_settings_for_holm(rivals: int) -> int:
    """With n settings, the smallest corrected p-value is rivals × 2 / 2ⁿ."""
    return 1 + math.floor(math.log2(2 * rivals / LEVEL))


def against_rivals(table: Table, ours: Row, metric: Metric) -> dict[Row, float] | str:
    """Return Wilcoxon's p-value over the settings for each complete rival, corrected for those rivals alone."""
    means = complete_means(table, metric)
    rivals = [row for row in means if row is not ours]
    if ours not in means or not rivals:
        return "Wilcoxon's test needs results in every setting."
    if len(table.columns) < (needed := least_settings_for_holm(len(rivals))):
        return f"With this many rivals, Wilcoxon's test needs {needed} settings to find any difference."
    p_values = [signed_rank_test(np.subtract(means[ours], means[row]).tolist()) for row in rivals]
    return dict(zip(rivals, holm(p_values), strict=True))


@dataclass(frozen=True, eq=False)
class Friedman:
    """Friedman's test of k methods over N settings, and the critical differences of their mean ranks."""

    ranks: dict[Row, float]
    settings: int
    p_value: float  # by χ², corrected for ties

    @property
    def chi_square(self) -> float:
        k = len(self.ranks)
        return 12 * self.settings / (k * (k + 1)) * sum((rank - (k + 1) / 2) ** 2 for rank in self.ranks.values())

    @property
    def f_statistic(self) -> float:
        """Iman and Davenport's F_F. It is infinite if every setting gives the same order."""
        rest = self.settings * (len(self.ranks) - 1) - self.chi_square
        return (self.settings - 1) * self.chi_square / rest if rest > 1e-9 else math.inf

    @property
    def critical_f(self) -> float:
        freedom = len(self.ranks) - 1
        return float(stats.f.isf(LEVEL, freedom, freedom * (self.settings - 1)))

    @property
    def nemenyi(self) -> float:
        """For comparing all methods with each other."""
        return _studentised_range(len(self.ranks)) / math.sqrt(2) * self._standard_error

    @property
    def bonferroni_dunn(self) -> float:
        """For comparing one method with all others."""
        return float(stats.norm.isf(LEVEL / 2 / (len(self.ranks) - 1))) * self._standard_error

    @property
    def _standard_error(self) -> float:
        return math.sqrt(len(self.ranks) * (len(self.ranks) + 1) / (6 * self.settings))


@cache
def _studentised_range(methods: int) -> float:
    return float(stats.studentized_range.ppf(1 - LEVEL, methods, np.inf))


def friedman(table: Table, metric: Metric) -> Friedman | str:
    means = complete_means(table, metric)
    if len(means) < LEAST_METHODS or len(table.columns) < LEAST_SETTINGS:
        return (
            f"Friedman's test needs {LEAST_METHODS} methods with results in each of {LEAST_SETTINGS} or more settings; "
            f"this table has {len(means)} in {len(table.columns)}."
        )
    ranks = ranks_of(np.array(list(means.values())), metric)
    if not np.ptp(ranks, axis=0).any():
        return "All methods have the same results, so there is nothing for Friedman's test to find."
    mean_ranks = dict(zip(means, ranks.mean(axis=1).tolist(), strict=True))
    return Friedman(mean_ranks, len(table.columns), float(stats.friedmanchisquare(*ranks).pvalue))

"""Which differences are more than noise. With too little data, each test says so in place of a p-value.

The tests over settings follow Demšar, "Statistical Comparisons of Classifiers over Multiple Data Sets", JMLR 7, 2006.
They need independent data sets, so they count each of a table's `blocks` once.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from pmlbench.arrays import Floats
from pmlbench.report.board import Column, Row, Table
from pmlbench.report.metrics import Metric
from pmlbench.report.standings import TIE, blocks, complete_means, mean_ranks, ranks_of, rising_ranks, summarise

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


def standard_error(differences: Floats, overlap: float = 0) -> Floats:
    """Return the standard error of the mean of differences [..., seeds], where NaN stands for a missing seed."""
    counts = (~np.isnan(differences)).sum(axis=-1)
    squares = np.nansum((differences - _mean(differences)[..., None]) ** 2, axis=-1)
    return np.sqrt(squares / np.maximum(counts - 1, 1) * (1 / np.maximum(counts, 1) + overlap))


def _mean(values: Floats) -> Floats:
    """As `np.nanmean` along the last axis, which would warn where there is no value."""
    return np.nansum(values, axis=-1) / np.maximum((~np.isnan(values)).sum(axis=-1), 1)


def t_tests(gains: Floats, overlap: float) -> tuple[NDArray[Any], Floats]:
    """Return the outcomes and p-values of two-sided t-tests of paired gains [..., seeds]. NaN is a missing seed."""
    counts, means = (~np.isnan(gains)).sum(axis=-1), _mean(gains)
    t = np.where(abs(means) < 1e-9, 0, abs(means) / np.maximum(standard_error(gains, overlap), 1e-12))
    p_values = np.where(counts < LEAST_SEEDS, np.nan, 2 * special.stdtr(counts - 1, -t))
    cases = {"too few seeds": counts < LEAST_SEEDS, "tie": p_values >= LEVEL, "win": means > 0}
    return np.select(list(cases.values()), list(cases), "loss"), p_values


def paired_test(
    ours: dict[int, float], theirs: dict[int, float], higher_is_better: bool = True, overlap: float = 0
) -> Paired:
    """A two-sided paired t-test over the seeds that both have."""
    differences = np.array([ours[seed] - theirs[seed] for seed in ours if seed in theirs])
    outcome, p_value = t_tests(differences if higher_is_better else -differences, overlap)
    return Paired(outcome.item(), None if np.isnan(p_value) else float(p_value))


def column_tests(
    table: Table, ours: Sequence[Row], theirs: Sequence[Row], column: Column, metric: Metric
) -> tuple[NDArray[Any], Floats]:
    """Return `cell_test` for all pairs at once, as outcomes and p-values [ours, theirs]. No test is no outcome."""

    def by_seed(row: Row) -> list[float]:
        values = summary.by_seed if (summary := summarise(row, column, metric)) else {}
        return [values.get(seed, np.nan) for seed in column.seeds]

    def outdated(rows: Sequence[Row]) -> Floats:
        """NaN stands for no figure, and equals nothing."""
        return np.array([one.outdated if (one := summarise(row, column, metric)) else np.nan for row in rows])

    first, second = np.array([*map(by_seed, ours)])[:, None], np.array([*map(by_seed, theirs)])
    gains = first - second if metric.higher_is_better else second - first  # [ours, theirs, seeds]
    outcomes, p_values = t_tests(gains, overlap_in(table, column))
    return np.where(outdated(ours)[:, None] == outdated(theirs), outcomes, ""), p_values


def cell_test(table: Table, ours: Row, theirs: Row, column: Column, metric: Metric) -> Paired | None:
    """Return None where either row has no figure, or the two figures have different calibrations."""
    first, second = summarise(ours, column, metric), summarise(theirs, column, metric)
    if not (first and second) or first.outdated != second.outdated:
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


def signed_rank_tests(differences: Floats) -> list[float]:
    """Return the exact two-sided p-value of Wilcoxon's test for each row of differences [tests, blocks].

    Zeros are dropped, and equal sizes share a rank. With ties, scipy's test is approximate or slow.
    """
    is_zero = abs(differences) <= TIE
    ranks = rising_ranks(np.where(is_zero, -1, abs(differences)).T).T - is_zero.sum(axis=1, keepdims=True)
    doubled = np.where(is_zero, 0, 2 * ranks).astype(int)  # so that shared ranks are whole
    sums = np.minimum(*((doubled * side).sum(axis=1) for side in (differences > 0, differences < 0)))
    tests = zip(np.sort(doubled, axis=1).tolist(), sums.tolist(), strict=True)
    return [min(1.0, 2 * float(_chances_up_to(tuple(ordered))[smaller])) for ordered, smaller in tests]


@lru_cache(maxsize=1024)
def _chances_up_to(ranks: tuple[int, ...]) -> Floats:
    """Return the chance that the positive ranks sum to at most 0, 1, 2 and so on, if signs are drawn at random."""
    chances = np.zeros(1 + sum(ranks) // 2)
    chances[0] = 1
    for rank in filter(None, ranks):
        chances[rank:] += chances[:-rank]
        chances /= 2
    return chances.cumsum()


def holm(p_values: Sequence[float]) -> list[float]:
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(p_values), 0, -1))
    return adjusted.clip(max=1).tolist()


def possible_ranks(table: Table, rows: Sequence[Row], column: Column, metric: Metric) -> list[tuple[int, int]]:
    """Return each row's best and worst rank that paired tests with Holm's correction do not rule out."""
    ends = []
    for place, (outcomes, p_values) in enumerate(zip(*column_tests(table, rows, rows, column, metric), strict=True)):
        corrected = np.array(holm(np.nan_to_num(np.delete(p_values, place), nan=1).tolist()))
        found = Counter(np.delete(outcomes, place)[corrected < LEVEL].tolist())
        ends.append((1 + found["loss"], len(rows) - found["win"]))
    return ends


def block_name(table: Table) -> str:
    """Name the things that the tests over a table's settings count."""
    if table.noises_apart:
        return "settings"
    datasets = {column.dataset for column in table.columns}
    return "data sets" if len(datasets) == len({column.family for column in table.columns}) else "families of data sets"


def least_settings_for_holm(rivals: int) -> int:
    """With n settings, the smallest corrected p-value is rivals × 2 / 2ⁿ."""
    return 1 + math.floor(math.log2(2 * rivals / LEVEL))


def wilcoxon_tests(table: Table, tested: Sequence[Row], metric: Metric) -> dict[Row, dict[Row, float]] | str:
    """Return each tested row's p-value over the blocks against each complete rival, corrected for those alone."""
    means, weights = complete_means(table, metric), blocks(table.columns, table.noises_apart)
    if len(means) < 2 or not means.keys() >= set(tested):
        return "Wilcoxon's test needs results in every setting."
    if weights.shape[1] < (needed := least_settings_for_holm(len(means) - 1)):
        return f"With this many rivals, Wilcoxon's test needs {needed} {block_name(table)} to find any difference."
    p_values = {}
    for ours in tested:
        rivals = [row for row in means if row is not ours]
        differences = (np.array(means[ours]) - [means[row] for row in rivals]) @ weights
        p_values[ours] = dict(zip(rivals, holm(signed_rank_tests(differences)), strict=True))
    return p_values


def against_rivals(table: Table, ours: Row, metric: Metric) -> dict[Row, float] | str:
    p_values = wilcoxon_tests(table, [ours], metric)
    return p_values if isinstance(p_values, str) else p_values[ours]


@dataclass(frozen=True, eq=False)
class Friedman:
    """Friedman's test of k methods over N blocks, and the critical differences of their mean ranks."""

    ranks: dict[Row, float]
    settings: int  # N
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
    """A block's ranks are the means over its settings, so the test's mean ranks are the table's.

    Such means vary less than whole ranks. The p-value allows for that as it does for ties, and F_F and the critical
    differences then err on the safe side.
    """
    means, weights = complete_means(table, metric), blocks(table.columns, table.noises_apart)
    methods, count = len(means), weights.shape[1]
    if methods < LEAST_METHODS or count < LEAST_SETTINGS:
        return (
            f"Friedman's test needs {LEAST_METHODS} methods with results in each of {LEAST_SETTINGS} or more "
            f"{block_name(table)}; this table has {methods} in {count}."
        )
    centred = ranks_of(np.array(list(means.values())), metric) @ weights - (methods + 1) / 2  # [methods, blocks]
    if abs(centred).max() < 1e-9:
        return "All methods have the same ranks, so there is nothing for Friedman's test to find."
    chi_square = (methods - 1) * (centred.sum(axis=1) ** 2).sum() / (centred**2).sum()
    return Friedman(mean_ranks(table, metric), count, float(special.chdtrc(methods - 1, chi_square)))

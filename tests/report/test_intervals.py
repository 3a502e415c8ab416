"""How often the 95% intervals over data sets hold the truth, in seeded simulations."""

import numpy as np
import pytest
from scipy import stats

from pmlbench.report import intervals

LEAST_COVERAGE = 0.93


def population(talents, noise, draws):
    """Return the ranks [data sets, methods] of so many sets that their means stand for the truth."""
    return stats.rankdata(talents + getattr(draws, noise)(size=(5000, len(talents))), axis=1)


@pytest.mark.parametrize("sets", [3, 6, 8, 20])
@pytest.mark.parametrize("noise", ["normal", "lognormal"])
@pytest.mark.parametrize(("methods", "step"), [(2, 1.5), (5, 1), (26, 0.1)])
def test_a_mean_ranks_interval_covers_it(sets, noise, methods, step):
    draws = np.random.default_rng(0)
    ranks = population(step * np.arange(methods), noise, draws)

    low, high = np.transpose([intervals.mean_rank_intervals(draws.choice(ranks, sets).T) for _ in range(500)])

    truth = ranks.mean(axis=0)[:, None]
    assert ((low <= truth) & (truth <= high)).mean() >= LEAST_COVERAGE
    assert sets < 6 or (high - low).mean() < 0.7 * (methods - 1)


def test_a_method_that_is_first_or_last_gets_wilsons_interval():
    first = np.array([1] * 15 + [2] * 5)
    level = 1 - 2 * stats.norm.sf(stats.t.ppf(0.975, 19.5))

    ends = intervals.mean_rank_intervals(np.stack([first, 3 - first]))[0]

    assert ends - 1 == pytest.approx(stats.binomtest(5, 20).proportion_ci(level, "wilson"))


@pytest.mark.parametrize(
    ("distribution", "sets"),
    [(stats.norm(), 3), (stats.norm(), 6), (stats.gamma(4), 3), (stats.expon(), 8), (stats.gumbel_l(), 20)],
)
def test_a_mean_differences_interval_covers_it(distribution, sets):
    samples = distribution.rvs((2000, sets), random_state=0)

    low, high = np.transpose([*map(intervals.mean_interval, samples)])

    assert LEAST_COVERAGE <= ((low <= distribution.mean()) & (distribution.mean() <= high)).mean() < 0.98


def test_differences_without_skew_get_the_t_interval():
    differences = np.array([-1.0, 0, 1, 3, 4, 5])

    expected = stats.ttest_1samp(differences, 0).confidence_interval()

    assert intervals.mean_interval(differences) == pytest.approx(expected, abs=1e-3)
    assert intervals.mean_interval(np.ones(6)) == (1, 1)


@pytest.mark.parametrize(
    ("sets", "likeness", "noise", "paired"),
    [(6, 0.9, "exponential", False), (7, 0, "normal", False), (8, 0.6, "normal", True)],
)
def test_a_correlations_interval_covers_it(monkeypatch, sets, likeness, noise, paired):
    monkeypatch.setattr(intervals, "_RESAMPLES", 100)
    draws = np.random.default_rng(0)
    talents = draws.multivariate_normal([0, 0], [[1, likeness], [likeness, 1]], 23).T
    # Paired boards meet the same noise.
    boards = [population(one, noise, np.random.default_rng(0) if paired else draws) for one in talents]
    truth = stats.spearmanr(*(ranks.mean(axis=0) for ranks in boards)).statistic
    samples = [[ranks[rows] for ranks in boards] for rows in draws.integers(5000, size=(200, sets))]

    values, low, high = np.transpose([intervals.rank_correlation(*sample, paired=paired) for sample in samples])

    assert ((low <= truth) & (truth <= high)).mean() >= LEAST_COVERAGE
    assert (high - low).mean() < 1
    assert values[0] == pytest.approx(stats.spearmanr(*(ranks.mean(axis=0) for ranks in samples[0])).statistic)

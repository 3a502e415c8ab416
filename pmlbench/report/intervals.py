"""95% intervals over data sets. There are few sets, so a percentile bootstrap or a plain t interval is too narrow."""

import math

import numpy as np
from scipy import stats

from pmlbench.arrays import Floats
from pmlbench.draws import uniforms
from pmlbench.report.statistics import LEVEL

# In data sets. From simulation: with none, sets that happen to agree on a rank would give an interval of no width.
_PRIOR_WEIGHT = 0.5
# In half-widths of the t interval. Hall's cube root can run far beyond this, for under a point of coverage.
_LONGEST_REACH = 2.5
_RESAMPLES = 1000
_TINY = 1e-12


def mean_rank_intervals(ranks: Floats) -> Floats:
    """Return each method's interval [methods, 2] for its mean rank, from the ranks [methods, data sets].

    It is Wilson's score interval for the position between the first place and the last, with an estimated dispersion.
    So it stays within the ranks, and reaches further towards the middle, where a leader's rare bad results lie.
    """
    methods, count = ranks.shape
    positions = (ranks - 1) / max(methods - 1, 1)
    means = positions.mean(axis=1)
    largest = means * (1 - means)  # the variance of a method that is only ever first or last
    freedom = count - 1 + _PRIOR_WEIGHT
    squares = count * positions.var(axis=1) + _PRIOR_WEIGHT * largest
    dispersions = np.minimum((squares + _TINY) / (freedom * largest + _TINY), 1)
    weights = _critical_t(freedom) ** 2 * dispersions / count
    centres, halves = means + weights / 2, np.sqrt(weights * largest + weights**2 / 4)
    ends = np.stack([centres - halves, centres + halves], axis=1) / (1 + weights[:, None])
    return 1 + (methods - 1) * ends.clip(0, 1)


def mean_interval(differences: Floats) -> tuple[float, float]:
    """Return the t interval of a mean, extended towards the longer tail by Hall's transformation for skewness."""
    count, mean, deviation = len(differences), differences.mean(), differences.std(ddof=1)
    skewness = (stats.skew(differences, bias=False) if deviation > _TINY else 0) or _TINY
    plain = np.array([1, -1]) * _critical_t(count - 1) / math.sqrt(count)  # in standard deviations
    transformed = 3 / skewness * (np.cbrt(1 + skewness * (plain - skewness / (6 * count))) - 1)
    ends = mean - deviation * np.concatenate([plain, transformed.clip(*_LONGEST_REACH * plain[::-1])])
    return float(ends.min()), float(ends.max())


def rank_correlation(first: Floats, second: Floats, *, paired: bool) -> tuple[float, float, float]:
    """Return Spearman's correlation of the mean ranks of two boards [data sets, methods], and its interval's ends.

    The interval is a t interval with the bootstrap's standard error. Means over few sets are noisy, which pulls their
    correlation towards zero, so it is extended away from zero by the agreement that resampling loses. On `paired`
    boards, which have the same data sets, shared noise can pull either way, so both ends are extended.
    """
    observed = [ranks.mean(axis=0) for ranks in (first, second)]
    resampled = [_resampled_means(first, "first"), _resampled_means(second, "first" if paired else "second")]
    count, value = min(len(first), len(second)), float(_spearman(*observed))
    half = _critical_t(count - 1) * math.sqrt(count / (count - 1)) * _spearman(*resampled).std()
    lost = 1 - math.prod(_spearman(*pair).mean() for pair in zip(observed, resampled, strict=True))
    low, high = value - half, value + half
    return value, max(low - lost * (paired or low < 0), -1), min(high + lost * (paired or high > 0), 1)


def _resampled_means(ranks: Floats, purpose: str) -> Floats:
    drawn = len(ranks) * uniforms((_RESAMPLES, len(ranks)), 0, f"correlation/{purpose}")
    return ranks[drawn.astype(np.intp)].mean(axis=1)  # [resamples, methods]


def _spearman(first: Floats, second: Floats) -> Floats:
    """Correlate along the last axis."""
    ranks = (stats.zscore(stats.rankdata(values, axis=-1), axis=-1) for values in (first, second))
    return np.mean(math.prod(ranks), axis=-1)


def _critical_t(freedom: float) -> float:
    return float(stats.t.isf(LEVEL / 2, freedom))

"""Shares with 95% intervals, from a simple random sample of whole rows. They assume no model of the data.

estimate.js repeats `share`, so that the page can show an estimate while the user works.
"""

from functools import partial
from math import nan, sqrt
from typing import Any, NamedTuple

import numpy as np

from pmlbench.arrays import Floats, Indices

Z = 1.96
# Folds teach each other's models, so cross-validation varies more than independent rows do (Bates, Hastie and
# Tibshirani, 2023). Without this factor on the variance, an interval of precision held in 88% of one set's samples.
_CROSS_VALIDATION = 1.5


class Estimate(NamedTuple):
    """A figure and its 95% interval. The figure is NaN if the sample says nothing about it."""

    value: float
    low: float
    high: float

    def as_percent(self) -> str:
        return "unknown" if np.isnan(self.value) else f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"

    def as_count(self) -> str:
        value = "an unknown number" if np.isnan(self.value) else f"{self.value:,.0f}"
        return value if self.low == self.high else f"{value} ({self.low:,.0f} to {self.high:,.0f})"


def share(hits: Any, misses: Any, blanks: Any, factor: float = 1.0) -> Estimate:
    """Estimate the share of hits among all items, from each sampled row's counts [m].

    `blanks` counts the items that were skipped. They may be the hard ones, so each end of the interval takes them at
    their worst. `factor` multiplies the variance: in a finite data set, it is the share of rows not in the sample.
    """
    hits, misses = np.asarray(hits, float), np.asarray(misses, float)
    sizes, answered = hits + misses + blanks, float(hits.sum() + misses.sum())
    value = float(hits.sum()) / answered if answered else nan
    return Estimate(value, _lower_end(hits, sizes, factor), 1 - _lower_end(misses, sizes, factor))


class Quality(NamedTuple):
    """Of a model's predictions on new rows, over all labels together."""

    precision: Estimate
    recall: Estimate
    f1: Estimate


def quality(predicted: Any, truth: Floats, groups: Indices) -> Quality:
    """Estimate it from random rows' cross-validated labels [m, C] and their `truth`: 1, 0, or NaN if skipped.

    New rows come from new groups, so the rows of one of the `groups` [m] are a single draw.
    """

    def counts(pairs: Any) -> Floats:
        return np.bincount(groups, pairs.sum(axis=1)).astype(float)

    true, false, blank = truth == 1, truth == 0, np.isnan(truth)
    right, wrong, missed = counts(predicted & true), counts(predicted & false), counts(~predicted & true)
    estimate = partial(share, factor=_CROSS_VALIDATION)
    overlap = estimate(right, wrong + missed, counts(blank))  # Jaccard's index J, and F1 is 2J / (1 + J)
    return Quality(
        precision=estimate(right, wrong, counts(predicted & blank)),
        recall=estimate(right, missed, counts(blank)),
        f1=Estimate(*(2 * part / (1 + part) for part in overlap)),
    )


def _lower_end(hits: Floats, sizes: Floats, factor: float) -> float:
    """Wilson's bound with a continuity correction, at the sample's effective size (Korn and Graubard, 1998).

    The items of a row are alike, so the effective size comes from the spread between rows. A sample with few misses
    shows too little spread, so that spread is taken as if one more row had been drawn, with no hit in it.
    """
    if not (found := float(hits.sum())):
        return 0.0
    total = float(sizes.sum())
    extra = float(sizes @ sizes) / total  # the size of a typical item's row
    padded = found / (total + extra)
    variance = (float(np.square(hits - padded * sizes).sum()) + (padded * extra) ** 2) / (total + extra) ** 2
    step = factor * variance / (padded * (1 - padded))  # 1 / the effective size
    centre, pull = max(found / total - step / 2, 0), Z**2 * step
    return max((centre + pull / 2 - sqrt(pull * (centre * (1 - centre) + pull / 4))) / (1 + pull), 0.0)

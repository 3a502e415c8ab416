"""Which unreviewed candidates the cleaned copy removes, and what that fixes and loses, by the random sample."""

from typing import Any

import numpy as np

from pmlbench.arrays import Floats, Indices
from pmlbench.auditing.estimates import Estimate
from pmlbench.auditing.sample import Sample

# With these, ridge regression gained from the copy on the real sets of development, or stayed level. At a bar of 0.5
# it lost on half of them.
_BARS = (0.3, 0.2, 0.1)  # tried in this order: a candidate with a lower belief is doubted
_MOST_TRUE = 1 / 3  # of the candidates that are removed, at the upper end of the interval
_MOST_OF_A_LABEL = 0.3  # of its true candidates, by the beliefs; or a label that is mostly false would lose them all


def supported_removal(sample: Sample, beliefs: Floats, folds: Indices) -> Any:
    """Return the candidates [n, C] that the sample shows to be mostly false. A NaN belief keeps its candidate."""
    if sample.size:
        spare = np.zeros(beliefs.shape, bool)
        for fold in np.unique(folds):  # each by itself, since the other folds' beliefs have seen its verdicts
            rows = folds == fold
            spare[rows] = _spare(np.where(sample.candidates[rows] == 1, beliefs[rows], np.nan))
        for bar in _BARS:
            doubted = spare & (beliefs < bar)
            false, true = removed_unreviewed(sample, doubted)
            if true.high < _MOST_TRUE * (true.high + false.low):
                return doubted
    return np.zeros(beliefs.shape, bool)


def _spare(beliefs: Floats) -> Any:
    """Return each label's least likely candidates [n, C], as many as it can spare. Other pairs have a NaN belief."""
    ascending = np.sort(beliefs, axis=0)
    lost = np.nancumsum(ascending, axis=0)
    first_kept = (lost > _MOST_OF_A_LABEL * lost[-1]).argmax(axis=0)
    return beliefs < ascending[first_kept, np.arange(beliefs.shape[1])]


def removed_unreviewed(sample: Sample, doubted: Any) -> tuple[Estimate, Estimate]:
    """Estimate how many of the `doubted` candidates [n, C] that have no verdict are false, and how many are true.

    The sample stands for all doubted ones, and those with a verdict are then taken off. So it does not matter how the
    user chose what else to review.
    """
    verdicts = sample.verdicts[doubted]
    unreviewed = int(np.isnan(verdicts).sum())
    if not unreviewed:
        return Estimate(0, 0, 0), Estimate(0, 0, 0)
    false = (np.array(sample.false_share(doubted)) * len(verdicts) - (verdicts == 0).sum()).clip(0, unreviewed)
    return Estimate(*false.tolist()), Estimate(*(unreviewed - false[[0, 2, 1]]).tolist())

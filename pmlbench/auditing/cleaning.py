"""Which unreviewed candidates the cleaned copy removes, and what that fixes and loses, by the random sample."""

from typing import Any

import numpy as np

from pmlbench.arrays import Floats
from pmlbench.auditing.estimates import Estimate
from pmlbench.auditing.sample import Sample

_BARS = (0.4, 0.3, 0.2, 0.1)
_MOST_LOST = 0.1


def supported_removal(sample: Sample, beliefs: Floats) -> Any:
    """Return the candidates [n, C] that the sample shows to be mostly false. A NaN belief keeps its candidate."""
    nothing = np.zeros(beliefs.shape, bool)
    if not sample.size:
        return nothing
    for bar in _BARS:
        doubted = (sample.candidates == 1) & (beliefs < bar)
        false, true = removed_unreviewed(sample, doubted)
        if true.high < false.low:
            return doubted
    return nothing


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

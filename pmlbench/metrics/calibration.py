"""Metrics of how well probabilities match the truth. Arguments are vectors, one entry a pair."""

from typing import NamedTuple

import numpy as np

from pmlbench.arrays import Binary, Floats, Indices

BINS = 20
_RELEASE_SMOOTHING = 1e-4  # from the PML-CD release


class Reliability(NamedTuple):
    """What fell into each of the equal-width bins."""

    pairs: Indices
    positives: Indices
    probability_sums: Floats


def reliability(labels: Binary, probabilities: Floats, summed: Floats | None = None) -> Reliability:
    """Bin the pairs by probability. The sums are of `summed`, if it is given."""
    bins = np.minimum((probabilities * BINS).astype(int), BINS - 1)  # probability 1 joins the last bin
    return Reliability(
        np.bincount(bins, minlength=BINS),
        np.bincount(bins[labels == 1], minlength=BINS),
        np.bincount(bins, probabilities if summed is None else summed, minlength=BINS).astype(np.float64),
    )


def expected_calibration_error(labels: Binary, probabilities: Floats) -> float:
    """Return the size-weighted mean, over the bins, of |mean probability - share of true labels|."""
    bins = reliability(labels, probabilities)
    return float(np.abs(bins.probability_sums - bins.positives).sum() / max(len(labels), 1))


def bin_centre_calibration_error(labels: Binary, probabilities: Floats) -> float:
    """Return the PML-CD release's ECE, in which a bin's centre stands for its mean probability."""
    bins = reliability(labels, probabilities)
    shares = bins.pairs / max(len(labels), 1) + _RELEASE_SMOOTHING
    centres = (np.arange(BINS) + 0.5) / BINS
    return float(np.abs(shares * centres - bins.positives / max(len(labels), 1)).sum())


def brier_score(labels: Binary, probabilities: Floats) -> float:
    return float(np.mean((probabilities.astype(np.float64) - labels) ** 2))

"""Calibration for every method where a few validation candidates have been checked.

A logistic regression on the verdicts gives each other candidate its chance of being true. Those chances stand in for
the validation rows' truth, with every non-candidate false, and the map from scores to probabilities is fitted to them.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, log_expit
from scipy.stats import ks_2samp

from pmlbench.arrays import Binary, Floats, Indices
from pmlbench.protocol.checking import unseen
from pmlbench.protocol.newton import Expansion, Prior, likeliest
from pmlbench.protocol.posthoc import Calibration, Standardized, fit_to_truth, fits_better

# Of the regression's bias and slope, chosen on the development sets and the six oldest real ones. A term for the
# number of a row's candidates changed nothing there.
_BIAS, _SLOPE = Prior(0, 3, spread=1), Prior(0.7, 0.5)
_MEMORISED_LEVEL = 0.001  # strict, since the candidates of one row are not independent


def calibrate_by_verdicts(
    scores: Floats, candidates: Binary, truth: Floats, probabilities: Floats | None = None, seen: Indices | None = None
) -> Calibration | None:
    """Return the map for the scores of held-out rows [n, C], or None if their own `probabilities` are as good.

    `truth` is 1 or 0 for a checked candidate, and NaN elsewhere. `seen` lists the checked rows if the method has
    learnt from them. Its scores of those may be too good, so the map is not fitted to them.
    """
    chances = stand_in_truth(scores, candidates, truth, seen is not None)
    rows = slice(None) if seen is None else unseen(np.arange(len(scores)), seen)
    calibration = fit_to_truth(scores[rows], chances[rows])
    if probabilities is not None and not fits_better(calibration(scores[rows]), probabilities[rows], chances[rows]):
        return None
    return replace(calibration, noise_rate=float((candidates - chances).sum() / max((1 - chances).sum(), 1)))


def stand_in_truth(scores: Floats, candidates: Binary, truth: Floats, seen: bool = False) -> Floats:
    """Return each pair's chance of being true [n, C]: its verdict, a regression's guess, or 0 for a non-candidate."""
    chances = np.nan_to_num(truth)
    rows, labels = np.nonzero(candidates)
    verdicts = truth[rows, labels]
    if (known := np.isfinite(verdicts)).all():
        return chances
    standard = Standardized(scores).scores[rows, labels]
    terms = np.column_stack([np.ones(len(rows)), standard - standard[~known].mean()])  # [candidates, 2]
    given, slope = terms[known], _SLOPE
    if seen and _are_memorised(standard[known], standard[~known]):
        # The slope stays at its prior, and other candidates' scores stand in for theirs while the bias is fitted.
        given[:, 1], slope = np.resize(terms[~known, 1], len(given)), Prior(_SLOPE.mean, 0)
    weights = _regression(given, labels[known], verdicts[known], [_BIAS, slope], candidates.shape[1])
    chances[rows, labels] = np.where(known, verdicts, expit((terms * weights[labels]).sum(axis=1)))
    return chances


def _are_memorised(checked: Floats, others: Floats) -> bool:
    """The checked candidates are a random draw, so their scores are like the others' unless a fit has moved them."""
    return bool(ks_2samp(checked, others, method="asymp").pvalue < _MEMORISED_LEVEL)


def _regression(terms: Floats, labels: Indices, verdicts: Floats, priors: list[Prior], count: int) -> Floats:
    """Return each of `count` labels' weights [C, K], from the checked candidates' `terms` [N, K]."""

    def likelihood(weights: Floats) -> Expansion:
        logits = (terms * weights[labels]).sum(axis=1)
        chances, gradient, hessian = expit(logits), np.zeros_like(weights), np.zeros((*weights.shape, len(priors)))
        np.add.at(gradient, labels, (verdicts - chances)[:, None] * terms)
        np.add.at(hessian, labels, np.einsum("n,ni,nk->nik", chances * (chances - 1), terms, terms))
        return Expansion(float(verdicts @ logits + log_expit(-logits).sum()), gradient, hessian)

    return likeliest(likelihood, priors, count)

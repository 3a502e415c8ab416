"""Calibration for every method: a map from scores to the chance of being true, fitted on validation candidates alone.

If a false label j is a candidate with probability ρ_j, then P(candidate) = ρ_j + (1 − ρ_j)·p. The map is
p = sigmoid(a·s + b + b_j), where s is a score less its label's mean. It is fitted with the rates, which are then
dropped. Labels share one rate unless their candidates differ by more than chance.

Candidates cannot tell dense labels from noise, or a true label from a false one that the features predict. So the
rates are 0 unless validation shows noise, and a method keeps its own probabilities unless validation shows them wrong.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logit

from pmlbench.arrays import Binary, Floats
from pmlbench.protocol.newton import Expansion, Prior, likeliest

Likelihood = Callable[[Floats], Expansion]

# Normal priors, which matter where the rows are few. Scores have deviation 1.
_LOG_SLOPE, _BIAS, _RATE_SPREAD = Prior(0.4, 0.5), Prior(-3, 2, spread=1.5), 0.5
# These favour no rate over another.
_WIDE_LOG_SLOPE, _WIDE_BIAS, _WIDE_RATE_SPREAD = Prior(-0.5, 2), Prior(-2, 4, spread=1.5), 2.0
# Noise is shown where the best common rate has this much more log-likelihood than a quarter of the fitted odds has.
# The bar is that of a one-sided test at 2.5%. With half of the odds, per-label noise is missed on the development sets.
_EVIDENCE, _LOWER_ODDS = 2.0, 0.25
_MOST_LABELS, _LARGEST_SHARE = 10, 2 / 3  # rows with more candidates than both are noisy, whatever the scores say
_STANDARD_ERRORS = 3  # by which two mean probabilities must differ
_GAIN_A_PARAMETER = 4  # in errors of one pair; by chance, a parameter that is fitted to the same rows gains one
_TINY = 1e-300
_LARGEST_LOGIT = 40  # above it, softplus is the identity in float64
_BLOCK_PAIRS = 2**14  # so that a pass stays in the processor's cache


@dataclass(frozen=True, eq=False)
class Calibration:
    """p = sigmoid(slope × score + biases)."""

    slope: float
    biases: Floats  # [C]
    noise_rate: float  # the mean ρ_j

    def __call__(self, scores: Floats) -> Floats:
        return expit(self.slope * scores.astype(np.float64) + self.biases)

    def to_array(self) -> Floats:
        return np.array([self.slope, self.noise_rate, *self.biases])

    @classmethod
    def from_array(cls, values: Floats) -> "Calibration":
        return cls(slope=float(values[0]), noise_rate=float(values[1]), biases=values[2:])


def calibrate(scores: Floats, probabilities: Floats, candidates: Binary) -> Calibration | None:
    """Return the map for a method's predictions of held-out rows [n, C], or None if it keeps its own probabilities.

    False candidates that the features predict make the map too high, and true labels that they miss make it too low.
    So a method may know better if it is below the map, or has come most of the way to it from the candidates.
    """
    calibration = fit_calibration(scores, candidates)
    mapped, rate = calibration(scores), calibration.noise_rate
    level, lowest = probabilities.mean(dtype=np.float64), mapped.mean()
    if abs(level - lowest) > _STANDARD_ERRORS * candidates.std() / np.sqrt(candidates.size):
        return calibration if level > max(lowest, min(2 * lowest, (lowest + candidates.mean()) / 2)) else None
    ours, own = (rate + (1 - rate) * true for true in (mapped, probabilities))
    return calibration if fits_better(ours, own, candidates) else None


def fits_better(mapped: Floats, own: Floats, targets: Floats | Binary) -> bool:
    """Whether a map that was fitted to `targets` [n, C] is nearer to them than `own` is, by more than chance."""
    theirs, ours = (np.square(one - targets).sum() for one in (own, mapped))
    return bool(theirs - ours > _GAIN_A_PARAMETER * (targets.shape[1] + 2) * ours / targets.size)


def fit_calibration(scores: Floats, candidates: Binary) -> Calibration:
    """Maximise the posterior of held-out rows' candidates [n, C], given their scores."""
    standard, offered = Standardized(scores), candidates == 1
    likelihood = _of_candidates(standard.scores, offered)
    log_odds, spread = _first_rates(standard.scores, offered)
    values = likeliest(likelihood, [_LOG_SLOPE, _BIAS, Prior(log_odds, _RATE_SPREAD, spread)], scores.shape[1])
    rate = float(expit(values[:, 2]).mean())
    return standard.map(values, rate) if _shows_noise(likelihood, offered, rate) else fit_to_truth(scores, candidates)


def fit_to_truth(scores: Floats, truth: Floats | Binary) -> Calibration:
    """Fit the map to each pair's chance of being true [n, C]."""
    standard = Standardized(scores)
    likelihood = _of_truth(standard.scores, truth)
    return standard.map(likeliest(likelihood, [_WIDE_LOG_SLOPE, _WIDE_BIAS], scores.shape[1]), 0.0)


class Standardized:
    """Scores less their label's mean, with deviation 1 over all pairs. Constant scores become 0."""

    def __init__(self, scores: Floats) -> None:
        self._means = scores.mean(axis=0, dtype=np.float64)
        centred = scores - self._means
        deviation, rounding = float(centred.std()), np.finfo(scores.dtype).eps * np.abs(self._means).max()
        self._scale = 1 / deviation if deviation > rounding + _TINY else 0.0
        self.scores = centred * self._scale

    def map(self, values: Floats, rate: float) -> Calibration:
        """Return the map of the raw scores, from each label's log a and b + b_j."""
        slope = float(np.exp(values[0, 0])) * self._scale
        return Calibration(slope, values[:, 1] - slope * self._means, rate)


def _shows_noise(likelihood: Likelihood, offered: Binary, rate: float) -> bool:
    """Whether the candidates level off as the scores fall, in a way that far less noise than `rate` cannot explain.

    The labels share one rate here, since rates of their own would stand in for their frequencies.
    """
    if offered.mean() > max(_LARGEST_SHARE, _MOST_LABELS / offered.shape[1]):
        return True
    log_odds = float(logit(rate))
    free, lower = (
        likeliest(likelihood, [_WIDE_LOG_SLOPE, _WIDE_BIAS, prior], offered.shape[1])
        for prior in (Prior(log_odds, _WIDE_RATE_SPREAD), Prior(log_odds + np.log(_LOWER_ODDS), 0))
    )
    return bool(free[0, 2] > lower[0, 2] and likelihood(free).value - likelihood(lower).value > _EVIDENCE)


def _first_rates(scores: Floats, offered: Binary) -> tuple[float, float]:
    """Return the log-odds of a typical label's ρ, and how far the labels' differ beyond chance.

    Most labels are absent, so the candidates in the lower half of a label's scores are nearly all false.
    """
    lower = scores <= np.median(scores, axis=0)
    given, withheld = (lower & offered).sum(axis=0) + 0.5, (lower & ~offered).sum(axis=0) + 0.5
    log_odds = np.log(given / withheld)
    return float(np.median(log_odds)), float(np.sqrt(max(log_odds.var() - np.mean(1 / given + 1 / withheld), 0)))


def _of_truth(scores: Floats, truth: Floats | Binary) -> Likelihood:
    """Return Σ t·z − softplus(z), for logits z. A label's values are log a and b + b_j."""
    sums = np.stack([np.einsum("ij,ij->j", truth, scores), truth.sum(axis=0)], axis=1)

    def likelihood(values: Floats) -> Expansion:
        slope = np.exp(values[0, 0])
        every = _softplus_sums(scores, slope, values[:, 1])
        value = slope * sums[:, 0].sum() + sums[:, 1] @ values[:, 1] - every.value
        return _by_log_slope(Expansion(value, sums - every.gradient, -every.hessian), slope)

    return likelihood


def _of_candidates(scores: Floats, offered: Binary) -> Likelihood:
    """Return the log-likelihood of the candidates. A label's values are log a, b + b_j and the log-odds of ρ_j.

    With logits z, a pair is a candidate with chance (ρ + eᶻ) / (1 + eᶻ), and is none with chance (1 − ρ) / (1 + eᶻ).
    """
    given = offered.sum(axis=0)
    withheld = len(offered) - given
    # Each label's candidates come first, so the rows past the commonest label's count need no work.
    first = np.argsort(~offered, axis=0, kind="stable")[: given.max()]
    theirs, counted = np.take_along_axis(scores, first, axis=0), np.arange(len(first))[:, None] < given

    def likelihood(values: Floats) -> Expansion:
        slope, biases, log_odds = np.exp(values[0, 0]), values[:, 1], values[:, 2]
        rates, log_rates = expit(log_odds), log_expit(log_odds)
        every = _softplus_sums(scores, slope, biases)
        some = _softplus_sums(theirs, slope, biases - log_rates, counted)  # log(ρ + eᶻ) − log ρ
        gradient, hessian = np.empty((len(rates), 3)), np.empty((len(rates), 3, 3))
        gradient[:, :2], hessian[:, :2, :2] = some.gradient - every.gradient, some.hessian - every.hessian
        false = given - some.gradient[:, 1]  # the expected number of false candidates
        gradient[:, 2] = false * (1 - rates) - withheld * rates
        hessian[:, 2, :2] = hessian[:, :2, 2] = (rates - 1)[:, None] * some.hessian[:, 1]
        hessian[:, 2, 2] = (1 - rates) * ((1 - rates) * some.hessian[:, 1, 1] - rates * (false + withheld))
        value = some.value - every.value + given @ log_rates + withheld @ log_expit(-log_odds)
        return _by_log_slope(Expansion(value, gradient, hessian), slope)

    return likelihood


def _softplus_sums(scores: Floats, slope: float, biases: Floats, counted: Binary | None = None) -> Expansion:
    """Return Σ softplus(slope·s + bias) over the `counted` pairs, with its derivatives by the slope and each bias."""
    value, sums, step = 0.0, np.zeros((5, len(biases))), _BLOCK_PAIRS // len(biases) + 1
    for start in range(0, len(scores), step):
        block = scores[start : start + step]
        logits = slope * block + biases
        odds = np.exp(np.minimum(logits, _LARGEST_LOGIT))
        if counted is not None:
            logits, odds = logits * counted[start : start + step], odds * counted[start : start + step]
        value += np.log1p(odds).sum() + np.maximum(logits - _LARGEST_LOGIT, 0).sum()
        chances = odds / (1 + odds)
        variances = chances * (1 - chances)
        weighted = variances * block
        sums += [one.sum(axis=0) for one in (chances * block, chances, weighted * block, weighted, variances)]
    return Expansion(float(value), sums[:2].T, sums[[[2, 3], [3, 4]]].T)


def _by_log_slope(expansion: Expansion, slope: float) -> Expansion:
    """Change the first variable from a to log a, which keeps the slope positive."""
    factors = np.array([slope, 1, 1])[: expansion.gradient.shape[1]]
    gradient, hessian = expansion.gradient * factors, expansion.hessian * np.outer(factors, factors)
    hessian[:, 0, 0] += gradient[:, 0]
    return Expansion(expansion.value, gradient, hessian)

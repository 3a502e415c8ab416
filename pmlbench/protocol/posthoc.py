"""Calibration for every method: a map from scores to the chance of being true, fitted on validation candidates alone.

If a false label j is a candidate with probability ρ_j, then P(candidate) = ρ_j + (1 − ρ_j)·p. The map is
p = sigmoid(a·s + b + b_j), where s is a score less its label's mean. It is fitted with the rates, which are then
dropped. Labels share one rate unless their candidates differ by more than chance.

Candidates cannot tell dense labels from noise, or a true label from a false one that the features predict. So the
rates are 0 unless validation shows noise, and a method keeps its own probabilities unless validation shows them wrong.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logit

from pmlbench.arrays import Binary, Floats

Normal = tuple[float, float]  # a mean and a deviation

# Normal priors, which matter where the rows are few. Scores have deviation 1.
_LOG_SLOPE, _BIAS, _LABEL_SPREAD, _RATE_SPREAD = (0.4, 0.5), (-3.0, 2.0), 1.5, 0.5
_WIDE_LOG_SLOPE, _WIDE_BIAS, _WIDE_RATE_SPREAD = (-0.5, 2.0), (-2.0, 4.0), 2.0  # these favour no rate over another
_NO_NOISE = -30.0  # as log-odds
# Noise is shown where the best common rate has this much more log-likelihood than a quarter of the fitted odds has.
# The bar is that of a one-sided test at 2.5%. With half of the odds, per-label noise is missed on the development sets.
_EVIDENCE, _LOWER_ODDS = 2.0, 0.25
_MOST_LABELS, _LARGEST_SHARE = 10, 2 / 3  # rows with more candidates than both are noisy, whatever the scores say
_STANDARD_ERRORS = 3  # by which two mean probabilities must differ
_GAIN_A_PARAMETER = 4  # in errors of one pair; by chance, a parameter that is fitted to the same rows gains one
_TINY = 1e-300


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
    own, ours = (np.square(rate + (1 - rate) * true - candidates).sum() for true in (probabilities, mapped))
    parameters = scores.shape[1] + 2
    return calibration if own - ours > _GAIN_A_PARAMETER * parameters * ours / candidates.size else None


def fit_calibration(scores: Floats, candidates: Binary) -> Calibration:
    """Maximise the posterior of held-out rows' candidates [n, C], given their scores."""
    means = scores.mean(axis=0, dtype=np.float64)
    deviation = float((scores - means).std())
    scale = 1 / deviation if deviation > np.finfo(scores.dtype).eps * np.abs(means).max() + _TINY else 0.0
    standard, offered = (scores - means) * scale, candidates == 1
    log_odds, spread = _first_rates(standard, offered)
    values = _fit(standard, offered, _LOG_SLOPE, _BIAS, (log_odds, _RATE_SPREAD), spread)
    rate = float(expit(values[2] + np.split(values[3:], 2)[1]).mean())
    if not _shows_noise(standard, offered, rate):
        values, rate = _fit(standard, offered, _WIDE_LOG_SLOPE, _WIDE_BIAS, (_NO_NOISE, 0)), 0.0
    slope = float(np.exp(values[0])) * scale
    return Calibration(slope, values[1] + np.split(values[3:], 2)[0] - slope * means, rate)


def _shows_noise(scores: Floats, offered: Binary, rate: float) -> bool:
    """Whether the candidates level off as the scores fall, in a way that far less noise than `rate` cannot explain.

    The labels share one rate here, since rates of their own would stand in for their frequencies.
    """
    if offered.mean() > max(_LARGEST_SHARE, _MOST_LABELS / offered.shape[1]):
        return True
    log_odds = float(logit(rate))
    free, lower = (
        _fit(scores, offered, _WIDE_LOG_SLOPE, _WIDE_BIAS, prior)
        for prior in ((log_odds, _WIDE_RATE_SPREAD), (log_odds + np.log(_LOWER_ODDS), 0))
    )
    gain = _log_likelihood(free, scores, offered)[0] - _log_likelihood(lower, scores, offered)[0]
    return bool(free[2] > lower[2] and gain > _EVIDENCE)


def _fit(scores: Floats, offered: Binary, slope: Normal, bias: Normal, rate: Normal, rate_spread: float = 0) -> Floats:
    """Return the likeliest values, as `_log_likelihood` takes them, under these priors. A deviation of 0 fixes one."""
    from scipy.optimize import minimize

    labels = scores.shape[1]
    priors = np.array([slope, bias, rate, *[(0, _LABEL_SPREAD)] * labels, *[(0, rate_spread)] * labels])

    def objective(standardised: Floats) -> tuple[float, Floats]:
        value, gradient = _log_likelihood(priors[:, 0] + priors[:, 1] * standardised, scores, offered)
        return float(standardised @ standardised) / 2 - value, standardised - priors[:, 1] * gradient

    found = minimize(objective, np.zeros(len(priors)), jac=True, method="L-BFGS-B", bounds=[(-20, 20)] * len(priors))
    return priors[:, 0] + priors[:, 1] * found.x


def _first_rates(scores: Floats, offered: Binary) -> tuple[float, float]:
    """Return the log-odds of a typical label's ρ, and how far the labels' differ beyond chance.

    Most labels are absent, so the candidates in the lower half of a label's scores are nearly all false.
    """
    lower = scores <= np.median(scores, axis=0)
    given, withheld = (lower & offered).sum(axis=0) + 0.5, (lower & ~offered).sum(axis=0) + 0.5
    log_odds = np.log(given / withheld)
    return float(np.median(log_odds)), float(np.sqrt(max(log_odds.var() - np.mean(1 / given + 1 / withheld), 0)))


def _log_likelihood(values: Floats, scores: Floats, offered: Binary) -> tuple[float, Floats]:
    """Return it with its gradient. `values` holds log a, b, the log-odds of ρ, each b_j, and each ρ_j's offset."""
    biases, rates = np.split(values[3:], 2)
    slope, log_odds = np.exp(values[0]), values[2] + rates
    logits = slope * scores + values[1] + biases
    log_true = log_expit(logits)
    log_false = log_true - logits
    log_offered = np.logaddexp(log_true, log_false + log_expit(log_odds))
    value = np.where(offered, log_offered, log_false + log_expit(-log_odds)).sum()
    posteriors = offered * np.exp(log_true - log_offered)  # that a pair is true
    residuals = posteriors - np.exp(log_true)
    by_bias, by_rate = residuals.sum(axis=0), ((1 - posteriors) * (offered - expit(log_odds))).sum(axis=0)
    return float(value), np.array(
        [slope * (residuals * scores).sum(), by_bias.sum(), by_rate.sum(), *by_bias, *by_rate]
    )

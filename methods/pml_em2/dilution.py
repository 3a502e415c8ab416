"""The noise of a row: how much less a candidate means in a larger set.

Suppose that a row's features and its candidates are independent, given its true labels. Then a label's mean score
over some rows, less its mean over the rows where it is no candidate, is in proportion to the share of those rows in
which it is true. So the scores show how that share changes with the size m of the set, without any clean label. It is
modelled as a power, m^−α. At α = 0 a larger set has more true labels, and at α = 1 it only has more false ones.
"""

import torch

_STEPS = 20  # to a unit of α
_EXPONENTS = torch.arange(-10, 31, dtype=torch.float64) / _STEPS
_LEAST_CHANCE = 0.01  # a regression's score is clipped to this, and to 1 less this, to have log-odds
_ABSENT = -1000  # log-odds below this belong to a pair that is no candidate
_WIDEST_SHIFT, _BISECTIONS, _TINY = 30.0, 20, 1e-9


def dilution(scores: torch.Tensor, posteriors: torch.Tensor, candidates: torch.Tensor, interpolate: bool) -> float:
    """Return the part of α, from 0 to 1, that the `posteriors` do not yet account for. All are [n, C]."""
    absent = 1 - candidates
    baseline = (scores * absent).sum(dim=0) / absent.sum(dim=0).clamp(min=1)
    support = (scores - baseline) / scores.std(dim=0, correction=0).clamp(min=_TINY)
    unexplained = exponent(support, candidates, interpolate) - max(exponent(posteriors, candidates, interpolate), 0)
    return min(max(unexplained, 0.0), 1.0)


def exponent(values: torch.Tensor, candidates: torch.Tensor, interpolate: bool) -> float:
    """Return the α of the least-squares fit of c·m^−α to the candidates' `values`. Each label has its own c ≥ 0."""
    powers = candidates.sum(dim=1).clamp(min=1).double() ** -_EXPONENTS[:, None]  # [exponents, n]
    products, squares = powers @ (values * candidates).double(), powers.square() @ candidates.double()
    explained = (products.clamp(min=0).square() / squares.clamp(min=_TINY)).sum(dim=1)
    if explained.max() - explained.min() <= _TINY * explained.max():  # as when all sets have one size
        return 0.0
    best = int(explained.argmax())
    if not interpolate or best in (0, len(explained) - 1):
        return float(_EXPONENTS[best])
    # The top of a parabola through three steps. Unlike the best step, it does not jump when rounding changes a value.
    fall_before, fall_after = explained[best] - explained[[best - 1, best + 1]]
    return float(_EXPONENTS[best] + (fall_before - fall_after) / (fall_before + fall_after) / (2 * _STEPS))


def thinned(logits: torch.Tensor, chances: torch.Tensor, alpha: float) -> torch.Tensor:
    """Return posteriors [n, C] in which a row that was expected to have k > 1 true labels has k^(1 − α).

    `logits` are the posterior log-odds under one rate for each label. A noise rate of a row's own shifts them all
    alike, so the shift is found that gives the row its total. They take predictable false candidates for true, so
    the regression's `chances` take over from them, by the share α, in ranking the row's candidates.
    """
    if alpha == 0:
        return logits.sigmoid()
    expected = logits.sigmoid().sum(dim=1, keepdim=True)
    total = expected * expected.clamp(min=1) ** -alpha
    logits = logits.where(logits < _ABSENT, torch.lerp(logits, chances.logit(_LEAST_CHANCE), alpha))
    low, high = torch.full_like(total, -_WIDEST_SHIFT), torch.full_like(total, _WIDEST_SHIFT)
    for _ in range(_BISECTIONS):
        shift = (low + high) / 2
        is_too_high = (logits + shift).sigmoid().sum(dim=1, keepdim=True) > total
        low, high = low.where(is_too_high, shift), shift.where(is_too_high, high)
    return (logits + low).sigmoid()

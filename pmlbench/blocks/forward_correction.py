"""The model of the noise: a false label becomes a candidate with probability ρ, so P(candidate) = p + ρ(1 − p)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn.functional import logsigmoid

from pmlbench.arrays import Floats
from pmlbench.blocks.cross_fitting import candidates_among_least_likely

_IMPOSSIBLE = -1e4  # a log-probability that keeps gradients finite
_COMMON_SPREAD = 0.5  # prior deviation of the common rate's log-odds around its first estimate
_LEAST_VARIANCE, _TINY = 1e-4, 1e-6


@dataclass(frozen=True)
class Evidence:
    """What is known of each pair [n, C]."""

    candidates: torch.Tensor  # 0 or 1

    def log_likelihood(self, logits: torch.Tensor, rates: torch.Tensor) -> torch.Tensor:
        """Forward correction: the log-probability of each pair's evidence, summed over true and false."""
        if_true, if_false = self._log_probabilities(rates)
        return torch.logaddexp(logsigmoid(logits) + if_true, logsigmoid(-logits) + if_false)

    def posteriors(self, logits: torch.Tensor, rates: torch.Tensor) -> torch.Tensor:
        """The E-step: p / (p + ρ(1 − p)) for a candidate, and 0 for any other pair."""
        return self.posterior_logits(logits, rates).sigmoid()

    def posterior_logits(self, logits: torch.Tensor, rates: torch.Tensor) -> torch.Tensor:
        """The log-odds of `posteriors`. A pair that is no candidate has minus thousands."""
        if_true, if_false = self._log_probabilities(rates)
        return logits + (if_true - if_false)

    def of_rows(self, rows: torch.Tensor | slice) -> "Evidence":
        """What is known of some rows."""
        return Evidence(self.candidates[rows])

    def _log_probabilities(self, rates: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        offered = self.candidates == 1
        return ~offered * _IMPOSSIBLE, rates.where(offered, 1 - rates).log()


class Rates(nn.Module):
    """Each label's ρ. Every parameter has a standard normal prior, which shrinks the labels toward a common rate.

    The first estimate is the share of candidates among a label's least likely rows. Labels may differ by as much as
    those shares do beyond chance, so under uniform noise they get one rate.
    """

    def __init__(self, scores: torch.Tensor, candidates: torch.Tensor, *, per_label: bool) -> None:
        super().__init__()
        counts, rows = candidates_among_least_likely(scores, candidates)
        offered, withheld = counts + 0.5, rows - counts + 0.5
        log_odds, chance_variance = (offered / withheld).log(), (1 / offered + 1 / withheld).mean()
        variance = log_odds.var() - chance_variance if per_label and len(counts) > 1 else torch.zeros(())
        self.start, self.spread = log_odds.median(), variance.clamp(min=_LEAST_VARIANCE).sqrt()
        self.common, self.own = nn.Parameter(torch.zeros(())), nn.Parameter(torch.zeros(len(counts)))

    def forward(self) -> torch.Tensor:
        return (self.start + _COMMON_SPREAD * self.common + self.spread * self.own).sigmoid()

    def gradients(self, by_log_odds: Floats) -> list[Any]:
        """Return a function's derivatives by `common` and `own`, given those [C] by each rate's log-odds."""
        return [_COMMON_SPREAD * by_log_odds.sum(), float(self.spread) * by_log_odds]


def mean_rates(candidates: torch.Tensor, posteriors: torch.Tensor) -> torch.Tensor:
    """Return the expected share [C] of each label's absences in which it is a candidate."""
    return (candidates * (1 - posteriors)).sum(dim=0) / (1 - posteriors).sum(dim=0).clamp(min=_TINY)

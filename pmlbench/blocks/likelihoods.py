"""The log-likelihoods that a link maximises, with their derivatives. Arrays are [C, n], which is faster."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch

from pmlbench.arrays import Floats
from pmlbench.blocks.forward_correction import Evidence, Rates

_LARGEST_LOGIT = 40  # its exponential, times a rate, is still a normal float32
_LEAST_RATE = 1e-7


class Likelihood(Protocol):
    """A function of the logits."""

    parameters: Sequence[torch.Tensor]  # its own, which are fitted with the link

    def __call__(self, logits: Floats) -> tuple[float, Floats, list[Any]]:
        """Return the value, and its derivatives by the logits and by each parameter. It may overwrite `logits`."""


class CorrectedLikelihood:
    """The sum of `Evidence.log_likelihood`: log((odds·P(evidence | true) + P(evidence | false)) / (1 + odds))."""

    def __init__(self, evidence: Evidence, rates: Rates) -> None:
        self.parameters: Sequence[torch.Tensor] = [item for item in rates.parameters() if item.requires_grad]
        self._rates, self._offered = rates, by_label(evidence.candidates)
        self._read_rates()

    def __call__(self, logits: Floats) -> tuple[float, Floats, list[Any]]:
        if self.parameters:
            self._read_rates()
        odds = _odds(logits)
        posteriors, whole = odds * self._offered, odds + 1
        joint = posteriors + self._if_false
        posteriors /= joint
        joint /= whole
        value, further = _total(np.log(joint, out=joint)), []
        if self.parameters:
            false = np.subtract(1, posteriors, out=joint)
            further = self._rates.gradients(np.vecdot(false, self._offered) - self._rho * false.sum(axis=1))
        posteriors -= np.divide(odds, whole, out=odds)
        return value, posteriors, further

    def _read_rates(self) -> None:
        with torch.no_grad():
            self._rho = self._rates().numpy().clip(_LEAST_RATE, 1 - _LEAST_RATE)
        self._if_false = abs((1 - self._offered) - self._rho[:, None])  # ρ for a candidate, and 1 − ρ for any other


class TargetLikelihood:
    """Minus the binary cross-entropy against each pair's chance [n, C] of being true."""

    parameters: Sequence[torch.Tensor] = ()

    def __init__(self, targets: torch.Tensor) -> None:
        self._targets = by_label(targets)

    def __call__(self, logits: Floats) -> tuple[float, Floats, list[Any]]:
        gains = self._targets * logits.clip(max=_LARGEST_LOGIT)
        odds = _odds(logits)
        whole = odds + 1
        odds /= whole
        gains -= np.log(whole, out=whole)
        return _total(gains), np.subtract(self._targets, odds, out=odds), []


def by_label(matrix: torch.Tensor) -> Floats:
    """Return a matrix [n, C] as an array [C, n]."""
    return matrix.detach().T.contiguous().numpy()


def _odds(logits: Floats) -> Floats:
    return np.exp(logits.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT, out=logits), out=logits)


def _total(values: Floats) -> float:
    return float(values.sum(axis=1).sum(dtype=np.float64))

"""The link: from a row's regression scores to the log-odds that each of its labels is true."""

from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from torch import nn

from pmlbench.arrays import Floats
from pmlbench.blocks.forward_correction import Evidence, Rates
from pmlbench.blocks.likelihoods import CorrectedLikelihood, Likelihood, TargetLikelihood, by_label

# The priors' centres and deviations, set on the development data.
_SLOPE, _SLOPE_SPREAD, _BIAS, _BIAS_SPREAD, _COMPETITION_SPREAD = 1.5, 0.3, -2.0, 1.5, 0.5
_OTHER_LABELS = 0.05  # the mass of labels outside the set, which keeps a logarithm finite
_TINY = 1e-9
_QUICK = {"maxiter": 30, "maxcor": 30, "ftol": 1e-6, "gtol": 0}  # options of L-BFGS
_CONVERGED = _QUICK | {"maxiter": 300, "ftol": 1e-9}
_MOST_CONVERGED_LABELS = 128  # converging makes a fit twice as slow with 159 labels, and eight times with 374
_MOST_PAIRED_LABELS, _RANK, _BLOCK_ROWS = 1024, 32, 128  # a rank of 256 scored no better on delicious


class Link(nn.Module):
    """A slope and a bias for each label, then corrections from the row's other labels.

    Competition lowers a label as the others' total probability rises, or the reverse. Coupling does so for each pair.
    Every parameter has a standard normal prior. A fit takes 30 steps. With `converge` and up to 128 labels, it goes on
    to the optimum.

    Beyond 1,024 labels the coupling is UᵀV, and `coupling` [2, 32, C] holds U and V, so that the cost is linear in C.
    U is fixed to the probabilities' principal components, along which the rows say most about the coupling.
    """

    scale: torch.Tensor
    mean_probabilities: torch.Tensor
    mean_rivalry: torch.Tensor

    def __init__(self, classes: int, *, competition: bool, coupling: float, converge: bool = False) -> None:
        super().__init__()
        self._options = _CONVERGED if converge and classes <= _MOST_CONVERGED_LABELS else _QUICK
        self._competition_spread, self._coupling_spread = _COMPETITION_SPREAD * competition, coupling
        self.slope, self.bias, self.competition = (nn.Parameter(torch.zeros(())) for _ in range(3))
        self.own_slopes, self.own_biases = (nn.Parameter(torch.zeros(classes)) for _ in range(2))
        shape = (classes,) if classes <= _MOST_PAIRED_LABELS else (2, _RANK)
        self.coupling = nn.Parameter(torch.zeros(*shape, classes))
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("mean_probabilities", torch.zeros(classes))
        self.register_buffer("mean_rivalry", torch.zeros(classes))

    @property
    def is_low_rank(self) -> bool:
        """Whether the coupling is a product of two narrow matrices."""
        return self.coupling.ndim == 3

    def blocks(self, rows: int) -> list[slice]:
        """Return the rows to map at once. `forward` makes several copies of them, which many labels make large."""
        size = _BLOCK_ROWS if self.is_low_rank else rows
        return [slice(start, start + size) for start in range(0, rows, size)]

    def forward(self, scores: torch.Tensor, *, centre: bool = False) -> torch.Tensor:
        logits, probabilities, rivalry = self._uncorrected(scores)
        if centre:  # so that a correction leaves a label's average alone
            self.mean_probabilities, self.mean_rivalry = probabilities.mean(dim=0), rivalry.mean(dim=0)
        competition = self._competition_spread * self.competition * (rivalry - self.mean_rivalry)
        return logits + competition + self._coupled(probabilities - self.mean_probabilities)

    def _uncorrected(self, scores: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        slopes = _SLOPE * (self.slope + _SLOPE_SPREAD * self.own_slopes).exp() / self.scale
        logits = scores * slopes + (_BIAS + self.bias + _BIAS_SPREAD * self.own_biases)
        probabilities = logits.sigmoid()
        return logits, probabilities, (probabilities.sum(dim=-1, keepdim=True) - probabilities + _OTHER_LABELS).log()

    def _coupled(self, deviations: torch.Tensor) -> torch.Tensor:
        """Return the deviations [n, C] times the coupling, less its diagonal."""
        if not self.is_low_rank:
            return deviations @ (self._coupling_spread * (self.coupling - self.coupling.diagonal().diag()))
        U, V = self.coupling[0].detach(), self._coupling_spread * self.coupling[1]
        return deviations @ U.T @ V - deviations * (U * V).sum(dim=0)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *arguments: Any) -> None:
        if self.is_low_rank:  # a saved link may have a weight for every pair
            self.coupling.data = self.coupling.new_zeros(state[f"{prefix}coupling"].shape)
        super()._load_from_state_dict(state, prefix, *arguments)

    def fit(self, scores: torch.Tensor, evidence: Evidence, rates: Rates) -> None:
        """Maximise the posterior on out-of-fold scores [n, C], with any parameters of `rates` that are not frozen."""
        self._maximise(scores, CorrectedLikelihood(evidence, rates))

    def fit_targets(self, scores: torch.Tensor, targets: torch.Tensor) -> None:
        """Maximise the posterior on out-of-fold scores [n, C], given each pair's chance of being true."""
        self._maximise(scores, TargetLikelihood(targets))

    def _maximise(self, scores: torch.Tensor, likelihood: Likelihood) -> None:
        self.requires_grad_(False).scale = scores.std(correction=0).clamp(min=_TINY)
        if self.is_low_rank:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                found = torch.pca_lowrank(self._uncorrected(scores)[1], min(_RANK, *scores.shape))[2]
                self.coupling[0, : found.shape[1]] = found.T
        *own, coupling = self._fitted()
        own.append(coupling[1] if self.is_low_rank else coupling)  # U has no prior, and stays
        parameters = [item.detach().numpy().reshape(-1) for item in (*own, *likelihood.parameters)]  # views
        columns, ends = by_label(scores), np.cumsum([item.size for item in parameters])

        def assign(values: Floats) -> None:
            for item, end in zip(parameters, ends, strict=True):
                item[:] = values[end - item.size : end]

        def objective(values: Floats) -> tuple[float, Floats]:
            assign(values)
            value, gradients = self._log_likelihood(columns, likelihood)
            return float(values @ values / 2 - value) / len(scores), (values - np.hstack(gradients)) / len(scores)

        assign(minimize(objective, np.hstack(parameters), jac=True, method="L-BFGS-B", options=self._options).x)
        self(scores, centre=True)

    def _fitted(self) -> tuple[torch.Tensor, ...]:
        return self.slope, self.own_slopes, self.bias, self.own_biases, self.competition, self.coupling

    def _log_likelihood(self, scores: Floats, likelihood: Likelihood) -> tuple[float, list[Any]]:
        """Return the log-likelihood of `forward` with `centre`, and its gradient, for scores [C, n].

        It equals what autograd gives, in a fifth of the time.
        """
        slope, own_slopes, bias, own_biases, competition, coupling = (item.numpy() for item in self._fitted())
        kappa, mean = self._competition_spread * competition, np.full(scores.shape[1], 1 / scores.shape[1], np.float32)
        scaled = scores * (_SLOPE / float(self.scale) * np.exp(slope + _SLOPE_SPREAD * own_slopes))[:, None]
        logits = scaled + (_BIAS + bias + _BIAS_SPREAD * own_biases)[:, None]
        probabilities = torch.from_numpy(logits).sigmoid().numpy()
        others = probabilities.sum(axis=0) + np.float32(_OTHER_LABELS) - probabilities
        rivalry, coupled = np.log(others), self._coupling_spread * coupling
        if self.is_low_rank:
            U, V = coupling[0], coupled[1]
            diagonal, components = np.einsum("rc,rc->c", U, V)[:, None], U @ probabilities
            corrections = V.T @ components - diagonal * probabilities
        else:
            np.fill_diagonal(coupled, 0)
            corrections = coupled.T @ probabilities
        corrections += kappa * rivalry
        logits += corrections
        logits -= (corrections @ mean)[:, None]

        value, by_logit, further = likelihood(logits)  # from here on, by_x is the derivative by x
        by_correction = np.subtract(by_logit, (by_logit @ mean)[:, None], out=corrections)
        by_others = np.divide(by_correction, others, out=others)
        if self.is_low_rank:
            by_coupling = components @ by_correction.T - U * np.einsum("cn,cn->c", by_correction, probabilities)
            by_probability = U.T @ (V @ by_correction) - diagonal * by_correction
        else:
            by_coupling, by_probability = probabilities @ by_correction.T, coupled @ by_correction
            np.fill_diagonal(by_coupling, 0)
        by_probability += kappa * (by_others.sum(axis=0) - by_others)
        by_logit += by_probability * probabilities * (1 - probabilities)
        by_slope, by_bias = np.vecdot(by_logit, scaled), by_logit.sum(axis=1)
        by_competition = self._competition_spread * np.vdot(by_correction, rivalry)
        by_own = by_slope.sum(), _SLOPE_SPREAD * by_slope, by_bias.sum(), _BIAS_SPREAD * by_bias, by_competition
        return value, [*by_own, self._coupling_spread * by_coupling.ravel(), *further]

"""The link: from a row's regression scores to the log-odds that each of its labels is true."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.utils.checkpoint import checkpoint

from pmlbench.blocks.forward_correction import Evidence, Rates

# The priors' centres and deviations, set on the development data.
_SLOPE, _SLOPE_SPREAD, _BIAS, _BIAS_SPREAD, _COMPETITION_SPREAD = 1.5, 0.3, -2.0, 1.5, 0.5
_OTHER_LABELS = 0.05  # the mass of labels outside the set, which keeps a logarithm finite
_ITERATIONS, _TINY = 30, 1e-9
_MOST_PAIRED_LABELS, _RANK, _BLOCK_ROWS = 1024, 32, 128  # a rank of 256 scored no better on delicious

_Likelihood = Callable[[torch.Tensor, slice], torch.Tensor]  # of some rows, given their logits


class Link(nn.Module):
    """A slope and a bias for each label, then corrections from the row's other labels.

    Competition lowers a label as the others' total probability rises, or the reverse. Coupling does so for each pair.
    Every parameter has a standard normal prior.

    Beyond 1,024 labels the coupling is UᵀV, and `coupling` [2, 32, C] holds U and V, so that the cost is linear in C.
    U is fixed to the probabilities' principal components, along which the rows say most about the coupling.
    """

    scale: torch.Tensor
    mean_probabilities: torch.Tensor
    mean_rivalry: torch.Tensor

    def __init__(self, classes: int, *, competition: bool, coupling: float) -> None:
        super().__init__()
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
        self._maximise(
            scores,
            lambda logits, rows: evidence.of_rows(rows).log_likelihood(logits, rates()).sum(),
            rates.parameters(),
        )

    def fit_targets(self, scores: torch.Tensor, targets: torch.Tensor) -> None:
        """Maximise the posterior on out-of-fold scores [n, C], given each pair's chance of being true."""
        self._maximise(
            scores, lambda logits, rows: -binary_cross_entropy_with_logits(logits, targets[rows], reduction="sum"), ()
        )

    def _log_likelihood(self, scores: torch.Tensor, of_rows: _Likelihood) -> torch.Tensor:
        if not self.is_low_rank:
            return of_rows(self(scores, centre=True), slice(None))

        # The same, a block of rows at a time, so that the backward pass holds one block's intermediate results.
        def total(term: Callable[[slice], torch.Tensor]) -> torch.Tensor:
            blocks = self.blocks(len(scores))
            return torch.stack([checkpoint(term, rows, use_reentrant=False) for rows in blocks]).sum(dim=0)

        sums = total(lambda rows: torch.stack([part.sum(dim=0) for part in self._uncorrected(scores[rows])[1:]]))
        self.mean_probabilities, self.mean_rivalry = sums / len(scores)
        return total(lambda rows: of_rows(self(scores[rows]), rows))

    def _maximise(self, scores: torch.Tensor, of_rows: _Likelihood, others: Iterable[nn.Parameter]) -> None:
        self.scale = scores.std(correction=0).clamp(min=_TINY)
        if self.is_low_rank:
            with torch.random.fork_rng(devices=[]), torch.no_grad():
                torch.default_generator.manual_seed(0)
                found = torch.pca_lowrank(self._uncorrected(scores)[1], min(_RANK, *scores.shape))[2]
                self.coupling[0, : found.shape[1]] = found.T
        parameters = [item for item in (*self.parameters(), *others) if item.requires_grad]
        optimizer = torch.optim.LBFGS(parameters, max_iter=_ITERATIONS, line_search_fn="strong_wolfe")

        def free(item: torch.Tensor) -> torch.Tensor:
            return item[1] if item is self.coupling and self.is_low_rank else item  # U has no prior, and stays

        def objective() -> torch.Tensor:
            optimizer.zero_grad()
            likelihood = self._log_likelihood(scores, of_rows)
            loss = (sum(free(item).square().sum() for item in parameters) / 2 - likelihood) / len(scores)
            loss.backward()
            return loss

        optimizer.step(objective)
        self.requires_grad_(False)(scores, centre=True)

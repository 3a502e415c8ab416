"""A linear model in the eigenbasis of XᵀX, for solvers that fit a ridge regression to new targets at every step."""

import torch

from pmlbench.blocks.design import Design
from pmlbench.blocks.gram import too_large_to_decompose
from pmlbench.blocks.least_squares import LeastSquares
from pmlbench.blocks.linear import LinearMethod
from pmlbench.blocks.operators import multiply
from pmlbench.blocks.types import Auto, Binary, Floats, Positive, ProperFraction


class CrossValidatedMethod(LinearMethod):
    """A linear method that decomposes XᵀX, and scales its ridge penalty by generalised cross-validation."""

    added_later = {"least_freedom": 0.0}

    least_freedom: ProperFraction = 0.05  # cross-validation needs this share of the rows as degrees of freedom

    def declines(self, rows: int, features: int, labels: int) -> str | None:
        """Decline a problem whose Gram matrix is too large."""
        return too_large_to_decompose(rows, features)


class Eigenbasis:
    """X̃ = XE [n, r], where XᵀX = E diag(e) Eᵀ. As X̃ᵀX̃ is diagonal, a ridge solve is a division.

    A free intercept is one more column, of ones, whose entry in `penalised` is 0. Weights are [r, C], in this basis.
    Products with X̃ may run in the features' own precision; all else is float64.
    """

    def __init__(self, design: Design) -> None:
        self.design, self._rotated = design, design.rotated()
        e, self._E = design.gram.eigenvalues, design.gram.eigenvectors
        self._rank, self._ones = len(e), int(design.intercept == "free")  # a centred X is orthogonal to the ones
        self.eigenvalues = torch.cat([e, e.new_full([self._ones], design.rows)])[:, None]  # [r, 1]
        self.penalised = torch.cat([torch.ones_like(e), e.new_zeros(self._ones)])[:, None]  # [r, 1]

    def tensor(self, values: Floats | Binary) -> torch.Tensor:
        """Return a copy of an array in float64, on the design's device."""
        return torch.tensor(values, dtype=torch.float64, device=self.design.device)

    def times(self, W: torch.Tensor) -> torch.Tensor:
        """Return X̃W [n, C]."""
        return multiply(self._rotated, W[: self._rank]) + W[self._rank :].sum(dim=0)

    def transposed_times(self, M: torch.Tensor) -> torch.Tensor:
        """Return X̃ᵀM [r, C]."""
        return torch.cat([multiply(self._rotated.T, M), M.sum(dim=0).expand(self._ones, -1)])

    def ridge(self, targets: torch.Tensor, strength: float) -> torch.Tensor:
        """Return the W that minimises ‖X̃W − targets‖² + strength·‖W‖²."""
        return self.transposed_times(targets) / (self.eigenvalues + strength * self.penalised)

    def rotate(self, weights: torch.Tensor) -> torch.Tensor:
        """Return weights for X's columns, and then for a free intercept, in this basis. X's null space is dropped."""
        return torch.cat([self._E.T @ weights[: len(self._E)], weights[len(self._E) :]])

    def weights_and_bias(self, W: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the weights [d, C] and the bias [C] that give the same scores on X."""
        return self._E @ W[: self._rank], W[self._rank :].sum(dim=0)


def ridge_strength(
    design: Design, candidates: Binary, given: Positive | Auto, multiplier: float, least_freedom: float = 0
) -> float:
    """Return `given` or, for "auto", `multiplier` times the strength that generalised cross-validation picks."""
    if given != "auto":
        return given
    return multiplier * LeastSquares(design, candidates).generalised_cross_validation_strength(least_freedom)

"""The Gram matrix of a design, decomposed once so that every later solve is two products."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import scipy.linalg
import torch

from pmlbench.blocks.operators import Matrix, multiply

_PANEL_COLUMNS = 256
_LARGEST_SIDE = 20_000  # the matrix alone then takes 3.2 GB
_LEAST_MEAN_EIGENVALUE = 1e-12  # keeps a strength positive when every feature is constant


@dataclass(frozen=True)
class Gram:
    """G = XᵀX = E diag(e) Eᵀ in float64. With more columns than rows, E leaves out the null space."""

    eigenvalues: torch.Tensor  # e [r]
    eigenvectors: Matrix  # E [d, r]; an `Operator` only if X is sparse and has more columns than rows

    @classmethod
    def of_tall(cls, blocks: Iterable[torch.Tensor], columns: int, device: torch.device) -> Self:
        """Decompose the sum of `block.T @ block` over X's blocks of rows."""
        return cls.of(lower_triangle(blocks, columns, device))

    @classmethod
    def of(cls, G: torch.Tensor) -> Self:
        """Decompose XᵀX, of which only the lower triangle is read."""
        eigenvalues, eigenvectors = _eigh(G.T.clone(memory_format=torch.contiguous_format))
        return cls(eigenvalues.clamp(min=0), eigenvectors)

    @classmethod
    def of_wide(cls, X: torch.Tensor) -> Self:
        """Decompose the smaller XXᵀ, which has the same non-zero eigenvalues."""
        eigenvalues, Q = _positive(*_eigh(lower_triangle([X.T], len(X), X.device).T.contiguous()))
        return cls(eigenvalues, X.T @ (Q / eigenvalues.sqrt()))

    @property
    def trace(self) -> float:
        """The sum of the eigenvalues, which is ‖X‖²."""
        return float(self.eigenvalues.sum())

    @property
    def mean_eigenvalue(self) -> float:
        """The mean over all d eigenvalues: the natural unit of a ridge strength."""
        return max(self.trace / len(self.eigenvectors), _LEAST_MEAN_EIGENVALUE)

    def times(self, M: torch.Tensor) -> torch.Tensor:
        """Return GM."""
        return multiply(self.eigenvectors, self.eigenvalues[:, None] * multiply(self.eigenvectors.T, M))

    def solve(self, M: torch.Tensor, shift: float) -> torch.Tensor:
        """Return (G + shift·I)⁻¹M."""
        E, e = self.eigenvectors, self.eigenvalues[:, None]
        if E.shape[0] == E.shape[1]:
            return multiply(E, multiply(E.T, M) / (e + shift))
        # On the null space the inverse is 1/shift, so start from that and correct the rest.
        return (M - multiply(E, multiply(E.T, M) * (e / (e + shift)))) / shift


def too_large_to_decompose(rows: int, features: int) -> str | None:
    """Return the reason, for `declines`, of a method that decomposes the smaller of XᵀX and XXᵀ."""
    if (side := min(rows, features)) <= _LARGEST_SIDE:
        return None
    return f"it would decompose a matrix of side {side:,}; give at most {_LARGEST_SIDE:,} rows or features."


def decompose_in_place(K: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the positive e [r] and the Q [n, r] of a positive semidefinite K = Q diag(e) Qᵀ. Q overwrites K."""
    return _positive(*_eigh(K))


def lower_triangle(blocks: Iterable[torch.Tensor], columns: int, device: torch.device) -> torch.Tensor:
    """Sum `block.T @ block`. Factorisations read only the lower triangle, so half of each product is left out."""
    lower = torch.zeros(columns, columns, dtype=torch.float64, device=device)
    for block in blocks:
        for start in range(0, columns, _PANEL_COLUMNS):
            stop = start + _PANEL_COLUMNS
            lower[start:stop, :stop].addmm_(block[:, start:stop].T, block[:, :stop])
    return lower


def _eigh(K: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Decompose K in place, from its upper triangle. LAPACK works column by column, so it is given the transpose."""
    if not K.is_cpu:
        return torch.linalg.eigh(K.T, out=(K.new_empty(len(K)), K.T))
    # On an AMD processor, SciPy's takes two thirds of the time of torch's.
    eigenvalues, eigenvectors = scipy.linalg.eigh(K.numpy().T, overwrite_a=True, check_finite=False, driver="evd")
    return torch.from_numpy(eigenvalues), torch.from_numpy(eigenvectors)


def _positive(eigenvalues: torch.Tensor, eigenvectors: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Drop the eigenvalues that are only rounding error. They come first, so nothing is copied."""
    zeros = int((eigenvalues <= eigenvalues.max() * torch.finfo(eigenvalues.dtype).eps * len(eigenvalues)).sum())
    return eigenvalues[zeros:], eigenvectors[:, zeros:]

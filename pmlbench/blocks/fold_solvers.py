"""Three ways to solve a ridge regression without each fold: over the features, over the rows, and by iteration.

Each has centred rows X [n, d], and `fitted` [K, n], which is false on each model's own fold.
"""

from abc import ABC, abstractmethod

import torch

from pmlbench.blocks.krylov import conjugate_gradients
from pmlbench.blocks.shifted_rows import ShiftedRows
from pmlbench.draws import uniforms

_TOLERANCE = 5e-3  # of a residual, relative to the targets; it leaves about a twentieth of the scores' own noise
_PROBES, _PROBE_TOLERANCE = 16, 3e-2  # for each fold
_MOST_LEVERAGE, _TINY = 0.95, 1e-30


class FoldSolver(ABC):
    """The K regressions, for any targets and λ."""

    @abstractmethod
    def solve(self, Y: torch.Tensor, strength: float) -> tuple[torch.Tensor, torch.Tensor]:
        """Return each model's scores [K, n, C], and their mean weights [d, C]. Y [K, n, C] is 0 where not fitted."""

    @abstractmethod
    def leverages(self, strength: float) -> torch.Tensor:
        """Return the weight [K, n] of each fitted row's target in its own score, and 0 for the other rows."""


class Primal(FoldSolver):
    """W = (XᵀX + λI)⁻¹XᵀY, with a Cholesky factor for each fold."""

    def __init__(self, X: torch.Tensor, fitted: torch.Tensor) -> None:
        self._X, self._fitted = X, fitted
        self._grams = torch.stack([_gram(X[~rows].T) for rows in fitted])
        torch.sub(self._grams.sum(dim=0), self._grams, out=self._grams)
        self._strength, self._factors = torch.nan, list[torch.Tensor]()

    def solve(self, Y: torch.Tensor, strength: float) -> tuple[torch.Tensor, torch.Tensor]:
        moments = _stacked(self._X.T @ _side_by_side(Y), len(Y))
        W = torch.stack([*map(torch.cholesky_solve, moments, self._factorise(strength))])
        return _stacked(self._X @ _side_by_side(W), len(Y)), W.mean(dim=0)

    def leverages(self, strength: float) -> torch.Tensor:
        leverages = torch.zeros(self._fitted.shape)
        for out, factor, rows in zip(leverages, self._factorise(strength), self._fitted, strict=True):
            out[rows] = torch.linalg.solve_triangular(factor, self._X[rows].T, upper=False).square_().sum(dim=0)
        return leverages

    def _factorise(self, strength: float) -> list[torch.Tensor]:
        if strength != self._strength:
            self._strength, self._factors = strength, []  # frees the earlier ones first
            self._factors = [_cholesky(gram, strength) for gram in self._grams]
        return self._factors


class Dual(FoldSolver):
    """W = XᵀA, where A = (XXᵀ + λI)⁻¹Y. One inverse P serves all folds: without fold k it is P − P·ₖPₖₖ⁻¹Pₖ·."""

    def __init__(self, X: torch.Tensor | ShiftedRows, fitted: torch.Tensor) -> None:
        self._X, self._fitted, self._strength = X, fitted, torch.nan
        self._gram = X.gram() if isinstance(X, ShiftedRows) else _gram(X)

    def solve(self, Y: torch.Tensor, strength: float) -> tuple[torch.Tensor, torch.Tensor]:
        self._invert(strength)
        A, scores = _stacked(self._P @ _side_by_side(Y), len(Y)), torch.empty_like(Y)
        for fold, (rows, factor) in enumerate(zip(self._fitted, self._factors, strict=True)):
            held_out = -torch.cholesky_solve(A[fold, ~rows], factor)
            A[fold] += self._P[~rows].T @ held_out
            scores[fold] = (Y[fold] - strength * A[fold]).index_put_((~rows,), held_out)
        return scores, _transposed_times(self._X, (A * self._fitted[:, :, None]).mean(dim=0))

    def leverages(self, strength: float) -> torch.Tensor:
        self._invert(strength)
        removed = [
            torch.linalg.solve_triangular(factor, self._P[~rows], upper=False).square_().sum(dim=0)
            for rows, factor in zip(self._fitted, self._factors, strict=True)
        ]
        return (1 - strength * (self._P.diagonal() - torch.stack(removed))) * self._fitted

    def _invert(self, strength: float) -> None:
        if strength != self._strength:
            self._strength, self._P = strength, torch.cholesky_inverse(_cholesky(self._gram, strength)).T
            self._factors = [torch.linalg.cholesky(self._P[~rows][:, ~rows]) for rows in self._fitted]


class Iterative(FoldSolver):
    """The primal form by conjugate gradients, at a cost that is linear in the entries of X.

    On 50,000 texts, with XᵀX scaled by its diagonal, the scores need half of the steps that the dual form would.
    """

    def __init__(self, X: ShiftedRows, fitted: torch.Tensor) -> None:
        self._X, self._fitted = X, fitted
        self._diagonal = torch.from_numpy(X.F.power(2).sum(axis=0))[:, None]  # roughly, which is enough
        self._W = self._scores = torch.empty(0, 0)  # the last solution

    def solve(self, Y: torch.Tensor, strength: float) -> tuple[torch.Tensor, torch.Tensor]:
        V, mask = _side_by_side(Y), self._mask(Y.shape[2])
        if self._scores.shape != V.shape:
            self._W, self._scores = torch.zeros(self._X.shape[1], V.shape[1]), torch.zeros_like(V)
        # Rounds of a method change the targets little, so the last solution is the start, at its best multiple.
        scores = mask * self._scores
        squares = scores.square().sum(dim=0) + strength * self._W.square().sum(dim=0)
        share = (scores * V).sum(dim=0) / squares.clamp(min=_TINY)
        residuals = self._X.transposed_times(V - share * scores) - strength * share * self._W
        self._W = share * self._W + self._solved(residuals, mask, strength, _TOLERANCE * float(V.norm()))
        self._scores = self._X @ self._W
        return _stacked(self._scores, len(Y)), _stacked(self._W, len(Y)).mean(dim=0)

    def leverages(self, strength: float) -> torch.Tensor:
        """Estimate them by fitting random signs (Hutchinson's method), with one value for all folds' models."""
        mask = self._mask(_PROBES)
        signs = mask * torch.from_numpy(uniforms(tuple(mask.shape), 0, "probes") - 0.5).sign().float()
        W = self._solved(self._X.transposed_times(signs), mask, strength, _PROBE_TOLERANCE * float(signs.norm()))
        return ((signs * (self._X @ W)).sum(dim=1) / mask.sum(dim=1)).clamp(0, _MOST_LEVERAGE) * self._fitted

    def _mask(self, columns: int) -> torch.Tensor:
        return self._fitted.T.repeat_interleave(columns, dim=1).float()

    def _solved(self, B: torch.Tensor, mask: torch.Tensor, strength: float, error: float) -> torch.Tensor:
        """Solve (XᵀX + λI)W = B for each column on its `mask`'s rows, until the scaled residual is about `error`."""
        scales = (self._diagonal + strength).rsqrt()

        def times(V: torch.Tensor) -> torch.Tensor:
            W = scales * V
            return self._X.transposed_times((self._X @ W).mul_(mask)).add_(W, alpha=strength).mul_(scales)

        B = scales * B
        return scales * conjugate_gradients(times, B, 0, error / max(float(B.norm()), _TINY))


def _cholesky(gram: torch.Tensor, strength: float) -> torch.Tensor:
    """Return the lower factor of `gram` + λI."""
    shifted = gram.T.clone()  # it is symmetric, and this is LAPACK's order
    shifted.diagonal().add_(strength)
    return torch.linalg.cholesky(shifted)


def _gram(X: torch.Tensor) -> torch.Tensor:
    """Return XXᵀ. NumPy sees that it is symmetric, and takes half of the time."""
    rows = X.numpy()
    return torch.from_numpy(rows @ rows.T)


def _transposed_times(X: torch.Tensor | ShiftedRows, M: torch.Tensor) -> torch.Tensor:
    return X.transposed_times(M) if isinstance(X, ShiftedRows) else X.T @ M


def _side_by_side(M: torch.Tensor) -> torch.Tensor:
    """From [K, rows, C] to [rows, K·C], so that one product serves all folds."""
    return M.transpose(0, 1).flatten(1)


def _stacked(M: torch.Tensor, folds: int) -> torch.Tensor:
    return M.unflatten(1, (folds, -1)).transpose(0, 1)

"""Ridge regressions that each leave a fold of rows out, so that every row has a score that owes nothing to it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Protocol, cast, runtime_checkable

import numpy as np
import torch
from scipy.sparse import issparse
from sklearn.utils.sparsefuncs import mean_variance_axis
from torch import nn

from pmlbench.arrays import Floats
from pmlbench.blocks.fold_solvers import Dual, FoldSolver, Iterative, Primal
from pmlbench.blocks.shifted_rows import ShiftedRows
from pmlbench.draws import permutation
from pmlbench.protocol.splits import deal

_PSEUDO_FEATURES = 8
_WEAKEST_TRIED, _FIRST_STRENGTH, _MOST_STRENGTH = 1 / 16, 2.0, 256.0  # for rows of about unit length
_LEAST_STRENGTH = 1e-5  # a row; it bounds the condition number, which a float32 factorisation needs
_LEAST_SLACK, _TINY = 1e-5, 1e-12
_BLOCK_LABELS = 1024  # fitted at once, to bound the memory; each label's regression is its own
# Measured, in units in which the exact solution costs n·min(n, d)². Iteration pays for each entry, row and column.
_COST_OF_ENTRY, _ENTRIES_OF_ROW, _MOST_EXACT_COST = 300, 10, 3000**3


@dataclass(frozen=True)
class CrossFit:
    """A judgement of every pair by a model that did not see the pair's fold."""

    rates: torch.Tensor  # [C]: the chance that a false label is a candidate
    logits: torch.Tensor  # [n, C]: the log-odds that a label is true, from the features alone
    posteriors: torch.Tensor  # [n, C]: the chance that a label is true, given the candidates too
    # From the truth [n, C] about a random sample of the candidates, NaN elsewhere, to posteriors that learnt from it.
    learn: Callable[[Floats], Floats] | None = field(default=None, kw_only=True)


@runtime_checkable
class CrossFitting(Protocol):
    """A method that can audit candidates. With `judges_sparse = True`, it is given sparse features as a CSR array."""

    def cross_fit(self, features: Any, candidates: torch.Tensor, folds: torch.Tensor) -> CrossFit:
        """Judge `candidates` [n, C], given each row's fold [n]."""


class UnitRows(nn.Module):
    """Centres rows, and scales each to about unit length, so that outliers do not steer a regression.

    A few features of average size are counted into the length. Without them a short row would lose its magnitude.
    """

    mean: torch.Tensor
    padding: torch.Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("padding", torch.ones(()))

    def fit(self, features: Any) -> "UnitRows":
        """Take the mean and the padding from the training rows [n, d], which are a tensor or a CSR array."""
        if issparse(features):
            means, variances = mean_variance_axis(features.astype(np.float64), axis=0)
            self.mean, variance = torch.from_numpy(means).float(), torch.tensor(variances.mean(), dtype=torch.float32)
        else:
            self.mean = features.mean(dim=0)
            variance = (features - self.mean).square_().mean()
        self.padding = _PSEUDO_FEATURES * variance + _TINY
        return self

    def forward(self, features: Any) -> Any:
        """Return a tensor for a tensor, and `ShiftedRows` for a CSR array."""
        if issparse(features):
            rows = ShiftedRows.of(features, self.mean)
            return rows.scaled((rows.squared_lengths() + self.padding).rsqrt())
        centred = features - self.mean
        return centred * (centred.square().sum(dim=1, keepdim=True) + self.padding).rsqrt()


def as_rows(features: Any) -> Any:
    """Return an array as a float32 tensor. A CSR array stays one."""
    return features if issparse(features) else torch.tensor(features, dtype=torch.float32)


def random_folds(rows: int, folds: int, seed: int, groups: Any = None) -> torch.Tensor:
    """Return each row's fold [n], from 0. Given `groups` [n], and at least one for each fold, they stay whole."""
    if groups is not None and len(np.unique(groups)) >= folds:
        return torch.from_numpy(deal(groups, folds, seed, "cross-fitting"))
    return torch.from_numpy(permutation(rows, seed, "cross-fitting") % folds)


class FoldRidges:
    """For each fold k, the W_k that minimises ‖Y − XW‖² + λ‖W‖² over the rows of all other folds.

    X [n, d] is centred here, and Y by the mean of the rows that are fitted. Sparse rows take conjugate gradients where
    those are cheaper. Beyond the size of 3,000 texts, the leave-one-out scores of `fit` then have estimated leverages.
    """

    def __init__(self, X: torch.Tensor | ShiftedRows, folds: torch.Tensor) -> None:
        self.mean = X.mean() if isinstance(X, ShiftedRows) else X.mean(dim=0)
        self._X, self.folds = X - self.mean, folds.unique(return_inverse=True)[1]
        self._fitted = self.folds != torch.arange(int(self.folds.max()) + 1)[:, None]  # [K, n]
        self._exact_cost = X.shape[0] * min(X.shape) ** 2
        self._best = _FIRST_STRENGTH  # where the next search starts

    def best_strength(self, Y: torch.Tensor) -> float:
        """Return the power of 2 with the least squared error out of fold, doubling or halving λ while that falls."""

        @cache
        def error(strength: float) -> float:
            blocks = self._solved(self._solver(Y), Y, strength)
            return sum(float(self.out_of_fold(T - scores).square().sum(dtype=torch.float64)) for T, scores, _ in blocks)

        while self._best < _MOST_STRENGTH and error(2 * self._best) <= error(self._best):
            self._best *= 2
        while self._best > _WEAKEST_TRIED and error(self._best / 2) < error(self._best):
            self._best /= 2
        return self._best

    def use(self, strength: float) -> None:
        """Set λ for every later `fit` and `held_out`."""
        self._strength = strength
        self._leverages: torch.Tensor | None = None

    def held_out(self, Y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Fit targets Y [n, C]. Return the scores [n, C] out of fold, and the models' mean W [d, C]."""
        parts = [(self.out_of_fold(scores), W) for _, scores, W in self._solved(self._solver(Y), Y, self._strength)]
        return torch.hstack([scores for scores, _ in parts]), torch.hstack([W for _, W in parts])

    def fit(self, Y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Fit each fold's model to targets Y [n, C] or [K, n, C]. Return their scores [K, n, C] and mean W [d, C].

        A row that a model was fitted on has its leave-one-out score.
        """
        solver = self._exact if self._exact_cost <= _MOST_EXACT_COST else self._solver(Y)
        if self._leverages is None:
            self._leverages = solver.leverages(self._bounded(self._strength))[:, :, None]
        result, means = torch.empty(len(self._fitted), *Y.shape[-2:]), []
        blocks = zip(self._solved(solver, Y, self._strength), result.split(_BLOCK_LABELS, dim=-1), strict=True)
        for (centred, scores, W), out in blocks:
            torch.div(scores - self._leverages * centred, (1 - self._leverages).clamp(min=_LEAST_SLACK), out=out)
            means.append(W)
        return result, torch.hstack(means)

    def out_of_fold(self, scores: torch.Tensor) -> torch.Tensor:
        """Return, of scores [K, n, C], each row's from the model that never saw its fold."""
        return scores[self.folds, torch.arange(len(self.folds))]

    def _solved(self, solver: FoldSolver, Y: torch.Tensor, strength: float) -> Iterator[tuple[torch.Tensor, ...]]:
        """Yield, for each block of labels, each model's centred targets and scores [K, n, C], and the mean W."""
        fitted = self._fitted[:, :, None].float()
        shares = (fitted / fitted.sum(dim=1, keepdim=True).clamp(min=1)).mT
        for block in Y.split(_BLOCK_LABELS, dim=-1):
            centred = block - shares @ block
            yield centred, *solver.solve(centred * fitted, self._bounded(strength))

    def _bounded(self, strength: float) -> float:
        return max(strength, _LEAST_STRENGTH * len(self.folds))

    def _solver(self, Y: torch.Tensor) -> FoldSolver:
        if not isinstance(self._X, ShiftedRows):
            return self._exact
        cost = Y.shape[-1] * _COST_OF_ENTRY * (self._X.F.nnz + _ENTRIES_OF_ROW * sum(self._X.shape))
        return self._iterative if cost < self._exact_cost else self._exact

    @cached_property
    def _iterative(self) -> FoldSolver:
        return Iterative(cast("ShiftedRows", self._X), self._fitted)

    @cached_property
    def _exact(self) -> FoldSolver:
        if 2 * self._X.shape[1] > self._X.shape[0]:  # the primal form has a factor for each fold
            return Dual(self._X, self._fitted)
        return Primal(self._X.dense() if isinstance(self._X, ShiftedRows) else self._X, self._fitted)


def candidates_among_least_likely(scores: torch.Tensor, candidates: torch.Tensor) -> tuple[torch.Tensor, int]:
    """Count each label's candidates [C] in the half of the rows that score lowest, and give that half's size.

    Where labels are mostly absent and the scores are out of fold, these candidates are false.
    """
    half = max(len(scores) // 2, 1)
    return candidates.gather(0, scores.argsort(dim=0, stable=True)[:half]).sum(dim=0), half

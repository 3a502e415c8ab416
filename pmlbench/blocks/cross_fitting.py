"""Ridge regressions that each leave a fold of rows out, so that every row has a score that owes nothing to it."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import nn

from pmlbench.draws import permutation
from pmlbench.protocol.splits import deal

_PSEUDO_FEATURES = 8
_STRENGTHS = [2.0**power for power in range(8, -5, -1)]  # for rows of about unit length
_LEAST_STRENGTH = 1e-5  # a row; it bounds the condition number, which a float32 factorisation needs
_LEAST_SLACK, _TINY = 1e-5, 1e-12
_BLOCK_LABELS = 1024  # fitted at once, to bound the memory; each label's regression is its own


@dataclass(frozen=True)
class CrossFit:
    """A judgement of every pair by a model that did not see the pair's fold."""

    rates: torch.Tensor  # [C]: the chance that a false label is a candidate
    logits: torch.Tensor  # [n, C]: the log-odds that a label is true, from the features alone
    posteriors: torch.Tensor  # [n, C]: the chance that a label is true, given the candidates too


@runtime_checkable
class CrossFitting(Protocol):
    """A method that can audit candidates."""

    def cross_fit(
        self,
        features: torch.Tensor,
        candidates: torch.Tensor,
        folds: torch.Tensor,
        verdicts: torch.Tensor | None = None,
    ) -> CrossFit:
        """Judge `candidates` [n, C], given each row's fold [n]. `verdicts` is 1 or 0 where known, and NaN elsewhere."""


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

    def fit(self, features: torch.Tensor, width: int | None = None) -> "UnitRows":
        """Take the mean and the padding from the training rows [n, d], which may be coordinates of `width` features."""
        variances, self.mean = torch.var_mean(features, dim=0, correction=0)
        self.padding = _PSEUDO_FEATURES * variances.mean() * (len(variances) / (width or len(variances))) + _TINY
        return self

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        centred = features - self.mean
        return centred * (centred.square().sum(dim=1, keepdim=True) + self.padding).rsqrt()


def random_folds(rows: int, folds: int, seed: int, groups: Any = None) -> torch.Tensor:
    """Return each row's fold [n], from 0. Given `groups` [n], and at least one for each fold, they stay whole."""
    if groups is not None and len(np.unique(groups)) >= folds:
        return torch.from_numpy(deal(groups, folds, seed, "cross-fitting"))
    return torch.from_numpy(permutation(rows, seed, "cross-fitting") % folds)


class FoldRidges:
    """For each fold k, the W_k that minimises ‖Y − XW‖² + λ‖W‖² over the rows of all other folds.

    X [n, d] is centred here, and Y by the mean of the rows that are fitted.
    """

    def __init__(self, X: torch.Tensor, folds: torch.Tensor) -> None:
        self.mean = X.mean(dim=0)
        self._X, self._basis = X - self.mean, None
        if X.shape[1] > len(X):  # the rows span at most n dimensions, and W lies among them
            self._basis, triangle = torch.linalg.qr(self._X.T)
            self._X = triangle.T.contiguous()
        self.folds = folds.unique(return_inverse=True)[1]
        self._held_out = self.folds == torch.arange(int(self.folds.max()) + 1)[:, None]  # [K, n]
        parts = [self._X[rows].T @ self._X[rows] for rows in self._held_out]
        whole = sum(parts)
        self._grams = [whole - part for part in parts]
        self._fitted = (~self._held_out).float()[:, :, None]  # [K, n, 1]

    def best_strength(self, Y: torch.Tensor) -> float:
        """Return the λ with the least squared error out of fold, halving from a large one while that falls."""
        centred = self._centred(Y)
        moments, best = self._X.T @ (centred * self._fitted), (torch.inf, _STRENGTHS[0])
        for strength in _STRENGTHS:
            error = 0.0
            for fold, (factor, rows) in enumerate(zip(self._factorise(strength), self._held_out, strict=True)):
                scores = self._X[rows] @ torch.cholesky_solve(moments[fold], factor)
                error += float((centred[fold, rows] - scores).square().sum(dtype=torch.float64))
            if error >= best[0]:
                break
            best = error, strength
        return best[1]

    def use(self, strength: float) -> None:
        """Set λ for every later `fit`."""
        self._factors: list[torch.Tensor] = []  # frees the earlier ones first, each as large as a Gram matrix
        self._factors = self._factorise(strength)
        solved = (torch.linalg.solve_triangular(factor, self._X.T, upper=False) for factor in self._factors)
        self._leverages = torch.stack([part.square_().sum(dim=0) for part in solved])[:, :, None] * self._fitted

    def fit(self, Y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Fit each fold's model to targets Y [n, C] or [K, n, C]. Return their scores [K, n, C] and mean W [d, C].

        A row that a model was fitted on has its leave-one-out score.
        """
        scores, means = torch.empty(len(self._factors), *Y.shape[-2:]), []
        for block, out in zip(Y.split(_BLOCK_LABELS, dim=-1), scores.split(_BLOCK_LABELS, dim=-1), strict=True):
            centred = self._centred(block) * self._fitted
            pairs = zip(self._X.T @ centred, self._factors, strict=True)
            W = torch.stack([torch.cholesky_solve(moments, factor) for moments, factor in pairs])
            torch.div(self._X @ W - self._leverages * centred, (1 - self._leverages).clamp(min=_LEAST_SLACK), out=out)
            means.append(W.mean(dim=0) if self._basis is None else self._basis @ W.mean(dim=0))
        return scores, torch.cat(means, dim=1)

    def out_of_fold(self, scores: torch.Tensor) -> torch.Tensor:
        """Return, of scores [K, n, C], each row's from the model that never saw its fold."""
        return scores[self.folds, torch.arange(len(self.folds))]

    def _centred(self, Y: torch.Tensor) -> torch.Tensor:
        return Y - (Y * self._fitted).sum(dim=1, keepdim=True) / self._fitted.sum(dim=1, keepdim=True).clamp(min=1)

    def _factorise(self, strength: float) -> list[torch.Tensor]:
        shift = max(strength, _LEAST_STRENGTH * len(self._X)) * torch.eye(self._X.shape[1])
        return [torch.linalg.cholesky(gram + shift) for gram in self._grams]


def candidates_among_least_likely(scores: torch.Tensor, candidates: torch.Tensor) -> tuple[torch.Tensor, int]:
    """Count each label's candidates [C] in the half of the rows that score lowest, and give that half's size.

    Where labels are mostly absent and the scores are out of fold, these candidates are false.
    """
    half = max(len(scores) // 2, 1)
    return candidates.gather(0, scores.argsort(dim=0, stable=True)[:half]).sum(dim=0), half

"""Ridge regression on a design, with the closed forms that choose its strength without a validation set."""

import copy
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from pmlbench.blocks.design import Design
from pmlbench.blocks.gram import Gram
from pmlbench.blocks.operators import identity, multiply
from pmlbench.blocks.reuse import Tensors, fingerprint

_TINY = torch.finfo(torch.float64).eps  # a single row leaves no degree of freedom to divide by
_LARGEST_GROUP = 256  # a larger one is left out in parts, as the cost grows with the square of its size
_JITTER = 1e-6  # a group may have all the leverage of some direction


class LeastSquares:
    """The problem ‖Y − XW‖², reduced to XᵀX and XᵀY. With a free intercept Y is centred, like X."""

    def __init__(self, design: Design, targets: NDArray[Any]) -> None:
        self.design, self.gram = design, design.gram
        self._has_bias = design.intercept == "free"
        Y = torch.from_numpy(targets.astype(float)).to(design.device)
        self.bias = Y.mean(0) * self._has_bias  # [C]
        self.Y = Y - self.bias  # [n, C]
        self._key = fingerprint(targets)
        (self.B,) = design.shared(("XᵀY", self._key), lambda: (design.transposed_times(self.Y),))  # [d, C]
        self.total = float(self.Y.square().sum())  # ‖Y‖²

    def rotated(self) -> Self:
        """Return the problem of EᵀW, where XᵀX = E diag(e) Eᵀ. Its `gram` is diagonal; its `design` is still X."""
        problem, E, e = copy.copy(self), self.gram.eigenvectors, self.gram.eigenvalues
        problem.gram, problem.B = Gram(e, identity(len(e))), multiply(E.T, self.B)
        return problem

    def squared_error(self, W: torch.Tensor) -> float:
        """Return ‖Y − XW‖², without a pass over the rows."""
        return self.total + float((W * (self.gram.times(W) - 2 * self.B)).sum())

    def ridge_weights(self, strength: float) -> torch.Tensor:
        """Return the W [d, C] that minimises ‖Y − XW‖² + strength·‖W‖²."""
        E, e = self.gram.eigenvectors, self.gram.eigenvalues[:, None]
        return E @ (E.T @ self.B / (e + strength))

    def generalised_cross_validation_strength(self, least_freedom: float = 0) -> float:
        """Return the strength with the least leave-one-out error if every row had the mean leverage.

        It passes over those whose residuals keep under `least_freedom` of the rows as degrees of freedom. With more
        features than rows, one repeated row is enough to make that error vanish with the strength.
        """
        strengths, e = self._strengths(), self.gram.eigenvalues[:, None]
        explained = (self.gram.eigenvectors.T @ self.B).square().sum(1)  # [r]
        errors = self.total - explained @ ((e + 2 * strengths) / (e + strengths).square())
        freedom = self.design.rows - self._has_bias - (e / (e + strengths)).sum(0)
        errors /= freedom.clamp(min=_TINY).square()
        is_allowed = freedom.clamp(min=0) >= least_freedom * float(freedom[-1])
        return float(strengths[errors.where(is_allowed, torch.inf).argmin()])

    def leave_one_out_strength(self, groups: Any = None) -> float:
        """Return the strength with the least squared leave-one-out error. Any `groups` [n] are left out whole."""
        strengths = self._strengths()

        def measure() -> Tensors:
            blocks, moments = self.design.rotated_blocks(), self.gram.eigenvectors.T @ self.B
            return (
                leave_one_out_errors(blocks, self.gram.eigenvalues, moments, self.Y, strengths, self._has_bias, groups),
            )

        (errors,) = self.design.shared(("leave-one-out", self._key, groups_key(groups)), measure)
        return float(strengths[errors.argmin()])

    def _strengths(self) -> torch.Tensor:
        return strengths_around(self.gram.mean_eigenvalue, self.design.device)


class FixedRidge:
    """The problems ‖T − XW − b‖² + strength·‖W‖² for any targets T, where X is dense and has few enough columns.

    With one strength, Cholesky's factor serves in place of XᵀX's eigenvectors, and takes a twentieth of their time.
    """

    def __init__(self, design: Design, strength: float) -> None:
        G = design.cross_products().clone()
        G.diagonal().add_(max(strength, _TINY * float(G.trace())))  # less would be lost to rounding
        self._factor, self._X = torch.linalg.cholesky(G), design.matrix()
        self._has_bias = design.intercept == "free"

    def fit(self, T: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return W [d, C], b [C] and XW + b [n, C], in float64."""
        bias = T.mean(dim=0) * self._has_bias
        half = torch.linalg.solve_triangular(self._factor, multiply(self._X.T, T - bias).double(), upper=False)
        W = torch.linalg.solve_triangular(self._factor.T, half, upper=True)
        return W, bias, multiply(self._X, W) + bias


def groups_key(groups: Any) -> Hashable:
    """Return a key that stands for `groups` [n] of any type, or for none."""
    return None if groups is None else fingerprint(np.unique(groups, return_inverse=True)[1])


def strengths_around(unit: float, device: torch.device) -> torch.Tensor:
    """Return 33 ridge strengths: four to a decade, for four decades either side of `unit`."""
    return unit * torch.logspace(-4, 4, 33, dtype=torch.float64, device=device)


def leave_one_out_errors(
    blocks: Iterable[tuple[slice, torch.Tensor]],
    eigenvalues: torch.Tensor,
    moments: torch.Tensor,
    Y: torch.Tensor,
    strengths: torch.Tensor,
    has_bias: bool,
    groups: Any = None,
) -> torch.Tensor:
    """Return, for each strength, the squared leave-one-out error of a ridge regression from Z [n, r] to Y [n, C].

    `blocks` yields Z's rows, ZᵀZ is diag(`eigenvalues`), and `moments` is ZᵀY. With a bias, Z and Y are centred.
    """
    errors, inverses = torch.zeros_like(strengths), 1 / (eigenvalues[:, None] + strengths)  # [r, strengths]
    if groups is not None:
        Z = torch.cat([block for _, block in blocks])
        for batch in _groups_by_size(groups):
            members, targets = Z[batch], Y[batch]
            for index, one in enumerate(inverses.T.contiguous()):
                weighted = members * one
                held_out = _without_group(weighted @ members.mT + has_bias / len(Z), targets - weighted @ moments)
                errors[index] += held_out.square().sum()
        return errors
    for rows, Z in blocks:
        # Leaving a row out divides its training residual by one minus its leverage.
        slack = (1 - has_bias / len(Y) - Z.square() @ inverses).clamp(min=_TINY)
        for index in range(len(strengths)):
            residuals = Y[rows] - multiply(Z, inverses[:, index, None] * moments)
            errors[index] += (residuals / slack[:, index, None]).square().sum()
    return errors


def held_out_residuals(
    Z: torch.Tensor, residuals: torch.Tensor, inverses: torch.Tensor, has_bias: bool, groups: Any
) -> torch.Tensor:
    """Return each row's residual [n, C] under the regression without its group, from those under the whole one.

    They are (I − H)⁻¹ times the group's `residuals`, where H = Z·diag(`inverses`)·Zᵀ on the group's rows.
    """
    held_out = torch.empty_like(residuals)
    for rows in _groups_by_size(groups):
        members = Z[rows]
        held_out[rows] = _without_group((members * inverses) @ members.mT + has_bias / len(Z), residuals[rows])
    return held_out


def _groups_by_size(groups: Any) -> Iterator[torch.Tensor]:
    """Yield the rows [groups, size] of a few groups of one size at a time."""
    numbers = np.unique(groups, return_inverse=True)[1]
    order, sizes = np.argsort(numbers, kind="stable"), np.bincount(numbers)
    starts = sizes.cumsum() - sizes
    for size in np.unique(sizes):
        members = torch.from_numpy(order[starts[sizes == size, None] + np.arange(size)])
        for rows in members.split(_LARGEST_GROUP, dim=1):
            yield from rows.split(_LARGEST_GROUP // rows.shape[1])


def _without_group(leverages: torch.Tensor, residuals: torch.Tensor) -> torch.Tensor:
    return torch.linalg.solve((1 + _JITTER) * torch.eye(leverages.shape[-1]).to(leverages) - leverages, residuals)

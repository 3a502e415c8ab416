"""Ridge regression by conjugate gradients, which need only products with the rows or with their kernel."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from scipy.linalg import eigh_tridiagonal
from scipy.sparse import csr_array

from pmlbench.arrays import Floats, Indices
from pmlbench.blocks.least_squares import strengths_around
from pmlbench.blocks.operators import multiply
from pmlbench.blocks.reuse import fingerprint, reused
from pmlbench.blocks.sparse_products import SparseProducts
from pmlbench.data.groups import equal_inputs
from pmlbench.draws import uniforms

Times = Callable[[torch.Tensor], torch.Tensor]  # from V [n, k] to KV, in any precision

DENSE_PROBES = 20  # more columns cost a dense product little
_PROBES, _LABELS = 4, 28  # columns from which the cross-validation error is estimated
_STEPS, _SETTLED = 5, 3e-4  # an estimate has settled when at least so many more steps change it by less than this share
_SHIFT = 1e-2  # of the middle strength; it keeps K + shift·I positive definite
_TOLERANCE, _MOST_STEPS = 1e-4, 1000  # of a solution's residual, relative to its targets
_SINGLE_SHARE = 0.9  # with fewer groups than this share of the rows, one row of each is too few to choose λ
_TINY = 1e-30


def conjugate_gradients(times: Times, V: torch.Tensor, shift: float, tolerance: float = _TOLERANCE) -> torch.Tensor:
    """Return the A [n, k] that solves (K + shift·I)A = V, for a positive semidefinite K. Columns do not interact."""
    for A, is_solved, *_ in islice(_iterates(times, V, shift, tolerance), _MOST_STEPS):  # noqa: B007
        if is_solved:
            break
    return A


def centred(times: Times) -> Times:
    """Return the product with the K of centred rows, given that of the rows. It is for a V whose columns sum to 0."""

    def product(V: torch.Tensor) -> torch.Tensor:
        KV = times(V).to(V.dtype)
        return KV - KV.mean(dim=0)

    return product


def best_strength(times: Times, Y: torch.Tensor, strengths: Floats, probes: int = _PROBES) -> float:
    """Return the λ, of these rising ones, that generalised cross-validation picks by ‖RY‖² / tr(R)².

    Here R = λ(K + λI)⁻¹, and both K and Y [n, C] are centred. The steps of conjugate gradients give a Gauss quadrature
    of vᵀf(K)v for any f, and so for every λ at once. So many `probes` of random signs, as v, estimate the trace.
    """
    signs = torch.from_numpy(np.sign(uniforms((len(Y), probes), 0, "probes") - 0.5)).to(Y)
    largest = Y.square().sum(dim=0).argsort(descending=True, stable=True)[:_LABELS]  # they hold most of the error
    V, shift = torch.hstack([signs - signs.mean(dim=0), Y[:, largest]]), _SHIFT * float(np.median(strengths))
    iterates, squares = _iterates(times, V, shift, _TOLERANCE), V.square().sum(dim=0).numpy(force=True)
    steps, errors = list[torch.Tensor](), np.zeros_like(strengths)
    while len(steps) < _MOST_STEPS:
        steps += [torch.stack(step[2:]) for step in islice(iterates, max(_STEPS, len(steps) // 3))]
        taken = torch.stack(steps).cpu().double().numpy()
        earlier, errors = errors, _estimated_errors(squares, taken, probes, shift, strengths)
        # The estimates settle from the largest λ down. Until then, that of a small λ may be far too low.
        first = max(np.flatnonzero(abs(errors - earlier) > _SETTLED * errors), default=-1) + 1
        if first == 0 or (first < len(errors) and errors[first:].argmin() > 0):
            break
    return float(strengths[first + errors[first:].argmin()])


def dense_strength(features: Floats, targets: Any) -> float:
    """Return what `best_strength` picks for a ridge regression on dense features whose columns are centred."""
    X, Y = torch.from_numpy(features), torch.from_numpy(targets - targets.mean(axis=0))
    strengths = strengths_around(max(float(X.square().mean(dim=1).sum()), _TINY), X.device).numpy()
    return best_strength(centred(lambda V: multiply(X, multiply(X.T, V))), Y, strengths, DENSE_PROBES)


def distinct_rows(features: Any) -> Indices:
    """Return the number of each row that repeats no earlier one."""
    return np.unique(equal_inputs(features), return_index=True)[1]


def has_few_copies(groups: Any) -> bool:
    """Return whether `best_strength` can serve, on one row of each group. A row's copies would vouch for it."""
    return groups is None or len(np.unique(groups)) >= _SINGLE_SHARE * len(groups)


class SparseRidge:
    """The problem ‖Y − XW − b‖² + λ‖W‖², through (K + λI)A = Y, where K = XXᵀ and X and Y are centred."""

    def __init__(self, features: Any, targets: Any) -> None:
        self._X, self._shares = csr_array(features, dtype=np.float32), targets.mean(axis=0)
        self._Y, products = torch.from_numpy(targets - self._shares), SparseProducts(self._X)
        self._times = centred(lambda V: products.times(products.transposed_times(V)))
        self._mean = self._X.T @ np.full(len(targets), 1 / len(targets))
        trace = np.square(self._X.data).sum(dtype=np.float64) - len(targets) * self._mean @ self._mean
        self.mean_eigenvalue = max(float(trace) / len(self._mean), _TINY)  # of XᵀX

    def best_strength(self, strengths: Floats) -> float:
        """Return the λ, of these rising ones, that generalised cross-validation picks."""
        key = "sparse ridge", *map(fingerprint, (self._X, self._Y.numpy(), strengths))
        chosen = float(reused(key, lambda: (np.array(best_strength(self._times, self._Y, strengths)),))[0])
        if chosen > strengths[0]:
            return chosen
        # Rows that repeat with their targets make the estimated error vanish with λ, so ask again without the copies.
        rows = distinct_rows(self._X)
        if len(rows) in (1, len(self._Y)):
            return chosen
        return SparseRidge(self._X[rows], self._Y.numpy()[rows]).best_strength(strengths)

    def solve(self, strength: float) -> tuple[Floats, Floats]:
        """Return the coefficients [C, d] and the intercepts [C]."""
        A = conjugate_gradients(self._times, self._Y, strength).numpy()
        coefficients = (self._X.T @ (A - A.mean(axis=0))).T
        return coefficients, self._shares - coefficients @ self._mean


def _iterates(
    times: Times, V: torch.Tensor, shift: float, tolerance: float
) -> Iterator[tuple[torch.Tensor, bool, torch.Tensor, torch.Tensor]]:
    """Yield each step's solution of (K + shift·I)A = V, whether it is close enough, and each column's α and β."""
    A, residuals, directions = torch.zeros_like(V), V.clone(), V.clone()
    squares = V.square().sum(dim=0)
    enough = tolerance**2 * squares
    while True:
        products = times(directions).to(V.dtype).add(directions, alpha=shift)
        alpha = (squares > enough) * squares / (directions * products).sum(dim=0).clamp(min=_TINY)
        A.addcmul_(alpha, directions)
        residuals.addcmul_(alpha, products, value=-1)
        squares, earlier = residuals.square().sum(dim=0), squares
        beta = (alpha > 0) * squares / earlier.clamp(min=_TINY)
        directions = residuals.addcmul(beta, directions)
        yield A, bool((squares <= enough).all()), alpha, beta


def _estimated_errors(squares: Floats, steps: Floats, probes: int, shift: float, strengths: Floats) -> Floats:
    """Return ‖RY‖² / tr(R)² for each λ, from each column's squared length and its α and β [steps, 2, columns]."""
    errors, traces = np.zeros((2, len(strengths)))
    for column, (alpha, beta) in enumerate(steps.T):
        if taken := np.count_nonzero(alpha):
            alpha, beta = alpha[:taken], beta[: taken - 1]
            diagonal = 1 / alpha + np.append(0, beta / alpha[:-1])  # of Lanczos' tridiagonal matrix
            nodes, vectors = eigh_tridiagonal(diagonal, np.sqrt(beta) / alpha[:-1])
            R, weights = strengths / ((nodes - shift).clip(0)[:, None] + strengths), squares[column] * vectors[0] ** 2
            if column < probes:
                traces += weights @ R
            else:
                errors += weights @ R**2
    return errors / traces**2

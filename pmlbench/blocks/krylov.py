"""Ridge regression on large sparse rows by conjugate gradients, which need only products with the rows."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.sparse import csr_array

from pmlbench.arrays import Floats
from pmlbench.draws import uniforms

_PROBES, _LABELS = 4, 28  # columns from which the cross-validation error is estimated
_STEPS, _SETTLED = 5, 3e-4  # an estimate has settled when at least so many more steps change it by less than this share
_SHIFT = 1e-2  # of the mean eigenvalue; it keeps K + shift·I positive definite
_TOLERANCE, _MOST_STEPS = 1e-4, 1000  # of a solution's residual, relative to its targets
_TINY = 1e-30


class SparseRidge:
    """The problem ‖Y − XW − b‖² + λ‖W‖², through (K + λI)A = Y, where K = XXᵀ and X and Y are centred."""

    def __init__(self, features: Any, targets: Any) -> None:
        self._X, self._shares = csr_array(features, dtype=np.float32), targets.mean(axis=0)
        self._Y = targets - self._shares
        self._mean = self._X.T @ np.full(len(targets), 1 / len(targets))
        trace = np.square(self._X.data).sum(dtype=np.float64) - len(targets) * self._mean @ self._mean
        self.mean_eigenvalue = max(float(trace) / len(self._mean), _TINY)  # of XᵀX

    def best_strength(self, strengths: Floats) -> float:
        """Return the λ, of these rising ones, that generalised cross-validation picks by ‖RY‖² / tr(R)².

        Here R = λ(K + λI)⁻¹. The steps of conjugate gradients give a Gauss quadrature of vᵀf(K)v for any f, and so for
        every λ at once. Random signs in the place of v estimate the trace.
        """
        signs = np.sign(uniforms((len(self._Y), _PROBES), 0, "probes") - 0.5)
        largest = np.argsort(-np.square(self._Y).sum(axis=0), kind="stable")[:_LABELS]  # they hold most of the error
        V, shift = np.hstack([signs - signs.mean(axis=0), self._Y[:, largest]]), _SHIFT * self.mean_eigenvalue
        iterates, steps, errors = self._iterates(V, shift), list[tuple[Floats, Floats]](), np.zeros_like(strengths)
        while len(steps) < _MOST_STEPS:
            steps += [(alpha, beta) for _, _, alpha, beta in islice(iterates, max(_STEPS, len(steps) // 3))]
            earlier, errors = errors, _estimated_errors(np.square(V).sum(axis=0), np.array(steps), shift, strengths)
            # The estimates settle from the largest λ down. Until then, that of a small λ may be far too low.
            first = max(np.flatnonzero(abs(errors - earlier) > _SETTLED * errors), default=-1) + 1
            if first == 0 or (first < len(errors) and errors[first:].argmin() > 0):
                break
        return float(strengths[first + errors[first:].argmin()])

    def solve(self, strength: float) -> tuple[Floats, Floats]:
        """Return the coefficients [C, d] and the intercepts [C]."""
        for A, is_solved, *_ in islice(self._iterates(self._Y, strength), _MOST_STEPS):  # noqa: B007
            if is_solved:
                break
        coefficients = (self._X.T @ (A - A.mean(axis=0))).T
        return coefficients, self._shares - coefficients @ self._mean

    def _iterates(self, V: Floats, shift: float) -> Iterator[tuple[Floats, bool, Floats, Floats]]:
        """Yield each step's solution of (K + shift·I)A = V, whether it is close enough, and each column's α and β."""
        A, residuals, directions = np.zeros_like(V), V.copy(), V.copy()
        squares = np.square(V).sum(axis=0)
        enough = _TOLERANCE**2 * squares
        while True:
            products = (self._X @ (self._X.T @ directions.astype(np.float32))).astype(np.float64)
            products += shift * directions - products.mean(axis=0)  # the directions are centred, so this centres X
            alpha = (squares > enough) * squares / (directions * products).sum(axis=0).clip(_TINY)
            A += alpha * directions
            residuals -= alpha * products
            squares, earlier = np.square(residuals).sum(axis=0), squares
            beta = (alpha > 0) * squares / earlier.clip(_TINY)
            directions = residuals + beta * directions
            yield A, bool((squares <= enough).all()), alpha, beta


def _estimated_errors(squares: Floats, steps: Floats, shift: float, strengths: Floats) -> Floats:
    """Return ‖RY‖² / tr(R)² for each λ, from each column's squared length and its α and β [steps, 2, columns]."""
    errors, traces = np.zeros((2, len(strengths)))
    for column, (alpha, beta) in enumerate(steps.T):
        if taken := np.count_nonzero(alpha):
            alpha, beta = alpha[:taken], beta[: taken - 1]
            diagonal = 1 / alpha + np.append(0, beta / alpha[:-1])  # of Lanczos' tridiagonal matrix
            nodes, vectors = eigh_tridiagonal(diagonal, np.sqrt(beta) / alpha[:-1])
            R, weights = strengths / ((nodes - shift).clip(0)[:, None] + strengths), squares[column] * vectors[0] ** 2
            if column < _PROBES:
                traces += weights @ R
            else:
                errors += weights @ R**2
    return errors / traces**2

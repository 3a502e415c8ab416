"""PML-PLR's n × n matrices, none of which need be held whole: the weights R, and the squared distances D."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, minres
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from pmlbench.blocks.neighbors import distance_blocks, keeps_distances, squared_distances
from pmlbench.blocks.operators import multiply
from pmlbench.blocks.types import Floats

BLOCK_ENTRIES, KEPT_ENTRIES = 2**20, 2**25
SOLVER_TOLERANCE = {np.dtype(np.float64): 1e-12, np.dtype(np.float32): 1e-7}
RUN = 32  # sorted values that are summed at once


class Reconstruction:
    """R [n, n], whose rows are those of MHᵀ, each projected onto the probability simplex, in the precision `dtype`.

    It is far from sparse. So with many rows, each product makes it again from the thin factors.
    """

    def __init__(self, M: Floats, H: Floats, dtype: Any) -> None:
        # A row's projection ignores a constant, which would cost digits.
        self._M, self._H = M.astype(dtype), (H - H.mean(axis=0)).astype(dtype)
        self._shifts = np.concatenate([simplex_shifts(self._M[rows] @ self._H.T) for rows in _row_blocks(len(M))])
        self._kept = list(self._computed()) if len(M) ** 2 <= KEPT_ENTRIES else None

    def blocks(self) -> Iterable[tuple[slice, torch.Tensor]]:
        return self._kept or self._computed()

    def rows(self, rows: slice) -> torch.Tensor:
        values = torch.from_numpy(self._M[rows] @ self._H.T)
        return values.sub_(self._tensor(self._shifts[rows, None])).relu_()

    def products(self, A: Floats, B: Floats) -> tuple[Floats, Floats]:
        """Return RA and RᵀB."""
        RA, RtB, right, left = np.empty_like(A), np.zeros_like(B), self._tensor(A), self._tensor(B)
        for rows, block in self.blocks():
            RA[rows] = multiply(block, right).numpy()
            RtB += multiply(block.T, left[rows]).numpy()
        return RA, RtB

    def solve(self, mu: float, B: Floats) -> Floats:
        """Return (μI − 2RᵀR)⁻¹B. The matrix is close to μI, so MINRES needs a few passes."""

        def times(flat: Floats) -> Floats:
            V = self._tensor(flat.reshape(B.shape))
            RtRV = sum(multiply(block.T, multiply(block, V)).numpy() for _, block in self.blocks())
            return flat - 2 / mu * np.ravel(RtRV)

        operator = LinearOperator((B.size, B.size), times, dtype=B.dtype)
        return minres(operator, B.ravel() / mu, rtol=SOLVER_TOLERANCE[self._M.dtype])[0].reshape(B.shape)

    def _computed(self) -> Iterator[tuple[slice, torch.Tensor]]:
        return ((rows, self.rows(rows)) for rows in _row_blocks(len(self._M)))

    def _tensor(self, values: Floats) -> torch.Tensor:
        return torch.from_numpy(values.astype(self._M.dtype))


class Distances:
    """D [n, n], where D[i, l] = ‖xᵢ‖² + ‖xₗ‖² − 2xᵢ·xₗ."""

    def __init__(self, X: Any) -> None:
        self._X, self._lengths = X, row_norms(X, squared=True)
        self._kept = squared_distances(X, X) if keeps_distances(X, X) else None

    def times(self, H: Floats) -> Floats:
        """Return DH."""
        return np.outer(self._lengths, H.sum(axis=0)) + self._lengths @ H - 2 * (self._X @ (self._X.T @ H))

    def weighted_sum(self, R: Reconstruction) -> float:
        """Return Σ D∘R."""
        if self._kept is None:
            pairs = ((squares, R.rows(rows)) for rows, squares in distance_blocks(self._X, self._X))
        else:
            pairs = ((self._kept[rows], block) for rows, block in R.blocks())
        return float(sum(np.vdot(squares, block.numpy()) for squares, block in pairs))


def simplex_shifts(values: Floats) -> Floats:
    """Return each row's τ [B] for which max(values − τ, 0) sums to 1: the greatest (Σ of k values − 1) / k.

    That rises with k as long as the next value is above it, and then falls. So only one run needs a running sum.
    """
    falling, starts = np.sort(values, axis=1)[:, ::-1], np.arange(0, values.shape[1], RUN)
    sums = np.add.reduceat(falling, starts, axis=1).astype(np.float64)
    before = sums.cumsum(axis=1) - sums - 1
    run = (falling[:, starts] * starts > before).sum(axis=1, keepdims=True) - 1
    places = RUN * run + np.arange(RUN)
    added = np.take_along_axis(falling, places.clip(max=values.shape[1] - 1), 1).cumsum(axis=1, dtype=np.float64)
    shifts = (np.take_along_axis(before, run, 1) + added) / (places + 1)
    return shifts.max(axis=1, where=places < values.shape[1], initial=-np.inf)


def _row_blocks(rows: int) -> Iterator[slice]:
    return gen_batches(rows, max(BLOCK_ENTRIES // rows, 32))

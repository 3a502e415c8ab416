"""PML-PLR's n × n matrices, none of which need be held whole: the weights R, and the squared distances D."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse.linalg import LinearOperator, minres
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from pmlbench.blocks.neighbors import distance_blocks, keeps_distances, squared_distances
from pmlbench.blocks.types import Floats

BLOCK_ENTRIES = 2**17  # so many stay in the processor's cache between two products
SOLVER_TOLERANCE = {np.dtype(np.float64): 1e-12, np.dtype(np.float32): 1e-7}
FIRST_TRY = 64  # entries of a row; most often, fewer of them are positive


@dataclass(frozen=True)
class Reconstruction:
    """R = max(left·rightᵀ, 0) [n, n]. It is far from sparse, so each product makes it again from the thin factors."""

    left: Floats
    right: Floats

    @classmethod
    def projecting(cls, M: Floats, H: Floats, dtype: Any) -> Self:
        """Return the R whose rows are those of MHᵀ, each projected onto the probability simplex."""
        # A row's projection ignores a constant, which would cost digits.
        M, H = M.astype(dtype), (H - H.mean(axis=0)).astype(dtype)
        shifts = np.concatenate([simplex_shifts(M[rows] @ H.T) for rows in _row_blocks(len(M))])
        return cls(np.column_stack([M, -shifts.astype(dtype)]), np.column_stack([H, np.ones(len(H), dtype)]))

    def block(self, rows: slice) -> Floats:
        values = self.left[rows] @ self.right.T
        return np.maximum(values, 0, out=values)

    def products(self, A: Floats, B: Floats) -> tuple[Floats, Floats]:
        """Return RA and RᵀB."""
        RA, RtB = np.empty_like(A), np.zeros_like(B)
        A, B = A.astype(self.left.dtype), B.astype(self.left.dtype)
        for rows in _row_blocks(len(A)):
            block = self.block(rows)
            RA[rows] = block @ A
            RtB += block.T @ B[rows]
        return RA, RtB

    def solve(self, mu: float, B: Floats) -> Floats:
        """Return (μI − 2RᵀR)⁻¹B. The matrix is close to μI, so MINRES needs a few passes."""

        def times(flat: Floats) -> Floats:
            V = flat.reshape(B.shape).astype(self.left.dtype)
            blocks = map(self.block, _row_blocks(len(B)))
            return flat - 2 / mu * np.ravel(sum(block.T @ (block @ V) for block in blocks))

        operator = LinearOperator((B.size, B.size), times, dtype=B.dtype)
        return minres(operator, B.ravel() / mu, rtol=SOLVER_TOLERANCE[self.left.dtype])[0].reshape(B.shape)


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
        kept, X = self._kept, self._X
        blocks = distance_blocks(X, X) if kept is None else ((rows, kept[rows]) for rows in _row_blocks(len(kept)))
        return float(sum(np.vdot(squares, R.block(rows)) for rows, squares in blocks))


def simplex_shifts(values: Floats) -> Floats:
    """Return each row's τ [B] for which max(values − τ, 0) sums to 1. It is the greatest (Σ of k values − 1) / k."""
    falling, count = np.sort(values, axis=1)[:, ::-1], FIRST_TRY
    while True:
        first = falling[:, :count]
        shifts = ((first.cumsum(axis=1, dtype=np.float64) - 1) / np.arange(1, first.shape[1] + 1)).max(axis=1)
        if count >= values.shape[1] or (falling[:, count] <= shifts).all():
            return shifts
        count *= 4


def _row_blocks(rows: int) -> Iterator[slice]:
    return gen_batches(rows, max(BLOCK_ENTRIES // rows, 32))

"""Sparse rows that have been centred and scaled, and are still stored as sparse ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.utils.extmath import row_norms

from pmlbench.blocks.design import shift_filled_columns
from pmlbench.blocks.reuse import fingerprint, reused
from pmlbench.blocks.sparse_products import SparseProducts, inner_products


@dataclass(frozen=True, eq=False)
class ShiftedRows:
    """X = F − UVᵀ in float32, for a sparse F [n, d], and U [n, r] and V [d, r] of a few columns."""

    F: csr_array
    U: torch.Tensor
    V: torch.Tensor

    @classmethod
    def of(cls, features: Any, shift: torch.Tensor) -> Self:
        """Return sparse `features` less `shift` [d] in every row."""
        F, rest = shift_filled_columns(features, shift.numpy())
        return cls(F.astype(np.float32), torch.ones(F.shape[0], 1), torch.from_numpy(rest)[:, None].float())

    @property
    def shape(self) -> tuple[int, int]:
        """n and d."""
        return len(self.U), len(self.V)

    def squared_lengths(self) -> torch.Tensor:
        """Return each row's squared length [n]."""
        return (torch.from_numpy(row_norms(self.F, squared=True)) - 2 * (self._cross * self.U).sum(dim=1)).clamp(min=0)

    def mean(self) -> torch.Tensor:
        """Return the mean row [d]."""
        return torch.from_numpy(self.F.T @ np.full(len(self.U), 1 / len(self.U))).float() - self.V @ self.U.mean(dim=0)

    def scaled(self, scales: torch.Tensor) -> Self:
        """Return each row times its scale [n]."""
        values = self.F.data * scales.numpy().repeat(np.diff(self.F.indptr))
        return type(self)(
            csr_array((values, self.F.indices, self.F.indptr), self.shape), scales[:, None] * self.U, self.V
        )

    def __sub__(self, row: torch.Tensor) -> Self:
        U, V = torch.column_stack([self.U, torch.ones(len(self.U))]), torch.column_stack([self.V, row])
        return type(self)(self.F, U, V)

    def __matmul__(self, M: torch.Tensor) -> torch.Tensor:
        """Return XM."""
        return self._products.times(M).addmm_(self.U, self.V.T @ M, alpha=-1)

    def transposed_times(self, M: torch.Tensor) -> torch.Tensor:
        """Return XᵀM."""
        return self._products.transposed_times(M).addmm_(self.V, self.U.T @ M, alpha=-1)

    def gram(self) -> torch.Tensor:
        """Return XXᵀ."""
        left, right = torch.hstack([self._cross, self.U]), torch.hstack([self.U, self._cross])
        (products,) = reused(("inner products", fingerprint(self.F)), lambda: (inner_products(self.F, self.F),))
        return torch.from_numpy(products).addmm_(left, right.T, alpha=-1)

    def dense(self) -> torch.Tensor:
        """Return X."""
        return torch.from_numpy(self.F.toarray()).addmm_(self.U, self.V.T, alpha=-1)

    @cached_property
    def _products(self) -> SparseProducts:
        return SparseProducts(self.F)

    @cached_property
    def _cross(self) -> torch.Tensor:
        """The B [n, r] for which XXᵀ = FFᵀ − BUᵀ − UBᵀ."""
        return torch.from_numpy(self.F @ self.V.numpy()) - self.U @ (self.V.T @ self.V) / 2

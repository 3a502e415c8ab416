"""Batches that stay sparse, and a first layer that skips their zeros. It equals `nn.Linear` up to rounding.

The layer's gradient is dense. A batch of texts has most of the vocabulary, so a lazy optimiser would skip little.
"""

from dataclasses import dataclass
from typing import Any

import torch
from scipy.sparse import csr_array
from torch import nn

from pmlbench.blocks.layers import linear
from pmlbench.blocks.sparse_products import sparse_times


@dataclass(frozen=True)
class SparseBatch:
    """The matrix `rows` − `centre` on the CPU. It has just the arithmetic that a `Standardizer` needs."""

    rows: csr_array  # [B, d], float32, with no column twice in a row
    centre: torch.Tensor | None = None  # [d]

    def __sub__(self, centre: torch.Tensor) -> "SparseBatch":
        return SparseBatch(self.rows, centre if self.centre is None else self.centre + centre)

    def __truediv__(self, deviation: torch.Tensor) -> "SparseBatch":
        rows = self.rows.copy()
        rows.data /= deviation.numpy()[rows.indices]
        return SparseBatch(rows, None if self.centre is None else self.centre / deviation)


class SparseLinear(nn.Module):
    """Takes over from an `nn.Linear`. Its gradient is dense, so an optimiser takes the same step for both."""

    def __init__(self, dense: Any) -> None:
        super().__init__()
        # [d, F], so that each feature's weights lie together. Fused Adam would copy the gradient of a transposed view.
        self.by_feature = nn.Parameter(dense.weight.detach().T.contiguous(), dense.weight.requires_grad)
        self.bias = dense.bias

    @property
    def weight(self) -> torch.Tensor:
        """[F, d], as `nn.Linear` has it."""
        return self.by_feature.T

    def forward(self, values: torch.Tensor | SparseBatch) -> torch.Tensor:
        """Return xWᵀ + b. A model that sets `takes_sparse_batches` is given sparse rows as they are."""
        if isinstance(values, torch.Tensor):
            return linear(values, self.weight, self.bias)
        bias = self.bias if values.centre is None else self.bias - values.centre @ self.by_feature
        return _Product.apply(values.rows, self.by_feature) + bias


class _Product(torch.autograd.Function):
    """Sparse rows [B, d] times weights [d, F]. The backward pass of `embedding_bag` itself is several times slower."""

    @staticmethod
    def forward(context: Any, rows: csr_array, weights: torch.Tensor) -> torch.Tensor:
        context.rows = rows
        return sparse_times(rows, weights.detach())

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, _Product.apply(context.rows.T.tocsr(), gradients[0])

"""Batches that stay sparse, and a first layer that skips their zeros. It equals `nn.Linear` up to rounding.

The layer's gradient is dense. A batch of texts has most of the vocabulary, so a lazy optimiser would skip little.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import nn

from pmlbench.blocks.devices import send
from pmlbench.blocks.encoders import FeatureTokenizer, Standardizer
from pmlbench.blocks.heads import EncoderAndHead
from pmlbench.blocks.layers import Linear, linear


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


def dense_on(device: torch.device, rows: csr_array) -> torch.Tensor:
    """Return the rows as a dense tensor. Only their non-zero entries travel to a GPU."""
    if device.type == "cpu":
        return torch.from_numpy(rows.toarray())
    height, width = rows.shape
    places = np.repeat(width * np.arange(height), np.diff(rows.indptr)) + rows.indices
    flat = torch.zeros(height * width, device=device).scatter_(0, send(places, device), send(rows.data, device))
    return flat.view(height, width)


def as_tensor(values: torch.Tensor | SparseBatch) -> torch.Tensor:
    return dense_on(torch.device("cpu"), values.rows) if isinstance(values, SparseBatch) else values


def in_form_of(model: nn.Module, values: torch.Tensor | SparseBatch) -> torch.Tensor | SparseBatch:
    """Leave a batch sparse only for the shared network, or a model that sets `takes_sparse_batches`."""
    if getattr(model, "takes_sparse_batches", False):
        return values
    if isinstance(values, SparseBatch) and type(model) is EncoderAndHead and type(model.encoder) is nn.Sequential:
        kinds = [type(part) for part in model.encoder.modules()][1:4]
        if kinds in ([first, FeatureTokenizer, SparseLinear] for first in (nn.Identity, Standardizer)):
            return values
    return as_tensor(values)


def use_sparse_layer(model: nn.Module) -> bool:
    """Make the first layer of the model's `FeatureTokenizer` sparse, and return whether it has one."""
    tokenizers = [part for part in model.modules() if type(part) is FeatureTokenizer and type(part[0]) is Linear]
    for tokenizer in tokenizers:
        tokenizer[0] = SparseLinear(tokenizer[0])
    return bool(tokenizers)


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
        if isinstance(values, torch.Tensor):
            return linear(values, self.weight, self.bias)
        bias = self.bias if values.centre is None else self.bias - values.centre @ self.by_feature
        return _Product.apply(values.rows, self.by_feature) + bias


class _Product(torch.autograd.Function):
    """Sparse rows [B, d] times weights [d, F]. The backward pass of `embedding_bag` itself is several times slower."""

    @staticmethod
    def forward(context: Any, rows: csr_array, weights: torch.Tensor) -> torch.Tensor:
        context.rows = rows
        columns, starts, values = map(torch.from_numpy, (rows.indices, rows.indptr[:-1], rows.data))
        matrix = weights.detach().contiguous()
        return nn.functional.embedding_bag(columns, matrix, starts, mode="sum", per_sample_weights=values)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, _Product.apply(context.rows.T.tocsr(), gradients[0])

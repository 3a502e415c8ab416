"""Which models get sparse batches, and how the others get dense ones."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import nn

from pmlbench.blocks.devices import send
from pmlbench.blocks.encoders import FeatureTokenizer, Standardizer
from pmlbench.blocks.heads import EncoderAndHead
from pmlbench.blocks.layers import Linear
from pmlbench.blocks.sparse_layer import SparseBatch, SparseLinear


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
        kinds: list[type] = [type(part) for part in model.encoder.modules()][1:4]
        if kinds[1:] == [FeatureTokenizer, SparseLinear] and kinds[0] in (nn.Identity, Standardizer):
            return values
    return as_tensor(values)


def use_sparse_layer(model: nn.Module) -> bool:
    """Make the first layer of the model's `FeatureTokenizer` sparse, and return whether it has one."""
    tokenizers = [part for part in model.modules() if type(part) is FeatureTokenizer and type(part[0]) is Linear]
    for tokenizer in tokenizers:
        tokenizer[0] = SparseLinear(tokenizer[0])
    return bool(tokenizers)

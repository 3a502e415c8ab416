"""The inputs of each track: rows that are read a batch at a time, and the encoder that suits them."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from sklearn.preprocessing import StandardScaler
from torch import nn

from pmlbench.arrays import Indices, as_features, as_finite
from pmlbench.blocks.devices import send
from pmlbench.blocks.encoders import Standardizer, one_token
from pmlbench.blocks.sparse_layer import SparseBatch
from pmlbench.deep import augment
from pmlbench.deep.backbones import Backbone
from pmlbench.deep.hooks import View
from pmlbench.deep.sparse_layer import dense_on
from pmlbench.errors import InputError
from pmlbench.hyperparameters import Track

_BLOCK_ROWS = 256
_SCORED_VALUES = 2**23  # in a batch of a wide table; smaller batches left up to 1 GB of holes in the heap

Tokenizer = Callable[[int], tuple[nn.Module, int]]  # from a table's width to its encoder, and the width of its tokens


class Inputs:
    """Some rows of an array, which may be memory-mapped and larger than memory."""

    track: ClassVar[Track]

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array
        self.rows: Indices = np.arange(array.shape[0])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, positions: Indices) -> Self:
        chosen = copy.copy(self)
        chosen.rows = self.rows[positions]
        return chosen

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.array.shape[1:]

    @property
    def scoring_batch_size(self) -> int:
        return 128

    def read(self) -> NDArray[Any]:
        return self.array[self.rows]

    def encoder(self, *, standardize: bool, tokenizer: Tokenizer = one_token) -> tuple[nn.Module, int]:
        """Return a fresh encoder, and the width of its tokens."""
        raise NotImplementedError

    def view(self, name: View, generator: np.random.Generator, device: torch.device, dropout: float) -> Any:
        """Return these rows on `device`, augmented as the view demands: a tensor or a `SparseBatch`."""
        raise NotImplementedError


class TokenRows(Inputs):
    """A frozen backbone's tokens [n, T, F]. The strong view drops channels."""

    track: ClassVar[Track] = "frozen"

    def encoder(self, *, standardize: bool, tokenizer: Tokenizer = one_token) -> tuple[nn.Module, int]:
        return (Standardizer(*self._moments()) if standardize else nn.Identity()), self.row_shape[-1]

    def view(self, name: View, generator: np.random.Generator, device: torch.device, dropout: float) -> Any:
        values = send(self.read(), device).float()
        if name != "strong" or dropout == 0:
            return values
        # One mask for all of a row's tokens, or pooling would average it away.
        kept = generator.random((len(self), *[1] * (values.ndim - 2), values.shape[-1]), np.float32) >= dropout
        return self._drop(values, send(kept, device), dropout)

    def _drop(self, values: torch.Tensor, kept: torch.Tensor, dropout: float) -> torch.Tensor:
        return values.mul_(kept / (1 - dropout))

    def _moments(self) -> tuple[torch.Tensor, torch.Tensor]:
        scaler = StandardScaler()
        for start in range(0, len(self), _BLOCK_ROWS):
            block = self[np.arange(start, min(start + _BLOCK_ROWS, len(self)))].read()
            scaler.partial_fit(block.reshape(-1, block.shape[-1]).astype(np.float64))
        return torch.tensor(scaler.mean_).float(), torch.tensor(scaler.scale_).float()


class FeatureRows(TokenRows):
    """Feature rows [n, d]. The strong view gives some of a row's features the values of its neighbour in the batch."""

    track: ClassVar[Track] = "tabular"

    @property
    def scoring_batch_size(self) -> int:
        """Very wide rows are scored a few at a time, since a batch is dense."""
        return min(super().scoring_batch_size, _SCORED_VALUES // self.row_shape[0] + 1)

    def read(self) -> NDArray[Any]:
        """Sparse rows become dense a batch at a time."""
        values = self.table()
        return values.toarray() if issparse(values) else values

    def table(self) -> Any:
        """Return the rows as they are stored: dense or sparse."""
        return self.array[self.rows]

    def share_filled(self) -> float:
        """Return the share of the entries that are not zero."""
        values = self.table()
        return float((values.nnz if issparse(values) else np.count_nonzero(values)) / len(self) / self.row_shape[0])

    def encoder(self, *, standardize: bool, tokenizer: Tokenizer = one_token) -> tuple[nn.Module, int]:
        scaler, width = super().encoder(standardize=standardize)
        encoder, token_width = tokenizer(width)
        return nn.Sequential(scaler, encoder), token_width

    def _drop(self, values: torch.Tensor, kept: torch.Tensor, dropout: float) -> torch.Tensor:
        # Zero may be far from any value that a feature takes; another row's value never is.
        return values.where(kept, values.roll(1, dims=0))


class SparseRows(FeatureRows):
    """Rows of a CSR array. The strong view is that of any table, but it draws only where a value could change."""

    def __init__(self, array: Any) -> None:
        array = csr_array(array, dtype=np.float32, copy=not getattr(array, "has_canonical_format", True))
        array.sum_duplicates()
        super().__init__(array)

    def view(self, name: View, generator: np.random.Generator, device: torch.device, dropout: float) -> Any:
        values = self.table()
        if name == "strong" and dropout:
            # Complex numbers pair each value with its neighbour's, wherever one of them is not zero.
            values = values + 1j * self.array[np.roll(self.rows, 1)]
            is_dropped = generator.random(values.nnz) < dropout
            chosen = values.data.view(np.float32).take(np.arange(0, 2 * values.nnz, 2) + is_dropped)
            kept = np.flatnonzero(chosen != 0)  # several times as fast as `eliminate_zeros`
            starts = kept.searchsorted(values.indptr).astype(values.indices.dtype)
            values = csr_array((chosen.take(kept), values.indices.take(kept), starts), values.shape)
        return SparseBatch(values) if device.type == "cpu" else dense_on(device, values)

    def _moments(self) -> tuple[torch.Tensor, torch.Tensor]:
        scaler = StandardScaler(with_mean=False).fit(self.table().astype(np.float64))
        return torch.tensor(scaler.mean_).float(), torch.tensor(scaler.scale_).float()


class ImageRows(Inputs):
    """Pixels [n, H, W, 3], with the pretrained backbone that is fine-tuned on them."""

    track: ClassVar[Track] = "finetune"

    def __init__(self, pixels: NDArray[np.uint8], backbone: Backbone) -> None:
        super().__init__(pixels)
        self.backbone = backbone

    @property
    def scoring_batch_size(self) -> int:
        return 32

    def encoder(self, *, standardize: bool, tokenizer: Tokenizer = one_token) -> tuple[nn.Module, int]:
        return self.backbone.encoder(), self.backbone.token_shape[1]

    def view(self, name: View, generator: np.random.Generator, device: torch.device, dropout: float) -> torch.Tensor:
        return augment.view(self.read(), name, generator, device)


def as_inputs(values: Any) -> Inputs:
    """Take feature rows [n, d], tokens [n, T, F], or inputs that carry their encoder."""
    if isinstance(values, Inputs):
        return values
    if getattr(values, "ndim", 2) != 3:
        features = as_features(values, keep_sparse=True)
        return SparseRows(features) if issparse(features) else FeatureRows(features)
    tokens = np.asarray(values)
    if tokens.size == 0:
        raise InputError(f"tokens have shape {tokens.shape}; give a non-empty array [rows, tokens, width].")
    return TokenRows(as_finite(tokens.reshape(len(tokens), -1), "tokens").reshape(tokens.shape))

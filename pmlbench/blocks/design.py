"""The matrix X that a shallow method fits, made from the caller's features a block of rows at a time."""

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import Any, Literal, cast

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import StandardScaler
from sklearn.utils import gen_batches

from pmlbench.arrays import Floats
from pmlbench.blocks.gram import Gram, decompose_in_place, lower_triangle
from pmlbench.blocks.layers import linear
from pmlbench.blocks.operators import Matrix, Operator, product
from pmlbench.blocks.reuse import Result, Tensors, fingerprint, reused
from pmlbench.blocks.sparse_products import inner_products

# "free" is not penalised; "penalised" is a column of ones, treated like any feature.
Intercept = Literal["free", "penalised", "none"]

_BLOCK_ENTRIES = 2**21  # 16 MB in float64: enough for an efficient product
_WRITTEN_ENTRIES = 2**24  # up to here, sparse rows are written out once they are rotated


def row_blocks(features: Any) -> Iterator[slice]:
    """Split the rows, so that no float64 copy of a whole matrix need exist."""
    return gen_batches(features.shape[0], max(_BLOCK_ENTRIES // max(features.shape[1], 1), 1))


def dense_rows(features: Any, rows: slice) -> Floats:
    """Return some rows of an array or a CSR array, as an array."""
    return features[rows].toarray() if sparse.issparse(features) else features[rows]


def mean_and_scale(features: Any) -> tuple[Floats, Floats]:
    """Return each column's mean and population standard deviation, the latter 1 for a constant column."""
    scaler = StandardScaler(with_mean=False)
    if sparse.issparse(features):
        rows = features.astype(np.float64)
        rows.sum_duplicates()  # scikit-learn would count a repeated entry as two values
        scaler.fit(rows)
    else:
        for rows in row_blocks(features):
            scaler.partial_fit(features[rows].astype(np.float64))
    return scaler.mean_, scaler.scale_


def float64_device(device: torch.device) -> torch.device:
    """Return `device`, or the CPU in place of MPS, which lacks the float64 that a Gram matrix needs."""
    return torch.device("cpu") if device.type == "mps" else device


class Design:
    """X [n, d]: the features after scaling, centred for a free intercept or with ones appended for a penalised one.

    The features are an array or a CSR array, and must not change while the design is in use. Only `matrix` makes all
    of a CSR array dense. Designs of equal features and options share their factorisation, which must not be changed.
    Without `standardize`, a `scaling` of two arrays [d] makes X of (features − the first) / the second.
    """

    def __init__(
        self,
        features: Any,
        *,
        standardize: bool,
        intercept: Intercept,
        device: torch.device,
        scaling: tuple[Floats, Floats] | None = None,
    ) -> None:
        self._features, self.intercept, self.device = features, intercept, float64_device(device)
        self.rows, self.columns = features.shape[0], features.shape[1] + (intercept == "penalised")
        identity = fingerprint(features)
        mean, scale = reused((identity, "moments"), lambda: mean_and_scale(features))
        shift, self._scale = (mean, scale) if standardize else scaling or (np.zeros_like(mean), np.ones_like(scale))
        self._shift = mean if intercept == "free" else shift
        self._key = identity, fingerprint(self._shift), fingerprint(self._scale), intercept, self.device
        self._is_sparse = sparse.issparse(features)

    def shared(self, name: Hashable, compute: Callable[[], Result], *, copy: bool = True) -> Result:
        """Return `compute()`, or what it gave for an equal design. `name` must hold whatever else decides it."""
        return reused((self._key, name), compute, copy=copy)

    def blocks(self) -> Iterator[tuple[slice, torch.Tensor]]:
        """Yield each block's rows, and those rows of X in float64."""
        for rows in row_blocks(self._features):
            block = torch.from_numpy((dense_rows(self._features, rows) - self._shift) / self._scale).to(self.device)
            yield rows, torch.nn.functional.pad(block, (0, 1), value=1) if self.intercept == "penalised" else block

    def matrix(self, dtype: torch.dtype | None = None) -> torch.Tensor:
        """Return all of X, by default in the features' own precision."""
        matrix = torch.empty(self.rows, self.columns, dtype=dtype or self._dtype, device=self.device)
        for rows, block in self.blocks():
            matrix[rows] = block
        return matrix

    def operator(self) -> Matrix:
        """Return X for use in products: `matrix()` for dense features, and a float64 `Operator` for sparse ones."""
        if not self._is_sparse:
            return self.matrix()
        F, shift = self._sparse_parts

        def times(W: torch.Tensor) -> torch.Tensor:
            values = W.cpu().numpy()
            return torch.from_numpy(F @ values - shift @ values).to(self.device)

        def transposed_times(M: torch.Tensor) -> torch.Tensor:
            values = M.cpu().numpy()
            return torch.from_numpy(F.T @ values - np.outer(shift, values.sum(axis=0))).to(self.device)

        return Operator((self.rows, self.columns), times, transposed_times)

    def transposed_times(self, M: torch.Tensor) -> torch.Tensor:
        """Return XᵀM, for a float64 M [n, C]."""
        if self._is_sparse:
            return self.operator().T @ M
        result = M.new_zeros(self.columns, M.shape[1])
        for rows, block in self.blocks():
            result.addmm_(block.T, M[rows])
        return result

    @cached_property
    def gram(self) -> Gram:
        """XᵀX, decomposed."""
        if self._is_sparse and self.columns > self.rows:
            eigenvalues, Q = self._row_space
            return Gram(eigenvalues, product(self.operator().T, Q))  # Xᵀ Q would be as large as a dense X

        def decompose() -> Tensors:
            if self.columns > self.rows:
                gram = Gram.of_wide(self.matrix(torch.float64))
            else:
                gram = Gram.of(self.cross_products())
            return gram.eigenvalues, cast("torch.Tensor", gram.eigenvectors)

        return Gram(*self.shared("gram", decompose, copy=False))

    def cross_products(self) -> torch.Tensor:
        """Return XᵀX [d, d], which must not be changed. Only its lower triangle need be filled."""

        def multiply() -> Tensors:
            if not self._is_sparse:
                return (lower_triangle((block for _, block in self.blocks()), self.columns, self.device),)
            F, shift = self._sparse_parts
            columns = F.T.tocsr()
            G, sums = inner_products(columns, columns), F.sum(axis=0) - self.rows * shift / 2
            G -= np.outer(shift, sums)
            G -= np.outer(sums, shift)
            return (torch.from_numpy(G).to(self.device),)

        return self.shared("cross products", multiply, copy=False)[0]

    def rotated_blocks(self, dtype: torch.dtype = torch.float64) -> Iterator[tuple[slice, torch.Tensor]]:
        """Yield each block's rows, and those rows of XE, where E [d, r] holds the eigenvectors of `gram`."""
        E = self.gram.eigenvectors
        if isinstance(E, Operator):
            eigenvalues, Q = self._row_space
            yield from ((rows, (Q[rows] * eigenvalues).to(dtype)) for rows in row_blocks(Q))
        elif self._is_sparse:
            F, shift = self._sparse_parts
            vectors = E.contiguous().cpu().numpy()
            for rows in row_blocks(F):
                yield rows, torch.from_numpy(F[rows] @ vectors - shift @ vectors).to(self.device, dtype)
        else:
            E = E.to(dtype)
            yield from ((rows, linear(block.to(dtype), E.T)) for rows, block in self.blocks())

    def rotated(self) -> Matrix:
        """Return XE [n, r], whose Gram matrix is diagonal. It is an `Operator` if X is sparse and XE would be large."""
        E = self.gram.eigenvectors
        if self._is_sparse and not isinstance(E, Operator) and self.rows * self.columns > _WRITTEN_ENTRIES:
            return product(self.operator(), E)

        def rotate() -> Tensors:
            result = torch.empty(self.rows, E.shape[1], dtype=self._dtype, device=self.device)
            for rows, block in self.rotated_blocks(self._dtype):
                result[rows] = block
            return (result,)

        return self.shared("rotated", rotate, copy=False)[0]

    def to_linear_model(self, weights: torch.Tensor, bias: torch.Tensor) -> tuple[Floats, Floats]:
        """Return the coefficients [C, features] and intercepts [C] that give `X @ weights + bias` on raw features."""
        coefficients, intercepts = weights.cpu().numpy(), bias.cpu().numpy()
        if self.intercept == "penalised":
            coefficients, intercepts = coefficients[:-1], intercepts + coefficients[-1]
        coefficients = np.ascontiguousarray(coefficients.T / self._scale)
        return coefficients, intercepts - coefficients @ self._shift

    @property
    def _dtype(self) -> torch.dtype:
        return getattr(torch, self._features.dtype.name)

    @cached_property
    def _sparse_parts(self) -> tuple[sparse.csr_array, Floats]:
        """F and s, such that X = F − 1sᵀ."""

        def split() -> tuple[Any, ...]:
            F, shift = shift_filled_columns(self._features, self._shift)
            F.data /= self._scale[F.indices]
            shift = shift / self._scale
            if self.intercept == "penalised":
                F, shift = sparse.hstack([F, sparse.csr_array(np.ones((self.rows, 1)))], "csr"), np.append(shift, 0)
            return F.data, F.indices, F.indptr, shift

        *parts, shift = self.shared("sparse parts", split, copy=False)
        return sparse.csr_array(tuple(parts), shape=(self.rows, self.columns)), shift

    @cached_property
    def _row_space(self) -> Tensors:
        """The positive eigenvalues e of XXᵀ, and its eigenvectors divided by √e."""

        def decompose() -> Tensors:
            F, shift = self._sparse_parts
            K, offsets = inner_products(F, F), F @ shift - shift @ shift / 2
            K -= offsets
            K -= offsets[:, None]
            eigenvalues, Q = decompose_in_place(torch.from_numpy(K).to(self.device))
            return eigenvalues, Q.div_(eigenvalues.sqrt())

        return self.shared("row space", decompose, copy=False)


def shift_filled_columns(features: Any, shift: Floats) -> tuple[sparse.csr_array, Floats]:
    """Subtract `shift` from the columns of a CSR array that are over half full. Return that, and the rest of `shift`.

    Only such a column can have a mean far above its deviation, which would cost digits if it were subtracted later.
    """
    F = sparse.csr_array(features, dtype=np.float64)
    done = np.where(2 * np.bincount(F.indices, minlength=F.shape[1]) > F.shape[0], shift, 0)
    return F - sparse.csr_array(np.ones((F.shape[0], 1))) @ sparse.csr_array(done[None]), shift - done

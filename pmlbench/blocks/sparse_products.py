"""Products with sparse rows, each by the routine that is fastest for it."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array, issparse
from sklearn.utils import gen_batches

from pmlbench.arrays import Floats

_DENSE_SHARE = 0.004  # of all pairs of rows; a column that more of them share is faster in a dense product
_BLOCK_ENTRIES = 2**23


class SparseProducts:
    """X [n, d] in float32, for many products with thin matrices on the CPU. They take a third of SciPy's time."""

    def __init__(self, X: Any) -> None:
        self._X = csr_array(X, dtype=np.float32)
        self._transposed = self._X.T.tocsr()

    def times(self, M: torch.Tensor) -> torch.Tensor:
        """Return XM in float32."""
        return sparse_times(self._X, M)

    def transposed_times(self, M: torch.Tensor) -> torch.Tensor:
        """Return XᵀM in float32."""
        return sparse_times(self._transposed, M)


def inner_products(A: Any, B: Any) -> Floats:
    """Return ABᵀ as an array. Either may be a CSR array. It takes half of the time if `B is A`."""
    if not (issparse(A) and issparse(B)):
        return A @ B.T
    # A few columns, such as a text's commonest terms, hold most of the work. They take a dense product.
    pairs = np.bincount(A.indices, minlength=A.shape[1]) * np.bincount(B.indices, minlength=B.shape[1])
    is_full = pairs > _DENSE_SHARE * A.shape[0] * B.shape[0]
    full, rare = np.flatnonzero(is_full), np.flatnonzero(~is_full & (pairs > 0))
    result = np.empty((A.shape[0], B.shape[0]), np.result_type(A.dtype, B.dtype, np.float32))
    left, right = A[:, rare].astype(result.dtype), B[:, rare].T.tocsr()
    # In blocks, because a product of sparse matrices is stored as a sparse one even when it is full.
    for rows in gen_batches(len(result), max(_BLOCK_ENTRIES // 8 // B.shape[0], 1)):
        (left[rows] @ right).toarray(out=result[rows])
    step = max(_BLOCK_ENTRIES // max(result.shape), 1)
    for start in range(0, len(full), step):
        part = A[:, full[start : start + step]].astype(result.dtype).toarray()
        result += part @ (part if B is A else B[:, full[start : start + step]].toarray()).T
    return result


def sparse_times(X: csr_array, M: torch.Tensor) -> torch.Tensor:
    """Return XM in float32, for an X in float32 and an M on the CPU."""
    columns, starts, values = map(torch.from_numpy, (X.indices, X.indptr[:-1], X.data))
    return torch.nn.functional.embedding_bag(
        columns, M.float().contiguous(), starts, mode="sum", per_sample_weights=values
    )

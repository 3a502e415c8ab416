"""Matrices that are too large to write out, and are known by their products alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch.nn.functional import linear

_PACKED_ENTRIES = range(2**15, 2**27)  # a smaller matrix gains nothing, and copies of a larger take too much memory


@dataclass(frozen=True, eq=False)
class Operator:
    """A matrix A that allows `A @ M`, `M @ A` and `A.T`, where M is a matrix in a tensor."""

    shape: tuple[int, int]
    times: Callable[[torch.Tensor], torch.Tensor]  # from M to AM
    transposed_times: Callable[[torch.Tensor], torch.Tensor]  # from M to AᵀM
    dtype: torch.dtype = torch.float64

    @property
    def T(self) -> "Operator":  # noqa: N802
        """The transpose."""
        return Operator((self.shape[1], self.shape[0]), self.transposed_times, self.times, self.dtype)

    def __matmul__(self, M: torch.Tensor) -> torch.Tensor:
        return self.times(M.to(self.dtype))

    def __rmatmul__(self, M: torch.Tensor) -> torch.Tensor:
        return (self.T @ M.T).T

    def __len__(self) -> int:
        return self.shape[0]


Matrix = torch.Tensor | Operator


def multiply(A: Matrix, M: torch.Tensor) -> torch.Tensor:
    """Return A @ M for an M of few columns. As (MᵀAᵀ)ᵀ, that took a CPU under half of the time in float64."""
    return A @ M if isinstance(A, Operator) else (M.T.contiguous() @ A.T).T


def pack(A: torch.Tensor) -> torch.Tensor:
    """Return A in the layout in which `packed_times` is fastest.

    That is oneDNN's for float32 on a CPU: on an AMD processor, it took under half of the time of torch's usual product.
    """
    suits = A.is_cpu and A.dtype == torch.float32 and A.numel() in _PACKED_ENTRIES
    return A.contiguous().to_mkldnn() if suits and torch.backends.mkldnn.is_available() else A


def packed_times(A: torch.Tensor, M: torch.Tensor) -> torch.Tensor:
    """Return A @ M in A's precision, for an A from `pack` and an M of few columns."""
    M = M.to(A.dtype)
    return linear(A, M.T.contiguous().to_mkldnn()).to_dense() if A.is_mkldnn else multiply(A, M)


def for_products(A: torch.Tensor, transposed: torch.Tensor | None = None) -> Operator:
    """Return A for many products with matrices of few columns. A and any `transposed` may be packed already."""
    if transposed is None:
        A, transposed = pack(A), pack(A.T)
    return Operator((len(A), len(transposed)), partial(packed_times, A), partial(packed_times, transposed), A.dtype)


def identity(size: int) -> Operator:
    """Return the identity matrix."""
    return Operator((size, size), lambda M: M, lambda M: M)


def product(A: Matrix, B: torch.Tensor) -> Operator:
    """Return AB, without computing it."""
    return Operator((A.shape[0], B.shape[1]), lambda M: A @ multiply(B, M), lambda M: multiply(B.T, A.T @ M))

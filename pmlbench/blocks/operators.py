"""Matrices that are too large to write out, and are known by their products alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch

from pmlbench.blocks.layers import linear


@dataclass(frozen=True, eq=False)
class Operator:
    """A float64 matrix A that allows `A @ M`, `M @ A` and `A.T`, where M is a matrix in a tensor."""

    shape: tuple[int, int]
    times: Callable[[torch.Tensor], torch.Tensor]  # from M to AM
    transposed_times: Callable[[torch.Tensor], torch.Tensor]  # from M to AᵀM

    dtype: ClassVar[torch.dtype] = torch.float64

    @property
    def T(self) -> "Operator":  # noqa: N802
        """The transpose."""
        return Operator((self.shape[1], self.shape[0]), self.transposed_times, self.times)

    def __matmul__(self, M: torch.Tensor) -> torch.Tensor:
        return self.times(M.double())

    def __rmatmul__(self, M: torch.Tensor) -> torch.Tensor:
        return (self.T @ M.T).T

    def __len__(self) -> int:
        return self.shape[0]


Matrix = torch.Tensor | Operator


def multiply(A: Matrix, M: torch.Tensor) -> torch.Tensor:
    """Return A @ M in A's precision, for an M of few columns. On a CPU, it takes about half of the time of `@`."""
    if isinstance(A, Operator):
        return A @ M
    M = M.to(A.dtype)
    return linear(A, M.T) if A.is_contiguous() and A.dtype == torch.float32 else linear(M.T.contiguous(), A).T


def identity(size: int) -> Operator:
    """Return the identity matrix."""
    return Operator((size, size), lambda M: M, lambda M: M)


def product(A: Matrix, B: torch.Tensor) -> Operator:
    """Return AB, without computing it."""
    return Operator((A.shape[0], B.shape[1]), lambda M: A @ multiply(B, M), lambda M: multiply(B.T, A.T @ M))

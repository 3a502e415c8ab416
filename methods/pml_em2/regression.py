"""Kernel ridge regression on landmark rows (Nyström's approximation), with leave-one-out scores in closed form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.utils import gen_batches

from pmlbench.blocks.gram import decompose_in_place
from pmlbench.blocks.kernels import gaussian_kernel, scaled
from pmlbench.blocks.least_squares import held_out_residuals, leave_one_out_errors
from pmlbench.blocks.reuse import Tensors, fingerprint, reused
from pmlbench.blocks.types import Floats

_BLOCK_ROWS = 1024
_JITTER = 1e-3  # on the kernel's diagonal of 1; it lets repeated rows be landmarks, and float32 hold the features
_STRENGTHS = 2.0 ** torch.arange(-4, 9)  # for a kernel whose diagonal is 1
_LEAST_SLACK = 1e-5


@dataclass(frozen=True)
class Kernel:
    """exp(−γ‖x − z‖²) between a row x and each of the m landmarks z, after their columns are scaled."""

    landmarks: Any  # [m, d], not scaled
    shift: Floats
    scale: Floats
    gamma: float

    def times(self, features: Any, M: torch.Tensor) -> torch.Tensor:
        """Return the kernel [n, m] times M [m, k], in float32."""
        landmarks, result = scaled(self.landmarks, self.shift, self.scale), torch.empty(features.shape[0], M.shape[1])
        for rows in gen_batches(len(result), _BLOCK_ROWS):
            block = gaussian_kernel(scaled(features[rows], self.shift, self.scale), landmarks, self.gamma)
            result[rows] = torch.from_numpy(block).to(M.dtype) @ M
        return result

    def embed(self, features: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """Return rows Z [n, m] whose inner products are the kernel, and the M for which Z = `times(features, M)`."""
        landmarks = scaled(self.landmarks, self.shift, self.scale)
        K = torch.from_numpy(gaussian_kernel(landmarks, landmarks, self.gamma))
        K.diagonal().add_(_JITTER)
        L = torch.linalg.cholesky(K).float()
        M = torch.linalg.solve_triangular(L.T, torch.eye(len(L)), upper=True)
        if features is self.landmarks:
            return L - _JITTER * M, M  # it equals (LLᵀ − jitter·I)M, and spares a second kernel
        return self.times(features, M), M


@dataclass(frozen=True)
class Regression:
    """A fitted regression. It scores a row by the kernel times `weights` [m, C], plus `bias` [C]."""

    weights: torch.Tensor
    bias: torch.Tensor

    def scores(self, kernel: Kernel, features: Any) -> torch.Tensor:
        return kernel.times(features, self.weights) + self.bias


class KernelRidges:
    """The problems ‖T − ZW − b‖² + λ‖W‖² for any T and λ, where Z [n, r] has the kernel as its inner products.

    Z is centred, and rotated so that ZᵀZ = diag(e). Its scores leave out b, which is T's mean.
    """

    def __init__(self, kernel: Kernel, features: Any, groups: Any = None) -> None:
        self._groups = groups

        def decompose() -> Tensors:
            Z, M = kernel.embed(features)
            mean = Z.mean(dim=0)
            e, E = decompose_in_place(Z.sub_(mean).T @ Z)
            for block in Z.split(_BLOCK_ROWS):  # in place, as Z is most of a fit's memory
                block[:, : len(e)] = block @ E
            return Z[:, : len(e)], e, M @ E, mean @ E

        arrays = features, kernel.landmarks, np.stack([kernel.shift, kernel.scale])
        key = "landmark kernel", kernel.gamma, *map(fingerprint, arrays)
        self._Z, self._e, self._to_landmarks, self._mean = reused(key, decompose)

    def best_strength(self, T: torch.Tensor) -> float:
        """Return the λ with the least squared leave-one-out error."""
        T, blocks = T - T.mean(dim=0), ((rows, self._Z[rows]) for rows in gen_batches(len(T), _BLOCK_ROWS))
        errors = leave_one_out_errors(blocks, self._e, self._Z.T @ T, T, _STRENGTHS, True, self._groups)
        return float(_STRENGTHS[errors.argmin()])

    def fit(self, T: torch.Tensor, strength: float) -> tuple[torch.Tensor, Regression]:
        """Return each row's score [n, C] from the regression without its group, and the regression on all rows."""
        T, inverses = T - T.mean(dim=0), 1 / (self._e + strength)
        W = inverses[:, None] * (self._Z.T @ T)
        regression = Regression(self._to_landmarks.double() @ W.double(), -self._mean @ W)
        if self._groups is not None:
            return T - held_out_residuals(self._Z, T - self._Z @ W, inverses, True, self._groups), regression
        leverages = torch.empty(len(T), 1)  # filled in place: a list of small results would pin each freed block
        for rows in gen_batches(len(T), _BLOCK_ROWS):
            leverages[rows, 0] = self._Z[rows].square() @ inverses + 1 / len(T)
        return (self._Z @ W - leverages * T) / (1 - leverages).clamp(min=_LEAST_SLACK), regression

"""Ridge regressions with held-out scores: with a Gaussian kernel on landmark rows (Nyström), or with a linear one."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.utils import gen_batches

from pmlbench.blocks.cross_fitting import FoldRidges, random_folds
from pmlbench.blocks.gram import decompose_in_place
from pmlbench.blocks.kernels import kernel_matrix, scaled
from pmlbench.blocks.least_squares import held_out_residuals, leave_one_out_errors
from pmlbench.blocks.linear_kernel import LinearKernel
from pmlbench.blocks.operators import multiply
from pmlbench.blocks.reuse import Tensors, fingerprint, reused
from pmlbench.blocks.types import Floats

_BLOCK_ROWS, _SCORED_ROWS = 1024, 4096
_JITTER = 1e-3  # on the kernel's diagonal of 1; it lets repeated rows be landmarks, and float32 hold the features
_STRENGTHS = 2.0 ** torch.arange(-4, 9)  # for a kernel whose diagonal is 1
_LEAST_SLACK, _FOLDS = 1e-5, 5


@dataclass(frozen=True)
class Kernel:
    """exp(−γ‖x − z‖²) between a row x and each of the m landmarks z, after their columns are scaled."""

    landmarks: Any  # [m, d], not scaled
    shift: Floats
    scale: Floats
    gamma: float

    def matrix(self, features: Any, dtype: Any) -> torch.Tensor:
        """Return the kernel [n, m]."""
        scale = partial(scaled, shift=self.shift, scale=self.scale)
        return torch.from_numpy(kernel_matrix(features, scale(self.landmarks), self.gamma, dtype, scale))

    def times(self, features: Any, M: torch.Tensor) -> torch.Tensor:
        """Return the kernel [n, m] times M [m, k], in float32."""
        blocks = gen_batches(features.shape[0], _SCORED_ROWS)
        return torch.vstack([self.matrix(features[rows], np.float64) @ M.double() for rows in blocks]).float()


@dataclass(frozen=True)
class Regression:
    """A fitted regression. It scores a row by the kernel times `weights` [m, C], plus `bias` [C]."""

    weights: torch.Tensor
    bias: torch.Tensor

    def scores(self, kernel: Kernel | LinearKernel, features: Any) -> torch.Tensor:
        return kernel.times(features, self.weights) + self.bias


class KernelRidges:
    """The problems ‖T − ZW − b‖² + λ‖W‖² for any T and λ, where Z [n, r] has the kernel as its inner products.

    Z is centred, and rotated so that ZᵀZ = diag(e). Its scores leave out b, which is T's mean.
    """

    def __init__(self, kernel: Kernel, features: Any, groups: Any = None) -> None:
        self._groups, self._leverages = groups, dict[float, torch.Tensor]()

        def decompose() -> Tensors:
            K = kernel.matrix(kernel.landmarks, np.float64)
            K.diagonal().add_(_JITTER)
            L, Z = torch.linalg.cholesky(K).float(), kernel.matrix(features, np.float32)
            # Z = kernel·L⁻ᵀ. It is made and rotated in place, as it is most of a fit's memory.
            for block in Z.split(_BLOCK_ROWS):
                block[:] = torch.linalg.solve_triangular(L, block.T, upper=False).T
            mean = Z.mean(dim=0)
            centred = Z.sub_(mean).numpy()
            e, E = decompose_in_place(torch.from_numpy(centred.T @ centred))  # NumPy computes one half of it
            for block in Z.split(_BLOCK_ROWS):
                block[:, : len(e)] = multiply(block, E)
            return Z[:, : len(e)], e, L, E, mean @ E

        arrays = features, kernel.landmarks, np.stack([kernel.shift, kernel.scale])
        key = "landmark kernel", kernel.gamma, *map(fingerprint, arrays)
        self._Z, self._e, self._L, self._E, self._mean = reused(key, decompose, copy=False)

    def best_strength(self, T: torch.Tensor) -> float:
        """Return the λ with the least squared leave-one-out error."""
        T, blocks = T - T.mean(dim=0), ((rows, self._Z[rows]) for rows in gen_batches(len(T), _BLOCK_ROWS))
        errors = leave_one_out_errors(blocks, self._e, self._Z.T @ T, T, _STRENGTHS, True, self._groups)
        return float(_STRENGTHS[errors.argmin()])

    def fit(self, T: torch.Tensor, strength: float) -> tuple[torch.Tensor, Regression]:
        """Return each row's score [n, C] from the regression without its group, and the regression on all rows."""
        T, inverses = T - T.mean(dim=0), 1 / (self._e + strength)
        W = inverses[:, None] * (self._Z.T @ T)
        regression = Regression(torch.linalg.solve_triangular(self._L.T, self._E @ W, upper=True), -self._mean @ W)
        if self._groups is not None:
            return T - held_out_residuals(self._Z, T - self._Z @ W, inverses, True, self._groups), regression
        if (leverages := self._leverages.get(strength)) is None:
            # Filled in place: a list of small results would pin each freed block.
            leverages = self._leverages[strength] = torch.empty(len(T), 1)
            for rows in gen_batches(len(T), _BLOCK_ROWS):
                leverages[rows, 0] = self._Z[rows].square() @ inverses + 1 / len(T)
        return (self._Z @ W - leverages * T) / (1 - leverages).clamp(min=_LEAST_SLACK), regression


class LinearRidges:
    """`KernelRidges` for the linear kernel. Scores are out of fold, and the regression is the mean of the folds'."""

    def __init__(self, kernel: LinearKernel, features: Any, seed: int, groups: Any = None) -> None:
        self._ridges = FoldRidges(kernel.rows(features), random_folds(features.shape[0], _FOLDS, seed, groups))

    def best_strength(self, T: torch.Tensor) -> float:
        return self._ridges.best_strength(T)

    def fit(self, T: torch.Tensor, strength: float) -> tuple[torch.Tensor, Regression]:
        self._ridges.use(strength)
        scores, W = self._ridges.held_out(T)
        return scores, Regression(W, -self._ridges.mean @ W)

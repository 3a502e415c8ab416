"""The Gaussian kernel of dense or sparse rows, and ridge regression with it."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array, issparse

from pmlbench.arrays import Floats
from pmlbench.blocks.design import mean_and_scale, row_blocks
from pmlbench.blocks.gram import decompose_in_place
from pmlbench.blocks.least_squares import leave_one_out_errors, strengths_around
from pmlbench.blocks.reuse import Tensors, fingerprint, reused
from pmlbench.blocks.sparse_products import inner_products

_TINY = 1e-12  # keeps a scale positive when all rows are equal


def shift_and_scale(features: Any, *, standardize: bool) -> tuple[Floats, Floats]:
    """Return the arguments [d] of `scaled`. With `standardize`, it gives each column a deviation of 1."""
    mean, scale = mean_and_scale(features)
    # A shift changes no distance. It saves digits in a column whose mean is far above its deviation.
    return np.where(abs(mean) > scale, mean, 0), scale if standardize else np.ones_like(scale)


def scaled(features: Any, shift: Floats, scale: Floats) -> Any:
    """Return the rows in float64, shifted and scaled. Sparse rows stay sparse."""
    if not issparse(features):
        return (features - shift) / scale
    shifts = csr_array(np.ones((features.shape[0], 1))) @ csr_array(shift[None])
    return csr_array((features - shifts).multiply(1 / scale))


def squared_lengths(rows: Any) -> Floats:
    """Return the squared length [n] of each row of an array or a CSR array."""
    return np.asarray(rows.multiply(rows).sum(axis=1)).ravel() if issparse(rows) else np.einsum("ij,ij->i", rows, rows)


def mean_squared_distance(rows: Any) -> float:
    """Return the mean of ‖x − z‖² over all pairs of rows, which is twice the sum of the columns' variances."""
    return max(2 * float(squared_lengths(rows).mean() - np.square(rows.mean(axis=0)).sum()), _TINY)


def gaussian_kernel(A: Any, B: Any, gamma: float) -> Floats:
    """Return exp(−gamma·‖a − b‖²) [len(A), len(B)] for all rows a and b. Both are float64, and may be sparse."""
    K = inner_products(A, B)
    K *= 2
    K -= squared_lengths(A)[:, None]
    K -= squared_lengths(B)
    K *= gamma
    return np.exp(np.minimum(K, 0, out=K), out=K)


class KernelLeastSquares:
    """The problem ‖Y − KA − b‖² + λ·tr(AᵀKA), where K is the Gaussian kernel of `rows` and b is not penalised.

    Problems with equal rows and `gamma` share the decomposition of K.
    """

    def __init__(self, rows: Any, gamma: float, targets: Any, device: torch.device) -> None:
        def decompose() -> Tensors:
            K = torch.from_numpy(gaussian_kernel(rows, rows, gamma)).to(device)
            means = K.mean(dim=0)
            return means, *decompose_in_place(K.sub_(means).sub_(means[:, None] - means.mean()))

        self._key = "gaussian kernel", fingerprint(rows), gamma, device
        self._kernel_means, self._e, self._Q = reused(self._key, decompose)  # the centred K is Q diag(e) Qᵀ
        Y = torch.from_numpy(targets.astype(float)).to(device)
        self._target_means = Y.mean(dim=0)
        self._Y = Y - self._target_means

    def leave_one_out_strength(self, groups: Any = None) -> float:
        """Return the λ with the least squared leave-one-out error. Given `groups` [n], each is left out whole."""
        Q, e, Y = self._Q, self._e, self._Y
        strengths = strengths_around(max(float(e.sum()) / len(Y), _TINY), Y.device)

        def measure() -> Tensors:
            blocks = ((rows, Q[rows] * e.sqrt()) for rows in row_blocks(Q))
            return (leave_one_out_errors(blocks, e, e.sqrt()[:, None] * (Q.T @ Y), Y, strengths, True, groups),)

        (errors,) = (
            reused((self._key, "leave-one-out", fingerprint(Y.cpu().numpy())), measure) if groups is None else measure()
        )
        return float(strengths[errors.argmin()])

    def solve(self, strength: float) -> tuple[Floats, Floats]:
        """Return the A [n, C] and b [C] that minimise the problem with λ = `strength`."""
        A = self._Q @ (self._Q.T @ self._Y / (self._e[:, None] + strength))
        A -= A.mean(dim=0)  # it is 0 but for rounding, which a small λ would magnify
        return A.cpu().numpy(), (self._target_means - self._kernel_means @ A).cpu().numpy()

"""The Gaussian kernel of dense or sparse rows, and ridge regression with it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array, issparse

from pmlbench.arrays import Floats
from pmlbench.blocks.design import mean_and_scale, row_blocks
from pmlbench.blocks.gram import decompose_in_place
from pmlbench.blocks.krylov import DENSE_PROBES, best_strength, centred, conjugate_gradients
from pmlbench.blocks.least_squares import groups_key, leave_one_out_errors, strengths_around
from pmlbench.blocks.neighbors import Prepare, distance_blocks
from pmlbench.blocks.operators import multiply
from pmlbench.blocks.rescaling import scale_columns
from pmlbench.blocks.reuse import Tensors, fingerprint, reused
from pmlbench.blocks.sparse_products import inner_products

_FAR = 30  # deviations; a nearer mean costs distances under three of their sixteen digits
_LEAST_TRUSTED = 0.02  # of the mean eigenvalue
_TINY = 1e-12  # keeps a scale positive when all rows are equal


def shift_and_scale(features: Any, *, standardize: bool) -> tuple[Floats, Floats]:
    """Return the arguments [d] of `scaled`. With `standardize`, it gives each column a deviation of 1."""
    mean, scale = mean_and_scale(features)
    # A shift changes no distance. It saves digits in a column whose mean is far above its deviation.
    return np.where(abs(mean) > _FAR * scale, mean, 0), scale if standardize else np.ones_like(scale)


def scaled(features: Any, shift: Floats, scale: Floats) -> Any:
    """Return the rows in float64, shifted and scaled. Sparse rows stay sparse."""
    if not issparse(features):
        return (features - shift) / scale
    if shift.any():
        features = features - csr_array(np.ones((features.shape[0], 1))) @ csr_array(shift[None])
    return scale_columns(features, 1 / scale)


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


def kernel_blocks(A: Any, B: Any, gamma: float, prepare: Prepare | None = None) -> Iterator[tuple[slice, Floats]]:
    """Yield each block of A's rows, and those rows of `gaussian_kernel`, from the distances that all methods share."""
    for rows, squares in distance_blocks(A, B, prepare):
        torch.from_numpy(squares).mul_(-gamma).exp_()
        yield rows, squares


def kernel_matrix(A: Any, B: Any, gamma: float, dtype: Any, prepare: Prepare | None = None) -> Floats:
    """Return all of `kernel_blocks`, in the precision `dtype`."""
    K = np.empty((A.shape[0], B.shape[0]), dtype)
    for rows, block in kernel_blocks(A, B, gamma, prepare):
        K[rows] = block
    return K


class KernelLeastSquares:
    """The problem ‖Y − KA − b‖² + λ·tr(AᵀKA), where K is the Gaussian kernel of `rows` and b is not penalised.

    Problems with equal rows and `gamma` share the decomposition of K.
    """

    def __init__(self, rows: Any, gamma: float, targets: Any, device: torch.device) -> None:
        def decompose() -> Tensors:
            K = torch.from_numpy(kernel_matrix(rows, rows, gamma, np.float64)).to(device)
            means = K.mean(dim=0)
            return means, *decompose_in_place(K.sub_(means).sub_(means[:, None] - means.mean()))

        # The centred K is Q diag(e) Qᵀ.
        self._key = "gaussian kernel", fingerprint(rows), gamma, device
        self._kernel_means, self._e, self._Q = reused(self._key, decompose, copy=False)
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

        (errors,) = reused((self._key, "leave-one-out", fingerprint(Y.cpu().numpy()), groups_key(groups)), measure)
        return float(strengths[errors.argmin()])

    def solve(self, strength: float) -> tuple[Floats, Floats]:
        """Return the A [n, C] and b [C] that minimise the problem with λ = `strength`."""
        A = self._Q @ (self._Q.T @ self._Y / (self._e[:, None] + strength))
        A -= A.mean(dim=0)  # it is 0 but for rounding, which a small λ would magnify
        return A.cpu().numpy(), (self._target_means - self._kernel_means @ A).cpu().numpy()


class IterativeKernelLeastSquares:
    """The problem of `KernelLeastSquares`, solved by conjugate gradients in float32. It takes n² steps, and not n³."""

    def __init__(self, rows: Any, gamma: float, targets: Any, device: torch.device) -> None:
        self._K = torch.from_numpy(kernel_matrix(rows, rows, gamma, np.float32)).to(device)
        self._Y = torch.from_numpy(targets.astype(float)).to(device)
        self._kernel_means = self._K.mean(dim=1).double()
        self._mean_eigenvalue = max(1 - float(self._kernel_means.mean()), _TINY)  # of the centred K

    def doubts(self, strength: float) -> bool:
        """Return whether a λ that it picked is too small to rely on.

        Its estimate gives all rows one leverage. So a few rows that repeat, or nearly do, drive its λ towards 0.
        """
        return strength < _LEAST_TRUSTED * self._mean_eigenvalue

    def leave_one_out_strength(self, groups: Any = None) -> float:
        """Return the λ that generalised cross-validation picks, on one row of each of any `groups` [n]."""
        K, Y = self._K, self._Y
        if groups is not None:
            rows = torch.from_numpy(np.unique(groups, return_index=True)[1])
            K, Y = K[rows[:, None], rows], Y[rows]
        strengths = strengths_around(self._mean_eigenvalue, torch.device("cpu"))
        return best_strength(centred(partial(multiply, K)), Y - Y.mean(dim=0), strengths.numpy(), DENSE_PROBES)

    def solve(self, strength: float) -> tuple[Floats, Floats]:
        """Return the A [n, C] and b [C] that minimise the problem with λ = `strength`."""
        means = self._Y.mean(dim=0)
        A = conjugate_gradients(centred(partial(multiply, self._K)), self._Y - means, strength)
        A -= A.mean(dim=0)
        return A.cpu().numpy(), (means - self._kernel_means @ A).cpu().numpy()

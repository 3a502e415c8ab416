"""Stage 2 of PARTICLE: a linear SVM for each pair of labels, and for each label against the virtual label."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from sklearn import config_context
from sklearn.svm import SVC
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from pmlbench.blocks.neighbors import keeps_distances, squared_distances
from pmlbench.blocks.sparse_products import inner_products
from pmlbench.blocks.types import Binary, Floats, Indices

Mask = NDArray[np.bool_]

KERNEL_ROWS = 4096  # up to here, one product gives an SVM's kernel (134 MB) far faster than libsvm's cache does
MOST_STEPS = 10_000_000  # libsvm's own limit, which scikit-learn lifts
BLOCK_ENTRIES = 2**22


def label_pairs(Y: Binary, Z: Binary) -> Iterator[tuple[int, Mask, Mask]]:
    """For each pair j < l, yield j, the rows where j is credible and l no candidate, and those of the reverse."""
    credible, absent = Z.T == 1, Y.T == 0
    for first, second in combinations(range(len(credible)), 2):
        positive = credible[first] & absent[second]
        yield first, positive, credible[second] & absent[first] & ~positive


def virtual_pairs(Y: Binary, Z: Binary) -> Iterator[tuple[int, Mask, Mask]]:
    """Yield each label j, the rows where j is credible, and the other rows where j is no candidate."""
    return zip(range(Z.shape[1]), Z.T == 1, ((Y == 0) & (Z == 0)).T, strict=True)


def fit_svms(
    X: Any, Z: Binary, problems: Iterator[tuple[int, Mask, Mask]], count: int, cost: float
) -> tuple[Floats, Floats, Floats]:
    """Return the weights [d, count], biases and training accuracies. Without both classes, an SVM always says yes."""
    duals: list[Floats] = [np.zeros(0)] * count
    biases, accuracies = np.ones(count), np.zeros(count)
    supports, lengths = [np.zeros(0, int)] * count, row_norms(X, squared=True)
    kept = squared_distances(X, X) if keeps_distances(X, X) else None
    for number, (label, positive, negative) in enumerate(problems):
        if not (positive.any() and negative.any()):
            continue
        rows = np.flatnonzero(positive | negative)
        if kept is None:
            support, dual, bias, scores = linear_svm(X[rows], positive[rows], cost)
        else:  # As the dual coefficients sum to 0, the kernel −½‖x − z‖² gives the SVM of x·z, but for the bias.
            kernel = kept.take(len(kept) * rows[:, None] + rows)
            kernel *= -0.5
            support, dual, bias = dual_solution(kernel, positive[rows], cost, "precomputed")
            scores, bias = dual @ kernel[support] + bias, bias - dual @ lengths[rows[support]] / 2
        supports[number], duals[number], biases[number] = rows[support], dual, bias
        accuracies[number] = np.mean((scores > 0) == Z[rows, label])
    starts = np.cumsum([0, *map(len, duals)])
    A = csr_array((np.concatenate([[], *duals]), np.concatenate([[], *supports]), starts), shape=(count, len(Z)))
    return np.ascontiguousarray(safe_sparse_dot(A, X, dense_output=True).T), biases, accuracies


def linear_svm(X: Any, positive: Mask, cost: float) -> tuple[Indices, Floats, float, Floats]:
    """Minimise ½‖w‖² + cost × the hinge loss. Return the rows and factors that sum to w, the bias, and X's scores."""
    if issparse(X):  # libsvm takes 32-bit indices only
        centre = np.zeros(X.shape[1])
        X = csr_array((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), shape=X.shape)
    else:  # centring moves only the bias, and saves digits, since libsvm keeps its kernel in float32
        centre = X.mean(axis=0)
        X = X - centre
    inputs, kernel = (inner_products(X, X), "precomputed") if len(positive) <= KERNEL_ROWS else (X, "linear")
    support, dual, bias = dual_solution(inputs, positive, cost, kernel)
    weights = dual @ X[support]
    return support, dual, bias - weights @ centre, X @ weights + bias


def dual_solution(inputs: Any, positive: Mask, cost: float, kernel: str) -> tuple[Indices, Floats, float]:
    """Return an SVM's support rows, their signed coefficients, and its unpenalised bias."""
    with config_context(assume_finite=True, skip_parameter_validation=True):
        svm = SVC(C=cost, kernel=kernel, max_iter=MOST_STEPS).fit(inputs, positive)
    return svm.support_, (svm.dual_coef_.toarray() if issparse(inputs) else svm.dual_coef_)[0], svm.intercept_[0]


def outputs(X: Any, weights: Floats, biases: Floats) -> Iterator[Floats]:
    """Yield h [B, SVMs], which is 1 or 0, for each block of rows."""
    for rows in gen_batches(X.shape[0], max(BLOCK_ENTRIES // max(len(biases), 1), 1)):
        yield (X[rows] @ weights + biases > 0).astype(float)


def count_votes(h: Floats, strengths: Floats, labels: int) -> Floats:
    """Return the votes [B, C]: each pair's SVM gives its strength to the first label if h is 1, else to the second."""
    pairs = np.arange(len(strengths))
    first, second = (
        csr_array((strengths, (pairs, side)), shape=(len(pairs), labels)) for side in np.triu_indices(labels, 1)
    )
    return h @ first + (1 - h) @ second

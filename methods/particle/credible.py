"""Stage 1 of PARTICLE: credible labels Z [n, C], by label propagation and a vote of each row's neighbours."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.optimize import nnls
from scipy.sparse import csr_array, eye_array
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from pmlbench.blocks.counting import share
from pmlbench.blocks.neighbors import (
    closest,
    keeps_distances,
    nearest_in_groups,
    neighbor_graph,
    squared_distances,
    without_self,
)
from pmlbench.blocks.types import Binary, Floats, Indices

TOLERANCE, MOST_PASSES = 1e-5, 1000  # of propagation, from the authors' code
NNLS_STEPS = 100  # for each weight; SciPy's three are too few where neighbours are linearly dependent


def cut_folds(order: Indices, folds: int) -> list[Indices]:
    """Cut `order` into runs of n/folds rows, halves rounding up. The last takes the rest, and none is empty."""
    size = max(int(len(order) / folds + 0.5), 1)
    edges = [*range(0, len(order), size)][:folds]
    return [np.sort(order[start:stop]) for start, stop in pairwise([*edges, len(order)])]


class FoldNeighbors:
    """Every row's nearest rows in each fold. One pass over the distances then serves any set of folds."""

    def __init__(self, X: Any, folds: list[Indices], count: int) -> None:
        self.folds, self._found = folds, nearest_in_groups(X, X, folds, count)

    def nearest(self, count: int, held_out: int | None = None) -> tuple[Floats, Indices]:
        """Return the squared distances and numbers [n, count] of each row's nearest outside the fold `held_out`."""
        squares, numbers = zip(*(found for fold, found in enumerate(self._found) if fold != held_out), strict=True)
        return closest(np.hstack(squares), np.hstack(numbers), count)


def credible_labels(
    X: Any, Y: Binary, search: FoldNeighbors, *, neighbors: int, alpha: float, threshold: float, self_neighbor: bool
) -> Binary:
    """Return Z. Each fold takes its labels from a propagation over the other folds."""
    Z, everyone, folds = Y.copy(), np.arange(len(Y)), search.folds
    if len(folds) == 1:  # a single row has no neighbour to ask
        return Z
    found = [search.nearest(neighbors + 1, held_out) for held_out in range(len(folds))]
    if self_neighbor:  # a row reconstructs itself exactly
        graphs = [eye_array(len(Y), format="csr")] * len(folds)
    else:
        graphs = reconstruction_graphs(X, [without_self(*lists, everyone)[1] for lists in found])

    for fold, (squares, numbers), T in zip(folds, found, graphs, strict=True):
        others, P = np.setdiff1d(everyone, fold), np.zeros(Y.shape)
        P[others] = propagate(T[others][:, others], Y[others], alpha)
        distances = np.sqrt(squares[fold, :neighbors])
        weights = 1 - share(distances, distances.sum(axis=1, keepdims=True))
        kept = scale_rows(neighbor_graph(numbers[fold, :neighbors], len(Y), weights) @ P) >= threshold
        offered = kept & (Y[fold] == 1)
        Z[fold] = np.where(offered.any(axis=1, keepdims=True), offered, kept)
    return Z


def reconstruction_graphs(X: Any, neighbor_lists: list[Indices]) -> list[csr_array]:
    """Return a T [n, n] for each list [n, k]: the non-negative weights, of sum 1, that best reconstruct each row."""
    weights = [np.zeros(numbers.shape) for numbers in neighbor_lists]
    inner_products_of = inner_product_finder(X)
    for row in range(X.shape[0]):
        # The lists share most neighbours. In the span of these few rows, their coordinates keep every inner product.
        members = np.unique(np.concatenate([[row], *(numbers[row] for numbers in neighbor_lists)]))
        products = inner_products_of(members)
        eigenvalues, eigenvectors = np.linalg.eigh(products)
        # Rounding error must not give a row of zeros a direction.
        coordinates = (eigenvectors * np.sqrt(eigenvalues.clip(min=0))).T * (products.diagonal() > 0)
        target = coordinates[:, members.searchsorted(row)]
        for numbers, found in zip(neighbor_lists, weights, strict=True):
            if count := numbers.shape[1]:
                basis = coordinates[:, members.searchsorted(numbers[row])]
                found[row] = nnls(basis, target, maxiter=NNLS_STEPS * count)[0]
    return [
        neighbor_graph(numbers, X.shape[0], share(found, found.sum(axis=1, keepdims=True)))
        for numbers, found in zip(neighbor_lists, weights, strict=True)
    ]


def inner_product_finder(X: Any) -> Callable[[Indices], Floats]:
    """Return a function from some rows' numbers to their inner products, which it takes from any kept distances."""
    if not keeps_distances(X, X):
        return lambda rows: safe_sparse_dot(near := X[rows], near.T, dense_output=True)
    squares, lengths = squared_distances(X, X), row_norms(X, squared=True)
    return lambda rows: (lengths[rows, None] + lengths[rows] - squares[rows[:, None], rows]) / 2


def propagate(T: csr_array, Y: Binary, alpha: float) -> Floats:
    """Return P [n, C]: repeat P ← Y ∘ (αTP + (1 − α)Y) with rows of sum 1, then restore each label's mass."""
    P = candidates = Y.astype(float)
    spread, start = alpha * T, (1 - alpha) * candidates
    for _ in range(MOST_PASSES):
        previous, P = P, candidates * (spread @ P + start)
        P = share(P, P.sum(axis=1, keepdims=True))
        change = P - previous
        if np.linalg.eigvalsh(change.T @ change)[-1] < TOLERANCE**2:  # its largest singular value, squared
            break
    return scale_rows(P * share(candidates.sum(axis=0), P.sum(axis=0)))


def scale_rows(M: Floats) -> Floats:
    """Map each row's minimum to 0 and its maximum to 1. A constant row becomes 0."""
    return share(M - M.min(axis=1, keepdims=True), np.ptp(M, axis=1, keepdims=True))

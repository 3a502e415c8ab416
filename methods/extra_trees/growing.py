"""Two ways to grow extremely randomised trees: scikit-learn's, and one for wide sparse rows."""

from collections.abc import Iterator
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.tree import ExtraTreeRegressor
from sklearn.utils import gen_batches

from pmlbench.blocks.types import Binary, Floats, Indices

LEAF = -1  # scikit-learn's number for the children of a leaf
DEALS = 32  # of the features into blocks, for all trees; with few, a strong feature would always hide the same others
BATCH_ENTRIES, USUAL_LABELS = 2**19, 32  # trees grow together, until a level reads so many entries with so many labels


class Trees(NamedTuple):
    """Some trees, whose nodes are numbered in one sequence. The first nodes are the roots."""

    children: Indices  # [nodes, 2]; a row goes to the second if its feature is above the threshold
    features: Indices  # [nodes]
    thresholds: Floats  # [nodes]
    leaves: Indices  # [n, trees]: where each training row ends


def node_by_node(X: Any, Y: Binary, trees: int, leaf_size: int, tried: int, draws: Any) -> Iterator[Trees]:
    """Grow each tree with scikit-learn."""
    columns, targets = X.tocsc() if sparse.issparse(X) else np.asfortranarray(X), Y.astype(float)
    for seed in draws.integers(2**31, size=trees):
        grower = ExtraTreeRegressor(min_samples_leaf=leaf_size, max_features=tried, random_state=seed)
        tree = grower.fit(columns, targets).tree_
        children = np.stack([tree.children_left, tree.children_right], axis=1)
        yield Trees(children, tree.feature.copy(), tree.threshold.copy(), grower.apply(X)[:, None])


def level_by_level(X: Any, Y: Binary, trees: int, leaf_size: int, tried: int, draws: Any) -> Iterator[Trees]:
    """Grow several trees at once, a level at a time. It reads only the non-zero entries of the features that it tries.

    The features are dealt several times into random blocks of about `tried`, and each node tries one block.
    """
    blocks, columns = max(round(X.shape[1] / tried), 1), X.tocsc()
    usable = np.flatnonzero(np.diff(columns.indptr) >= leaf_size)  # a rarer feature cannot split
    work = (X.nnz / blocks + len(Y)) * max(Y.shape[1] / USUAL_LABELS, 1)
    # Empty columns make all blocks equally wide.
    width, columns = len(usable) // blocks + 1, columns[:, usable]
    columns.resize(len(Y), blocks * width)
    targets = np.column_stack([Y, np.ones(len(Y))]).astype(np.float32)  # the last column counts rows
    for batch in gen_batches(trees, ceil(BATCH_ENTRIES / work)):
        count = batch.stop - batch.start
        deals = [draws.permutation(blocks * width) for _ in range(ceil(DEALS * count / trees))]
        dealt = np.concatenate(deals).reshape(-1, width)
        stacked = sparse.vstack([columns[:, block].tocsr() for block in dealt], format="csr")
        features = np.append(usable, np.zeros(blocks, int))[dealt]
        yield _grow(stacked, features, blocks, targets, count, leaf_size, draws)


def _grow(stacked: Any, names: Indices, tries: int, Y: Floats, trees: int, leaf_size: int, draws: Any) -> Trees:
    """`stacked` holds the blocks one below another, and `names` [blocks, width] the features that are their columns."""
    n, most = len(Y), trees * (2 * (len(Y) // leaf_size) + 1)
    children, features, thresholds = np.full((most, 2), LEAF), np.zeros(most, int), np.zeros(most)
    blocks, tries_left = draws.integers(len(names), size=most), np.full(most, tries)
    nodes, count = np.arange(trees).repeat(n), trees  # the node of each row in each tree
    moving, at = np.arange(trees * n), nodes.copy()  # the rows that may still descend, in the order of their nodes
    while len(moving):
        starts, rows = np.flatnonzero(np.diff(at, prepend=-1)), moving % n
        level, sizes = at[starts], np.diff(starts, append=len(at))
        X = stacked[(n * blocks[level]).repeat(sizes) + rows]
        column, threshold, goes_right, varies = _best_splits(X, Y.take(rows, axis=0), sizes, leaf_size, draws)
        parents = level[splits := column >= 0]
        children[parents] = count + np.arange(2 * len(parents)).reshape(-1, 2)
        features[parents], thresholds[parents] = names[blocks[parents], column[splits]], threshold[splits]
        count += 2 * len(parents)
        nodes[moving] = at = np.where(splits, children[level, 0], level).repeat(sizes) + goes_right
        # As in scikit-learn, a node tries more features only if all so far were constant.
        tries_left[level], blocks[level] = np.where(varies, 0, tries_left[level] - 1), (blocks[level] + 1) % len(names)
        going_on = np.flatnonzero((tries_left[at] > 0) & (np.bincount(at)[at] >= 2 * leaf_size))
        going_on = going_on[at[going_on].argsort(kind="stable")]
        moving, at = moving[going_on], at[going_on]
    return Trees(children[:count], features[:count], thresholds[:count], nodes.reshape(trees, n).T)


def _best_splits(X: Any, Y: Floats, sizes: Indices, leaf_size: int, draws: Any) -> tuple[Any, Any, Any, Any]:
    """Try a random threshold of each column in each node. The nodes hold consecutive rows, and have these `sizes`.

    Return each node's best column (or −1) and threshold, whether each row is above it, and whether any column varies.
    """
    width, edges = X.shape[1], np.append(0, sizes.cumsum())
    # A test is a pair of node and column. One with fewer entries than a leaf has rows cannot split.
    tests = (width * np.arange(len(sizes))).repeat(entries := np.diff(X.indptr[edges])) + X.indices
    counts = np.bincount(tests, minlength=width * len(sizes))
    live = np.flatnonzero(counts >= leaf_size)
    node, numbers = live // width, np.full(len(counts), len(live))
    numbers[live] = np.arange(len(live))
    tests = numbers.take(tests)  # all others become one last test

    highest = np.append(np.where(counts[live] < sizes[node], 0, -np.inf), 0).astype(np.float32)  # 0 if a row has it
    lowest = -highest
    np.maximum.at(highest, tests, X.data)
    np.minimum.at(lowest, tests, X.data)
    thresholds = lowest + (highest - lowest) * draws.random(len(highest), np.float32)
    cuts = thresholds.take(tests)
    is_parted = (X.data > cuts) != (cuts < 0)  # from the rows that have a zero
    parted = sparse.csr_array((is_parted.astype(np.float32), tests, X.indptr), shape=(len(Y), len(thresholds)))

    totals = sparse.csr_array((np.ones(len(Y), np.float32), np.arange(len(Y)), edges)) @ Y
    means, sums = totals / totals[:, -1:], (parted.T @ Y)[:-1]
    few, others = sums[:, -1], sizes[node] - sums[:, -1]
    is_mixed = ((means > 0) & (means < 1)).any(axis=1)
    valid = np.flatnonzero((np.minimum(few, others) >= leaf_size) & is_mixed[node])
    residuals = sums[valid] - few[valid, None] * means[node[valid]]
    gains = np.full(len(counts), -1, np.float32)  # the drop in squared error, over the node's size
    gains[live[valid]] = np.einsum("ij,ij->i", residuals, residuals) / (few * others)[valid]

    column = gains.reshape(-1, width).argmax(axis=1)
    best = width * np.arange(len(sizes)) + column
    splits, threshold, is_best = gains[best] >= 0, thresholds[numbers[best]], np.zeros(len(thresholds), np.float32)
    is_best[numbers[best[splits]]] = 1
    goes_right = (parted @ is_best > 0) != (splits & (threshold < 0)).repeat(sizes)
    return np.where(splits, column, -1), threshold, goes_right, (entries > 0) | ~is_mixed

"""Nearest neighbours, and distances between rows. All methods share those of a few thousand rows."""

from collections.abc import Callable, Iterator
from math import isqrt
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from pmlbench.arrays import Floats, Indices
from pmlbench.blocks.reuse import fingerprint, reused
from pmlbench.blocks.sparse_products import inner_products

_BLOCK_ENTRIES = 2**21  # 16 MB of distances at a time
_CACHED_ENTRIES = 2**15  # so many stay in the processor's cache between passes
_KEPT_ENTRIES = 25_000_000  # up to here (200 MB), all distances are computed at once and kept
_KEPT_NEIGHBORS = 128  # one search for so many serves every lesser number
_ROUNDING = 1e-14  # of two rows' squared lengths: a squared distance below this share is rounding error
_BLOCK_ROWS = 1024
_LEAST_LENGTH = 1e-12  # a row of zeros stays so

Prepare = Callable[[Any], Any]


def nearest_by_cosine(X: torch.Tensor, neighbors: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the cosines and the numbers [n, k] of each row's most similar others. X is scaled in place."""
    count = min(neighbors, len(X) - 1)
    X /= X.norm(dim=1, keepdim=True).clamp(min=_LEAST_LENGTH)
    cosines, columns = X.new_empty(len(X), count), X.new_empty(len(X), count, dtype=torch.int64)
    for start in range(0, len(X), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        similarities = X[block] @ X.T
        similarities.diagonal(start).fill_(-torch.inf)
        cosines[block], columns[block] = similarities.topk(count)
    return cosines, columns


def squared_distances(queries: Any, references: Any) -> Floats:
    """Return all squared Euclidean distances [q, n] in float64. They are kept for later calls, so do not change them.

    Either matrix may be a CSR array. Equal rows have a distance of exactly 0.
    """
    queries, references = (rows.astype(np.float64, copy=False) for rows in (queries, references))
    first, second = fingerprint(queries), fingerprint(references)
    queries = references if first == second else queries  # which halves the work
    return reused(("distances", first, second), lambda: (_distances(queries, references),), copy=False)[0]


def keeps_distances(queries: Any, references: Any) -> bool:
    """Return whether there are few enough pairs of rows for `squared_distances`."""
    return bool(queries.shape[0] * references.shape[0] <= _KEPT_ENTRIES)


def distance_blocks(queries: Any, references: Any, prepare: Prepare | None = None) -> Iterator[tuple[slice, Floats]]:
    """Yield each block of `queries`, and its own copy of its rows [B, n] of `squared_distances`.

    `prepare` is applied to a few thousand queries at a time, so that no prepared copy of them all need exist.
    """
    is_kept, references = keeps_distances(queries, references), references.astype(np.float64, copy=False)
    for part in gen_batches(queries.shape[0], max(_KEPT_ENTRIES // references.shape[0], 1)):
        some = queries if is_kept else queries[part]
        squares = (squared_distances if is_kept else _distances)(prepare(some) if prepare else some, references)
        for rows in gen_batches(len(squares), max(_BLOCK_ENTRIES // references.shape[0], 1)):
            yield slice(part.start + rows.start, part.start + rows.stop), squares[rows].copy()


def nearest(queries: Any, references: Any, neighbors: int) -> tuple[Floats, Indices]:
    """Return the squared distances and the numbers [q, k] of each query's nearest references, the nearest first.

    k is `neighbors`, or the number of references if that is less. Ties go to the lower number.

    Among rows of length 1, a row of zeros counts as one that shares no feature with the query. At its true distance
    of 1, it would be nearer than every row with a cosine under 0.5, and so nearly everyone's neighbour.
    """
    (found,) = nearest_in_groups(queries, references, [np.arange(references.shape[0])], neighbors)
    return found


def nearest_in_groups(
    queries: Any, references: Any, groups: list[Indices], neighbors: int
) -> list[tuple[Floats, Indices]]:
    """Return what `nearest` does for each group of references, from one pass. A group lists their numbers, rising."""
    is_kept = keeps_distances(queries, references)
    count = max(neighbors, _KEPT_NEIGHBORS // len(groups)) if is_kept else neighbors

    def search() -> tuple[Any, ...]:
        lengths, found = row_norms(references, squared=True), []
        empty = np.flatnonzero((lengths == 0) & np.allclose(lengths[lengths > 0], 1))
        for _, squares in distance_blocks(queries, references):
            squares[:, empty] *= 2
            parts = (squares if len(group) == len(lengths) else squares.take(group, axis=1) for group in groups)
            found.append(
                [one for part, group in zip(parts, groups, strict=True) for one in closest(part, group, count)]
            )
        return tuple(map(np.concatenate, zip(*found, strict=True)))

    key = is_kept and ("nearest", count, *map(fingerprint, (queries, references, *groups)))
    lists = [one[:, :neighbors].copy() for one in (reused(key, search, copy=False) if key else search())]
    return list(zip(lists[::2], lists[1::2], strict=True))


def nearest_others(X: Any, neighbors: int) -> tuple[Floats, Indices]:
    """Return what `nearest` does for the rows of X among themselves. A row's copies count, but not itself."""
    return without_self(*nearest(X, X, neighbors + 1), np.arange(X.shape[0]))


def closest(squares: Floats, numbers: Indices, count: int) -> tuple[Floats, Indices]:
    """Return the `count` least `squares` of each row in order, and their `numbers`. Ties go to the lower number."""
    # One integer key holds both. Its float32 half makes distances that differ by rounding error alone a tie, so dense
    # and sparse rows find the same neighbours.
    keys = squares.astype(np.float32).view(np.int32).astype(np.int64) << 32 | numbers
    count = min(count, keys.shape[1])
    places = np.argpartition(keys, count - 1, axis=1)[:, :count]
    places = np.take_along_axis(places, np.take_along_axis(keys, places, 1).argsort(axis=1), 1)
    return np.take_along_axis(squares, places, 1), np.take_along_axis(np.broadcast_to(numbers, keys.shape), places, 1)


def without_self(squares: Floats, numbers: Indices, rows: Indices) -> tuple[Floats, Indices]:
    """Drop from each list of neighbours [q, k] its own number in `rows` or, if it is not listed, the farthest."""
    places = np.argsort(numbers == rows[:, None], axis=1, kind="stable")[:, :-1]
    return np.take_along_axis(squares, places, 1), np.take_along_axis(numbers, places, 1)


def neighbor_graph(numbers: Indices, columns: int, weights: Floats | None = None) -> csr_array:
    """Return the sparse matrix [q, columns] that links each row to its `numbers` [q, k], by `weights` or by ones."""
    values = np.ones(numbers.size, np.int32) if weights is None else weights.flatten()
    starts = numbers.shape[1] * np.arange(len(numbers) + 1)
    return csr_array((values, numbers.flatten(), starts), shape=(len(numbers), columns))


def pair_blocks(X: Any) -> Iterator[tuple[slice, slice, Floats]]:
    """Yield the rows, columns and values of tiles that cover X's matrix of squared distances once.

    The matrix is symmetric, so this takes half the work of `distance_blocks`. Do not change a tile: it is used twice.
    """
    X = X.astype(np.float64, copy=False)
    kept = squared_distances(X, X) if keeps_distances(X, X) else None
    batches = [*gen_batches(X.shape[0], isqrt(_BLOCK_ENTRIES) // 2)]
    for number, rows in enumerate(batches):
        for columns in batches[number:]:
            squares = _distances(X[rows], X[columns]) if kept is None else kept[rows, columns]
            yield rows, columns, squares
            if columns != rows:
                yield columns, rows, squares.T


def too_many_pairs(rows: int, most: int) -> str | None:
    """Return the reason, for `declines`, of a method that compares all pairs of at most `most` rows."""
    return f"it compares every pair of rows, and {rows:,} rows are more than {most:,}." if rows > most else None


def _distances(queries: Any, references: Any) -> Floats:
    queries = queries.astype(np.float64, copy=False)
    squares, lengths = inner_products(queries, references), row_norms(references, squared=True)
    own = row_norms(queries, squared=True)
    for rows in gen_batches(len(squares), max(_CACHED_ENTRIES // len(lengths), 1)):
        block, summed = squares[rows], own[rows, None] + lengths
        block *= -2
        block += summed
        block[block < _ROUNDING * summed] = 0
    return squares

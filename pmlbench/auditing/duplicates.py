"""Groups of near-duplicate rows. A copy in another fold would vouch for a row's mistakes."""

import logging
from typing import Any

import numpy as np
from scipy.sparse import coo_array, issparse
from scipy.sparse.csgraph import connected_components
from sklearn.utils import gen_batches

from pmlbench.arrays import Floats, Indices
from pmlbench.auditing.directions import CLOSE, Directions
from pmlbench.data.groups import joined

logger = logging.getLogger(__name__)

_NEIGHBORS, _BLOCK_ROWS = 10, 1024
_GAPS = (0.02, 4e-3, 8e-4, 1e-5)  # one minus the cosine; the last is rounding error
_LARGEST_SHARE = 0.05


def near_duplicates(features: Any, given: Indices | None, folds: int) -> Indices:
    """Return each row's group [n], from 0. Rows are linked where their cosine, once centred, passes 0.9.

    `features` are in float32, and may be a CSR array.
    The bar rises in a group that holds over a twentieth of the rows: it may be a class, which one fold would hide from
    the model. If that group is a chain, which passes the bar link by link and not on average, it rises in every chain.
    The `given` groups [n] stay whole. The bar also rises where links between them make a group larger than a fold.
    """
    firsts, copies = _distinct(features)
    directions, size = Directions(features), len(firsts)
    pairs = directions.close_pairs(_NEIGHBORS)
    bars, alike = np.full(size, CLOSE), np.zeros(size, bool)
    groups = _linked(*pairs, copies, bars)
    for gap in _GAPS:
        large = np.bincount(groups)[groups] > max(_LARGEST_SHARE * size, _NEIGHBORS)
        if not large.any():
            break
        chained = directions.mean_cosines(firsts, groups) <= bars
        alike |= large & ~chained
        bars[large | (chained & chained[large].any())] = 1 - gap
        groups = _linked(*pairs, copies, bars)
    if alike.any():
        logger.warning(
            "%d rows form tight groups too large for one fold. That is harmless if they are classes, "
            "but near-copies may vouch for each other's mistakes.",
            alike[copies].sum(),
        )
    if given is None:
        return groups[copies]
    groups = joined(groups[copies], given)
    for gap in _GAPS:
        crowded = copies[np.bincount(groups)[groups] > len(groups) / folds]
        bars[crowded] = bars[crowded].clip(min=1 - gap)
        groups = joined(_linked(*pairs, copies, bars)[copies], given)
    return groups


def _distinct(features: Any) -> tuple[Indices, Indices]:
    """Return the index and the inverse of `np.unique(dense rows, axis=0)`, whose order decides the folds."""
    keys = features
    if issparse(features):
        blocks = gen_batches(features.shape[0], _BLOCK_ROWS)
        keys = np.array([key for block in blocks for key in _as_bytes(features[block])], object)
    _, firsts, copies = np.unique(keys, axis=0 if keys.ndim > 1 else None, return_index=True, return_inverse=True)
    return firsts, copies.ravel()


def _as_bytes(rows: Any) -> list[bytes]:
    """Return each sparse row as bytes that sort as the row does. It may reorder the rows' entries."""
    width = rows.shape[1]
    rows.sum_duplicates()
    rows.eliminate_zeros()
    # Where one row has an entry and the other a zero, the entry's sign decides. `width` marks a row's end.
    places = np.where(rows.data > 0, 2 * width - rows.indices, rows.indices)
    bits = rows.data.view(np.uint32)
    entries = np.stack([places, np.where(rows.data > 0, bits, ~bits)], axis=1, dtype=">u4", casting="unsafe")
    return [row.tobytes() + width.to_bytes(4) for row in np.split(entries, rows.indptr[1:-1])]


def _linked(first: Indices, second: Indices, cosines: Floats, copies: Indices, bars: Floats) -> Indices:
    """Return the group of each distinct row, given close pairs of rows and each distinct row's bar."""
    kept = cosines > bars[copies[first]]
    links = coo_array((np.ones(kept.sum()), (copies[first[kept]], copies[second[kept]])), shape=(len(bars), len(bars)))
    return connected_components(links, directed=False)[1]

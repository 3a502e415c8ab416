"""Cosines between centred rows. Sparse rows stay sparse, and only pairs that may be close are compared in full."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array, hstack, issparse
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from pmlbench.arrays import Floats, Indices
from pmlbench.auditing.forest import likely_neighbors
from pmlbench.blocks.cross_fitting import UnitRows
from pmlbench.protocol.preprocessing import dense

_PSEUDO_FEATURES, _TINY = 8, 1e-12  # as in `UnitRows`
CLOSE = 0.9
# A close pair's random projections have a lower cosine with a chance under P(F(64, 64) > 4.03), which is 5e-8.
_SKETCH_WIDTH, _SKETCH_CLOSE = 64, 0.65
_BLOCK_ROWS, _BLOCK_PAIRS, _MOST_COMPARED_ROWS = 128, 2048, 10_000


class Directions:
    """Rows [n, d], centred, padded and scaled to length 1. Their cosines are `_rows[:, _order] @ _rows.T`.

    The padding is one more feature, as large as a few average ones. With it, a row's length tells in its direction.
    """

    def __init__(self, features: Any) -> None:
        projection = np.random.default_rng(0).standard_normal((features.shape[1] + 1, _SKETCH_WIDTH), np.float32)
        if issparse(features):
            rows = features.astype(np.float64)
            mean = rows.mean(axis=0)
            shifts = mean @ mean / 2 - rows @ mean  # (x − mean)·(y − mean) is x·y plus the shifts of x and y
            squares = (row_norms(rows, squared=True) + 2 * shifts).clip(min=0)
            padding = _PSEUDO_FEATURES * squares.mean() / len(mean) + _TINY
            sketch = rows @ projection[:-1] + np.r_[-mean, padding**0.5] @ projection
            scales = (squares + padding) ** -0.5
            rows.data *= scales.repeat(np.diff(rows.indptr))
            ends = np.c_[scales, scales * (shifts + padding / 2)]
            self._rows = hstack([rows, csr_array(ends)], format="csr")
            self._order: Indices | slice = np.r_[: len(mean), -1, -2]  # a row's scale meets the other row's shift
        else:
            rows = torch.from_numpy(features)
            unit = UnitRows(rows.shape[1]).fit(rows)
            rows = torch.cat([rows - unit.mean, unit.padding.sqrt().expand(len(rows), 1)], dim=1)
            self._rows, self._order = rows.div_(rows.norm(dim=1, keepdim=True)).numpy(), slice(None)
            sketch = self._rows @ projection
        self._sketch = normalize(sketch).astype(np.float32)

    def close_pairs(self, neighbors: int) -> tuple[Indices, Indices, Floats]:
        """Return each row, each of its nearest others whose cosine with it passes `CLOSE`, and that cosine.

        Beyond 10,000 rows a forest proposes the pairs, and misses about one in a thousand of those at the bar.
        """
        if len(self._sketch) > _MOST_COMPARED_ROWS:
            return self._proposed_pairs(neighbors)
        found = [(np.arange(0), np.arange(0), np.zeros(0))]
        for block in gen_batches(len(self._sketch), _BLOCK_ROWS):
            maybe = self._sketch[block] @ self._sketch.T > _SKETCH_CLOSE
            np.fill_diagonal(maybe[:, block], False)
            if maybe.any():
                rows, columns = block.start + np.flatnonzero(maybe.any(axis=1)), np.flatnonzero(maybe.any(axis=0))
                cosines = dense(self._rows[rows])[:, self._order] @ self._rows[columns].T
                cosines[np.intersect1d(rows, columns, assume_unique=True, return_indices=True)[1:]] = -1
                best, places = (part.numpy() for part in torch.from_numpy(cosines).topk(min(neighbors, len(columns))))
                close = np.nonzero(best > CLOSE)
                found.append((rows[close[0]], columns[places[close]], best[close]))
        first, second, cosines = map(np.concatenate, zip(*found, strict=True))
        return first, second, cosines

    def _proposed_pairs(self, neighbors: int) -> tuple[Indices, Indices, Floats]:
        pairs = likely_neighbors(torch.from_numpy(self._sketch), neighbors, CLOSE, _SKETCH_CLOSE)
        first, second = (part.numpy() for part in pairs)
        cosines = np.empty(len(first))
        for start in range(0, len(first), _BLOCK_PAIRS):
            block = slice(start, start + _BLOCK_PAIRS)
            cosines[block] = (self._rows[first[block]][:, self._order] * self._rows[second[block]]).sum(axis=1)
        close = cosines > CLOSE
        return first[close], second[close], cosines[close]

    def mean_cosines(self, rows: Indices, groups: Indices) -> Floats:
        """Return for each of `rows` the mean cosine between two of them in its group, or infinity if it is alone."""
        sizes = np.bincount(groups)
        members = csr_array((np.ones(len(rows), np.float32), (groups, rows)), (len(sizes), len(self._sketch)))
        sums = members @ self._rows
        totals, pairs = (sums[:, self._order] * sums).sum(axis=1) - sizes, sizes * (sizes - 1)
        return np.divide(totals, pairs, out=np.full(len(sizes), np.inf), where=pairs > 0)[groups]

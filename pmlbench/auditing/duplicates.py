"""Groups of near-duplicate rows. A copy in another fold would vouch for a row's mistakes."""

import logging

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pmlbench.arrays import Floats, Indices
from pmlbench.blocks.cross_fitting import UnitRows
from pmlbench.blocks.neighbors import nearest_by_cosine
from pmlbench.data.groups import joined

logger = logging.getLogger(__name__)

_NEIGHBORS = 10
_GAPS = (0.1, 0.02, 4e-3, 8e-4, 1e-5)  # one minus the cosine; the last is rounding error
_LARGEST_SHARE = 0.05


def near_duplicates(features: torch.Tensor, given: Indices | None, folds: int) -> Indices:
    """Return each row's group [n], from 0. Rows are linked where their cosine, once centred, passes 0.9.

    The bar rises in a group that holds over a twentieth of the rows: it may be a class, which one fold would hide from
    the model. If that group is a chain, which passes the bar link by link and not on average, it rises in every chain.
    The `given` groups [n] stay whole. The bar also rises where links between them make a group larger than a fold.
    """
    directions = _directions(features)
    cosines, others = (part.numpy() for part in nearest_by_cosine(directions, _NEIGHBORS))
    _, firsts, copies = np.unique(features.numpy(), axis=0, return_index=True, return_inverse=True)
    copies, size = copies.ravel(), len(firsts)
    bars, alike = np.full(size, 1 - _GAPS[0]), np.zeros(size, bool)
    groups = _linked(cosines, others, copies, bars)
    for gap in _GAPS[1:]:
        large = np.bincount(groups)[groups] > max(_LARGEST_SHARE * size, _NEIGHBORS)
        if not large.any():
            break
        chained = _mean_cosines(directions[firsts], groups) <= bars
        alike |= large & ~chained
        bars[large | (chained & chained[large].any())] = 1 - gap
        groups = _linked(cosines, others, copies, bars)
    if alike.any():
        logger.warning(
            "%d rows form tight groups too large for one fold. That is harmless if they are classes, "
            "but near-copies may vouch for each other's mistakes.",
            alike[copies].sum(),
        )
    if given is None:
        return groups[copies]
    groups = joined(groups[copies], given)
    for gap in _GAPS[1:]:
        crowded = copies[np.bincount(groups)[groups] > len(groups) / folds]
        bars[crowded] = bars[crowded].clip(min=1 - gap)
        groups = joined(_linked(cosines, others, copies, bars)[copies], given)
    return groups


def _directions(features: torch.Tensor) -> torch.Tensor:
    rows = UnitRows(features.shape[1]).fit(features)
    # With its padding as one more feature, a row's length tells in its direction.
    return torch.cat([features - rows.mean, rows.padding.sqrt().expand(len(features), 1)], dim=1)


def _linked(cosines: Floats, others: Indices, copies: Indices, bars: Floats) -> Indices:
    """Return the group of each distinct row, given every row's neighbours [n, k] and each distinct row's bar."""
    own, place = np.nonzero(cosines > bars[copies, None])
    links = coo_array((np.ones(len(own)), (copies[own], copies[others[own, place]])), shape=(len(bars), len(bars)))
    return connected_components(links, directed=False)[1]


def _mean_cosines(directions: torch.Tensor, groups: Indices) -> Floats:
    """Return for each row the mean cosine between two rows of its group, or infinity if it is alone."""
    units, sizes = torch.nn.functional.normalize(directions), np.bincount(groups)
    sums = units.new_zeros(len(sizes), units.shape[1]).index_add(0, torch.tensor(groups), units)
    totals, pairs = sums.square().sum(dim=1).numpy() - sizes, sizes * (sizes - 1)
    return np.divide(totals, pairs, out=np.full(len(sizes), np.inf), where=pairs > 0)[groups]

"""Groups of near-duplicate rows. A copy in another fold would vouch for a row's mistakes."""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pmlbench.arrays import Indices
from pmlbench.shallow.cross_fitting import UnitRows
from pmlbench.shallow.neighbors import nearest_by_cosine

_NEIGHBORS = 10
_GAPS = (0.1, 0.02, 4e-3, 8e-4, 1e-5)  # one minus the cosine; the last is rounding error
_LARGEST_SHARE = 0.05


def near_duplicates(features: torch.Tensor) -> Indices:
    """Return each row's group [n], from 0. Rows are linked where their cosine, once centred, passes 0.9.

    Among few features such links chain unrelated rows, so the bar rises until no group holds a twentieth of them.
    """
    rows = UnitRows(features.shape[1]).fit(features)
    # With its padding as one more feature, a row's length tells in its direction.
    padded = torch.cat([features - rows.mean, rows.padding.sqrt().expand(len(features), 1)], dim=1)
    cosines, others = (part.numpy() for part in nearest_by_cosine(padded, _NEIGHBORS))
    copies = np.unique(features.numpy(), axis=0, return_inverse=True)[1].ravel()
    size = copies.max() + 1
    for gap in _GAPS:
        own, place = np.nonzero(cosines > 1 - gap)
        links = coo_array((np.ones(len(own)), (copies[own], copies[others[own, place]])), shape=(size, size))
        groups = connected_components(links, directed=False)[1]
        if np.bincount(groups).max() <= max(_LARGEST_SHARE * size, _NEIGHBORS):
            break
    return groups[copies]

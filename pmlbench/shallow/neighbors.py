"""A sparse nearest-neighbour graph, built without an n × n matrix."""

import numpy as np
import torch
from scipy import sparse

_BLOCK_ROWS = 1024
_LEAST_LENGTH = 1e-12  # a row of zeros stays so


def nearest_by_cosine(X: torch.Tensor, neighbors: int) -> sparse.csr_array:
    """Return [n, n] with each row's cosine to its most similar other rows. X's rows are scaled to length 1 in place."""
    rows, count = len(X), min(neighbors, len(X) - 1)
    X /= X.norm(dim=1, keepdim=True).clamp(min=_LEAST_LENGTH)
    cosines, columns = np.empty((rows, count)), np.empty((rows, count), np.int64)
    for start in range(0, rows, _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        similarities = X[block] @ X.T
        similarities.diagonal(start).fill_(-torch.inf)
        cosines[block], columns[block] = (part.numpy(force=True) for part in similarities.topk(count))
    return sparse.csr_array((cosines.ravel(), columns.ravel(), np.arange(rows + 1) * count), shape=(rows, rows))

"""Coordinates for wide sparse rows, so that a method for dense features needs n × n numbers and not n × d."""

import numpy as np
import torch
from scipy.sparse import csr_array

_JITTER = 1e-8  # of the mean squared length; centred or repeated rows make the Gram matrix singular
_BLOCK_ROWS = 512


class RowSpace:
    """`coordinates` [n, n] have the same lengths and inner products as the rows of X [n, d], less their `mean` [d]."""

    def __init__(self, X: csr_array) -> None:
        self._X, size = csr_array(X, dtype=np.float64), X.shape[0]
        gram, columns = torch.empty(size, size, dtype=torch.float64), self._X.T.tocsr()
        for start in range(0, size, _BLOCK_ROWS):
            gram[start : start + _BLOCK_ROWS] = torch.from_numpy(
                (self._X[start : start + _BLOCK_ROWS] @ columns).toarray()
            )
        gram -= gram.mean(dim=0, keepdim=True)
        gram -= gram.mean(dim=1, keepdim=True)
        gram.diagonal().add_(_JITTER * max(float(gram.diagonal().mean()), _JITTER))
        self._factor = torch.linalg.cholesky(gram)
        self.mean = torch.from_numpy(self._X.mean(axis=0)).float()
        self.coordinates = self._factor.float()

    def to_features(self, weights: torch.Tensor) -> torch.Tensor:
        """Return the weights [d, C] that give on centred rows what `weights` [n, C] give on their coordinates."""
        shares = torch.linalg.solve_triangular(self._factor.T, weights.double(), upper=True)
        return torch.from_numpy(self._X.T @ (shares - shares.mean(dim=0)).numpy()).float()

"""The scaling of features that a method does for itself when it is used from Python."""

from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array, issparse

from pmlbench.arrays import Floats
from pmlbench.blocks.design import mean_and_scale
from pmlbench.hyperparameters import Track
from pmlbench.method import Method

Scale = Literal["minmax", "none"]


def symmetric_range(features: Any) -> tuple[Floats, Floats]:
    """Return the centres and factors [d] by which (x − centre) × factor spans [−1, 1]. A constant column becomes 0."""
    lowest, highest = (
        np.asarray(extreme.toarray() if issparse(extreme) else extreme, np.float64)
        for extreme in (features.min(axis=0), features.max(axis=0))
    )
    return (lowest + highest) / 2, 2 / np.where(highest > lowest, highest - lowest, np.inf)


def scale_columns(features: Any, factors: Floats) -> Any:
    """Return the features times `factors` [d], in float64. Sparse features stay sparse."""
    if not issparse(features):
        return features * factors
    rows = csr_array(features)
    result = csr_array((rows.data * factors[rows.indices], rows.indices.copy(), rows.indptr.copy()), shape=rows.shape)
    result.sum_duplicates()
    return result


class DistanceMethod(Method):
    """A method that compares rows. Distances ignore a shift, so it never centres, and sparse features stay sparse."""

    standardize: bool = True  # scale each feature to deviation 1; on in Python, off in the runner

    @classmethod
    def track_settings(cls, track: Track) -> dict[str, Any]:
        """Turn `standardize` off: the runner has scaled a table, and a backbone's features share one scale."""
        return {"standardize": False}

    def fit_scale(self, features: Any) -> Any:
        """Set `factors_` [d] from the training rows, and return those rows scaled."""
        self.factors_ = 1 / mean_and_scale(features)[1] if self.standardize else np.ones(features.shape[1])
        return scale_columns(features, self.factors_)

    def scaled(self, features: Any) -> Any:
        """Check the argument of `decision_function`, and scale it like the training rows."""
        return scale_columns(self.check_features(features), self.factors_)

"""Imputing and scaling feature rows by the figures of the training rows alone."""

from collections.abc import Callable

import numpy as np
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from pmlbench.arrays import Floats, known_means


def fit_scaling(features: Floats, scaling: str) -> Callable[[Floats], Floats]:
    """Return a function that fills gaps with the means of `features`, scales by their figures, and gives float32."""
    means = known_means(features)

    def filled(rows: Floats) -> Floats:
        return np.where(np.isnan(rows), means, rows)

    if scaling == "none":
        return lambda rows: filled(rows).astype(np.float32)
    scaler = (StandardScaler if scaling == "standard" else MinMaxScaler)(copy=False).fit(filled(features))
    return lambda rows: scaler.transform(filled(rows)).astype(np.float32)

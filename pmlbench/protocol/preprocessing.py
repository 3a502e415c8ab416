"""Imputing and scaling feature rows. It sees the fitted rows' features alone, and is the same for all methods."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from pmlbench.arrays import MOST_DENSE_COLUMNS, Floats, Indices, known_means
from pmlbench.errors import InputError

_SPARSE_SHARE = 0.25  # of non-zero entries; the development sets have under 0.08 or over 0.99
_WIDEST_SPREAD = 100  # of the largest column over a typical one, if columns are to count as sharing a scale
_MOST_DENSE_BYTES = 4 * 2**30


@dataclass(frozen=True, eq=False)
class Scaler:
    """Fills gaps with `means`, and gives (x − centre) / deviation × factor + offset in float32.

    Under the rule "unit", each row is then scaled to length 1. Sparse rows stay sparse where zeros stay zeros.
    """

    means: Floats
    centre: Floats | float = 0.0
    deviation: Floats | float = 1.0
    factor: Floats | float = 1.0
    offset: Floats | float = 0.0
    rule: str = ""  # which --scaling made it

    def __call__(self, rows: Any) -> Any:
        from sklearn.preprocessing import normalize  # slow to import, and reports import this package

        if (issparse(rows) and self.rule in ("unit", "none")) or (self.rule == "unit" and _is_wide_and_sparse(rows)):
            values = csr_array(rows, dtype=np.float64)
        else:
            rows = dense(rows)
            values = np.where(np.isnan(rows), self.means, rows)
            values -= self.centre
            values /= self.deviation
            values *= self.factor
            values += self.offset
        return (normalize(values) if self.rule == "unit" else values).astype(np.float32)


@dataclass(frozen=True, eq=False)
class TableReader:
    """Gives rows of a table, or of texts, through a fitted transformation."""

    source: Any
    transform: Callable[[Any], Any]
    keep_sparse: bool = False

    def __call__(self, rows: Indices) -> Any:
        values = self.transform(self.source[rows])
        return values if self.keep_sparse else dense(values)


def table_reader(features: Any, rows: Indices, scaling: str, *, keep_sparse: bool) -> TableReader:
    """Fit the scaling on `rows`. With `keep_sparse`, mostly zero features come as a CSR array where it allows."""
    if _is_wide_and_sparse(features):
        compact = csr_array(features)  # so that no dense copy is made
        if scaling == "unit" or (scaling == "auto" and _shares_a_scale(abs(compact[rows]).max(axis=0).toarray())):
            features = compact
    fitted = features[rows]
    scaler = fit_scaling(fitted, scaling)
    if keep_sparse and scaler.rule == "unit" and not issparse(features) and _is_mostly_zero(fitted):
        return TableReader(csr_array(np.where(np.isnan(features), scaler.means, features)), scaler, keep_sparse)
    return TableReader(features, scaler, keep_sparse)


def fit_scaling(features: Any, scaling: str) -> Scaler:
    from sklearn.preprocessing import MinMaxScaler, StandardScaler

    means = np.asarray(features.mean(axis=0)) if issparse(features) else known_means(features)
    rule = _suitable_rule(features) if scaling == "auto" else scaling
    if rule in ("none", "unit"):
        return Scaler(means, rule=rule)
    features = dense(features)
    filled = np.where(np.isnan(features), means, features)
    if rule == "standard":
        standard = StandardScaler(copy=False).fit(filled)
        return Scaler(means, centre=standard.mean_, deviation=standard.scale_, rule=rule)
    extremes = MinMaxScaler(copy=False).fit(filled)
    return Scaler(means, factor=extremes.scale_, offset=extremes.min_, rule=rule)


def dense(values: Any) -> Any:
    if not issparse(values):
        return values
    if (size := values.shape[0] * values.shape[1] * values.dtype.itemsize) > _MOST_DENSE_BYTES:
        raise InputError(
            f"{values.shape[0]:,} × {values.shape[1]:,} sparse features would take {size / 1e9:.1f} GB when dense; "
            "use --scaling unit or none, and a method that accepts sparse features."
        )
    return values.toarray()


def _suitable_rule(features: Any) -> str:
    """Counts and indicators want rows of one length: scaling their columns would magnify the rarest ones.

    That needs columns that share a scale, which a table of one-hot columns beside an income does not have.
    """
    if not _is_mostly_zero(features):
        return "standard"
    if issparse(features):  # centring would make it dense
        return "unit"
    return "unit" if _shares_a_scale(np.fmax.reduce(abs(features))) else "standard"


def _shares_a_scale(largest: Floats) -> bool:
    """Judge the columns by the largest magnitude [d] in each."""
    used = largest[largest > 0]
    return not (len(used) and used.max() > _WIDEST_SPREAD * np.median(used))


def _is_wide_and_sparse(features: Any) -> bool:
    """Whether a dense array is better worked on as a sparse one, which can hold no missing value."""
    is_wide = not issparse(features) and features.shape[1] > MOST_DENSE_COLUMNS
    return is_wide and _is_mostly_zero(features) and not np.isnan(features.max())


def _is_mostly_zero(features: Any) -> bool:
    count = features.count_nonzero() if issparse(features) else np.count_nonzero(features)
    return bool(count < _SPARSE_SHARE * features.shape[0] * features.shape[1])

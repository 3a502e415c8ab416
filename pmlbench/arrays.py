"""Array types, and the checks that turn what a caller gives into them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from pmlbench.errors import InputError

Floats = NDArray[np.floating]
Indices = NDArray[np.integer]
# 0 or 1. Signed and wide, so that neither `2 * y - 1` nor `y.T @ y` wraps around.
Binary = NDArray[np.int32]

_MOST_DENSE_ENTRIES = 2**26
MOST_DENSE_COLUMNS = 2**16  # beyond it, as with hashed features, even a few dense rows take seconds and gigabytes
_FINITE = "every value must be finite; impute or remove it"


def as_finite(values: Any, name: str) -> Floats:
    """Return a dense matrix of finite numbers: float32 if it came so, else float64."""
    matrix = _as_matrix(values, name)
    if matrix.dtype != np.float32:
        matrix = matrix.astype(np.float64, copy=False)
    # The extremes reveal a NaN or an infinity without a mask as large as the matrix.
    if not (np.isfinite(matrix.min()) and np.isfinite(matrix.max())):
        _refuse_first(~np.isfinite(matrix), matrix, name, _FINITE)
    return matrix


def as_features(values: Any, *, keep_sparse: bool) -> Any:
    """Return what `as_finite` does or, for sparse values that are to stay so, the same as a CSR array."""
    if not (keep_sparse and issparse(values) and values.ndim == 2 and all(values.shape)):
        return as_finite(values, "features")
    matrix = csr_array(values, dtype=np.float32 if values.dtype == np.float32 else np.float64)
    if len(wrong := np.flatnonzero(~np.isfinite(matrix.data))):
        row, column = np.searchsorted(matrix.indptr, wrong[0], "right") - 1, matrix.indices[wrong[0]]
        raise InputError(f"features, row {row}, column {column}: found {matrix.data[wrong[0]]}, but {_FINITE}.")
    return matrix


def is_too_large_when_dense(values: Any) -> bool:
    """Whether a sparse matrix must stay so even where code is simpler on a dense one, which it copies several times."""
    return issparse(values) and (math.prod(values.shape) > _MOST_DENSE_ENTRIES or values.shape[1] > MOST_DENSE_COLUMNS)


def as_binary(values: Any, name: str) -> Binary:
    """Return a dense matrix of 0 and 1."""
    matrix = _as_matrix(values, name)
    _refuse_first((matrix != 0) & (matrix != 1), matrix, name, "every entry must be 0 or 1; correct it")
    return matrix.astype(np.int32, copy=False)


def as_probabilities(values: Any, name: str) -> Floats:
    """Return a dense matrix of numbers in [0, 1]."""
    matrix = as_finite(values, name)
    _refuse_first((matrix < 0) | (matrix > 1), matrix, name, "a probability is in [0, 1]; apply a sigmoid")
    return matrix


def known_means(features: Floats) -> Floats:
    """Return each column's mean over the values that are not NaN, or 0 if it has none."""
    known = ~np.isnan(features)
    return features.sum(axis=0, where=known, dtype=np.float64) / known.sum(axis=0).clip(min=1)


def _as_matrix(values: Any, name: str) -> NDArray[Any]:
    try:
        matrix = np.asarray(values.toarray() if issparse(values) else values)
        if matrix.dtype.kind not in "biuf":
            matrix = matrix.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a matrix of numbers ({error}); convert them first.") from error
    if matrix.ndim != 2 or matrix.size == 0:
        raise InputError(f"{name} have shape {matrix.shape}; give a non-empty matrix, one row an instance.")
    return matrix


def _refuse_first(wrong: NDArray[np.bool_], matrix: NDArray[Any], name: str, rule: str) -> None:
    if wrong.any():
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        raise InputError(f"{name}, row {row}, column {column}: found {matrix[row, column]}, but {rule}.")


def check_threshold(threshold: float, name: str) -> None:
    if not 0 <= threshold <= 1:
        raise InputError(f"{name} is {threshold:g}; give a probability from 0 to 1, such as 0.5.")

"""Candidates given as raters' votes, counted or as shares. Any vote makes a candidate."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pmlbench.errors import InputError

_FEW_ROWS, _NEARLY_ALL = 10, 0.95


def any_vote(matrix: NDArray[Any], place: Callable[[int, int], str]) -> NDArray[Any]:
    """Return 1 where [n, C] has a vote, and 0 elsewhere. A matrix that holds no votes is returned as it is.

    A count of columns that reaches into the features must not pass, so what cannot be votes is refused.
    """
    graded = (matrix > 0) & (matrix != 1)
    counted = (matrix > 1).any()
    if not graded.any() or (counted and matrix.shape[1] == 1):  # one column of numbers is likelier a class a row
        return matrix
    if len(matrix) > _FEW_ROWS and counted and np.allclose(matrix[-1], matrix[:-1].sum(axis=0), rtol=0.01):
        raise InputError(f"{place(len(matrix) - 1, 0)}: this row adds up the votes of all the others; remove it.")
    wrong = ~np.isfinite(matrix) | (matrix < 0) | (counted & (matrix != np.floor(matrix)))
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        found = "no number" if np.isnan(matrix[row, column]) else f"{matrix[row, column]:g}"
        raise InputError(
            f"{place(row, column)}: found {found}, but votes are all whole numbers from 0 up, or all shares from 0 "
            "to 1; correct that cell or --candidates."
        )
    full = np.flatnonzero(graded.any(axis=0) & ((matrix > 0).mean(axis=0) > _NEARLY_ALL))
    if len(matrix) > _FEW_ROWS and len(full):
        raise InputError(
            f"{place(0, full[0])}: this column is hardly ever 0, so it seems to hold a feature or scores, and no "
            "votes; correct --candidates, or write 1 for a candidate and 0 for any other."
        )
    return (matrix > 0).astype(np.int32)

"""Limits on size, above any real data set, and the choice between dense and sparse features.

A limit is checked before anything of that size is allocated.
"""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import coo_array, issparse

from pmlbench.arrays import Floats
from pmlbench.errors import InputError

MOST_ROWS, MOST_COLUMNS, MOST_LABELS, MOST_ENTRIES = 10**7, 10**6, 10**5, 2 * 10**9
SPARSE_FROM = 2**26  # entries, which take 512 MB when dense

_LINES_A_ROW = 3  # leaves room for blank lines and comments
_ROW_START = re.compile(r"\n(?=[^\n@%#])")
# Bytes at the peak of reading, measured with tracemalloc.
_DENSE_PEAK, _SPARSE_PEAK = 16, 32  # for an entry of a matrix
_CELL_PEAK, _CHARACTER_PEAK = 80, 6  # for a cell of text, and for each of its characters


def check_size(path: Path, rows: int, columns: int, what: str = "columns", *, stored: int | None = None) -> None:
    """Refuse a matrix that is too large. `stored` counts the entries of one that stays sparse."""
    most = MOST_LABELS if what == "labels" else MOST_COLUMNS
    entries = rows * columns if stored is None else stored
    if rows > MOST_ROWS or columns > most or entries > MOST_ENTRIES:
        raise InputError(
            f"{path} declares {rows:,} rows and {columns:,} {what}, beyond the limits of {MOST_ROWS:,} rows, "
            f"{most:,} {what} and {MOST_ENTRIES:,} entries; check it for damage, or give a part of it."
        )
    cure = "save mostly zero features as LIBSVM or a sparse matrix" if what == "columns" else "leave out rare labels"
    peak = entries * (_DENSE_PEAK if stored is None else _SPARSE_PEAK)
    _check_memory(path, f"{rows:,} rows and {columns:,} {what}", peak, cure)


def check_lines(path: Path, text: str) -> None:
    """Refuse a text of too many rows without parsing it. The header, comments and blank lines are no rows."""
    if (lines := text.count("\n")) > _LINES_A_ROW * MOST_ROWS:
        raise InputError(f"{path} has {lines:,} lines, for a limit of {MOST_ROWS:,} rows; give a part of it.")
    if lines > MOST_ROWS and (rows := len(_ROW_START.findall(text))) > MOST_ROWS:
        raise InputError(f"{path} has {rows:,} rows, beyond the limit of {MOST_ROWS:,}; give a part of it.")


def check_cells(path: Path, cells: int, characters: int = 0) -> None:
    peak = cells * _CELL_PEAK + characters * _CHARACTER_PEAK
    _check_memory(path, f"{cells:,} cells", peak, "save it as a .npz or .mat file")


def _check_memory(path: Path, size: str, peak: int, cure: str) -> None:
    if peak > (memory := _memory()):
        raise InputError(
            f"{path} has {size}, and reading them takes {peak / 1e9:.1f} GB of this machine's {memory / 1e9:.1f} GB; "
            f"{cure}, or give a part of it."
        )


def _memory() -> float:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else np.inf


def dense_or_sparse(path: Path, features: Any, *, prefer_sparse: bool) -> Any:
    """Make sparse features dense where they are small, or hold a missing value, which only a dense matrix can.

    Without `prefer_sparse`, they are made dense wherever they fit.
    """
    if not issparse(features):
        return features
    entries = features.shape[0] * features.shape[1]
    most = SPARSE_FROM if prefer_sparse else min(MOST_ENTRIES, _memory() / _DENSE_PEAK)
    if entries > most and not np.isnan(features.data).any():
        return features
    check_size(path, *features.shape)
    return densified(features)


def densified(matrix: Any) -> Floats:
    """Unlike `toarray`, this keeps the sign of a "-0", and so the digest of a file that has one."""
    entries, dense = coo_array(matrix), np.zeros(matrix.shape, matrix.dtype)
    entries.sum_duplicates()
    dense[entries.coords] = entries.data
    return dense

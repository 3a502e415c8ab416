"""Limits on size, above any real data set. They are checked before anything of that size is allocated."""

import os
from pathlib import Path

from pmlbench.errors import InputError

MOST_ROWS, MOST_COLUMNS, MOST_LABELS, MOST_ENTRIES = 10**7, 10**6, 10**5, 2 * 10**9
_BYTES_AN_ENTRY = 8


def check_size(path: Path, rows: int, columns: int, what: str = "columns") -> None:
    most = MOST_LABELS if what == "labels" else MOST_COLUMNS
    if rows > MOST_ROWS or columns > most or rows * columns > MOST_ENTRIES:
        raise InputError(
            f"{path} declares {rows:,} rows and {columns:,} {what}, beyond the limits of {MOST_ROWS:,} rows, "
            f"{most:,} {what} and {MOST_ENTRIES:,} entries; check it for damage, or give a part of it."
        )
    needed = rows * columns * _BYTES_AN_ENTRY
    if hasattr(os, "sysconf") and 2 * needed > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise InputError(
            f"{path} has {rows:,} rows and {columns:,} {what}, which take {needed / 1e9:.0f} GB as a dense matrix, "
            "over half of this machine's memory; give a part of it."
        )

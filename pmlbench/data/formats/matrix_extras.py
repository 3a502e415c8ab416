"""What a file of matrices may hold beside the data: the labels' names, and lists of each split's rows."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from pmlbench.arrays import Indices
from pmlbench.data.formats.containers import Container, dense, kind_of
from pmlbench.data.formats.matrix_names import SPLITS, field_of
from pmlbench.errors import InputError
from pmlbench.text import well_formed

_LABEL_NAMES, _INDICES = "(?:label|class|target)s?names?", "(?:idx|ind|index|indices|rows|ids?)"
_ROW_NUMBERS, _ROW_MASK = f"(?:{{0}}){_INDICES}|{_INDICES}(?:{{0}})", "(?:{0})mask|(?:mask|is)(?:{0})"


def holds_names(key: str) -> bool:
    return bool(re.fullmatch(_LABEL_NAMES, field_of(key)))


def lists_rows(key: str) -> bool:
    patterns = [pattern.format(words) for pattern in (_ROW_NUMBERS, _ROW_MASK) for words in SPLITS.values()]
    return any(re.fullmatch(pattern, field_of(key)) for pattern in ("split", *patterns))


def label_names(container: Container, classes: int) -> tuple[str, ...]:
    for key in container:
        if holds_names(key):
            try:
                names = np.ravel(container[key]())
            except InputError:  # pickled names are not worth refusing the data for
                continue
            if names.dtype.kind in "SU" and len(set(names)) == len(names) == classes:
                texts = (name.decode() if isinstance(name, bytes) else str(name) for name in names)
                return tuple(well_formed(text).strip() for text in texts)
    return ()


def row_lists(path: Path, container: Container, dropped: list[str]) -> dict[str, Any]:
    """Return the vectors that list a split's rows. A matrix or a cell array of them holds several folds."""
    found = {key: dense(path, container[key]()) for key in container if lists_rows(key) and key not in dropped}
    return {key: one.ravel() for key, one in found.items() if one.dtype != object and one.squeeze().ndim < 2}


def listed_test_rows(path: Path, vectors: dict[str, Any], rows: int) -> Indices | None:
    """Read a split stored as row numbers, as masks, or as a word for each row."""
    lists = {}
    for key, vector in vectors.items():
        for split, words in SPLITS.items():
            if re.fullmatch(_ROW_NUMBERS.format(words), field_of(key)):
                lists[split] = vector
            elif re.fullmatch(_ROW_MASK.format(words), field_of(key)):
                lists[split] = vector != 0
        if field_of(key) == "split" and vector.dtype.kind in "SU":
            lists["test"] = np.char.startswith(np.char.lower(vector.astype(str)), "test")
    if "test" not in lists:
        return None
    if all(mask.dtype == bool and len(mask) == rows for mask in lists.values()):
        lists, first = {split: np.flatnonzero(mask) for split, mask in lists.items()}, 0
    else:  # where the numbers do not show it, MATLAB counts from 1 and NumPy from 0
        numbers = np.concatenate(list(lists.values()))
        first = int(0 not in numbers and (rows in numbers or kind_of(path) != "npz"))
    listed = np.concatenate(list(lists.values())) - first
    complete = len(listed) == rows or "train" not in lists
    if not (complete and len(set(listed)) == len(listed) and np.isin(listed, np.arange(rows)).all()):
        raise InputError(f"{path}: its lists of training and test rows do not name each row once; correct them.")
    return np.sort(lists["test"] - first).astype(np.int64)

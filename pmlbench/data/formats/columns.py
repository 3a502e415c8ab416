"""What files of named columns share: choosing columns, and turning them into features and labels."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path

import numpy as np

from pmlbench.arrays import Binary, Floats, Indices
from pmlbench.data.formats.cells import NOTHING, TRUTH, Place, as_typed, fold, label_value
from pmlbench.data.formats.votes import any_vote
from pmlbench.data.groups import numbers_of
from pmlbench.data.sizes import check_size
from pmlbench.data.table import ColumnSpec, width_of
from pmlbench.errors import InputError, unknown_name
from pmlbench.text import abridged, shortened, split_list


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    values: Floats  # numbers, or positions in `levels`; NaN is missing
    place: Place
    levels: Sequence[str] | None = None  # of a nominal column


def is_count(spec: ColumnSpec | None) -> bool:
    return bool(re.fullmatch(r"\s*[-+]?\d{1,18}\s*", str(spec)))


def choose(path: Path, names: dict[int, str], spec: ColumnSpec | None, flag: str) -> list[int]:
    """Return the columns that `spec` means, out of `names` by position."""
    if spec is None:
        return []
    if is_count(spec):
        count = int(str(spec))
        if not 0 < abs(count) <= len(names):
            raise InputError(f"{path} has {len(names)} columns to choose from, but {flag} is {count}; correct it.")
        return list(names)[:count] if count > 0 else list(names)[count:]
    folded = {index: fold(name) for index, name in names.items()}
    items = [spec] if isinstance(spec, str | int) else spec
    if isinstance(spec, str) and fold(spec) not in folded.values():
        items = split_list(spec)
    chosen = []
    for item in map(str, items):
        matches = [index for index, name in names.items() if name == item]
        matches = matches or [index for index, name in folded.items() if name == fold(item)]
        if len(matches) > 1:
            raise InputError(f'{path} has {len(matches)} columns named "{item}"; rename all but one.')
        matches = matches or [index for index, name in folded.items() if fnmatchcase(name, fold(item))]
        if not matches:
            cure = f"give {flag} names or a pattern from the header"
            raise InputError(f"{path}: {unknown_name('column', shortened(item), names.values(), otherwise=cure)}")
        chosen += matches
    return list(dict.fromkeys(chosen))


def choose_one(path: Path, names: dict[int, str], spec: str, flag: str) -> int:
    if len(chosen := choose(path, names, spec, flag)) != 1:
        raise InputError(f"{path}: {flag} names {len(chosen)} columns; give it one.")
    return chosen[0]


def choose_group(path: Path, names: dict[int, str], spec: str | None) -> int | None:
    return None if spec is None else choose_one(path, names, spec, "--group")


def group_numbers(values: Sequence[str], place: Place) -> Indices:
    """Number the values of the --group column from 0, in the order in which they first appear."""
    names = [*map(as_typed, values)]
    for row, name in enumerate(names):
        if name in NOTHING:
            found = f'"{name}", which means missing' if name else "nothing"
            raise InputError(f"{place(row)}: found {found}, but --group needs a value on every row; give it one.")
    # Two groups that are joined do no harm, but one that is parted leaks. So "Ann" is "ann", and 7.0 is 7.
    return numbers_of(re.sub(r"^(-?\d+)\.0+$", r"\1", fold(name)) for name in names)


def unused_beside_text(names: Sequence[str]) -> list[str]:
    return [f"the texts are the only input, so these columns are unused: {abridged(names)}."] if names else []


def as_labels(columns: Sequence[Column], role: str = "labels") -> Binary:
    """Return [n, C] from columns of 0 and 1, of -1 and +1, or of words such as yes and no. Candidates may be votes."""
    return _checked_labels(columns, _values(columns, role), role)


def with_difficult(columns: Sequence[Column], role: str) -> tuple[Binary, Binary]:
    """Return the labels, and where they are VOC's "difficult": a 0 among -1 and +1. It counts as present."""
    matrix = _values(columns, role)
    difficult = (matrix == 0) & ((matrix == -1).sum() > (matrix == 0).sum())
    return _checked_labels(columns, np.where(difficult, 1, matrix), role), difficult.astype(np.int32)


def _values(columns: Sequence[Column], role: str) -> Floats:
    matrix = np.column_stack([_decoded(column, label_value) for column in columns])
    return any_vote(matrix, lambda row, index: columns[index].place(row)) if role == "candidates" else matrix


def _checked_labels(columns: Sequence[Column], matrix: Floats, role: str) -> Binary:
    # Beside both 0 and 1, a -1 could mean absent, or unknown.
    absent = -1 if (matrix == -1).sum() > (matrix == 0).sum() else 0
    wrong = (matrix != 1) & (matrix != absent)
    if wrong.any():
        row, index = np.argwhere(wrong)[0]
        column, value = columns[index], columns[index].values[row]
        level = f'"{shortened(column.levels[int(value)])}"' if column.levels and value >= 0 else f"{value:g}"
        found = "nothing" if np.isnan(value) else level
        votes = ", or give raters' votes as --candidates" * bool(role == "labels" and matrix[row, index] > 0)
        raise InputError(
            f"{column.place(row)}: found {found}, but a label is {absent} or 1; correct that cell or --{role}{votes}."
        )
    return (matrix == 1).astype(np.int32)


def _decoded(column: Column, meaning: Callable[[str], float]) -> Floats:
    if column.levels is None:
        return column.values
    return np.array([*map(meaning, column.levels), np.nan])[np.nan_to_num(column.values, nan=-1).astype(int)]


def _level_value(level: str) -> float:
    return float(level) if re.fullmatch(r"[-+]?[01](\.0*(e\+0+)?)?", level) else TRUTH.get(fold(level), np.nan)


def as_features(path: Path, rows: int, columns: Sequence[Column]) -> tuple[Floats, tuple[str, ...]]:
    """Return [n, d] and its names. Nominal columns are one-hot encoded."""
    widths = [width_of(column.levels) for column in columns]
    check_size(path, rows, sum(widths))
    features, names = np.empty((rows, sum(widths))), list[str]()
    for column, width in zip(columns, widths, strict=True):
        if column.levels and width > 1:
            block = np.where(np.isnan(column.values)[:, None], np.nan, column.values[:, None] == np.arange(width))
            features[:, len(names) : len(names) + width] = block
            names += [f"{column.name}={level}" for level in column.levels]
        else:
            meanings = [_level_value(level) for level in column.levels or ()]
            is_truth = not np.isnan(meanings).any() and len(set(meanings)) == len(meanings)  # not X and Y
            features[:, len(names)] = _decoded(column, _level_value) if is_truth else column.values
            names.append(column.name)
    return features, tuple(names)


def paired(path: Path, labels: Sequence[str], candidates: Sequence[str]) -> list[int]:
    """Return each label's position among the candidate columns: by name without a common prefix, or else in order."""
    if len(labels) != len(candidates):
        raise InputError(
            f"{path} has {len(labels)} label columns and {len(candidates)} candidate columns; "
            "give --labels and --candidates a column each for every label."
        )
    ours, theirs = _stems(labels), _stems(candidates)
    return [theirs.index(stem) for stem in ours] if sorted(ours) == sorted(set(theirs)) else list(range(len(labels)))


def _stems(names: Sequence[str]) -> list[str]:
    folded = [fold(name) for name in names]
    start, end = _shared_start(folded), _shared_start([name[::-1] for name in folded])[::-1]
    return [name.removeprefix(start).removesuffix(end) for name in folded]


def _shared_start(names: Sequence[str]) -> str:
    return "".join(letters[0] for letters in takewhile(lambda same: len(set(same)) == 1, zip(*names, strict=False)))


def unique_names(path: Path, names: Sequence[str]) -> tuple[str, ...]:
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f'{path} has more than one label named "{twice}"; rename all but one.')
    return tuple(names)

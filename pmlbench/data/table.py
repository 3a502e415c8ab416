"""What a tabular file holds, and the choices that settle how to read one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from pmlbench.arrays import Binary, Floats, Indices
from pmlbench.data.texts import Texts
from pmlbench.errors import InputError

# Names, a pattern such as "tag_*", 6 (the first six columns), -6 (the last six), or any of these as a flag's text.
ColumnSpec = str | int | Sequence[str]
Columns = tuple[tuple[str, tuple[str, ...] | None], ...]  # each one's name, and its values if it is nominal
# From changes [n, C] to the candidates (-1 removes, +1 adds) to copies of the files with only those changes.
# The labels stand in where a file has no candidates.
Rewrite = Callable[[Indices], dict[Path, bytes]]


@dataclass(frozen=True)
class Schema:
    """A file's feature columns, by which another file's are read alike."""

    columns: Columns
    named: bool = True  # false where the names are made up, and only the order counts
    file_width: int | None = None  # all the columns of a file with no header

    @classmethod
    def of_numbers(cls, names: Sequence[str], *, named: bool) -> Self:
        return cls(tuple((name, None) for name in names), named)

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.columns]

    @property
    def width(self) -> int:
        return sum(width_of(levels) for _, levels in self.columns)


def width_of(levels: Sequence[str] | None) -> int:
    """A nominal column becomes a feature a value, or a single one if it has two values."""
    return len(levels) if levels and len(levels) > 2 else 1


class UnlabelledTestError(InputError):
    """A test file without labels, as competitions publish them."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} has no labels, so it is no test split; give --test-file none, or another file.")


def means_none(test_file: Path) -> bool:
    return str(test_file).lower() == "none"


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """What a file may leave unsaid. A format heeds those that concern it."""

    labels: ColumnSpec | None = None  # `--labels`: the columns, or the matrix, of true labels
    candidates: ColumnSpec | None = None  # `--candidates`: the columns, or the matrix, of real candidates
    drop: ColumnSpec | None = None  # `--drop`: columns that are neither features nor labels
    text: str | None = None  # `--text`: the column of texts, which are then the only input
    group: str | None = None  # `--group`: the column by which rows stay together in a split; it is no feature
    test_file: Path | None = None  # `--test-file`: the test split, where it is a file of its own; "none" seeks none
    orientation: str | None = None  # `--orientation`: instances are the label matrix's "rows" or "columns"
    decimal: str | None = None  # `--decimal`: the decimal mark, "point" or "comma"
    separator: str | None = None  # `--separator`: what stands between the labels of a list, such as ";" or "space"
    header: int | None = None  # `--header`: the line of a CSV file that names the columns, or 0 for none


@dataclass(frozen=True, kw_only=True, eq=False)
class LabelledRows:
    """What is known of some rows apart from their inputs."""

    label_names: tuple[str, ...]
    labels: Binary | None  # [n, C]; None where only candidates are known
    candidates: Binary | None = None  # [n, C], where the data comes with real ones
    test_rows: Indices | None = None  # the official test split; without one, seeded folds stand in
    test_labels: Binary | None = None  # [len(test_rows), C], in place of `labels` where only these rows have clean ones
    row_names: tuple[str, ...] = ()
    groups: Indices | None = None  # [n]: rows that share a number, such as a patient's, stay on one side of a split
    rewrite: Rewrite | None = None

    @property
    def offered(self) -> Binary:
        """The candidates or, where there are none, the labels: to a user with no clean ones, they are the same."""
        return np.asarray(self.labels if self.candidates is None else self.candidates)


@dataclass(frozen=True, kw_only=True, eq=False)
class Table(LabelledRows):
    """The rows of a tabular file, or of a train and a test file with the training rows first."""

    name: str
    features: Floats | csr_array | Texts  # [n, d]; NaN is a missing value, and nominal columns are one-hot encoded
    feature_names: tuple[str, ...]
    columns: int  # feature columns before one-hot encoding
    reading: tuple[str, ...] = ()  # how the file was read
    problems: tuple[str, ...] = ()  # what was odd, but did not stop the reading
    schema: Schema | None = None  # of a file with columns, unlike one of matrices

"""What a tabular file holds, and the choices that settle how to read one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pmlbench.arrays import Binary, Floats, Indices

# Names, a pattern such as "tag_*", 6 (the first six columns), -6 (the last six), or any of these as a flag's text.
ColumnSpec = str | int | Sequence[str]
# A file's feature columns by name, each with its values if it is nominal.
Schema = tuple[tuple[str, tuple[str, ...] | None], ...]
# From changes [n, C] to the candidates (-1 removes, +1 adds) to copies of the files with only those changes, by name.
# The labels stand in where a file has no candidates.
Rewrite = Callable[[Indices], dict[str, bytes]]


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """What a file may leave unsaid. A format heeds those that concern it."""

    labels: ColumnSpec | None = None  # `--labels`: the columns, or the matrix, of true labels
    candidates: ColumnSpec | None = None  # `--candidates`: the columns, or the matrix, of real candidates
    drop: ColumnSpec | None = None  # `--drop`: columns that are neither features nor labels
    test_file: Path | None = None  # `--test-file`: the test split, where it is a file of its own; "none" seeks none
    orientation: str | None = None  # `--orientation`: instances are the label matrix's "rows" or "columns"
    decimal: str | None = None  # `--decimal`: the decimal mark, "point" or "comma"
    separator: str | None = None  # `--separator`: what stands between the labels of a list, such as ";" or "space"
    header: int | None = None  # `--header`: the line of a CSV file that names the columns, or 0 for none


@dataclass(frozen=True, kw_only=True, eq=False)
class Table:
    """The rows of a tabular file, or of a train and a test file with the training rows first."""

    name: str
    features: Floats  # [n, d]; NaN is a missing value, and nominal columns are one-hot encoded
    labels: Binary | None  # [n, C]; None where only candidates are known
    candidates: Binary | None = None  # [n, C], where the file carries real ones
    label_names: tuple[str, ...]
    feature_names: tuple[str, ...]
    test_rows: Indices | None = None  # the stored test split
    columns: int  # feature columns before one-hot encoding
    reading: tuple[str, ...] = ()  # how the file was read
    problems: tuple[str, ...] = ()  # what was odd, but did not stop the reading
    schema: Schema = ()  # empty where every feature is a plain number
    row_names: tuple[str, ...] = ()  # from a column that identifies the rows
    rewrite: Rewrite | None = None

"""A loaded data set, whatever it was read from."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array, issparse

from pmlbench.arrays import Binary, Floats, Indices
from pmlbench.data.groups import equal_inputs, joined
from pmlbench.data.images import ImageFiles, Images
from pmlbench.data.sizes import MOST_ENTRIES, densified
from pmlbench.data.table import LabelledRows, Schema
from pmlbench.data.texts import Texts
from pmlbench.digests import digest_array, digest_binary, digest_json
from pmlbench.errors import InputError

_BLOCK_ENTRIES = 2**22


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset(LabelledRows):
    """The rows of every split together, with their labels."""

    name: str
    inputs: Images | Texts | Floats | csr_array  # in features [n, d], NaN is a missing value; sparse ones have none
    ignored: Binary | None = None  # [n, C]: pairs that no test metric counts
    backbone: str | None = None  # the backbone made for these images, if there is one
    feature_names: tuple[str, ...] = ()
    columns: int | None = None  # a table's feature columns before one-hot encoding
    reading: tuple[str, ...] = ()  # how the files were read
    problems: tuple[str, ...] = ()  # what was odd, but did not stop the reading
    obstacles: tuple[str, ...] = ()  # what is lacking: it can be inspected, but not trained on
    files: tuple[Path, ...] = ()  # the user's own, which hold the labels
    schema: Schema | None = None
    file_rows: Indices | None = None  # where each row is in those files, if some were left out
    plain_folds: bool = False  # whether rows with equal inputs may be split up

    def __post_init__(self) -> None:
        expected = len(self), len(self.label_names)
        for name in ("labels", "candidates", "ignored"):
            if (matrix := getattr(self, name)) is not None and np.shape(matrix) != expected:
                raise InputError(f"{self.name}: {name} have shape {np.shape(matrix)}; give {expected}, a row an input.")
        if self.groups is not None and np.shape(self.groups) != (len(self),):
            raise InputError(f"{self.name}: groups have shape {np.shape(self.groups)}; give a number for each input.")
        if self.test_labels is not None:
            expected = 0 if self.test_rows is None else len(self.test_rows), len(self.label_names)
            if self.labels is not None or self.candidates is None or np.shape(self.test_labels) != expected:
                raise InputError(f"{self.name}: test_labels need shape {expected}, candidates, and labels=None.")

    def labels_of_test(self, rows: Indices) -> Binary:
        """Return the clean labels of a split's test `rows`."""
        return np.asarray(self.test_labels if self.labels is None else self.labels[rows])

    def numbers_of_rows(self) -> list[int]:
        """Return each row's number in its file, from 1."""
        return [int(row) + 1 for row in (range(len(self)) if self.file_rows is None else self.file_rows)]

    def names_of_rows(self) -> tuple[str, ...]:
        if not self.row_names and isinstance(self.inputs, ImageFiles):
            return tuple(path.name for path in self.inputs.paths)
        return self.row_names

    def __len__(self) -> int:
        return len(self.inputs) if isinstance(self.inputs, Images | Texts) else self.inputs.shape[0]

    @cached_property
    def together(self) -> Indices:
        """Each row's group in a split, from `groups` and equal inputs."""
        found = np.arange(len(self)) if self.plain_folds else equal_inputs(self.inputs)
        return found if self.groups is None else joined(found, np.asarray(self.groups))

    @cached_property
    def groups_digest(self) -> str | None:
        """None where every row is alone."""
        return digest_array(self.together) if len(np.unique(self.together)) < len(self) else None

    @cached_property
    def digest(self) -> str:
        """A digest of the content, unchanged by moving or renaming the files."""
        matrices = (self.labels, self.candidates, self.ignored)
        return digest_json(
            [
                self.inputs.digest if isinstance(self.inputs, Images | Texts) else _digest_features(self.inputs),
                [None if matrix is None else digest_binary(matrix) for matrix in matrices],
                None if self.test_rows is None else digest_array(self.test_rows.astype(np.int64)),
                *([] if self.test_labels is None else [digest_binary(self.test_labels)]),
            ]
        )


def _digest_features(features: Floats | csr_array) -> str:
    if not issparse(features):
        return digest_array(features)
    if features.shape[0] * features.shape[1] <= MOST_ENTRIES:  # as `digest_array`, since it may have been read dense
        digest = hashlib.sha256(f"{features.dtype.str}{features.shape}".encode())
        step = _BLOCK_ENTRIES // features.shape[1] + 1
        for start in range(0, features.shape[0], step):
            digest.update(densified(features[start : start + step]).data)
        return digest.hexdigest()
    rows = csr_array(features, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    parts = rows.data, rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    return digest_json([rows.shape, *map(digest_array, parts)])

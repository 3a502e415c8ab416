"""Rows that must stay on one side of a split. A copy on the other side would give a row's labels away."""

import hashlib
import unicodedata
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array, issparse
from scipy.sparse.csgraph import connected_components

from pmlbench.arrays import Indices
from pmlbench.data.images import Images
from pmlbench.data.texts import Texts

_TELLING_FRACTIONS = 6


def equal_inputs(inputs: Any, rows: Indices | None = None) -> Indices:
    """Return a number for each row of images, texts or an array. Equal rows share one.

    Texts that differ only in case, spacing or Unicode composition are equal, as their features usually are.
    """
    return numbers_of(input_digests(inputs, rows))


def input_digests(inputs: Any, rows: Indices | None = None) -> list[str]:
    """Return a digest for each row, which equal inputs share."""
    if isinstance(inputs, Images):
        return inputs.row_digests()
    if isinstance(inputs, Texts):
        texts = (" ".join(unicodedata.normalize("NFC", text).casefold().split()) for text in inputs.strings)
        return [hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest() for text in texts]
    contents = _row_contents(inputs, np.arange(inputs.shape[0]) if rows is None else rows)
    return [hashlib.sha256(content).hexdigest() for content in contents]


def joined(first: Indices, second: Indices) -> Indices:
    """Return the groups, numbered by their first rows, that keep the rows of each of two groupings together."""
    first, second = numbers_of(first.tolist()), numbers_of(second.tolist())
    count = len(first)
    links = coo_array((np.ones(count), (first, count + second)), shape=(2 * count, 2 * count))
    return numbers_of(connected_components(links, directed=False)[1][first].tolist())


def numbers_of(keys: Iterable[Hashable]) -> Indices:
    """Number the distinct keys from 0, in the order in which they first appear."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def _telling_values(row: Any) -> Any:
    """Several fractions identify a table's row, whatever its whole numbers, which may be a rater or a date."""
    if row.ndim > 1 or (is_fraction := row > np.floor(row)).all():
        return row
    # Distinct ones, as scaling makes the same few fractions of every count or category.
    return np.where(is_fraction, row, 0) if len(set(row[is_fraction].tolist())) >= _TELLING_FRACTIONS else row


def _row_contents(array: Any, rows: Indices) -> Iterator[bytes]:
    if not issparse(array):
        return (_telling_values(array[row] + 0).tobytes() for row in rows)  # the sum turns -0.0 into 0.0
    chosen = csr_array(array)[rows]
    chosen.sum_duplicates()
    chosen.eliminate_zeros()
    spans = map(slice, chosen.indptr[:-1], chosen.indptr[1:])
    return (chosen.indices[span].tobytes() + chosen.data[span].tobytes() for span in spans)

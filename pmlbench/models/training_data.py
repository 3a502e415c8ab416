"""Whether a saved method gives its training data away. This is judged by what is saved, and so covers any plugin."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import product
from math import prod
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.spatial import KDTree
from sklearn.preprocessing import normalize

from pmlbench.arrays import Binary, Floats, Indices
from pmlbench.blocks.design import inner_products
from pmlbench.blocks.rescaling import scale_columns
from pmlbench.deep.inputs import Inputs
from pmlbench.method import Method
from pmlbench.models.saving import ModelEncoder
from pmlbench.protocol.preprocessing import dense

logger = logging.getLogger(__name__)

_SAMPLE = 128  # rows of a saved matrix that are looked at
_DIRECTIONS = 8  # rows are compared by this many random projections, however wide they are
_MOST_VECTORS = 6  # that are tried as the shift or the scale of saved rows
# A copy has its row's direction within the error of float16, and is many times as far from any other row's.
_TOLERANCE, _FARTHER, _FEWEST_COPIES = 1e-3, 100, 3
_LEAST_CORRELATION, _LEAST_SIGNIFICANCE = 0.3, 6  # the latter in standard errors


def warn_of_training_data(out: Path, method: Method, inputs: Any, candidates: Binary) -> None:
    if held := holding_training_data(method, inputs, candidates):
        message = "%s keeps training rows or their tags (%s), so share %s only with those who may see the data."
        logger.warning(message, method.name, ", ".join(held), out)


def holding_training_data(method: Method, inputs: Any, candidates: Binary) -> list[str]:
    """Return the saved attributes that hold training rows or tags, given what the method was fitted on.

    These are copies of rows, scaled or not, and matrices that describe the rows one by one. Weights are neither.
    """
    saved = _Recorder()
    saved.encode(method, method.name)
    matrices = list(saved.matrices())
    rows = inputs if isinstance(inputs, Inputs) else Inputs(inputs)
    shape, size = rows.row_shape, len(candidates)
    views = [_Rows(lambda at: rows.array[rows.rows[at]].reshape(len(at), -1), size, prod(shape), saved.vectors)]
    if len(shape) == 2:  # tokens, which a method may keep as their mean
        views.append(_Rows(lambda at: rows[at].read().mean(axis=1, dtype=float), size, shape[1], saved.vectors))
    tags = _Rows(candidates.__getitem__, size, candidates.shape[1], [])

    def holds(matrix: Any) -> bool:
        return (
            _holds_tags(matrix, candidates, shape[-1])
            or any(view.are_copied_in(matrix) for view in views)
            or any(view.are_mirrored_in(matrix) for view in (*views, tags))
        )

    places = (place.removeprefix(f"{method.name}.").partition(".")[2] for place, matrix in matrices if holds(matrix))
    return list(dict.fromkeys(places))


class _Recorder(ModelEncoder):
    """Goes through all that would be saved, and keeps the numbers by their place."""

    def __init__(self) -> None:
        super().__init__(None)
        self._found: dict[tuple[str, tuple[int, ...]], list[Any]] = defaultdict(list)

    def encode(self, value: Any, place: str) -> Any:
        if isinstance(value, list | tuple) and value and all(isinstance(item, Real) for item in value):
            value = np.array(value, float)
        if issparse(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf"):
            if value.ndim and all(value.shape):
                self._found[place, value.shape].append(value)
            return None
        return super().encode(value, place)

    @property
    def vectors(self) -> list[Floats]:
        return [dense(first).ravel() for (_, shape), (first, *_) in self._found.items() if prod(shape) == shape[-1]]

    def matrices(self) -> Iterator[tuple[str, Any]]:
        """Yield each array as rows, both ways round. Vectors in one list or dictionary are the rows of a matrix."""
        for (place, shape), arrays in self._found.items():
            for array in [np.stack([*map(dense, arrays)])] if len(shape) == 1 else arrays:
                matrix = csr_array(array) if issparse(array) else array.reshape(len(array), -1)
                yield from ((place, matrix), (place, matrix.T))


class _Rows:
    """Training rows [size, width], which `read` gives by their positions."""

    def __init__(self, read: Callable[[Indices], Any], size: int, width: int, vectors: Sequence[Floats]) -> None:
        self._read, self._size, self._width = read, size, width
        self._vectors = [vector.astype(float) for vector in vectors if len(vector) == width][:_MOST_VECTORS]

    def are_copied_in(self, matrix: Any) -> bool:
        """Whether most of the matrix's rows are among these, once saved vectors undo a scale and a shift."""
        if matrix.shape[1] != self._width or matrix.shape[0] < _FEWEST_COPIES:
            return False
        sample = _sample(matrix)
        inverses = [1 / np.where(vector == 0, 1, vector) for vector in self._vectors]
        scaled = [sample, *(scale_columns(sample, factors) for factors in (*self._vectors, *inverses))]
        shifts = [0, *(np.nan_to_num(vector) @ self._projection for vector in self._vectors)]
        for points, shift in product([rows @ self._projection for rows in scaled], shifts):
            distances, numbers = self._tree.query(_directions(points + shift), 2)
            copied = numbers[distances[:, 0] < np.minimum(_TOLERANCE, distances[:, 1] / _FARTHER), 0]
            if 2 * len(copied) >= len(points) and len(set(copied)) >= _FEWEST_COPIES:
                return True
        return False

    def are_mirrored_in(self, matrix: Any) -> bool:
        """Whether the matrix has a row for each of these, and its rows are alike where these are (Mantel's test)."""
        if matrix.shape[0] != self._size or self._size < _FEWEST_COPIES:
            return False
        theirs, ours = _likeness(_sample(matrix)), _likeness(self._read(_spread(self._size)))
        return bool(theirs @ ours > max(_LEAST_CORRELATION, _LEAST_SIGNIFICANCE / len(ours) ** 0.5))

    @cached_property
    def _projection(self) -> Floats:
        return np.random.default_rng(0).normal(size=(self._width, _DIRECTIONS))

    @cached_property
    def _tree(self) -> KDTree:
        blocks = np.array_split(np.arange(self._size), self._size // _SAMPLE + 1)
        points = _directions(np.concatenate([self._read(block) @ self._projection for block in blocks]))
        return KDTree(points[np.unique(points.round(5), axis=0, return_index=True)[1]])


def _holds_tags(matrix: Any, candidates: Binary, width: int) -> bool:
    """Whether a matrix with a column for each label marks single candidates, or gives rows' tags, hard or soft."""
    (rows, columns), (size, labels) = matrix.shape, candidates.shape
    if columns != labels:
        return False
    if rows == size and len((marked := matrix.nonzero())[0]) and candidates[marked].all():
        return True
    sample = dense(_sample(matrix))
    if sample.min() < 0 or sample.max() > 1 or (sample == sample[0]).all():
        return False
    if size / 2 <= rows <= size and rows not in (labels, width):
        return True
    return rows > labels and {*map(bytes, sample)} <= {*map(bytes, np.ascontiguousarray(candidates, float))}


def _spread(size: int) -> Indices:
    return np.linspace(0, size - 1, min(size, _SAMPLE), dtype=int)


def _sample(matrix: Any) -> Any:
    rows = matrix[_spread(matrix.shape[0])].astype(float)
    return rows if issparse(rows) else np.nan_to_num(rows, posinf=0, neginf=0)


def _directions(points: Floats) -> Floats:
    return normalize(np.nan_to_num(points, posinf=0, neginf=0))


def _likeness(rows: Any) -> Floats:
    """Return the inner products of all pairs of centred rows, themselves centred and of length 1."""
    products = inner_products(*[rows.astype(float)] * 2)
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    pairs = products[np.triu_indices(len(products), 1)]
    return _directions(pairs[None] - pairs.mean())[0]

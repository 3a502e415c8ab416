"""Files of named matrices: MATLAB v5 and v7.3, and NumPy's .npz. A matrix is read only when it is asked for.

A field of a struct is named like "toy.data". A cell array is an array of texts, or an object array of matrices.
A field of a struct array is a cell array, as MATLAB v7.3 stores it.
"""

import io
import math
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pmlbench.compression import MATRIX_GROWTH, opened, read_start, suffix_of
from pmlbench.data.sizes import MOST_COLUMNS, check_size
from pmlbench.errors import InputError

Container = dict[str, Callable[[], Any]]

MAT_HEADER = 128  # bytes; the variables follow, each whole in itself

_HDF5, _ZIP = (b"MATLAB 7.3", b"\x89HDF"), b"PK"
_SPARSE_PARTS = ("data", "indices", "indptr", "shape", "format", "_is_array")
_BEST_COMPRESSION = 1100  # deflate cannot pass about 1,032 to 1
_MAT_COMPRESSED = 15  # the type of a variable that is packed with zlib


def is_container(path: Path) -> bool:
    return _start(path).startswith((b"MATLAB ", *_HDF5, _ZIP + b"\x03", b"# Created by Octave")) or (
        suffix_of(path) in (".mat", ".npz") and b"\0" in _start(path)
    )


def kind_of(path: Path) -> str:
    return "npz" if _start(path).startswith(_ZIP) else "hdf5" if _start(path).startswith(_HDF5) else "mat"


def open_container(path: Path, *, keep_sparse: bool = False) -> Container:
    if _start(path).startswith(b"# Created by Octave"):
        raise InputError(f"{path} is in Octave's text format; write it with `save -v7`.")
    readers = {"npz": (_npz_names, _npz_matrix), "hdf5": (_hdf5_names, _hdf5_matrix), "mat": (_mat_names, _mat_matrix)}
    names, load = readers[kind_of(path)]

    def guarded(name: str) -> Any:
        with _damage_named(path):
            if not sparse.issparse(matrix := load(path, name)):
                _check_entries(path, np.size(matrix))  # of a logical matrix or a field, this is the first count
                return np.asarray(matrix)
            matrix = _checked_sparse(matrix)
            return matrix if keep_sparse else dense(path, matrix)

    with _damage_named(path):
        return {name: partial(guarded, name) for name in names(path)}


def _start(path: Path) -> bytes:
    return read_start(path, MAT_HEADER)


@contextmanager
def _damage_named(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has many ways to fail on bytes that it does not expect
        raise InputError(f"{path} is cut short or damaged ({error}); copy or save it again.") from error


def _check_shape(path: Path, shape: tuple[int, ...], stored: int | None = None) -> None:
    longest = max(shape, default=0)  # instances may lie along either axis
    check_size(path, longest, math.prod(shape) // max(longest, 1), stored=stored)


def _check_entries(path: Path, entries: int) -> None:
    """A matrix of any type is turned into 8-byte numbers. A file without compression has a byte for each."""
    MATRIX_GROWTH.check(path, 8 * entries)


def _checked_sparse(matrix: Any) -> Any:
    matrix = sparse.csc_array(matrix) if matrix.format == "coo" else matrix
    matrix.check_format(full_check=True)  # a wild index would be written outside the dense matrix
    return matrix


def _cells(matrix: Any) -> Any:
    """Return a row or a column of cells as a vector, and any other matrix as it is."""
    if matrix.dtype != object:
        return matrix
    shape, values = matrix.shape if matrix.squeeze().ndim > 1 else -1, matrix.ravel()
    if all(isinstance(value, np.ndarray) and value.dtype.kind == "U" and value.size < 2 for value in values):
        return np.array(["".join(value.ravel()) for value in values]).reshape(shape)
    checked = (_checked_sparse(value) if sparse.issparse(value) else value for value in values)
    return np.fromiter(checked, object).reshape(shape)


def dense(path: Path, matrix: Any) -> NDArray[Any]:
    if not sparse.issparse(matrix):
        return np.asarray(matrix)
    _check_shape(path, matrix.shape)
    return np.asarray(matrix.toarray())


def _mat_names(path: Path) -> list[str]:
    from scipy.io import matlab, whosmat

    def fields(name: str, value: Any) -> list[str]:
        if not value.dtype.names or not value.size:
            return [name]
        if value.size > 1:
            return [f"{name}.{key}" for key in value.dtype.names]
        return [inner for key in value.dtype.names for inner in fields(f"{name}.{key}", value[key].item())]

    with opened(path) as file:
        kinds = {name: kind for name, _, kind in whosmat(file) if kind not in ("object", "function", "opaque")}
        # SciPy lists what it finds and stops without a word, so a file that ends inside a matrix must be told here.
        if file.tell() > file.seek(0, io.SEEK_END):
            raise EOFError("it ends inside a matrix")
        if matlab.matfile_version(file)[0]:  # version 4 has no compression
            MATRIX_GROWTH.check(path, sum(_mat_sizes(file)))
    nested = [fields(name, _mat_matrix(path, name)) if kind == "struct" else [name] for name, kind in kinds.items()]
    return [name for names in nested for name in names]


def _mat_sizes(file: Any) -> Iterator[int]:
    """Yield each variable's unpacked size. Its shape says nothing of what its cells or fields hold."""
    file.seek(0)
    tag = struct.Struct("<II" if file.read(MAT_HEADER).endswith(b"IM") else ">II")
    while start := file.read(tag.size):
        kind, size = tag.unpack(start)
        end = file.tell() + size
        if kind == _MAT_COMPRESSED:
            _, size = tag.unpack(zlib.decompressobj().decompress(file.read(min(size, 4096)), tag.size))
        yield size
        file.seek(end)


def _mat_matrix(path: Path, name: str) -> Any:
    from scipy.io import loadmat, whosmat

    variable, *fields = name.split(".")
    with opened(path) as file:
        shape, kind = next((shape, kind) for other, shape, kind in whosmat(file) if other == variable)
        _check_shape(path, shape, 0 if kind in ("sparse", "logical") else None)  # a logical one may be sparse
        _check_entries(path, 0 if kind in ("sparse", "logical") else math.prod(shape))
        if kind in ("cell", "struct") and math.prod(shape) > MOST_COLUMNS:
            raise ValueError(f"{name} declares {math.prod(shape):,} cells")
        matrix = loadmat(file, variable_names=[variable])[variable]
    for key in fields:
        matrix = matrix[key].item() if matrix.size == 1 else matrix[key]
    return _cells(matrix)


def _hdf5_names(path: Path) -> list[str]:
    import h5py

    def names(group: Any) -> Iterator[str]:
        for name in group:
            if name[0] != "#" and isinstance(group.get(name, getlink=True), h5py.HardLink):  # a link could lead out
                is_struct = isinstance(item := group[name], h5py.Group) and "MATLAB_sparse" not in item.attrs
                yield from (f"{name}.{field}" for field in names(item)) if is_struct else [name]

    with opened(path) as content, h5py.File(content, "r") as file:
        return list(names(file))


def hdf5_item(file: Any, name: str) -> Any:
    return file[name if name in file else name.replace(".", "/")]


def _hdf5_matrix(path: Path, name: str) -> Any:
    import h5py

    unpacked = 0

    def whole(dataset: Any, *, is_matrix: bool = True) -> NDArray[Any]:
        nonlocal unpacked
        if is_matrix:
            _check_shape(path, dataset.shape)
        if dataset.external or dataset.is_virtual or dataset.nbytes > _BEST_COMPRESSION * path.stat().st_size:
            raise ValueError(f"{name} declares more than the file holds")
        unpacked += max(dataset.nbytes, 8 * dataset.size)  # of all cells, which may point to one matrix
        MATRIX_GROWTH.check(path, unpacked)
        return np.asarray(dataset[()])

    def value(item: Any) -> Any:
        if isinstance(item, h5py.Group):
            shape = int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1
            _check_shape(path, shape, item["data"].size if "data" in item else 0)
            if "data" not in item:  # all zero
                return sparse.csc_array(shape)
            values, rows, starts = (whole(item[part], is_matrix=False).ravel() for part in ("data", "ir", "jc"))
            return sparse.csc_array((values, rows.astype(np.int64), starts.astype(np.int64)), shape=shape)
        if item.attrs.get("MATLAB_empty"):  # it holds its shape in place of values
            return np.empty((0, 0), str if item.attrs.get("MATLAB_class") in (b"char", "char") else float)
        if h5py.check_ref_dtype(item.dtype):
            return np.fromiter((value(item.file[cell]) for cell in whole(item).flat), object).reshape(item.shape).T
        if item.attrs.get("MATLAB_class") in (b"char", "char"):
            return np.array(["".join(map(chr, line)) for line in whole(item).T])
        # MATLAB stores columns first. Any other HDF5 file is taken as it is.
        return whole(item).T if by_matlab else whole(item)

    by_matlab = _start(path).startswith(_HDF5[0])
    with opened(path) as content, h5py.File(content, "r") as file:
        return _cells(value(hdf5_item(file, name)))


@contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    with opened(path) as file, zipfile.ZipFile(file) as archive:
        MATRIX_GROWTH.check(path, sum(entry.file_size for entry in archive.infolist()))
        yield archive


def _npz_names(path: Path) -> list[str]:
    with _archive(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    if not names:
        raise InputError(f"{path} is a workbook or an archive; save the table as CSV, or unpack it.")
    prefixes = {name.removesuffix("indptr") for name in names if name.endswith("indptr")}
    parts = {prefix + part for prefix in prefixes for part in _SPARSE_PARTS}
    return [prefix.rstrip("_.") or "data" for prefix in sorted(prefixes)] + [one for one in names if one not in parts]


def sparse_prefix(path: Path, name: str) -> str | None:
    """A .npz file holds a sparse matrix as SciPy's arrays: "X_data", "X_indices" and so on, or without the "X_"."""
    with _archive(path) as archive:
        prefixes = [f"{name}_", f"{name}.", name, *[""] * (name == "data")]
        return next((prefix for prefix in prefixes if f"{prefix}indptr.npy" in archive.namelist()), None)


def _npz_matrix(path: Path, name: str) -> Any:
    if (prefix := sparse_prefix(path, name)) is None:
        return _npz_array(path, name)
    values, indices, starts, shape = (_npz_array(path, prefix + part) for part in _SPARSE_PARTS[:4])
    _check_shape(path, tuple(shape.tolist()), len(values))
    with _archive(path) as archive:
        is_stated = f"{prefix}format.npy" in archive.namelist()
    by_rows = _npz_array(path, f"{prefix}format").astype(str) == "csr" if is_stated else len(starts) == shape[0] + 1
    return (sparse.csr_array if by_rows else sparse.csc_array)((values, indices, starts), tuple(shape))


def _npz_array(path: Path, name: str) -> NDArray[Any]:
    with _archive(path) as archive, archive.open(f"{name}.npy") as file:
        major, _ = np.lib.format.read_magic(file)
        read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, _, kind = read_header(file)
        _check_shape(path, shape if len(shape) > 1 else (1,), None if len(shape) > 1 else math.prod(shape))
        if kind.hasobject:
            raise InputError(f'{path}: "{name}" holds pickled objects, which are unsafe; save it as a plain array.')
        if math.prod(shape) * kind.itemsize > archive.getinfo(f"{name}.npy").file_size:
            raise EOFError(f"{name} declares more than the file holds")
        _check_entries(path, math.prod(shape))
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)

"""Changing the label matrices of a MATLAB or NumPy file. Each keeps its type, orientation and sparsity."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pmlbench.arrays import Indices
from pmlbench.compression import opened, packed_like, read_bytes
from pmlbench.data.formats.containers import MAT_HEADER, hdf5_item, kind_of, open_container, sparse_prefix

Matrices = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Block:
    """Where some rows of the data set have their labels."""

    path: Path
    key: str
    rows: int
    transposed: bool
    columns: tuple[int, int] | None = None  # from and to, where the matrix holds the features too


def rewrite(blocks: list[Block], changes: Indices) -> dict[Path, bytes]:
    stored = [open_container(block.path)[block.key]().copy() for block in blocks]
    views = [  # a row an instance; writing to a view changes the stored matrix
        (matrix.T if block.transposed else matrix.reshape(block.rows, -1))[:, slice(*block.columns or [None])]
        for block, matrix in zip(blocks, stored, strict=True)
    ]
    absent = min(0, *(view.min() for view in views))
    files: dict[Path, Matrices] = {}
    parts = np.split(changes, np.cumsum([block.rows for block in blocks])[:-1])
    for block, matrix, view, part in zip(blocks, stored, views, parts, strict=True):
        view[part < 0] = 0 if matrix.dtype.kind in "bu" or (view == 0).any() else absent
        view[part > 0] = 1
        files.setdefault(block.path, {})[block.key] = matrix
    writers = {"npz": _npz, "hdf5": _hdf5, "mat": _mat}
    return {path: packed_like(path, writers[kind_of(path)](path, matrices)) for path, matrices in files.items()}


def _npz(path: Path, matrices: Matrices) -> bytes:
    buffer = io.BytesIO()
    for key, matrix in list(matrices.items()):
        if (prefix := sparse_prefix(path, key)) is not None:
            stored = open_container(path, keep_sparse=True)[key]()
            matrices |= {prefix + part: getattr(type(stored)(matrix), part) for part in ("data", "indices", "indptr")}
    with opened(path) as file, zipfile.ZipFile(file) as old, zipfile.ZipFile(buffer, "w") as new:
        for entry in old.infolist():
            content = io.BytesIO(old.read(entry))
            if (key := entry.filename.removesuffix(".npy")) in matrices:
                np.save(content := io.BytesIO(), matrices[key], allow_pickle=False)
            new.writestr(entry, content.getvalue())
    return buffer.getvalue()


def _mat(path: Path, matrices: Matrices) -> bytes:
    from scipy.io import loadmat, matlab, savemat, whosmat

    def replaced(old: Any, fields: list[str], matrix: NDArray[Any]) -> Any:
        if fields:
            old[fields[0]][0, 0] = replaced(old[fields[0]][0, 0], fields[1:], matrix)
            return old
        return sparse.csc_array(matrix.astype(old.dtype)) if sparse.issparse(old) else matrix.astype(old.dtype)

    with opened(path) as file:
        is_old = matlab.matfile_version(file)[0] == 0
        logical = {name for name, _, kind in whosmat(file) if kind == "logical"}
        held = loadmat(file, variable_names=None if is_old else [key.split(".")[0] for key in matrices], mat_dtype=True)
        new = {}
        for key, matrix in matrices.items():
            name, *fields = key.split(".")
            new[name] = replaced(held[name].astype(bool) if name in logical else held[name], fields, matrix)
        if is_old:  # version 4 holds plain matrices alone, so nothing is lost by writing it anew
            savemat(buffer := io.BytesIO(), held | new, format="4")
            return buffer.getvalue()
        variables = {name: single.getvalue() for name, single in matlab.varmats_from_mat(file)}
    header = next(iter(variables.values()))[:MAT_HEADER]
    for key, matrix in new.items():
        savemat(buffer := io.BytesIO(), {key: matrix}, do_compression=True, long_field_names=True)
        variables[key] = buffer.getvalue()
    return header + b"".join(single[MAT_HEADER:] for single in variables.values())


def _hdf5(path: Path, matrices: Matrices) -> bytes:
    import h5py

    buffer = io.BytesIO(content := read_bytes(path))
    with h5py.File(buffer, "r+") as file:
        for key, matrix in matrices.items():
            item = hdf5_item(file, key)
            if not isinstance(item, h5py.Group):
                item[...] = matrix.T if content.startswith(b"MATLAB") else matrix
                continue
            columns, kind = sparse.csc_array(matrix), item["data"].dtype if "data" in item else np.float64
            parts = {"data": columns.data.astype(kind), "ir": columns.indices, "jc": columns.indptr}
            for part, values in parts.items():
                item.pop(part, None)
                if columns.nnz or part == "jc":
                    item[part] = values if part == "data" else values.astype(np.uint64)
    return buffer.getvalue()

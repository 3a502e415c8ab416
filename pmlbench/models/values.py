"""Python values as JSON and arrays, and back. Anything but a plain value is {kind: content}."""

import importlib
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.base import BaseEstimator

from pmlbench.errors import InputError
from pmlbench.models.archive import Arrays

_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}


class Encoder:
    def __init__(self) -> None:
        self.arrays: Arrays = {}

    def encode(self, value: Any, place: str) -> Any:
        """`place` names the value in an error."""
        match value:
            case np.generic() if not isinstance(value, str):
                return {"scalar": self.encode(np.asarray(value), place)}
            case None | bool() | int() | float() | str():
                return value
            case list():
                return [self.encode(item, place) for item in value]
            case tuple() | set() | frozenset() if type(value).__name__ in _COLLECTIONS:
                return {type(value).__name__: self.encode(list(value), place)}
            case dict():
                pairs = [[self.encode(key, place), self.encode(item, f"{place}.{key}")] for key, item in value.items()]
                return {"dict": pairs}
            case SimpleNamespace():
                return {"namespace": self.encode(vars(value), place)}
            case slice():
                return {"slice": self.encode([value.start, value.stop, value.step], place)}
            case np.dtype() if value.kind != "V":
                return {"dtype": value.str}
            case _ if any(value is kind for kind in np.sctypeDict.values()):
                return {"number_type": np.dtype(value).str}
            case Path():
                return {"path": str(value)}
            case np.ndarray() if value.dtype.kind in "biuf":
                # Kept in its own order, as a product's last bits depend on it.
                transposed = value.flags.f_contiguous and not value.flags.c_contiguous
                self.arrays[key := str(len(self.arrays))] = np.array(value.T if transposed else value, order="C")
                return {"transposed" if transposed else "array": key}
            case np.ndarray() if value.dtype.kind in "OU":
                return {"objects": [value.dtype.str, value.shape, self.encode(value.ravel().tolist(), place)]}
            case torch.Tensor() if value.layout == torch.strided:
                return {"tensor": self.encode(value.numpy(force=True), place)}
            case BaseEstimator() if type(value).__module__.startswith("sklearn."):
                return {"sklearn": [type(value).__module__, type(value).__name__, self.encode(vars(value), place)]}
            case _ if sparse.issparse(value):
                rows = value.tocsr()
                parts = self.encode([rows.data, rows.indices, rows.indptr], place)
                return {"sparse": [type(value).__name__, value.shape, parts]}
        raise InputError(
            f"{place} is a {type(value).__name__}, which cannot be saved without pickle; "
            "keep what was fitted as arrays, tensors and numbers."
        )


class Decoder:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays

    def decode(self, value: Any) -> Any:
        match value:
            case list():
                return [*map(self.decode, value)]
            case {"scalar": array}:
                return self.decode(array)[()]
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"namespace": items}:
                return SimpleNamespace(**self.decode(items))
            case {"slice": parts}:
                return slice(*self.decode(parts))
            case {"dtype": kind}:
                return np.dtype(kind)
            case {"number_type": kind}:
                return np.dtype(kind).type
            case {"path": text}:
                return Path(text)
            case {"array": key}:
                return self._arrays[key]
            case {"transposed": key}:
                return self._arrays[key].T
            case {"objects": [kind, shape, items]}:
                return np.fromiter(self.decode(items), object).astype(kind).reshape(shape)
            case {"tensor": array}:
                return torch.from_numpy(self.decode(array))
            case {"sklearn": [module, name, state]}:
                estimator = object.__new__(_estimator_class(module, name))
                vars(estimator).update(self.decode(state))
                return estimator
            case {"sparse": [name, shape, parts]}:
                rows = sparse.csr_array if name.endswith("_array") else sparse.csr_matrix
                return rows(tuple(self.decode(parts)), shape=shape).asformat(name[:3])
            case dict():
                ((kind, items),) = value.items()
                return _COLLECTIONS[kind](self.decode(items))
        return value


def _estimator_class(module: str, name: str) -> Any:
    """A file may name scikit-learn's estimators and nothing else."""
    try:
        found = getattr(importlib.import_module(module), name) if module.startswith("sklearn.") else None
    except (ImportError, AttributeError):
        found = None
    if not (isinstance(found, type) and issubclass(found, BaseEstimator)):
        raise InputError(f"the model needs {module}.{name}; install the scikit-learn that it was saved with.")
    return found

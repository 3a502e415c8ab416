"""Nested plain values and arrays as one safetensors file, with a version and a checksum. Nothing is a pickle."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from pmlbench.digests import digest_array, digest_json
from pmlbench.errors import InputError
from pmlbench.files import write_bytes

FORMAT = 3

Arrays = dict[str, NDArray[Any]]

_MARK, _STRUCTURE = "pmlbench_model", "nest"


def write(path: Path, structure: Any, arrays: Arrays) -> None:
    """`structure` is JSON, and refers to `arrays` by their keys."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file to write.")
    arrays = arrays | {_STRUCTURE: np.frombuffer(json.dumps(structure).encode(), np.uint8)}
    write_bytes(path, safetensors.numpy.save(arrays, {_MARK: str(FORMAT), "checksum": _checksum(arrays)}))


def is_model(path: Path) -> bool:
    try:
        with safe_open(path, "np") as file:
            return _MARK in (file.metadata() or {})
    except SafetensorError:
        return False


def read(path: Path) -> tuple[Any, Arrays]:
    if not path.is_file():
        fault = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {fault}; give a file that `pmlbench fit` or `pmlbench.save` wrote.")
    wrong = InputError(f"{path} is no pmlbench model, or is damaged; copy it again, or give one from `pmlbench fit`.")
    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            if (found := int(metadata[_MARK])) <= FORMAT:
                arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118  # it is no dictionary
    except (SafetensorError, KeyError, ValueError, TypeError) as error:
        raise wrong from error
    if found > FORMAT:
        raise InputError(f"{path} has format {found}, but this pmlbench reads up to {FORMAT}; upgrade pmlbench.")
    if metadata.get("checksum") != _checksum(arrays):
        raise wrong
    return json.loads(arrays.pop(_STRUCTURE).tobytes()), arrays


def _checksum(arrays: Arrays) -> str:
    return digest_json({key: digest_array(array) for key, array in arrays.items()})

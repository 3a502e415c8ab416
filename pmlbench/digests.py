"""SHA-256 digests of content, the same on every machine."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def digest_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_array(array: NDArray[Any]) -> str:
    """Digest the type, the shape and the values, whatever their layout in memory."""
    digest = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
    digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def digest_binary(matrix: NDArray[Any]) -> str:
    """Digest a 0/1 matrix, whatever its type."""
    return digest_array(matrix.astype(bool))

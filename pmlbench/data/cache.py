"""Work that runs have in common, done once and kept on disk under a key of its content and settings."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.lib.format import dtype_to_descr, write_array_header_1_0
from numpy.typing import DTypeLike, NDArray
from platformdirs import user_cache_path

from pmlbench import progress
from pmlbench.digests import digest_json
from pmlbench.errors import InputError
from pmlbench.files import replacing, write_text

_KEY_LENGTH = 20


def cache_root() -> Path:
    return Path(os.environ.get("PMLBENCH_CACHE") or user_cache_path("pmlbench")).expanduser()


def text(kind: str, key: dict[str, Any], compute: Callable[[], str]) -> str:
    """Return `compute()`, or what it gave before for this key."""
    path = _entry(kind, key, ".txt")
    if not path.is_file():
        write_text(path, compute())
    return path.read_text(encoding="utf-8")


def array(
    kind: str,
    key: dict[str, Any],
    *,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    compute: Callable[[range], NDArray[Any]],
    block_rows: int,
) -> NDArray[Any]:
    """Return a read-only, memory-mapped array, building it from blocks of rows if it is not there whole."""
    path, dtype = _entry(kind, key, ".npy"), np.dtype(dtype)
    if _is_whole(path, shape):
        return np.load(path, mmap_mode="r")
    # The lock only saves duplicate work. Correctness rests on the rename, which holds on NFS too.
    with FileLock(path.with_suffix(".lock")):
        if not _is_whole(path, shape):
            for abandoned in path.parent.glob(f".{path.name}.*.partial"):
                abandoned.unlink(missing_ok=True)
            _require_space(kind, int(np.prod(shape)) * dtype.itemsize)
            header = {"descr": dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
            with (
                replacing(path) as temporary,
                temporary.open("wb") as file,
                progress.task(f"Caching {kind}", shape[0]) as advance,
            ):
                write_array_header_1_0(file, header)
                for start in range(0, shape[0], block_rows):
                    rows = range(start, min(start + block_rows, shape[0]))
                    file.write(np.ascontiguousarray(compute(rows), dtype).data)
                    advance(len(rows))
    return np.load(path, mmap_mode="r")


def _entry(kind: str, key: dict[str, Any], suffix: str) -> Path:
    root = cache_root()
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"the cache {root} cannot be made ({error.strerror}); set PMLBENCH_CACHE to a writable folder."
        ) from error
    return root / f"{kind}-{digest_json(key)[:_KEY_LENGTH]}{suffix}"


def _is_whole(path: Path, shape: tuple[int, ...]) -> bool:
    try:
        return bool(np.load(path, mmap_mode="r").shape == shape)
    except (OSError, ValueError, EOFError):
        return False


def _require_space(kind: str, size: int) -> None:
    free = shutil.disk_usage(cache_root()).free
    if size > free:
        raise InputError(
            f"caching {kind} needs {size / 1e9:.1f} GB, but {cache_root()} has {free / 1e9:.1f} GB free; "
            "make room, or set PMLBENCH_CACHE to a larger disk."
        )

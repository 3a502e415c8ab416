"""Files packed with gzip, bzip2 or xz, which are read as if they were not, and limits on how far any file unpacks."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from pmlbench.errors import InputError

_LIBRARIES = {rb"\x1f\x8b": gzip, rb"BZh\d1AY&SY": bz2, rb"\xfd7zXZ\0": lzma}
_BLOCK_BYTES = 2**22


class Growth(NamedTuple):
    """A file may unpack to `floor` units or, if that is more, to `ratio` units for each of its bytes."""

    floor: int
    ratio: int
    unit: str
    cure: str

    def check(self, path: Path, size: int, packed: int | None = None) -> None:
        """`size` is what the file, or its first `packed` bytes, would unpack to."""
        if size > self.floor and size > self.ratio * (packed or path.stat().st_size):
            raise InputError(
                f"{path} unpacks to over {self.floor:,} {self.unit}, and over {self.ratio} for each byte of the file, "
                f"which is the limit; if that much data is meant, {self.cure}."
            )


TEXT_GROWTH = Growth(2**28, 100, "bytes", "unpack it first")
# A dense matrix of mostly zeros packs far better than text does, and takes less memory to read.
MATRIX_GROWTH = Growth(2**30, 500, "bytes", "save it without compression, or as a sparse matrix")


@contextmanager
def fitting_in_memory(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise InputError(f"{path} does not fit in the memory that is free; read a part of it.") from None


@contextmanager
def opened(path: Path, growth: Growth | None = MATRIX_GROWTH) -> Iterator[Any]:
    """Yield a binary file of the unpacked content, which is first measured against `growth`."""
    try:
        with fitting_in_memory(path):
            if (library := _library(path)) and growth:
                _measure(path, growth, (state := path.stat()).st_ino, state.st_size, state.st_ctime_ns)
            with library.open(path) if library else path.open("rb") as file:
                yield file
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        if reason := getattr(error, "strerror", None):
            raise InputError(f"{path} cannot be read ({reason}); check the path.") from error
        raise InputError(f"{path} is cut short or damaged ({error}); copy it again.") from error


@lru_cache(maxsize=16)
def _measure(path: Path, growth: Growth, *version: int) -> None:
    """Unpack a file without keeping any of it, and stop as soon as it passes the limit."""
    with path.open("rb") as packed, _library(path).open(packed) as file:
        while file.read(_BLOCK_BYTES):
            growth.check(path, file.tell(), packed.tell())


def read_bytes(path: Path, growth: Growth = MATRIX_GROWTH) -> bytes:
    with opened(path, growth) as file:
        return file.read()


def read_start(path: Path, size: int) -> bytes:
    with opened(path, None) as file:
        return file.read(size)


def packed_like(path: Path, content: bytes) -> bytes:
    return library.compress(content) if (library := _library(path)) else content


def unpacked_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in (".gz", ".bz2", ".xz") else path


def suffix_of(path: Path) -> str:
    """Return ".csv" for "a.CSV" and for "a.csv.gz"."""
    return unpacked_name(path).suffix.lower()


def _library(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(10)
    return next((library for mark, library in _LIBRARIES.items() if re.match(mark, start)), None)

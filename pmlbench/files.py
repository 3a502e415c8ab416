"""Writing a file so that a reader sees all of it or none of it."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pmlbench.errors import InputError


def refuse_to_replace(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Check, before the work, that no output is a folder, one of the inputs, or a file in an input folder."""
    present = [path for path in inputs if path.exists()]
    for output in filter(Path.exists, outputs):
        if output.is_dir() or any(map(output.samefile, present)):
            raise InputError(f"{output} is {'a folder' if output.is_dir() else 'an input'}; give another --out.")
        if folder := next((path for path in present if output.resolve().is_relative_to(path.resolve())), None):
            raise InputError(f"{output} is already in {folder}, which is an input; move it, or give another --out.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it to `path` if the block ends without error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())

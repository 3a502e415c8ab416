"""The boards that a store has joined. It keeps a copy of their runs, so that it can move and they can go."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pmlbench.compression import TEXT_GROWTH
from pmlbench.errors import InputError
from pmlbench.files import write_bytes
from pmlbench.store.bundles import SUFFIX
from pmlbench.store.folder import FAILURE, RECORD, Store
from pmlbench.store.record import Entry

FOLDER = "joined"
ABOUT = "board.toml"


def joined_boards(store: Path | str) -> list[Path]:
    """Return the copies that `pmlbench run --join` has put in a store. Each is a board, under the board's name."""
    return sorted(path for path in (Path(store).expanduser() / FOLDER).glob("*") if Store(path).is_board)


def read_about_file(board: Path) -> bytes | None:
    return (board / ABOUT).read_bytes() if (board / ABOUT).is_file() else None


def remember(store: Store, name: str, entries: Iterable[Entry], about: bytes | None) -> None:
    """Add some runs of a board to the store's copy of it."""
    copy = Store(store.path / FOLDER / name)
    kept = {entry.spec.id: entry for entry in (*(copy.read().ended if copy.is_board else ()), *entries)}
    copy.bundle(kept.values())
    if about is not None:
        with store.writing():
            write_bytes(copy.path / ABOUT, about)


@contextmanager
def opened(path: Path) -> Iterator[Path]:
    """Yield the folder of a board or a store, under its name. Of a ZIP file, only the records are unpacked."""
    if (path := path.expanduser()).is_dir():
        yield path.resolve()
        return
    if not path.exists():
        raise InputError(f"there is no board at {path}; give its folder, or the ZIP file from `pmlbench pack`.")
    with tempfile.TemporaryDirectory() as temporary:
        unpacked = Path(temporary, "unpacked")
        _unpack(path, unpacked)
        roots = {file.parent.parent for name in (RECORD, FAILURE, f"*{SUFFIX}") for file in unpacked.rglob(name)}
        boards = sorted({root.parent if Store(root.parent).root == root else root for root in roots})
        if len(boards) != 1 or not boards[0].is_relative_to(unpacked):
            raise InputError(f"{path} holds {len(boards) or 'no'} boards; unpack it, and give one board's folder.")
        (named := Path(temporary, "named", path.stem.strip(".") or "board")).parent.mkdir()
        yield boards[0].rename(named)


def _unpack(path: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(path) as file:
            members = [one for one in file.infolist() if one.filename.endswith((RECORD, FAILURE, SUFFIX, ABOUT))]
            TEXT_GROWTH.check(path, sum(one.file_size for one in members))
            file.extractall(folder, members)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is no ZIP file, or is damaged ({error}); give the board's folder.") from error

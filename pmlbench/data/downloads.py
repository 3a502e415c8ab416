"""Fetching a data set's archives from their official addresses, and unpacking them inside its folder alone."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import IO

import pooch

from pmlbench import progress
from pmlbench.data.sources import Archive, DataOptions, Source
from pmlbench.errors import InputError

_TIMEOUT_SECONDS = 60


def download(source: Source, options: DataOptions) -> Path:
    """Return the folder that was filled. An archive that was unpacked earlier is not fetched again."""
    if not source.archives:
        raise InputError(f"{source.name} has no official address to fetch it from; {source.obtaining}.")
    folder = options.data_root() / source.name
    for archive in source.archives:
        name = PurePosixPath(archive.address).name
        unpacked = folder / f".{name}.unpacked"
        if not unpacked.exists():
            path = _fetch(archive, folder, name)
            _unpack(path, folder)
            unpacked.touch()
            path.unlink()
    return folder


class _Bar:
    """What pooch expects of a progress bar."""

    def __init__(self, name: str, stack: ExitStack) -> None:
        self.total, self._name, self._stack = 0, name, stack
        self._advance: progress.Advance | None = None

    def update(self, count: int) -> None:
        self._advance = self._advance or self._stack.enter_context(progress.task(self._name, self.total or None))
        self._advance(count)

    def reset(self) -> None:
        self._advance = lambda _: None

    def close(self) -> None:
        self._stack.close()


def _fetch(archive: Archive, folder: Path, name: str) -> Path:
    pooch.get_logger().setLevel("WARNING")
    with ExitStack() as stack:
        downloader = pooch.HTTPDownloader(progressbar=_Bar(name, stack), chunk_size=2**20, timeout=_TIMEOUT_SECONDS)
        try:
            return Path(pooch.retrieve(archive.address, archive.checksum, name, folder, downloader=downloader))
        except ValueError as error:
            raise InputError(
                f"{archive.address} did not have the checksum {archive.checksum}, and was discarded; "
                f"try again, or unpack a copy that you trust into {folder}."
            ) from error
        except OSError as error:
            raise InputError(
                f"{archive.address} could not be fetched ({type(error).__name__}: {error}); "
                f"try again, or unpack a copy into {folder}."
            ) from error


def _unpack(path: Path, folder: Path) -> None:
    root = folder.resolve()
    try:
        for name, content in _members(path):
            target = (root / name.replace("\\", "/")).resolve()
            if content is None or not target.is_relative_to(root):
                raise InputError(f'{path} holds "{name}", which is a link or lies outside {folder}; do not trust it.')
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                shutil.copyfileobj(content, file)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be unpacked ({error}); delete it and try again.") from error


def _members(path: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    """Yield each file's name and content. Anything but a plain file or a folder has no content."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            yield from ((item.filename, archive.open(item)) for item in archive.infolist() if not item.is_dir())
        return
    with tarfile.open(path) as tar:
        yield from ((item.name, tar.extractfile(item) if item.isfile() else None) for item in tar if not item.isdir())

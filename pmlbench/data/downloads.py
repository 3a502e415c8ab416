"""Fetching a data set's files, checking them, and putting them inside its folder alone, whole or not at all."""

import io
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO
from urllib.parse import unquote

import pooch

from pmlbench.data import pinned
from pmlbench.data.fetching import FetchError, fetch, fetch_members
from pmlbench.data.pinned import Pin, PinnedSource
from pmlbench.data.pinned_images import IMAGES, LABELS, MOST_FILE_BYTES, PinnedImages, Tree
from pmlbench.data.sources import Archive, DataOptions, DerivedSource, Source
from pmlbench.digests import digest_file
from pmlbench.errors import InputError
from pmlbench.files import write_bytes

_MOST_REQUESTS = 16  # for one set. GitHub stops answering a client that asks for many files one by one


def download(source: Source, options: DataOptions, mirror: str | None = None) -> Path:
    """Return the folder that was filled. What an earlier download left there is not fetched again.

    `mirror` is the address of a server with the layout of a data root. If it is given, no other server is asked.
    """
    mirror = mirror and mirror.rstrip("/")
    if isinstance(source, DerivedSource):
        with suppress(InputError):
            return source.locate(options)
        return source.make(_found_or_downloaded(source.origin(), options, mirror), options)
    if not has_address(source):
        raise InputError(f"{source.name} has no official address to fetch it from; {source.obtaining}.")
    if isinstance(source, PinnedImages):
        return _download_images(source, options, mirror)
    if isinstance(source, PinnedSource):
        return _download_files(source, options, mirror)
    return _download_archives(source, options.data_root() / source.name, mirror)


def has_address(source: Source) -> bool:
    if isinstance(source, DerivedSource):
        return has_address(source.origin())
    return bool(source.pins() if isinstance(source, PinnedSource) else source.archives)


def _found_or_downloaded(source: Source, options: DataOptions, mirror: str | None) -> Path:
    if not _unpacked_part_of(source, options.data_root() / source.name):
        with suppress(InputError):
            return source.locate(options)
    download(source, options, mirror)
    return source.locate(options)


def _download_files(source: PinnedSource, options: DataOptions, mirror: str | None) -> Path:
    def changed(folder: Path) -> list[Path]:
        paths = {folder / name: pin for name, pin in source.pins().items()}
        return [path for path, pin in paths.items() if path.exists() and digest_file(path) != pin.sha256]

    folder = source.place(options)
    if changed(folder):  # a user's own file may have the same name
        folder = options.data_root() / source.folder
    if others := changed(folder):
        raise InputError(f"{others[0]} is not the pinned file, and is not replaced; delete it or move it away.")
    missing = {name: pin for name, pin in source.pins().items() if not (folder / name).exists()}
    if missing and source.exports() and not mirror:
        contents = _derive(source, folder)
        for name in missing:
            write_bytes(folder / name, contents[name])
        return folder
    for name, pin in missing.items():  # each is kept as soon as it is checked, so that trying again goes on from there
        address = f"{mirror}/{source.folder}/{name}" if mirror else _address(pin)
        write_bytes(folder / name, _read(address, pin, f"a copy at {folder / name}"))
    return folder


def _download_images(source: PinnedImages, options: DataOptions, mirror: str | None) -> Path:
    with suppress(InputError):
        if source.is_whole(found := source.locate(options)):
            return found
    folder = options.data_root() / source.folder
    if folder.exists() and any(folder.iterdir()):
        raise InputError(
            f"{folder} does not hold all of {source.name}, and is not replaced; delete it or move it away."
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{source.name}.", dir=folder.parent) as temporary:
        whole, copy = Path(temporary, "whole"), f"a copy of its folder at {folder}"
        (whole / IMAGES).mkdir(parents=True)
        if mirror:
            _copy_images(source, f"{mirror}/{source.folder}", whole, copy)
        else:
            _derive_images(source, whole, copy)
        if not source.is_whole(whole):
            raise InputError(
                f"the files of {source.name} did not have their checksums, and were discarded; put {copy}."
            )
        whole.replace(folder)
    return folder


def _copy_images(source: PinnedImages, address: str, folder: Path, copy: str) -> None:
    write_bytes(folder / LABELS, _read(f"{address}/{LABELS}", source.pins()[LABELS], copy))
    for path in source.paths(folder):
        with _explained(image := f"{address}/{IMAGES}/{path.name}", copy), path.open("wb") as file:
            fetch(image, file, MOST_FILE_BYTES)


def _derive_images(source: PinnedImages, folder: Path, copy: str) -> None:
    def files_of(tree: Tree) -> dict[str, bytes]:
        with _explained(tree.address(), copy):
            found = fetch_members(tree.address(), tree.size_of, tree.files)
            if len(found) < tree.files:
                raise FetchError(f"the archive has only {len(found):,} of the {tree.files:,} files")
        return {PurePosixPath(path).name: content for path, content in found.items()}

    exports = {name: _read(_address(pin), pin, copy) for name, pin in source.exports().items()}
    exports |= files_of(source.annotations) if source.annotations else {}
    for name, content in (images := files_of(source.images)).items():
        (folder / IMAGES / name).write_bytes(content)
    write_bytes(folder / LABELS, source.derive_labels(sorted(images), exports))


def _derive(source: PinnedSource, folder: Path) -> dict[str, bytes]:
    """Exports may hold personal data. They are read in memory, so that not even a killed process leaves one behind."""
    copies, exports = f"{' and '.join(source.files)} from another machine in {folder}", [*source.exports().values()]
    if len(exports) > _MOST_REQUESTS:
        contents = source.derive(_read_together(exports, copies))
    else:
        contents = source.derive(_read(_address(pin), pin, copies) for pin in exports)
    for name, pin in source.pins().items():
        if not pin.matches(contents[name]):
            raise InputError(f"the makers' files of {source.name} did not give the pinned {name}; put {copies}.")
    return contents


def _address(pin: Pin) -> str:
    return f"{pinned.SITE}/{pin.address}"


def _read(address: str, pin: Pin, copy: str) -> bytes:
    with _explained(address, copy), io.BytesIO() as buffer:
        fetch(address, buffer, pin.size)
        return _checked(buffer.getvalue(), pin, "it")


def _read_together(pins: list[Pin], copy: str) -> list[bytes]:
    """Read files of one commit from its archive. They are checked one by one, as GitHub may pack a commit anew."""
    address, by_path = pins[0].in_archive()[0], {pin.in_archive()[1]: pin for pin in pins}
    with _explained(address, copy):
        found = fetch_members(address, {path: pin.size for path, pin in by_path.items()}.get, len(pins))
        if lacking := by_path.keys() - found.keys():
            raise FetchError(f"the archive lacks {min(lacking)}")
        return [_checked(found[path], pin, path) for path, pin in by_path.items()]


def _checked(content: bytes, pin: Pin, subject: str) -> bytes:
    if not pin.matches(content):
        raise FetchError(f"{subject} did not have the checksum sha256:{pin.sha256}, and was discarded")
    return content


@contextmanager
def _explained(address: str, copy: str) -> Iterator[None]:
    """A failure in the block says to put `copy` in place by hand."""
    try:
        yield
    except FetchError as error:
        raise InputError(
            f"{PurePosixPath(unquote(address)).name} could not be fetched from {address} ({error}); "
            f"try again, name another server with --mirror, or put {copy}."
        ) from error


def _download_archives(source: Source, folder: Path, mirror: str | None) -> Path:
    for archive in source.archives:
        path = folder / PurePosixPath(archive.address).name
        if not _marker(archive, folder).exists():
            address = f"{mirror}/{source.name}/{path.name}" if mirror else archive.address
            with _explained(address, f"a copy at {path} and repeat this"):
                _retrieve(address, archive, path)
            _unpack(path, folder)
            _marker(archive, folder).touch()
            path.unlink()
    return folder


def _retrieve(address: str, archive: Archive, path: Path) -> None:
    def downloader(address: str, temporary: str, _: None) -> None:
        with Path(temporary).open("wb") as file:
            fetch(address, file, archive.size)

    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(address, archive.checksum, path.name, path.parent, downloader=downloader)
    except OSError as error:
        raise FetchError(error) from error
    except ValueError as error:
        raise FetchError(f"it did not have the checksum {archive.checksum}, and was discarded") from error


def _marker(archive: Archive, folder: Path) -> Path:
    return folder / f".{PurePosixPath(archive.address).name}.unpacked"


def _unpacked_part_of(source: Source, folder: Path) -> bool:
    return any(_marker(archive, folder).exists() for archive in source.archives)


def _unpack(path: Path, folder: Path) -> None:
    """Move the files into `folder` only once the whole archive has been read."""
    with TemporaryDirectory(prefix=".unpacking.", dir=folder) as temporary:
        root = Path(temporary).resolve()
        try:
            for name, content in _members(path):
                target = (root / name.replace("\\", "/")).resolve()
                if content is None or not target.is_relative_to(root):
                    raise InputError(
                        f'{path} holds "{name}", which is a link or lies outside {folder}; do not trust it.'
                    )
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
        except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error) as error:
            raise InputError(f"{path} cannot be unpacked ({error}); delete it and try again.") from error
        for unpacked in [*filter(Path.is_file, root.rglob("*"))]:
            target = folder / unpacked.relative_to(root)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(unpacked, target)


def _members(path: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    """Yield each file's name and content. Anything but a plain file or a folder has no content."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            yield from ((item.filename, archive.open(item)) for item in archive.infolist() if not item.is_dir())
        return
    with tarfile.open(path) as tar:
        yield from ((item.name, tar.extractfile(item) if item.isfile() else None) for item in tar if not item.isdir())

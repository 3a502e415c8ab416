"""Output folders, in which pmlbench replaces or deletes only what it wrote and nobody has changed.

A hidden manifest lists the digest and name of each file that was written. It holds no times and no absolute paths, so
the folder can be copied, moved or committed. A damaged line of it vouches for nothing.
"""

import hashlib
import io
import logging
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from pmlbench.errors import InputError
from pmlbench.files import replacing, write_bytes

logger = logging.getLogger(__name__)

MANIFEST_SUFFIX = ".pmlbench"

Listing = set[tuple[str, str]]  # names, each with a digest


class OutputFolder:
    """The files that one `writer`, such as a command, keeps in `folder`. Their names are relative, with slashes.

    A changed file may be replaced too, if one of `backups` is a copy of it.
    """

    def __init__(self, folder: Path, writer: str, *, backups: Iterable[Path] = ()) -> None:
        self._backed_up = set(map(_digest_file, backups))
        self.folder, self._manifest = folder, folder / f".{writer}{MANIFEST_SUFFIX}"

    @property
    def has_manifest(self) -> bool:
        return self._manifest.exists()

    def obstacles(self, files: Mapping[str, bytes | None]) -> list[Path]:
        """Return what writing `files` would destroy. `None` stands for content that is not known yet."""
        listed, found = self._listed() | set(product(files, self._backed_up)), []
        for name, content in files.items():
            path = self.folder / name
            found += [parent for parent in path.parents if os.path.lexists(parent) and not parent.is_dir()]
            if content is not None and path.is_file() and _digest_file(path) == _digest(io.BytesIO(content)):
                continue
            if link := self._link(name):
                found.append(link)
            elif path.exists() and not self._is_own(name, listed):
                found.append(path)
        return found

    def check(self, names: Iterable[str]) -> None:
        """Refuse before the work what would be refused after it."""
        refuse_to_lose(self.obstacles(dict.fromkeys(names)))

    def write(self, files: Mapping[str, bytes], *, keep_earlier: bool = False) -> None:
        """Write all of `files`, or refuse and write none. Delete the writer's other files, unless they were changed."""
        refuse_to_lose(self.obstacles(files))
        listed = self._listed()
        others = {(name, digest) for name, digest in listed if name not in files}
        new = {(name, _digest(io.BytesIO(content))) for name, content in files.items()}
        self._list(listed | new)  # so that after an interruption, both the old and the new files are known
        for name, _ in () if keep_earlier else others:
            if self._is_own(name, listed):
                (self.folder / name).unlink()
        for name, content in files.items():
            if not self._link(name):  # which already has this content
                _update(self.folder / name, content)
        self._list(new | others if keep_earlier else new)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a temporary path for a file that is too large for memory, and then give that file its name."""
        self.check([name])
        listed = self._listed()
        with replacing(self.folder / name) as temporary:
            yield temporary
            new = {(name, _digest_file(temporary))}
            self._list(listed | new)
        self._list(new | {entry for entry in listed if entry[0] != name})

    def _is_own(self, name: str, listed: Listing) -> bool:
        path = self.folder / name
        is_inside = os.path.lexists(path) and path.is_file() and path.resolve().is_relative_to(self.folder.resolve())
        return is_inside and not self._link(name) and (name, _digest_file(path)) in listed

    def _link(self, name: str) -> Path | None:
        """pmlbench makes no symbolic links, so a link and what lies behind it are the user's."""
        steps = (self.folder / step for step in (Path(name), *Path(name).parents[:-1]))
        return next(filter(Path.is_symlink, steps), None)

    def _listed(self) -> Listing:
        text = self._manifest.read_bytes() if self._manifest.exists() else b""
        lines = re.findall(rb"([0-9a-f]{64})  (\S+)", text)
        return {(os.fsdecode(unquote_to_bytes(name)), digest.decode()) for digest, name in lines}

    def _list(self, listed: Listing) -> None:
        lines = [f"{digest}  {quote(os.fsencode(name))}\n" for name, digest in sorted(listed)]
        _update(self._manifest, "".join(lines).encode())


class UnlistedFolder(OutputFolder):
    """One that its writer filled before there were manifests. Any file may have been changed, so none is destroyed."""

    KEPT = "earlier"  # the subfolder that those in the way are moved to

    def obstacles(self, files: Mapping[str, bytes | None]) -> list[Path]:
        movable = self._moves(files)
        return [path for path in super().obstacles(files) if path not in movable]

    def write(self, files: Mapping[str, bytes], *, keep_earlier: bool = False) -> None:
        refuse_to_lose(self.obstacles(files))
        moves = self._moves(files)
        for path in sorted(moves, key=lambda path: path.name == "index.html"):  # last, as it marks such a folder
            moves[path].parent.mkdir(parents=True, exist_ok=True)
            path.rename(moves[path])
        if moves:
            logger.info("The files that an earlier pmlbench wrote are now in %s.", self.folder / self.KEPT)
        super().write(files, keep_earlier=keep_earlier)

    def _moves(self, files: Mapping[str, bytes | None]) -> dict[Path, Path]:
        in_the_way = {path for path in super().obstacles(files) if path.is_file() and not path.is_symlink()}
        moves = {self.folder / name: self.folder / self.KEPT / name for name in files}
        return {path: target for path, target in moves.items() if path in in_the_way and not os.path.lexists(target)}


def refuse_to_lose(obstacles: Iterable[Path]) -> None:
    """Name them all, as a shell takes them, so that one `mv` is enough."""
    if paths := [*dict.fromkeys(map(str, obstacles))]:
        raise InputError(
            "pmlbench replaces only files that it knows to be its own and unchanged; "
            f"give another --out, or move or delete: {shlex.join(paths)}"
        )


def _update(path: Path, content: bytes) -> None:
    if not path.is_file() or path.read_bytes() != content:
        write_bytes(path, content)


def _digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return _digest(file)


def _digest(lines: Iterable[bytes]) -> str:
    """Line ends do not count, since git converts them."""
    digest = hashlib.sha256()
    for line in lines:
        digest.update(line.replace(b"\r\n", b"\n"))
    return digest.hexdigest()

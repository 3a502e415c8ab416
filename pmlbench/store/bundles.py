"""A board's runs as a few compressed files. There is one for each method, so that a new method changes no other file.

A bundle is JSON Lines under xz: a line for each run, then a line with the checksum of those lines.
The checksum shows that a bundle is pmlbench's own and unchanged, so no manifest lists it.
"""

import hashlib
import json
import lzma
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from pmlbench.files import write_bytes
from pmlbench.outputs import refuse_to_lose
from pmlbench.store.record import Entry

SUFFIX = ".jsonl.xz"
# Trials repeat long stretches of each other, so the first seeks long matches. It is within 3% of xz's best, in half
# the time. The second is several times as fast, for about a third more bytes.
_SMALL = {"id": lzma.FILTER_LZMA2, "mf": lzma.MF_HC4, "depth": 8, "nice_len": 273, "pb": 0}
_QUICK = {"id": lzma.FILTER_LZMA2, "preset": 1}
# The runs in memory, by the lines that they were read from. A board that is rendered in place is read twice and then
# written, and this spares parsing its runs again and serialising them.
_READ: WeakValueDictionary[bytes, Entry] = WeakValueDictionary()


def read_bundle(path: Path, load: Callable[[Any], Entry]) -> list[Entry]:
    """Return what `load` makes of each run's content. Raise `ValueError` if the file is damaged or edited."""
    return [_READ.get(line) or _READ.setdefault(line, load(json.loads(line))) for line in _checked_lines(path)]


class Bundles:
    """The bundles that hold exactly some runs, before they are written into `folder`."""

    def __init__(self, folder: Path, entries: Iterable[Entry], *, small: bool = False) -> None:
        self._filters = [_SMALL if small else _QUICK]
        self.folder, self.entries = folder, sorted(entries, key=_order)
        known, by_stem = {id(entry): line for line, entry in _READ.items()}, defaultdict(list)
        for entry in self.entries:
            stem = re.sub("[^a-z0-9]+", "-", entry.spec.variant.method.lower())[:60].strip("-") or "method"
            line = known.get(id(entry)) or json.dumps(content_of(entry), separators=(",", ":")).encode() + b"\n"
            by_stem[stem].append(line)
        self._lines = {folder / f"{stem}{SUFFIX}": lines for stem, lines in by_stem.items()}

    def obstacles(self) -> list[Path]:
        """Return the files that `write` may not replace, and others that would add runs to these."""
        return self._survey()[0]

    def write(self) -> None:
        """No file is deleted. One with the right runs stays, since another xz might give git other bytes to store."""
        obstacles, finished = self._survey()
        refuse_to_lose(obstacles)
        for path, lines in self._lines.items():
            if path not in finished:
                write_bytes(path, lzma.compress(b"".join([*lines, _checksum_line(lines)]), filters=self._filters))

    def _survey(self) -> tuple[list[Path], set[Path]]:
        """Return the obstacles, and the bundles that hold their runs already."""
        found, finished = [], set()
        for path in sorted(self.folder.glob(f"*{SUFFIX}")):
            try:
                lines = _checked_lines(path)
            except (FileNotFoundError, IsADirectoryError, ValueError):
                found.append(path)
                continue
            if path not in self._lines:  # such as a copy under another name
                found += [path] if set(lines).difference(*self._lines.values()) else []
            elif lines == self._lines[path]:
                finished.add(path)
            elif path.is_symlink():
                found.append(path)
        return found, finished


def content_of(entry: Entry) -> dict[str, Any]:
    """A run that was read from a file keeps exactly that file's fields, whatever fields have been added since."""
    return entry.model_dump(mode="json", exclude_unset="format" in entry.model_fields_set)


def _checked_lines(path: Path) -> list[bytes]:
    try:
        *lines, last = lzma.decompress(path.read_bytes()).splitlines(keepends=True)
    except lzma.LZMAError as error:
        raise ValueError("it cannot be decompressed") from error
    if last != _checksum_line(lines):
        raise ValueError("its checksum does not hold")
    return lines


def _order(entry: Entry) -> tuple[str, str, str, int, int, str]:
    """Similar runs compress better side by side."""
    spec = entry.spec
    return spec.variant.name, spec.problem.dataset, spec.problem.noise, spec.seed, spec.trial, spec.id


def _checksum_line(lines: list[bytes]) -> bytes:
    return json.dumps({"checksum": hashlib.sha256(b"".join(lines)).hexdigest()}).encode() + b"\n"

"""A board's runs as a few compressed files. There is one for each method, so that a new method changes no other file.

A bundle is JSON Lines under xz: a line for each run, then a line with the checksum of those lines.
The checksum shows that a bundle is pmlbench's own and unchanged, so no manifest lists it.
"""

import hashlib
import json
import lzma
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pmlbench.files import write_bytes
from pmlbench.outputs import refuse_to_lose
from pmlbench.store.record import Bins, Entry, Record

SUFFIX = ".jsonl.xz"
_DIGITS = 6  # of a fraction; no rendering shows more
_NO_BINS = Bins(pairs=(), positives=(), sums=())


def read_bundle(path: Path) -> list[dict[str, Any]]:
    """Return the content of each run. Raise `ValueError` if the file is damaged or edited."""
    return [*map(json.loads, _checked_lines(path))]


def bundles_in_the_way(folder: Path, entries: Sequence[Entry]) -> list[Path]:
    """Return the files that `write_bundles` may not replace, and others that would add runs to `entries`."""
    bundles, found = _lines(folder, entries), []
    every_line = {line for lines in bundles.values() for line in lines}
    for path in sorted(folder.glob(f"*{SUFFIX}")):
        try:
            lines = _checked_lines(path)
        except (FileNotFoundError, IsADirectoryError, ValueError):
            found.append(path)
            continue
        if path not in bundles:  # such as a copy under another name
            found += [] if every_line.issuperset(lines) else [path]
        elif path.is_symlink() and lines != bundles[path]:
            found.append(path)
    return found


def write_bundles(folder: Path, entries: Sequence[Entry]) -> None:
    """Make the bundles in `folder` hold exactly these runs. No file is deleted."""
    refuse_to_lose(bundles_in_the_way(folder, entries))
    for path, lines in _lines(folder, entries).items():
        # Another version of xz may give other bytes for the same content, which git would store again.
        if not path.exists() or _checked_lines(path) != lines:
            write_bytes(path, lzma.compress(b"".join([*lines, _checksum_line(lines)])))


def content_of(entry: Entry) -> dict[str, Any]:
    """A run that was read from a file keeps exactly that file's fields, whatever fields have been added since."""
    return entry.model_dump(mode="json", exclude_unset="format" in entry.model_fields_set)


def abridged(record: Record) -> Record:
    """Return a record without what no table shows: per-class AP, the last digits and, after seed 0, curves and bins."""
    metrics = {name: round(value, _DIGITS) for name, value in record.measured.metrics.items()}
    measured: dict[str, Any] = {"metrics": metrics, "class_ap": ()}
    others: dict[str, Any] = {}
    if record.spec.seed:
        measured["reliability"] = _NO_BINS
        others["curves"] = {name: values for name, values in record.curves.items() if name == "noise_rate"}
        others["weighting"] = record.weighting and record.weighting.model_copy(update={"bins": _NO_BINS})
    return record.model_copy(update={"measured": record.measured.model_copy(update=measured), **others})


def is_abridged(record: Record) -> bool:
    return not record.measured.class_ap


def _lines(folder: Path, entries: Sequence[Entry]) -> dict[Path, list[bytes]]:
    lines = defaultdict(list)
    for entry in sorted(entries, key=_order):
        stem = re.sub("[^a-z0-9]+", "-", entry.spec.variant.method.lower())[:60].strip("-") or "method"
        lines[folder / f"{stem}{SUFFIX}"].append(json.dumps(content_of(entry), separators=(",", ":")).encode() + b"\n")
    return dict(lines)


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

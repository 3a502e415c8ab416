"""Moving runs between stores, and into an archive."""

import hashlib
import logging
import zipfile
from collections.abc import Sequence
from pathlib import Path

from pmlbench.digests import digest_file
from pmlbench.errors import InputError
from pmlbench.outputs import OutputFolder
from pmlbench.store.abridging import is_abridged
from pmlbench.store.bundles import SUFFIX
from pmlbench.store.folder import FAILURE, HISTORY, LOG, RECORD, SCORES, Store, no_finished_run, to_bytes
from pmlbench.store.joined import ABOUT, joined_boards, read_about_file, remember
from pmlbench.store.record import Entry, Record
from pmlbench.store.verify import noise_conflicts

logger = logging.getLogger(__name__)

_ARCHIVE_FOLDER, _CHECKSUMS = "store", "SHA256SUMS"


def merge(sources: Sequence[Store], target: Store) -> int:
    """Copy to `target` the runs that it has not finished, and return how many. The sources are not changed."""
    contents = [source.read() for source in sources]
    present = target.read().records if target.root.exists() else []
    if conflicts := noise_conflicts([*present, *(record for content in contents for record in content.records)]):
        raise InputError(conflicts[0])
    copied = set()
    for source, content in zip(sources, contents, strict=True):
        for entry in content.ended:
            if source.root.resolve() != target.root.resolve() and _copy(entry, source, target):
                copied.add(entry.spec.id)
        for board in joined_boards(source.path):
            remember(target, board.name, Store(board).read().ended, read_about_file(board))
    return len(copied)


def _copy(entry: Entry, source: Store, target: Store) -> bool:
    run, lock = entry.spec.id, target.claim(entry.spec.id)
    if lock is None:
        logger.warning("%s is running in %s, and is not copied.", entry.spec, target.path)
        return False
    try:
        names, present = (
            [name for name in (SCORES, HISTORY, LOG) if source.file(run, name).exists()],
            target.record(run),
        )
        ending = RECORD if isinstance(entry, Record) else FAILURE
        if present is None:
            target.begin(run)
            names.append(ending)  # last, as when the run was written
        elif isinstance(entry, Record) and entry.has_scores(present.scores_digest):
            names = [name for name in names if not target.file(run, name).exists()]  # a board's runs lack some
            names += [RECORD] if is_abridged(present) and not is_abridged(entry) else []
        else:
            names = []
            if isinstance(entry, Record):
                logger.warning("%s has other scores in %s; those in %s are kept.", entry.spec, source.path, target.path)
        for name in names:
            target.write(run, name, to_bytes(entry) if name == ending else source.file(run, name).read_bytes())
        return bool(names)
    finally:
        lock.release()


def pack(store: Store, archive: Path) -> str:
    """Write a ZIP file of the finished and failed runs with their checksums, and return its own SHA-256.

    The same store gives the same bytes. Logs are left out, as they name the author's folders.
    """
    contents = store.read()
    if not contents.records:
        raise no_finished_run(store.path)
    for record in contents.records:
        if store.file(record.spec.id, SCORES).exists():
            store.scores(record)  # a damaged file would get a checksum that holds
    runs = sorted(entry.spec.id for entry in contents.ended)
    paths = [store.file(run, name) for run in runs for name in (SCORES, HISTORY, FAILURE, RECORD)]
    paths += [path for path in sorted(store.root.glob(f"*{SUFFIX}")) if path not in contents.damaged]
    paths.append(store.path / ABOUT)
    checksums, out = [], OutputFolder(archive.parent, f"{archive.name}.pack")
    with out.writing(archive.name) as temporary, zipfile.ZipFile(temporary, "w") as file:
        for path in filter(Path.exists, paths):
            name, content = f"{_ARCHIVE_FOLDER}/{path.relative_to(store.path).as_posix()}", path.read_bytes()
            _add(file, name, content)
            checksums.append(f"{hashlib.sha256(content).hexdigest()}  {name}\n")
        _add(file, _CHECKSUMS, "".join(checksums).encode())
    return digest_file(archive)


def _add(file: zipfile.ZipFile, name: str, content: bytes) -> None:
    entry = zipfile.ZipInfo(name)  # dated 1980, so that the bytes do not depend on the clock
    entry.external_attr = 0o644 << 16
    file.writestr(entry, content, zipfile.ZIP_DEFLATED)

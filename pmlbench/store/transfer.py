"""Moving runs between stores, and into an archive."""

import hashlib
import zipfile
from collections.abc import Sequence
from pathlib import Path

from pmlbench.digests import digest_file
from pmlbench.errors import InputError
from pmlbench.files import replacing
from pmlbench.store.folder import FAILURE, HISTORY, LOG, RECORD, SCORES, Store
from pmlbench.store.verify import noise_conflicts

_RUN_FILES = (SCORES, HISTORY, LOG, FAILURE, RECORD)  # the record last, as when the run was written
_ARCHIVE_FOLDER, _CHECKSUMS = "store", "SHA256SUMS"


def merge(sources: Sequence[Store], target: Store) -> int:
    """Copy to `target` the runs that it has not finished, and return how many. The sources are not changed."""
    contents = [source.read() for source in sources]
    present = target.read().records if target.root.exists() else []
    if conflicts := noise_conflicts([*present, *(record for content in contents for record in content.records)]):
        raise InputError(conflicts[0])
    done, copied = {record.spec.id for record in present}, set()
    for source, content in zip(sources, contents, strict=True):
        for entry in (*content.records, *content.failures):
            run = entry.spec.id
            if run not in done and source.root.resolve() != target.root.resolve():
                target.begin(run)
                for name in _RUN_FILES:
                    if source.file(run, name).exists():
                        target.write(run, name, source.file(run, name).read_bytes())
                copied.add(run)
        done |= {record.spec.id for record in content.records}
    return len(copied)


def pack(store: Store, archive: Path) -> str:
    """Write a ZIP file of the finished and failed runs with their checksums, and return its own SHA-256.

    The same store gives the same bytes. Logs are left out, as they name the author's folders.
    """
    contents = store.read()
    if not contents.records:
        raise InputError(f"{store.path} holds no finished run; give the folder that `pmlbench run --store` wrote.")
    runs = sorted(entry.spec.id for entry in (*contents.records, *contents.failures))
    paths = [store.file(run, name) for run in runs for name in _RUN_FILES if name != LOG]
    checksums = []
    with replacing(archive) as temporary, zipfile.ZipFile(temporary, "w") as file:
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

"""A store: a folder of plain files, with a sub-folder for each run. A board keeps its runs in bundles instead."""

import gc
import json
import logging
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from filelock import BaseFileLock, FileLock, Timeout

from pmlbench.digests import digest_json
from pmlbench.errors import InputError
from pmlbench.files import write_bytes
from pmlbench.protocol.identity import ID_LENGTH, Spec
from pmlbench.store import bundles, upgrade
from pmlbench.store.record import FORMAT, Entry, Failure, Record
from pmlbench.store.scores import Scores

logger = logging.getLogger(__name__)

RECORD, FAILURE, PLAN, STALE = "record.json", "failure.json", "plan.json", "stale.json"
SCORES, HISTORY, LOG, CHECKPOINT = "scores.npz", "history.json", "log.txt", "checkpoint.safetensors"
WARM_UPS = "warm-ups"
BOARD_RECORDS = "records"  # where a board keeps its runs

Kind = TypeVar("Kind", bound=Entry)


class NewerFormatError(InputError):
    """A file that only a later pmlbench can read. It is never taken for a damaged one, or overwritten."""


def no_finished_run(path: Path) -> InputError:
    return InputError(f"{path} holds no finished run; give the folder that `pmlbench run --store` wrote.")


@dataclass
class Contents:
    records: list[Record] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    planned: list[Entry] = field(default_factory=list)  # neither finished nor failed
    damaged: list[Path] = field(default_factory=list)

    @property
    def ended(self) -> list[Entry]:
        return [*self.records, *self.failures]


@contextmanager
def collector_paused() -> Iterator[None]:
    """Records form no cycles, and searching the growing heap for some makes reading slower than linear."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def writing(store: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"the store {store} cannot be written ({error.strerror}); make room or allow writing there, or "
            "give another --store, then run the same command again."
        ) from error


class Store:
    """Reads and writes runs. Every file appears whole or not at all, and a run's record appears last.

    A run's own folder outranks a bundle. Boards of format 1 have such folders alone.
    """

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser()
        self.root = self.path / BOARD_RECORDS if (self.path / BOARD_RECORDS).is_dir() else self.path
        self._damaged: set[Path] = set()

    def file(self, run: str, name: str) -> Path:
        return self.root / run / name

    def runs(self) -> list[str]:
        if not self.root.is_dir():
            raise InputError(f"there is no store at {self.path}; give the folder that `pmlbench run --store` wrote.")
        folders = {path.name for path in self.root.iterdir() if re.fullmatch(f"[0-9a-f]{{{ID_LENGTH}}}", path.name)}
        return sorted(folders | self._bundled.keys())

    @property
    def is_board(self) -> bool:
        return self.root != self.path

    def damaged_bundles(self) -> list[Path]:
        self.runs()
        return sorted(path for path in self._damaged if path.name.endswith(bundles.SUFFIX))

    def bundle(self, entries: Iterable[Entry]) -> None:
        """Make this a board whose bundles hold exactly these runs, and remove their records from the runs' folders."""
        self.keep_bundles(bundles.Bundles(self.path / BOARD_RECORDS, entries))

    def keep_bundles(self, made: bundles.Bundles) -> None:
        self.root = made.folder
        with self.writing():
            made.write()
            for run in {entry.spec.id for entry in made.entries} & {path.name for path in self.root.iterdir()}:
                for name in (RECORD, FAILURE):
                    self.file(run, name).unlink(missing_ok=True)
                with suppress(OSError):  # it may hold a score file
                    (self.root / run).rmdir()
        self.__dict__.pop("_bundled", None)

    @collector_paused()
    def read(self) -> Contents:
        """Return every run. A damaged one is reported, and does not stop the others."""
        contents = Contents()
        for run in self.runs():
            if record := self.record(run):
                contents.records.append(record)
            elif failure := self.failure(run):
                contents.failures.append(failure)
            elif entry := self._read(run, PLAN, Entry):
                contents.planned.append(entry)
        contents.damaged = sorted(self._damaged)
        return contents

    def record(self, run: str) -> Record | None:
        return self._read(run, RECORD, Record) or self._from_bundle(run, Record)

    def failure(self, run: str) -> Failure | None:
        return self._read(run, FAILURE, Failure) or self._from_bundle(run, Failure)

    def scores(self, record: Record) -> Scores:
        path = self.file(record.spec.id, SCORES)
        with suppress(OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
            if record.has_scores((scores := Scores.load(path)).digest):
                return scores
        raise InputError(f"{path} is damaged, or is another run's; delete that run's folder, and run it again.")

    def history(self, run: str) -> dict[str, Any]:
        path = self.file(run, HISTORY)
        try:
            return dict(json.loads(path.read_bytes()))
        except (OSError, ValueError) as error:
            raise InputError(f"{path} cannot be read; delete that run's folder, and run it again.") from error

    def plan(self, spec: Spec) -> None:
        if not self.file(spec.id, PLAN).exists():
            self.write(spec.id, PLAN, to_bytes(Entry(spec=spec)))

    def stale(self, run: str) -> Record | None:
        return self._read(run, STALE, Record)

    def begin(self, run: str) -> None:
        """Clear an earlier attempt's failure. A stale record is set aside until there is a new result."""
        with self.writing():
            if self._read(run, RECORD, Record):
                self.file(run, RECORD).replace(self.file(run, STALE))
            elif bundled := self._from_bundle(run, Record):
                self.write(run, STALE, to_bytes(bundled))
            for path in (self.file(run, RECORD), self.file(run, FAILURE), *(self.root / run).glob(".*.partial")):
                path.unlink(missing_ok=True)

    def finish(self, record: Record, scores: Scores, history: dict[str, Any]) -> None:
        run = record.spec.id
        self.file(run, STALE).unlink(missing_ok=True)  # its scores are about to go
        self.write(run, SCORES, scores.to_bytes())
        self.write(run, HISTORY, json.dumps(history, default=str).encode())
        self.keep(record)

    def recalibrate(self, record: Record) -> None:
        """Give a run today's calibration, from its stored scores."""
        scores = self.scores(record).calibrated(oracle=record.card.oracle)
        self.write(record.spec.id, SCORES, scores.to_bytes())
        changes = {"format": FORMAT, "measured": scores.measure(), "scores_digest": scores.digest}
        self.keep(record.model_copy(update=changes))

    def budgets_of_verdicts(self, runs: Iterable[str]) -> set[int]:
        """Return those of some finished runs. A search of the text is twenty times as fast as reading the records."""
        found = {entry.spec.protocol.verdicts for entry in self._bundled.values()}
        for run in runs:
            with suppress(OSError):
                found |= {*map(int, re.findall(rb'"verdicts": (\d+)', self.file(run, RECORD).read_bytes()))}
        return found

    def keep(self, record: Record) -> None:
        self.write(record.spec.id, RECORD, to_bytes(record))
        for name in (CHECKPOINT, FAILURE, PLAN, STALE):
            self.file(record.spec.id, name).unlink(missing_ok=True)

    def fail(self, spec: Spec, cause: str, *, declined: bool = False) -> None:
        self.write(spec.id, FAILURE, to_bytes(Failure(spec=spec, cause=cause, declined=declined)))

    def claim(self, run: str) -> BaseFileLock | None:
        """Return the run's lock, held, or None if another process holds it. Its holder's death frees it."""
        lock = FileLock(self.file(run, "lock"))
        with self.writing():
            try:
                lock.acquire(blocking=False)
            except Timeout:
                return None
        return lock

    def is_running(self, run: str) -> bool:
        if not self.file(run, "lock").exists():
            return False
        try:
            lock = self.claim(run)
        except InputError:  # a store that we may only read
            return False
        if lock:
            lock.release()
        return lock is None

    def write(self, run: str, name: str, content: bytes) -> None:
        with self.writing():
            write_bytes(self.file(run, name), content)

    def writing(self) -> AbstractContextManager[None]:
        return writing(self.path)

    def warm_up_file(self, key: str) -> Path:
        """Return the checkpoint of a first phase that several runs share."""
        return self.file(WARM_UPS, f"{key}.safetensors")

    @cached_property
    def _bundled(self) -> dict[str, Entry]:
        entries: list[Entry] = []
        for path in sorted(self.root.glob(f"*{bundles.SUFFIX}")) if self.is_board else []:
            try:
                entries += bundles.read_bundle(path, partial(_load_bundled, path))
            except NewerFormatError:
                raise
            except ValueError:
                self._damaged.add(path)
                logger.warning("%s is damaged or edited, and its runs are left out; restore it from a copy.", path)
        return {entry.spec.id: entry for entry in entries}

    def _from_bundle(self, run: str, kind: type[Kind]) -> Kind | None:
        entry = self._bundled.get(run)
        return entry if isinstance(entry, kind) and not self.file(run, STALE).exists() else None

    def _read(self, run: str, name: str, kind: type[Kind]) -> Kind | None:
        path = self.file(run, name)
        try:
            return _parse(path, kind)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except NewerFormatError:
            raise
        except ValueError:
            if path not in self._damaged:
                self._damaged.add(path)
                logger.warning("%s is damaged or edited, and is left out; `pmlbench run` will do that run again.", path)
            return None


def _checked_format(content: Any, path: Path) -> dict[str, Any]:
    found = content.get("format") if isinstance(content, dict) else None
    if isinstance(found, int) and found > FORMAT:
        raise NewerFormatError(f"{path} has format {found}, but this pmlbench reads up to {FORMAT}; upgrade pmlbench.")
    if found is None:
        raise ValueError("it names no format")
    return content


def _load_bundled(path: Path, content: Any) -> Entry:
    return upgrade.load(Failure if "cause" in _checked_format(content, path) else Record, content)


def _parse(path: Path, kind: type[Kind]) -> Kind:
    content = _checked_format(json.loads(path.read_bytes()), path)
    if content.pop("checksum", None) != digest_json(content):
        raise ValueError("its checksum does not hold")
    return upgrade.load(kind, content)


def to_bytes(entry: Entry) -> bytes:
    """Return JSON with a line a field, and a checksum that reveals damage or an edit, though not a forgery."""
    content = bundles.content_of(entry)
    content["checksum"] = digest_json(content)
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items()]
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()

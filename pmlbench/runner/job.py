"""What a worker is sent: names, values and paths, never classes."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from pmlbench.problem.ref import DataRef
from pmlbench.protocol.identity import Spec
from pmlbench.store.folder import RECORD, Store
from pmlbench.store.record import Origin, Record

CAN_FORK = sys.platform == "linux"  # on macOS, a process that has loaded torch cannot


class Execution(BaseModel, frozen=True):
    """How runs are carried out. None of it is part of a run's identity."""

    store: Path
    plugins: tuple[Path, ...] = ()
    timeout: float | None = None
    precision: str = "auto"
    compile: bool = False
    deterministic: bool = False
    tensorboard: bool = False
    debug: bool = False


class Job(BaseModel, frozen=True):
    spec: Spec
    data: DataRef
    size: tuple[int, int]  # the data's rows, and the features of a table or the most that texts have
    given: dict[str, Any]  # the hyper-parameters that the method is created with
    origin: Origin
    arguments: tuple[str, ...]
    source_digest: str
    built_in: bool
    names_a_source: bool = False  # whether the data set was a registered one where the job was planned
    replaces: int | None = None  # under --force: the modification time of the record that does not count
    warm_up: str | None = None  # the key of a first phase that other jobs have too


class Queue(NamedTuple):
    """Jobs, and the devices on any of which each may run."""

    jobs: list[Job]
    devices: list[str]


@dataclass
class Outcome:
    records: list[Record] = field(default_factory=list)  # those done earlier too
    failures: list[Job] = field(default_factory=list)
    skipped: int = 0


def written_at(store: Store, run: str) -> int | None:
    path = store.file(run, RECORD)
    return path.stat().st_mtime_ns if path.exists() else None


def is_done(job: Job, store: Store, keep_stale: bool) -> bool:
    record = store.record(job.spec.id)
    if job.replaces is not None and job.replaces == written_at(store, job.spec.id):
        return False
    return record is not None and (keep_stale or not is_stale(job, record))


def is_stale(job: Job, record: Record) -> bool:
    """A built-in method declares its version. Any edit of a plugin may have changed its results."""
    return not job.built_in and record.source_digest != job.source_digest


def predates_warm_start(job: Job, record: Record) -> bool:
    """Before format 3, a plugin's `setup` may have copied the model before its warm start."""
    return record.format < 3 and bool(record.spec.parameters.get("warm_start")) and not job.built_in

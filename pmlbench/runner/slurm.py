"""Running jobs as Slurm arrays. The store and `squeue` say how they stand, since accounting may be off."""

import getpass
import logging
import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, UncompletedJobError

from pmlbench.errors import InputError
from pmlbench.runner.job import Execution, Job, is_done
from pmlbench.runner.pool import run_jobs
from pmlbench.runner.suite import Suite
from pmlbench.store.folder import FAILURE, Store
from pmlbench.text import counted

logger = logging.getLogger(__name__)

SUBMITTED = "submitted.txt"  # in a run's folder: the id of its Slurm job
_POLL_SECONDS = {"slurm": 10, "local": 0.5}
_LONGEST_NOTICE = 120  # seconds before the time limit at which a job requeues itself


@dataclass(frozen=True)
class Task:
    """What a node runs. It holds only text, and goes on from the run's last epoch whenever it is started again."""

    job: str
    execution: str
    device: str
    keep_stale: bool

    def __call__(self) -> None:
        job, execution = Job.model_validate_json(self.job), Execution.model_validate_json(self.execution)
        store = Store(execution.store)
        try:
            list(run_jobs([job], execution, [self.device], 1, lambda one: is_done(one, store, self.keep_stale)))
        except UncompletedJobError:
            store.fail(job.spec, "it ran out of time, and out of requeues; raise minutes or requeues in [resources].")

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        return submitit.helpers.DelayedSubmission(self)


def run_on_slurm(jobs: Sequence[Job], execution: Execution, suite: Suite) -> Iterator[Job]:
    """Submit the jobs that are not already queued, and yield each as it ends. Stopping this leaves them running."""
    store, kind = Store(execution.store), suite.resources.executor
    # Outside the store, as submitit's files are pickles.
    folder = execution.store.with_name(f"{execution.store.name}-slurm")
    queued = _queued() if kind == "slurm" else set()
    if queued is None:
        raise InputError("squeue does not answer, so runs could be submitted twice; try again when it does.")
    waiting = {name: job for job in jobs if (name := _submitted_as(job, store)) in queued}
    fresh = [job for job in jobs if _submitted_as(job, store) not in waiting]
    handles = {}
    for job, handle in _submit(fresh, execution, suite, folder):
        store.write(job.spec.id, SUBMITTED, handle.job_id.encode())
        waiting[handle.job_id], handles[handle.job_id] = job, handle
    logger.info(
        "Submitted %s; %d were queued already. Ctrl-C stops the waiting, not the runs.",
        counted(len(fresh), "run"),
        len(jobs) - len(fresh),
    )
    while waiting:
        time.sleep(_POLL_SECONDS[kind])
        queued = _queued() if kind == "slurm" else {name for name in waiting if not handles[name].done()}
        for name in [name for name in waiting if queued is not None and name not in queued]:
            job = waiting.pop(name)
            if not is_done(job, store, suite.keep_stale) and not store.failure(job.spec.id):
                store.fail(job.spec, f"job {name} left the queue with no result; its output is in {folder.name}.")
            store.file(job.spec.id, SUBMITTED).unlink(missing_ok=True)
            yield job


def _submit(jobs: list[Job], execution: Execution, suite: Suite, folder: Path) -> Iterator[tuple[Job, Any]]:
    if not jobs:
        return
    resources, store = suite.resources, Store(execution.store)
    options: dict[str, Any] = {"slurm_max_num_timeout": resources.requeues}
    executor = submitit.AutoExecutor(folder, cluster=resources.executor, **options)
    wanted = {"mem_gb": resources.memory_gb, "gpus_per_node": resources.gpus}
    executor.update_parameters(
        name="pmlbench",
        timeout_min=resources.minutes,
        cpus_per_task=resources.cpus,
        slurm_partition=suite.slurm,
        slurm_array_parallelism=resources.parallel,
        slurm_signal_delay_s=min(_LONGEST_NOTICE, 60 * resources.minutes // 6),  # a longer one fires at once
        slurm_additional_parameters=resources.sbatch,
        **{key: value for key, value in wanted.items() if value},
    )
    size = _longest_array() if resources.executor == "slurm" else len(jobs)
    for start in range(0, len(jobs), size):
        part = jobs[start : start + size]
        for job in part:
            store.file(job.spec.id, FAILURE).unlink(missing_ok=True)
        tasks = [
            Task(job.model_dump_json(), execution.model_dump_json(), suite.device[0], suite.keep_stale) for job in part
        ]
        try:
            yield from zip(part, executor.submit_array(tasks), strict=True)
        except FailedJobError as error:
            reason = " ".join(str(error).split())
            raise InputError(f"Slurm refused the runs ({reason}); check --slurm and [resources].") from error


def _submitted_as(job: Job, store: Store) -> str:
    path = store.file(job.spec.id, SUBMITTED)
    return path.read_text() if path.exists() else ""


def _queued() -> set[str] | None:
    """Return the ids of this user's jobs, or None while the controller does not answer."""
    answer = _ask("squeue", "--noheader", "--array", "--all", "--format=%i", f"--user={getpass.getuser()}")
    return None if answer is None else set(answer.split())


def _longest_array() -> int:
    match = re.search(r"MaxArraySize\s*=\s*(\d+)", _ask("scontrol", "show", "config") or "")
    return max(int(match[1]) - 1, 1) if match else 1000


def _ask(*command: str) -> str | None:
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    return answer.stdout if answer.returncode == 0 else None

"""Running jobs as Slurm arrays. The store and `squeue` say how they stand, since accounting may be off."""

import getpass
import logging
import re
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, UncompletedJobError

from pmlbench.blocks.devices import choose_device
from pmlbench.errors import InputError
from pmlbench.problem.loader import Loader
from pmlbench.runner import plugins
from pmlbench.runner.caches import build_caches, one_for_each_cache
from pmlbench.runner.job import Execution, Job, is_done
from pmlbench.runner.plan import has_gpu
from pmlbench.runner.suite import Suite
from pmlbench.runner.workers.placement import by_device
from pmlbench.runner.workers.pool import run_jobs
from pmlbench.store.folder import FAILURE, Store
from pmlbench.text import counted

logger = logging.getLogger(__name__)

SUBMITTED = "submitted.txt"  # in a run's folder: the id of its Slurm job
_POLL_SECONDS = {"slurm": 10, "local": 0.5}
_LONGEST_NOTICE = 120  # seconds before the time limit at which a job requeues itself


@dataclass(frozen=True)
class Task:
    """What a node runs. It holds only text, and goes on from the run's checkpoint whenever it is started again."""

    job: str
    execution: str
    device: str
    keep_stale: bool

    def __call__(self) -> None:
        job, execution = Job.model_validate_json(self.job), Execution.model_validate_json(self.execution)
        store = Store(execution.store)
        try:
            plugins.load(execution.plugins)  # one may register the data set
            queues = by_device([job], [self.device])
            list(run_jobs(queues, execution, 1, lambda one: is_done(one, store, self.keep_stale)))
        except UncompletedJobError:
            store.fail(job.spec, "it ran out of time, and out of requeues; raise minutes or requeues in [resources].")

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        return submitit.helpers.DelayedSubmission(self)


@dataclass(frozen=True)
class CacheTask:
    """Builds one data set's caches on a node, since that can take hours. Started again, it goes on where it was."""

    jobs: tuple[str, ...]
    execution: str
    device: str

    def __call__(self) -> None:
        plugins.load(Execution.model_validate_json(self.execution).plugins)
        build_caches([Job.model_validate_json(job) for job in self.jobs], choose_device(self.device), Loader())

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
    store, on_cluster = Store(execution.store), suite.resources.executor == "slurm"
    by_data = defaultdict(list)
    for job in jobs:
        by_data[job.data.model_dump_json() if on_cluster and one_for_each_cache([job]) else ""].append(job)
    size = _longest_array() if on_cluster and jobs else len(jobs)
    gpu = has_gpu(suite)
    queues = by_device(jobs, suite.device[:1], ["cuda"]) if gpu else []
    on_cpu = {job.spec.id for queue in queues if queue.devices == ["cpu"] for job in queue.jobs}
    for needs_cache, group in by_data.items():
        after = None
        if needs_cache:
            _warn_of_memory(group[0], suite)
            needs = tuple(job.model_dump_json() for job in one_for_each_cache(group))
            with _refusals():
                builder = _executor(suite, folder, gpu=gpu).submit(
                    CacheTask(needs, execution.model_dump_json(), suite.device[0])
                )
            logger.info("Job %s builds the caches of %s first.", builder.job_id, group[0].spec.problem.dataset)
            # "any": if it fails, each run meets the same error and records it, and none waits for ever.
            after = f"afterany:{builder.job_id}"
        for moved, device in ((False, suite.device[0]), (True, "cpu")):
            alike = [job for job in group if (job.spec.id in on_cpu) == moved]
            for part in (alike[start : start + size] for start in range(0, len(alike), size)):
                for job in part:
                    store.file(job.spec.id, FAILURE).unlink(missing_ok=True)
                tasks = [
                    Task(job.model_dump_json(), execution.model_dump_json(), device, suite.keep_stale) for job in part
                ]
                with _refusals(moved=moved):
                    handles = _executor(suite, folder, gpu=gpu and not moved, after=after).submit_array(tasks)
                yield from zip(part, handles, strict=True)


@contextmanager
def _refusals(*, moved: bool = False) -> Iterator[None]:
    try:
        yield
    except FailedJobError as error:
        reason = " ".join(str(error).split())
        if moved:
            raise InputError(
                f"Slurm refused the runs that need no GPU ({reason}); "
                "give --slurm a partition that takes such jobs too, as in --slurm gpu,cpu."
            ) from error
        raise InputError(f"Slurm refused the runs ({reason}); check --slurm and [resources].") from error


def _without_gpus(sbatch: dict[str, Any]) -> dict[str, Any]:
    """Drop what reserves a GPU, and the options that Slurm refuses without one, such as mem-per-gpu."""
    kept = {}
    for key, value in sbatch.items():
        name = key.replace("_", "-")
        if name in ("gres", "tres-per-task"):
            if others := [item for item in str(value).split(",") if not re.match(r"(gres[/:])?gpu", item)]:
                kept[key] = ",".join(others)
        elif "gpu" not in name and name not in ("gres-flags", "tres-bind"):
            kept[key] = value
    return kept


def _executor(suite: Suite, folder: Path, *, gpu: bool, after: str | None = None) -> submitit.AutoExecutor:
    resources = suite.resources
    options: dict[str, Any] = {"slurm_max_num_timeout": resources.requeues}
    executor = submitit.AutoExecutor(folder, cluster=resources.executor, **options)
    wanted = {"mem_gb": resources.memory_gb, "gpus_per_node": resources.gpus if gpu else 0}
    # submitit writes true as a bare flag, but false as "--flag=False".
    sbatch = {key: value for key, value in resources.sbatch.items() if value is not False}
    sbatch = sbatch if gpu else _without_gpus(sbatch)
    executor.update_parameters(
        name="pmlbench",
        timeout_min=resources.minutes,
        cpus_per_task=resources.cpus,
        slurm_partition=suite.slurm,
        slurm_array_parallelism=resources.parallel,
        slurm_signal_delay_s=min(_LONGEST_NOTICE, 60 * resources.minutes // 6),  # a longer one fires at once
        slurm_additional_parameters=sbatch | ({"dependency": after} if after else {}),
        **{key: value for key, value in wanted.items() if value},
    )
    return executor


def _warn_of_memory(job: Job, suite: Suite) -> None:
    """Slurm counts the pages of a memory-mapped cache against a job's memory."""
    protocol, memory = job.spec.protocol, suite.resources.memory_gb
    if memory and protocol.track == "finetune":
        size = job.size[0] * 3 * (protocol.image_size or 0) ** 2 / 2**30
        if size > memory:
            logger.warning(
                "The decoded images of %s take %.3g GB, but a run may use %g GB, so every epoch will read them from "
                "disk again; raise memory_gb in [resources].",
                job.spec.problem.dataset,
                size,
                memory,
            )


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

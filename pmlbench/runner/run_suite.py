"""Running a suite: plan it, skip what is done, build the caches, and carry out the rest."""

import logging
import shutil
from collections import Counter
from collections.abc import Generator
from contextlib import closing, nullcontext
from importlib.util import find_spec
from pathlib import Path

from pmlbench import progress
from pmlbench.errors import InputError
from pmlbench.problem.loader import Loader
from pmlbench.runner import plugins
from pmlbench.runner.budgets import SharedFits, warn_of_unspent_budgets
from pmlbench.runner.caches import build_caches
from pmlbench.runner.devices import local_device
from pmlbench.runner.job import Execution, Job, Outcome, is_done
from pmlbench.runner.joining import Board
from pmlbench.runner.plan import plan
from pmlbench.runner.pretraining import with_pretrained_files
from pmlbench.runner.staleness import pending_jobs
from pmlbench.runner.suite import Suite
from pmlbench.runner.workers.placement import by_device
from pmlbench.runner.workers.pool import run_jobs
from pmlbench.store.folder import LOG, Store
from pmlbench.text import counted

logger = logging.getLogger(__name__)


def begin(suite: Suite) -> None:
    """Load the suite's plugins, and check that the packages which it needs are there."""
    plugins.load(suite.plugin)
    if suite.tensorboard and not find_spec("tensorboard"):
        raise InputError("--tensorboard needs that package; install it with `pip install tensorboard`.")


def run_suite(suite: Suite) -> Outcome:
    begin(suite)
    if suite.debug and (suite.slurm or suite.timeout):
        raise InputError("--debug runs everything in this process; leave out --slurm and --timeout.")
    with progress.shown_by(None) if suite.debug else nullcontext():  # a progress bar would draw over the debugger
        return _run(with_pretrained_files(suite, _run))


def _run(suite: Suite) -> Outcome:
    if suite.slurm and suite.resources.executor == "slurm" and not shutil.which("sbatch"):
        raise InputError("--slurm needs sbatch, which is not on the PATH; run this on a cluster's login node.")
    loader, store = Loader(), Store(suite.store)
    if suite.join:
        jobs = (board := Board(suite, suite.join)).plan(loader)
        board.remember(store)
    else:
        jobs = plan(suite, loader)
    pending = pending_jobs(jobs, store, loader, keep_stale=suite.keep_stale, force=suite.force)
    logger.info("%s: %d done, %d to do.", counted(len(jobs), "run"), len(jobs) - len(pending), len(pending))
    for job in pending:
        store.plan(job.spec)
    fits = SharedFits(jobs, pending, store, keep_stale=suite.keep_stale, force=suite.force)
    if not suite.slurm or suite.resources.executor == "local":  # on a cluster, a job builds them
        build_caches(fits.to_train, local_device(suite), loader)
    del loader  # the workers load their own data
    waiting = Counter(job.warm_up for job in pending)
    with progress.task("Runs", len(pending)) as advance, closing(_carry_out(suite, fits.to_train, store)) as trained:
        for number, job in enumerate(fits.complete(trained), 1):
            advance(1)
            if _announce(job, store, f"[{number}/{len(pending)}]"):
                waiting[job.warm_up] -= 1
            if job.warm_up and not waiting[job.warm_up]:
                store.warm_up_file(job.warm_up).unlink(missing_ok=True)
    # Under the names of this suite, since a data set may have had another when its runs were made.
    records = [record.model_copy(update={"spec": job.spec}) for job in jobs if (record := store.record(job.spec.id))]
    failed = [job for job in pending if not is_done(job, store, suite.keep_stale) and not _declined(job, store)]
    warn_of_unspent_budgets(records)
    return Outcome(records=records, failures=failed, skipped=len(jobs) - len(pending))


def _carry_out(suite: Suite, jobs: list[Job], store: Store) -> Generator[Job, None, None]:
    execution = Execution(
        store=store.path.absolute(),
        plugins=tuple(Path(plugin).expanduser().absolute() for plugin in suite.plugin),
        **suite.model_dump(include={"timeout", "precision", "compile", "deterministic", "tensorboard", "debug"}),
    )
    if suite.slurm:
        from pmlbench.runner.cluster.slurm import run_on_slurm  # submitit is slow to import

        yield from run_on_slurm(jobs, execution, suite)
        return
    queues = by_device(jobs, suite.device)
    yield from run_jobs(queues, execution, suite.jobs, lambda job: is_done(job, store, suite.keep_stale))


def _declined(job: Job, store: Store) -> str | None:
    failure = store.failure(job.spec.id)
    return failure.cause if failure and failure.declined else None


def _announce(job: Job, store: Store, count: str) -> bool:
    """Log how a job ended, and return whether it succeeded."""
    record = store.record(job.spec.id)
    if declined := _declined(job, store):
        logger.warning("%s %s declined: %s", count, job.spec, declined)
        return False
    if record is None:
        failure, log = store.failure(job.spec.id), store.file(job.spec.id, LOG)
        logger.error("%s %s failed: %s (see %s)", count, job.spec, failure.cause if failure else "", log)
        return False
    shown = {"mAP": "map"} | ({"calibrated ECE": "calibrated_ece"} if job.spec.protocol.verdicts else {"ECE": "ece"})
    scores = ", ".join(f"{name} {100 * record.metrics[key]:.1f}" for name, key in shown.items())
    logger.info("%s %s: %s in %.1f s", count, job.spec, scores, record.cost.seconds or 0)
    if record.warnings:
        more = len(record.warnings) - 1
        logger.warning("%s%s", record.warnings[0], f" Its log has {more} more." if more else "")
    return True

"""Which runs of a suite are still to do: the unfinished ones, and those whose plugin has been edited since."""

import logging
from collections.abc import Sequence
from functools import cache

from pmlbench.digests import digest_binary, digest_json
from pmlbench.errors import InputError
from pmlbench.problem.loader import Loader
from pmlbench.problem.prepare import prepare
from pmlbench.protocol.identity import Spec
from pmlbench.protocol.noise import parse_noise
from pmlbench.runner.job import Job, is_stale, predates_warm_start, written_at
from pmlbench.runner.source_code import is_built_in
from pmlbench.store.folder import CHECKPOINT, SCORES, Store
from pmlbench.store.record import Record
from pmlbench.text import counted

logger = logging.getLogger(__name__)


class Draws:
    """Tells whether a record met the candidates that its noise protocol draws now. Only a plugin's can change."""

    def __init__(self, jobs: Sequence[Job], loader: Loader) -> None:
        self._loader = loader
        self._jobs = {
            _problem(job.spec): job for job in jobs if not is_built_in(type(parse_noise(job.spec.problem.noise)))
        }
        self._digest = cache(self._draw)

    def changed(self, record: Record) -> bool:
        problem = _problem(record.spec)
        return problem in self._jobs and self._digest(problem, record.spec.seed) != record.measured.candidates_digest

    def set_aside(self, store: Store) -> None:
        """Take every such record out of the tables, those of other methods and seeds too."""
        outdated = [*filter(self.changed, store.read().records)] if self._jobs and store.root.is_dir() else []
        for record in outdated:
            store.begin(record.spec.id)
        if outdated:
            noises = ", ".join(sorted({record.spec.problem.noise for record in outdated}))
            message = (
                "The noise %s now draws other candidates, so %s in the store became stale, and must be done again."
            )
            logger.warning(message, noises, counted(len(outdated), "run"))

    def _draw(self, problem: str, seed: int) -> str:
        job = self._jobs[problem]
        return digest_binary(prepare(self._loader, job.data, job.spec.problem, job.spec.protocol, seed)[0].candidates)


def pending_jobs(jobs: Sequence[Job], store: Store, loader: Loader, *, keep_stale: bool, force: bool) -> list[Job]:
    """Return the jobs that must be carried out. A record whose plugin's edit has been undone counts again."""
    draws = Draws(jobs, loader)
    draws.set_aside(store)
    if not keep_stale:
        _set_aside_other_trials(jobs, store)
    if force:
        return [_afresh(job, store) for job in jobs]
    pending, stale = [], []
    for job in jobs:
        finished = store.record(job.spec.id)
        if finished and _is_outdated(job, finished, store):
            pending.append(_afresh(job, store))
            continue
        if finished and not is_stale(job, finished):
            continue
        earlier = finished or store.stale(job.spec.id)
        if earlier is None or draws.changed(earlier):
            pending.append(job)
        elif not is_stale(job, earlier):
            store.keep(earlier)
        else:
            stale.append(job)
            if keep_stale:
                store.keep(earlier.model_copy(update={"kept_for_source": job.source_digest}))
            else:
                pending.append(job)
    if stale:
        names = ", ".join(sorted({job.spec.variant.method for job in stale}))
        fate = "kept, as asked" if keep_stale else "done again; --keep-stale would keep them"
        logger.info("The source of %s has changed, so %s will be %s.", names, counted(len(stale), "run"), fate)
    return pending


def _is_outdated(job: Job, record: Record, store: Store) -> bool:
    """Bring a run of an earlier format up to date, or return that only training it again can."""
    if predates_warm_start(job, record):
        return True
    if record.has_outdated_calibration and store.file(record.spec.id, SCORES).exists():
        try:
            store.recalibrate(record)
        except InputError:  # an interruption came between its two files
            return True
    return False


def _set_aside_other_trials(jobs: Sequence[Job], store: Store) -> None:
    """A cell must not mix two versions of a plugin, though the command may leave some of its seeds or trials out."""
    cells, named = {job.spec.cell: job for job in jobs if not job.built_in}, {job.spec.id for job in jobs}
    for record in store.read().records if cells and store.root.is_dir() else []:
        job = cells.get(record.spec.cell)
        if (
            job
            and record.spec.id not in named
            and is_stale(job, record)
            and record.kept_for_source != job.source_digest
        ):
            logger.warning(
                "%s is from an earlier version of its plugin, and is left out until it is done again.", record.spec
            )
            store.begin(record.spec.id)


def _afresh(job: Job, store: Store) -> Job:
    """Return the job as --force has it. Its record stays until its turn comes, in case of an interruption."""
    store.file(job.spec.id, CHECKPOINT).unlink(missing_ok=True)
    if job.warm_up:
        store.warm_up_file(job.warm_up).unlink(missing_ok=True)
    return job.model_copy(update={"replaces": written_at(store, job.spec.id)})


def _problem(spec: Spec) -> str:
    return digest_json(spec.problem.identity())

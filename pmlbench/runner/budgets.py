"""One fit for every budget of verdicts. Unless a method asks for them, they change only its calibration."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from pmlbench.errors import InputError
from pmlbench.method import asks_for_verdicts
from pmlbench.registry import methods
from pmlbench.runner.job import Job, is_done, is_stale, predates_warm_start
from pmlbench.store.folder import HISTORY, LOG, Store
from pmlbench.store.record import Record

logger = logging.getLogger(__name__)

_SPENT_SHARE = 0.9  # of a budget; whole rows may leave a little of it over


def by_fit(jobs: Iterable[Job]) -> list[list[Job]]:
    """Group the jobs that need the same fit."""
    groups = defaultdict(list)
    for job in jobs:
        is_shared = job.spec.protocol.verdicts and _shares_its_fit(job)
        groups[(job.spec.with_verdicts(0) if is_shared else job.spec).id].append(job)
    return list(groups.values())


def _shares_its_fit(job: Job) -> bool:
    return not asks_for_verdicts(methods.get(job.spec.variant.method))


class SharedFits:
    """Chooses the pending jobs that must be trained, and makes the others' runs from stored scores."""

    def __init__(
        self, jobs: Sequence[Job], pending: Sequence[Job], store: Store, *, keep_stale: bool, force: bool
    ) -> None:
        self._store, self._keep_stale = store, keep_stale
        self._pending = {job.spec.id for job in pending}
        self._budgets: set[int] = set()  # under which the store may hold a fit
        if pending and not force and store.root.is_dir():
            unnamed = set(store.runs()) - {job.spec.id for job in jobs}
            self._budgets = {0, *(job.spec.protocol.verdicts for job in jobs), *store.budgets_of_verdicts(unnamed)}
        self.to_train: list[Job] = []
        self._followers: dict[str, list[Job]] = {}
        self._stored: list[tuple[Record, list[Job]]] = []
        for first, *others in by_fit(pending):
            if source := self._stored_fit(first):
                self._stored.append((source, [first, *others]))
            else:
                self.to_train.append(first)
                self._followers[first.spec.id] = others

    def complete(self, trained: Iterable[Job]) -> Iterator[Job]:
        """Yield every pending job once it has ended. `trained` yields each of `to_train` when it has."""
        for source, group in self._stored:
            yield from (self._follow(job, source) for job in group)
        for leader in trained:
            yield leader
            for job in self._followers[leader.spec.id]:
                if is_done(leader, self._store, self._keep_stale) and (record := self._store.record(leader.spec.id)):
                    self._follow(job, record)
                elif failure := self._store.failure(leader.spec.id):
                    self._store.begin(job.spec.id)
                    self._store.fail(job.spec, failure.cause, declined=failure.declined)
                    self._refer(job, leader.spec.id)
                yield job

    def _stored_fit(self, job: Job) -> Record | None:
        budgets = self._budgets - {job.spec.protocol.verdicts}
        for budget in sorted(budgets) if budgets and _shares_its_fit(job) else []:
            run = job.spec.with_verdicts(budget).id
            record = None if run in self._pending else self._store.record(run)
            if not record or record.fitted_on_verdicts or (is_stale(job, record) and not self._keep_stale):
                continue
            with suppress(InputError):  # a board has no score files, and those of format 1 lack the validation rows
                if not predates_warm_start(job, record) and self._store.scores(record).validation_scores is not None:
                    return record
        return None

    def _follow(self, job: Job, source: Record) -> Job:
        spec, store = job.spec, self._store
        scores = store.scores(source).checked(spec.protocol.verdicts, spec.seed).calibrated(oracle=source.card.oracle)
        changes: dict[str, object] = {"spec": spec, "origin": job.origin, "arguments": job.arguments}
        changes |= {"measured": scores.measure(), "scores_digest": scores.digest}
        changes |= {"kept_for_source": job.source_digest if is_stale(job, source) else None}
        has_history = store.file(source.spec.id, HISTORY).exists()
        record = Record.model_validate({key: value for key, value in source if key != "format"} | changes)
        store.begin(spec.id)
        store.finish(record, scores, store.history(source.spec.id) if has_history else {})
        self._refer(job, source.spec.id)
        return job

    def _refer(self, job: Job, run: str) -> None:
        self._store.write(job.spec.id, LOG, f"This run shares the fit of run {run}; see its log.\n".encode())


def warn_of_unspent_budgets(records: Sequence[Record]) -> None:
    fewest: dict[tuple[str, int], int] = {}
    for record in records:
        key = record.spec.problem.dataset, record.spec.protocol.verdicts
        fewest[key] = min(fewest.get(key, key[1]), record.measured.checked)
    for (dataset, budget), checked in fewest.items():
        if checked < _SPENT_SHARE * budget:
            message = "%s: some runs have only %d of %d verdicts, since no other validation row fits in that budget."
            logger.warning(message, dataset, checked, budget)

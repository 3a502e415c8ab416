"""Queues of jobs, each with its own slots. Locks let other commands work on the same store meanwhile."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from multiprocessing.connection import wait

import torch
from filelock import BaseFileLock

from pmlbench.runner.job import Execution, Job, Queue
from pmlbench.runner.workers.slots import InProcessSlot, WorkerSlot
from pmlbench.store.folder import Store

Slot = InProcessSlot | WorkerSlot

_POLL_SECONDS = 0.1


def run_jobs(
    queues: Sequence[Queue], execution: Execution, workers: int | None, is_done: Callable[[Job], bool]
) -> Iterator[Job]:
    """Carry out the jobs, and yield each once the store holds its record or its failure.

    The queues advance side by side. Each has that many `workers`, or else one for each of its devices.
    """
    store = Store(execution.store)
    if os.name == "posix" and not execution.debug:
        counts = [min(workers or len(devices), len(jobs)) for jobs, devices in queues]
        threads = max(torch.get_num_threads() // max(sum(counts), 1), 1)
        slots: dict[Slot, list[Job]] = {}
        for (jobs, devices), count in zip(queues, counts, strict=True):
            waiting = list(jobs)
            slots |= {WorkerSlot(execution, devices[index % len(devices)], threads): waiting for index in range(count)}
        pool = _Pool(slots, store, is_done)
        yield from pool.run()
        queues = [Queue([job for job in jobs if job.spec.id in pool.unknown], devices) for jobs, devices in queues]
    for jobs, devices in queues:
        yield from _Pool({InProcessSlot(execution, devices[0]): list(jobs)}, store, is_done).run()


class _Pool:
    def __init__(self, slots: dict[Slot, list[Job]], store: Store, is_done: Callable[[Job], bool]) -> None:
        """Each slot has the jobs that wait for it. Slots of one queue share one list."""
        self._slots, self._store, self._is_done = slots, store, is_done
        self._busy: dict[Slot, tuple[Job, BaseFileLock]] = {}
        self.unknown: set[str] = set()

    def run(self) -> Iterator[Job]:
        with ExitStack() as stack:
            stack.callback(self._release)
            for slot in self._slots:
                stack.callback(slot.close)
            for slot in self._slots:  # these come first on the way out, so that all slots share one grace
                stack.callback(slot.terminate)
            while any(self._slots.values()) or self._busy:
                for slot in self._slots:
                    yield from self._feed(slot)
                connections = [slot.connection for slot in self._busy if slot.connection]
                if connections or (any(self._slots.values()) and not self._busy):
                    wait(connections, _POLL_SECONDS)
                for slot in list(self._busy):
                    yield from self._collect(slot)

    def _release(self) -> None:
        for _, lock in self._busy.values():
            lock.release()

    def _feed(self, slot: Slot) -> Iterator[Job]:
        while slot not in self._busy and (claimed := self._claim(self._slots[slot])):
            job, lock = claimed
            if self._is_done(job):  # by another command
                lock.release()
                yield job
            else:
                self._busy[slot] = claimed
                self._store.begin(job.spec.id)
                slot.start(job)
        if slot not in self._busy and not self._slots[slot]:
            slot.close()  # which frees its GPU while other queues go on

    def _claim(self, queue: list[Job]) -> tuple[Job, BaseFileLock] | None:
        under_way = {job.warm_up for job, _ in self._busy.values()}
        for index, job in enumerate(queue):
            if job.warm_up and job.warm_up in under_way and not self._store.warm_up_file(job.warm_up).exists():
                continue
            if lock := self._store.claim(job.spec.id):
                return queue.pop(index), lock
        return None

    def _collect(self, slot: Slot) -> Iterator[Job]:
        ending = slot.poll()
        if ending is None:
            return
        job, lock = self._busy[slot]
        if ending.cause is not None and not self._is_done(job):
            self._store.fail(job.spec, ending.cause)
        del self._busy[slot]
        lock.release()
        if ending.unknown:
            self.unknown.add(job.spec.id)
        else:
            yield job

"""A worker process: it takes jobs from its parent one at a time, and imports torch once for all of them.

A plugin may leak memory or change a global setting, so the process that ran one serves no other job. On Linux, the
worker forks a server, which loads the plugins and the data, and forks once more for each job of a plugin. A server that
cannot safely fork does that job itself, and the worker forks a new server. Elsewhere, the parent replaces the worker.
"""

import faulthandler
import gc
import json
import mmap
import os
import pkgutil
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from pmlbench import progress
from pmlbench.registry import methods
from pmlbench.runner.job import CAN_FORK, Execution, Job
from pmlbench.store.folder import LOG, Store


def main(parent: Connection) -> None:
    faulthandler.enable()
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)  # Slurm's notice of a time limit is for the parent
    import_runner()
    with suppress(EOFError, ConnectionError):
        execution, device = Execution.model_validate_json(parent.recv_bytes()), parent.recv_bytes().decode()
        serving = partial(serve, parent, execution, device)
        while CAN_FORK:
            _in_a_fork(serving)
            _import_compiler()  # or each further server would
        serving()


def import_runner() -> None:
    """Import once what every fork needs. Entry points are left out, since their code may start threads or a GPU."""
    import_module("pmlbench.runner.execute")
    import_module("pmlbench.runner.usage").keep_freed_memory()
    for package in ("pmlbench.methods", "pmlbench.datasets"):
        for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
            import_module(module.name)


def _in_a_fork(work: Callable[[], None]) -> None:
    """Do the work in a copy of this process, and wait for it. If the copy dies, this process dies in the same way."""
    finished = mmap.mmap(-1, 1)  # shared with the copy, since a plugin may exit with any status
    if (child := os.fork()) == 0:
        gc.freeze()  # or collecting would copy the memory of every inherited object
        work()
        finished[0] = True
        os._exit(0)
    received = []

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        with suppress(ProcessLookupError):
            os.kill(child, number)

    # The copy may first save a checkpoint, and the parent must not take this process's end for the copy's.
    previous = signal.signal(signal.SIGTERM, pass_on)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.signal(signal.SIGTERM, previous)
    if received or not finished[0]:
        _end_like(status)


def _threads_and_files() -> set[Path]:
    """A fork would lack this process's other threads, and share its open files. A GPU in use has both."""
    return {*Path("/proc/self/task").iterdir(), *Path("/proc/self/fd").iterdir()}


def _import_compiler() -> None:
    """torch imports it on its first optimiser, which would take seconds of that run's time and timeout."""
    import torch._dynamo
    import torch._inductor.config  # noqa: F401


def _end_like(status: int) -> None:
    """End as the child did, so that the parent can say how."""
    if status < 0:
        faulthandler.disable()
        with suppress(OSError):  # SIGKILL has no handler
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


def serve(parent: Connection, execution: Execution, device: str) -> None:
    """Carry out jobs, up to and including the first one of a plugin's method for which this process cannot fork."""
    from pmlbench.problem.loader import Loader
    from pmlbench.runner import plugins, usage
    from pmlbench.runner.execute import attempt, describe, load_ahead

    def tell(event: str, *details: Any) -> None:
        parent.send_bytes(json.dumps([event, *details]).encode())

    @contextmanager
    def display(description: str, total: int | None) -> Iterator[progress.Advance]:
        tell("task", description, total)
        try:
            yield lambda units: tell("advance", units)
        finally:
            tell("task-ended")

    def carry_out(job: Job) -> None:
        try:
            with progress.shown_by(display):
                cause = attempt(job, execution, device, loader)
        except Exception as error:
            cause = describe(error)
        tell("ended", cause)

    loaded, loader, at_start = False, Loader(), _threads_and_files() if CAN_FORK else None
    while True:
        job = Job.model_validate_json(parent.recv_bytes())
        try:
            _send_output_to(Store(execution.store), job)
            if not loaded:
                plugins.load(execution.plugins)
                loaded = True
            if not _knows(job):
                tell("unknown")
                continue
            if execution.deterministic or usage.may_use_optimizer(methods.get(job.spec.variant.method)):
                _import_compiler()
            tell("started")
        except Exception as error:
            tell("ended", describe(error))
        else:
            if not job.built_in:
                with suppress(Exception, SystemExit), progress.shown_by(display):  # the run will meet the same error
                    load_ahead(job, loader)
                if CAN_FORK and _threads_and_files() == at_start:
                    _in_a_fork(partial(carry_out, job))
                    continue
            carry_out(job)
        if not job.built_in:
            return


def _knows(job: Job) -> bool:
    """Whatever a script or a notebook registered exists in that process alone."""
    from pmlbench.data.sources import sources
    from pmlbench.protocol.noise import protocols

    noise = job.spec.problem.noise.partition(":")[0]
    # Here, the name of a script's own data set may be that of a file.
    has_data = job.data.dataset in sources or not job.names_a_source
    return job.spec.variant.method in methods and noise in protocols and has_data


def _send_output_to(store: Store, job: Job) -> None:
    """Put in the run's log whatever it prints, even from C or in a crash."""
    with store.writing(), store.file(job.spec.id, LOG).open("a") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))

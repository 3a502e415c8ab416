"""A worker process: it takes jobs from its parent one at a time, and imports torch once for all of them.

A plugin may leak memory or change a global setting, so the process that ran one serves no other job. Where forking
is safe, the worker forks a fresh server, which need not import torch again. Elsewhere, its parent replaces it.
"""

import faulthandler
import json
import mmap
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from pmlbench import progress
from pmlbench.registry import methods
from pmlbench.runner.job import CAN_FORK, Execution, Job
from pmlbench.store.folder import LOG, Store


def main(parent: Connection) -> None:
    faulthandler.enable()
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)  # Slurm's notice of a time limit is for the parent
    import pmlbench.runner.execute  # noqa: F401

    with suppress(EOFError, ConnectionError):
        execution, device = Execution.model_validate_json(parent.recv_bytes()), parent.recv_bytes().decode()
        (_serve_in_forks if CAN_FORK else serve)(parent, execution, device)


def _serve_in_forks(parent: Connection, execution: Execution, device: str) -> None:
    finished = mmap.mmap(-1, 1)  # shared with the server, since a plugin may exit with any status
    while True:
        if execution.plugins or finished[0]:  # several servers would each import it
            _import_compiler()
        finished[0] = False
        if (server := os.fork()) == 0:
            serve(parent, execution, device)
            finished[0] = True
            os._exit(0)
        # The server may first save a checkpoint, and the parent must not take this process's end for the server's.
        signal.signal(signal.SIGTERM, partial(_pass_on, server))
        status = os.waitstatus_to_exitcode(os.waitpid(server, 0)[1])
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if not finished[0]:
            _end_like(status)


def _pass_on(process: int, number: int, _: object) -> None:
    with suppress(ProcessLookupError):
        os.kill(process, number)


def _import_compiler() -> None:
    """torch imports it on its first optimiser, which would take seconds of that run's time and timeout."""
    import torch._dynamo
    import torch._inductor.config  # noqa: F401


def _end_like(status: int) -> None:
    """End as the server did, so that the parent can say how."""
    if status < 0:
        faulthandler.disable()
        with suppress(OSError):  # SIGKILL has no handler
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


def serve(parent: Connection, execution: Execution, device: str) -> None:
    """Carry out jobs, up to and including the first one of a plugin's method."""
    from pmlbench.deep.method import DeepMethod
    from pmlbench.problem.loader import Loader
    from pmlbench.runner import plugins
    from pmlbench.runner.execute import attempt, describe

    def tell(event: str, *details: Any) -> None:
        parent.send_bytes(json.dumps([event, *details]).encode())

    @contextmanager
    def display(description: str, total: int | None) -> Iterator[progress.Advance]:
        tell("task", description, total)
        try:
            yield lambda units: tell("advance", units)
        finally:
            tell("task-ended")

    loaded, loader = False, Loader()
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
            if (
                not job.built_in
                or execution.deterministic
                or issubclass(methods.get(job.spec.variant.method), DeepMethod)
            ):
                _import_compiler()
            tell("started")
            with progress.shown_by(display):
                cause = attempt(job, execution, device, loader)
        except Exception as error:
            cause = describe(error)
        tell("ended", cause)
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

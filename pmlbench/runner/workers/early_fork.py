"""A worker that is forked from the command itself, so that a short suite imports torch once and not twice."""

import gc
import io
import logging
import multiprocessing
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe

from pmlbench import progress

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")

_waiting: list["SpareWorker"] = []


class SpareWorker:
    """It waits until a slot takes it, and has the parts of `subprocess.Popen` that a slot uses."""

    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        self._process = multiprocessing.get_context("fork").Process(target=_work, args=(theirs, self.connection))
        self._process.start()
        theirs.close()

    def join_group(self, leader: int, threads: int) -> None:
        os.setpgid(self._process.pid or 0, leader)
        with suppress(ConnectionError):
            self.connection.send_bytes(str(threads).encode())

    def poll(self) -> int | None:
        return self._process.exitcode

    def kill(self) -> None:
        self._process.kill()

    def wait(self) -> None:
        self._process.join()


@contextmanager
def worker(*, wanted: bool = True) -> Iterator[None]:
    """Import the runner and fork a worker, for the first slot that needs one.

    A fork is safe only before torch has started threads or a GPU, so it happens only if torch is not yet imported.
    """
    from pmlbench.runner.job import CAN_FORK
    from pmlbench.runner.workers.worker import import_runner

    if wanted and CAN_FORK and "torch" not in sys.modules:
        gc.disable()  # imports make no garbage, but collecting would go through their objects again and again
        import_runner()
        gc.freeze()
        gc.enable()
        _waiting.append(SpareWorker())
    try:
        yield
    finally:
        if unused := take():
            unused.kill()
            unused.wait()


def take() -> SpareWorker | None:
    return _waiting.pop() if _waiting and _waiting[0].poll() is None else None


def _work(parent: Connection, parents_end: Connection) -> None:
    """Become what a worker that was started afresh would be, and do its work."""
    import torch
    from threadpoolctl import threadpool_limits

    from pmlbench.runner.workers import worker

    parents_end.close()
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(io.FileIO(number, "w", False), "utf-8", "backslashreplace", write_through=True)
        for number in (1, 2)
    )
    logging.getLogger("pmlbench").handlers.clear()
    with suppress(EOFError, KeyboardInterrupt), progress.shown_by(None):  # the command may end before it needs a worker
        threads = int(parent.recv_bytes())
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))
        threadpool_limits(threads)
        torch.set_num_threads(threads)
        worker.main(parent)

"""A slot carries out one job at a time: in a worker process that it can lose, or else in this process.

Workers are plain subprocesses. A `multiprocessing` pool would import the user's script again, lose a task that exits
by itself, and leave behind whatever a crashed task had started.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe

from pmlbench import progress
from pmlbench.problem.loader import Loader
from pmlbench.runner.execute import attempt
from pmlbench.runner.job import CAN_FORK, Execution, Job
from pmlbench.runner.workers import early_fork
from pmlbench.training.termination import GRACE_SECONDS

# It leads the worker's process group. When the parent dies, the guardian's input ends, and it ends the whole group.
_GUARDIAN = ["/bin/sh", "-c", f"trap '' TERM USR2 HUP; read _; kill -s TERM 0; sleep {GRACE_SECONDS}; kill -s KILL 0"]
_POLL_SECONDS = 0.005


@dataclass(frozen=True)
class Ending:
    cause: str | None = None  # of a failure
    unknown: bool = False  # the job names something that only the parent has registered


class InProcessSlot:
    connection: Connection | None = None

    def __init__(self, execution: Execution, device: str) -> None:
        self._execution, self._device, self._loader = execution, device, Loader()

    def start(self, job: Job) -> None:
        self._ending = Ending(attempt(job, self._execution, self._device, self._loader))

    def poll(self) -> Ending | None:
        return self._ending

    def terminate(self) -> None:
        pass

    def close(self) -> None:
        pass


class WorkerSlot:
    def __init__(self, execution: Execution, device: str, threads: int) -> None:
        self._execution, self._device, self._threads = execution, device, threads
        self.connection: Connection | None = None
        self._tasks: list[tuple[ExitStack, progress.Advance]] = []
        self._deadline: float | None = None
        self._grace_ends: float | None = None
        self._worker: subprocess.Popen[bytes] | early_fork.SpareWorker

    def start(self, job: Job) -> None:
        if self.connection and self._worker.poll() is not None:  # killed while idle
            self.close()
        connection = self.connection or self._spawn()
        self._job, self._deadline = job, None
        with suppress(ConnectionError):  # `poll` will find the worker dead, and say how
            connection.send_bytes(job.model_dump_json().encode())

    def poll(self) -> Ending | None:
        """Return how the job ended, or None while it runs."""
        status = self._worker.poll()  # read first, so that no message sent before the death is missed
        with suppress(EOFError, ConnectionError):
            while self.connection and self.connection.poll():
                if ending := self._handle(*json.loads(self.connection.recv_bytes())):
                    return ending
        if status is not None:
            self.close()
            return Ending(_cause_of_death(status))
        if self._deadline and time.monotonic() > self._deadline:
            self.close()
            return Ending(f"it took longer than the timeout of {self._execution.timeout:g} s.")
        return None

    def terminate(self) -> None:
        """Ask the worker to end. One that has unsaved epochs first finishes its epoch and saves a checkpoint."""
        if self.connection and self._grace_ends is None:
            self._grace_ends = time.monotonic() + GRACE_SECONDS
            self._signal_group(signal.SIGTERM)

    def close(self) -> None:
        """End the worker, by force once its grace is over, and all that it started."""
        while self._tasks:
            self._tasks.pop()[0].close()
        if not self.connection:
            return
        self.terminate()
        try:
            while self._worker.poll() is None and time.monotonic() < (self._grace_ends or 0):
                time.sleep(_POLL_SECONDS)
        finally:  # a second Ctrl-C cuts the grace short
            self._signal_group(signal.SIGKILL)
            self._worker.kill()
            self._worker.wait()
            self._guardian.communicate()
            self.connection.close()
            self.connection = self._grace_ends = None

    def _signal_group(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guardian.pid, number)

    def _handle(self, event: str, *details: object) -> Ending | None:
        match event, details:
            case "started", _ if self._execution.timeout:
                self._deadline = time.monotonic() + self._execution.timeout
            case "task", (str(description), int() | None as total):
                stack = ExitStack()
                advance = stack.enter_context(progress.task(f"{self._job.spec.variant.name}: {description}", total))
                self._tasks.append((stack, advance))
            case "advance", (int(units),):
                self._tasks[-1][1](units)
            case "task-ended", _:
                self._tasks.pop()[0].close()
            case "unknown", _:
                return Ending(unknown=True)
            case "ended", (str() | None as cause,):
                # An error can leave a GPU's context unusable, and a plugin the whole process.
                if (cause and self._device != "cpu") or not (self._job.built_in or CAN_FORK):
                    self.close()
                return Ending(cause)
        return None

    def _spawn(self) -> Connection:
        # With no output of its own, a guardian that outlives the command keeps nobody's pipe open.
        self._guardian = subprocess.Popen(
            _GUARDIAN, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0
        )
        if forked := early_fork.take():
            forked.join_group(self._guardian.pid, self._threads)
            self._worker, self.connection = forked, forked.connection
        else:
            self._worker, self.connection = self._start_afresh()
        with suppress(ConnectionError):
            self.connection.send_bytes(self._execution.model_dump_json().encode())
            self.connection.send_bytes(self._device.encode())
        return self.connection

    def _start_afresh(self) -> tuple[subprocess.Popen[bytes], Connection]:
        ours, theirs = Pipe()
        threads = dict.fromkeys(early_fork.THREAD_VARIABLES, str(self._threads))
        with theirs:
            return subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "pmlbench.runner.workers.worker", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=os.environ | threads | {"PYTHONPATH": os.pathsep.join(sys.path)},
                pass_fds=[theirs.fileno()],
                process_group=self._guardian.pid,
            ), ours


def _cause_of_death(status: int) -> str:
    if status >= 0:
        return f"its process exited with status {status} before the run ended."
    hint = ", which often means that memory ran out" if -status == signal.SIGKILL else ""
    name = signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
    return f"its process was killed by {name}{hint}."

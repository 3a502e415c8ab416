"""Putting off a termination signal while a fit has epochs that no checkpoint holds."""

import signal
import threading
from typing import Any

GRACE_SECONDS = 10  # between SIGTERM and SIGKILL for a worker; Slurm gives 30 by default


class _Deferral:
    """The process's one handler of SIGTERM. While nothing is deferred, the signal acts at once, even inside C code."""

    def __init__(self) -> None:
        self.received = False
        self._previous: Any = None

    def defer(self) -> None:
        if self._previous is None and threading.current_thread() is threading.main_thread():
            self._previous = signal.signal(signal.SIGTERM, self._receive)

    def release(self) -> None:
        """Stop deferring, and let a signal that came meanwhile do what it would have done."""
        if self._previous is not None:
            signal.signal(signal.SIGTERM, self._previous)
            received, self.received, self._previous = self.received, False, None
            if received:
                signal.raise_signal(signal.SIGTERM)

    def _receive(self, *_: object) -> None:
        self.received = True


termination = _Deferral()

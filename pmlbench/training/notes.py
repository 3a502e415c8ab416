"""What is noted during a fit: for its record, and for its log."""

import json
import time
from pathlib import Path
from typing import Any, TextIO

from pydantic import BaseModel, PrivateAttr

from pmlbench.store.record import Weighting


class Notes(BaseModel):
    """What the runner gathers during a fit. It travels in every checkpoint."""

    seconds: float = 0
    weighting: Weighting | None = None
    histograms: list[dict[str, Any]] = []
    warnings: list[str] = []
    selection_scores: list[float] = []
    _since: float = PrivateAttr(default_factory=time.perf_counter)

    def start_clock(self) -> None:
        self._since = time.perf_counter()

    def stop_clock(self) -> None:
        """Add the time since the last call."""
        earlier, self._since = self._since, time.perf_counter()
        self.seconds += self._since - earlier


class Journal:
    """A run's log, and its TensorBoard curves if they are wanted."""

    def __init__(self, file: TextIO, curves: Path | None) -> None:
        self._file, self._writer = file, None
        if curves:
            from torch.utils.tensorboard import SummaryWriter

            self._writer = SummaryWriter(curves)

    def say(self, line: str) -> None:
        print(line, file=self._file, flush=True)

    def step(self, number: int, entry: dict[str, Any]) -> None:
        self.say(json.dumps(entry, default=str))
        if self._writer:
            for name, value in entry.items():
                if isinstance(value, float):
                    self._writer.add_scalar(name, value, number)
            self._writer.flush()

    def close(self) -> None:
        if self._writer:
            self._writer.close()

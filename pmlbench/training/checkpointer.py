"""Keeping a fit's checkpoints, and finding the one that it resumes from."""

import time
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from pmlbench.deep import checkpoints
from pmlbench.files import replacing
from pmlbench.store.folder import writing
from pmlbench.training.notes import Journal, Notes
from pmlbench.training.termination import termination

CHECKPOINT_SECONDS = 30.0  # the least time between two checkpoints by the clock
CHECKPOINT_SHARE = 0.01  # the most of a fit's time that they may take
_BYTES_A_SECOND = 2e8  # of a slow disk; it stands in until a checkpoint has been timed


class Checkpointer:
    """It uses a checkpoint only if that has the same `stamp`: all that decides the fit, beyond the run's name.

    `shared` is the file of a first phase that other runs have too.
    """

    def __init__(self, path: Path, shared: Path | None, stamp: dict[str, str], notes: Notes, journal: Journal) -> None:
        self._path, self._shared, self._stamp, self._notes, self._journal = path, shared, stamp, notes, journal
        self._saved_at, self._saving_seconds = time.monotonic(), 0.0

    def save(self, checkpoint: dict[str, Any], *, end_of_first_phase: bool) -> None:
        if history := checkpoint.get("history"):
            self._journal.step(len(history), history[-1])
        self._notes.stop_clock()
        shared = self._shared if end_of_first_phase else None
        if shared or checkpoint.get("end_of_phase") or termination.received or self._is_due(checkpoint):
            self._write(checkpoint, shared)
            termination.release()
        else:
            termination.defer()

    def _is_due(self, checkpoint: dict[str, Any]) -> bool:
        waited = time.monotonic() - self._saved_at
        if waited < CHECKPOINT_SECONDS:
            return False
        return waited * CHECKPOINT_SHARE >= (self._saving_seconds or checkpoints.size(checkpoint) / _BYTES_A_SECOND)

    def _write(self, checkpoint: dict[str, Any], shared: Path | None) -> None:
        started = time.monotonic()
        with writing(self._path.parents[1]):
            with replacing(shared or self._path) as temporary, temporary.open("wb") as file:
                checkpoints.write(
                    {"stamp": self._stamp, "notes": self._notes.model_dump_json(), "fit": checkpoint}, file
                )
            if shared:  # this run resumes from the shared file too
                self._path.unlink(missing_ok=True)
        self._saved_at = time.monotonic()
        self._saving_seconds = self._saved_at - started

    def load(self) -> dict[str, Any] | None:
        for path in filter(None, (self._path, self._shared)):
            try:
                saved = checkpoints.read(path)
            except FileNotFoundError:
                continue
            except (SafetensorError, ValueError, KeyError):
                self._journal.say(f"{path.name} is damaged, and is not used.")
                continue
            if saved.get("stamp") == self._stamp:
                self._journal.say("Resuming from the last epoch." if path == self._path else "Sharing a first phase.")
                for key, value in Notes.model_validate_json(saved["notes"]):
                    setattr(self._notes, key, value)
                return dict(saved["fit"])
        return None

"""The runner's monitor. It holds the clean labels, measures a fit against them, and keeps its checkpoints."""

import json
import math
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TextIO

from pydantic import BaseModel, PrivateAttr
from safetensors import SafetensorError

from pmlbench.arrays import Floats
from pmlbench.deep import checkpoints
from pmlbench.digests import digest_binary
from pmlbench.files import replacing
from pmlbench.metrics.calibration import reliability
from pmlbench.metrics.disambiguation import class_histograms, weighting_metrics
from pmlbench.monitor import Monitor
from pmlbench.protocol.selection import selection_inputs, selection_score, selection_targets
from pmlbench.protocol.splits import Split, Truth
from pmlbench.runner.job import Job
from pmlbench.store.folder import CHECKPOINT, Store
from pmlbench.store.record import Weighting
from pmlbench.store.scores import as_bins, rounded
from pmlbench.training.termination import termination

WARM_UPS = "warm-ups"
CHECKPOINT_SECONDS = 30.0  # the least time between two checkpoints by the clock
CHECKPOINT_SHARE = 0.01  # the most of a fit's time that they may take
_BYTES_A_SECOND = 2e8  # of a slow disk; it stands in until a checkpoint has been timed


def warm_up_file(store: Store, key: str) -> Path:
    return store.file(WARM_UPS, f"{key}.safetensors")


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


class Replay(Monitor):
    """Gives a refit the first fit's selection scores, so that it stops at the same epochs and keeps the same one."""

    def __init__(self, scores: Iterable[float]) -> None:
        self._scores = iter(scores)

    def score(self, predict: Callable[[Any], Floats]) -> float:
        return next(self._scores, -math.inf)


class RunMonitor(Monitor):
    """What it learns from the clean labels goes into `notes`, which the method is not meant to read."""

    def __init__(
        self,
        split: Split,
        truth: Truth,
        notes: Notes,
        *,
        to_probabilities: Callable[[Floats], Floats],
        precision: str,
        job: Job,
        store: Store,
        journal: Journal,
    ) -> None:
        rule = job.spec.protocol.selection
        super().__init__(selection_inputs(rule, split, truth), *selection_targets(rule, split, truth))
        self._notes, self._job, self._store, self._journal = notes, job, store, journal
        self._to_probabilities = to_probabilities
        self._labels = None if truth.train_labels is None else truth.train_labels[split.fit]
        self._candidates = split.candidates[split.fit]
        self._origin = {
            "source": job.source_digest,
            "candidates": digest_binary(split.candidates),
            "precision": precision,
        }
        self._saved_at, self._saving_seconds = time.monotonic(), 0.0

    def score(self, predict: Callable[[Any], Floats]) -> float:
        metric = self._job.spec.protocol.selection_metric
        score = selection_score(self._targets, predict(self._inputs), self._ignored, metric, self._to_probabilities)
        self._notes.selection_scores.append(score)
        return score

    def observe(self, phase: str, epoch: int, confidences: Floats, weights: Floats) -> None:
        labels, candidates = self._labels, self._candidates
        if labels is None:
            return
        histograms = class_histograms(labels, candidates, confidences)
        self._notes.histograms.append({"phase": phase, "epoch": epoch, **histograms})
        if self._notes.weighting is None:
            offered = candidates == 1
            self._notes.weighting = Weighting(
                metrics=rounded(weighting_metrics(labels, candidates, confidences, weights)),
                bins=as_bins(reliability(labels[offered], confidences[offered], summed=weights[offered])),
            )

    def save(self, checkpoint: dict[str, Any], *, end_of_first_phase: bool) -> None:
        if history := checkpoint.get("history"):
            self._journal.step(len(history), history[-1])
        self._notes.stop_clock()
        shared = self._job.warm_up if end_of_first_phase else None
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

    def _write(self, checkpoint: dict[str, Any], warm_up: str | None) -> None:
        started, path = time.monotonic(), self._store.file(self._job.spec.id, CHECKPOINT)
        target = warm_up_file(self._store, warm_up) if warm_up else path
        with self._store.writing():
            with replacing(target) as temporary, temporary.open("wb") as file:
                checkpoints.write(self._origin | {"notes": self._notes.model_dump_json(), "fit": checkpoint}, file)
            if warm_up:  # this run resumes from the shared file too
                path.unlink(missing_ok=True)
        self._saved_at = time.monotonic()
        self._saving_seconds = self._saved_at - started

    def load(self) -> dict[str, Any] | None:
        paths = [self._store.file(self._job.spec.id, CHECKPOINT)]
        paths += [warm_up_file(self._store, self._job.warm_up)] if self._job.warm_up else []
        for path in paths:
            try:
                saved = checkpoints.read(path)
            except FileNotFoundError:
                continue
            except (SafetensorError, ValueError, KeyError):
                self._journal.say(f"{path.name} is damaged, and is not used.")
                continue
            if all(
                saved.get(key, value) == value for key, value in self._origin.items()
            ):  # format 1 has the source alone
                self._journal.say("Resuming from the last epoch." if path == paths[0] else "Sharing a first phase.")
                for key, value in Notes.model_validate_json(saved["notes"]):
                    setattr(self._notes, key, value)
                return dict(saved["fit"])
        return None

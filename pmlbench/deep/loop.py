"""The one training loop: phases, early stopping, history and checkpoints."""

import copy
import math
import time
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch

from pmlbench import progress
from pmlbench.arrays import Floats
from pmlbench.blocks.heads import EncoderAndHead, Pooling
from pmlbench.blocks.seeding import seeded
from pmlbench.deep.batches import cut, loaded, logits_of
from pmlbench.deep.hooks import Phase, View
from pmlbench.deep.inputs import as_inputs
from pmlbench.deep.optimization import flushed_denormals, rate_factor
from pmlbench.deep.stepping import Stepper, encoder_of
from pmlbench.errors import TrainingError
from pmlbench.monitor import Monitor

WARM_START = Phase("warm start", epochs=1, trains=False)


@dataclass
class Position:
    """How far a fit has come."""

    phase: int = 0
    epochs: int = 0  # finished in this phase
    phase_score: float | None = None  # this phase's best
    stale_epochs: int = 0  # since then
    selected: dict[str, Any] | None = None  # the phase, epoch and score of the best model
    samples: int = 0
    training_seconds: float = 0  # in training passes alone


class Loop:
    """Trains a method through its phases. It is the `Epoch` that the method sees."""

    phase: Phase
    number: int

    def __init__(self, stepper: Stepper, monitor: Monitor, seed: int, start: dict[str, Any] | None = None) -> None:
        """`start` holds the head's weights after the warm start, if there was one."""
        self.position, self.candidates = Position(), stepper.candidates
        self._stepper, self._method, self._monitor, self._seed = stepper, stepper.method, monitor, seed
        self._best_weights: dict[str, Any] = {}
        self._phases, self._start = list(self._method.phases()), start
        # The warm start counts as an epoch, unless the method's first phase sets the weights in closed form.
        self._first = int(start is not None and bool(self._phases) and self._phases[0].trains)  # the method's own
        self._phases[:0] = [WARM_START] * self._first

    def run(self) -> None:
        """Train through the phases that are left, and leave the best weights in place."""
        for phase in self._phases[self.position.phase :]:
            self._run_phase(phase)
        if not self._best_weights:
            raise TrainingError("no phase has an epoch to run; return at least one from `phases`.")
        self._stepper.restore(self._best_weights)

    def confidences(self) -> torch.Tensor:
        stepper = self._stepper
        view: View = "weak" if self._method.settings_.augment else "plain"
        draws = np.random.default_rng([self._seed, self.position.phase, self.number])
        return logits_of(stepper.predictor, stepper.inputs, stepper.device, stepper.precision, view, draws).sigmoid()

    def features(self) -> torch.Tensor:
        stepper = self._stepper
        encoder, _ = encoder_of(stepper.inputs, self._method.settings_)
        pooling = EncoderAndHead(encoder, Pooling()).to(stepper.device)
        return logits_of(pooling, stepper.inputs, stepper.device, "float32").cpu()

    def report(self, confidences: torch.Tensor, weights: torch.Tensor) -> None:
        self._monitor.observe(self.phase.name, self.number, confidences.numpy(force=True), weights.numpy(force=True))

    def _run_phase(self, phase: Phase) -> None:
        self.phase = self._stepper.phase = phase
        position, settings = self.position, self._method.settings_
        most = settings.epochs if phase.epochs is None else phase.epochs
        patience = settings.patience if phase.early_stopping else math.inf

        def goes_on() -> bool:
            return position.epochs < most and position.stale_epochs < patience

        with progress.task(phase.name, most) as advance:
            advance(position.epochs)
            while goes_on():
                self._run_epoch(most)
                ended = not goes_on()
                checkpoint = self._checkpoint() | {"end_of_phase": ended and position.phase < len(self._phases) - 1}
                self._monitor.save(checkpoint, end_of_first_phase=ended and position.phase == self._first)
                advance(1)
        if self._best_weights and phase.restore != "nothing":
            self._stepper.restore(self._best_weights, buffers=phase.restore == "everything")
        position.phase, position.epochs, position.phase_score, position.stale_epochs = position.phase + 1, 0, None, 0
        if settings.patience_from == "run" and position.selected:
            position.phase_score = position.selected["score"]

    def _run_epoch(self, most: int) -> None:
        self.number = self.position.epochs + 1
        self._method.history_.append({"phase": self.phase.name, "epoch": self.number})
        with seeded(self._stepper.device, self._seed, 1 + self.position.phase, self.number) as generator:
            self._stepper.model.train()
            trained = {} if self.phase is WARM_START else self._pass(generator, most)
            score = self._monitor.score(self._predict)
        self._method.log(**trained, selection_score=score)
        self._select(score)
        self.position.epochs = self.number

    def _pass(self, generator: np.random.Generator, most: int) -> dict[str, float]:
        self._method.before_epoch(self)
        trained = {"loss": self._train(generator, most)} if self.phase.trains else {}
        if not self.phase.trains:
            self._stepper.reset_average()
        self._method.after_epoch(self)
        return trained

    @flushed_denormals()
    def _train(self, generator: np.random.Generator, most: int) -> float:
        stepper, settings, rows = self._stepper, self._method.settings_, len(self._stepper.inputs)
        if settings.freeze_batch_norm:
            stepper.freeze_batch_norm()
        started = time.perf_counter()
        batches = cut(generator.permutation(rows), settings.batch_size)
        epoch_factor = self.phase.rates[self.position.epochs % len(self.phase.rates)]
        total = torch.zeros((), device=stepper.device)
        for index, batch in enumerate(loaded(batches, lambda chosen: stepper.load(chosen, generator), stepper.device)):
            done = (self.position.epochs + index / len(batches)) / most
            total += stepper.take(batch, epoch_factor * rate_factor(settings.schedule, done)) * len(batch.rows)
        loss = total.item() / rows  # the pass's only wait for the device
        self.position.samples += rows
        self.position.training_seconds += time.perf_counter() - started
        if not math.isfinite(loss):
            raise TrainingError(f"the loss is {loss} in epoch {self.number} of {self.phase.name}; try a lower lr.")
        return loss

    def _predict(self, inputs: Any) -> Floats:
        stepper = self._stepper
        return logits_of(stepper.predictor, as_inputs(inputs), stepper.device, stepper.precision).numpy(force=True)

    def _select(self, score: float) -> None:
        # Patience usually runs against the phase's own best, since a new loss often opens with a dip.
        position = self.position
        if position.phase_score is None or score > position.phase_score:
            position.phase_score, position.stale_epochs = score, 0
        elif not self._climbs_out_of_dip():
            position.stale_epochs += 1
        if position.selected is None or score > position.selected["score"]:
            position.selected = {"phase": self.phase.name, "epoch": self.number, "score": score}
            self._best_weights = copy.deepcopy(self._stepper.weights())

    def _climbs_out_of_dip(self) -> bool:
        """With rare labels, the score often falls after the very first epoch, and takes long to pass it again."""
        if not self._method.settings_.outlast_dip or self.position.phase > 0:
            return False
        scores = [entry["selection_score"] for entry in self._method.history_ if "selection_score" in entry]
        return bool(scores[0] == self.position.phase_score and scores[-1] > scores[-2])

    def _checkpoint(self) -> dict[str, Any]:
        return {
            "position": asdict(self.position),
            "history": self._method.history_,
            "stepper": self._stepper.state_dict(),
            "best": self._best_weights,
            "start": self._start,  # so that `setup` sees the same model when the fit resumes
        }

    def resume(self, checkpoint: dict[str, Any]) -> None:
        self.position = Position(**checkpoint["position"])
        self._method.history_ = checkpoint["history"]
        self._stepper.load_state_dict(checkpoint["stepper"])
        self._best_weights = checkpoint["best"]

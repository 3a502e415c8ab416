"""Training each method briefly on the device and on the CPU, from one seed, and comparing what comes out."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import numpy as np
import torch
from torch import nn

from pmlbench.arrays import Floats
from pmlbench.blocks import reuse
from pmlbench.blocks.devices import fastest_precision
from pmlbench.deep import checkpoints
from pmlbench.deep.hooks import Batch, Step, Task
from pmlbench.deep.method import DeepMethod
from pmlbench.doctor.findings import CheckError, require_close
from pmlbench.doctor.problems import problem
from pmlbench.hyperparameters import Precision, Track
from pmlbench.method import Method, fit_method
from pmlbench.monitor import Monitor
from pmlbench.registry import methods
from pmlbench.runner.accelerators import device_for

CPU = torch.device("cpu")

_SMALL = {"width": 32, "hidden": 32, "lr": 3e-3, "head_lr": 3e-3}  # in place of "auto"
# So that the first gradients come from equal weights, and pass through batch-norm's own statistics.
_COLD = {"warm_start": False, "freeze_batch_norm": False}
_EPOCHS = 2
_SAVED_EPOCH = 2  # the first that has an optimiser's state, as a warm start counts as one
# As shares of the spread. Adam turns the rounding of a tiny gradient into a full step, so trained scores get more room.
# A later phase may put confidences into bins or cut them at a threshold, where one rounding can change much.
_ONE_PASS, _FIRST_EPOCHS, _ALL_PHASES = 0.02, 0.1, 0.8


class _MixedPrecisionError(CheckError):
    """The device is right in float32."""


class LastEpoch(Monitor):
    """Selects the last epoch, since rounding could tip any other choice. With a `file`, it keeps one checkpoint."""

    def __init__(self, file: Path | None = None) -> None:
        self._file, self._epochs = file, 0

    def score(self, predict: Callable[[Any], Floats]) -> float:
        return self._epochs + 1

    def save(self, checkpoint: dict[str, Any], *, end_of_first_phase: bool) -> None:
        self._epochs += 1  # not in `score`, which a warm start calls many times
        if self._file and self._epochs == _SAVED_EPOCH:
            with self._file.open("wb") as file:
                checkpoints.write(checkpoint, file)

    def load(self) -> dict[str, Any] | None:
        if not (self._file and self._file.exists()):
            return None
        self._epochs = _SAVED_EPOCH
        return checkpoints.read(self._file)


class Scorer(LastEpoch):
    """Keeps the scores after the first epochs, in the precision of training."""

    def __init__(self, inputs: Any) -> None:
        super().__init__()
        self._inputs = inputs
        self.early_scores: Floats | None = None

    def score(self, predict: Callable[[Any], Floats]) -> float:
        if self._epochs < _EPOCHS:
            self.early_scores = predict(self._inputs)
        return super().score(predict)


class Fit:
    """A short fit without dropout, whose masks differ between devices. It keeps the gradients of its first step."""

    def __init__(
        self, name: str, track: Track, device: torch.device, precision: Precision = "float32", *, reseed: bool = False
    ) -> None:
        kind, data = methods.get(name), problem(track)
        self.method: Method = kind(**kind.track_settings(track), random_state=0, device=str(device))
        self.gradients: Floats | None = None
        if isinstance(self.method, DeepMethod):
            small = {key: value for key, value in (_SMALL | _COLD).items() if getattr(self.method, key) == "auto"}
            self.method.set_params(**small, epochs=_EPOCHS, precision=precision)
            self._watch(self.method, reseed)
        reuse.forget()  # the other device's factorisations
        fit_method(self.method, data.inputs, data.candidates, data.labels, monitor=(scorer := Scorer(data.inputs)))
        self.scores = np.asarray(self.method.decision_function(data.inputs))
        self.early_scores = self.scores if scorer.early_scores is None else scorer.early_scores

    def distance_from(self, reference: "Fit", what: str) -> float:
        """Return how far the first epochs are apart. Later phases are only held to a loose bound."""
        distance = require_close(what, self.early_scores, reference.early_scores, _FIRST_EPOCHS)
        require_close(what, self.scores, reference.scores, _ALL_PHASES)
        return distance

    def _watch(self, method: DeepMethod, reseed: bool) -> None:
        build_model, take_step = method.build_model, method.step

        def without_dropout(task: Task) -> nn.Module:
            model = build_model(task)
            for module in model.modules():
                if isinstance(module, nn.Dropout):
                    module.p = 0
            return model

        def watched_step(batch: Batch, step: Step) -> torch.Tensor:
            if reseed:
                torch.default_generator.manual_seed(1)
            loss = take_step(batch, step)
            if self.gradients is None:
                found = [one.grad.flatten().cpu() for one in method.model_.parameters() if one.grad is not None]
                self.gradients = torch.cat(found).numpy() if found else None
            return loss

        method.__dict__.update(build_model=without_dropout, step=watched_step)


# By default cuDNN convolves with ten bits of mantissa, which would hide a small fault or pass for one.
@torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
def check_method(name: str, offered: torch.device) -> str:
    # A method that takes feature rows gets them on every track.
    tracks: tuple[Track, ...] = get_args(Track) if methods.get(name).takes == "tokens" else ("tabular",)
    results, device = [], device_for(methods.get(name), offered)
    for track in tracks:
        try:
            results.append(f"{track} {_compare(name, track, device)}".strip())
        except CheckError as error:
            cure = "--precision float32" if isinstance(error, _MixedPrecisionError) else "--device cpu"
            advice = "" if device == CPU and cure == "--device cpu" else f"use {cure} for it, and "
            raise CheckError(f"on the {track} track, {error}; {advice}report this") from error
    return f"trains{'' if device == offered else ' on the CPU'}: {', '.join(results)}"


def _compare(name: str, track: Track, device: torch.device) -> str:
    """Return the largest distance from the CPU's results, or nothing if both would be the same computation."""
    reference = Fit(name, track, CPU)
    if not np.isfinite(reference.scores).all():
        raise CheckError("scores hold NaN or infinity")
    fit = reference if device == CPU else Fit(name, track, device)
    distances = []
    if fit is not reference and isinstance(fit.method, DeepMethod):
        on_cpu = fit.method.set_params(device="cpu").decision_function(problem(track).inputs)
        distances.append(require_close("the scores of one model on both devices", fit.scores, on_cpu, _ONE_PASS))
        if reference.gradients is not None:
            try:
                distances.append(require_close("the first gradients", fit.gradients, reference.gradients, _ONE_PASS))
            except CheckError:
                if np.array_equal(Fit(name, track, CPU, reseed=True).gradients, reference.gradients):  # type: ignore[arg-type]
                    raise
                return "(not compared, as its steps draw random numbers)"
    if fit is not reference:
        distances.append(fit.distance_from(reference, "the scores after training"))
    if isinstance(fit.method, DeepMethod) and track != "tabular" and (mixed := fastest_precision(device)) != "float32":
        try:
            what = f"the scores after training in {mixed}"
            distances.append(Fit(name, track, device, mixed).distance_from(reference, what))
        except CheckError as error:
            raise _MixedPrecisionError(error) from error
    return f"(off by {max(distances):.0e})" if distances else ""


def check_resuming(device: torch.device) -> str:
    """Fine-tune with each kind of warm start, dropout and a weight average: straight through, and from a file."""
    data, what, distance = problem("finetune"), "the scores of a resumed fit", 0.0
    for head in ("decoder", "linear"):
        scores = []
        with TemporaryDirectory() as folder:
            for _ in range(2):
                method = DeepMethod(head=head, epochs=3, ema=0.9, random_state=0, device=str(device))
                method.set_params(**_SMALL)
                method.fit(data.inputs, data.candidates, monitor=LastEpoch(Path(folder, "checkpoint")))
                scores.append(method.decision_function(data.inputs))
        distance = max(distance, require_close(what, scores[1], scores[0], 0 if device.type == "cpu" else _ONE_PASS))
    return f"{what} are {f'off by {distance:.0e}' if distance else 'the same to the bit'}"

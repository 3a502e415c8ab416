"""About how long a run takes on this machine, before any like it has been done."""

import math
import time
import timeit
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from pmlbench.blocks.losses import weighted_bce
from pmlbench.data.images import Images
from pmlbench.data.texts import Texts
from pmlbench.deep.defaults import by_size
from pmlbench.deep.features import is_cached
from pmlbench.deep.inputs import FeatureRows, ImageRows, Inputs, SparseRows, TokenRows
from pmlbench.deep.method import DeepMethod, prepare
from pmlbench.deep.stepping import Stepper
from pmlbench.problem.loader import Loader
from pmlbench.protocol.splits import VALIDATION_PARTS, train_and_test
from pmlbench.registry import create
from pmlbench.runner.job import Job

# These are typical values, from the boards' records.
START_SECONDS = 7.0  # of a command: importing torch, and starting a worker
RUN_SECONDS = 0.05  # besides the fit: noise, scoring, calibration and storing
_PATIENCES = 3  # a phase that stops early lasts about this many times its patience
_SCORING = 1.25  # an epoch, against its training pass
_PASSES = 3  # a training step, in forward passes
_EFFICIENCY = 0.5  # of a network or a solver, against one large matrix product
_ITERATIONS, _ITERATION_SECONDS = 100, 0.001  # of a shallow method's solver, and Python's own part of one
_BATCHES_TIMED = 3
_FILLED_BY_TEXTS = 0.035  # the share of TF-IDF features that are not zero

clock: Callable[[], float] = time.perf_counter


def blank_inputs(job: Job, loader: Loader, rows: int = 2) -> Inputs:
    """Return made-up rows, with the shape and type that the method would get."""
    protocol = job.spec.protocol
    if isinstance(loader.dataset(job.data).inputs, Texts) and protocol.text_features is None:
        return SparseRows(np.random.default_rng(0).random((rows, job.size[1])) < _FILLED_BY_TEXTS)
    if protocol.track == "tabular":
        return FeatureRows(np.ones((rows, job.size[1]), np.float32))
    backbone = loader.backbone(job.data, protocol.image_size)
    if create(job.spec.variant.method).takes == "features":
        return FeatureRows(np.ones((rows, backbone.token_shape[1]), np.float32))
    if protocol.grid:
        return TokenRows(np.ones((rows, protocol.grid**2, backbone.token_shape[1]), np.float16))
    return ImageRows(np.ones((rows, backbone.image_size, backbone.image_size, 3), np.uint8), backbone)


def extraction_seconds(job: Job, device: torch.device, loader: Loader) -> float:
    """Return the time to extract a job's frozen features, or 0 if they are cached."""
    images, protocol = loader.dataset(job.data).inputs, job.spec.protocol
    assert isinstance(images, Images)
    backbone = loader.backbone(job.data, protocol.image_size)
    if is_cached(images, backbone, protocol.grid or 1):
        return 0
    image = torch.zeros(1, backbone.image_size, backbone.image_size, 3)
    return len(images) * _operations(backbone.encoder().eval(), image) / _speed(device)


class FitCosts:
    """Gives the seconds of a fit and the bytes of its weights. Models of one shape are timed once."""

    def __init__(self, device: torch.device, loader: Loader) -> None:
        self._device, self._loader = device, loader
        self._step_seconds: dict[object, float] = {}

    def __call__(self, job: Job) -> tuple[float, int]:
        data, protocol = self._loader.dataset(job.data), job.spec.protocol
        method, inputs = create(job.spec.variant.method, **job.given), blank_inputs(job, self._loader)
        rows: float = len(train_and_test(data, 0, job.spec.problem.folds)[0])
        rows *= 1 if protocol.selection == "test" else 1 - 1 / VALIDATION_PARTS
        fits = 1 + protocol.refit / (1 - 1 / VALIDATION_PARTS)
        solving = self._solving_seconds(rows, inputs.row_shape[-1], len(data.label_names))
        if not isinstance(method, DeepMethod):
            return fits * solving, 0
        candidates = np.eye(2, len(data.label_names), dtype=np.int32)
        on = torch.device("cpu") if inputs.track == "finetune" else self._device
        size = round(rows), inputs.row_shape[-1], len(data.label_names)
        sized = by_size(method.resolve(inputs.track), *size)  # for the real rows, and not the two blank ones
        method.set_params(batch_size=sized["batch_size"], patience=sized["patience"])
        stepper = prepare(method, inputs, candidates, on, 0, labels=candidates)
        settings, epochs = method.settings_, float(method.settings_.warm_start) / _PASSES
        for phase in method.phases():
            most = phase.epochs or settings.epochs
            epochs += phase.trains * (min(most, _PATIENCES * settings.patience) if phase.early_stopping else most)
        training = epochs * _SCORING * math.ceil(rows / settings.batch_size) * self._step(stepper, settings.batch_size)
        seconds = training + solving * sum(not phase.trains for phase in method.phases())
        return fits * seconds, sum(weight.nbytes for weight in stepper.model.parameters())

    def _solving_seconds(self, rows: float, width: int, classes: int) -> float:
        """A Gram matrix, its decomposition, and iterations of two products, in float64 at half the speed."""
        side = min(rows, width)
        operations = 3 * rows * width * side + 10 * side**3 + _ITERATIONS * 4 * rows * width * classes
        return 2 * operations / _speed(self._device) + _ITERATIONS * _ITERATION_SECONDS

    def _step(self, stepper: Stepper, batch_size: int) -> float:
        shape = (
            type(stepper.inputs),
            stepper.inputs.row_shape,
            batch_size,
            *(weight.shape for weight in stepper.model.parameters()),
        )
        if shape not in self._step_seconds:
            self._step_seconds[shape] = self._time_step(stepper, batch_size)
        return self._step_seconds[shape]

    def _time_step(self, stepper: Stepper, batch_size: int) -> float:
        draws = np.random.default_rng(0)
        if stepper.inputs.track == "finetune":  # a real step can take many seconds, so its arithmetic is counted
            images = stepper.load(np.arange(2), draws).inputs
            return _PASSES * _operations(stepper.model, images) * batch_size / 2 / _speed(self._device)

        def step() -> None:
            batch = stepper.load(np.arange(batch_size) % 2, draws)
            stepper.update(loss := weighted_bce(stepper.forward(batch.packed_inputs).logits, batch.candidates))
            loss.item()

        return min(timeit.repeat(step, timer=clock, number=1, repeat=_BATCHES_TIMED))


def _operations(model: torch.nn.Module, inputs: torch.Tensor) -> int:
    with FlopCounterMode(display=False) as counter:
        model(inputs)
    return counter.get_total_flops()


@cache
def _speed(device: torch.device) -> float:
    """Return the floating-point operations a second that a network might reach."""
    side = 512 if device.type == "cpu" else 8192
    matrix = torch.ones(side, side, device=device)
    seconds = min(timeit.repeat(lambda: (matrix @ matrix)[0, 0].item(), timer=clock, number=1, repeat=8))
    return _EFFICIENCY * 2 * side**3 / seconds

"""The start that every head gets on images: a ridge regression on the frozen backbone's features.

A linear head takes that solution as its weights. Any other head has no closed form, and is trained to give the same
probabilities. So no method leads because its head learns faster, and a random head cannot damage the backbone.

Ridge predicts the candidates, which is far from the optimum of most other losses. So before fine-tuning, the method
trains a linear head on the same features, with its own loss. A decoder would only memorise the false candidates there.
"""

import copy
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import nn

from pmlbench.arrays import Floats
from pmlbench.blocks.design import Design
from pmlbench.blocks.heads import DecoderHead, EncoderAndHead, GroupDecoderHead, LinearHead, Output
from pmlbench.blocks.least_squares import LeastSquares
from pmlbench.blocks.losses import weighted_bce
from pmlbench.blocks.reuse import Tensors, fingerprint, reused
from pmlbench.blocks.seeding import seeded
from pmlbench.deep.batches import cut, logits_of
from pmlbench.deep.features import pool_to_grid
from pmlbench.deep.hooks import Task, Trainable
from pmlbench.deep.inputs import Inputs, TokenRows
from pmlbench.deep.optimization import build_optimizer, rate_factor
from pmlbench.errors import TrainingError
from pmlbench.method import fit_method
from pmlbench.monitor import Monitor

_GRID = 3  # tokens a side that are kept in memory; a head takes any number
_BLOCK_ROWS = 4096
# Of a head with no closed form. The rate was chosen on VOC's training images.
_STEPS, _BATCH_SIZE, _RATE = 600, 32, 1e-3
_SPREAD, _RESCALED_RATE, _LEAST_SCALE = 2.0, 3e-3, 1e-3  # for logits that are rescaled
_LEAST_SHARE = 0.01  # a label that is never or always a candidate has no log-odds


class _GridPooling(nn.Module):
    """Its "logits" are the tokens, pooled to a small grid."""

    def __init__(self, grid: int) -> None:
        super().__init__()
        self._grid = grid

    def forward(self, tokens: torch.Tensor) -> Output:
        side = math.isqrt(tokens.shape[1])
        is_large_map = side > self._grid and side**2 == tokens.shape[1]
        return Output(logits=pool_to_grid(tokens.float(), side, self._grid) if is_large_map else tokens)


class _TokenMonitor(Monitor):
    """Scores a head alone by the whole model's selection rule. The held-out images pass the backbone once."""

    def __init__(self, monitor: Monitor, encode: Callable[[Inputs], torch.Tensor]) -> None:
        self._monitor, self._encode = monitor, cache(encode)

    def score(self, predict: Callable[[Any], Floats]) -> float:
        return self._monitor.score(lambda images: predict(TokenRows(self._encode(images).numpy())))


@dataclass
class WarmStart:
    """Starts a method's head before its `setup`, so that what the method copies or keeps is the started model."""

    monitor: Monitor
    weights: dict[str, torch.Tensor] | None = None  # the started head's, from a checkpoint or from this fit

    def __call__(self, method: Trainable, task: Task, inputs: Inputs, device: torch.device) -> None:
        model = method.model_
        if not method.settings_.warm_start or not isinstance(model, EncoderAndHead):
            return
        if self.weights is None:
            with seeded(device, method.settings_.random_state, 1, 1) as generator:
                _start_head(method, task, inputs, device, self.monitor, generator)
            self.weights = copy.deepcopy(model.cpu().head.state_dict())
        model.head.load_state_dict(self.weights)


def _start_head(
    method: Trainable,
    task: Task,
    inputs: Inputs,
    device: torch.device,
    monitor: Monitor,
    generator: np.random.Generator,
) -> None:
    """Fit the model's head to the candidates, and leave its encoder as it is."""
    model: Any = method.model_.to(device)
    is_linear = type(model.head) is LinearHead
    has_twin = inputs.track == "finetune" and method.settings_.head == "linear" and is_linear
    pooling = EncoderAndHead(model.encoder, _GridPooling(1 if is_linear and not has_twin else _GRID))

    def encode(inputs: Inputs) -> torch.Tensor:
        blocks = cut(np.arange(len(inputs)), _BLOCK_ROWS)
        return torch.cat([logits_of(pooling, inputs[rows], device, "float32").half().cpu() for rows in blocks])

    tokens = encode(inputs)
    if not has_twin:
        rescales = inputs.track == "frozen" and method.settings_.feature_length is not None  # as the features are
        fit_head(model.head, tokens, task.candidates.to(device), generator, task.groups, rescales=rescales)
        return
    try:
        model.head.load_state_dict(_twins_head(method, task, tokens, _TokenMonitor(monitor, encode)).state_dict())
    except (MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # a plugin may be written for pixels alone, and can fail on tokens in any way
        raise TrainingError(
            f"the warm start could not train the head on frozen features ({type(error).__name__}: {error}); "
            "set warm_start=false, or write `frozen_twin` to return a method that trains on tokens [B, T, F]."
        ) from error


def _twins_head(method: Trainable, task: Task, tokens: torch.Tensor, monitor: Monitor) -> nn.Module:
    """Return the head that the method trains on the frozen `tokens`."""
    twin = method.frozen_twin().set_params(feature_length=None)  # the head will get the backbone's tokens as they are
    labels = None if task.labels is None else task.labels.numpy()
    with warnings.catch_warnings(record=True) as caught:
        rows = TokenRows(tokens.numpy())
        fit_method(
            twin,
            rows,
            task.candidates.numpy(),
            labels,
            monitor=monitor,
            label_names=task.label_names,
            groups=task.groups,
        )
    for warning in caught:  # the twin's history is not kept, so nothing else would explain them
        warnings.warn(f"in the warm start, {warning.message}", warning.category, stacklevel=2)
    if twin.model_.encoder.state_dict():
        raise ValueError("the method puts layers of its own before the head")
    return twin.model_.head


def fit_head(
    head: nn.Module,
    tokens: torch.Tensor,
    candidates: torch.Tensor,
    generator: np.random.Generator,
    groups: Any = None,
    *,
    rescales: bool = False,
) -> None:
    """Make the head give ridge's probabilities.

    Under heavy noise those hardly vary, and a decoder's own noise hides them. So with `rescales`, a built-in decoder
    learns the logits at a fixed spread and with no dropout, and its last layer then takes them back to their own.
    """
    features = tokens.mean(dim=1, dtype=torch.float32)
    weight, bias = ridge_logits(features, candidates.cpu(), groups)
    if type(head) is LinearHead:
        head.linear.load_state_dict({"weight": weight, "bias": bias})
        return
    logits = (features @ weight.T + bias).to(candidates.device)  # [n, C]
    if not rescales or not (type(head) is DecoderHead or type(head) is GroupDecoderHead):
        _imitate(head.train(), tokens, logits, _RATE, generator)
        return
    centred = logits - (mean := logits.mean(dim=0))
    scale = (centred.square().mean().sqrt() / _SPREAD).clamp(min=_LEAST_SCALE)
    _imitate_once(head.eval(), tokens, centred / scale, generator)
    with torch.no_grad():
        head.train().weight.mul_(scale)
        head.bias.mul_(scale).add_(mean)


def _imitate_once(head: nn.Module, tokens: torch.Tensor, logits: torch.Tensor, generator: np.random.Generator) -> None:
    """Without dropout, these arguments decide the result. So the trials and methods with one head can share it."""

    def weights() -> Tensors:
        _imitate(head, tokens, logits, _RESCALED_RATE, generator)
        return tuple(part.cpu().clone() for part in head.state_dict().values())

    arrays = [fingerprint(part.numpy(force=True)) for part in (tokens, logits, *head.state_dict().values())]
    trained = [part.requires_grad for part in head.parameters()]
    key = "warm start", repr(head), logits.device, repr(generator.bit_generator.state), *arrays, *trained
    head.load_state_dict(dict(zip(head.state_dict(), reused(key, weights, copy=False), strict=True)))


def _imitate(
    head: nn.Module, tokens: torch.Tensor, logits: torch.Tensor, rate: float, generator: np.random.Generator
) -> None:
    optimizer = build_optimizer("adam", [item for item in head.parameters() if item.requires_grad], rate, 0)
    steps, targets = min(_STEPS, len(tokens)), logits.sigmoid()  # a small set needs fewer steps
    for step in range(steps):
        rows = generator.integers(len(tokens), size=_BATCH_SIZE)
        optimizer.param_groups[0]["lr"] = rate * rate_factor("one-cycle", step / steps)
        weighted_bce(head(tokens[rows].to(targets.device).float()).logits, targets[rows]).backward()
        optimizer.step()
        optimizer.zero_grad()


def ridge_logits(
    features: torch.Tensor, candidates: torch.Tensor, groups: Any = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return ridge's weight [C, F] and bias [C] as logits, by the sigmoid's tangent at each label's share."""
    design = Design(features.numpy(), standardize=False, intercept="free", device=torch.device("cpu"))
    problem = LeastSquares(design, candidates.numpy())
    weights = problem.ridge_weights(problem.leave_one_out_strength(groups))
    shares = problem.bias.clamp(_LEAST_SHARE, 1 - _LEAST_SHARE)
    weight, bias = design.to_linear_model(weights / (shares * (1 - shares)), shares.logit())
    return torch.tensor(weight).float(), torch.tensor(bias).float()

"""Optimisers, learning-rate schedules and weight averaging."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import nn

from pmlbench.hyperparameters import OptimizerName, Schedule

_MOMENTUM = 0.9
_RISING_SHARE, _FIRST_FACTOR = 0.2, 0.04  # of one cycle, as ASL's and CDCR's authors train
_AVERAGE_RAMP = 10


def build_optimizer(
    name: OptimizerName, parameters: Sequence[nn.Parameter], lr: float, weight_decay: float
) -> torch.optim.Optimizer:
    fused = parameters[0].device.type in ("cpu", "cuda")
    if name == "sgd":
        sgd = torch.optim.SGD(parameters, lr, momentum=_MOMENTUM, weight_decay=weight_decay, fused=fused)
        sgd.register_step_pre_hook(_start_momenta)
        return sgd
    adam = torch.optim.Adam if name == "adam" else torch.optim.AdamW
    return adam(parameters, lr, weight_decay=weight_decay, fused=fused)


def _start_momenta(optimizer: torch.optim.Optimizer, *_: object) -> None:
    """Start each momentum at zero, which gives the usual first step.

    Fused SGD would make them itself, but only all at once, so it fails on a parameter whose first gradient comes in a
    later phase. It also leaves them uninitialised if the first step is skipped for an overflow.
    """
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            if parameter.grad is not None and optimizer.state[parameter].get("momentum_buffer") is None:
                optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)


@contextmanager
def flushed_denormals() -> Iterator[None]:
    """Round denormals (in float32, below 1e-38) to zero in this thread. Some processors are slow with them.

    Adam's moments decay to such numbers wherever a gradient stays zero. They are far too small to move a weight.
    """
    already = sys.float_info.min / 2 == 0  # torch has no getter
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(already)


def match_layouts(optimizer: torch.optim.Optimizer) -> None:
    """Lay each loaded moment out as its parameter is. A fused step pairs them by their order in memory."""
    for parameter, state in optimizer.state.items():
        for key, value in state.items():
            if isinstance(value, torch.Tensor) and value.shape == parameter.shape:
                state[key] = torch.empty_like(parameter, dtype=value.dtype, device=value.device).copy_(value)


def rate_factor(schedule: Schedule, done: float) -> float:
    """Return the factor on the learning rate when the share `done` of a phase's steps has been taken."""
    if schedule == "constant":
        return 1
    if schedule == "cosine":
        return _falling(done)
    if done < _RISING_SHARE:
        return 1 - (1 - _FIRST_FACTOR) * _falling(done / _RISING_SHARE)
    return _falling((done - _RISING_SHARE) / (1 - _RISING_SHARE))


def _falling(done: float) -> float:
    return (1 + math.cos(math.pi * done)) / 2


@torch.no_grad()
def update_average(average: nn.Module, model: nn.Module, decay: float, steps: int) -> None:
    """Move `average` toward `model`. The decay starts low, so that a short fit forgets its random start."""
    decay = min(decay, (1 + steps) / (_AVERAGE_RAMP + steps))
    torch._foreach_lerp_(list(average.parameters()), list(model.parameters()), 1 - decay)
    for ours, theirs in zip(average.buffers(), model.buffers(), strict=True):
        ours.copy_(theirs)

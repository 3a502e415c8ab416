"""Finding, with no GPU, what would fail or stall on one. A training step runs on torch's `meta` device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.fx.experimental import _config
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pmlbench.arrays import Binary
from pmlbench.deep.hooks import Phase
from pmlbench.deep.inputs import Inputs
from pmlbench.deep.method import DeepMethod, prepare

META = torch.device("meta")
_aten = torch.ops.aten
_MAY_MIX_DEVICES = {_aten.copy_, _aten.index, _aten.index_put, _aten.index_put_}
_SIZED_BY_VALUES = {_aten.nonzero, _aten.masked_select, _aten._unique2, _aten.bincount, _aten.equal}


class StrayTensorError(Exception):
    """An operation mixes a tensor on the CPU with one on the device."""


class _Strict(TorchDispatchMode):
    """`meta` alone lets some operations mix devices, such as a matrix product. CUDA does not."""

    def __init__(self) -> None:
        super().__init__()
        self.waits: list[str] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operation, kwargs = func.overloadpacket, kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        if not any(tensor.is_meta for tensor in tensors):
            return func(*args, **kwargs)
        if operation is _aten._local_scalar_dense:  # any value will do, and the step can go on
            self.waits.append("reads a tensor's value, as .item(), float() or an `if` does")
            return torch.ones((), dtype=tensors[0].dtype).item()
        if operation is _aten._to_copy and kwargs.get("device", META) != META:
            self.waits.append("copies a tensor to the CPU")
            return torch.ones(tensors[0].shape, dtype=kwargs.get("dtype") or tensors[0].dtype)
        masked = operation is _aten.index and any(tensor.dtype == torch.bool for tensor in tensors[1:])
        if masked or operation in _SIZED_BY_VALUES:
            self.waits.append("makes a tensor whose size depends on values, as a boolean mask does")
        if operation not in _MAY_MIX_DEVICES and any(not tensor.is_meta and tensor.ndim for tensor in tensors):
            raise StrayTensorError(f"{operation.__name__} is given a tensor that stays on the CPU")
        return func(*args, **kwargs)


@dataclass
class _Epoch:
    phase: Phase
    candidates: torch.Tensor
    width: int
    number: int = 1

    def confidences(self) -> torch.Tensor:
        return torch.empty_like(self.candidates)

    def features(self) -> torch.Tensor:
        return torch.rand(len(self.candidates), self.width, generator=torch.Generator().manual_seed(0))

    def report(self, confidences: torch.Tensor, weights: torch.Tensor) -> None:
        pass


def step_on_meta(
    method: DeepMethod, inputs: Inputs, candidates: Binary, labels: Binary, label_names: Sequence[str] | None = None
) -> list[str]:
    """Run every phase's hooks and one step, and return the ways in which a step would wait. A stray tensor raises."""
    stepper = prepare(method, inputs, candidates, META, 0, label_names, labels if method.is_oracle else None)
    waits, width = [], inputs.encoder(standardize=False)[1]
    for phase in method.phases():
        stepper.phase, epoch = phase, _Epoch(phase, stepper.candidates, width)
        _watched(partial(method.before_epoch, epoch), may_wait=True)
        waits += _watched(lambda: stepper.take(stepper.load(np.arange(4), np.random.default_rng(0))))
        _watched(partial(method.after_epoch, epoch), may_wait=True)
    return list(dict.fromkeys(waits))


def _watched(work: Callable[[], object], *, may_wait: bool = False) -> list[str]:
    mode = _Strict()
    try:
        with mode, _config.patch(meta_nonzero_assume_all_nonzero=True):  # type: ignore[attr-defined, unused-ignore]
            work()
    except StrayTensorError:
        raise
    except Exception:
        if not (may_wait or mode.waits):  # what follows from a made-up value says nothing of the method
            raise
    return mode.waits

"""Finding, with no GPU, what would fail or stall on one. A training step runs on torch's `meta` device."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pmlbench.arrays import Binary
from pmlbench.deep.inputs import Inputs
from pmlbench.deep.method import DeepMethod

META = torch.device("meta")
_aten = torch.ops.aten
_MAY_MIX_DEVICES = {_aten.copy_, _aten.index, _aten.index_put, _aten.index_put_}
_SIZED_BY_VALUES = {_aten.nonzero, _aten.masked_select, _aten._unique2, _aten.bincount, _aten.equal}


class StrayTensorError(Exception):
    """An operation mixes a tensor on the CPU with one on the device."""


class SynchronisationError(Exception):
    """The host would have to wait for a value on the device."""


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
            raise SynchronisationError("makes a tensor whose size depends on values, as a boolean mask does")
        if operation not in _MAY_MIX_DEVICES and any(not tensor.is_meta and tensor.ndim for tensor in tensors):
            raise StrayTensorError(f"{operation.__name__} is given a tensor that stays on the CPU")
        return func(*args, **kwargs)


def step_on_meta(method: DeepMethod, inputs: Inputs, candidates: Binary, labels: Binary) -> list[str]:
    """Take a step in every phase, and return the ways in which the host would wait. A stray tensor raises."""
    stepper = method._prepare(inputs, candidates, META, 0, labels=labels if method.is_oracle else None)
    waits = []
    for phase in method.phases():
        stepper.phase = phase
        waits += _watched(lambda: stepper.take(stepper.load(np.arange(4), np.random.default_rng(0))))
    return list(dict.fromkeys(waits))


def _watched(step: Callable[[], object]) -> list[str]:
    mode = _Strict()
    try:
        with mode:
            step()
    except SynchronisationError as error:
        mode.waits.append(str(error))
    return mode.waits

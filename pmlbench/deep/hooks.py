"""What the training loop hands to a deep method, and what it takes from one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any, ClassVar, Literal, Protocol

import torch
from scipy.sparse import csr_array, issparse
from torch import nn

from pmlbench.arrays import Floats, Indices, is_too_large_when_dense
from pmlbench.blocks.heads import Output
from pmlbench.blocks.sparse_layer import SparseBatch
from pmlbench.deep.sparse_layer import as_tensor
from pmlbench.hyperparameters import Track

View = Literal["plain", "weak", "strong"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """The problem being fitted. Its tensors are on the CPU."""

    track: Track
    label_names: tuple[str, ...]
    candidates: torch.Tensor  # [n, C], float32
    labels: torch.Tensor | None  # [n, C], for an oracle only
    table: Floats | csr_array | None  # [n, d], where the inputs are feature rows; sparse if they came so
    groups: Indices | None = None  # [n], where some rows belong together, which any cross-validation must respect
    encoder: nn.Module  # a batch's inputs to tokens [B, T, F]
    token_width: int  # F

    @property
    def classes(self) -> int:
        return len(self.label_names)

    @cached_property
    def features(self) -> Floats | csr_array | None:
        """The table, made dense unless that would be huge."""
        table: Any = self.table
        return table.toarray() if issparse(table) and not is_too_large_when_dense(table) else table


class Views(Mapping[View, torch.Tensor]):
    """A batch's views. A sparse one becomes a dense tensor when it is first read."""

    def __init__(self, stored: dict[View, torch.Tensor | SparseBatch]) -> None:
        self.stored = stored

    def __getitem__(self, name: View) -> torch.Tensor:
        self.stored[name] = values = as_tensor(self.stored[name])
        return values

    def __iter__(self) -> Iterator[View]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)


@dataclass(frozen=True, kw_only=True, eq=False)
class Batch:
    """Some training rows, on the device."""

    candidates: torch.Tensor  # [B, C], float32
    rows: torch.Tensor  # [B], positions among the training rows
    views: Mapping[View, torch.Tensor]  # those that the method declares

    @property
    def inputs(self) -> torch.Tensor:
        """The first declared view."""
        return next(iter(self.views.values()))

    @property
    def packed_inputs(self) -> torch.Tensor | SparseBatch:
        """The same, for `step.forward` alone. Sparse rows stay sparse, which is much faster."""
        return next(iter(self.views.stored.values())) if isinstance(self.views, Views) else self.inputs


Loss = Callable[[Output, Batch], torch.Tensor]


@dataclass(frozen=True)
class Phase:
    """A stretch of training. The best epoch of any phase gives the final model."""

    name: str
    loss: Loss | None = None  # None means the method's `loss`
    epochs: int | None = None  # the most; None means the method's `epochs`
    rates: tuple[float, ...] = (1.0,)  # factors on the learning rate, one an epoch, repeated as needed
    early_stopping: bool = True
    # What returns to the best epoch so far when the phase ends. "weights" leaves the buffers of `state_` as they are.
    restore: Literal["everything", "weights", "nothing"] = "everything"
    trains: bool = True  # false leaves out the training pass, for a method that sets its weights in `before_epoch`


class State(nn.Module):
    """Whatever a method keeps besides its model. The loop moves, checkpoints and restores all that is assigned.

    A tensor becomes a buffer and must keep its shape. Parameters are trained. Something constant, which `setup`
    makes again anyway, can stay out of checkpoints: `register_buffer(name, tensor, persistent=False)`.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, torch.Tensor) and not isinstance(value, nn.Parameter) and name not in self._buffers:
            self.register_buffer(name, value)
        else:
            super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name)


class Epoch(Protocol):
    """One pass over the training rows."""

    phase: Phase
    number: int  # from 1 in each phase
    candidates: torch.Tensor  # [n, C], float32, on the device

    def confidences(self) -> torch.Tensor:
        """Score the training rows now, on the weak view and in evaluation mode: probabilities [n, C]."""

    def features(self) -> torch.Tensor:
        """Return the training rows as a shallow method would see them: [n, F], on the CPU, untouched by training."""

    def report(self, confidences: torch.Tensor, weights: torch.Tensor) -> None:
        """Have the runner measure how well these, both [n, C], tell true candidates from false."""


class Step(Protocol):
    """The parts of one training step, which see to precision and loss scaling."""

    phase: Phase
    optimizers: Sequence[torch.optim.Optimizer]

    def forward(self, inputs: torch.Tensor | SparseBatch, model: nn.Module | None = None) -> Output:
        """Run the method's model, or another such as a teacher."""

    def loss(self, output: Output, batch: Batch) -> torch.Tensor:
        """Return the phase's loss."""

    def update(self, loss: torch.Tensor, *optimizers: torch.optim.Optimizer) -> None:
        """Lower `loss` by a step of the given optimisers, or of all."""


class Trainable(Protocol):
    """What the loop and its steps need of a method. `DeepMethod` documents each part."""

    views: ClassVar[tuple[View, ...]]
    settings_: SimpleNamespace
    model_: nn.Module
    state_: State
    history_: list[dict[str, Any]]
    label_names_: tuple[str, ...]

    def frozen_twin(self) -> Any: ...
    def phases(self) -> Sequence[Phase]: ...
    def build_optimizers(self) -> Sequence[torch.optim.Optimizer]: ...
    def before_epoch(self, epoch: Epoch) -> None: ...
    def step(self, batch: Batch, step: Step) -> torch.Tensor: ...
    def loss(self, output: Output, batch: Batch) -> torch.Tensor: ...
    def after_epoch(self, epoch: Epoch) -> None: ...
    def log(self, **values: Any) -> None: ...

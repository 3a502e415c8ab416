"""Training steps: the model, its optimisers and its weight average, on a device."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn

from pmlbench.arrays import Indices
from pmlbench.blocks.devices import Precision, autocast, send
from pmlbench.blocks.encoders import one_token
from pmlbench.blocks.heads import Output
from pmlbench.blocks.sparse_layer import SparseBatch
from pmlbench.deep.hooks import Batch, Phase, Task, Trainable, Views
from pmlbench.deep.inputs import Inputs, Tokenizer
from pmlbench.deep.optimization import match_layouts, update_average
from pmlbench.deep.sparse_layer import in_form_of
from pmlbench.deep.token_scaling import token_scaler


def encoder_of(inputs: Inputs, settings: SimpleNamespace, tokenizer: Tokenizer = one_token) -> tuple[nn.Module, int]:
    """Return a fresh encoder as the settings ask, and the width of its tokens."""
    encoder, width = inputs.encoder(standardize=settings.standardize, tokenizer=tokenizer)
    if inputs.track == "frozen" and settings.feature_length and not settings.standardize:
        return token_scaler(inputs, settings.feature_length), width
    return encoder, width


class Stepper:
    """Takes a method's steps, with no host synchronisation. It is the `Step` that the method sees."""

    phase: Phase

    def __init__(
        self, method: Trainable, task: Task, inputs: Inputs, device: torch.device, precision: Precision
    ) -> None:
        self.method, self.inputs, self.device, self.precision = method, inputs, device, precision
        self.model = method.model_.to(device)
        self.state = method.state_.to(device)
        self.optimizers: Sequence[torch.optim.Optimizer] = method.build_optimizers()
        self.average = copy.deepcopy(self.model).requires_grad_(False) if method.settings_.ema else None
        self.candidates, self.labels = task.candidates.to(device), task.labels
        if method.settings_.compile:
            torch.compiler.reset()  # or a long-lived worker would reach the limit of recompilations, and run eagerly
        self._forward = torch.compile(self.model) if method.settings_.compile else self.model
        self._scaler = torch.amp.GradScaler(device.type, enabled=precision == "float16")
        self._base_rates = [group["lr"] for group in self._groups()]
        self._steps = 0

    @property
    def predictor(self) -> nn.Module:
        """The model that is scored and kept."""
        return self.model if self.average is None else self.average

    def load(self, rows: Indices, generator: np.random.Generator) -> Batch:
        settings, chosen, indices = self.method.settings_, self.inputs[rows], send(rows, self.device)
        views = {
            name: chosen.view(name if settings.augment else "plain", generator, self.device, settings.feature_dropout)
            for name in self.method.views
        }
        return Batch(candidates=self.candidates[indices], rows=indices, views=Views(views))

    def take(self, batch: Batch, rate_factor: float = 1) -> torch.Tensor:
        """Train on one batch, and return its loss."""
        for group, rate in zip(self._groups(), self._base_rates, strict=True):
            group["lr"] = rate * rate_factor
        loss = self.method.step(batch, self)
        self._steps += 1
        if self.average is not None:
            update_average(self.average, self.model, self.method.settings_.ema, self._steps)
        return loss.detach()

    def freeze_batch_norm(self) -> None:
        """Keep the pretrained statistics, under which the head was started. A batch's own would undo that start."""
        for module in self.model.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.eval()

    def reset_average(self) -> None:
        if self.average is not None:
            self.average.load_state_dict(self.model.state_dict())

    def forward(self, inputs: torch.Tensor | SparseBatch, model: nn.Module | None = None) -> Output:
        network: Any = self._forward if model is None else model
        with autocast(self.device, self.precision):
            output = network(in_form_of(network, inputs))
        return replace(output, logits=output.logits.float())

    def loss(self, output: Output, batch: Batch) -> torch.Tensor:
        return (self.phase.loss or self.method.loss)(output, batch)

    def update(self, loss: torch.Tensor, *optimizers: torch.optim.Optimizer) -> None:
        chosen = optimizers or self.optimizers
        for optimizer in chosen:
            optimizer.zero_grad()
        self._scaler.scale(loss).backward()
        for optimizer in chosen:
            self._scaler.step(optimizer)
        self._scaler.update()

    def weights(self) -> dict[str, Any]:
        """Return the live tensors of the model, its average and the method's state."""
        return {name: module.state_dict() for name, module in self._modules().items()}

    def restore(self, weights: dict[str, Any], *, buffers: bool = True) -> None:
        """Load what `weights` gave. Without `buffers`, those of the method's state keep their values."""
        kept = {} if buffers else dict(self.state.named_buffers())
        for name, module in self._modules().items():
            saved = weights[name]
            module.load_state_dict(
                {key: kept.get(key, value) for key, value in saved.items()} if name == "state" else saved
            )

    def state_dict(self) -> dict[str, Any]:
        return {
            "weights": self.weights(),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "scaler": self._scaler.state_dict(),
            "steps": self._steps,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.restore(saved["weights"])
        for optimizer, state in zip(self.optimizers, saved["optimizers"], strict=True):
            optimizer.load_state_dict(state)
            match_layouts(optimizer)
        if saved["scaler"]:
            self._scaler.load_state_dict(saved["scaler"])
        self._steps = saved["steps"]

    def _modules(self) -> dict[str, nn.Module]:
        return {"model": self.model, "state": self.state} | ({} if self.average is None else {"average": self.average})

    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]

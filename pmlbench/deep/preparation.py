"""Readying a deep method for its first step: its settings, its task, its model and its state."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING

import torch

from pmlbench.arrays import Binary
from pmlbench.deep.device import fastest_precision
from pmlbench.deep.hooks import State, Task
from pmlbench.deep.inputs import ImageRows, Inputs
from pmlbench.deep.seeding import seeded
from pmlbench.deep.stepping import Stepper

if TYPE_CHECKING:
    from pmlbench.deep.method import DeepMethod


def prepare(
    method: "DeepMethod",
    inputs: Inputs,
    candidates: Binary,
    device: torch.device,
    seed: int,
    label_names: Sequence[str] | None = None,
    labels: Binary | None = None,
) -> Stepper:
    """Build the model and the state, and put them on `device`."""
    method.settings_ = settings = SimpleNamespace(**method.resolve(inputs.track) | {"random_state": seed})
    method.row_shape_ = inputs.row_shape
    method.n_features_in_, method.rows_ = inputs.row_shape[-1], len(inputs)
    method.backbone_ = inputs.backbone if isinstance(inputs, ImageRows) else None
    method.label_names_ = tuple(map(str, range(candidates.shape[1]) if label_names is None else label_names))
    if settings.precision == "auto":  # a tabular network is too small to gain from mixed precision
        settings.precision = "float32" if inputs.track == "tabular" else fastest_precision(device)
    with seeded(device, seed, 0):
        task = task_of(method, inputs, candidates, labels)
        method.model_, method.state_ = method.build_model(task), State()
        method.setup(task)
        return Stepper(method, task, inputs, device, settings.precision)


def task_of(method: "DeepMethod", inputs: Inputs, candidates: Binary, labels: Binary | None) -> Task:
    """Return what a method's hooks are told. It must have its `settings_` and `label_names_`."""
    tokenize = method.takes == "tokens" and method.tokenizes
    encoder, token_width = inputs.encoder(standardize=method.settings_.standardize, tokenize=tokenize)
    return Task(
        track=inputs.track,
        label_names=method.label_names_,
        candidates=torch.tensor(candidates, dtype=torch.float32),
        labels=None if labels is None else torch.tensor(labels, dtype=torch.float32),
        features=inputs.read() if inputs.track == "tabular" else None,
        encoder=encoder,
        token_width=token_width,
    )

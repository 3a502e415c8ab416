"""Cutting rows into batches, and scoring them."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch
from torch import nn

from pmlbench.arrays import Indices
from pmlbench.blocks.devices import Precision, autocast
from pmlbench.deep.folding import folded, folding_pays
from pmlbench.deep.hooks import View
from pmlbench.deep.inputs import Inputs
from pmlbench.deep.sparse_layer import in_form_of

Loaded = TypeVar("Loaded")

_GPU_SCORING_VALUES = 128 * 224 * 224 * 3  # input values in a batch; with no gradients, less memory than training takes
_GPU_SCORING_ROWS = 1024  # a decoder's activations grow with the labels too


def cut(order: Indices, size: int) -> list[Indices]:
    """Cut `order` into batches. A single last row joins the batch before it, as batch-norm needs two."""
    starts = range(size, len(order) - (size > 1), size)
    return np.split(order, starts)


def loaded(batches: Sequence[Indices], load: Callable[[Indices], Loaded], device: torch.device) -> Iterator[Loaded]:
    """Yield each batch as `load` makes it. While a CUDA device works on one, a thread prepares the next."""
    if device.type != "cuda":  # MPS is not safe to drive from two threads (pytorch#197805)
        yield from map(load, batches)
        return
    with ThreadPoolExecutor(1) as thread:
        # A new thread starts on the first GPU, and would pin its memory there.
        thread.submit(torch.cuda.set_device, torch.cuda.current_device() if device.index is None else device.index)
        ahead = thread.submit(load, batches[0])
        for rows in batches[1:]:
            ready, ahead = ahead.result(), thread.submit(load, rows)
            yield ready
        yield ahead.result()


def scoring_batch_size(inputs: Inputs, device: torch.device) -> int:
    """A CPU is fastest with a batch that stays in its cache, and a GPU with one that outlasts its kernel launches."""
    if device.type != "cuda":
        return inputs.scoring_batch_size
    return max(min(_GPU_SCORING_VALUES // math.prod(inputs.row_shape), _GPU_SCORING_ROWS), inputs.scoring_batch_size)


@torch.no_grad()
def logits_of(
    model: nn.Module,
    inputs: Inputs,
    device: torch.device,
    precision: Precision,
    view: View = "plain",
    generator: np.random.Generator | None = None,
) -> torch.Tensor:
    """Return the logits [n, C] of every row, in evaluation mode."""
    draws = generator or np.random.default_rng(0)
    batches = cut(np.arange(len(inputs)), scoring_batch_size(inputs, device))
    was_training = model.training
    model.eval()
    scorer = model
    if inputs.track == "finetune" and folding_pays(len(inputs), device):
        scorer = folded(model, inputs[batches[0][:1]].view("plain", draws, device, 0))
    with autocast(device, precision):
        views = loaded(batches, lambda rows: inputs[rows].view(view, draws, device, 0), device)
        logits = torch.cat([scorer(in_form_of(scorer, values)).logits.float() for values in views])
    model.train(was_training)
    return logits

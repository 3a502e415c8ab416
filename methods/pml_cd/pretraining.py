"""Pre-training the calibrator, on histograms from runs in which the true candidates are known."""

from typing import Any

import torch
from torch.nn.functional import mse_loss

from pmlbench.deep.seeding import seeded

from .calibrator import Calibrator, histograms, target_curves

STEPS, RATE, WEIGHT_DECAY = 2000, 1e-2, 5e-5  # the authors'


def pretrain(counts: Any, true_counts: Any, origin: dict[str, Any]) -> Calibrator:
    """Learn from candidates and true candidates by bin, both [examples, K]: an example a run, epoch and class."""
    counts, true_counts = torch.tensor(counts, dtype=torch.float32), torch.tensor(true_counts, dtype=torch.float32)
    with seeded(torch.device("cpu"), 0):
        calibrator = Calibrator()
    errors = descend(calibrator, histograms(counts), target_curves(counts, true_counts), STEPS)
    calibrator.origin = origin | {"examples": len(counts), "mean_squared_error": round(errors[-1], 5)}
    return calibrator


def descend(calibrator: Calibrator, inputs: torch.Tensor, targets: torch.Tensor, steps: int) -> list[float]:
    """Take full-batch steps, and return the mean squared error before the first and after each."""
    optimizer = torch.optim.Adam(calibrator.parameters(), RATE, weight_decay=WEIGHT_DECAY)
    error = mse_loss(calibrator(inputs), targets)
    errors = [error.item()]
    for _ in range(steps):
        optimizer.zero_grad()
        error.backward()
        optimizer.step()
        error = mse_loss(calibrator(inputs), targets)
        errors.append(error.item())
    return errors

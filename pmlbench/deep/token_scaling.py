"""Bringing every frozen backbone's features to one scale, so that one learning rate suits them all."""

import math

import numpy as np
import torch

from pmlbench.blocks.encoders import Standardizer
from pmlbench.deep.inputs import Inputs

_MEASURED_ROWS = 512
# The length of the mean feature, as a share of the spread around it. It is ResNet-50's. Features with no mean leave
# Adam only the bias to lower all logits with, which then takes longer than the patience.
_OFFSET = 0.6


def token_scaler(inputs: Inputs, length: float) -> Standardizer:
    """Return what moves and scales tokens [B, T, F] so that the pooled features lie about `length` from their mean.

    One factor serves all channels, so a ridge regression with an intercept gives the same predictions as before.
    """
    sample = inputs[np.arange(0, len(inputs), math.ceil(len(inputs) / _MEASURED_ROWS))]
    features = torch.tensor(sample.read()).mean(dim=1, dtype=torch.float32)  # [n, F]
    spread = features.var(dim=0, correction=0).sum().sqrt()
    spread = spread.where(spread > 0, 1)
    return Standardizer(features.mean(dim=0) - _OFFSET * spread / math.sqrt(features.shape[1]), spread / length)

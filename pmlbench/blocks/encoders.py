"""Encoders for inputs that are already numbers."""

import torch
from torch import nn

from pmlbench.blocks.layers import Dropout, Linear


class Standardizer(nn.Module):
    """Centres and scales the last dimension by the training rows' figures."""

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, mean: torch.Tensor, deviation: torch.Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("deviation", deviation)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        centred = values - self.mean
        centred /= self.deviation  # a second array would take as long as the division
        return centred


class FeatureTokenizer(nn.Sequential):
    """One hidden layer, cut into `tokens` of that `width`, because attention over a single token is trivial."""

    TOKENS, WIDTH, DROPOUT = 4, 128, 0.1

    def __init__(self, features: int, width: int = WIDTH, tokens: int = TOKENS) -> None:
        super().__init__(
            Linear(features, tokens * width),
            nn.ReLU(),
            Dropout(self.DROPOUT),
            nn.Unflatten(1, (tokens, width)),
        )


def one_token(features: int) -> tuple[nn.Module, int]:
    """Return a table's encoder that has no weights, and its width: each row [d] becomes one token [1, d]."""
    return nn.Unflatten(1, (1, features)), features

"""A frozen backbone's feature maps, computed once and cached."""

from functools import cache as memoize
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pmlbench.data import cache
from pmlbench.data.images import Images
from pmlbench.deep.backbones import Backbone
from pmlbench.deep.device import send
from pmlbench.deep.folding import folded

_BATCH_SIZE = {"cpu": 8}  # activations of a small batch stay in the processor's cache
_ACCELERATOR_BATCH_SIZE = 128


def cached_tokens(images: Images, backbone: Backbone, grid: int, device: torch.device) -> NDArray[np.float16]:
    """Return [n, grid², F], memory-mapped. There is no mixed precision, so machines differ only by rounding."""

    @memoize
    def encoder() -> torch.nn.Module:
        example = send(images.read(range(1), backbone.image_size), device)
        return folded(backbone.encoder().to(device).eval(), example)

    @torch.no_grad()
    def extract(rows: range) -> NDArray[Any]:
        tokens = encoder()(send(images.read(rows, backbone.image_size), device))
        return pool_to_grid(tokens, backbone.token_shape[0], grid).cpu().numpy()

    return cache.array(
        "features",
        {
            "images": images.digest,
            "weights": backbone.digest,
            "size": backbone.image_size,
            "normalization": [backbone.mean, backbone.deviation],
            "grid": grid,
        },
        shape=(len(images), grid**2, backbone.token_shape[1]),
        dtype=np.float16,
        compute=extract,
        block_rows=_BATCH_SIZE.get(device.type, _ACCELERATOR_BATCH_SIZE),
    )


def pool_to_grid(tokens: torch.Tensor, side: int, grid: int) -> torch.Tensor:
    """Average [B, side², F] over grid × grid cells of equal area.

    Adaptive pooling would count twice the positions that straddle two cells. Here they are shared out, so
    the mean of the tokens is the backbone's own pooled feature, whatever the grid.
    """
    edges = torch.linspace(0, side, grid + 1, device=tokens.device)[:, None]
    positions = torch.arange(side, device=tokens.device)
    shares = (edges[1:].minimum(positions + 1) - edges[:-1].maximum(positions)).clamp(min=0) * grid / side
    return torch.kron(shares, shares) @ tokens  # [grid², side²] @ [B, side², F]

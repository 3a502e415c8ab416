"""A frozen backbone's feature maps, computed once and cached."""

from collections.abc import Callable
from functools import cache as memoize

import numpy as np
import torch
from numpy.typing import NDArray

from pmlbench.blocks.devices import autocast, fastest_precision, send
from pmlbench.data import cache
from pmlbench.data.images import Images
from pmlbench.deep.backbones import Backbone
from pmlbench.deep.folding import folded, folding_pays
from pmlbench.hyperparameters import Precision

Tokens = NDArray[np.float16]


def extractor(images: Images, backbone: Backbone, grid: int, device: torch.device) -> Callable[[range], Tokens]:
    """Return a function from rows to tokens [rows, grid², F]. It computes in the backbone's precision, if it can."""
    precision = usable_precision(backbone.precision, device)

    @memoize
    def encoder() -> torch.nn.Module:
        network: torch.nn.Module = backbone.encoder().to(device).eval()
        if folding_pays(len(images), device):
            network = folded(network, send(images.read(range(1), backbone.image_size), device))
        return network if precision == "float32" else _for_bfloat16(network, device)

    @torch.no_grad()
    def batch(rows: range) -> Tokens:
        network, pixels = encoder(), send(images.read(rows, backbone.image_size), device)
        with autocast(device, precision):
            tokens = network(pixels)
        return pool_to_grid(tokens.float(), backbone.token_shape[0], grid).cpu().numpy().astype(np.float16)

    size = _batch_size(device)
    return lambda rows: np.concatenate([batch(rows[start : start + size]) for start in range(0, len(rows), size)])


def usable_precision(wanted: Precision, device: torch.device) -> Precision:
    """Return bfloat16 if it is wanted and the hardware has it. Emulated, it is slow; and float16 can overflow."""
    return "bfloat16" if wanted == fastest_precision(device) == "bfloat16" else "float32"


def _for_bfloat16(network: torch.nn.Module, device: torch.device) -> torch.nn.Module:
    """Round once the weights that autocast would round in every batch. Norms and embeddings stay in float32."""
    # Without AMX, torch's fused attention on a CPU takes twice as long as the plain products and softmax.
    unfuses = device.type == "cpu" and not torch.cpu._is_amx_tile_supported()
    for module in network.modules():
        if type(module) in (torch.nn.Linear, torch.nn.Conv2d):  # a subclass may transform its weights
            module.bfloat16()
        elif unfuses and hasattr(module, "fused_attn"):
            module.fused_attn = False  # type: ignore[assignment, unused-ignore]
    return network


def cached_tokens(images: Images, backbone: Backbone, grid: int, device: torch.device) -> Tokens:
    """Return the tokens of every image, memory-mapped."""
    return cache.array(
        "features",
        cache_key(images, backbone, grid),
        shape=(len(images), grid**2, backbone.token_shape[1]),
        dtype=np.float16,
        compute=extractor(images, backbone, grid, device),
        block_rows=_batch_size(device),
    )


def is_cached(images: Images, backbone: Backbone, grid: int) -> bool:
    return cache.has_array("features", cache_key(images, backbone, grid))


def cache_key(images: Images, backbone: Backbone, grid: int) -> dict[str, object]:
    key: dict[str, object] = {
        "images": images.digest,
        "weights": backbone.digest,
        "size": backbone.image_size,
        "normalization": [backbone.mean, backbone.deviation],
        "grid": grid,
    }
    key |= {} if backbone.pooling == "mean" else {"pooling": backbone.pooling}
    return key | ({} if backbone.precision == "float32" else {"precision": backbone.precision})


def _batch_size(device: torch.device) -> int:
    return 4 if device.type == "cpu" else 128  # activations of a small batch stay in the processor's cache


def pool_to_grid(tokens: torch.Tensor, side: int, grid: int) -> torch.Tensor:
    """Average [B, side², F] over grid × grid cells of equal area.

    Adaptive pooling would count twice the positions that straddle two cells. Here they are shared out, so
    the mean of the tokens is the backbone's own pooled feature, whatever the grid.
    """
    edges = torch.linspace(0, side, grid + 1, device=tokens.device)[:, None]
    positions = torch.arange(side, device=tokens.device)
    shares = (edges[1:].minimum(positions + 1) - edges[:-1].maximum(positions)).clamp(min=0) * grid / side
    return torch.kron(shares, shares) @ tokens  # [grid², side²] @ [B, side², F]

"""From pixels to tokens: a network's last map, whose mean is the feature that the network was trained to give."""

import math
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import nn

from pmlbench.hyperparameters import Pooling

_WITHOUT_CHANNELS_LAST = {"mps"}  # whose batch-norm gives wrong gradients in that layout (pytorch#175189)
_ROUNDING = 1e-4  # relative; two ways to take one mean differ by far less
_TINY = 1e-12


class ImageEncoder(nn.Module):
    """Pixels [B, H, W, 3] in 0..255 to tokens [B, T, F] in reading order."""

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(
        self, network: nn.Module, mean: tuple[float, ...], deviation: tuple[float, ...], pooling: Pooling
    ) -> None:
        super().__init__()
        self.network: Any = network.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
        self.pooling = pooling
        self.register_buffer("mean", 255 * torch.tensor(mean))
        self.register_buffer("deviation", 255 * torch.tensor(deviation))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        features, patches = self._features_and_patches(pixels)
        if self.pooling == "mean":
            return patches
        pooled = self.network.forward_head(features, pre_logits=True).float()
        if self.pooling == "both":
            return torch.cat([pooled[:, None].expand(-1, patches.shape[1], -1), patches.float()], dim=2)
        return _with_mean(patches.float(), pooled)

    def own_pooling(self, pixels: torch.Tensor) -> Pooling:
        """Return how the network pools: by the mean of its last map, as a ResNet does, or in its head's own way."""
        features, patches = self._features_and_patches(pixels)
        if not hasattr(self.network, "forward_head"):
            return "mean"
        pooled, mean = self.network.forward_head(features, pre_logits=True), patches.mean(dim=1)
        return "mean" if pooled.shape == mean.shape and (pooled - mean).norm() <= _ROUNDING * mean.norm() else "head"

    def _features_and_patches(self, pixels: torch.Tensor) -> tuple[Any, torch.Tensor]:
        """Return what the network hands to its head, and its last map [B, T, F]."""
        images = ((pixels - self.mean) / self.deviation).permute(0, 3, 1, 2)  # channels-last, with no copy
        if images.device.type in _WITHOUT_CHANNELS_LAST:
            images = images.contiguous()
        if type(self.network).__name__ == "PoolingVisionTransformer":
            return _pit_features_and_patches(self.network, images)
        features = self.network.forward_features(images)
        maps = features[-1] if isinstance(features, list) else features  # of several scales, the coarsest comes last
        if maps.ndim == 3:  # a transformer: leave out its class and register tokens, which some do not declare
            patches = math.isqrt(maps.shape[1] - getattr(self.network, "num_prefix_tokens", 0)) ** 2
            return features, maps[:, -patches:]
        if getattr(self.network, "output_fmt", "NCHW") != "NHWC":
            maps = maps.permute(0, 2, 3, 1)
        return features, maps.flatten(1, 2)

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        """Every move to a device comes through here, so the weights' layout follows their device."""
        super()._apply(fn, recurse)
        plain = self.mean.device.type in _WITHOUT_CHANNELS_LAST
        self.network.to(memory_format=torch.contiguous_format if plain else torch.channels_last)
        return self


def _with_mean(patches: torch.Tensor, pooled: torch.Tensor) -> torch.Tensor:
    """Return tokens whose mean is `pooled` [B, F], and which vary over the image as the `patches` [B, T, F'] do.

    A head may normalise the map or change its width. So the variation is given the scale of `pooled`, which it would
    otherwise drown in half precision, and is cut or repeated to its width.
    """
    pooled = pooled[:, None]
    sizes = [values.square().mean(dim=(1, 2), keepdim=True).clamp(min=_TINY).sqrt() for values in (pooled, patches)]
    variation = (patches - patches.mean(dim=1, keepdim=True)) * (sizes[0] / sizes[1])
    return pooled + variation.tile(math.ceil(pooled.shape[2] / patches.shape[2]))[..., : pooled.shape[2]]


def _pit_features_and_patches(network: Any, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """PiT returns its class tokens alone. Take its last map, shifted to have their mean."""
    maps: list[torch.Tensor] = []
    with network.transformers.register_forward_hook(lambda _module, _inputs, output: maps.append(output[0])):
        features = network.forward_features(images)
    patches = network.norm(maps[0].flatten(2).transpose(1, 2))
    return features, patches - patches.mean(dim=1, keepdim=True) + features.mean(dim=1, keepdim=True)

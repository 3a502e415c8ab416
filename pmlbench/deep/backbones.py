"""Pretrained image networks, and finding their weights."""

import copy
import math
import pickle
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import nn

from pmlbench.deep.hub_names import timm_name
from pmlbench.deep.image_encoder import ImageEncoder
from pmlbench.digests import digest_array, digest_json
from pmlbench.draws import uniforms
from pmlbench.errors import InputError, unknown_name
from pmlbench.hyperparameters import Normalization, Pooling, Precision

RANDOM_PATCHES = "random-patches"
_WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")
# DINOv2 was trained at this size, and only briefly at timm's 518, which has five times the patches.
_DINOV2, _DINOV2_SIZE = "dinov2", 224


class RandomPatches(nn.Module):
    """A backbone with no download: fixed random filters on 8 × 8 patches, one token a patch."""

    PATCH, FILTERS = 8, 256
    pretrained_cfg = {"mean": (0.0,) * 3, "std": (1.0,) * 3, "input_size": (3, 16, 16)}

    def __init__(self) -> None:
        super().__init__()
        self.filters = nn.Conv2d(3, self.FILTERS, self.PATCH, stride=self.PATCH, bias=False)
        weights = uniforms((self.FILTERS, 1, self.PATCH, self.PATCH), 0, RANDOM_PATCHES) - 0.5
        self.filters.weight = nn.Parameter(torch.tensor(weights, dtype=torch.float32).repeat(1, 3, 1, 1))

    def forward_features(self, images: torch.Tensor) -> torch.Tensor:
        return self.filters(images).relu()


@dataclass(frozen=True, eq=False)
class Backbone:
    """A network with its weights, and the size and scale of the pixels that it is given."""

    name: str
    image_size: int
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    network: nn.Module
    pooling: Pooling = "mean"
    precision: Precision = "float32"  # in which its frozen features are extracted

    def encoder(self) -> ImageEncoder:
        """Return a fresh copy, to train or to move to a device."""
        return ImageEncoder(copy.deepcopy(self.network), self.mean, self.deviation, self.pooling)

    @cached_property
    def digest(self) -> str:
        weights = self.network.state_dict()
        if _DINOV2 in self.name and self.image_size != self.network.pretrained_cfg["input_size"][-1]:  # type: ignore[index]
            weights.pop("pos_embed", None)  # timm has resampled it, so its last bits differ between processors
        return digest_json({key: digest_array(tensor.numpy()) for key, tensor in weights.items()})

    @cached_property
    def token_shape(self) -> tuple[int, int]:
        """The side of the feature map, and F."""
        _, tokens, width = self._try(ImageEncoder.forward).shape
        return math.isqrt(tokens), width

    def with_own_pooling(self) -> "Backbone":
        """Return the backbone whose tokens have the network's own pooled feature as their mean.

        DINOv2's is the class token beside the mean of the patches, as in its authors' linear classifiers.
        """
        pooling = self._try(ImageEncoder.own_pooling)
        return replace(self, pooling="both" if _DINOV2 in self.name else pooling)

    @torch.no_grad()
    def _try(self, function: Callable[[ImageEncoder, torch.Tensor], Any]) -> Any:
        """Apply a function of the encoder to one image of noise."""
        pixels = 255 * uniforms((1, self.image_size, self.image_size, 3), 0, "image")
        try:
            return function(self.encoder().eval(), torch.tensor(pixels, dtype=torch.float32))
        except (RuntimeError, AssertionError) as error:  # timm asserts on a size that a model cannot take
            raise InputError(
                f"{self.name} cannot take images of {self.image_size} px ({error}); change --image-size."
            ) from error


def load_backbone(
    spec: str, image_size: int | None, normalization: Normalization, precision: Precision = "float32"
) -> Backbone:
    """Load a timm name, "ARCHITECTURE=FILE", or a weights file that is named after its architecture."""
    network: Any
    with torch.random.fork_rng(devices=[]):  # building a network draws weights that are then replaced
        if spec.lower() == RANDOM_PATCHES:
            name, network = RANDOM_PATCHES, RandomPatches()
        else:
            name, weights = _split(spec)
            image_size = image_size or (_DINOV2_SIZE if _DINOV2 in name else None)
            name, network = _load_timm(name, weights, image_size)
    config = network.pretrained_cfg
    mean, deviation = (config["mean"], config["std"]) if normalization == "backbone" else ([0] * 3, [1] * 3)
    return Backbone(
        name=name,
        image_size=image_size or config["input_size"][-1],
        mean=tuple(map(float, mean)),
        deviation=tuple(map(float, deviation)),
        network=network.eval(),
        precision=precision,
    ).with_own_pooling()


def bare_backbone(
    name: str,
    image_size: int,
    mean: tuple[float, ...],
    deviation: tuple[float, ...],
    pooling: Pooling = "mean",
    precision: Precision = "float32",
) -> Backbone:
    """Build a backbone's network with nothing downloaded, for weights that are at hand."""
    network: nn.Module = RandomPatches()
    if name != RANDOM_PATCHES:
        import timm

        architecture = name.partition("=")[0]
        if not re.fullmatch(r"[\w.]+", architecture) or not timm.is_model(architecture):  # never a hub's address
            raise InputError(f'timm has no backbone "{architecture}"; upgrade it.')
        config = timm.get_pretrained_cfg(architecture)
        options: dict[str, Any] = {"img_size": image_size} if config and config.fixed_input_size else {}
        network = timm.create_model(architecture, pretrained=False, num_classes=0, **options)
    return Backbone(name, image_size, mean, deviation, network.eval(), pooling, precision)


def _load_timm(name: str, weights: Path | None, image_size: int | None) -> tuple[str, nn.Module]:
    import timm  # takes seconds, which the demo and the tabular track need not wait for

    cure = "give a timm name, or local weights as ARCHITECTURE=FILE"
    try:
        config = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # a known architecture with an unknown tag
        config = None
    if "/" in name and (nearest := timm_name(name)):
        raise InputError(
            f'"{name}" is a Hugging Face name, but --backbone takes timm\'s; use its nearest, "{nearest}".'
        )
    if config is None:
        raise unknown_name("backbone", name, [*timm.list_pretrained(), RANDOM_PATCHES], otherwise=cure)
    # With `custom_load`, timm would read a local file of some ViTs as Google's .npz.
    overlay = {"file": str(weights), "custom_load": False}
    options: dict[str, Any] = {"pretrained_cfg_overlay": overlay} if weights else {}
    if image_size and config.fixed_input_size:
        options["img_size"] = image_size
    try:
        network = timm.create_model(name, pretrained=True, num_classes=0, **options)
    except (OSError, RuntimeError, KeyError, EOFError, pickle.UnpicklingError, SafetensorError) as error:
        cause = textwrap.shorten(str(error), 200)
        if weights:
            raise InputError(f"{weights} does not hold weights of {name} ({cause}); {cure}.") from error
        raise InputError(
            f"the weights of {name} could not be fetched ({cause}); connect to huggingface.co, "
            f"or give a local copy as {name}=FILE."
        ) from error
    return (f"{name}={weights.name}" if weights else name), network


def _split(spec: str) -> tuple[str, Path | None]:
    if not spec.lower().endswith(_WEIGHT_SUFFIXES) and "=" not in spec:
        return spec.lower(), None
    named = "=" in spec and not Path(spec).is_file()
    name, file = spec.split("=", 1) if named else (Path(spec).stem, spec)
    weights = Path(file).expanduser()
    if not weights.is_file():
        raise InputError(f"the weights file {weights} does not exist; correct --backbone.")
    return name.lower(), weights

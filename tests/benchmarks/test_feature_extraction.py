"""Extracting a frozen backbone's features."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from pmlbench.blocks.devices import choose_device, fastest_precision
from pmlbench.data.images import ImageArray
from pmlbench.deep.backbones import bare_backbone
from pmlbench.deep.features import extractor


@pytest.mark.parametrize("name", ["vit_small_patch14_dinov2.lvd142m", "resnet50.a1_in1k"])
def test_extraction_in_bfloat16(name, compare):
    device = choose_device("auto")
    if fastest_precision(device) != "bfloat16":
        pytest.skip("needs hardware with bfloat16")
    rows = range(8 if device == torch.device("cpu") else 512)
    images = ImageArray(np.random.default_rng(0).integers(256, size=(len(rows), 224, 224, 3), dtype=np.uint8))
    backbone = bare_backbone(name, 224, (0.5,) * 3, (0.25,) * 3)
    half, full = (extractor(images, replace(backbone, precision=one), 3, device) for one in ("bfloat16", "float32"))

    compare(lambda: half(rows), lambda: full(rows), what=f"features of {name} in bfloat16, against float32", target=2)

"""Frozen features in bfloat16, and the names that lead to a backbone."""

from dataclasses import replace

import numpy as np
import pytest
import timm
import torch

from pmlbench.data.images import ImageArray
from pmlbench.deep import features
from pmlbench.deep.backbones import Backbone, load_backbone
from pmlbench.deep.inputs import TokenRows
from pmlbench.deep.token_scaling import token_scaler
from pmlbench.errors import InputError

CPU = torch.device("cpu")
IMAGES = ImageArray(np.random.default_rng(0).integers(256, size=(5, 32, 32, 3), dtype=np.uint8))
NETWORKS = {
    "test_resnet": {},
    "vit_tiny_patch16_224": {"depth": 1, "img_size": 32},
    "convnext_atto": {"depths": [1] * 4, "dims": [8] * 4},
    "test_nfnet": {},  # its convolutions standardise their weights
}


def small(name):
    torch.manual_seed(0)
    network = timm.create_model(name, num_classes=0, **NETWORKS[name]).eval()
    return Backbone(name, 32, (0.5,) * 3, (0.25,) * 3, network, precision="bfloat16").with_own_pooling()


def hardware(monkeypatch, precision):
    monkeypatch.setattr(features, "fastest_precision", lambda _: precision)


@pytest.mark.parametrize("name", NETWORKS)
def test_features_in_bfloat16_are_near_those_in_float32_and_cached_apart(name, monkeypatch):
    hardware(monkeypatch, "bfloat16")
    backbone = small(name)

    half = features.cached_tokens(IMAGES, backbone, 1, CPU).astype(float)
    full = features.cached_tokens(IMAGES, replace(backbone, precision="float32"), 1, CPU).astype(float)

    assert 0 < np.linalg.norm(half - full) < 0.03 * np.linalg.norm(full)
    assert {weight.dtype for weight in backbone.network.parameters()} == {torch.float32}


@pytest.mark.parametrize("fastest", ["float32", "float16"])
def test_hardware_without_bfloat16_extracts_in_float32(fastest, monkeypatch):
    hardware(monkeypatch, fastest)
    backbone = small("vit_tiny_patch16_224")

    asked, full = (
        features.extractor(IMAGES, one, 1, CPU) for one in (backbone, replace(backbone, precision="float32"))
    )

    np.testing.assert_array_equal(asked(range(5)), full(range(5)))


def test_dinov2_runs_at_224_pixels_under_a_digest_that_resampling_cannot_change(monkeypatch):
    create = timm.create_model

    def untrained(name, pretrained, **options):
        torch.manual_seed(0)
        return create(name, depth=1, embed_dim=12, **options)

    monkeypatch.setattr(timm, "create_model", untrained)
    first, resampled, other = (load_backbone("vit_small_patch14_dinov2.lvd142m", None, "backbone") for _ in range(3))
    resampled.network.pos_embed.data += 1e-8
    other.network.cls_token.data += 1e-8

    assert (first.image_size, first.token_shape[0]) == (224, 16)
    assert first.digest == resampled.digest != other.digest


@pytest.mark.parametrize(
    ("given", "suggested"),
    [
        ("facebook/dinov2-small", "vit_small_patch14_dinov2.lvd142m"),
        ("facebook/dinov2-with-registers-base", "vit_base_patch14_reg4_dinov2.lvd142m"),
        ("facebook/dino-vits16", "vit_small_patch16_224.dino"),
        ("google/siglip-base-patch16-224", "vit_base_patch16_siglip_224.webli"),
        ("google/mobilenet_v2_1.0_224", "mobilenetv2_"),
        ("openai/clip-vit-base-patch32", "vit_base_patch32_clip_224.openai"),
        ("microsoft/resnet-50", "resnet50."),
        ("hf-hub:timm/resnet18.tv_in1k", "resnet18.tv_in1k"),
    ],
)
def test_a_name_from_hugging_face_gets_timms_name_suggested(given, suggested):
    with pytest.raises(InputError, match=f'Hugging Face.*"{suggested}'):
        load_backbone(given, None, "backbone")


def test_a_hugging_face_model_with_no_relative_in_timm_is_an_unknown_backbone():
    with pytest.raises(InputError, match=r"unknown backbone.*give a timm name"):
        load_backbone("google-bert/bert-base-uncased", None, "backbone")


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (50, -300), (0.01, 0.2)])
def test_scaled_tokens_do_not_depend_on_the_backbones_scale_or_mean(scale, shift):
    tokens = np.float32([[[0, 0], [2, 0]], [[4, 8], [10, 8]]])  # pooled, (1, 0) and (7, 8) lie 5 from their mean (4, 4)
    given = scale * tokens + shift

    scaled = token_scaler(TokenRows(given), 10)(torch.tensor(given))

    np.testing.assert_allclose(scaled, 2 * (tokens - 4) + 6 / np.sqrt(2), atol=1e-4)

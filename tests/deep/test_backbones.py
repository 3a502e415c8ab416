"""Networks from timm whose last features are not a plain map."""

import shlex
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

import pmlbench
from pmlbench.deep import features as extraction
from pmlbench.deep.backbones import Backbone, load_backbone
from pmlbench.deep.features import pool_to_grid
from pmlbench.report.board import tabulate_runs
from pmlbench.report.commands import command
from pmlbench.report.render import gather
from pmlbench.runner.plan import plan
from pmlbench.runner.suite import load_suite
from pmlbench.store.folder import Store

NARROW = {"depth": 1, "embed_dim": 24, "num_heads": 2}
# Each at a fraction of its size, with the side of its last map at 96 px.
SMALL = {
    "coat_lite_tiny": ({"serial_depths": [1] * 4, "embed_dims": [16] * 4}, 3),
    "coat_tiny": ({"serial_depths": [1] * 4, "embed_dims": [16] * 4, "parallel_depth": 1}, 3),
    "volo": ({"layers": [1] * 4, "embed_dims": [24, 48, 48, 48], "num_heads": [2] * 4}, 6),
    "crossvit_tiny_240": ({"depth": [[1, 1, 0]], "embed_dim": [12, 24], "img_scale": (1.0, 1.0)}, 6),
    "pit_ti_224": ({"depth": [1] * 3, "base_dims": [4] * 3}, 3),
    "pit_ti_distilled_224": ({"depth": [1] * 3, "base_dims": [4] * 3}, 3),
    "vit_tiny_patch16_224": (NARROW, 6),
    "deit_tiny_distilled_patch16_224": (NARROW, 6),
    "vit_small_patch14_reg4_dinov2": (NARROW | {"patch_size": 16}, 6),
    "vit_base_patch16_siglip_224": (NARROW, 6),
    "convnext_atto": ({"depths": [1] * 4, "dims": [8] * 4}, 3),  # its head normalises the mean
    "mobilenetv3_small_050": ({}, 3),  # its head widens the mean
}


def small(name):
    build = timm.models.volo.VOLO if name == "volo" else partial(timm.create_model, name)  # its names fix its size
    size = {} if name.startswith(("convnext", "mobilenet")) else {"img_size": 96}
    network = build(num_classes=0, **size, **SMALL[name][0]).eval()
    return Backbone(name, 96, (0,) * 3, (1,) * 3, network).with_own_pooling()


@pytest.mark.parametrize("name", SMALL)
def test_tokens_form_a_square_map_that_can_be_pooled(name):
    backbone, side = small(name), SMALL[name][1]

    tokens = backbone.encoder()(255 * torch.rand(2, 96, 96, 3))

    assert tokens.shape == (2, side**2, backbone.token_shape[1])
    varying = slice(tokens.shape[2] // 2 if "dinov2" in name else 0, None)  # its first half is the class token
    assert pool_to_grid(tokens, backbone.token_shape[0], 2).std(dim=1)[:, varying].min() > 0


@pytest.mark.parametrize("name", SMALL)
def test_the_mean_of_the_tokens_is_the_networks_own_feature_in_half_precision_too(name):
    backbone, images = small(name), torch.rand(2, 3, 96, 96)

    tokens = pool_to_grid(backbone.encoder()(255 * images.permute(0, 2, 3, 1)), backbone.token_shape[0], 3)

    expected = backbone.network(images)
    if "dinov2" in name:  # beside the mean of the patches, which follow the class token and four registers
        expected = torch.cat([expected, backbone.network.forward_features(images)[:, 5:].mean(dim=1)], dim=1)
    assert (tokens.half().float().mean(dim=1) - expected).norm() < 1e-3 * expected.norm()


def test_a_resnet_keeps_its_plain_map_and_so_its_runs_and_caches():
    assert Backbone("r", 64, (0,) * 3, (1,) * 3, timm.create_model("resnet10t")).with_own_pooling().pooling == "mean"


@pytest.fixture
def vit(monkeypatch):
    """Local weights of a small ViT, and some photos."""
    monkeypatch.setattr(timm, "create_model", partial(timm.create_model, **NARROW))
    network = timm.create_model("vit_tiny_patch16_224", img_size=32, num_classes=0).eval()
    save_file(network.state_dict(), "vit_tiny_patch16_224.safetensors")
    pixels = np.random.default_rng(0).integers(256, size=(30, 32, 32, 3), dtype=np.uint8)
    Path("photos").mkdir()
    for row, image in enumerate(pixels):
        Image.fromarray(image).save(f"photos/{row}.png")
    Path("photos/tags.csv").write_text(
        "image,a,b\n" + "".join(f"{row}.png,{row % 2},{~row % 2}\n" for row in range(30))
    )
    flags = [
        "--backbone",
        "vit_tiny_patch16_224.safetensors",
        "--image-size",
        32,
        "--method",
        "ridge",
        "--set",
        "strength=1",
    ]
    with torch.no_grad():
        images = torch.tensor(pixels).permute(0, 3, 1, 2) / 127.5 - 1
        return flags, network(images).numpy(), network.forward_features(images)[:, 1:].mean(dim=1).numpy()


def test_no_run_or_cache_entry_of_the_patches_mean_is_reused_and_its_models_keep_that_mean(
    vit, cli, monkeypatch, in_process
):
    flags, own, mean_of_patches = vit
    with monkeypatch.context() as earlier:
        earlier.setattr(Backbone, "with_own_pooling", lambda backbone: backbone)
        cli("run", "--dataset", "photos", "--noise", "none", "--seeds", 1, *flags)
        cli("fit", "photos", "--out", "earlier.safetensors", *flags)

    again = cli("run", "--dataset", "photos", "--noise", "none", "--seeds", 1, *flags)
    cli("fit", "photos", *flags)

    assert "0 done, 1 to do" in again.err
    assert "2 runs trained again, differing by at most 0 points" in cli("verify", "--rerun", 2).out
    for table in tabulate_runs(gather([Path("runs")])):
        (cell,) = table.rows[0].cells.values()
        assert "1 done, 0 to do" in cli(*shlex.split(command(cell))[1:]).err
    paths, tags = [f"photos/{row}.png" for row in range(30)], [[row % 2, ~row % 2] for row in range(30)]
    for file, features in (("model.safetensors", own), ("earlier.safetensors", mean_of_patches)):
        expected = (
            pmlbench.create("ridge", strength=1, standardize=False).fit(features, tags).decision_function(features)
        )
        np.testing.assert_allclose(pmlbench.load(file).decision_function(paths), expected, atol=0.01)


@pytest.mark.usefixtures("in_process")
def test_a_run_records_the_precision_of_its_features_and_a_rerun_keeps_it(vit, cli, monkeypatch, tmp_path):
    monkeypatch.setattr(extraction, "fastest_precision", lambda _: "bfloat16")
    monkeypatch.setenv("PMLBENCH_CACHE", str(tmp_path / "cache"))

    def run(store, *more):
        cli("run", "--dataset", "photos", "--noise", "none", "--seeds", 1, "--store", store, *vit[0], *more)
        return Store(store).read().records[0]

    full, with_cache = run("full", "--precision", "float32"), run("cached")
    cli("cache", "clear")
    half = run("half")

    assert [one.origin.data.precision for one in (full, with_cache, half)] == ["float32", "float32", "bfloat16"]
    assert full.spec.id == half.spec.id
    assert full.scores_digest == with_cache.scores_digest != half.scores_digest
    for store in ("full", "half"):
        assert "differing by at most 0 points" in cli("verify", "--store", store, "--rerun", 1).out


@pytest.mark.parametrize(
    ("track", "name", "pooling"),
    [("frozen", "vit_small_patch14_dinov2.lvd142m", "both"), ("finetune", "resnet50.a1_in1k", "mean")],
)
def test_each_track_has_its_default_backbone(track, name, pooling, vit, monkeypatch):
    def untrained(name, pretrained, **options):
        if name.startswith("resnet"):
            return timm.models.resnet.test_resnet()
        return timm.models.vision_transformer.vit_small_patch14_dinov2(**NARROW, **options)

    monkeypatch.setattr(timm, "create_model", untrained)

    protocol = plan(load_suite(dataset="photos", noise="none", method="ridge", track=track, device="cpu"))[
        0
    ].spec.protocol

    assert (protocol.backbone, protocol.pooling) == (name, pooling)


def test_local_weights_load_for_a_vit_that_was_published_as_npz(monkeypatch):
    name, create = "vit_tiny_patch16_224", partial(timm.create_model, depth=1)

    def as_in_the_oldest_timm(*given, pretrained_cfg_overlay, **more):
        """It hands any local file of this architecture to a reader of .npz, unless it is told not to."""
        return create(*given, pretrained_cfg_overlay={"custom_load": True} | pretrained_cfg_overlay, **more)

    monkeypatch.setattr(timm, "create_model", as_in_the_oldest_timm)
    network = create(name)
    save_file(network.state_dict(), f"{name}.safetensors")

    loaded = load_backbone(f"{name}.safetensors", None, "backbone")

    assert torch.equal(loaded.network.cls_token, network.cls_token)

"""From a suite's keys for one data set to its `DataRef`, its protocol and its problems."""

import logging
from dataclasses import replace
from typing import Any

from pmlbench.data.dataset import Dataset
from pmlbench.data.images import Images
from pmlbench.data.texts import Texts
from pmlbench.deep.backbones import RANDOM_PATCHES, Backbone
from pmlbench.deep.features import is_cached, usable_precision
from pmlbench.errors import InputError
from pmlbench.hyperparameters import Precision, Track
from pmlbench.problem.loader import Loader
from pmlbench.problem.ref import DataRef
from pmlbench.protocol.identity import Problem, Protocol
from pmlbench.protocol.noise import parse_noise
from pmlbench.protocol.selection import check_rule
from pmlbench.protocol.splits import check_pooled_candidates, check_splits
from pmlbench.protocol.text_features import TFIDF, SentenceEncoder
from pmlbench.runner.devices import has_gpu, local_device
from pmlbench.runner.namesakes import telling_path
from pmlbench.runner.suite import Suite

logger = logging.getLogger(__name__)

PAPER_NOISE = ["uniform:0.2", "uniform:0.4", "uniform:0.6", "uniform:0.8"]
FROZEN_BACKBONE = "vit_small_patch14_dinov2.lvd142m"
GPU_BACKBONE, CPU_BACKBONE = "resnet101.tv2_in1k", "resnet50.a1_in1k"  # for fine-tuning
GRID = 3


def setting(suite: Suite, name: str, loader: Loader) -> tuple[DataRef, Protocol, list[Problem]]:
    """Load one data set, and return what all its runs have in common, with a problem for each noise."""
    section = suite.section(name)
    ref, dataset = load(suite, name, loader)
    folds = section.folds if section.pool or dataset.test_rows is None else None
    check_splits(dataset, suite.seeds, folds)
    check_rule(suite.selection, dataset)
    if folds is None and suite.sets("folds", name):
        logger.warning(
            "%s has an official split, so --folds %d is not used for it; add --pool to use it.",
            dataset.name,
            section.folds,
        )
    noises = [parse_noise(noise) for noise in section.noise or _default_noise(dataset)]
    for noise in noises:
        noise.check_dataset(dataset)
        if folds and noise.name == "given":
            check_pooled_candidates(dataset)
    title, groups = telling_path(suite, name) or dataset.name, dataset.groups_digest
    problems = [
        Problem(dataset=title, digest=dataset.digest, folds=folds, noise=str(one), groups=groups) for one in noises
    ]
    return *protocol_of(suite, ref, loader), problems


def load(suite: Suite, name: str, loader: Loader) -> tuple[DataRef, Dataset]:
    ref = DataRef(dataset=name, options=suite.section(name).options(), normalization=suite.normalization)
    dataset = loader.dataset(ref)
    for problem in dataset.problems:
        logger.warning("%s: %s", dataset.name, problem)
    return ref, dataset


def protocol_of(suite: Suite, ref: DataRef, loader: Loader) -> tuple[DataRef, Protocol]:
    """Settle the track and, for images, the backbone, which joins the reference."""
    dataset = loader.dataset(ref)
    track = _track(suite, dataset)
    if track == "tabular":
        encodes = isinstance(dataset.inputs, Texts) and suite.text_features.lower() != TFIDF
        ref = ref.model_copy(update={"text_encoder": suite.text_features if encodes else None})
        encoder = SentenceEncoder(suite.text_features).identity if encodes else None
        return ref, Protocol(track=track, scaling=suite.scaling, text_features=encoder, **_selecting(suite))
    default = FROZEN_BACKBONE if track == "frozen" else GPU_BACKBONE if has_gpu(suite) else CPU_BACKBONE
    ref = ref.model_copy(update={"backbone": suite.backbone or dataset.backbone or default})
    backbone = loader.backbone(ref, suite.image_size)
    protocol = _image_protocol(suite, backbone, track)
    precision = _feature_precision(suite, dataset.inputs, backbone, protocol.grid or 1)
    return ref.model_copy(update={"precision": precision}), protocol


def _feature_precision(suite: Suite, images: Any, backbone: Backbone, grid: int) -> Precision:
    """Return the precision of the frozen features. "auto" takes those that are cached, and else the faster."""
    if backbone.name == RANDOM_PATCHES or suite.precision not in ("auto", "bfloat16"):
        return "float32"
    # A cluster's nodes are unknown here. One that lacks bfloat16 extracts in float32.
    fastest = "bfloat16" if suite.slurm else usable_precision("bfloat16", local_device(suite))
    choices: list[Precision] = [fastest, "float32"] if suite.precision == "auto" else []
    return next((one for one in choices if is_cached(images, replace(backbone, precision=one), grid)), fastest)


def _selecting(suite: Suite) -> dict[str, Any]:
    refit = suite.refit and suite.selection != "test"  # that rule fits all rows anyway
    return {"selection": suite.selection, "selection_metric": suite.selection_metric, "refit": refit}


def _default_noise(dataset: Dataset) -> list[str]:
    return PAPER_NOISE if dataset.candidates is None else ["given"]


def _track(suite: Suite, dataset: Dataset) -> Track:
    images = isinstance(dataset.inputs, Images)
    if suite.track is None:
        track: Track = "tabular" if not images else "finetune" if has_gpu(suite) else "frozen"
        if images:
            reason = "there is a GPU" if has_gpu(suite) else "no CUDA GPU is in use"
            logger.info("%s runs on the %s track, as %s; --track chooses another.", dataset.name, track, reason)
        return track
    if images == (suite.track == "tabular"):
        kind, cure = ("images", "frozen or finetune") if images else ("feature rows", "tabular")
        raise InputError(f"{dataset.name} holds {kind}, which the {suite.track} track cannot take; use --track {cure}.")
    return suite.track


def _image_protocol(suite: Suite, backbone: Backbone, track: Track) -> Protocol:
    side = backbone.token_shape[0]
    if track == "frozen" and (suite.grid or 0) > side:
        raise InputError(f"--grid is {suite.grid}, but {backbone.name} gives only {side} × {side} tokens; lower it.")
    return Protocol(
        track=track,
        **_selecting(suite),
        backbone=backbone.name,
        weights=backbone.digest,
        image_size=backbone.image_size,
        pixel_mean=backbone.mean,
        pixel_deviation=backbone.deviation,
        pooling=backbone.pooling,
        grid=suite.grid or min(GRID, side) if track == "frozen" else None,
    )

"""The defaults that every deep method starts from on the two image tracks.

Those of the frozen track were chosen on VOC's training images, with DINOv2-S and ResNet-50. Fine-tuning's warm start
reads a linear head's `image_defaults` for the frozen track, so a change there also changes fine-tuned runs.
"""

from typing import Any

from pmlbench.hyperparameters import LogUniform, Track

RATES = LogUniform(3e-5, 3e-3)  # the learning rates that a search tries

# A decoder's width and hidden width. Fine-tuning takes each paper's own.
PAPER_SIZES = {"decoder": (512, 2048), "ml-decoder": (768, 2048)}
_FROZEN_SIZES = (128, 128)


def image_defaults(head: str, track: Track) -> dict[str, Any]:
    """Return what "auto" stands for with this head, on the frozen track or in fine-tuning."""
    sizes = _FROZEN_SIZES if track == "frozen" else PAPER_SIZES.get(head, PAPER_SIZES["decoder"])
    width, hidden = (None, None) if head == "linear" else sizes
    return {
        "width": width,
        "hidden": hidden,
        "epochs": 20,
        "patience": 3,
        "lr": 1e-4 if track == "finetune" else 1e-3 if head == "linear" else 3e-4,
        "weight_decay": 5e-5,
        "feature_dropout": 0.0 if track == "finetune" else 0.1,
        "token_scale": None,
        "ema": 0.0,
        "standardize": False,
    }


def image_recipe(track: Track) -> dict[str, Any]:
    """Return the batch size, the head's start and the backbone's protection, which all methods share."""
    if track == "frozen":  # without the start and the common length, no one learning rate suits every backbone
        start = {"warm_start": True, "feature_length": 8.0}
        return start | {"batch_size": 64, "head_lr": None, "freeze_batch_norm": False}
    # On VOC's training images, ten times this rate for the head, or a third of it for the backbone, did no better.
    return {"batch_size": 32, "head_lr": 1e-4, "warm_start": True, "freeze_batch_norm": True}

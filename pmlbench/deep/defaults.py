"""The defaults and the search space that every deep method starts from.

Those of the tabular track were chosen on the development sets under `--scaling auto`.
"""

from typing import Any

from pmlbench.hyperparameters import ByTrack, Distribution, LogUniform, Track

SEARCH_SPACE: dict[str, Distribution] = {"lr": ByTrack(images=LogUniform(3e-5, 3e-3), tables=LogUniform(1e-3, 1e-2))}

# A decoder's width and hidden width. Fine-tuning takes each paper's own.
PAPER_SIZES = {"decoder": (512, 2048), "ml-decoder": (768, 2048)}
_SMALL_SIZES = {"frozen": (256, 512), "tabular": (64, 64)}


def shared_defaults(head: str, track: Track) -> dict[str, Any]:
    """Return what "auto" stands for with this head on this track."""
    sizes = _SMALL_SIZES.get(track) or PAPER_SIZES.get(head, PAPER_SIZES["decoder"])
    width, hidden = (None, None) if head == "linear" else sizes
    return {"width": width, "hidden": hidden} | (_for_tables(head) if track == "tabular" else _for_images(head, track))


def _for_tables(head: str) -> dict[str, Any]:
    is_decoder = head in PAPER_SIZES
    return {
        "epochs": 100,  # an epoch is often only a dozen steps
        "patience": 10,
        "lr": 3e-3,
        "weight_decay": 0.0,  # the entries of unit rows are small, so Adam's decay would outweigh their gradient
        "feature_dropout": 0.3,
        "token_scale": 3.0 if is_decoder else None,
        "ema": 0.98 if is_decoder else 0.0,
        "standardize": True,
    }


def _for_images(head: str, track: Track) -> dict[str, Any]:
    return {
        "epochs": 20,
        "patience": 3,
        "lr": 1e-3 if head == "linear" and track == "frozen" else 1e-4,
        "weight_decay": 5e-5,
        "feature_dropout": 0.0 if track == "finetune" else 0.1,
        "token_scale": None,
        "ema": 0.0,
        "standardize": False,
    }

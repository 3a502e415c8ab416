"""The defaults and the search space that every deep method starts from.

Those of the tabular track were chosen on the development sets under `--scaling auto`.
"""

from typing import Any

from pmlbench.deep.image_defaults import PAPER_SIZES, RATES, image_defaults, image_recipe
from pmlbench.hyperparameters import ByTrack, Distribution, LogUniform, Track

SEARCH_SPACE: dict[str, Distribution] = {"lr": ByTrack(images=RATES, tables=LogUniform(1e-3, 1e-2))}


def shared_defaults(head: str, track: Track) -> dict[str, Any]:
    """Return what "auto" stands for with this head on this track."""
    return _for_tables(head) if track == "tabular" else image_defaults(head, track)


def recipe(track: Track) -> dict[str, Any]:
    """Return what "auto" stands for where a method's `defaults` are silent."""
    if track != "tabular":
        return {"feature_length": None} | image_recipe(track)
    return {"feature_length": None, "batch_size": 32, "head_lr": None, "warm_start": False, "freeze_batch_norm": False}


def _for_tables(head: str) -> dict[str, Any]:
    is_decoder = head in PAPER_SIZES
    return {
        "width": None if head == "linear" else 64,
        "hidden": None if head == "linear" else 64,
        "epochs": 100,  # an epoch is often only a dozen steps
        "patience": 10,
        "lr": 3e-3,
        "weight_decay": 0.0,  # the entries of unit rows are small, so Adam's decay would outweigh their gradient
        "feature_dropout": 0.3,
        "token_scale": 3.0 if is_decoder else None,
        "ema": 0.98 if is_decoder else 0.0,
        "standardize": True,
    }

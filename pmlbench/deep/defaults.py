"""The defaults and the search space that every deep method starts from.

Those of the tabular track were chosen on the development sets under `--scaling auto`.
"""

import math
from typing import Any

from pmlbench.blocks.encoders import FeatureTokenizer
from pmlbench.blocks.heads import DROPOUT
from pmlbench.deep.image_defaults import PAPER_SIZES, RATES, image_defaults, image_recipe
from pmlbench.hyperparameters import ByTrack, Distribution, LogUniform, Track

SEARCH_SPACE: dict[str, Distribution] = {"lr": ByTrack(images=RATES, tables=LogUniform(1e-3, 1e-2))}

# As the image tracks have them, and as tables had them before they were hyper-parameters.
TABLE_SETTINGS_OFF = {
    "table_units": FeatureTokenizer.TOKENS * FeatureTokenizer.WIDTH,
    "table_tokens": FeatureTokenizer.TOKENS,
    "decoder_dropout": DROPOUT,
    "prior_bias": False,
    "outlast_dip": False,
    "sparse_batches": False,
}

_FEWEST_STEPS, _SMALLEST_BATCH, _LARGEST_BATCH = 4, 32, 256
_PATIENT_STEPS, _LEAST_PATIENCE = 48, 6  # the first 30 steps or so often lower the validation score
_MOST_EMBEDDINGS = 2**14  # in a batch; a decoder holds one for each row and label
_UNITS, _UNITS_IF_WIDE, _WIDE = 256, 128, 4096  # a step's time goes to the first layer's features × units weights


def shared_defaults(head: str, track: Track) -> dict[str, Any]:
    """Return what "auto" stands for with this head on this track."""
    return _for_tables(head) if track == "tabular" else image_defaults(head, track)


def recipe(head: str, track: Track) -> dict[str, Any]:
    """Return what "auto" stands for where a method's `defaults` are silent."""
    if track != "tabular":
        return TABLE_SETTINGS_OFF | {"feature_length": None} | image_recipe(track)
    return {
        "table_units": "by-size",
        "table_tokens": 1 if head == "linear" else 4,  # a linear head takes their mean, which would waste units
        "decoder_dropout": DROPOUT if head == "linear" else 0.0,  # it takes a quarter of a step, for no gain
        "prior_bias": True,
        "outlast_dip": True,
        "sparse_batches": True,
        "batch_size": "by-size",
        "feature_length": None,
        "head_lr": None,
        "warm_start": False,
        "freeze_batch_norm": False,
    }


def by_size(settings: dict[str, Any], rows: int, features: int, labels: int) -> dict[str, Any]:
    """Return the settings with "by-size" filled in, for that many fitted rows."""
    largest = _LARGEST_BATCH if settings["head"] != "decoder" else min(_LARGEST_BATCH, _MOST_EMBEDDINGS / labels)
    suited = max(math.ceil(rows / max(math.ceil(rows / largest), _FEWEST_STEPS)), _SMALLEST_BATCH)
    steps = math.ceil(rows / (suited if settings["batch_size"] == "by-size" else settings["batch_size"]))
    sizes = {
        "batch_size": suited,
        "patience": max(math.ceil(_PATIENT_STEPS / max(steps, _FEWEST_STEPS)), _LEAST_PATIENCE),
        "table_units": _UNITS_IF_WIDE if features > _WIDE else _UNITS if settings["head"] == "linear" else 2 * _UNITS,
    }
    return settings | {key: size for key, size in sizes.items() if settings[key] == "by-size"}


def rate_if_wide(head: str, features: int, rate: Any) -> dict[str, Any]:
    """Return the learning rate that a wide table has in place of the shared one, if `rate` is that one.

    The narrower layer needs a higher rate. But a decoder normalises its tokens, which magnifies each step of the
    first layer, and does so more where that layer starts smaller.
    """
    if features <= _WIDE or rate != _for_tables(head)["lr"]:
        return {}
    return {"lr": 1e-3 if head in PAPER_SIZES else 3e-3}


def _for_tables(head: str) -> dict[str, Any]:
    is_decoder = head in PAPER_SIZES
    return {
        "width": None if head == "linear" else 64,
        "hidden": None if head == "linear" else 32,
        "epochs": 100,  # an epoch is often only four steps
        "patience": "by-size",
        "lr": 3e-3 if is_decoder else 2e-3,
        "weight_decay": 0.0,  # the entries of unit rows are small, so Adam's decay would outweigh their gradient
        "feature_dropout": 0.3,
        "token_scale": 3.0 if is_decoder else None,
        "ema": 0.98 if is_decoder else 0.0,
        "standardize": True,
    }

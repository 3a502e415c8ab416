"""Training one method on a user's data."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from pmlbench.blocks.devices import choose_device
from pmlbench.blocks.seeding import seeded
from pmlbench.data.table import Schema
from pmlbench.data.texts import Texts
from pmlbench.errors import InputError
from pmlbench.files import refuse_to_replace
from pmlbench.method import Method
from pmlbench.models.archive import is_model
from pmlbench.models.model import ImagePreparation, Model, TablePreparation, TextPreparation
from pmlbench.models.training_data import warn_of_training_data
from pmlbench.monitor import Monitor
from pmlbench.outputs import refuse_to_lose
from pmlbench.protocol.identity import Protocol
from pmlbench.protocol.posthoc import calibrate
from pmlbench.protocol.preprocessing import TableReader
from pmlbench.protocol.splits import Split, hold_out, split_rows
from pmlbench.protocol.text_features import SentenceEncoder
from pmlbench.registry import create
from pmlbench.runner import loading, plan, run_suite
from pmlbench.runner.job import DataLocation
from pmlbench.runner.suite import Suite
from pmlbench.runner.variants import configurations, resolved
from pmlbench.text import counted, numbered
from pmlbench.training.fit import fit_split, predict

logger = logging.getLogger(__name__)


def fit_model(suite: Suite, seed: int, out: Path, *, calibrated: bool = False) -> Model:
    """Fit the suite's one method on its one data set: on all rows but those of a test split.

    `out` is where it will be saved, which is checked before the training. With `calibrated`, a fifth of the
    rows is held out to fit the post-hoc map on.
    """
    run_suite.begin(suite)
    name = suite.dataset[0]
    config, *others = configurations(suite, name)
    if others:
        raise InputError("a model is of one method; give --method one name.")
    location, data = plan.load(suite, name)
    refuse_to_replace([out], data.files)
    if out.exists() and not is_model(out):  # many other programs write a model.safetensors
        refuse_to_lose([out])
    location, protocol = plan.protocol_of(suite, location, data)
    method = create(config.method.name, **config.given(protocol.track), random_state=seed, device=suite.device[0])
    resolved(method, protocol.track)  # which refuses bad settings and missing files
    if method.is_oracle and data.labels is None:
        raise InputError(f"{config.name} is an oracle with these settings; name the clean labels with --labels.")
    rows = np.setdiff1d(np.arange(len(data)), [] if data.test_rows is None else data.test_rows)
    left_out = f", leaving out the {len(data) - len(rows):,} of the test split" * (len(rows) < len(data))
    logger.info("Fitting %s on %s%s.", config.name, counted(len(rows), "row"), left_out)
    device = choose_device(method.device)
    preprocessing = loading.preprocessing(location, protocol, type(method), device)
    validation = hold_out(len(rows), seed, data.together[rows])[1] if calibrated else None
    split = split_rows(data, rows, data.offered[rows], preprocessing, validation)
    held_out = split.candidates[split.validation]
    keywords: dict[str, Any] = (
        {"monitor": Monitor(split.inputs(split.validation), held_out)}
        if calibrated
        else {"groups": data.together[rows]}
    )
    with seeded(device, seed):
        fit_split(
            method, split, None if data.labels is None else data.labels[rows], split.inputs(split.fit), **keywords
        )
    calibration = None
    if calibrated and not method.is_oracle:
        predicted = predict(method, split, rows[split.validation])
        calibration = calibrate(predicted.scores, predicted.probabilities, held_out)
        if calibration is None:
            logger.info("The held-out rows do not show its own probabilities to be wrong, so the model keeps those.")
    warn_of_training_data(out, method, split.inputs(split.fit), split.candidates[split.fit])
    return Model(method, data.label_names, _preparation(method, location, protocol, split), calibration)


def _preparation(
    method: Method, location: DataLocation, protocol: Protocol, split: Split
) -> ImagePreparation | TablePreparation | TextPreparation:
    """Return the split's preprocessing in the form that a model keeps."""
    data = loading.dataset(location)
    if not isinstance(split.reader, TableReader):
        grid = None if protocol.track == "finetune" and method.takes == "tokens" else protocol.grid or 1
        return ImagePreparation(loading.backbone(location, protocol.image_size), grid)
    transform: Any = split.reader.transform
    if isinstance(data.inputs, Texts):
        if protocol.text_features:
            transform = SentenceEncoder.of(protocol.text_features, location.text_encoder)
        return TextPreparation(data.inputs.column, transform)
    names = data.feature_names or numbered("feature", split.reader.source.shape[1])
    return TablePreparation(data.schema or Schema.of_numbers(names, named=False), transform)

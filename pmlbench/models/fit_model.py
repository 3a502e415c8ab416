"""Training one method on a user's data."""

import logging
from pathlib import Path
from typing import Any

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
from pmlbench.problem.loader import Loader
from pmlbench.problem.prepare import Form, OwnCandidates, prepare
from pmlbench.problem.ref import DataRef
from pmlbench.protocol.identity import Protocol
from pmlbench.protocol.posthoc import calibrate
from pmlbench.protocol.preprocessing import TableReader
from pmlbench.protocol.splits import Split
from pmlbench.protocol.text_features import SentenceEncoder
from pmlbench.registry import create
from pmlbench.runner import run_suite, setting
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
    name, loader = suite.dataset[0], Loader()
    config, *others = configurations(suite, name)
    if others:
        raise InputError("a model is of one method; give --method one name.")
    ref, data = setting.load(suite, name, loader)
    refuse_to_replace([out], data.files)
    if out.exists() and not is_model(out):  # many other programs write a model.safetensors
        refuse_to_lose([out])
    ref, protocol = setting.protocol_of(suite, ref, loader)
    method = create(config.method.name, **config.given(protocol.track), random_state=seed, device=suite.device[0])
    resolved(method, protocol.track)  # which refuses bad settings and missing files
    if method.is_oracle and data.labels is None:
        raise InputError(f"{config.name} is an oracle with these settings; name the clean labels with --labels.")
    device, own = choose_device(method.device), OwnCandidates(validates=calibrated)
    split, truth = prepare(loader, ref, own, protocol, seed, Form.of(type(method)), device)
    rows = split.rows
    left_out = f", leaving out the {len(data) - len(rows):,} of the test split" * (len(rows) < len(data))
    logger.info("Fitting %s on %s%s.", config.name, counted(len(rows), "row"), left_out)
    held_out = split.candidates[split.validation]
    keywords = {"monitor": Monitor(split.inputs(split.validation), held_out)} if calibrated else {}
    with seeded(device, seed):
        fit_split(method, split, truth.train_labels, split.inputs(split.fit), **keywords)
    calibration = None
    if calibrated and not method.is_oracle:
        predicted = predict(method, split, rows[split.validation])
        calibration = calibrate(predicted.scores, predicted.probabilities, held_out)
        if calibration is None:
            logger.info("The held-out rows do not show its own probabilities to be wrong, so the model keeps those.")
    warn_of_training_data(out, method, split.inputs(split.fit), split.candidates[split.fit])
    return Model(method, data.label_names, _preparation(method, ref, protocol, split, loader), calibration)


def _preparation(
    method: Method, ref: DataRef, protocol: Protocol, split: Split, loader: Loader
) -> ImagePreparation | TablePreparation | TextPreparation:
    """Return the split's preprocessing in the form that a model keeps."""
    data = loader.dataset(ref)
    if not isinstance(split.reader, TableReader):
        grid = None if protocol.track == "finetune" and method.takes == "tokens" else protocol.grid or 1
        return ImagePreparation(loader.backbone(ref, protocol.image_size), grid)
    transform: Any = split.reader.transform
    if isinstance(data.inputs, Texts):
        if protocol.text_features:
            transform = SentenceEncoder.of(protocol.text_features, ref.text_encoder)
        return TextPreparation(data.inputs.column, transform)
    names = data.feature_names or numbered("feature", split.reader.source.shape[1])
    return TablePreparation(data.schema or Schema.of_numbers(names, named=False), transform)

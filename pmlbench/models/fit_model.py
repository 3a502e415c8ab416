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
from pmlbench.protocol.posthoc import Calibration, calibrate
from pmlbench.protocol.preprocessing import TableReader
from pmlbench.protocol.splits import Split
from pmlbench.protocol.text_features import SentenceEncoder
from pmlbench.registry import create
from pmlbench.runner import run_suite, setting
from pmlbench.runner.plan import on_data
from pmlbench.runner.suite import Suite
from pmlbench.runner.variants import Configuration, configurations, resolved
from pmlbench.text import counted, numbered
from pmlbench.training.fit import fit_split, predict

logger = logging.getLogger(__name__)


class Training:
    """The suite's one method and its one data set. The rows of a test split are not trained on.

    `out` is where the model will be saved, which is checked before any work.
    """

    def __init__(self, suite: Suite, seed: int, out: Path) -> None:
        run_suite.begin(suite)
        config, self._loader = _only_method(suite), Loader()
        ref, self.data = setting.load(suite, suite.dataset[0], self._loader)
        self._config = on_data(config, ref, self.data)
        refuse_to_replace([out], self.data.files)
        if out.exists() and not is_model(out):  # many other programs write a model.safetensors
            refuse_to_lose([out])
        self._ref, self._protocol = setting.protocol_of(suite, ref, self._loader)
        self.seed, self._out, self._device = seed, out, suite.device[0]
        resolved(self.new_method(), self._protocol.track)  # which refuses bad settings and missing files

    def use(self, suite: Suite) -> None:
        """Change to another suite's method, with the data that is already loaded."""
        self._config = on_data(_only_method(suite), self._ref, self.data)

    def new_method(self) -> Method:
        given = self._config.given(self._protocol.track)
        return create(self._config.method.name, **given, random_state=self.seed, device=self._device)

    def split(self, *, validates: bool) -> Split:
        own, form = OwnCandidates(validates=validates), Form.of(self._config.method)
        split, _ = prepare(self._loader, self._ref, own, self._protocol, self.seed, form, choose_device(self._device))
        rows, total = len(split.rows), len(self.data)
        left_out = f", leaving out the {total - rows:,} of the test split" * (rows < total)
        logger.info("Fitting %s on %s%s.", self._config.name, counted(rows, "row"), left_out)
        return split

    def fit(self, split: Split, **keywords: Any) -> Method:
        """Return the method, fitted on `split.fit`."""
        method, labels = self.new_method(), self.data.labels
        if method.is_oracle and labels is None and "verdicts" not in keywords:
            name = self._config.name
            raise InputError(f"{name} is an oracle with these settings; name the clean labels with --labels.")
        with seeded(choose_device(method.device), self.seed):
            fit_split(
                method, split, None if labels is None else labels[split.rows], split.inputs(split.fit), **keywords
            )
        return method

    def model(self, method: Method, split: Split, calibration: Calibration | None) -> Model:
        warn_of_training_data(self._out, method, split.inputs(split.fit), split.candidates[split.fit])
        preparation = _preparation(method, self._ref, self._protocol, split, self._loader)
        return Model(method, self.data.label_names, preparation, calibration)


def _only_method(suite: Suite) -> Configuration:
    config, *others = configurations(suite, suite.dataset[0])
    if others:
        raise InputError("a model is of one method; give --method one name.")
    return config


def fit_model(suite: Suite, seed: int, out: Path, *, calibrated: bool = False) -> Model:
    """Fit on the candidates alone. With `calibrated`, a fifth of the rows is held out."""
    training = Training(suite, seed, out)
    return fit_and_calibrate(training, training.split(validates=calibrated))


def fit_and_calibrate(training: Training, split: Split, **keywords: Any) -> Model:
    """Fit on the split's candidates. If it has validation rows, the post-hoc map is fitted on theirs."""
    held_out = split.candidates[split.validation]
    if len(held_out):
        keywords["monitor"] = Monitor(split.inputs(split.validation), held_out)
    method, calibration = training.fit(split, **keywords), None
    if len(held_out) and not method.is_oracle:
        predicted = predict(method, split, split.rows[split.validation])
        calibration = calibrate(predicted.scores, predicted.probabilities, held_out)
        if calibration is None:
            logger.info("The held-out rows do not show its own probabilities to be wrong, so the model keeps those.")
    return training.model(method, split, calibration)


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

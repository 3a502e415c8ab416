"""Carrying out one run: from its `Spec` to a `Split`, a fit, `Predictions` and a `Record`."""

import math
import traceback
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from sklearn.preprocessing import StandardScaler

import pmlbench
from pmlbench.arrays import Floats, Indices
from pmlbench.blocks import reuse
from pmlbench.blocks.devices import choose_device, fastest_precision
from pmlbench.blocks.seeding import seeded
from pmlbench.data.dataset import Dataset
from pmlbench.data.images import Images
from pmlbench.deep.method import DeepMethod
from pmlbench.digests import digest_binary
from pmlbench.errors import InputError, TrainingError
from pmlbench.method import Method, asks_for_verdicts
from pmlbench.problem.kept import is_kept, prepare_run
from pmlbench.problem.loader import Loader
from pmlbench.problem.prepare import Form
from pmlbench.problem.ref import DataRef
from pmlbench.protocol.checking import as_given, unseen, verdicts_of
from pmlbench.protocol.predictions import Predictions
from pmlbench.protocol.splits import Split, Truth, groups_of
from pmlbench.protocol.text_features import SentenceEncoder
from pmlbench.registry import create, methods
from pmlbench.runner import plugins, usage
from pmlbench.runner.accelerators import device_for
from pmlbench.runner.job import Execution, Job
from pmlbench.runner.source_code import has_file, source_digest
from pmlbench.runner.variants import resolved
from pmlbench.store.folder import CHECKPOINT, LOG, Store
from pmlbench.store.record import Cost, DataSize, MethodCard, Record
from pmlbench.store.scores import Scores
from pmlbench.training.checkpointer import Checkpointer
from pmlbench.training.fit import FitMonitor, fit_split, predict, predict_split
from pmlbench.training.notes import Journal, Notes
from pmlbench.training.observer import Observer
from pmlbench.training.selector import Replay, Selector

_CURVES = ("selection_score", "loss", "objective", "noise_rate")
_JUDGED_ON_SEEN_ROWS = (
    "Nearly all validation rows were checked, so selection and calibration use rows that this method has seen; "
    "lower --verdicts."
)


def attempt(job: Job, execution: Execution, device: str, loader: Loader) -> str | None:
    """Carry out a run, and return the cause of its failure, if it failed. Under --debug, a failure raises."""
    store = Store(execution.store)
    curves = store.file("tensorboard", job.spec.id) if execution.tensorboard else None
    with store.writing():
        log = store.file(job.spec.id, LOG).open("a", encoding="utf-8")
    with log, closing(Journal(log, curves)) as journal:
        try:
            method, offered = methods.get(job.spec.variant.method), choose_device(device)
            with plugins.settings_for_run(method), usage.configured(offered, execution):
                _execute(job, execution, store, journal, offered, loader)
        except (Exception, SystemExit) as error:  # a plugin may raise anything
            journal.say(traceback.format_exc())
            if execution.debug:
                store.fail(job.spec, describe(error))
                raise
            return describe(error)
    return None


def load_ahead(job: Job, loader: Loader) -> None:
    """Load and digest what runs share, so that each fork of this process need not."""
    source_digest(method := methods.get(job.spec.variant.method))  # which notes the code that this process has
    data = loader.dataset(job.data)
    _ = data.digest, groups_of(data, job.spec.problem)
    if is_kept(job.spec):  # without the noise, which may start threads that a fork would lack
        problem = job.spec.problem.model_copy(update={"noise": "given" if data.labels is None else "none"})
        spec = job.spec.model_copy(update={"problem": problem})
        split, truth = prepare_run(loader, job.data, spec, Form.of(method), torch.device("cpu"))
        for rows in (split.rows[split.fit], split.rows[split.validation], truth.test_rows):
            if len(rows):
                split.reader(rows)
    StandardScaler().fit([[0.0]])  # scikit-learn's first fit reads the entry points of every installed package


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError | TrainingError) else f"{type(error).__name__}: {error}"


def _execute(
    job: Job, execution: Execution, store: Store, journal: Journal, offered: torch.device, loader: Loader
) -> None:
    """A missing cache is built on the `offered` device, even for a method that computes on the CPU."""
    spec, device = job.spec, device_for(methods.get(job.spec.variant.method), offered)
    journal.say(f"Starting {spec} on {device}.")
    data, method = loader.dataset(job.data), _create(job, execution, device)
    _check_unchanged(job, method, loader)
    # The runs of one split share work. A script's method runs in their process, and shares only with its own trials.
    author = None if job.built_in else spec.variant.method
    reuse.keep_for((spec.problem, spec.protocol.model_dump(exclude={"verdicts"}), spec.seed, author))
    usage.start_measuring_memory(device)  # a worker's first run is not charged for loading the data set
    split, truth = prepare_run(loader, job.data, spec, Form.of(type(method)), offered)
    inputs = split.inputs(split.fit)
    width = getattr(inputs, "row_shape", None) or inputs.shape
    if reason := method.declines(
        len(split.rows if spec.protocol.refit else split.fit), width[-1], len(data.label_names)
    ):
        store.fail(spec, reason, declined=True)
        return

    notes = Notes()
    budget, checked, verdicts = spec.protocol.verdicts, split.validation[:0], None
    if seen := bool(budget) and asks_for_verdicts(type(method)):
        checked, verdicts = verdicts_of(split, truth, budget, spec.seed)
    judged = split.validating_on(unseen(split.validation, checked))
    if len(checked) and len(judged.validation) == len(split.validation):
        notes.warnings.append(_JUDGED_ON_SEEN_ROWS)
    selector = Selector(judged, truth, spec.protocol, method.to_probabilities, notes)
    stamp = {
        "pmlbench": pmlbench.__version__,
        "source": job.source_digest,
        "candidates": digest_binary(split.candidates),
        "precision": fastest_precision(device) if execution.precision == "auto" else execution.precision,
    }
    shared = store.warm_up_file(job.warm_up) if job.warm_up else None
    checkpointer = Checkpointer(store.file(spec.id, CHECKPOINT), shared, stamp, notes, journal)
    labels = None if truth.train_labels is None else truth.train_labels[split.fit]
    monitor = FitMonitor(selector, checkpointer, Observer(labels, split.candidates[split.fit], notes))
    with _noting_warnings(notes, journal), seeded(device, spec.seed):
        given = as_given(split, checked, verdicts)
        with reuse.shared_work() as spared:
            fit_split(method, split, truth.train_labels, inputs, monitor=monitor, verdicts=given)
        notes.stop_clock()
        notes.seconds += spared.seconds  # so that a run's cost does not depend on the runs before it
        predictions = predict_split(method, split, truth.test_rows)
        if spec.protocol.refit:
            second = _refit(_create(job, execution, device), split, truth, notes, checked, verdicts)
            predictions = replace(second, validation=predictions.validation)

    scores = Scores.of(split, truth, predictions).checked(budget, spec.seed)
    scores = scores.calibrated(oracle=method.is_oracle, seen=seen)
    history, selected = getattr(method, "history_", []), getattr(method, "selected_", {})
    if not isinstance(method, DeepMethod):  # whose epochs were logged as they ended
        for number, entry in enumerate(history, 1):
            journal.step(number, entry)
    record = Record(
        spec=spec,
        measured=scores.measure(),
        data=data_size(job.data, data, split, truth, width[-1]),
        selection_score=selector.final_score(predictions.validating_on(np.isin(split.validation, judged.validation))),
        selected_phase=selected.get("phase"),
        selected_epoch=selected.get("epoch"),
        fitted_on_verdicts=seen,
        weighting=notes.weighting,
        curves=_curves(history),
        scaling=getattr(getattr(split.reader, "transform", None), "rule", None),
        label_names=data.label_names,
        card=card_of(method, on_verdicts=seen),
        warnings=tuple(notes.warnings),
        cost=Cost(
            seconds=round(notes.seconds, 3),
            samples_per_second=round(getattr(method, "samples_per_second_", 0), 1) or None,
            peak_memory=None if (peak := usage.peak_memory()) is None else peak + spared.size,
            peak_gpu_memory=usage.peak_gpu_memory(device),
        ),
        environment=usage.environment(
            device, method.settings_.precision if isinstance(method, DeepMethod) else None, execution
        ),
        origin=job.origin,
        arguments=job.arguments,
        source_digest=job.source_digest,
        from_plugin=not job.built_in,
        scores_digest=scores.digest,
    )
    store.finish(record, scores, {"steps": history, "histograms": notes.histograms})


def _refit(
    method: Method, split: Split, truth: Truth, notes: Notes, checked: Indices, verdicts: Floats | None
) -> Predictions:
    """Fit all training rows, and predict the test rows and the first fit's rows."""
    whole = split.whole(but=checked)
    inputs, given = whole.inputs(whole.fit), as_given(whole, checked, verdicts)
    notes.start_clock()
    with reuse.shared_work() as spared:
        fit_split(method, whole, truth.train_labels, inputs, monitor=Replay(notes.selection_scores), verdicts=given)
    notes.stop_clock()
    notes.seconds += spared.seconds
    return Predictions(test=predict(method, whole, truth.test_rows), fit=predict(method, whole, split.rows[split.fit]))


@contextmanager
def _noting_warnings(notes: Notes, journal: Journal) -> Iterator[None]:
    def note(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        journal.say(f"warning: {message}")
        if issubclass(category, UserWarning) and str(message) not in notes.warnings:
            notes.warnings.append(str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = note
        yield


def data_size(ref: DataRef, data: Dataset, split: Split, truth: Truth, features: int | None) -> DataSize:
    labels, source = truth.train_labels, ref.source()
    return DataSize(
        rows=len(data),
        features=None if isinstance(data.inputs, Images) else features,
        true_a_row=None if labels is None else round(float(labels.sum(axis=1).mean()), 3),
        candidates_a_row=round(float(split.candidates.sum(axis=1).mean()), 3),
        true_outside=None if labels is None else round((labels > split.candidates).sum() / max(labels.sum(), 1), 4),
        family=source.family if source else "",
        caveats=source.caveats if source else (),
    )


def card_of(method: Method, *, on_verdicts: bool = False) -> MethodCard:
    scaling = [f"On tables it has its authors' scaling, {method.authors_scaling}."] if method.authors_scaling else []
    return MethodCard(
        summary=type(method).summary(),
        oracle=method.is_oracle and not on_verdicts,
        footnotes=(*method.footnotes(), *scaling),
        **asdict(method.card),
    )


def _create(job: Job, execution: Execution, device: torch.device) -> Method:
    name = job.spec.variant.method
    deep = {"precision": execution.precision, "compile": execution.compile}
    options = deep if issubclass(methods.get(name), DeepMethod) else {}
    return create(name, **job.given, **options, random_state=job.spec.seed, device=str(device))


def _check_unchanged(job: Job, method: Method, loader: Loader) -> None:
    """A job may wait for hours, and a record must not claim files that have since been edited."""
    protocol, encoder = job.spec.protocol, job.data.text_encoder
    weights = protocol.weights and loader.backbone(job.data, protocol.image_size).digest
    same = {
        "data": loader.dataset(job.data).digest == job.spec.problem.digest,
        "text encoder": not encoder or SentenceEncoder(encoder).identity == protocol.text_features,
        "backbone": weights == protocol.weights,
        "method's source": job.built_in
        or not has_file(type(method))
        or source_digest(type(method)) == job.source_digest,
        "method's settings or files": resolved(method, protocol.track) == job.spec.parameters,
    }
    if changed := [what for what, is_same in same.items() if not is_same]:
        raise InputError(f"the {changed[0]} changed after this run was planned; run the command again.")


def _curves(history: list[dict[str, Any]]) -> dict[str, tuple[float, ...]]:
    logged = {name: [entry.get(name) for entry in history] for name in _CURVES}
    curves = {
        name: tuple(float(f"{value:.5g}") for value in values if isinstance(value, float) and math.isfinite(value))
        for name, values in logged.items()
    }
    return {name: values for name, values in curves.items() if values}

"""From a `Split` to a fitted method, and from there to `Predictions`."""

from typing import Any

import torch

from pmlbench.arrays import Binary, Indices, as_finite, as_probabilities
from pmlbench.deep.method import DeepMethod
from pmlbench.errors import TrainingError
from pmlbench.method import Method, fit_method
from pmlbench.monitor import Monitor
from pmlbench.protocol.predictions import Prediction, Predictions
from pmlbench.protocol.splits import Split
from pmlbench.training.checkpointer import Checkpointer
from pmlbench.training.observer import Observer
from pmlbench.training.selector import Selector


class FitMonitor(Monitor):
    """The four calls by which a method reaches a run's selector, checkpointer and observer."""

    def __init__(self, selector: Selector, checkpointer: Checkpointer, observer: Observer) -> None:
        vars(self).update(
            score=selector.score, save=checkpointer.save, load=checkpointer.load, observe=observer.observe
        )


def fit_split(method: Method, split: Split, labels: Binary | None, inputs: Any, **keywords: Any) -> None:
    """Fit on the `inputs` of the split's fitted rows. `labels` has a row for each of `split.rows`, for an oracle."""
    labels = None if labels is None else labels[split.fit]
    groups = split.groups[split.fit]
    # Told of no groups, a deep method that holds out rows by itself would keep equal ones together.
    holds_out = isinstance(method, DeepMethod) and "monitor" not in keywords
    if holds_out or len(set(groups)) < len(groups):
        keywords["groups"] = groups
    fit_method(method, inputs, split.candidates[split.fit], labels, label_names=split.label_names, **keywords)


def predict_split(method: Method, split: Split, test_rows: Indices) -> Predictions:
    # Inputs are read afresh, since a method may have changed those that it was fitted on.
    return Predictions(
        validation=predict(method, split, split.rows[split.validation]) if len(split.validation) else None,
        test=predict(method, split, test_rows),
        fit=predict(method, split, split.rows[split.fit]),
    )


def predict(method: Method, split: Split, rows: Indices) -> Prediction:
    """Return the checked scores and probabilities of some `rows` of the data set."""
    inputs, shape = split.reader(rows), (len(rows), len(split.label_names))
    scores = as_finite(_as_array(method.decision_function(inputs)), "scores")
    if scores.shape != shape:
        raise TrainingError(f"scores have shape {scores.shape}; return {shape}, a row an instance.")
    # Unless a method has its own way, probabilities follow from the scores with no second pass.
    follows = type(method).predict_proba is Method.predict_proba
    probabilities = method.to_probabilities(scores) if follows else method.predict_proba(inputs)
    return Prediction(scores, as_probabilities(_without_rounding_error(_as_array(probabilities)), "probabilities"))


def _as_array(values: Any) -> Any:
    return values.numpy(force=True) if isinstance(values, torch.Tensor) else values


def _without_rounding_error(probabilities: Any) -> Any:
    """A sum of shares in float64 may end a last digit outside [0, 1]."""
    values = as_finite(probabilities, "probabilities")
    clipped = values.clip(0, 1)
    return clipped if abs(clipped - values).max() < 1e-7 else values

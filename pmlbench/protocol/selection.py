"""The score by which a fit's epochs, and a search's trials, are chosen."""

from collections.abc import Callable
from typing import Any, Literal

from pmlbench.arrays import Binary, Floats
from pmlbench.data.dataset import Dataset
from pmlbench.errors import InputError
from pmlbench.metrics.ranking import mean_average_precision
from pmlbench.metrics.summary import evaluate
from pmlbench.protocol.identity import Selection
from pmlbench.protocol.splits import Split, Truth

_OF_SCORES = ("map", "instance_ap", "ranking_loss", "one_error", "coverage")
_LOSSES = ("ranking_loss", "one_error", "coverage", "hamming_loss", "ece", "brier")
SelectionMetric = Literal[
    "map",
    "instance_ap",
    "ranking_loss",
    "one_error",
    "coverage",
    "hamming_loss",
    "micro_f1",
    "macro_f1",
    "ece",
    "brier",
]


def check_rule(rule: Selection, data: Dataset) -> None:
    if rule == "clean-val" and data.labels is None:
        raise InputError(f"{data.name} has no clean training labels to select on; use --selection candidate-val.")


def selection_inputs(rule: Selection, split: Split, truth: Truth) -> Any:
    """Return the inputs on which `rule` scores a model."""
    return split.reader(truth.test_rows) if rule == "test" else split.inputs(split.validation)


def selection_targets(rule: Selection, split: Split, truth: Truth) -> tuple[Binary, Binary | None]:
    """Return what `rule` scores a model against, and the pairs that it ignores."""
    if rule == "test":
        return truth.test_labels, truth.test_ignored
    if rule == "candidate-val":
        return split.candidates[split.validation], None
    assert truth.train_labels is not None  # by `check_rule`
    ignored = None if truth.train_ignored is None else truth.train_ignored[split.validation]
    return truth.train_labels[split.validation], ignored


def selection_score(
    targets: Binary,
    scores: Floats,
    ignored: Binary | None,
    metric: str = "map",
    to_probabilities: Callable[[Floats], Floats] | None = None,
) -> float:
    """Return the metric, negated if it is a loss. With nothing positive to rank, all models are equally good."""
    if not targets.any():
        return 0.0
    if metric == "map":
        return mean_average_precision(targets, scores, ignored)
    probabilities = to_probabilities(scores) if to_probabilities and metric not in _OF_SCORES else None
    value = evaluate(targets, scores, probabilities, ignored=ignored)[metric]
    return -value if metric in _LOSSES else value

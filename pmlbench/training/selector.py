"""Scoring a fit's epochs by the selection rule."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from pmlbench.arrays import Floats
from pmlbench.monitor import Monitor
from pmlbench.protocol.identity import Protocol
from pmlbench.protocol.predictions import Predictions
from pmlbench.protocol.selection import selection_inputs, selection_score, selection_targets
from pmlbench.protocol.splits import Split, Truth
from pmlbench.training.notes import Notes


class Selector:
    """It keeps the rule's own rows and targets, and no other clean label."""

    def __init__(
        self, split: Split, truth: Truth, protocol: Protocol, to_probabilities: Callable[[Floats], Floats], notes: Notes
    ) -> None:
        self._inputs = selection_inputs(protocol.selection, split, truth)
        self._targets, self._ignored = selection_targets(protocol.selection, split, truth)
        self._metric, self._to_probabilities, self._notes = protocol.selection_metric, to_probabilities, notes

    def score(self, predict: Callable[[Any], Floats]) -> float:
        scores = predict(self._inputs)
        score = selection_score(self._targets, scores, self._ignored, self._metric, self._to_probabilities)
        self._notes.selection_scores.append(score)
        return score

    def final_score(self, predictions: Predictions) -> float:
        """Return the score by which trials are compared."""
        made = predictions.validation or predictions.test
        return selection_score(self._targets, made.scores, self._ignored, self._metric, lambda _: made.probabilities)


class Replay(Monitor):
    """Gives a refit the first fit's selection scores, so that it stops at the same epochs and keeps the same one."""

    def __init__(self, scores: Iterable[float]) -> None:
        self._scores = iter(scores)

    def score(self, predict: Callable[[Any], Floats]) -> float:
        return next(self._scores, -math.inf)

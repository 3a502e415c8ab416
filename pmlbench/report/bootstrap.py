"""How much a difference between two methods depends on the test instances that happened to be drawn."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import stats

from pmlbench.arrays import Binary, Floats, Indices
from pmlbench.metrics.calibration import brier_score, expected_calibration_error
from pmlbench.metrics.ranking import instance_ranking, mean_average_precision
from pmlbench.metrics.summary import evaluate
from pmlbench.metrics.thresholded import FIXED_THRESHOLD, TOP_K, thresholded_metrics, top_k
from pmlbench.store.scores import Scores

RESAMPLES = 1000
_OF_RANKINGS = ("ranking_loss", "one_error", "coverage", "instance_ap")
_OF_PROBABILITIES = {"ece": expected_calibration_error, "brier": brier_score}


def is_of_test_rows(key: str) -> bool:
    return not key.startswith(("disambiguation_", "confidence_", "weight_"))


def bootstrap_difference(ours: Sequence[Scores], theirs: Sequence[Scores], key: str = "map") -> tuple[float, float]:
    """Return a 95% interval for the difference in a metric's mean over paired seeds, by resampling test instances.

    Both methods get the same draw. So do all seeds if they share a test split; folds are drawn separately.
    """
    shared = all(np.array_equal(one.labels, ours[0].labels) for one in ours)
    rows = [np.arange(len(one.labels)) for one in (ours[:1] if shared else ours)]
    pairs = [(a.labels, on_rows(a, key), on_rows(b, key)) for a, b in zip(ours, theirs, strict=True)]

    def difference(*drawn: Indices) -> float:
        draws = drawn * len(ours) if shared else drawn
        gaps = [
            a(draw) - b(draw) if labels[draw].any() else 0 for (labels, a, b), draw in zip(pairs, draws, strict=True)
        ]
        return float(np.nan_to_num(gaps).mean())  # a draw with no positive favours neither

    options: dict[str, Any] = {"n_resamples": RESAMPLES, "batch": 50, "vectorized": False, "method": "percentile"}
    low, high = stats.bootstrap(rows, difference, rng=np.random.default_rng(0), **options).confidence_interval
    return float(low), float(high)


def on_rows(run: Scores, key: str) -> Callable[[Indices], float]:
    """Return the function that gives one metric on some test rows. It equals `evaluate`, less the other metrics."""
    ignored = np.zeros_like(run.labels) if run.ignored is None else run.ignored
    labels, scores, counted = run.labels * (1 - ignored), np.where(ignored, -np.inf, run.scores), ignored == 0
    probabilities = run.calibrated_probabilities() if "calibrated" in key else run.probabilities
    key = key.removeprefix("calibrated_").removesuffix("_calibrated")
    if key == "map":
        return lambda rows: mean_average_precision(labels[rows], scores[rows])
    if key in _OF_RANKINGS:
        return lambda rows: instance_ranking(labels[rows], scores[rows])[key]
    if key in _OF_PROBABILITIES:
        return lambda rows: _OF_PROBABILITIES[key](labels[rows][counted[rows]], probabilities[rows][counted[rows]])
    if key == "classwise_ece":
        return lambda rows: evaluate(labels[rows], run.scores[rows], probabilities[rows], ignored=ignored[rows])[key]
    name, predicted = _predictions(run, key, scores, probabilities)
    return lambda rows: thresholded_metrics(labels[rows], predicted[rows], ignored[rows])[name]


def _predictions(run: Scores, key: str, scores: Floats, probabilities: Floats) -> tuple[str, Binary]:
    name, _, rule = key.rpartition("_")
    if rule == f"top{TOP_K}":
        return name, top_k(scores)
    if rule == "estimated" and (threshold := run.abridged().threshold) is not None:
        return name, (scores >= float(threshold)).astype(np.int32)
    return key, (probabilities >= FIXED_THRESHOLD).astype(np.int32)

"""Metrics of how well scores rank: rows within a class (mAP), or labels within a row."""

import numpy as np
from scipy.stats import rankdata

from pmlbench.arrays import Binary, Floats


def average_precision(labels: Binary, scores: Floats) -> float:
    """Return scikit-learn's `average_precision_score` of two vectors, or NaN if nothing is positive.

    That is the mean, over the positives, of the precision among all that score at least as high.
    """
    positives, everything = np.sort(scores[labels == 1]), np.sort(scores)
    if len(positives) == 0:
        return float("nan")
    hits = len(positives) - np.searchsorted(positives, positives)
    retrieved = len(everything) - np.searchsorted(everything, positives)
    return float(np.mean(hits / retrieved))


def class_average_precisions(labels: Binary, scores: Floats, ignored: Binary | None = None) -> Floats:
    """Return each class's average precision [C]; NaN for a class with no positive."""
    labels, scores = np.ascontiguousarray(labels.T), np.ascontiguousarray(scores.T)
    counted = [slice(None)] * len(labels) if ignored is None else list(ignored.T == 0)
    return np.array([average_precision(labels[j, rows], scores[j, rows]) for j, rows in enumerate(counted)])


def mean_average_precision(labels: Binary, scores: Floats, ignored: Binary | None = None) -> float:
    """Return the mean average precision of the classes that have a positive, or NaN if none has."""
    precisions = class_average_precisions(labels, scores, ignored)
    return float("nan") if np.isnan(precisions).all() else float(np.nanmean(precisions))


def instance_ranking(labels: Binary, scores: Floats) -> dict[str, float]:
    """Return the classic ranking metrics, averaged over the rows that have a true label.

    A tie counts against the method, as in scikit-learn. Coverage counts steps from 0 and is divided by C.
    """
    labelled = labels.any(axis=1)
    true, scores = labels[labelled] == 1, scores[labelled]
    positives = true.sum(axis=1)
    ranks = rankdata(-scores, method="max", axis=1)  # labels that score at least as high
    true_ranks = rankdata(np.where(true, -scores, np.inf), method="max", axis=1)  # the true ones among them
    misordered = ((ranks - true_ranks) * true).sum(axis=1)
    on_top = scores == scores.max(axis=1, keepdims=True)
    return {
        "ranking_loss": float(np.mean(misordered / np.maximum(positives * (~true).sum(axis=1), 1))),
        "one_error": float(np.mean((on_top & ~true).any(axis=1))),
        "coverage": float(np.mean((ranks * true).max(axis=1) - 1) / labels.shape[1]),
        "instance_ap": float(np.mean((true_ranks / ranks * true).sum(axis=1) / positives)),
    }

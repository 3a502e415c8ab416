"""Metrics of yes-or-no predictions, and the rules that make such predictions."""

import numpy as np

from pmlbench.arrays import Binary, Floats

FIXED_THRESHOLD = 0.5
TOP_K = 3  # the image literature's


def thresholded_metrics(labels: Binary, predictions: Binary, ignored: Binary | None) -> dict[str, float]:
    """Return Hamming loss, F1, and the per-class (C) and overall (O) precision, recall and F1.

    Means over classes leave out those with no positive, as mAP does. A ratio of nothing to nothing is 0.
    """
    counted = np.ones_like(labels) if ignored is None else 1 - ignored
    labels, predictions = labels * counted, predictions * counted
    hits, predicted, true = (labels * predictions).sum(axis=0), predictions.sum(axis=0), labels.sum(axis=0)
    present = true > 0
    class_precision = np.mean(hits / np.maximum(predicted, 1), where=present)
    class_recall = np.mean(hits / np.maximum(true, 1), where=present)
    micro_f1 = 2 * hits.sum() / (predicted.sum() + true.sum())
    metrics = {
        "hamming_loss": (labels != predictions).sum() / counted.sum(),
        "micro_f1": micro_f1,
        "macro_f1": np.mean(2 * hits / np.maximum(predicted + true, 1), where=present),
        "cp": class_precision,
        "cr": class_recall,
        "cf1": 2 * class_precision * class_recall / (class_precision + class_recall or 1),
        "op": hits.sum() / max(predicted.sum(), 1),
        "or": hits.sum() / true.sum(),
        "of1": micro_f1,
    }
    return {name: float(value) for name, value in metrics.items()}


def top_k(scores: Floats) -> Binary:
    """Predict each row's `TOP_K` best labels; a tie goes to the earlier label."""
    predictions = np.zeros(scores.shape, np.int32)
    np.put_along_axis(predictions, np.argsort(-scores, axis=1, kind="stable")[:, :TOP_K], 1, axis=1)
    return predictions


def estimate_threshold(candidates: Binary, scores: Floats) -> float:
    """Return the score that as many pairs reach as are estimated to be true, from candidates alone.

    The lower half of each class is taken to be all false, so its candidate rate is the noise rate ρ. The
    share of true labels is then (candidate rate - ρ) / (1 - ρ).
    """
    noise_rate = candidates[scores <= np.median(scores, axis=0)].mean()
    true_share = (candidates.mean() - noise_rate) / (1 - noise_rate) if noise_rate < 1 else 1
    return float(np.quantile(scores, 1 - np.clip(true_share, 0, 1)))

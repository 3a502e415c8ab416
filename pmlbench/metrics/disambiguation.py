"""Metrics of how well a method tells the true training candidates from the false. Matrices are [n, C]."""

from pmlbench.arrays import Binary, Floats
from pmlbench.metrics.calibration import bin_centre_calibration_error, expected_calibration_error, reliability
from pmlbench.metrics.ranking import average_precision


def disambiguation_metrics(labels: Binary, candidates: Binary, scores: Floats, confidences: Floats) -> dict[str, float]:
    """Return the ECE of a model's confidences in the candidates, and its AP at finding the false ones."""
    offered = candidates == 1
    metrics = {"disambiguation_ece": expected_calibration_error(labels[offered], confidences[offered])}
    if not labels[offered].all():
        metrics["disambiguation_ap"] = average_precision(1 - labels[offered], -scores[offered])
    return metrics


def weighting_metrics(labels: Binary, candidates: Binary, confidences: Floats, weights: Floats) -> dict[str, float]:
    """Return the disambiguation ECE of confidences and of the weights made from them (PML-CD's Table 2)."""
    offered = candidates == 1
    metrics = {}
    for name, values in {"confidence": confidences, "weight": weights}.items():
        metrics[f"{name}_ece"] = expected_calibration_error(labels[offered], values[offered])
        metrics[f"{name}_ece_bin_centres"] = bin_centre_calibration_error(labels[offered], values[offered])
    return metrics


def class_histograms(labels: Binary, candidates: Binary, confidences: Floats) -> dict[str, list[list[int]]]:
    """Count each class's candidates, and its true ones, by confidence bin: [C, 20] each."""
    bins = [reliability(labels[rows, j], confidences[rows, j]) for j, rows in enumerate(candidates.T == 1)]
    return {"candidates": [one.pairs.tolist() for one in bins], "true": [one.positives.tolist() for one in bins]}

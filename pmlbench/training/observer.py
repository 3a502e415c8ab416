"""Measuring a method's weights of the candidates against the clean labels. It gives the method nothing back."""

from dataclasses import dataclass

from pmlbench.arrays import Binary, Floats
from pmlbench.metrics.calibration import reliability
from pmlbench.metrics.disambiguation import class_histograms, weighting_metrics
from pmlbench.store.record import Weighting
from pmlbench.store.scores import as_bins, rounded
from pmlbench.training.notes import Notes


@dataclass(frozen=True, eq=False)
class Observer:
    labels: Binary | None  # of the fitted rows
    candidates: Binary
    notes: Notes

    def observe(self, phase: str, epoch: int, confidences: Floats, weights: Floats) -> None:
        labels, candidates = self.labels, self.candidates
        if labels is None:
            return
        histograms = class_histograms(labels, candidates, confidences)
        self.notes.histograms.append({"phase": phase, "epoch": epoch, **histograms})
        if self.notes.weighting is None:
            offered = candidates == 1
            self.notes.weighting = Weighting(
                metrics=rounded(weighting_metrics(labels, candidates, confidences, weights)),
                bins=as_bins(reliability(labels[offered], confidences[offered], summed=weights[offered])),
            )

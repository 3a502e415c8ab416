"""A run's score file, and the figures that follow from it."""

import io
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np

from pmlbench.arrays import Binary, Floats, Indices
from pmlbench.digests import digest_array, digest_binary, digest_json
from pmlbench.metrics.calibration import Reliability, reliability
from pmlbench.metrics.disambiguation import disambiguation_metrics
from pmlbench.metrics.ranking import class_average_precisions
from pmlbench.metrics.summary import calibrated_metrics, evaluate
from pmlbench.metrics.thresholded import estimate_threshold
from pmlbench.protocol.posthoc import Calibration, calibrate, fit_calibration
from pmlbench.protocol.predictions import Predictions
from pmlbench.protocol.splits import Split, Truth
from pmlbench.store.record import Bins, Measurements, Rows

_DIGITS = 10  # beyond these, sums differ between processors


@dataclass(frozen=True, kw_only=True, eq=False)
class Scores:
    """Matrices have a column a label. `fit_*` have a row for each of `fit_rows`, `validation_*` for the others."""

    scores: Floats  # of the test rows
    probabilities: Floats
    labels: Binary
    ignored: Binary | None = None
    train_labels: Binary | None = None  # of all training rows, the held-out ones too
    train_candidates: Binary
    fit_rows: Indices  # positions among the training rows
    fit_scores: Floats | None = None
    fit_probabilities: Floats | None = None
    validation_scores: Floats | None = None
    validation_probabilities: Floats | None = None
    # The post-hoc map, or an empty array where the method keeps its own probabilities. It is kept, since an
    # optimiser's last digits differ between machines.
    calibration: Floats | None = None

    @classmethod
    def of(cls, split: Split, truth: Truth, predictions: Predictions) -> Self:
        """Return a run's predictions, with the truth to measure them against."""
        fit, validation = predictions.fit, predictions.validation
        return cls(
            scores=predictions.test.scores,
            probabilities=predictions.test.probabilities,
            labels=truth.test_labels,
            ignored=truth.test_ignored,
            train_labels=truth.train_labels,
            train_candidates=split.candidates,
            fit_rows=split.fit,
            fit_scores=None if fit is None else fit.scores,
            fit_probabilities=None if fit is None else fit.probabilities,
            validation_scores=None if validation is None else validation.scores,
            validation_probabilities=None if validation is None else validation.probabilities,
        )

    def calibrated(self, *, oracle: bool = False, has_probabilities: bool = True) -> Self:
        """Return these with their calibration. An oracle has seen the truth, so candidates cannot correct it."""
        scores, probabilities = self.validation_scores, self.validation_probabilities
        if scores is None or probabilities is None:
            return self
        candidates = np.delete(self.train_candidates, self.fit_rows, axis=0)
        if not has_probabilities:
            return replace(self, calibration=fit_calibration(scores, candidates).to_array())
        found = None if oracle else calibrate(scores, probabilities, candidates)
        return replace(self, calibration=np.zeros(0) if found is None else found.to_array())

    def calibrated_probabilities(self) -> Floats:
        """Return those of the test rows."""
        if self.calibration is None or not len(self.calibration):
            return self.probabilities
        return Calibration.from_array(self.calibration)(self.scores)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as file:
            return cls(**{field.name: file[field.name] for field in fields(cls) if field.name in file})

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **{name: array for name, array in vars(self).items() if array is not None})
        return buffer.getvalue()

    @property
    def digest(self) -> str:
        return digest_json({name: digest_array(array) for name, array in vars(self).items() if array is not None})

    def measure(self) -> Measurements:
        threshold, metrics = None, {}
        if self.fit_scores is not None and self.fit_probabilities is not None:
            candidates = self.train_candidates[self.fit_rows]
            threshold = estimate_threshold(candidates, self.fit_scores)
            if self.train_labels is not None:
                labels = self.train_labels[self.fit_rows]
                metrics = disambiguation_metrics(labels, candidates, self.fit_scores, self.fit_probabilities)
        tested = evaluate(self.labels, self.scores, self.probabilities, ignored=self.ignored, threshold=threshold)
        if self.calibration is not None:
            tested |= calibrated_metrics(self.labels, self.calibrated_probabilities(), self.ignored)
        counted = np.ones(self.labels.shape, bool) if self.ignored is None else self.ignored == 0
        precisions = class_average_precisions(self.labels, self.scores, self.ignored)
        fit = len(self.fit_rows)
        return Measurements(
            rows=Rows(fit=fit, validation=len(self.train_candidates) - fit, test=len(self.labels)),
            candidates_digest=digest_binary(self.train_candidates),
            noise_rate=self._noise_rate(),
            metrics=rounded(tested | metrics),
            class_ap=tuple(None if np.isnan(value) else round(float(value), _DIGITS) for value in precisions),
            reliability=as_bins(reliability(self.labels[counted], self.probabilities[counted])),
        )

    def _noise_rate(self) -> float | None:
        if self.train_labels is None:
            return None
        absent = self.train_labels == 0
        return round(float(self.train_candidates[absent].sum() / max(absent.sum(), 1)), _DIGITS)


def rounded(metrics: dict[str, float]) -> dict[str, float]:
    return {name: round(value, _DIGITS) for name, value in metrics.items()}


def as_bins(bins: Reliability) -> Bins:
    return Bins(
        pairs=bins.pairs.tolist(), positives=bins.positives.tolist(), sums=bins.probability_sums.round(6).tolist()
    )

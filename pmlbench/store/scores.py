"""A run's score file, and the figures that follow from it."""

import io
import zipfile
import zlib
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
from pmlbench.protocol.checking import draw_verdicts
from pmlbench.protocol.posthoc import Calibration, calibrate, fit_calibration
from pmlbench.protocol.predictions import Predictions
from pmlbench.protocol.splits import Split, Truth
from pmlbench.protocol.verdict_calibration import calibrate_by_verdicts
from pmlbench.store.record import Bins, Measurements, Rows

_DIGITS = 10  # beyond these, sums differ between processors
_MOST_FIT_PAIRS = 2**20  # that a score file keeps whole
_SAMPLE_BYTES, _WORTH_PACKING = 4096, 0.85
_CLIPPED = "clipped"  # in a file, the prefixes of the probabilities that are their scores clipped to [0, 1]


@dataclass(frozen=True, kw_only=True, eq=False)
class Scores:
    """Matrices have a column a label. `fit_*` have a row for each of `fit_rows`, `validation_*` for the others.

    A run with over 2²⁰ fitted pairs keeps `threshold` and `candidate_*` in place of `fit_scores` and
    `fit_probabilities`, and `validation_*` in float32.
    """

    scores: Floats  # of the test rows
    probabilities: Floats
    labels: Binary
    ignored: Binary | None = None
    train_labels: Binary | None = None  # of all training rows, the held-out ones too
    train_candidates: Binary
    fit_rows: Indices  # positions among the training rows
    fit_scores: Floats | None = None
    fit_probabilities: Floats | None = None
    threshold: Floats | None = None  # what `estimate_threshold` gave on the fitted rows
    candidate_scores: Floats | None = None  # a vector: those of the fitted rows' candidates, row by row
    candidate_probabilities: Floats | None = None
    validation_scores: Floats | None = None
    validation_probabilities: Floats | None = None
    # The post-hoc map, or an empty array where the method keeps its own probabilities. It is kept, since an
    # optimiser's last digits differ between machines.
    calibration: Floats | None = None
    checked_rows: Indices | None = None  # under --verdicts: positions among the validation rows
    verdicts: Floats | None = None  # a row for each of those: 1 or 0 for a checked candidate, and NaN elsewhere

    @classmethod
    def of(cls, split: Split, truth: Truth, predictions: Predictions) -> Self:
        """Return a run's predictions, with the truth to measure them against."""
        fit, validation = predictions.fit, predictions.validation
        whole = cls(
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
        return whole.abridged() if fit is not None and fit.scores.size > _MOST_FIT_PAIRS else whole

    def abridged(self) -> Self:
        """Return these with only as much of the fitted rows' predictions as the figures need."""
        if self.fit_scores is None or self.fit_probabilities is None:
            return self
        candidates = self.train_candidates[self.fit_rows]
        return replace(
            self,
            threshold=np.array(estimate_threshold(candidates, self.fit_scores)),
            candidate_scores=self.fit_scores[candidates == 1],
            candidate_probabilities=self.fit_probabilities[candidates == 1],
            fit_scores=None,
            fit_probabilities=None,
        )

    def checked(self, budget: int, seed: int) -> Self:
        """Return these with the verdicts of a budget, and with no calibration yet."""
        rows, verdicts = None, None
        if budget and self.train_labels is not None:
            candidates, labels = self._of_validation(self.train_candidates), self._of_validation(self.train_labels)
            rows, verdicts = draw_verdicts(candidates, labels, budget, seed)
        return replace(self, checked_rows=rows, verdicts=verdicts, calibration=None)

    def has_verdicts_of(self, budget: int, seed: int) -> bool:
        drawn = self.checked(budget, seed)
        ours, theirs = (replace(one, calibration=None).digest for one in (self, drawn))
        return ours == theirs and (drawn.verdicts is not None) == bool(budget)

    def calibrated(self, *, oracle: bool = False, has_probabilities: bool = True, seen: bool = False) -> Self:
        """Return these with their calibration. `seen` says that the method has learnt from the checked rows.

        An oracle has seen the truth, so candidates alone cannot correct it.
        """
        scores, probabilities = self.validation_scores, self.validation_probabilities
        if scores is None or probabilities is None:
            return self
        candidates = self._of_validation(self.train_candidates)
        if self.verdicts is not None:
            truth = np.full(candidates.shape, np.nan)
            truth[self.checked_rows] = self.verdicts
            own = probabilities if has_probabilities else None
            found = calibrate_by_verdicts(scores, candidates, truth, own, self.checked_rows if seen else None)
        elif has_probabilities:
            found = None if oracle else calibrate(scores, probabilities, candidates)
        else:
            found = fit_calibration(scores, candidates)
        # From here on they serve only a later calibration, to which a rounding far below their spread is nothing.
        if self.threshold is not None and np.abs(scores).max() < min(1e3 * scores.std(axis=0).mean(), 1e38):
            scores, probabilities = scores.astype(np.float32), probabilities.astype(np.float32)
        calibration = np.zeros(0) if found is None else found.to_array()
        return replace(self, calibration=calibration, validation_scores=scores, validation_probabilities=probabilities)

    def _of_validation(self, matrix: Binary) -> Binary:
        return np.delete(matrix, self.fit_rows, axis=0)

    def calibrated_probabilities(self) -> Floats:
        """Return those of the test rows."""
        if self.calibration is None or not len(self.calibration):
            return self.probabilities
        return Calibration.from_array(self.calibration)(self.scores)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as file:
            arrays = {field.name: file[field.name] for field in fields(cls) if field.name in file}
            for prefix in file.get(_CLIPPED, ()):
                arrays[f"{prefix}probabilities"] = arrays[f"{prefix}scores"].clip(0, 1)
        return cls(**arrays)

    def to_bytes(self) -> bytes:
        arrays, buffer = {name: array for name, array in vars(self).items() if array is not None}, io.BytesIO()
        if self.threshold is not None:
            arrays[_CLIPPED] = clipped = [
                prefix
                for prefix in ("", "candidate_", "validation_")
                if f"{prefix}scores" in arrays
                and digest_array(arrays[f"{prefix}scores"].clip(0, 1)) == digest_array(arrays[f"{prefix}probabilities"])
            ]
            for prefix in clipped:
                del arrays[f"{prefix}probabilities"]
            # Other programs read the test rows' from the file.
            arrays.setdefault("probabilities", self.probabilities.astype(np.float32))
        with zipfile.ZipFile(buffer, "w") as file:  # as `np.savez_compressed`, which takes longer than many a fit
            for name, array in arrays.items():
                np.save(content := io.BytesIO(), array, allow_pickle=False)
                _add_packed(file, f"{name}.npy", content.getvalue())
        return buffer.getvalue()

    @property
    def digest(self) -> str:
        return digest_json({name: digest_array(array) for name, array in vars(self).items() if array is not None})

    def measure(self) -> Measurements:
        brief, metrics = self.abridged(), {}
        scores, confidences = brief.candidate_scores, brief.candidate_probabilities
        if self.train_labels is not None and scores is not None and confidences is not None:
            labels = self.train_labels[self.fit_rows][self.train_candidates[self.fit_rows] == 1]
            metrics = disambiguation_metrics(labels, np.ones_like(labels), scores, confidences)
        threshold = None if brief.threshold is None else float(brief.threshold)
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
            checked=0 if self.verdicts is None else int(np.isfinite(self.verdicts).sum()),
        )

    def _noise_rate(self) -> float | None:
        if self.train_labels is None:
            return None
        absent = self.train_labels == 0
        return round(float(self.train_candidates[absent].sum() / max(absent.sum(), 1)), _DIGITS)


def _add_packed(file: zipfile.ZipFile, name: str, content: bytes) -> None:
    """Pack at the fastest level, and only where a sample shrinks. Most scores are nearly random bytes."""
    sample = content[len(content) // 2 :][:_SAMPLE_BYTES]
    shrinks = len(zlib.compress(sample, 1)) < _WORTH_PACKING * len(sample)
    file.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED if shrinks else zipfile.ZIP_STORED, 1)


def rounded(metrics: dict[str, float]) -> dict[str, float]:
    return {name: round(value, _DIGITS) for name, value in metrics.items()}


def as_bins(bins: Reliability) -> Bins:
    return Bins(
        pairs=bins.pairs.tolist(), positives=bins.positives.tolist(), sums=bins.probability_sums.round(6).tolist()
    )

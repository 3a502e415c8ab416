"""Training with a user's verdicts, and measuring the model on verdicts that did not train it."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from pmlbench.arrays import Floats, Indices
from pmlbench.auditing import default_method
from pmlbench.auditing.estimates import Quality, quality
from pmlbench.auditing.judging import Judgement, judgement, obeying
from pmlbench.auditing.reviews import read_reviews
from pmlbench.auditing.sample import Sample
from pmlbench.auditing.summary import NO_SAMPLE, basis
from pmlbench.blocks.cross_fitting import CrossFitting
from pmlbench.errors import InputError
from pmlbench.method import asks_for_verdicts
from pmlbench.metrics.thresholded import FIXED_THRESHOLD
from pmlbench.models.fit_model import Training, fit_and_calibrate
from pmlbench.models.model import Model
from pmlbench.protocol.posthoc import Calibration
from pmlbench.protocol.splits import Split, deal, hold_out
from pmlbench.protocol.verdict_calibration import calibrate_by_verdicts
from pmlbench.runner.suite import Suite
from pmlbench.training.fit import predict
from pmlbench.verdicts import Verdicts

_FOLDS = 5
_MOST_HELD = 0.1  # the share of all rows that one part of the checked groups may have
_THRESHOLDS = (FIXED_THRESHOLD, 0.4, 0.3, 0.2, 0.1)
_ASSUMPTION = (
    "A label counts as false unless it is a tag or you added it. "
    "If many true labels are no tags, the real recall is lower, and the real precision higher."
)


def fit_reviewed(
    suite: Suite, seed: int, out: Path, paths: Sequence[Path], *, calibrated: bool, is_default: bool
) -> tuple[Model, list[str]]:
    """Return the model, and lines on how good it is. `calibrated` matters only without a checked sample.

    `is_default` says that the user did not name the suite's method.
    """
    training = Training(suite, seed, out)
    sample = read_reviews(paths, training.data, seed).sample
    if sample.size and not (sample.verdicts[sample.rows] == 1).any():
        raise InputError(
            f"{paths[-1]}: no tag of the checked sample is true, so a model would predict nothing; "
            "write true beside the right tags too, or check more rows."
        )
    if is_default:
        name = default_method(has_sample=sample.size > 0, has_settings=bool(suite.overrides))
        training.use(suite.with_flags(method=[name]))
    fitter = ReviewedFit(training, training.split(validates=calibrated and not sample.size))
    if not sample.size:
        split, keywords = fitter.given(sample)
        model = fit_and_calibrate(training, split, **keywords)
        return model, [f"It follows your verdicts, but its quality is unknown: {NO_SAMPLE}."]
    model, found = fitter.fit(sample)
    lines = [
        f"  at --threshold {threshold:g}: precision {one.precision.as_percent()}, "
        f"recall {one.recall.as_percent()}, F1 {one.f1.as_percent()}"
        for threshold, one in found.items()
    ]
    return model, [f"Its quality on new rows, by {basis(sample)}:", *lines, _ASSUMPTION]


@dataclass(frozen=True, eq=False)
class ReviewedFit:
    """A method learns from the sample in the best way that its `fit` names: by `posteriors`, or by `verdicts`.

    Every method is fitted on corrected candidates, and all but those that learn by posteriors are then calibrated.
    """

    training: Training
    split: Split

    def fit(self, sample: Sample) -> tuple[Model, dict[float, Quality]]:
        """Return the model of all rows and verdicts, and its estimated quality at one or two thresholds."""
        found, calibration = self._cross_validate(sample)
        split, keywords = self.given(sample)
        return self.training.model(self.training.fit(split, **keywords), split, calibration), found

    def given(self, sample: Sample, held: Any = ()) -> tuple[Split, dict[str, Any]]:
        """Return what a fit is given. That is neither the `held` rows of the data set nor their verdicts."""
        split, is_held = self.split, np.isin(self.split.rows, held)
        truth, verdicts = np.where(is_held[:, None], np.nan, sample.truth[split.rows]), sample.verdicts[split.rows]
        fit, checked = split.fit[~is_held[split.fit]], np.flatnonzero(np.isfinite(truth).any(axis=1))
        if gives_verdicts := not self.judged and self._asks_for_verdicts and len(checked):
            fit = fit[~np.isin(split.groups[fit], split.groups[checked])]
        if not len(fit):
            raise InputError("the checked rows and their groups leave no row to train on; give more rows or groups.")
        # The preprocessing is fitted anew. Terms that only the held rows have would shrink their scores.
        own = replace(split, fit=fit, candidates=obeying(verdicts, split.candidates).astype(np.int32))
        if self.judged:
            return own, {"posteriors": obeying(verdicts, self.judged.posteriors(truth))[fit]}
        if gives_verdicts:
            features, candidates = own.inputs(checked), split.candidates[checked]
            return own, {"verdicts": Verdicts(features=features, candidates=candidates, truth=truth[checked])}
        return own, {}

    def _cross_validate(self, sample: Sample) -> tuple[dict[float, Quality], Calibration | None]:
        """Predict each checked row by a model and a calibration that saw neither its group nor their verdicts.

        Return the quality of those predictions, and the calibration for the final model.
        """
        groups, parts = self.training.data.together, self._held_out(sample)
        predicted = []
        for part in parts:
            split, keywords = self.given(sample, part)
            predicted.append(predict(self.training.fit(split, **keywords), split, part))
        rows = np.concatenate(parts)
        scores = np.concatenate([one.scores for one in predicted])
        own = np.concatenate([one.probabilities for one in predicted])
        probabilities, calibration, is_checked = own.copy(), None, np.isin(rows, sample.rows)
        if not self.judged:
            candidates, truth = sample.candidates[rows], sample.truth[rows]
            folds = deal(groups[rows], _FOLDS, self.training.seed, "calibration")
            for held in (folds == fold for fold in np.unique(folds[is_checked])):
                if mapped := _calibration(scores[~held], candidates[~held], truth[~held], own[~held]):
                    probabilities[held] = mapped(scores[held])
            calibration = _calibration(scores, candidates, truth, own)
        probabilities, labels = probabilities[is_checked], _labels(sample, rows[is_checked])
        thresholds = FIXED_THRESHOLD, _best_for_f1(probabilities)
        return {one: quality(probabilities >= one, labels, groups[rows[is_checked]]) for one in thresholds}, calibration

    def _held_out(self, sample: Sample) -> list[Indices]:
        """Return the rows that each fit goes without: a part of the checked rows, with their groups."""
        groups, seed = self.training.data.together, self.training.seed
        rows = np.flatnonzero(np.isin(groups, groups[sample.rows]))
        # A fit that went without many rows would make the final model seem worse than it is.
        count = max(ceil(len(rows) / len(groups) / _MOST_HELD), _FOLDS if self.judged or self._asks_for_verdicts else 1)
        if count == 1:  # one fit is enough where it does not learn from the sample, but calibration needs more rows
            return [np.union1d(rows, hold_out(len(groups), seed, groups)[1])]
        parts = deal(groups[rows], count, seed, "checked")
        return [rows[parts == part] for part in np.unique(parts)]

    @cached_property
    def _asks_for_verdicts(self) -> bool:
        return asks_for_verdicts(type(self.training.new_method()))

    @cached_property
    def judged(self) -> Judgement | None:
        """The method's judgement of the candidates, if it learns by posteriors."""
        method, split = self.training.new_method(), self.split
        if not (isinstance(method, CrossFitting) and "posteriors" in inspect.signature(method.fit).parameters):
            return None
        if (folds := min(_FOLDS, len(np.unique(split.groups)))) < 2:
            raise InputError("all training rows form one group, so none can judge another; give more, or --group none.")
        return judgement(method, split.reader(split.rows), split.candidates, split.groups, folds, self.training.seed)


def _calibration(scores: Floats, candidates: Any, truth: Floats, own: Floats) -> Calibration | None:
    return calibrate_by_verdicts(scores, candidates, truth, own) if np.isfinite(truth).any() else None


def _best_for_f1(probabilities: Floats) -> float:
    """Return the threshold with the best F1 by the model's own probabilities. The verdicts' best would flatter it."""
    above = {threshold: probabilities[probabilities >= threshold] for threshold in _THRESHOLDS}
    return max(above, key=lambda one: above[one].sum() / max(above[one].size + probabilities.sum(), 1))


def _labels(sample: Sample, rows: Indices) -> Floats:
    """Return the truth [m, C] of checked rows: NaN for a skipped candidate, and 0 for what is no candidate or added."""
    verdicts = sample.verdicts[rows]
    return np.where(sample.candidates[rows] == 1, verdicts, verdicts == 1)

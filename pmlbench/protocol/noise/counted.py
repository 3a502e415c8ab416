"""The tabular literature's protocols, which give each row a number of false labels."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pmlbench.arrays import Binary, Floats
from pmlbench.digests import digest_array, digest_binary
from pmlbench.draws import uniforms
from pmlbench.errors import InputError
from pmlbench.protocol.noise import Noise, register_noise
from pmlbench.protocol.preprocessing import fit_scaling

_DIGITS = 6  # of an SVM's score, so that a processor's rounding does not break ties
_TOLERANCE = 1e-12  # a solver that stops short of the optimum stops at another point on each processor
_latest_scores: dict[tuple[str, str], Floats] = {}


@register_noise("extra")
class ExtraNoise(Noise):
    """`extra:K`: each row gains K false labels, or all that it lacks if those are fewer."""

    takes_count = True

    def false_labels(self, labels: Binary, features: Floats | None, seed: int) -> Any:
        return _absent_labels(labels, np.full(len(labels), self.amount), seed, "noise/extra")


@register_noise("candidates")
class CandidatesNoise(Noise):
    """`candidates:K`: false labels fill each row up to K candidates. A row with K true labels or more gains none."""

    takes_count = True

    def false_labels(self, labels: Binary, features: Floats | None, seed: int) -> Any:
        return _absent_labels(labels, (self.amount or 0) - labels.sum(axis=1), seed, "noise/candidates")


@register_noise("percent")
class PercentNoise(Noise):
    """`percent:P`: each row gains false labels that number P percent of its true ones."""

    def check(self) -> None:
        # percent:0.5 surely means a half, and would silently add almost nothing.
        if self.amount is None or not (self.amount == 0 or 1 <= self.amount < math.inf):
            raise InputError(f'noise "{self}" needs a percentage from 1 up; for a half, write {self.name}:50.')

    def false_labels(self, labels: Binary, features: Floats | None, seed: int) -> Any:
        return _absent_labels(labels, self.counts(labels, seed), seed, "noise/percent")

    def counts(self, labels: Binary, seed: int) -> Floats:
        # Rounded at random: most rows have one or two labels, so any fixed rounding would miss P by far.
        return np.floor(labels.sum(axis=1) * self.amount / 100 + uniforms((len(labels),), seed, "noise/rounding"))


@register_noise("svm")
class SvmNoise(PercentNoise):
    """`svm:P`: as `percent:P`, but the false labels are those that a linear SVM for each label finds likeliest."""

    needs_features = True

    def false_labels(self, labels: Binary, features: Floats | None, seed: int) -> Any:
        key = digest_array(np.asarray(features)), digest_binary(labels)
        if key not in _latest_scores:  # every method's run draws again, and the SVMs can take longer than the method
            _latest_scores.clear()
            _latest_scores[key] = _svm_scores(labels, features)
        return _first_absent(labels, -_latest_scores[key], self.counts(labels, seed))


def _svm_scores(labels: Binary, features: Any) -> Floats:
    from sklearn.svm import LinearSVC  # slow to import, and every protocol's module is imported

    # Standardised columns have outliers, on which the solver takes long and may not converge.
    rows = fit_scaling(features, "min-max")(features).astype(np.float64)
    scores = np.full(labels.shape, -np.inf)
    for label in np.flatnonzero(labels.any(axis=0) & ~labels.all(axis=0)):
        scores[:, label] = LinearSVC(dual=False, tol=_TOLERANCE).fit(rows, labels[:, label]).decision_function(rows)
    return scores.round(_DIGITS)


def _absent_labels(labels: Binary, counts: Floats, seed: int, purpose: str) -> NDArray[np.bool_]:
    """Choose `counts[i]` of the labels that row i lacks, all being equally likely."""
    return _first_absent(labels, uniforms(labels.shape, seed, purpose), counts)


def _first_absent(labels: Binary, keys: Floats, counts: Floats) -> NDArray[np.bool_]:
    """Choose the `counts[i]` labels of least key among those that row i lacks."""
    order = np.lexsort((keys, labels))  # true labels last
    return (order.argsort(axis=1) < counts[:, None]) & (labels == 0)

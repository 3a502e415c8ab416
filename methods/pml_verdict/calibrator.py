"""From a candidate's description to its chance of being true: a logistic regression that verdicts update."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from pmlbench.blocks.types import Floats

PRIORS = Path(__file__).with_name("priors.json")  # written by scripts/learn_verdict_prior.py


@cache
def stored_priors() -> dict[str, Any]:
    """Return `priors`, by the family that each has not seen, and that `family` for each related one."""
    return dict(json.loads(PRIORS.read_text()))


@dataclass(frozen=True)
class Prior:
    """The log-odds that other data sets give a description."""

    bias: float
    weights: Floats  # [k]
    deviations: Floats  # [k]: of the descriptions on those sets

    @classmethod
    def without(cls, family: str) -> Self:
        """Return the prior that was learnt without a family of data sets, or with all of them for ""."""
        found = stored_priors()["priors"][family]
        return cls(found["bias"], np.array(found["weights"]), np.array(found["deviations"]))


@dataclass(frozen=True)
class Spreads:
    """Prior deviations of what verdicts add to a candidate's log-odds."""

    bias: float = 1.5
    weight: float = 0.3  # for one deviation of a description
    label: float = 0.7
    pair: float = 1.0  # for the label beside each other candidate


@dataclass(frozen=True)
class Calibrator:
    """The judge of one data set's candidates [n, C], which have a line each in `descriptions`."""

    candidates: Floats
    descriptions: Floats
    prior: Prior
    spreads: Spreads = Spreads()

    def posteriors(self, truth: Floats | None = None) -> Floats:
        """Return each pair's chance [n, C] of being true. `truth` is 1 or 0 on a random sample, and NaN elsewhere.

        It is the most probable calibrator's opinion, also of the pairs that were checked.
        """
        rows, labels = self.candidates.nonzero()
        logits = self.prior.bias + self.descriptions @ self.prior.weights
        if truth is not None and not np.isnan(verdicts := truth[rows, labels]).all():
            logits += self._corrections(rows, labels, logits, verdicts)
        posteriors = np.zeros(self.candidates.shape, np.float32)
        posteriors[rows, labels] = expit(logits)
        return posteriors

    def _corrections(self, rows: Any, labels: Any, logits: Floats, verdicts: Floats) -> Floats:
        spreads, checked, classes = self.spreads, np.flatnonzero(~np.isnan(verdicts)), self.candidates.shape[1]
        standard = (self.descriptions - self.descriptions.mean(axis=0)) / self.prior.deviations
        common = np.c_[np.full(len(rows), spreads.bias), spreads.weight * standard]
        # A row's other candidates together have the same deviation, however many they are.
        sets = sparse.csr_array(self.candidates)
        damping = (np.diff(sets.indptr)[rows] - 1).clip(min=1) ** -0.5
        own = sparse.eye_array(classes, format="csr")[labels[checked]]
        others = sparse.coo_array((sets[rows[checked]] - own) * damping[checked, None])
        # Only the pairs that a verdict has seen get a weight, so that the cost is not square in the labels.
        pairs, columns = np.unique(
            others.col.astype(np.int64) * classes + labels[checked][others.row], return_inverse=True
        )
        beside = sparse.coo_array((others.data, (others.row, columns)), (len(checked), len(pairs)))

        parts = [common[checked], spreads.label * own, spreads.pair * beside]
        found = most_probable(sparse.hstack([*map(sparse.csr_array, parts)]), logits[checked], verdicts[checked])
        weights, by_label, by_pair = np.split(found, np.cumsum([common.shape[1], classes]))

        by_pairs = (sets @ sparse.csr_array((by_pair, np.divmod(pairs, classes)), (classes, classes))).toarray()
        return common @ weights + spreads.label * by_label[labels] + spreads.pair * damping * by_pairs[rows, labels]


def most_probable(X: Any, offsets: Floats, truth: Floats) -> Floats:
    """Return the most probable w, where P(true) = sigmoid(offset + Xw) and w has a standard normal prior."""
    transposed = X.T

    def objective(w: Floats) -> tuple[float, Floats]:
        logits = offsets + X @ w
        return np.logaddexp(0, logits).sum() - truth @ logits + w @ w / 2, transposed @ (expit(logits) - truth) + w

    return np.asarray(minimize(objective, np.zeros(X.shape[1]), jac=True, method="L-BFGS-B", tol=1e-6).x)

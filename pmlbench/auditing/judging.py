"""Judging each candidate by a model that saw neither its row, nor a copy of it, nor another row of its group."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.sparse import issparse
from scipy.special import entr
from sklearn.model_selection import GroupKFold

from pmlbench.arrays import (
    Binary,
    Floats,
    Indices,
    as_binary,
    as_features,
    check_threshold,
    is_too_large_when_dense,
)
from pmlbench.auditing.duplicates import near_duplicates
from pmlbench.blocks.cross_fitting import CrossFitting
from pmlbench.blocks.row_space import RowSpace
from pmlbench.draws import permutation
from pmlbench.errors import InputError
from pmlbench.registry import create

FEWEST_ROWS = 10  # with a label, and without it, for that label to be judged
_LEAST_GAIN = 3.0  # in log-likelihood over a constant: odds of 20 to 1 that the features say something
_TINY = 1e-12


@dataclass(frozen=True, kw_only=True, eq=False)
class Audit:
    """What `audit` found. An unjudged label has NaN for its rate and, if it is too rare or too common, for all else."""

    candidates: Binary  # [n, C], as given
    verdicts: Floats  # [n, C]: the user's own 1 or 0, and NaN elsewhere
    probabilities: Floats  # [n, C]: that a candidate is true or, for any other pair, that the label is missing
    noise_rates: Floats  # [C]: the chance that a label is a candidate where it is false
    unjudged: dict[int, str]  # the labels that are left alone, each with the reason
    groups: Indices  # [n]: near-duplicates, and rows that were given as one group, share a number
    folds: Indices  # [n]

    def cleaned(self, threshold: float | None = None) -> Binary:
        """Return the candidates as the verdicts correct them. A `threshold` also removes the less likely ones.

        It has no default, since candidates alone cannot tell false tags from true ones that are hard to predict.
        """
        kept = self.candidates
        if threshold is not None:
            check_threshold(threshold, "threshold")
            kept = self.candidates * (self.probabilities >= threshold)
            kept[:, list(self.unjudged)] = self.candidates[:, list(self.unjudged)]
        return np.where(np.isnan(self.verdicts), kept, self.verdicts).astype(np.int32)


def audit(
    features: Any,
    candidates: Any,
    *,
    verdicts: Any = None,
    groups: Any = None,
    folds: int = 5,
    seed: int = 0,
    method: str = "pml-em",
    settings: Mapping[str, Any] | None = None,
) -> Audit:
    """Estimate, out of fold, how likely each of the candidates [n, C] is to be true, given features [n, d].

    The features should share one scale. `verdicts` [n, C] is 1 or 0 for pairs that are settled, and NaN elsewhere.
    Rows with equal `groups` [n], such as one patient's, stay in one fold. `method` names a method that has `cross_fit`,
    and `settings` has any of its hyper-parameters.
    """
    judge = judge_named(method, seed, settings or {})
    rows, candidates = _as_rows(features), as_binary(candidates, "candidates")
    if (count := rows.shape[0]) != len(candidates):
        raise InputError(f"there are {count} rows of features and {len(candidates)} of candidates; match them.")
    verdicts = np.full(candidates.shape, np.nan) if verdicts is None else np.asarray(verdicts, np.float64)
    if verdicts.shape != candidates.shape or not np.isin(verdicts[~np.isnan(verdicts)], (0, 1)).all():
        raise InputError(f"verdicts must have shape {candidates.shape}, and be 1, 0 or NaN; correct them.")
    given = None if groups is None else _as_groups(groups, count)
    together = near_duplicates(rows, given, folds) if count > 1 and folds > 1 else np.arange(count)
    assigned = _folds(together, folds, seed)
    offered = candidates | (verdicts == 1)
    dense = torch.from_numpy(rows.toarray() if issparse(rows) else rows)
    solution = judge.cross_fit(
        dense, torch.tensor(offered).float(), torch.tensor(assigned), torch.tensor(verdicts).float()
    )
    posteriors, rates = solution.posteriors.double().numpy(), solution.rates.double().numpy()
    true = solution.logits.double().sigmoid().numpy()
    probabilities, unjudged = np.where(offered, posteriors, true), _unjudged(offered, true, rates)
    counts = offered.sum(axis=0)
    probabilities[:, np.minimum(counts, len(offered) - counts) < FEWEST_ROWS] = rates[list(unjudged)] = np.nan
    return Audit(
        candidates=candidates,
        verdicts=verdicts,
        probabilities=np.where(np.isnan(verdicts), probabilities, verdicts),
        noise_rates=rates,
        unjudged=unjudged,
        groups=together,
        folds=assigned,
    )


def judge_named(method: str, seed: int, settings: Mapping[str, Any]) -> CrossFitting:
    judge = create(method, **settings, random_state=seed)
    if not isinstance(judge, CrossFitting):
        raise InputError(f"{method} has no `cross_fit`, so it cannot judge rows out of fold; give a method that has.")
    return judge


def _as_rows(features: Any) -> Any:
    rows = as_features(features, keep_sparse=True)
    if is_too_large_when_dense(rows) and rows.shape[0] < rows.shape[1]:
        return RowSpace(rows).coordinates.numpy()
    return rows.astype(np.float32)


def _as_groups(groups: Any, rows: int) -> Indices:
    values = np.asarray(groups, object)
    if values.shape != (rows,) or pd.isna(values).any():
        raise InputError(f"groups must hold {rows} values, none of them missing; give a name or a number for each row.")
    return pd.factorize(values)[0]


def _folds(groups: Indices, folds: int, seed: int) -> Indices:
    distinct = groups.max() + 1
    if not 2 <= folds <= distinct:
        raise InputError(
            f"{distinct} distinct rows or groups cannot make {folds} folds; give more of them, or other --folds."
        )
    assigned, shuffled = np.empty_like(groups), permutation(distinct, seed, "audit")[groups]
    for fold, (_, held) in enumerate(GroupKFold(folds).split(groups, groups=shuffled)):
        assigned[held] = fold
    return assigned


def _unjudged(offered: Binary, true: Floats, rates: Floats) -> dict[int, str]:
    """Return each label that cannot be judged, with the first reason. `true` [n, C] is out of fold."""
    counts, expected = offered.sum(axis=0), true.sum(axis=0)
    chances = (true + rates * (1 - true)).clip(_TINY, 1 - _TINY)  # of being a candidate
    shares = offered.mean(axis=0)
    constant = -len(offered) * (entr(shares) + entr(1 - shares))  # the log-likelihood of each label's share alone
    gain = np.log(np.where(offered, chances, 1 - chances)).sum(axis=0) - constant
    reasons = {
        f"it is a candidate on fewer than {FEWEST_ROWS} rows": counts < FEWEST_ROWS,
        f"it is a candidate on all but fewer than {FEWEST_ROWS} rows": len(offered) - counts < FEWEST_ROWS,
        "the features predict it too poorly to tell true candidates from false": gain < _LEAST_GAIN,
        "it seems true on most rows, which leaves too few to measure its noise on": expected > len(offered) / 2,
    }
    found = {int(label): reason for reason, which in reversed(reasons.items()) for label in np.flatnonzero(which)}
    return dict(sorted(found.items()))

"""Judging each candidate by a model that saw neither its row, nor a copy of it, nor another row of its group."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.sparse import issparse
from scipy.special import entr
from sklearn.model_selection import GroupKFold

from pmlbench.arrays import Binary, Floats, Indices, as_binary, as_features, check_threshold
from pmlbench.auditing import default_method
from pmlbench.auditing.cleaning import supported_removal
from pmlbench.auditing.duplicates import near_duplicates
from pmlbench.auditing.sample import Sample
from pmlbench.blocks.cross_fitting import CrossFit, CrossFitting
from pmlbench.draws import permutation
from pmlbench.errors import InputError
from pmlbench.protocol.verdict_calibration import stand_in_truth
from pmlbench.registry import create

FEWEST_ROWS = 10  # with a label, and without it, for that label to be judged
_LEAST_GAIN = 3.0  # in log-likelihood over a constant: odds of 20 to 1 that the features say something
_TINY = 1e-12


@dataclass(frozen=True, kw_only=True, eq=False)
class Audit:
    """What `audit` found. An unjudged label has NaN for its rate and, if it is too rare or too common, for all else."""

    candidates: Binary  # [n, C], as given
    verdicts: Floats  # [n, C]: the user's own 1 or 0, and NaN elsewhere
    # [n, C]: that a candidate is true or, for any other pair, that the label is missing, without its fold's verdicts
    beliefs: Floats
    noise_rates: Floats  # [C]: the chance that a label is a candidate where it is false
    unjudged: dict[int, str]  # the labels that are left alone, each with the reason
    groups: Indices  # [n]: near-duplicates, and rows that were given as one group, share a number
    folds: Indices  # [n]
    sample: Sample  # `sample.to_check(200)` gives the rows to review, and `sample.false_share()` the estimate

    @cached_property
    def probabilities(self) -> Floats:
        """[n, C]: the `beliefs`, with each verdict in its pair's place."""
        return obeying(self.verdicts, self.beliefs)

    def cleaned(self, threshold: float | None = None) -> Binary:
        """Return the candidates as the verdicts correct them, less those that the sample shows to be mostly false.

        A `threshold` removes the less likely ones instead, whatever the sample shows.
        """
        return obeying(self.verdicts, self.candidates & ~self.doubted(threshold)).astype(np.int32)

    def doubted(self, threshold: float | None = None) -> Any:
        """Return which candidates [n, C] `cleaned` removes, unless they have a verdict."""
        if threshold is None:
            return self._supported_removal
        check_threshold(threshold, "threshold")
        doubted = (self.candidates == 1) & (self.beliefs < threshold)
        doubted[:, list(self.unjudged)] = False
        return doubted

    @cached_property
    def _supported_removal(self) -> Any:
        return supported_removal(self.sample, self.beliefs, self.folds)


@dataclass(frozen=True, kw_only=True, eq=False)
class Judgement:
    """What the model makes of the candidates alone. It has seen no verdict, so verdicts can test it."""

    candidates: Binary  # [n, C]
    fit: CrossFit
    groups: Indices  # [n]
    folds: Indices  # [n]

    def posteriors(self, truth: Floats) -> Floats:
        """Return each candidate's chance of being true [n, C], given the `truth` [n, C] of a random sample."""
        if np.isnan(truth).all():
            return self.fit.posteriors.double().numpy()
        if self.fit.learn:
            return self.fit.learn(truth)
        return stand_in_truth(self.fit.logits.numpy(), self.candidates, truth)

    def reviewed(self, sample: Sample) -> Audit:
        """Learn from the sample's verdicts, each fold from those of the others. Other verdicts are only obeyed."""
        candidates, true = self.candidates, self.fit.logits.double().sigmoid().numpy()
        posteriors, rates = self.fit.posteriors.numpy().astype(float), self.fit.rates.numpy().astype(float)
        unjudged = too_rare = _too_rare(candidates)
        if sample.size:
            for fold in np.unique(self.folds):
                held = self.folds == fold
                posteriors[held] = self.posteriors(np.where(held[:, None], np.nan, sample.truth))[held]
            rates = (candidates - posteriors).sum(axis=0) / (1 - posteriors).sum(axis=0).clip(min=_TINY)
        else:
            unjudged = _unclear(candidates, true, rates) | too_rare
        beliefs = np.where(candidates, posteriors, true)
        beliefs[:, list(too_rare)] = rates[list(unjudged)] = np.nan
        return Audit(
            candidates=candidates,
            verdicts=sample.verdicts,
            beliefs=beliefs,
            noise_rates=rates,
            unjudged=dict(sorted(unjudged.items())),
            groups=self.groups,
            folds=self.folds,
            sample=sample,
        )


def audit(
    features: Any,
    candidates: Any,
    *,
    verdicts: Any = None,
    groups: Any = None,
    folds: int = 5,
    seed: int = 0,
    method: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Audit:
    """Estimate, out of fold, how likely each of the candidates [n, C] is to be true, given features [n, d].

    The features should share one scale. `verdicts` [n, C] is 1 or 0 for pairs that are settled, and NaN elsewhere.
    All are obeyed, and those on the rows of the `seed`'s random sample also teach the model and measure it.
    Rows with equal `groups` [n], such as one patient's, stay in one fold. `method` names a method that has `cross_fit`,
    by default pml-em, or pml-verdict once the sample is checked. `settings` has any of its hyper-parameters.
    """
    candidates = as_binary(candidates, "candidates")
    verdicts = np.full(candidates.shape, np.nan) if verdicts is None else np.asarray(verdicts, np.float64)
    if verdicts.shape != candidates.shape or not np.isin(verdicts[~np.isnan(verdicts)], (0, 1)).all():
        raise InputError(f"verdicts must have shape {candidates.shape}, and be 1, 0 or NaN; correct them.")
    sample = Sample(candidates, verdicts, seed)
    method = method or default_method(has_sample=sample.size > 0, has_settings=bool(settings))
    return judgement(judge_named(method, seed, settings or {}), features, candidates, groups, folds, seed).reviewed(
        sample
    )


def judgement(judge: CrossFitting, features: Any, candidates: Binary, groups: Any, folds: int, seed: int) -> Judgement:
    rows = as_features(features, keep_sparse=True).astype(np.float32)
    if (count := rows.shape[0]) != len(candidates):
        raise InputError(f"there are {count} rows of features and {len(candidates)} of candidates; match them.")
    given = None if groups is None else _as_groups(groups, count)
    together = near_duplicates(rows, given, folds) if count > 1 and folds > 1 else np.arange(count)
    assigned = _folds(together, folds, seed)
    if not (issparse(rows) and getattr(judge, "judges_sparse", False)):
        rows = torch.from_numpy(rows.toarray() if issparse(rows) else rows)
    fit = judge.cross_fit(rows, torch.tensor(candidates).float(), torch.tensor(assigned))
    return Judgement(candidates=candidates, fit=fit, groups=together, folds=assigned)


def obeying(verdicts: Floats, values: Any) -> Floats:
    return np.where(np.isnan(verdicts), values, verdicts)


def judge_named(method: str, seed: int, settings: Mapping[str, Any]) -> CrossFitting:
    judge = create(method, **settings, random_state=seed)
    if not isinstance(judge, CrossFitting):
        raise InputError(f"{method} has no `cross_fit`, so it cannot judge rows out of fold; give a method that has.")
    return judge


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


def _too_rare(candidates: Binary) -> dict[int, str]:
    counts = candidates.sum(axis=0)
    return _first_reasons(
        {
            f"it is a candidate on fewer than {FEWEST_ROWS} rows": counts < FEWEST_ROWS,
            f"it is a candidate on all but fewer than {FEWEST_ROWS} rows": len(candidates) - counts < FEWEST_ROWS,
        }
    )


def _unclear(candidates: Binary, true: Floats, rates: Floats) -> dict[int, str]:
    """Return the labels whose noise the candidates alone cannot show. `true` [n, C] is out of fold."""
    chances = (true + rates * (1 - true)).clip(_TINY, 1 - _TINY)  # of being a candidate
    shares = candidates.mean(axis=0)
    constant = -len(candidates) * (entr(shares) + entr(1 - shares))  # the log-likelihood of each label's share alone
    gain = np.log(np.where(candidates, chances, 1 - chances)).sum(axis=0) - constant
    return _first_reasons(
        {
            "the features predict it too poorly to tell true candidates from false": gain < _LEAST_GAIN,
            "it seems true on most rows, which leaves too few to measure its noise on": true.mean(axis=0) > 1 / 2,
        }
    )


def _first_reasons(reasons: dict[str, Any]) -> dict[int, str]:
    return {int(label): reason for reason, which in reversed(reasons.items()) for label in np.flatnonzero(which)}

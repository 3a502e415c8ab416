"""Which rows are fitted, which validate and which test. A seed fixes all three."""

import heapq
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pmlbench.arrays import Binary, Indices
from pmlbench.data.dataset import Dataset
from pmlbench.draws import permutation
from pmlbench.errors import InputError
from pmlbench.protocol.identity import Problem
from pmlbench.text import counted

logger = logging.getLogger(__name__)

VALIDATION_PARTS = 5  # a fifth of the training rows is held out
_UNGROUP = "give --group none if equal inputs are different things"


Reader = Callable[[Indices], Any]  # from rows of the data set to a method's inputs
Preprocessing = Callable[[Indices], Reader]  # it is fitted on the rows that it is given


@dataclass(frozen=True, kw_only=True, eq=False)
class Split:
    """All that a method is given: training rows, their candidates, and preprocessing. It holds no clean label."""

    rows: Indices  # of the data set
    candidates: Binary  # [len(rows), C]
    fit: Indices  # positions in `rows`
    validation: Indices
    groups: Indices  # [len(rows)]: rows that a further split must keep together share a number
    label_names: tuple[str, ...]
    preprocessing: Preprocessing

    @cached_property
    def reader(self) -> Reader:
        """The preprocessing, fitted on the rows that the method is fitted on."""
        return self.preprocessing(self.rows[self.fit])

    def inputs(self, positions: Indices) -> Any:
        return self.reader(self.rows[positions])

    def whole(self, but: Indices) -> "Split":
        """Return the split of a refit, which holds out only the rows that the method is given as verdicts."""
        return replace(self, fit=np.setdiff1d(np.arange(len(self.rows)), but), validation=but)

    def validating_on(self, positions: Indices) -> "Split":
        """Return the split with some of its validation rows, and the preprocessing that is already fitted."""
        return replace(self, validation=positions, preprocessing=lambda _: self.reader)


@dataclass(frozen=True, kw_only=True, eq=False)
class Truth:
    """What only the scorer sees."""

    test_rows: Indices  # of the data set
    test_labels: Binary
    test_ignored: Binary | None  # pairs that no metric counts
    train_labels: Binary | None  # a row for each of `Split.rows`; real data often has none
    train_ignored: Binary | None


def groups_of(data: Dataset, problem: Problem) -> Indices:
    """Return each row's group [n]. In a problem without groups, every row is its own."""
    if problem.groups is None:
        return np.arange(len(data))
    if data.groups_digest != problem.groups:
        raise InputError(f"{data.name} now has other groups of rows than the run had; check --group, and run it again.")
    return data.together


def train_and_test(
    data: Dataset, seed: int, folds: int | None, groups: Indices | None = None
) -> tuple[Indices, Indices]:
    """Return fold `seed` mod `folds` of all rows or, without `folds`, the official split.

    Seeds 0 to folds - 1 share one shuffle, so their test folds cover every row once. Later seeds shuffle anew.
    No row of a test row's group is trained on.
    """
    test, groups = np.asarray(data.test_rows), np.arange(len(data)) if groups is None else groups
    if folds:
        if folds > (count := len(np.unique(groups))):
            found = f"{count} rows" if count == len(data) else f"only {counted(count, 'group')} of rows"
            cure = "lower --folds" if count == len(data) else f"lower --folds, or {_UNGROUP}"
            raise InputError(f"{data.name} has {found}, too few for {folds} folds; {cure}.")
        repeat, fold = divmod(seed, folds)
        test = np.flatnonzero(deal(groups, folds, repeat, "folds") == fold)
    return np.flatnonzero(~np.isin(groups, groups[test])), test


def hold_out(count: int, seed: int, groups: Indices | None = None) -> tuple[Indices, Indices]:
    """Split the positions 0 to count - 1 into four fifths to fit and one fifth to validate. A group stays whole."""
    groups = np.arange(count) if groups is None else groups
    distinct = len(np.unique(groups))
    if count < 2:
        raise InputError("one training row cannot be split into fitting and validation rows; give more rows.")
    if distinct < 2:
        raise InputError(f"all {count} training rows form one group, so none can validate; give more, or {_UNGROUP}.")
    if distinct == count:
        held = np.sort(permutation(count, seed, "validation")[: max(count // VALIDATION_PARTS, 1)])
    else:
        parts = deal(groups, VALIDATION_PARTS, seed, "validation")
        held = np.flatnonzero(parts == abs(np.bincount(parts) - count / VALIDATION_PARTS).argmin())
    return np.setdiff1d(np.arange(count), held), held


def deal(groups: Indices, parts: int, seed: int, purpose: str) -> Indices:
    """Return each row's part. The groups are shuffled, and each in turn goes to the first of the smallest parts.

    scikit-learn's grouped folds would not be the same in every version, or on every processor.
    """
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    filled, part_of = [(0, part) for part in range(parts)], np.empty_like(sizes)
    for group in permutation(len(sizes), seed, purpose).tolist():
        size, part = filled[0]
        part_of[group] = part
        heapq.heapreplace(filled, (size + int(sizes[group]), part))
    return part_of[numbers]


def check_splits(data: Dataset, seeds: int, folds: int | None) -> None:
    """Refuse data on which some seed could not be validated or scored."""
    if data.labels is None and data.test_labels is None:
        raise InputError(f"{data.name} has candidates but no clean labels to score against; name them with --labels.")
    if folds and data.labels is None:
        raise InputError(f"{data.name} has clean labels for its test rows alone, so it has no other fold; drop --pool.")
    for seed in range(seeds):
        train, test = train_and_test(data, seed, folds, data.together)
        if left_out := len(data) - len(train) - len(test):
            found = f"{data.name}: {left_out:,} of the training rows share their input or their group with a test row"
            if len(train) < 2:
                raise InputError(f"{found}, which leaves too few to train on; give --pool, or {_UNGROUP}.")
            if seed == 0:
                logger.warning("%s, and are left out; to keep them, %s.", found, _UNGROUP)
        hold_out(len(train), seed, data.together[train])
        if not data.labels_of_test(test).any():
            raise InputError(
                f"{data.name} has no true label among the {len(test)} test rows of seed {seed}, so nothing can be "
                "ranked; give more rows, or fewer --folds."
            )


def check_pooled_candidates(data: Dataset) -> None:
    """Refuse to train on official test rows whose clean labels only stand in for their candidates."""
    rows = data.test_rows
    if rows is not None and np.array_equal(data.offered[rows], data.labels_of_test(rows)):
        raise InputError(
            f"{data.name} has no real candidates for its test rows, so they cannot be trained on; drop --pool."
        )

"""Which validation candidates are checked. These verdicts are the only clean training labels that a run may read."""

import numpy as np

from pmlbench.arrays import Binary, Floats, Indices
from pmlbench.draws import permutation
from pmlbench.protocol.splits import Split, Truth
from pmlbench.verdicts import Verdicts

_LEAST_UNSEEN_SHARE = 0.2  # of the validation rows; fewer would judge a method worse than rows that it has seen


def draw_verdicts(candidates: Binary, labels: Binary, budget: int, seed: int) -> tuple[Indices, Floats]:
    """Return the checked rows [m], in order, and their truth [m, C]: 1 or 0 for a checked candidate, else NaN.

    Shuffled rows are checked whole until the next would pass the budget. Later rows that fit then use up the rest.
    If every row has more candidates than the budget, one row is checked in part.
    """
    order = permutation(len(candidates), seed, "verdicts")
    sizes = candidates.sum(axis=1)[order]
    taken = np.cumsum(sizes) <= budget
    left = budget - sizes[taken].sum()
    while (fitting := ~taken & (sizes > 0) & (sizes <= left)).any():
        taken[fitting.argmax()] = True
        left -= sizes[fitting.argmax()]
    if left == budget and not taken.all():
        taken[taken.argmin()] = True
    rows = np.sort(order[taken])
    pairs = np.flatnonzero(candidates[rows])
    pairs = pairs[permutation(len(pairs), seed, "verdicts of one row")[:budget]]
    truth = np.full((len(rows), candidates.shape[1]), np.nan)
    truth.flat[pairs] = labels[rows].flat[pairs]
    return rows, truth


def verdicts_of(split: Split, truth: Truth, budget: int, seed: int) -> tuple[Indices, Floats]:
    """Return `draw_verdicts` of a split's validation rows, with the rows as positions in `split.rows`."""
    assert truth.train_labels is not None  # a budget is refused without them
    held = split.validation
    rows, found = draw_verdicts(split.candidates[held], truth.train_labels[held], budget, seed)
    return held[rows], found


def as_given(split: Split, checked: Indices, truth: Floats | None) -> Verdicts | None:
    if truth is None:
        return None
    return Verdicts(features=split.inputs(checked), candidates=split.candidates[checked], truth=truth.copy())


def unseen(rows: Indices, checked: Indices) -> Indices:
    """Return the `rows` that may judge a method which has learnt from the `checked` ones: all, if few others remain."""
    others = np.setdiff1d(rows, checked)
    return others if len(others) >= _LEAST_UNSEEN_SHARE * len(rows) else rows

"""Newton's method for a model in which each label's K values are shared ones, plus offsets of its own.

The Hessian is then an arrow of K × K blocks, so a step is linear in the labels. scipy's solvers do not use that shape,
and take ten times as many passes over the data.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pmlbench.arrays import Floats

_MOST_STEPS, _MOST_HALVINGS = 100, 30
_LONGEST_STEP = 2.0  # of any value, so that a step stays where the quadratic model holds
_LEAST_CURVATURE = 0.1  # the priors alone give 1
_TOLERANCE = 1e-6  # of the gain in log-likelihood that one more step promises


class Prior(NamedTuple):
    """Normal priors of one value. A deviation of 0 fixes it."""

    mean: float
    deviation: float  # of the shared part
    spread: float = 0  # the deviation of a label's offset


class Expansion(NamedTuple):
    """A log-likelihood, with its derivatives by each label's values."""

    value: float
    gradient: Floats  # [C, K]
    hessian: Floats  # [C, K, K]


def likeliest(expand: Callable[[Floats], Expansion], priors: Sequence[Prior], labels: int) -> Floats:
    """Return the values [C, K] that maximise the posterior, starting from the priors' means."""
    means, deviations, spreads = np.array(priors, float).T
    scales = np.vstack([deviations, np.tile(spreads, (labels, 1))])  # the shared part, then each label's offset

    def moved(standard: Floats) -> Floats:
        parts = scales * standard
        return parts[0] + parts[1:]

    point, here = np.zeros_like(scales), expand(np.tile(means, (labels, 1)))
    for _ in range(_MOST_STEPS):
        gradient = scales * np.vstack([here.gradient.sum(axis=0), here.gradient]) - point
        step = _step(gradient, here.hessian, deviations, spreads)
        if (gradient * step).sum() < 2 * _TOLERANCE:
            return means + moved(point + step)
        step /= max(np.abs(moved(step)).max() / _LONGEST_STEP, 1)
        for _ in range(_MOST_HALVINGS):
            there = expand(means + moved(point + step))
            if there.value - here.value > (step * (point + step / 2)).sum():  # the priors' loss
                break
            step /= 2
        else:
            break
        point, here = point + step, there
    return means + moved(point)


def _step(gradient: Floats, hessian: Floats, deviations: Floats, spreads: Floats) -> Floats:
    """Eliminate each label's offsets, and solve for the shared part by the Schur complement."""
    identity = np.eye(len(spreads))
    own = _uphill_inverse(identity - hessian * np.outer(spreads, spreads))  # [C, K, K]
    mixed = -hessian * np.outer(spreads, deviations)
    pulled = own @ mixed
    shared = identity - hessian.sum(axis=0) * np.outer(deviations, deviations) - np.einsum("jki,jkl->il", mixed, pulled)
    first = _uphill_inverse(shared) @ (gradient[0] - np.einsum("jki,jk->i", pulled, gradient[1:]))
    return np.vstack([first, np.einsum("jik,jk->ji", own, gradient[1:]) - pulled @ first])


def _uphill_inverse(matrices: Floats) -> Floats:
    """Invert symmetric matrices with their eigenvalues made positive, since a mixture's likelihood has saddles."""
    values, vectors = np.linalg.eigh(matrices)
    return vectors / np.maximum(np.abs(values), _LEAST_CURVATURE)[..., None, :] @ vectors.swapaxes(-1, -2)

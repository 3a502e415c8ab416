"""What the calibrator knows of a candidate: a few numbers that mean the same on every data set."""

from typing import Any

import torch

from pmlbench.blocks.cross_fitting import FoldRidges, candidates_among_least_likely
from pmlbench.blocks.types import Floats

NAMES = ("support", "claim", "rival", "size", "dilution", "mean size", "background")

_LEAST_CHANCE, _LEAST_RIVAL, _TINY = 0.01, -1.0, 1e-9
_DAMPING, _LEAST_SUPPORT = 10.0, 0.5  # they keep the dilution near 0 where the sets or the features say little


def describe(ridges: FoldRidges, candidates: torch.Tensor, further: Any = None) -> Floats:
    """Return a line of `NAMES` for each of the candidates [n + m, C], row by row.

    The first n rows are those of `ridges`, and have scores out of fold. Any m `further` rows are not fitted.
    """
    fitted, sizes = len(ridges.folds), candidates.sum(dim=1, keepdim=True).clamp(min=1)
    given = candidates[:fitted]
    ridges.use(ridges.best_strength(given))

    def regress(targets: torch.Tensor) -> torch.Tensor:
        scores, weights = ridges.held_out(targets)
        return scores if further is None else torch.vstack([scores, (further - ridges.mean) @ weights])

    support = _standardised(regress(given), given)

    # Each row has one unit of truth. Its candidates share it equally at first, and then in proportion to their scores.
    shares = given / sizes[:fitted]
    shares = given * (regress(shares)[:fitted] + shares.mean(dim=0)).clamp(min=_LEAST_CHANCE)
    claim = _standardised(regress(shares / shares.sum(dim=1, keepdim=True).clamp(min=_TINY)), given)

    columns = {
        "support": support,  # how well the features predict the candidate
        "claim": claim,  # how well they predict its share
        "rival": _best_other(claim.where(candidates == 1, _LEAST_RIVAL)),  # the best claim of another candidate
        "size": sizes.log(),
        "dilution": sizes.log() * _dilution(support[:fitted], given, sizes[:fitted].log()),
        "mean size": sizes[:fitted].mean().log(),
        "background": _background(support[:fitted], given),
    }
    offered = candidates.nonzero(as_tuple=True)
    return torch.stack([columns[name].expand_as(candidates)[offered] for name in NAMES], dim=1).double().numpy()


def _standardised(scores: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
    """Return how many deviations each score is above its label's mean score where that is no candidate."""
    known, absent = scores[: len(given)], 1 - given
    baseline = (known * absent).sum(dim=0) / absent.sum(dim=0).clamp(min=1)
    return (scores - baseline) / known.std(dim=0, correction=0).clamp(min=_TINY)


def _best_other(values: torch.Tensor) -> torch.Tensor:
    """Return for each entry the largest other one in its row, and at least `_LEAST_RIVAL`."""
    first, second = torch.nn.functional.pad(values, (0, 2), value=_LEAST_RIVAL).topk(2).values.split(1, dim=1)
    return torch.where(values >= first, second, first)


def _dilution(support: torch.Tensor, given: torch.Tensor, log_sizes: torch.Tensor) -> torch.Tensor:
    """Return how fast a label's support falls as the logarithm of its set's size rises, relative to the mean support.

    It is 0 where larger sets have more true labels, and higher where they only have more false ones.
    """
    deviations = given * (log_sizes - log_sizes.T @ given / given.sum(dim=0).clamp(min=1))
    slope = (deviations * support).sum() / (deviations.square().sum() + _DAMPING)
    mean = (support * given).sum() / given.sum().clamp(min=1)
    return (-slope / (mean.clamp(min=0) + _LEAST_SUPPORT)).clamp(-1, 1)


def _background(support: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
    """Return the share of the candidates that would be there if every row were like a label's least likely rows."""
    counts, rows = candidates_among_least_likely(support, given)
    frequencies = (given.sum(dim=0) + 0.5) / (len(given) + 1)
    return torch.minimum((counts + 0.5) / (rows + 1), frequencies).sum() / frequencies.sum()

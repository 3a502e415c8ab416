"""The random sample: whole rows in an order that a seed fixes, of which a user checks as many as there is time for."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pmlbench.arrays import Binary, Floats, Indices
from pmlbench.auditing import SAMPLE_SIZE
from pmlbench.auditing.estimates import Estimate, Z, share
from pmlbench.digests import digest_binary
from pmlbench.draws import permutation

FEWEST_ROWS = 5  # fewer could have been checked by chance, as doubtful ones
MOST_BLANK = 0.25  # of the sample's candidates


@dataclass(frozen=True, eq=False)
class Sample:
    """Every start of `order` is a simple random sample, so a user may stop anywhere and go on later."""

    candidates: Binary  # [n, C]
    verdicts: Floats  # [n, C]: 1, 0 or NaN, in the sample or not
    seed: int

    @classmethod
    def longest(cls, candidates: Binary, verdicts: Floats, seeds: Iterable[int]) -> "Sample":
        """Return the sample, of those that `seeds` give, that the verdicts cover furthest."""
        samples = (cls(candidates, verdicts, seed) for seed in dict.fromkeys(seeds))
        return max(samples, key=lambda sample: len(sample.rows))

    @cached_property
    def order(self) -> Indices:
        """All rows. Other candidates give another order, or a cleaned copy would be judged by its corrected rows."""
        return permutation(len(self.candidates), self.seed, f"sample of {digest_binary(self.candidates)}")

    def to_check(self, size: int = SAMPLE_SIZE) -> Indices:
        """Return the first rows with candidates, until they hold `size` of them."""
        sizes = self.candidates.sum(axis=1)[self.order]
        rows, sizes = self.order[sizes > 0], sizes[sizes > 0]
        return rows[: max(np.searchsorted(sizes.cumsum(), size) + 1, FEWEST_ROWS) if size else 0]

    @cached_property
    def rows(self) -> Indices:
        """The rows that count as checked: the start of the order that gives the narrowest interval.

        The choice sees which candidates have a verdict, and never what it is. A skipped candidate widens the interval,
        so the scattered verdicts on doubtful ones stay out. estimate.js repeats this rule.
        """
        sizes = self.candidates.sum(axis=1)[self.order]
        blanks = (np.isnan(self.verdicts) & (self.candidates == 1)).sum(axis=1)[self.order]
        is_whole, total = (sizes > 0) & (blanks == 0), sizes.cumsum().clip(min=1)
        skipped, enough = blanks.cumsum() / total, min(FEWEST_ROWS, np.count_nonzero(sizes))
        ends = np.flatnonzero(is_whole & (is_whole.cumsum() >= enough) & (skipped <= MOST_BLANK))
        widths = Z * np.sqrt((1 - total[ends] / total[-1]) / total[ends]) + skipped[ends]
        return self.order[: ends[widths.argmin()] + 1 if len(ends) else 0]

    @cached_property
    def truth(self) -> Floats:
        """[n, C]: the verdicts on the candidates of the checked rows, and NaN elsewhere."""
        truth = np.full(self.verdicts.shape, np.nan)
        truth[self.rows] = self._truth_of_rows
        return truth

    @cached_property
    def _truth_of_rows(self) -> Floats:
        return np.where(self.candidates[self.rows] == 1, self.verdicts[self.rows], np.nan)

    @cached_property
    def size(self) -> int:
        """The candidates of the checked rows that have a verdict."""
        return int(np.isfinite(self._truth_of_rows).sum())

    @cached_property
    def skipped(self) -> int:
        return int(self.candidates[self.rows].sum()) - self.size

    def false_share(self, among: Any = None) -> Estimate:
        """Estimate the share of false ones among all candidates, or among some [n, C].

        Those must have been chosen without their own verdicts.
        """
        chosen, truth = (self.candidates if among is None else among)[self.rows] == 1, self._truth_of_rows
        false, true, blank = ((chosen & kind).sum(axis=1) for kind in (truth == 0, truth == 1, np.isnan(truth)))
        return share(false, true, blank, factor=self._unseen)

    @cached_property
    def _unseen(self) -> float:
        is_tagged = self.candidates.sum(axis=1) > 0
        return float(1 - is_tagged[self.rows].sum() / max(is_tagged.sum(), 1))

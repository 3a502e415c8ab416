"""The truth about a few candidates, as a method is given it."""

from dataclasses import dataclass
from typing import Any

from pmlbench.arrays import Binary, Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Verdicts:
    """Rows that were drawn at random and checked. None of them is among the rows that the method is fitted on."""

    features: Any  # [m, ...]: in the form and scale of the fitted rows
    candidates: Binary  # [m, C]
    truth: Floats  # [m, C]: 1 or 0 for a checked candidate, and NaN elsewhere

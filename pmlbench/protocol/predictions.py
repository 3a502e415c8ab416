"""What a fitted method gives: all that a run is scored on, and all that a post-hoc step may use."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pmlbench.arrays import Floats


@dataclass(frozen=True, eq=False)
class Prediction:
    """Scores and probabilities [rows, C], in the precision that the method gave. A cast would make ties."""

    scores: Floats
    probabilities: Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Predictions:
    test: Prediction
    validation: Prediction | None = None  # None where no row was held out, or an external method sent none
    fit: Prediction | None = None

    def validating_on(self, kept: NDArray[np.bool_]) -> "Predictions":
        """Return these with some of their validation rows."""
        made = self.validation
        return replace(self, validation=made and Prediction(made.scores[kept], made.probabilities[kept]))

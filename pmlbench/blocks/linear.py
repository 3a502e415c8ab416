"""The base class of methods whose scores are linear in the features."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning

from pmlbench.arrays import Floats
from pmlbench.blocks.design import Design, Intercept, row_blocks
from pmlbench.blocks.devices import choose_device
from pmlbench.errors import InputError
from pmlbench.hyperparameters import Track
from pmlbench.method import Method


@dataclass(frozen=True)
class Iterate:
    """Where a solver stands after one iteration."""

    solution: tuple[torch.Tensor, ...]
    objective: float | None = None  # where this iteration computed it
    converged: bool = False


class LinearMethod(Method):
    """A method whose `fit` sets `coef_` [C, d] and `intercept_` [C], which apply to unscaled features.

    A subclass that sets `accepts_sparse` is given sparse features as a CSR array, which `design` keeps sparse.
    """

    accelerators: ClassVar[tuple[str, ...]] = ("cuda",)  # MPS lacks float64

    standardize: bool = True  # scale each feature to deviation 1; on in Python, off in the runner
    intercept: Intercept = "free"  # free, penalised (a column of ones) or none

    @classmethod
    def track_settings(cls, track: Track) -> dict[str, Any]:
        """Turn `standardize` off on every track."""
        # A backbone's features share one scale. Standardising them cost 1 to 5 mAP at noise 0.8 on VOC's training set.
        return {"standardize": False}

    def decision_function(self, features: Any) -> Floats:
        """Return scores [n, C]."""
        features = self.check_features(features)
        if issparse(features):
            return features @ self.coef_.T + self.intercept_
        return np.concatenate([features[rows] @ self.coef_.T for rows in row_blocks(features)]) + self.intercept_

    def design(self, features: Any, scaling: tuple[Floats, Floats] | None = None) -> Design:
        """Return the matrix to fit, as `standardize` and `intercept` ask. `scaling` is that of `Design`."""
        device = choose_device(self.device)
        return Design(features, standardize=self.standardize, intercept=self.intercept, device=device, scaling=scaling)

    def keep_model(self, design: Design, weights: torch.Tensor, bias: torch.Tensor) -> None:
        """Make `X @ weights + bias` this method's scores."""
        self.coef_, self.intercept_ = design.to_linear_model(weights, bias)

    def run_solver(self, iterates: Iterator[Iterate], max_iter: int) -> tuple[torch.Tensor, ...]:
        """Return the first converged solution, or the last with a warning. Sets `n_iter_`, and logs the objective."""
        for iteration, iterate in enumerate(islice(iterates, max_iter), start=1):
            self.n_iter_ = iteration
            if iterate.objective is not None:
                self.log(iteration=iteration, objective=iterate.objective)
            if iterate.converged:
                break
        else:
            message = f"{self.name} has not converged in {max_iter} iterations; raise max_iter."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return iterate.solution

    def check_relative(self, settings: dict[str, Any]) -> None:
        """Refuse penalties relative to the data's scale unless the data are centred, which that scale assumes."""
        if settings["relative"] and settings["intercept"] != "free":
            raise InputError(
                f'{self.name}: relative penalties need intercept "free", but it is "{settings["intercept"]}"; '
                "set relative=false and give the penalties as absolute values."
            )

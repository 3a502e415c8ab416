"""Ridge regression on the candidates: the baseline that a shallow method must beat. On clean labels it is a ceiling.

Hoerl and Kennard, 1970: https://doi.org/10.1080/00401706.1970.10488634
"""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import torch
from scipy.sparse import issparse

import pmlbench
from pmlbench.blocks.gram import too_large_to_decompose
from pmlbench.blocks.krylov import SparseRidge, has_few_copies
from pmlbench.blocks.least_squares import LeastSquares, strengths_around
from pmlbench.blocks.linear import LinearMethod
from pmlbench.blocks.types import Auto, Positive

LARGE = 2000  # rows and features; up to here, the exact solution takes a few seconds at most


@pmlbench.register("ridge")
class Ridge(LinearMethod):
    """One-vs-rest ridge regression, its strength chosen by closed-form leave-one-out on the candidates.

    It minimises ‖Y − XW‖² + λ‖W‖², and treats every candidate as true. `strength_` is the λ that it used.
    """

    card = pmlbench.Card(
        title="Ridge",
        citation='Hoerl and Kennard, "Ridge Regression: Biased Estimation for Nonorthogonal Problems", '
        "Technometrics 1970",
        link="https://doi.org/10.1080/00401706.1970.10488634",
        bibtex="""@article{hoerl1970ridge,
  author = {Hoerl, A. E. and Kennard, R. W.},
  title = {Ridge Regression: Biased Estimation for Nonorthogonal Problems},
  journal = {Technometrics},
  volume = {12},
  number = {1},
  pages = {55--67},
  year = {1970},
  doi = {10.1080/00401706.1970.10488634}
}""",
        year=1970,
        family="shallow, no disambiguation",
        cost="O(ndm + m³ + ndC), where m = min(n, d); on large sparse features, linear in their entries and in C",
        checked="scikit-learn's RidgeCV",
        differences=(
            "All labels share one strength: of 33 values around the mean eigenvalue of XᵀX, the one with the least "
            "squared leave-one-out error against the candidates.",
            "On sparse features with over 2,000 rows and columns, it solves by conjugate gradients on the CPU, and "
            "estimates that error by generalised cross-validation.",
            "Probabilities are the scores clipped to [0, 1].",
        ),
    )
    search_space = {"multiplier": pmlbench.LogUniform(0.25, 4)}
    accepts_sparse = True
    added_later = {"solver": "exact"}

    strength: Positive | Auto = "auto"  # "auto" is the leave-one-out choice
    multiplier: Positive = 1.0  # λ = multiplier × strength
    solver: Literal["by-size", "exact"] = "by-size"  # "by-size" takes conjugate gradients for large sparse features

    @classmethod
    def size_settings(cls, rows: int, features: int) -> dict[str, Any]:
        return {} if min(rows, features) > LARGE else {"solver": "exact"}

    def declines(self, rows: int, features: int, labels: int) -> str | None:
        reason = None if self._may_iterate else too_large_to_decompose(rows, features)
        return reason and f"{reason} Sparse features need no such matrix with standardize=false."

    def fit(self, features: Any, candidates: Any, *, groups: Any = None) -> Self:
        features, candidates = self.begin_fit(features, candidates)
        if self._iterates(features, groups):
            self._fit_iteratively(features, candidates, groups)
        else:
            problem = LeastSquares(self.design(features), candidates)
            strength = problem.leave_one_out_strength(groups) if self.strength == "auto" else self.strength
            self.strength_ = self.multiplier * strength
            self.keep_model(problem.design, problem.ridge_weights(self.strength_), problem.bias)
        self.log(strength=self.strength_)
        return self

    @property
    def _may_iterate(self) -> bool:
        return self.solver == "by-size" and not self.standardize and self.intercept == "free"

    def _iterates(self, features: Any, groups: Any) -> bool:
        return self._may_iterate and issparse(features) and min(features.shape) > LARGE and has_few_copies(groups)

    def _fit_iteratively(self, features: Any, candidates: Any, groups: Any) -> None:
        problem, strength = SparseRidge(features, candidates), self.strength
        if strength == "auto":
            rows = None if groups is None else np.unique(groups, return_index=True)[1]
            single = problem if rows is None else SparseRidge(features[rows], candidates[rows])
            strength = single.best_strength(strengths_around(problem.mean_eigenvalue, torch.device("cpu")).numpy())
        self.strength_ = self.multiplier * strength
        self.coef_, self.intercept_ = problem.solve(self.strength_)


@pmlbench.register("ridge-clean")
class CleanRidge(Ridge):
    """`ridge` fitted on the clean training labels: what it would reach if every false candidate were removed."""

    card = replace(
        Ridge.card,
        title="Ridge on clean labels",
        reference=True,
        differences=("It is `ridge` in every way, with the clean labels in place of the candidates.",),
    )
    accepts_sparse = True

    @property
    def is_oracle(self) -> bool:
        return True

    def fit(self, features: Any, candidates: Any, *, labels: Any = None, groups: Any = None) -> Self:
        _, candidates = self.begin_fit(features, candidates)
        if labels is None or np.shape(labels) != candidates.shape:
            raise pmlbench.InputError(f"{self.name} is an oracle; pass clean labels [n, C] as labels=.")
        return super().fit(features, labels, groups=groups)

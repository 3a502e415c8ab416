"""PML-NI: partial multi-label learning with noisy label identification (Xie and Huang, 2020).

The candidates Y [n, C] are explained by the sum of two linear maps of the features X [n, d]: a low-rank classifier U,
and a sparse noise identifier V, as a false candidate is taken to come from a few ambiguous features. Only U predicts.

Paper: https://doi.org/10.1109/TPAMI.2021.3059290
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from math import sqrt
from sys import float_info
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from scipy.sparse import issparse

import pmlbench
from pmlbench.blocks import convex
from pmlbench.blocks.admm import (
    CHECK_EVERY,
    balance,
    nuclear_norm,
    shrink_entries,
    shrink_singular_values,
    singular_values,
    squared_norm,
)
from pmlbench.blocks.design import Intercept
from pmlbench.blocks.eigenbasis import CrossValidatedMethod
from pmlbench.blocks.least_squares import LeastSquares
from pmlbench.blocks.linear import Iterate
from pmlbench.blocks.types import Auto, Count, NonNegative, Positive, Track

MOSTLY_EMPTY = 0.25  # the share of columns in use; leaving the others out costs a second factorisation
DEPARTURES = (  # from the authors' code, whatever the penalties
    "The default solver is a two-block ADMM that stops on the duality gap. solver=authors runs the iteration of their "
    "code, and solver=cvxpy solves small problems exactly; all three minimise one objective.",
    "Probabilities are the scores clipped to [0, 1], and predictions cut them at 0.5. The authors' code fits its "
    "threshold on clean training labels.",
)


@pmlbench.register("pml-ni")
class PMLNI(CrossValidatedMethod):
    """A low-rank linear classifier, fitted jointly with a sparse identifier of false candidates.

    `lam_`, `beta_` and `gamma_` are the absolute penalties that it used, and `objective_` the value that it reached.
    """

    card = pmlbench.Card(
        title="PML-NI",
        citation='Xie and Huang, "Partial Multi-Label Learning with Noisy Label Identification", '
        "AAAI 2020 and TPAMI 2021",
        link="https://doi.org/10.1109/TPAMI.2021.3059290",
        bibtex="""@article{xie2022partial,
  author = {Xie, Ming-Kun and Huang, Sheng-Jun},
  title = {Partial Multi-Label Learning with Noisy Label Identification},
  journal = {IEEE Transactions on Pattern Analysis and Machine Intelligence},
  volume = {44},
  number = {7},
  pages = {3676--3687},
  year = {2022},
  doi = {10.1109/TPAMI.2021.3059290}
}""",
        year=2020,
        family="shallow",
        cost="O(ndm + m³) once, then O(dmC + dC²) an iteration, where m = min(n, d)",
        checked="cvxpy's optimum, and golden values of the authors' iteration",
        differences=(
            "The penalties scale with the data. The authors' are relative=false and intercept=penalised, with lam=10, "
            "beta=0.5, gamma=0.5 (TPAMI, their code and pml-ni-published) or lam=1, beta=1, gamma=0.5 (AAAI). The "
            "former identify no noise, as V = 0 is optimal whenever γ ≥ β.",
            "The defaults leave V almost or wholly zero too. On the development sets a smaller gamma did not help, "
            "and on bibtex's sparse features gamma=4 cost over 4 points of example-based average precision.",
            "The intercept is not penalised.",
            *DEPARTURES,
        ),
    )
    search_space = {
        "lam": pmlbench.LogUniform(0.1, 2),
        "beta": pmlbench.LogUniform(0.05, 0.7),
        "gamma": pmlbench.LogUniform(8, 60),
    }
    # The authors' penalties. The intercept stays free, so that all trials share one factorisation.
    early_trials: ClassVar[Sequence[Mapping[str, Any]]] = (
        {"relative": False, "lam": 10.0, "beta": 0.5, "gamma": 0.5},  # TPAMI
        {"relative": False, "lam": 1.0, "beta": 1.0, "gamma": 0.5},  # AAAI
    )
    accepts_sparse = True

    lam: Positive = 0.5  # λ: the ridge penalty on U + V
    beta: NonNegative = 0.3  # β: the nuclear norm of U
    gamma: NonNegative = 30.0  # γ: the L1 norm of V
    relative: bool = True  # the three above are multiples of the data's own scales
    solver: Literal["fast", "authors", "cvxpy"] = "fast"
    tol: Positive = 1e-6  # the relative duality gap at which the fast solver stops
    max_iter: Count | Auto = "auto"  # 1000, or the authors' 500 for their solver

    def resolve(self, track: Track) -> dict[str, Any]:
        settings = super().resolve(track)
        self.check_relative(settings)
        if settings["max_iter"] == "auto":
            settings["max_iter"] = 500 if settings["solver"] == "authors" else 1000
        return settings

    def fit(self, features: Any, candidates: Any, *, groups: Any = None) -> Self:
        features, candidates = self.begin_fit(features, candidates)
        design = self.design(features)
        if self.solver == "cvxpy":
            convex.check_size(self.name, design.columns, "features", candidates.shape[1])
        problem = LeastSquares(design, candidates)
        penalties = self.lam_, self.beta_, self.gamma_ = self._penalties(problem, groups)

        # An empty column has no weight in U or V, and hashed features may have millions.
        used = np.unique(features.indices) if issparse(features) else np.arange(features.shape[1])
        if is_narrowed := 0 < len(used) < MOSTLY_EMPTY * features.shape[1]:
            problem = LeastSquares(self.design(features[:, used]), candidates)

        max_iter = self.resolve("tabular")["max_iter"]
        if self.solver == "cvxpy":
            U, V = solve_exactly(problem, *penalties)
        elif self.solver == "authors":
            U, V = self.run_solver(authors(problem, *penalties), max_iter)
        else:
            U, V = self._solve_fast(problem, *penalties, max_iter)

        self.objective_ = objective(problem, U, V, *penalties)
        self.keep_model(problem.design, U, problem.bias)
        if is_narrowed:
            self.coef_, narrow = np.zeros((len(self.coef_), features.shape[1])), self.coef_
            self.coef_[:, used] = narrow
        return self

    def _solve_fast(
        self, problem: LeastSquares, lam: float, beta: float, gamma: float, max_iter: int
    ) -> tuple[torch.Tensor, ...]:
        # V = 0 is often optimal, so try that first. A rotation then changes no norm in F, and in the eigenbasis of XᵀX
        # an iteration needs no product with a d × d matrix. Constant features have no such basis.
        if problem.gram.trace:
            rotated, _ = self.run_solver(admm(problem.rotated(), lam, beta, float_info.max, self.tol), max_iter)
            U = problem.gram.eigenvectors @ rotated
            if descent(problem, U, lam).abs().max() <= gamma:
                return U, torch.zeros_like(U)
            self.history_.clear()
        return self.run_solver(admm(problem, lam, beta, gamma, self.tol), max_iter)

    def _penalties(self, problem: LeastSquares, groups: Any) -> tuple[float, float, float]:
        if not self.relative:
            return self.lam, self.beta, self.gamma
        # About the largest singular value of XᵀY if Y were pure noise: the β at which U would vanish.
        noise_level = sqrt(float((problem.bias * (1 - problem.bias)).mean()) * problem.gram.trace)
        beta = self.beta * noise_level
        unit = (
            problem.generalised_cross_validation_strength(self.least_freedom)
            if groups is None
            else problem.leave_one_out_strength(groups)
        )
        return self.lam * unit, beta, self.gamma * beta / sqrt(problem.design.columns)


@pmlbench.register("pml-ni-published")
class PublishedPMLNI(PMLNI):
    """PML-NI with the penalties of its authors' TPAMI paper and code, on unscaled features."""

    card = replace(
        PMLNI.card,
        title="PML-NI (published)",
        variant_of="pml-ni",
        differences=(
            "λ is always 10, as in the authors' code. Their paper chooses it from 1, 10 and 100.",
            *DEPARTURES,
        ),
    )
    search_space, early_trials = {}, ()
    authors_scaling = "none"

    lam: Positive = 10.0
    beta: NonNegative = 0.5
    gamma: NonNegative = 0.5
    relative: bool = False
    intercept: Intercept = "penalised"
    standardize: bool = False


def objective(problem: LeastSquares, U: torch.Tensor, V: torch.Tensor, lam: float, beta: float, gamma: float) -> float:
    """Return F = ½‖Y − X(U + V)‖² + (λ/2)‖U + V‖² + β‖U‖* + γ‖V‖₁."""
    smooth = problem.squared_error(U + V) / 2 + lam / 2 * squared_norm(U + V)
    return smooth + beta * nuclear_norm(U) + gamma * float(V.abs().sum())


def descent(problem: LeastSquares, W: torch.Tensor, lam: float) -> torch.Tensor:
    """Return the negative gradient of F's smooth part, at U + V = W."""
    return problem.B - problem.gram.times(W) - lam * W


def lower_bound(problem: LeastSquares, W: torch.Tensor, lam: float, beta: float, gamma: float) -> float:
    """Return a value that F cannot go below, and which meets its minimum when W is the optimal U + V."""
    Z = descent(problem, W, lam)
    # Z is feasible for the dual problem once its spectral norm is at most β, and its entries at most γ.
    norms = float(singular_values(Z).max()), float(Z.abs().max())
    shrinkage = min(1, beta / norms[0], gamma / norms[1]) if all(norms) else 1
    remainder = problem.B - shrinkage * Z
    return (problem.total - float((remainder * problem.gram.solve(remainder, lam)).sum())) / 2


def admm(problem: LeastSquares, lam: float, beta: float, gamma: float, tol: float) -> Iterator[Iterate]:
    """Two-block ADMM: u and v carry the smooth part, and A1 and A2 tie them to U and V, which carry the norms."""
    U = V = A1 = A2 = torch.zeros_like(problem.B)
    mu = lam
    for iteration in count(1):
        a, b = U - A1 / mu, V - A2 / mu
        W = problem.gram.solve(problem.B + mu / 2 * (a + b), lam + mu / 2)
        u, v = (W + a - b) / 2, (W - a + b) / 2  # the pair nearest (a, b) whose sum is W
        previous = U, V
        U, V = shrink_singular_values(u + A1 / mu, beta / mu), shrink_entries(v + A2 / mu, gamma / mu)
        A1, A2 = A1 + mu * (u - U), A2 + mu * (v - V)
        if iteration % CHECK_EVERY:
            yield Iterate((U, V))
            continue
        F = objective(problem, U, V, lam, beta, gamma)
        yield Iterate((U, V), F, converged=F - lower_bound(problem, W, lam, beta, gamma) <= tol * max(F, 1))
        mu = balance(mu, iteration, free=(u, v), shrunk=(U, V), previous=previous, multipliers=(A1, A2))


def authors(problem: LeastSquares, lam: float, beta: float, gamma: float) -> Iterator[Iterate]:
    """The authors' augmented Lagrangian iteration on W = U + V, with multiplier A. The constants are their code's."""
    U = V = A = torch.zeros_like(problem.B)
    mu = 1e-4
    for iteration in count(1):
        W = problem.gram.solve(problem.B + mu * (U + V) + A, lam + mu)
        previous = U
        U = shrink_singular_values(W - V - A / mu, beta / mu)
        V = shrink_entries(W - U - A / mu, gamma / mu)
        settled = bool(mu * (U - previous).norm() <= 1e-5 * W.norm())
        if settled:
            mu = min(1.1 * mu, 1e10)
        A = A + mu * (U + V - W)
        F = None if iteration % CHECK_EVERY else objective(problem, U, V, lam, beta, gamma)
        yield Iterate((U, V), F, converged=settled and bool((W - U - V).norm() <= 1e-7 * W.norm()))


def solve_exactly(problem: LeastSquares, lam: float, beta: float, gamma: float) -> tuple[torch.Tensor, ...]:
    """Return the U and V that minimise F, by cvxpy."""
    import cvxpy as cp

    # With X = QR, ‖Y − XW‖² is ‖QᵀY − RW‖² plus a constant, so the number of rows costs cvxpy nothing.
    Q, R = np.linalg.qr(problem.design.matrix(torch.float64).cpu().numpy())
    U, V = cp.Variable(tuple(problem.B.shape)), cp.Variable(tuple(problem.B.shape))
    smooth = cp.sum_squares(Q.T @ problem.Y.cpu().numpy() - R @ (U + V)) / 2 + lam / 2 * cp.sum_squares(U + V)
    return convex.minimise(smooth + beta * cp.normNuc(U) + gamma * cp.sum(cp.abs(V)), [U, V], problem.design.device)

"""PML-LRS: partial multi-label learning by low-rank and sparse decomposition (Sun et al., 2019).

The candidates Y [n, C] are split into low-rank cleaned labels P and sparse noise Y − P, while a low-rank map W [d, C]
and a bias b [C] are fitted from the features X [n, d] to P.

Paper: https://doi.org/10.1609/aaai.v33i01.33015016
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from math import sqrt
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch

import pmlbench
from pmlbench.blocks import convex
from pmlbench.blocks.admm import (
    CHECK_EVERY,
    balance,
    nuclear_norm,
    shrink_entries,
    shrink_singular_values,
    squared_norm,
)
from pmlbench.blocks.design import Design, Intercept
from pmlbench.blocks.gram import too_large_to_decompose
from pmlbench.blocks.linear import Iterate, LinearMethod
from pmlbench.blocks.operators import Matrix, multiply
from pmlbench.blocks.types import Binary, Count, NonNegative, Positive, Track

OVER_RELAXATION = 1.6  # in the usual range for ADMM, 1.5 to 1.8
FIRST_PENALTY = 2.5  # times β, at most; with a small β, more took up to three times the iterations

DEPARTURES = (  # from the paper, whatever the penalties
    "Neither the full paper nor any code could be obtained. The abstract confirms the structure; the squared loss, "
    "which weight sits on which term, and the paper's lack of a bias are unverified.",
    "The solver is a two-block ADMM, or cvxpy for small problems. Whether the authors' iteration reaches the same "
    "optimum is unknown, and so are their search ranges.",
    "Probabilities are the scores clipped to [0, 1], and predictions cut them at 0.5.",
)


@pmlbench.register("pml-lrs")
class PMLLRS(LinearMethod):
    """A low-rank linear map to the low-rank part of the candidates, the sparse remainder being taken as noise.

    `gamma_` is the absolute penalty on W that it used, and `objective_` the value that it reached.
    """

    card = pmlbench.Card(
        title="PML-LRS",
        citation='Sun, Feng, Wang, Lang and Jin, "Partial Multi-Label Learning by Low-Rank and Sparse Decomposition", '
        "AAAI 2019",
        link="https://doi.org/10.1609/aaai.v33i01.33015016",
        bibtex="""@inproceedings{sun2019partial,
  author = {Sun, Lijuan and Feng, Songhe and Wang, Tao and Lang, Congyan and Jin, Yi},
  title = {Partial Multi-Label Learning by Low-Rank and Sparse Decomposition},
  booktitle = {Proceedings of the AAAI Conference on Artificial Intelligence},
  volume = {33},
  pages = {5016--5023},
  year = {2019},
  doi = {10.1609/aaai.v33i01.33015016}
}""",
        year=2019,
        family="shallow",
        cost="O(ndm + m³) once, then O(nmC + nC²) an iteration, where m = min(n, d)",
        checked="cvxpy's optimum of the reconstructed objective",
        reconstruction=True,
        differences=(
            *DEPARTURES,
            "The penalty on W scales with the data, and beta is larger, so that little is taken as noise. The "
            "published settings are those of pml-lrs-published.",
            "There is an unpenalised intercept.",
        ),
    )
    search_space = {"beta": pmlbench.LogUniform(0.4, 1.2), "gamma": pmlbench.Uniform(0.55, 0.95)}
    # The published penalties. The intercept stays, so that all trials share one factorisation.
    early_trials: ClassVar[Sequence[Mapping[str, Any]]] = ({"relative": False, "eta": 1.0, "beta": 0.1, "gamma": 0.01},)
    accepts_sparse = True

    eta: Positive = 1.0  # η: the squared error of the map
    beta: Positive = 1.0  # β: the L1 norm of the noise
    gamma: NonNegative = 0.75  # γ: the nuclear norm of W
    relative: bool = True  # gamma is a share of the γ at which pure noise stops being fitted
    solver: Literal["fast", "cvxpy"] = "fast"
    tol: Positive = 1e-7  # the fast solver stops when its squared residuals are this share of the objective
    max_iter: Count = 1000

    def resolve(self, track: Track) -> dict[str, Any]:
        settings = super().resolve(track)
        self.check_relative(settings)
        return settings

    def declines(self, rows: int, features: int, labels: int) -> str | None:
        return too_large_to_decompose(rows, features)

    def fit(self, features: Any, candidates: Any) -> Self:
        features, candidates = self.begin_fit(features, candidates)
        design = self.design(features)
        if self.solver == "cvxpy":
            convex.check_size(self.name, design.rows, "rows", candidates.shape[1])
            convex.check_size(self.name, design.columns, "features", candidates.shape[1])
        self.gamma_ = self.gamma * self._noise_level(design, candidates) if self.relative else self.gamma
        penalties = self.eta, self.beta, self.gamma_
        # A rotation changes no norm in F. So solve for EᵀW, with XE in place of X, where XᵀX = E diag(e) Eᵀ.
        X = design.rotated()
        Y = torch.from_numpy(candidates.astype(float)).to(design.device, X.dtype)

        if self.solver == "cvxpy":
            P, W = solve_exactly(design, Y, *penalties)
            W = design.gram.eigenvectors.T @ W
        else:
            P, W = self.run_solver(admm(design, X, Y, *penalties, self.tol), self.max_iter)

        b = best_bias(design, P)
        self.objective_ = objective(X, Y, P, W, b, *penalties)
        self.keep_model(design, design.gram.eigenvectors @ W, b)
        return self

    def _noise_level(self, design: Design, candidates: Binary) -> float:
        """Return about the γ at which W would vanish if the candidates were independent of the features."""
        shares = candidates.mean(axis=0)
        # The L1 term caps each residual's pull on W at β.
        pulls = np.minimum(self.eta, self.beta / np.maximum(shares, 1 - shares))
        return sqrt(np.mean(shares * (1 - shares) * pulls**2) * design.gram.trace)


@pmlbench.register("pml-lrs-published")
class PublishedPMLLRS(PMLLRS):
    """PML-LRS with its published penalties, as the PML-NI paper quotes them, on unscaled features."""

    card = replace(
        PMLLRS.card,
        title="PML-LRS (published)",
        variant_of="pml-lrs",
        differences=(*DEPARTURES, "How the authors scaled their features is unknown."),
    )
    search_space, early_trials = {}, ()
    authors_scaling = "none"

    beta: Positive = 0.1
    gamma: NonNegative = 0.01
    relative: bool = False
    intercept: Intercept = "none"
    standardize: bool = False


def objective(
    X: Matrix,
    Y: torch.Tensor,
    P: torch.Tensor,
    W: torch.Tensor,
    b: torch.Tensor,
    eta: float,
    beta: float,
    gamma: float,
) -> float:
    """Return F = (η/2)‖P − XW − b‖² + ‖P‖* + β‖Y − P‖₁ + γ‖W‖*."""
    error = squared_norm(P - multiply(X, W) - b)
    return eta / 2 * error + nuclear_norm(P) + beta * float((Y - P).abs().sum()) + gamma * nuclear_norm(W)


def best_bias(design: Design, targets: torch.Tensor) -> torch.Tensor:
    """Return the b that minimises ‖targets − XW − b‖². A free intercept centres X, so it does not depend on W."""
    return targets.mean(0) * (design.intercept == "free")


def admm(
    design: Design, X: Matrix, Y: torch.Tensor, eta: float, beta: float, gamma: float, tol: float
) -> Iterator[Iterate]:
    """Two-block ADMM. Each norm gets a copy, tied by a multiplier: T and S of P (A1, A2), and J of W (A3).

    X is `design.rotated()`. Matrices of n rows stay in X's precision, which halves the cost of float32 features.
    """
    T = S = Y
    A1 = A2 = torch.zeros_like(Y)
    J = A3 = Y.new_zeros(X.shape[1], Y.shape[1], dtype=torch.float64)
    mu = min(eta, FIRST_PENALTY * beta)
    nu = mu * design.gram.mean_eigenvalue
    for iteration in count(1):
        kappa = 2 * mu * eta / (eta + 2 * mu)  # the weight of ‖M − XW − b‖² once P is eliminated
        M = (T + S - (A1 + A2) / mu) / 2
        W = (kappa * multiply(X.T, M) + nu * J - A3) / (kappa * design.gram.eigenvalues[:, None] + nu)
        P = (eta * (multiply(X, W) + best_bias(design, M)) + 2 * mu * M) / (eta + 2 * mu)
        P1, P2, W1 = T.lerp(P, OVER_RELAXATION), S.lerp(P, OVER_RELAXATION), J.lerp(W, OVER_RELAXATION)
        last_T, last_S, last_J = T, S, J
        T = shrink_singular_values(P1 + A1 / mu, 1 / mu)
        S = Y - shrink_entries(Y - P2 - A2 / mu, beta / mu)
        J = shrink_singular_values(W1 + A3 / nu, gamma / nu)
        A1, A2, A3 = A1 + mu * (P1 - T), A2 + mu * (P2 - S), A3 + nu * (W1 - J)
        if iteration % CHECK_EVERY:
            yield Iterate((S, J))
            continue
        F = objective(X, Y, S, J, best_bias(design, S), eta, beta, gamma)
        residuals = mu * squared_norm(P - T, P - S, T - last_T, S - last_S) + nu * squared_norm(W - J, J - last_J)
        yield Iterate((S, J), F, converged=residuals <= tol * max(F, 1))
        mu = balance(mu, iteration, free=(P, P), shrunk=(T, S), previous=(last_T, last_S), multipliers=(A1, A2))
        nu = balance(nu, iteration, free=[W], shrunk=[J], previous=[last_J], multipliers=[A3])


def solve_exactly(design: Design, Y: torch.Tensor, eta: float, beta: float, gamma: float) -> tuple[torch.Tensor, ...]:
    """Return the P and W that minimise F, by cvxpy."""
    import cvxpy as cp

    X = design.matrix()
    P, W = cp.Variable(tuple(Y.shape)), cp.Variable((X.shape[1], Y.shape[1]))
    errors = P - X.cpu().numpy() @ W
    if design.intercept == "free":
        errors -= np.ones((len(X), 1)) @ cp.Variable((1, Y.shape[1]))
    noise = cp.sum(cp.abs(Y.cpu().numpy() - P))
    F = eta / 2 * cp.sum_squares(errors) + cp.normNuc(P) + beta * noise + gamma * cp.normNuc(W)
    return convex.minimise(F, [P, W], design.device)

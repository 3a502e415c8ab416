"""PML-PLR: pseudo-label reconstruction (Chen et al., 2025), https://www.ijcai.org/proceedings/2025/545.

A classifier W on kernel features Φ is fitted to pseudo-labels F. Latent labels H, with orthonormal loadings P, explain
the candidates Y through weights R that reconstruct each row from others. R and a graph's Laplacian L then smooth F, and
T is Y rotated towards F. With D the squared distances between rows, the authors' code monitors

    J = ‖ΦW − F‖² + ‖T − F‖² + ‖Y − RHPᵀ‖² + Σ D∘R + α‖Y − HPᵀ‖₁ + β tr(FᵀLRᵀF) + λ‖W‖².
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import ceil, isqrt
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from annotated_types import Gt, Le
from scipy.linalg import polar
from scipy.sparse import csr_array, diags_array

import pmlbench
from pmlbench.blocks.design import Design
from pmlbench.blocks.eigenbasis import ridge_strength
from pmlbench.blocks.krylov import dense_strength, distinct_rows
from pmlbench.blocks.least_squares import FixedRidge
from pmlbench.blocks.neighbors import distance_blocks, nearest_others, neighbor_graph, too_many_pairs
from pmlbench.blocks.rescaling import DistanceMethod, Scale, scale_columns, symmetric_range
from pmlbench.blocks.types import Auto, Binary, Count, Floats, Indices, NonNegative, Positive

from .reconstruction import Distances, Reconstruction

PUBLISHED: dict[str, Any] = {"beta": 0.1, "lam": 1.0, "scale": "minmax", "free_intercept": False, "ceiling": None}
# From the authors' code.
ANCHORS_A_FEATURE, GRAPH_NEIGHBORS, MU, TOLERANCE, FIRST_STOP, GUARD = 5, 5, 1000, 1e-4, 6, 2.0**-52
LEAST_WIDTH = 1e-12
LARGE = 1000  # anchors; up to here, exact cross-validation takes a fraction of a second
MOST_ROWS, MOST_ANCHORS = 20_000, 10_000  # an iteration takes n²C steps, and ΦᵀΦ takes h³
MOST_WORK = 10**11  # n²C


@pmlbench.register("pml-plr")
class PMLPLR(DistanceMethod):
    """Ridge regression on RBF features, fitted to pseudo-labels that it refines by reconstructing rows from each other.

    It is a kernel method, so compare it with `kernel-ridge`. With max_iter=1 it is ridge regression on the same
    features. `pseudo_labels_` [n, C] is the last F, and `lam_` the λ that it used.
    """

    accepts_sparse = True
    card = pmlbench.Card(
        title="PML-PLR",
        citation='Chen et al., "Pseudo-Label Reconstruction for Partial Multi-Label Learning", IJCAI 2025',
        link="https://www.ijcai.org/proceedings/2025/545",
        bibtex="""@inproceedings{chen2025plr,
  author = {Yu Chen and Fang Li and Na Han and Guanbin Li and Hongbo Gao and Sixian Chan and Xiaozhao Fang},
  title = {Pseudo-Label Reconstruction for Partial Multi-Label Learning},
  booktitle = {Proceedings of the Thirty-Fourth International Joint Conference on Artificial Intelligence},
  pages = {4896--4904},
  year = {2025},
  doi = {10.24963/ijcai.2025/545}
}""",
        year=2025,
        family="shallow",
        cost="O(n²d + nh² + h³) for h anchors, then O(n²(C + d)) an iteration",
        checked="pseudo-labels, losses and scores from the authors' code",
        differences=(
            "It follows the steps of the authors' code, which do not all lower its objective. The paper was not read.",
            "The defaults were chosen on the development sets: λ scales with the data, and the intercept is not "
            "penalised. The number of anchors has a limit, which bounds the cost.",
            "The pseudo-labels are clipped to [0, 2]. The release's step for them can divide by nearly zero, and on "
            "image features under heavy noise they then reach the thousands. ceiling=none leaves them free.",
            "With over 1,000 anchors, conjugate gradients estimate the cross-validation error that λ scales with.",
            "The release sets β and λ for each data set. pml-plr-published has its beta=0.1 and lam=1 for mirflickr "
            "and scene, with each feature scaled to [−1, 1].",
            "With many rows it holds no n × n matrix: the step for H is solved iteratively.",
            "In the graph, where all other rows have length 1, a row of zeros counts as sharing no feature with them. "
            "At its true distance, it would be nearly every row's neighbour.",
            "Probabilities are the scores clipped to [0, 1].",
            "The release computes one-error from the 0/1 predictions, so those figures are not comparable.",
        ),
    )
    search_space = {"beta": pmlbench.LogUniform(0.001, 0.1), "multiplier": pmlbench.LogUniform(0.02, 2)}
    early_trials = [PUBLISHED]
    added_later = {"solver": "exact", "skip_repeats": False, "ceiling": None}

    alpha: NonNegative = 0.1  # α: the price of noise in the candidates
    beta: NonNegative = 0.01  # β: smoothness of the pseudo-labels
    lam: Positive | Auto = "auto"  # the ridge penalty; "auto" is multiplier × a cross-validated one
    multiplier: Positive = 0.12  # used only with lam=auto
    skip_repeats: bool = True  # in cross-validation, where rows that repeat would drive λ towards 0
    ratio: Annotated[float, Gt(0), Le(1)] = 0.8  # latent labels for each label
    max_anchors: Count | None = 2500  # the kernel has five anchors a feature, up to this number
    free_intercept: bool = True  # else the intercept is penalised like a weight
    max_iter: Count = 40
    ceiling: Positive | None = 2.0  # F is clipped to [0, ceiling] after each step; none leaves it free
    scale: Scale = "none"  # "minmax" gives each feature a training range of 2, in place of standardize
    solver: Literal["by-size", "exact"] = "by-size"  # "by-size" estimates the cross-validation for many anchors

    @classmethod
    def size_settings(cls, rows: int, features: int) -> dict[str, Any]:
        return {} if min(rows, ANCHORS_A_FEATURE * features or rows) > LARGE else {"solver": "exact"}

    def declines(self, rows: int, features: int, labels: int) -> str | None:
        if (anchors := self.anchor_count(rows, features)) > MOST_ANCHORS:
            return f"{anchors:,} anchors are more than {MOST_ANCHORS:,}; lower max_anchors."
        if rows <= MOST_ROWS and rows**2 * labels > MOST_WORK:
            most = isqrt(MOST_WORK // labels)
            return f"it weighs all pairs of rows for each label, so {labels:,} labels allow at most {most:,} rows."
        return too_many_pairs(rows, MOST_ROWS)

    def anchor_count(self, rows: int, features: int) -> int:
        return min(ANCHORS_A_FEATURE * features, rows, self.max_anchors or rows)

    def fit(self, features: Any, candidates: Any) -> Self:
        features, Y = self.begin_fit(features, candidates)
        if self.scale == "minmax":
            self.factors_ = symmetric_range(features)[1]
            X = scale_columns(features, self.factors_)
        else:
            X = self.fit_scale(features)
        anchors, H = self.draw(len(Y), self.anchor_count(*X.shape), ceil(self.ratio * Y.shape[1]))
        self.anchors_ = X[np.sort(anchors)]  # if all rows are anchors, other methods then have the same distances
        Phi = np.concatenate([squares for _, squares in distance_blocks(X, self.anchors_)])
        self.width_ = max(2 * float(Phi.mean()), LEAST_WIDTH)
        np.exp(np.divide(Phi, -self.width_, out=Phi), out=Phi)
        means = Phi.mean(axis=0)
        Phi = np.subtract(Phi, means, out=Phi).astype(features.dtype, copy=False)
        design = self.design(Phi)
        self.lam_ = self.strength(design, Phi, Y, X) if self.lam == "auto" else self.lam

        dtype = np.float64 if self.scale == "minmax" else features.dtype  # its long distances need more digits in R
        previous, iterates = np.inf, self.iterate(X, Y, FixedRidge(design, self.lam_), H, dtype)
        for iteration in range(1, self.max_iter + 1):
            W, bias, self.pseudo_labels_, objective = next(iterates)
            if iteration < FIRST_STOP - 1:  # J takes n²d steps, and the stopping rule does not need it yet
                continue
            self.log(iteration=iteration, objective=(J := objective()))
            if previous - J < TOLERANCE * previous:
                break
            previous = J
        self.coef_, intercepts = design.to_linear_model(W, bias)
        self.intercept_ = intercepts - self.coef_ @ means
        return self

    def decision_function(self, features: Any) -> Floats:
        blocks = distance_blocks(self.scaled(features), self.anchors_)
        return (
            np.concatenate([np.exp(squares / -self.width_) @ self.coef_.T for _, squares in blocks]) + self.intercept_
        )

    def design(self, Phi: Floats) -> Design:
        intercept: Any = "free" if self.free_intercept else "penalised"
        return Design(Phi, standardize=False, intercept=intercept, device=torch.device("cpu"))

    def strength(self, design: Design, Phi: Floats, Y: Binary, X: Any) -> float:
        """Return λ, as a multiple of the one that generalised cross-validation picks."""
        if self.skip_repeats and 1 < len(rows := distinct_rows(X)) < len(Y):
            Phi, Y = Phi[rows] - Phi[rows].mean(axis=0), Y[rows]
            design = self.design(Phi)
        if self.solver == "by-size" and Phi.shape[1] > LARGE:
            return self.multiplier * dense_strength(Phi, Y)
        return ridge_strength(design, Y, "auto", self.multiplier)

    def draw(self, rows: int, anchors: int, latent: int) -> tuple[Indices, Floats]:
        """Return the anchors' row numbers, and the H [rows, latent] that the iteration starts from."""
        draws = np.random.default_rng(self.random_state)
        return draws.permutation(rows)[:anchors], draws.normal(size=(rows, latent))

    def iterate(
        self, X: Any, candidates: Binary, ridge: FixedRidge, H: Floats, dtype: Any
    ) -> Iterator[tuple[torch.Tensor, torch.Tensor, Floats, Callable[[], float]]]:
        """Yield W, its bias, F and a function that gives J, after each round of the authors' steps.

        E is the noise, and `dtype` the precision of R.
        """
        Y, L, D = candidates.astype(float), graph_laplacian(X), Distances(X)
        F, E, R, RH, RtY, latent = Y, 0 * Y, None, H, Y, H.shape[1]  # R starts as the identity
        _, R1 = np.linalg.qr(Y)
        while True:
            W, bias, scores = ridge.fit(torch.from_numpy(F))
            fitted = scores.numpy()
            Q2, R2 = np.linalg.qr(F)
            T = Q2 @ polar(R2 @ R1.T)[0] @ R1
            P = polar(2 * Y.T @ RH + MU * (Y - E).T @ H)[0]
            right = (MU * (Y - E) - 2 * RtY) @ P
            H = right / (MU - 2) if R is None else R.solve(MU, right)
            G, LF = H.T @ H, L @ F
            B = np.linalg.pinv(G, hermitian=True)
            M = Y @ P @ G + self.beta * LF @ (F.T @ H) - D.times(H) / 2
            R = Reconstruction(M @ B @ B, H, dtype)
            E = np.maximum(Y - H @ P.T - self.alpha / MU, 0)
            forward, backward = R.products(np.hstack([H, LF]), np.hstack([Y, F]))
            (RH, RLF), (RtY, RtF) = np.hsplit(forward, [latent]), np.hsplit(backward, 2)
            F = (F * (fitted + T) - Y * np.maximum(F - Y, 0)) / (2 * F + self.beta * (L @ RtF + RLF) + GUARD)
            F = F.clip(0, self.ceiling) if self.ceiling else F

            errors = sum(np.square(error).sum() for error in (fitted - F, T - F, Y - RH @ P.T))
            norms = self.alpha * np.abs(Y - H @ P.T).sum() + self.lam_ * float(W.square().sum())
            yield W, bias, F, partial(self.objective, errors + norms, D, R, L, F)

    def objective(self, cheap_terms: float, D: Distances, R: Reconstruction, L: csr_array, F: Floats) -> float:
        """Return J, given the sum of its terms that need no new product with R."""
        _, RtF = R.products(F, F)
        return float(cheap_terms + D.weighted_sum(R) + self.beta * np.vdot(L @ F, RtF))


def graph_laplacian(X: Any) -> csr_array:
    """Return L [n, n], from each row's nearest others. As in the release, the width σ is a mean squared distance."""
    squares, numbers = nearest_others(X, GRAPH_NEIGHBORS)
    width = max(squares[:, :1].sum() / len(squares), LEAST_WIDTH)
    A = neighbor_graph(numbers, len(numbers), np.exp(squares / (-2 * width**2)))
    A = (A + A.T) / 2
    return diags_array(A.sum(axis=1)) - A


@pmlbench.register("pml-plr-published")
class PublishedPLR(PMLPLR):
    """PML-PLR with the settings that its release has for mirflickr and scene, on features scaled to [−1, 1]."""

    card = replace(PMLPLR.card, title="PML-PLR (published)", variant_of="pml-plr")
    search_space, early_trials, authors_scaling = {}, [], "min-max"

    beta = PUBLISHED["beta"]
    lam = PUBLISHED["lam"]
    scale = PUBLISHED["scale"]
    free_intercept = PUBLISHED["free_intercept"]
    ceiling = PUBLISHED["ceiling"]
    skip_repeats = False  # its λ is fixed
    max_anchors = None
    standardize = False

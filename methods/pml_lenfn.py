"""PML-LENFN: near and far label enhancement with nonlinear guidance (Chen et al., 2024).

https://doi.org/10.1145/3664647.3681300

Stage 1 softens the candidates Y to J: a candidate gains where near rows have it, and where far rows lack it. Stage 2
fits a linear model W to J, beside a network with one hidden layer H = sigmoid(XV). With L a Laplacian of the labels,

    F = ‖XW − J‖² + ‖XW − HU‖² + λ₁‖W‖² + λ₂tr(WLWᵀ) + λ₃‖U‖² + λ₄‖V‖².

Only W predicts.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
import torch
from annotated_types import Ge, Le

import pmlbench
from pmlbench.blocks.admm import squared_norm
from pmlbench.blocks.counting import share
from pmlbench.blocks.design import mean_and_scale
from pmlbench.blocks.eigenbasis import CrossValidatedMethod, Eigenbasis, ridge_strength
from pmlbench.blocks.neighbors import pair_blocks, too_many_pairs
from pmlbench.blocks.rescaling import Scale, scale_columns, symmetric_range
from pmlbench.blocks.types import Auto, Binary, Count, Floats, Fraction, NonNegative, Positive, Track

PUBLISHED: dict[str, Any] = {"lam1": 10.0, "lam2": 1.0, "lam4": 10.0, "scale": "minmax", "intercept": "penalised"}
STEP, TOLERANCE, FIRST_STOP = 0.001, 1e-3, 6  # from the authors' code
LEAST_WIDTH = LEAST_DIVISOR = 1e-12
MOST_ROWS = 200_000  # stage 1 takes n²d steps
MOST_UNITS = 4000  # an iteration takes their cube


@pmlbench.register("pml-lenfn")
class PMLLENFN(CrossValidatedMethod):
    """A linear classifier, fitted to candidates that near and far rows have softened, and guided by a small network.

    `enhanced_` [n, C] holds the softened candidates, and `lam1_` and `lam2_` the penalties that it used.
    """

    accepts_sparse = True
    card = pmlbench.Card(
        title="PML-LENFN",
        citation='Chen et al., "Partial Multi-label Learning Based On Near-Far Neighborhood Label Enhancement And '
        'Nonlinear Guidance", ACM Multimedia 2024',
        link="https://doi.org/10.1145/3664647.3681300",
        bibtex="""@inproceedings{chen2024lenfn,
  author = {Yu Chen and Yanan Wu and Na Han and Xiaozhao Fang and Bingzhi Chen and Jie Wen},
  title = {Partial Multi-label Learning Based On Near-Far Neighborhood Label Enhancement And Nonlinear Guidance},
  booktitle = {Proceedings of the 32nd ACM International Conference on Multimedia},
  pages = {3722--3731},
  year = {2024},
  doi = {10.1145/3664647.3681300}
}""",
        year=2024,
        family="shallow",
        cost="O(n²d + m³ + C³) once, then O(nmC + nC² + C³) an iteration, where m = min(n, d)",
        checked="enhanced labels, losses and scores from the authors' code",
        differences=(
            "It follows the authors' code; only the paper's abstract could be had.",
            "The defaults were chosen on the development sets: λ₁ and λ₂ scale with the data, λ₄ is larger, and the "
            "intercept is not penalised. pml-lenfn-published has the release's lam1=10, lam2=1 and lam4=10, with each "
            "feature scaled to [−1, 1].",
            "Every training row may be near or far. The release never counts the first, as skip_first_row=true does.",
            "Probabilities are the scores clipped to [0, 1], and predictions cut them at 0.5. The release scales each "
            "row of scores to [0, 1], which disturbs mAP, and cuts at 0.9.",
        ),
    )
    search_space = {
        "multiplier": pmlbench.LogUniform(0.1, 3),
        "coupling": pmlbench.LogUniform(0.01, 1),
        "lam4": pmlbench.LogUniform(10, 300),
        "self_weight": pmlbench.Uniform(0.3, 0.9),
        "band": pmlbench.Uniform(0.1, 0.6),
    }
    early_trials = [PUBLISHED]

    self_weight: Fraction = 0.7  # the least target of a candidate
    far_weight: Fraction = 0.1  # the far rows' share of a target; the near rows have the rest
    band: Fraction = 0.2  # the share of a row's range of similarities that is near, and that is far
    lam1: Positive | Auto = "auto"  # the ridge penalty; "auto" is multiplier × a cross-validated one
    multiplier: Positive = 0.7  # used only with lam1=auto
    lam2: NonNegative | Auto = "auto"  # λ₂: related labels get similar weights; "auto" follows coupling
    coupling: NonNegative = 0.03  # with lam2=auto, λ₂ × the mean eigenvalue of L = coupling × λ₁
    lam3: Positive = 0.01  # λ₃: the penalty on the network's output layer
    lam4: Annotated[float, Ge(0), Le(1 / STEP)] = 100.0  # λ₄: on its hidden layer; more would make V overshoot
    hidden: Count | Auto = "auto"  # units; "auto" is one for each label
    max_iter: Count = 200  # the release's settings use them all, so reaching it is no fault
    scale: Scale = "none"  # "minmax" first maps each feature's training range to [−1, 1]
    skip_first_row: bool = False  # the first training row is never near or far, as in the release

    def resolve(self, track: Track) -> dict[str, Any]:
        settings = super().resolve(track)
        if (total := settings["self_weight"] + settings["far_weight"]) > 1:
            raise pmlbench.InputError(f"{self.name}: self_weight + far_weight is {total:g}; lower it to at most 1.")
        return settings

    def declines(self, rows: int, features: int, labels: int) -> str | None:
        if (units := labels if self.hidden == "auto" else self.hidden) > MOST_UNITS:
            return f"its network would have {units:,} units, which are more than {MOST_UNITS:,}; lower hidden."
        return too_many_pairs(rows, MOST_ROWS) or super().declines(rows, features, labels)

    def fit(self, features: Any, candidates: Any) -> Self:
        X, Y = self.begin_fit(features, candidates)
        centres, factors = symmetric_range(X) if self.scale == "minmax" else (np.zeros(X.shape[1]), np.ones(X.shape[1]))
        # Distances ignore the centres, and the design subtracts them late, so sparse rows stay sparse.
        self.enhanced_ = self.enhance(scale_columns(X, 1 / mean_and_scale(X)[1] if self.standardize else factors), Y)

        basis = Eigenbasis(self.design(X, (centres, 1 / np.where(factors > 0, factors, 1))))
        J, L = basis.tensor(self.enhanced_), basis.tensor(label_laplacian(self.enhanced_))
        self.lam1_ = ridge_strength(basis.design, Y, self.lam1, self.multiplier, self.least_freedom)
        unit = float(L.diagonal().mean()) or 1.0  # L's mean eigenvalue, unless no two labels occur together
        self.lam2_ = self.coupling * self.lam1_ / unit if self.lam2 == "auto" else self.lam2
        hidden = Y.shape[1] if self.hidden == "auto" else self.hidden
        U, V = self.first_network(basis.design.columns + (self.intercept == "free"), hidden, Y.shape[1])

        previous, iterates = np.inf, self.iterate(basis, J, L, basis.tensor(U), basis.tensor(V))
        for iteration in range(1, self.max_iter + 1):
            W, F = next(iterates)
            self.log(iteration=iteration, objective=F)
            if iteration >= FIRST_STOP and previous - F < TOLERANCE * previous:
                break
            previous = F
        self.keep_model(basis.design, *basis.weights_and_bias(W))
        return self

    def enhance(self, X: Any, Y: Binary) -> Floats:
        """Return J [n, C]. The similarities S = exp(−distance / 2σ²) are made a tile at a time."""
        shortest, longest = extreme_distances(X)
        decay = -0.5 / max(shortest.mean(), LEAST_WIDTH) ** 2
        least = np.exp(decay * longest)[:, None]  # of each row of S
        margins = self.band * (1 - least)
        # A last column counts the rows of a set. Float32 is exact, as all sums are whole numbers below 2²⁴.
        counted = np.column_stack([Y, np.ones(len(Y))]).astype(np.float32)
        counted[: int(self.skip_first_row)] = 0
        near, far = np.zeros(counted.shape), np.zeros(counted.shape)
        for rows, columns, squares in pair_blocks(X):
            S = np.exp(decay * np.sqrt(squares))
            near[rows] += (1 - margins[rows] <= S) @ counted[columns]
            far[rows] += (least[rows] + margins[rows] >= S) @ counted[columns]
        present = np.where(near[:, -1:] > 0, share(near[:, :-1], near[:, -1:]), 1)  # an empty set gives ones
        absent = 1 - share(far[:, :-1], far[:, -1:])
        targets = self.self_weight + (1 - self.self_weight - self.far_weight) * present + self.far_weight * absent
        return np.where(Y == 1, targets, 0.0)

    def first_network(self, inputs: int, hidden: int, labels: int) -> tuple[Floats, Floats]:
        """Return the U [hidden, labels] and V [inputs, hidden] that the iteration starts from."""
        draws = np.random.default_rng(self.random_state)
        return draws.normal(size=(hidden, labels)), draws.normal(size=(inputs, hidden))

    def iterate(
        self, basis: Eigenbasis, J: torch.Tensor, L: torch.Tensor, U: torch.Tensor, V: torch.Tensor
    ) -> Iterator[tuple[torch.Tensor, float]]:
        """Yield W and F after each round: W and U are solved exactly, and V takes one gradient step."""
        f, Q = torch.linalg.eigh(L)
        divisors = 2 * basis.eigenvalues + basis.penalised * (self.lam1_ + self.lam2_ * f)  # of W's Sylvester equation
        if (divisors.abs() < LEAST_DIVISOR * (self.lam1_ + self.lam2_)).any():
            raise pmlbench.InputError(f"{self.name}: the equation for W is singular; raise lam1, or lower lam2.")
        whole, V = squared_norm(V), basis.rotate(V)
        unseen = whole - squared_norm(V)  # in X's null space, where V only shrinks
        H, ridge = basis.times(V).sigmoid(), self.lam3 * torch.eye(len(U)).to(U)
        while True:
            W = (basis.transposed_times(J + H @ U) @ Q / divisors) @ Q.T
            XW = basis.times(W)
            U = torch.linalg.solve(H.T @ H + ridge, H.T @ XW)
            V = V - STEP * (basis.transposed_times(H * (1 - H) * ((H @ U - XW) @ U.T)) + self.lam4 * V)
            unseen *= (1 - STEP * self.lam4) ** 2
            H, penalised = basis.times(V).sigmoid(), basis.penalised * W
            errors = squared_norm(XW - J) + squared_norm(XW - H @ U)
            linear = self.lam1_ * squared_norm(penalised) + self.lam2_ * float((penalised @ L * penalised).sum())
            yield W, errors + linear + self.lam3 * squared_norm(U) + self.lam4 * (squared_norm(V) + unseen)


def extreme_distances(X: Any) -> tuple[Floats, Floats]:
    """Return each row's distances [n] to its nearest other row and to its farthest. A single row has 0 for both."""
    least, most = np.full(X.shape[0], np.inf), np.zeros(X.shape[0])
    for rows, columns, squares in pair_blocks(X):
        others = ~np.eye(len(squares), dtype=bool) if rows == columns else True
        least[rows] = np.minimum(least[rows], squares.min(axis=1, where=others, initial=np.inf))
        most[rows] = np.maximum(most[rows], squares.max(axis=1))
    return np.sqrt(np.minimum(least, most)), np.sqrt(most)


def label_laplacian(J: Floats) -> Floats:
    """Return L [C, C]: the symmetric part of the Laplacian of R, where R[j, l] is about P(l | j)."""
    together = J.T @ J
    R = share(together, together.diagonal()[:, None])
    return np.diag(R.sum(axis=1)) - (R + R.T) / 2


@pmlbench.register("pml-lenfn-published")
class PublishedLENFN(PMLLENFN):
    """PML-LENFN with the settings of its release, on features scaled to [−1, 1]."""

    card = replace(PMLLENFN.card, title="PML-LENFN (published)", variant_of="pml-lenfn")
    search_space, early_trials, authors_scaling = {}, [], "min-max"

    lam1 = PUBLISHED["lam1"]
    lam2 = PUBLISHED["lam2"]
    lam4 = PUBLISHED["lam4"]
    scale = PUBLISHED["scale"]
    intercept = PUBLISHED["intercept"]
    standardize = False

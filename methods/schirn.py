"""Schirn: sparse noise under a high-rank constraint (Si et al., 2026), https://arxiv.org/abs/2505.20938.

A sparse 0/1 noise matrix N ≤ Y is taken from the candidates Y, and the predictions are rewarded for a high rank:

    ‖XW − (Y − N)‖² + α‖N‖₁ − β‖XW‖* + λ‖W‖².
"""

from dataclasses import replace
from typing import Any, Self

import torch

import pmlbench
from pmlbench.blocks.eigenbasis import CrossValidatedMethod, Eigenbasis, ridge_strength
from pmlbench.blocks.types import Auto, Count, NonNegative, Positive

PUBLISHED: dict[str, Any] = {"alpha": 0.5, "beta": 0.04, "lam": 0.1}
FIRST_MU, MU_GROWTH, MOST_MU = 1e-4, 1.1, 10  # from the authors' code
LEAST_SINGULAR_SHARE = 1e-10  # of the largest singular value; a direction below it is rounding error


@pmlbench.register("schirn")
class Schirn(CrossValidatedMethod):
    """A linear classifier that removes unlikely candidates, and keeps the rank of its predictions high.

    `noise_` [n, C] marks the removed candidates, and `lam_` is the λ that it used.
    """

    accepts_sparse = True
    card = pmlbench.Card(
        title="Schirn",
        citation='Si et al., "Revisiting Sparsity Constraint Under High-Rank Property in Partial Multi-Label '
        'Learning", CVPR 2026',
        link="https://arxiv.org/abs/2505.20938",
        bibtex="""@inproceedings{si2026schirn,
  author = {Chongjie Si and Yidan Cui and Fuchao Yang and Xiaokang Yang and Wei Shen},
  title = {Revisiting Sparsity Constraint Under High-Rank Property in Partial Multi-Label Learning},
  booktitle = {IEEE/CVF Conference on Computer Vision and Pattern Recognition},
  year = {2026},
  eprint = {2505.20938},
  archiveprefix = {arXiv}
}""",
        year=2026,
        family="shallow",
        cost="O(ndm + m³) once, then O(nmC + nC²) an iteration, where m = min(n, d)",
        checked="scores and removed labels from the authors' code, with the paper's rank step",
        differences=(
            "It follows the authors' code and a summary of the paper. β and λ are named as in the paper; the release "
            "swaps them.",
            "The rank step raises each singular value, as the paper does. The release adds the same constant to every "
            "entry of a full SVD's middle factor, so its result depends on the SVD routine. With beta=0 they agree.",
            "The defaults were chosen on the development sets: λ scales with the data, and there is an intercept. "
            "schirn-published has the release's alpha=0.5, beta=0.04, lam=0.1 and intercept=none, on unscaled "
            "features. Those are for one data set; the release's driver picks settings by their test score.",
            "Probabilities are the scores clipped to [0, 1], and predictions cut them at 0.5, not 0.8.",
        ),
    )
    search_space = {
        "alpha": pmlbench.Uniform(0.1, 1),  # from 1 up, hardly any candidate is removed
        "beta": pmlbench.LogUniform(0.01, 1),
        "multiplier": pmlbench.LogUniform(0.1, 3),
    }
    early_trials = [PUBLISHED]

    alpha: NonNegative = 0.4  # α: the price of removing a candidate
    beta: NonNegative = 0.1  # β: the reward for the nuclear norm of the predictions
    lam: Positive | Auto = "auto"  # the ridge penalty; "auto" is multiplier × a cross-validated one
    multiplier: Positive = 0.5  # used only with lam=auto
    iterations: Count = 100  # there is no stopping test

    def fit(self, features: Any, candidates: Any) -> Self:
        features, candidates = self.begin_fit(features, candidates)
        basis = Eigenbasis(self.design(features))
        self.lam_ = ridge_strength(basis.design, candidates, self.lam, self.multiplier, self.least_freedom)
        W, N = solve(basis, basis.tensor(candidates), self.alpha, self.beta, self.lam_, self.iterations)
        self.noise_ = N.int().cpu().numpy()
        self.log(lam=self.lam_, removed=self.noise_.sum())
        self.keep_model(basis.design, *basis.weights_and_bias(W))
        return self


def solve(
    basis: Eigenbasis, Y: torch.Tensor, alpha: float, beta: float, lam: float, iterations: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return W and N, by an augmented Lagrangian iteration. Z is a copy of XW, and A its multiplier."""
    Z, A, mu = torch.ones_like(Y), torch.ones_like(Y), FIRST_MU
    for _ in range(iterations):
        W = basis.ridge(Z - A / mu, 2 * lam / mu)
        N = Y * (1 - alpha > 2 * Z)
        XW = basis.times(W)
        T = (2 * (Y - N) + A + mu * XW) / (2 + mu)
        Z = T + 2 * beta / (2 + mu) * orthogonal_factor(T)
        A = A + mu * (XW - Z)
        mu = min(MU_GROWTH * mu, MOST_MU)
    return W, N


def orthogonal_factor(T: torch.Tensor) -> torch.Tensor:
    """Return UVᵀ of the thin SVD T = U diag(s) Vᵀ, without the directions in which T is zero."""
    # T's triangular factor has the same s and V. Those of TᵀT would lose the small singular values to rounding.
    _, s, Vt = torch.linalg.svd(torch.linalg.qr(T, mode="r").R, full_matrices=False)
    inverses = torch.where(s > LEAST_SINGULAR_SHARE * s[0], 1 / s, 0)
    return T @ (Vt.T * inverses @ Vt)


@pmlbench.register("schirn-published")
class PublishedSchirn(Schirn):
    """Schirn with the settings that its release has for music_style, on unscaled features."""

    card = replace(Schirn.card, title="Schirn (published)", variant_of="schirn")
    search_space, early_trials, authors_scaling = {}, [], "none"

    alpha = PUBLISHED["alpha"]
    beta = PUBLISHED["beta"]
    lam = PUBLISHED["lam"]
    intercept = "none"
    standardize = False

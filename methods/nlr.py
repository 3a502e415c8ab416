"""NLR: noisy label removal (Yang, Jia, Liu, Dong and Hou, 2024), https://doi.org/10.1145/3637528.3671677.

One linear model W₁ says that a label is present, and another, W₂, that it is absent. Where the second wins, a candidate
of Y joins the noise N ≤ Y. With 1 a matrix of ones, each sweep lowers

    ‖XW₁ − (Y − N)‖² + ‖XW₂ − (1 − Y + N)‖² + β‖XW₁ + XW₂ − 1‖² + γ(‖W₁‖² + ‖W₂‖²) + λ‖N‖₁.
"""

import warnings
from dataclasses import replace
from typing import Any, Self

import torch

import pmlbench
from pmlbench.blocks.eigenbasis import CrossValidatedMethod, Eigenbasis, ridge_strength
from pmlbench.blocks.types import Auto, Count, NonNegative, Positive

PUBLISHED: dict[str, Any] = {"beta": 100.0, "gamma": 10.0, "lam": 2.1}


@pmlbench.register("nlr")
class NLR(CrossValidatedMethod):
    """Two linear models, for presence and absence, which remove the candidates that they judge absent.

    `noise_` [n, C] marks the removed candidates, and `gamma_` is the γ that it used.
    """

    accepts_sparse = True
    card = pmlbench.Card(
        title="NLR",
        citation='Yang et al., "Noisy Label Removal for Partial Multi-Label Learning", KDD 2024',
        link="https://doi.org/10.1145/3637528.3671677",
        bibtex="""@inproceedings{yang2024nlr,
  author = {Fuchao Yang and Yuheng Jia and Hui Liu and Yongqiang Dong and Junhui Hou},
  title = {Noisy Label Removal for Partial Multi-Label Learning},
  booktitle = {Proceedings of the 30th ACM SIGKDD Conference on Knowledge Discovery and Data Mining},
  pages = {3724--3735},
  year = {2024},
  doi = {10.1145/3637528.3671677}
}""",
        year=2024,
        family="shallow",
        cost="O(ndm + m³) once, then O(nmC) a sweep, where m = min(n, d)",
        checked="scores and removed labels from the authors' code, and the result of their demo",
        differences=(
            "It follows the authors' code, from which its objective is inferred; the paper could not be had.",
            "The defaults were chosen on the development sets: γ scales with the data, and there is an intercept. "
            "nlr-published has the release's beta=100, gamma=10, lam=2.1 and intercept=none, on unscaled features.",
            "The authors choose β, γ and λ for each data set and noise: β from 0.001 to 100, γ from 0.01 to 1,000 and "
            "λ from 1.3 to 3.8. Those of nlr-published are for birds and medical with three added labels.",
            "Probabilities are the scores clipped to [0, 1], and predictions cut them at 0.5. The release scales each "
            "row of scores to [0, 1], which disturbs mAP, and cuts at 0.9.",
        ),
    )
    search_space = {
        "beta": pmlbench.LogUniform(70, 200),  # with less, these values of λ remove most true labels too
        "lam": pmlbench.Uniform(1.3, 2.6),
        "multiplier": pmlbench.LogUniform(0.1, 3),
    }
    early_trials = [PUBLISHED]

    beta: NonNegative = 100.0  # β: the two models must sum to 1
    gamma: Positive | Auto = "auto"  # the ridge penalty; "auto" is multiplier × a cross-validated one
    multiplier: Positive = 0.6  # used only with gamma=auto
    lam: NonNegative = 2.0  # λ: the price of removing a candidate
    sweeps: Count = 100  # it is not run to convergence: more sweeps remove more candidates

    def fit(self, features: Any, candidates: Any) -> Self:
        features, candidates = self.begin_fit(features, candidates)
        basis = Eigenbasis(self.design(features))
        self.gamma_ = ridge_strength(basis.design, candidates, self.gamma, self.multiplier, self.least_freedom)
        W1, _, N = solve(basis, basis.tensor(candidates), self.beta, self.gamma_, self.lam, self.sweeps)
        self.noise_ = N.int().cpu().numpy()
        self.log(gamma=self.gamma_, removed=self.noise_.sum())
        if 0 < self.noise_.sum() == candidates.sum():
            warnings.warn(f"{self.name} has removed every candidate; raise lam, or lower sweeps.", stacklevel=2)
        self.keep_model(basis.design, *basis.weights_and_bias(W1))
        return self


def solve(
    basis: Eigenbasis, Y: torch.Tensor, beta: float, gamma: float, lam: float, sweeps: int
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Return W₁, W₂ and N after so many sweeps. G = XᵀX is diagonal in this basis."""
    G, ones = basis.eigenvalues, basis.transposed_times(Y.new_ones(len(Y), 1))  # Xᵀ1
    K = 1 / ((1 + beta) * G + gamma * basis.penalised)
    W2, N = Y.new_zeros(len(G), Y.shape[1]), torch.zeros_like(Y)
    for _ in range(sweeps):
        kept = basis.transposed_times(Y - N)
        W1 = K * (kept + beta * (ones - G * W2))
        W2 = K * (ones - kept + beta * (ones - G * W1))
        N = Y * (basis.times(W1 - W2) < 1 - lam / 2)
    return W1, W2, N


@pmlbench.register("nlr-published")
class PublishedNLR(NLR):
    """NLR with the settings of its authors' demo, on unscaled features."""

    card = replace(NLR.card, title="NLR (published)", variant_of="nlr")
    search_space, early_trials, authors_scaling = {}, [], "none"

    beta = PUBLISHED["beta"]
    gamma = PUBLISHED["gamma"]
    lam = PUBLISHED["lam"]
    intercept = "none"
    standardize = False

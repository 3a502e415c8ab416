"""PARTICLE: partial multi-label learning via credible label elicitation (Zhang and Fang, 2021).

https://ieeexplore.ieee.org/document/9057438

Stage 1 picks a few credible labels for each row. Stage 2 trains an SVM for each pair of labels on them, and the SVMs
vote. The votes become scores by virtual label splitting (VLS) or by maximum a posteriori reasoning (MAP).
"""

from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from annotated_types import Ge

import pmlbench
from pmlbench.blocks.counting import likelihood_table, posterior
from pmlbench.blocks.kernels import mean_squared_distance
from pmlbench.blocks.neighbors import neighbor_graph
from pmlbench.blocks.rescaling import DistanceMethod
from pmlbench.blocks.reuse import fingerprint, reused
from pmlbench.blocks.types import Auto, Binary, Count, Floats, Fraction, Positive, ProperFraction

from .credible import FoldNeighbors, credible_labels, cut_folds
from .pairwise import count_votes, fit_svms, label_pairs, outputs, virtual_pairs

PUBLISHED: dict[str, Any] = {"neighbors": 10, "threshold": 0.9, "svm_c": 1.0}
PRIOR_NEIGHBORS, PRIOR_VOTES, SMOOTHING_NEIGHBORS = 10, 5, 5  # of MAP, from the authors' code
MOST_SVMS, MOST_WEIGHTS = 100_000, 2**27  # the weights take 1 GB
MOST_WORK = 2e10  # n²C, which the SVMs' time follows

CARD = pmlbench.Card(
    citation='Fang and Zhang, "Partial Multi-Label Learning via Credible Label Elicitation", AAAI 2019 and TPAMI 2021',
    link="https://ieeexplore.ieee.org/document/9057438",
    bibtex="""@article{zhang2021particle,
  author = {Min-Ling Zhang and Jun-Peng Fang},
  title = {Partial Multi-Label Learning via Credible Label Elicitation},
  journal = {IEEE Transactions on Pattern Analysis and Machine Intelligence},
  volume = {43},
  number = {10},
  pages = {3587--3599},
  year = {2021}
}""",
    year=2021,
    family="shallow",
    cost="O(n²d), and about C²/2 SVMs",
    checked="credible labels and scores from a copy of the authors' code",
    differences=(
        "It follows the authors' code; only the conference paper's abstract could be had.",
        "The defaults were chosen on the development sets, and the SVMs' cost scales with the data. The -published "
        "variant has the authors' neighbors=10, threshold=0.9 and svm_c=1.",
        "By default, as in the release, a row is its own neighbour and reconstructs itself, so propagation changes "
        "nothing. self_neighbor=false leaves the row out, and did no better on the development sets.",
        "Stage 1 sees the training rows alone, in shuffled folds. The release's demo runs it before it splits.",
        "Where all other rows have length 1, a row of zeros counts as sharing no feature with them. At its true "
        "distance, it would be nearly every row's neighbour.",
        "Every 0/0 is 0, so a row may have no candidate.",
    ),
)


class Particle(DistanceMethod):
    """What both forms share. `credible_` [n, C] holds the credible labels, and `cost_` the SVMs' cost."""

    search_space = {
        "neighbors": pmlbench.Choice(5, 10, 20, 40),
        "threshold": pmlbench.Uniform(0.3, 0.95),
        "self_neighbor": pmlbench.Choice(True, False),
        "multiplier": pmlbench.LogUniform(0.3, 20),
    }
    early_trials = [PUBLISHED]

    neighbors: Count = 20  # k
    alpha: ProperFraction = 0.95  # α: the share of a confidence that comes from the neighbours
    threshold: Fraction = 0.6  # the least scaled vote of a credible label
    self_neighbor: bool = True  # a row is one of its own neighbours in propagation
    folds: Annotated[int, Ge(2)] = 10
    shuffle: bool = True  # the rows, before they are cut into folds
    svm_c: Positive | Auto = "auto"  # the SVMs' cost; "auto" is multiplier over the rows' mean squared distance
    multiplier: Positive = 2.0  # used only with svm_c=auto

    def declines(self, rows: int, features: int, labels: int) -> str | None:
        svms = labels * (labels + 1) // 2
        if svms > MOST_SVMS or svms * features > MOST_WEIGHTS:
            return (
                f"{labels:,} labels need {svms:,} SVMs of {features:,} weights each, and its limits are "
                f"{MOST_SVMS:,} SVMs and {MOST_WEIGHTS:,} weights."
            )
        if rows**2 * labels > MOST_WORK:
            most = int((MOST_WORK / labels) ** 0.5)
            return f"its SVMs take at most {most:,} rows with {labels:,} labels, and there are {rows:,}."
        return None

    def fit_stages(self, X: Any, Y: Binary) -> FoldNeighbors:
        """Set the credible labels and the pairwise SVMs. Return the neighbour search, which MAP uses again."""
        order = np.random.default_rng(self.random_state).permutation(len(Y)) if self.shuffle else np.arange(len(Y))
        search = FoldNeighbors(X, cut_folds(order, self.folds), max(self.neighbors + 1, PRIOR_NEIGHBORS))
        settings = {key: getattr(self, key) for key in ("neighbors", "alpha", "threshold", "self_neighbor")}
        self.credible_ = Z = credible_labels(X, Y, search, **settings)
        self.cost_ = self.multiplier / mean_squared_distance(X) if self.svm_c == "auto" else self.svm_c
        pairs = Y.shape[1] * (Y.shape[1] - 1) // 2
        key = "pairwise SVMs", self.cost_, *map(fingerprint, (X, Y, Z))  # both forms have the same
        self.weights_, self.biases_, self.accuracies_ = reused(
            key, lambda: fit_svms(X, Z, label_pairs(Y, Z), pairs, self.cost_)
        )
        self.log(credible_labels_a_row=Z.sum(axis=1).mean(), cost=self.cost_)
        return search

    def pair_votes(self, X: Any, strengths: Floats) -> Floats:
        """Return the votes [n, C] of the pairwise SVMs, each of which has its strength to give."""
        blocks = outputs(X, self.weights_, self.biases_)
        return np.concatenate([count_votes(h, strengths, len(self.classes_)) for h in blocks])


@pmlbench.register("particle-vls")
class ParticleVLS(Particle):
    """Pairwise SVMs trained on credible labels. Their votes are weighted, and a virtual label splits the ranking."""

    accepts_sparse = True
    card = replace(
        CARD,
        title="PARTICLE-VLS",
        differences=(
            *CARD.differences,
            "Scores and probabilities are the votes over C. The release rounds the votes up and scales each row to "
            "[0, 1], which makes ties and disturbs mAP.",
            "`predict` compares each label with the virtual label, as the release does. Tables cut every method's "
            "probabilities at one threshold.",
        ),
    )

    def fit(self, features: Any, candidates: Any) -> Self:
        features, Y = self.begin_fit(features, candidates)
        X = self.fit_scale(features)
        self.fit_stages(X, Y)
        self.virtual_ = fit_svms(X, self.credible_, virtual_pairs(Y, self.credible_), Y.shape[1], self.cost_)
        return self

    def votes(self, features: Any) -> tuple[Floats, Floats]:
        """Return the votes of the labels [n, C] and of the virtual label [n, 1]."""
        X, (weights, biases, accuracies) = self.scaled(features), self.virtual_
        h = np.concatenate([*outputs(X, weights, biases)])
        return self.pair_votes(X, self.accuracies_) + h * accuracies, (1 - h) @ accuracies[:, None]

    def decision_function(self, features: Any) -> Floats:
        return self.votes(features)[0] / len(self.classes_)

    def predict(self, features: Any) -> Binary:
        """Return 1 where a label has more votes than the virtual label, both rounded up."""
        votes, virtual = self.votes(features)
        return (np.ceil(votes) > np.ceil(virtual)).astype(np.int32)


@pmlbench.register("particle-map")
class ParticleMAP(Particle):
    """Pairwise SVMs trained on credible labels. Bayes' rule turns each label's number of votes into a probability."""

    accepts_sparse = True
    card = replace(
        CARD,
        title="PARTICLE-MAP",
        differences=(
            *CARD.differences,
            "The likelihood tables are counted on the training rows and their credible labels. Both releases count "
            "them on the test rows and their true labels, so published figures may include that information.",
            "It has the journal's form. The conference's form does not smooth the votes, and has another prior.",
            "Scores are the posterior probabilities. The release scales each row's odds to [0, 1], which disturbs mAP.",
        ),
    )

    def fit(self, features: Any, candidates: Any) -> Self:
        features, Y = self.begin_fit(features, candidates)
        X, (rows, labels) = self.fit_scale(features), Y.shape
        _, numbers = self.fit_stages(X, Y).nearest(PRIOR_NEIGHBORS)
        common = neighbor_graph(numbers, rows) @ Y >= PRIOR_VOTES
        self.prior_ = (1 + common.sum(axis=0)) / (2 + rows)
        smoothed = np.floor(self._counts(X)[numbers[:, :SMOOTHING_NEIGHBORS]].mean(axis=1) + 0.5).astype(int)
        self.present_ = likelihood_table(smoothed, self.credible_, labels, 1)
        self.absent_ = likelihood_table(smoothed, 1 - self.credible_, labels, 1)
        return self

    def decision_function(self, features: Any) -> Floats:
        return posterior(self._counts(self.scaled(features)), self.prior_, self.present_, self.absent_)

    def _counts(self, X: Any) -> Any:
        return self.pair_votes(X, np.ones_like(self.biases_)).astype(int)


class Published(Particle):
    """The authors' settings, on features in [0, 1] as their sample has them."""

    search_space, early_trials, authors_scaling = {}, [], "min-max"

    neighbors = PUBLISHED["neighbors"]
    threshold = PUBLISHED["threshold"]
    svm_c = PUBLISHED["svm_c"]
    standardize = False


@pmlbench.register("particle-vls-published")
class PublishedVLS(Published, ParticleVLS):
    """PARTICLE-VLS with its authors' settings."""

    card = replace(ParticleVLS.card, title="PARTICLE-VLS (published)", variant_of="particle-vls")


@pmlbench.register("particle-map-published")
class PublishedMAP(Published, ParticleMAP):
    """PARTICLE-MAP with its authors' settings."""

    card = replace(ParticleMAP.card, title="PARTICLE-MAP (published)", variant_of="particle-map")

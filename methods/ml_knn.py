"""ML-kNN: multi-label k nearest neighbours (Zhang and Zhou, 2007), https://doi.org/10.1016/j.patcog.2006.12.019.

For each label j, let c count the k nearest training rows that have j. With the prior π and the likelihoods A[c] and
B[c] of that count where j is present and absent, the score is πA[c] / (πA[c] + (1 − π)B[c]).
"""

from dataclasses import replace
from typing import Any, Self

import pmlbench
from pmlbench.blocks.counting import likelihood_table, posterior
from pmlbench.blocks.neighbors import nearest, nearest_others, neighbor_graph, too_many_pairs
from pmlbench.blocks.rescaling import DistanceMethod
from pmlbench.blocks.types import Count, Floats, Indices, NonNegative

PUBLISHED: dict[str, Any] = {"neighbors": 10}
MOST_ROWS = 200_000  # the search takes n²d steps


@pmlbench.register("ml-knn")
class MLKNN(DistanceMethod):
    """Bayes' rule on how many of a row's nearest neighbours have each label. It treats every candidate as true.

    `prior_` [C], `present_` and `absent_` [C, k + 1] are π, A and B.
    """

    accepts_sparse = True
    card = pmlbench.Card(
        title="ML-kNN",
        citation='Zhang and Zhou, "ML-KNN: A Lazy Learning Approach to Multi-Label Learning", Pattern Recognition 2007',
        link="https://doi.org/10.1016/j.patcog.2006.12.019",
        bibtex="""@article{zhang2007mlknn,
  author = {Min-Ling Zhang and Zhi-Hua Zhou},
  title = {{ML-KNN}: A Lazy Learning Approach to Multi-Label Learning},
  journal = {Pattern Recognition},
  volume = {40},
  number = {7},
  pages = {2038--2048},
  year = {2007},
  doi = {10.1016/j.patcog.2006.12.019}
}""",
        year=2007,
        family="shallow, no disambiguation",
        cost="O(n²d)",
        checked="scores and tables from a copy of the authors' code",
        differences=(
            "It follows a third party's copy of the authors' code; the paper was not read.",
            "The defaults were chosen on the development sets. ml-knn-published has the authors' neighbors=10.",
            "Where all other rows have length 1, a row of zeros counts as sharing no feature with them. At its true "
            "distance, it would be nearly every row's neighbour.",
            "Its probabilities estimate the chance of being a candidate, so they stay near or above the noise rate.",
        ),
    )
    search_space = {"neighbors": pmlbench.Choice(5, 10, 20, 50, 100), "smooth": pmlbench.LogUniform(0.1, 10)}
    early_trials = [PUBLISHED]

    neighbors: Count = 20  # k; at most n − 1 are used
    smooth: NonNegative = 1.0  # s: the rows added to every cell of the tables

    def declines(self, rows: int, features: int, labels: int) -> str | None:
        return too_many_pairs(rows, MOST_ROWS)

    def fit(self, features: Any, candidates: Any) -> Self:
        features, Y = self.begin_fit(features, candidates)
        self.rows_, self.candidates_ = self.fit_scale(features), Y.copy()
        _, numbers = nearest_others(self.rows_, self.neighbors)
        counts, values = self._counts(numbers), numbers.shape[1] + 1
        self.prior_ = (self.smooth + Y.sum(axis=0)) / (2 * self.smooth + len(Y))
        self.present_ = likelihood_table(counts, Y, values, self.smooth)
        self.absent_ = likelihood_table(counts, 1 - Y, values, self.smooth)
        return self

    def decision_function(self, features: Any) -> Floats:
        _, numbers = nearest(self.scaled(features), self.rows_, self.present_.shape[1] - 1)
        return posterior(self._counts(numbers), self.prior_, self.present_, self.absent_)

    def _counts(self, numbers: Indices) -> Indices:
        return neighbor_graph(numbers, len(self.candidates_)) @ self.candidates_


@pmlbench.register("ml-knn-published")
class PublishedMLKNN(MLKNN):
    """ML-kNN with its authors' settings, on unscaled features."""

    card = replace(MLKNN.card, title="ML-kNN (published)", variant_of="ml-knn")
    search_space, early_trials, authors_scaling = {}, [], "none"

    neighbors = PUBLISHED["neighbors"]
    standardize = False

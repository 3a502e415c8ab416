"""Extremely randomised trees on the candidates: a generic non-linear baseline.

Geurts, Ernst and Wehenkel, 2006: https://doi.org/10.1007/s10994-006-6226-1
"""

from math import ceil
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse

import pmlbench
from pmlbench.blocks.design import dense_rows, row_blocks
from pmlbench.blocks.types import Count, Floats, Fraction, Indices, Positive

from .growing import LEAF, level_by_level, node_by_node

WIDE = 300  # features
FEATURE_POWER = 0.7  # chosen on the development sets


@pmlbench.register("extra-trees")
class ExtraTrees(pmlbench.Method):
    """A forest of randomised trees, each of which predicts all labels. It treats every candidate as true.

    A row's score for a label is the label's share of candidates in the row's leaf, averaged over the trees.
    """

    card = pmlbench.Card(
        title="Extra trees",
        citation='Geurts, Ernst and Wehenkel, "Extremely Randomized Trees", Machine Learning 2006',
        link="https://doi.org/10.1007/s10994-006-6226-1",
        bibtex="""@article{geurts2006extremely,
  author = {Geurts, Pierre and Ernst, Damien and Wehenkel, Louis},
  title = {Extremely Randomized Trees},
  journal = {Machine Learning},
  volume = {63},
  number = {1},
  pages = {3--42},
  year = {2006},
  doi = {10.1007/s10994-006-6226-1}
}""",
        year=2006,
        family="shallow, no disambiguation",
        cost="O(nCk) for each level of each tree, where a split tries k features",
        checked="scikit-learn's ExtraTreesRegressor",
        differences=(
            "A split minimises the squared error summed over all labels.",
            "scikit-learn grows the trees, except on sparse rows with over 300 features. There, the features are dealt "
            "several times into random blocks, and a split tries one block.",
            "A leaf holds several rows, so that it averages false candidates away.",
        ),
    )
    search_space = {"leaf_size": pmlbench.Choice(2, 4, 6, 10, 16), "feature_power": pmlbench.Uniform(0.5, 0.85)}
    accepts_sparse = True
    added_later = {"grower": "scikit-learn"}

    trees: Count = 100
    leaf_size: Count = 6  # the fewest training rows in a leaf
    feature_power: Fraction = FEATURE_POWER  # a split tries d to this power of the d features
    max_work: Positive = 5e8  # it declines a problem whose rows × labels × features^0.7 is greater
    grower: Literal["by-size", "scikit-learn"] = "by-size"  # "by-size" grows a level at a time on wide sparse rows

    @classmethod
    def size_settings(cls, rows: int, features: int) -> dict[str, Any]:
        return {} if features > WIDE else {"grower": "scikit-learn"}

    def declines(self, rows: int, features: int, labels: int) -> str | None:
        # The searched settings have no part in this, so that all trials of a search run or none does.
        work, limit = rows * labels * features**FEATURE_POWER, self.resolve("tabular")["max_work"]
        if work <= limit:
            return None
        return f"its trees would take too long, with {work:.2g} units of work; raise max_work from {limit:.2g} to try."

    def fit(self, features: Any, candidates: Any) -> Self:
        features, candidates = self.begin_fit(features, candidates)
        is_wide = self.grower == "by-size" and sparse.issparse(features) and features.shape[1] > WIDE
        grow, tried = level_by_level if is_wide else node_by_node, ceil(features.shape[1] ** self.feature_power)
        draws = np.random.default_rng(self.random_state)
        parts = list(grow(in_float32(features), candidates, self.trees, self.leaf_size, tried, draws))

        # The nodes of all trees are numbered in one sequence, and kept as plain arrays, which need no pickle.
        *firsts, nodes = np.cumsum([0, *(len(part.children) for part in parts)])
        numbered = list(zip(firsts, parts, strict=True))
        self.roots_ = np.concatenate([first + np.arange(part.leaves.shape[1]) for first, part in numbered])
        children = [np.where(part.children == LEAF, LEAF, first + part.children) for first, part in numbered]
        self.children_ = np.concatenate(children, dtype=np.int32)
        self.split_features_ = np.concatenate([part.features for part in parts], dtype=np.int32)
        self.thresholds_ = np.concatenate([part.thresholds for part in parts])
        # A leaf keeps its rows, and not a mean for each label, which would take C numbers a leaf.
        self.members_ = indicator(np.hstack([first + part.leaves for first, part in numbered]), nodes).T.tocsr()
        self.candidates_ = candidates.astype(bool)
        return self

    def decision_function(self, features: Any) -> Floats:
        # Only the features that some node reads are made dense. A leaf's feature may be any number.
        used, columns = np.unique(self.split_features_.clip(min=0), return_inverse=True)
        features = in_float32(self.check_features(features)[:, used])
        sizes, targets, scores = np.diff(self.members_.indptr), self.candidates_.astype(float), []
        for rows in row_blocks(features):
            weights = indicator(self._leaves(dense_rows(features, rows), columns), len(sizes)).astype(float)
            weights.data /= sizes[weights.indices] * len(self.roots_)
            scores.append(weights @ self.members_ @ targets)
        return np.concatenate(scores)

    def _leaves(self, features: Floats, columns: Indices) -> Indices:
        """Return the leaf [rows, trees] that each row reaches, given each node's column. All descend together."""
        nodes, children, values = np.tile(self.roots_, len(features)), self.children_.ravel(), features.ravel()
        moving, at = np.arange(len(nodes)), nodes.copy()
        offsets = moving // len(self.roots_) * features.shape[1]
        while len(moving):
            goes_right = values.take(offsets + columns.take(at)) > self.thresholds_.take(at)
            following = children.take(2 * at + goes_right)
            nodes[moving], inner = at, np.flatnonzero(following != LEAF)
            moving, at, offsets = moving.take(inner), following.take(inner), offsets.take(inner)
        return nodes.reshape(len(features), -1)


def indicator(leaves: Indices, nodes: int) -> sparse.csr_array:
    """Return a matrix [rows, nodes] that is true at each row's `leaves` [rows, trees]."""
    starts = np.arange(0, leaves.size + 1, leaves.shape[1])
    return sparse.csr_array((np.ones(leaves.size, bool), leaves.ravel(), starts), shape=(len(leaves), nodes))


def in_float32(features: Any) -> Any:
    """Return the features as scikit-learn's trees take them: in float32, and with 32-bit indices if they are sparse."""
    if not sparse.issparse(features):
        return features.astype(np.float32, copy=False)
    parts = features.data.astype(np.float32), features.indices.astype(np.int32), features.indptr.astype(np.int32)
    result = sparse.csr_array(parts, shape=features.shape)
    result.sum_duplicates()
    return result

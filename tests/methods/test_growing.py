"""Extra trees that are grown a level at a time, against the definition and against scikit-learn's."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import pmlbench
from pmlbench.methods.extra_trees.growing import LEAF, level_by_level


def signed_rows(rows, width, seed=0):
    """Sparse rows with entries of both signs, one full column, and labels that a few columns decide."""
    draws = np.random.default_rng(seed)
    features = (draws.normal(size=(rows, width)) * (draws.random((rows, width)) < 0.2)).astype(np.float32)
    features[:, 0] = 5 + draws.random(rows)
    return features, np.column_stack([features[:, 0] > 5.5, features[:, 1] > 0, features[:, 2] < 0]).astype(int)


def grown(features, labels, leaf_size, tried):
    (trees,) = level_by_level(csr_array(features), labels, 20, leaf_size, tried, np.random.default_rng(0))
    return trees


@pytest.mark.parametrize("leaf_size", [1, 5])
def test_each_row_lies_in_the_leaf_that_its_features_lead_to_and_no_leaf_is_small(leaf_size):
    features, labels = signed_rows(80, 30)

    trees = grown(features, labels, leaf_size, 10)

    for (row, node), leaf in np.ndenumerate(trees.leaves):
        while trees.children[node, 0] != LEAF:
            node = trees.children[node, int(features[row, trees.features[node]] > trees.thresholds[node])]
        assert node == leaf
    sizes = np.bincount(trees.leaves.ravel(), minlength=len(trees.children))
    assert sizes[trees.children[:, 0] == LEAF].min() == leaf_size


@pytest.mark.parametrize("sign", [1, -1])
def test_of_binary_features_a_root_takes_the_one_that_lowers_the_squared_error_most(sign):
    draws = np.random.default_rng(1)
    features, labels = draws.random((200, 12)) < np.linspace(0.1, 0.9, 12), (draws.random((200, 4)) < 0.3).astype(int)
    errors = [sum(len(part) * part.var(axis=0).sum() for part in (labels[on], labels[~on])) for on in features.T]

    trees = grown(sign * features.astype(np.float32), labels, 3, 12)

    assert set(trees.features[:20]) == {np.argmin(errors)}


@pytest.mark.parametrize(("density", "share"), [(0, 0.5), (1, 1)])
def test_empty_rows_or_equal_labels_are_never_split(density, share):
    labels = (np.random.default_rng(0).random((40, 2)) < share).astype(int)

    assert len(grown(density * signed_rows(40, 9)[0], labels, 2, 3).children) == 20


def test_the_forest_is_as_large_and_as_good_as_scikit_learns():
    features, labels = signed_rows(900, 320)
    rows, candidates = csr_array(features), pmlbench.add_noise(labels, "uniform:0.3")

    ours, theirs = (
        pmlbench.create("extra-trees", grower=grower, random_state=0).fit(rows[:400], candidates[:400])
        for grower in ("by-size", "scikit-learn")
    )

    assert not np.array_equal(ours.roots_, theirs.roots_)
    assert len(ours.children_) == pytest.approx(len(theirs.children_), rel=0.05)
    assert ours.score(rows[400:], labels[400:]) > theirs.score(rows[400:], labels[400:]) - 0.02

"""What the shallow rivals share: sparse features, limits, their authors' settings, and blocks of rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

import pmlbench
from pmlbench.blocks import neighbors, reuse
from pmlbench.methods.particle import credible, pairwise
from pmlbench.methods.pml_plr import reconstruction

NAMES = ["ml-knn", "particle-vls", "particle-map", "nlr", "schirn", "pml-lenfn", "pml-plr"]
DECOMPOSING = ["nlr", "schirn", "pml-lenfn", "pml-ni", "pml-lrs", "ridge"]


def counts(rows, width):
    """Return mostly zero features, with a row of zeros and a repeated row, and candidates that depend on them."""
    draws = np.random.default_rng(0)
    features = draws.random((rows, width)) * (draws.random((rows, width)) < 0.25)
    features[3], features[5] = 0, features[4]
    return features, pmlbench.add_noise(features[:, :3] > 0, "uniform:0.2")


def scores_of(name, features, candidates, **settings):
    return pmlbench.create(name, random_state=0, **settings).fit(features, candidates).decision_function(features)


@pytest.mark.parametrize("name", [*NAMES, "pml-lenfn-published", "pml-plr-published"])
@pytest.mark.parametrize("shape", [(60, 20), (30, 50)])
def test_sparse_features_give_the_scores_of_dense_ones(name, shape):
    features, candidates = counts(*shape)

    scores = scores_of(name, sparse.csr_array(features), candidates)

    assert pmlbench.create(name).accepts_sparse
    np.testing.assert_allclose(scores, scores_of(name, features, candidates), atol=1e-6)


@pytest.mark.parametrize("name", ["nlr", "schirn", "pml-lenfn", "pml-lrs", "pml-plr"])
def test_float32_features_give_the_scores_of_float64_ones(name):
    features, candidates = counts(400, 100)

    scores = scores_of(name, sparse.csr_array(features, dtype=np.float32), candidates)

    np.testing.assert_allclose(scores, scores_of(name, features, candidates), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "key"), [("nlr", "gamma_"), ("schirn", "lam_"), ("pml-lenfn", "lam1_"), ("pml-ni", "lam_")]
)
def test_one_repeated_row_of_a_wide_table_does_not_take_the_penalty_away(name, key):
    draws = np.random.default_rng(0)
    features = draws.normal(size=(151, 5)) @ draws.normal(size=(5, 300)) + draws.normal(size=(151, 300))
    candidates = pmlbench.add_noise(features[:, :3] > 1, "uniform:0.3")

    def penalty(last, **settings):
        rows = np.r_[:150, last]
        return getattr(pmlbench.create(name, **settings).fit(features[rows], candidates[rows]), key)

    assert penalty(0) > penalty(150) / 3
    assert penalty(0, least_freedom=0) < penalty(150) / 1000


def test_methods_of_the_same_rows_compute_their_distances_once(monkeypatch):
    features, candidates = counts(60, 20)
    computed, distances = [], neighbors._distances
    monkeypatch.setattr(neighbors, "_distances", lambda *rows: computed.append(rows) or distances(*rows))
    reuse.forget()

    for name in ("ml-knn", "particle-vls", "pml-lenfn", "pml-plr", "kernel-ridge"):
        scores_of(name, sparse.csr_array(features), candidates, standardize=False)

    assert len(computed) == 1


@pytest.mark.parametrize("name", ["ml-knn", "pml-plr"])  # the others keep no training row
def test_a_model_of_sparse_rows_is_saved_whole_and_scores_dense_rows_alike(name):
    features, candidates = counts(60, 20)
    method = pmlbench.create(name, random_state=0).fit(sparse.csr_array(features), candidates)

    pmlbench.save(method, "model")

    expected = method.decision_function(sparse.csr_array(features))
    np.testing.assert_allclose(pmlbench.load("model").decision_function(features), expected, atol=1e-8)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kept_entries", [1000, 10**6])
def test_neither_the_size_of_a_block_nor_keeping_distances_changes_anything(name, kept_entries, monkeypatch):
    features, candidates = counts(70, 20)
    whole = scores_of(name, features, candidates)
    reuse.forget()
    for key, value in {"_BLOCK_ENTRIES": 500, "_KEPT_ENTRIES": kept_entries}.items():
        monkeypatch.setattr(neighbors, key, value)
    monkeypatch.setattr(reconstruction, "KEPT_ENTRIES", kept_entries)
    for module in (pairwise, reconstruction):
        monkeypatch.setattr(module, "BLOCK_ENTRIES", 50)

    np.testing.assert_allclose(scores_of(name, features, candidates), whole, atol=1e-8)


@pytest.mark.filterwarnings("ignore:.*removed every candidate")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("rows", [1, 2, 15])
def test_a_few_equal_rows_give_finite_scores(name, rows):
    candidates = np.eye(3)[np.arange(rows) % 3]

    assert np.isfinite(scores_of(name, np.full((rows, 4), 0.3), candidates)).all()


@pytest.mark.parametrize("name", NAMES)
def test_the_first_trial_of_a_search_has_the_settings_of_the_published_variant(name, features, candidates):
    variant = pmlbench.create(f"{name}-published")
    # A search has centred features, so its trials keep the intercept that some releases lack.
    design = {key: value for key, value in variant.get_params().items() if key in ("standardize", "intercept")}

    trial = scores_of(name, features, candidates, **design | pmlbench.create(name).early_trials[0])

    assert variant.card.variant_of == name
    assert np.array_equal(trial, scores_of(variant.name, features, candidates))


@pytest.mark.parametrize(
    ("name", "size", "reason"),
    [
        ("ml-knn", (10**6, 10, 5), "every pair of rows"),
        ("pml-lenfn", (10**6, 10, 5), "every pair of rows"),
        ("pml-plr", (82_081, 2048, 80), "every pair of rows"),
        ("pml-plr-published", (12_000, 5000, 20), "lower max_anchors"),
        ("pml-plr", (15_000, 500, 983), "pairs of rows for each label"),
        ("pml-lenfn", (1000, 100, 5000), "lower hidden"),
        *[(name, (50_000, 47_236, 20), "a matrix of side 47,236") for name in DECOMPOSING],
        ("particle-vls", (82_081, 2048, 80), "at most 15,811 rows"),
        ("particle-map", (12_920, 500, 983), "483,636 SVMs"),
    ],
)
def test_it_declines_a_problem_that_is_too_large_but_takes_voc(name, size, reason):
    assert reason in pmlbench.create(name).declines(*size)
    assert pmlbench.create(name).declines(5011, 2048, 20) is None


def test_pml_lenfn_refuses_weights_that_sum_to_more_than_one(features, candidates):
    with pytest.raises(pmlbench.InputError, match=r"self_weight \+ far_weight is 1.2"):
        pmlbench.create("pml-lenfn", self_weight=0.9, far_weight=0.3).fit(features, candidates)


def test_pml_lenfn_refuses_a_singular_equation():
    candidates = np.array([[1, 1], [1, 0]])  # R = [[1, ½], [1, 1]], so L has the eigenvalue ¾ − √10/4
    settings = {"self_weight": 1, "far_weight": 0, "lam1": 10**0.5 / 4 - 0.75, "lam2": 1}

    with pytest.raises(pmlbench.InputError, match="singular; raise lam1"):
        pmlbench.create("pml-lenfn", **settings).fit(np.zeros((2, 1)), candidates)


@given(st.integers(0, 1000), st.integers(1, 12), st.integers(1, 14), st.sampled_from([np.asarray, sparse.csr_array]))
def test_neighbours_agree_with_a_stable_sort_of_all_distances(seed, rows, count, kind):
    grid = np.random.default_rng(seed).integers(3, size=(rows, 3))  # with many ties and repeated rows
    squares = cdist(grid, grid, "sqeuclidean") + np.diag(np.full(rows, np.inf))
    expected = squares.argsort(axis=1, kind="stable")[:, : min(count, rows - 1)]

    found, numbers = neighbors.nearest_others(kind(grid / 10), count)

    assert np.array_equal(numbers, expected)
    np.testing.assert_allclose(found, np.take_along_axis(squares, expected, 1) / 100)


@given(st.integers(0, 1000), st.integers(1, 100), st.sampled_from([0, 0.001, 0.03, 1, 100]))
def test_a_row_less_its_shift_is_on_the_simplex(seed, width, spread):
    values = spread * np.random.default_rng(seed).normal(size=(4, width)).round(1)

    shifts = reconstruction.simplex_shifts(values)

    np.testing.assert_allclose((values - shifts[:, None]).clip(0).sum(axis=1), 1)


@pytest.mark.parametrize(("rows", "sizes"), [(25, [3] * 8 + [1]), (24, [2] * 9 + [6]), (3, [1] * 3)])
def test_particles_folds_round_halves_up_and_are_never_empty(rows, sizes):
    assert [len(fold) for fold in credible.cut_folds(np.arange(rows), 10)] == sizes


@pytest.mark.parametrize(("kernel_rows", "kept_entries"), [(0, 0), (1000, 0), (1000, 10**6)])
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_particles_svm_is_scikit_learns(kernel_rows, kept_entries, kind, monkeypatch):
    monkeypatch.setattr(pairwise, "KERNEL_ROWS", kernel_rows)
    monkeypatch.setattr(neighbors, "_KEPT_ENTRIES", kept_entries)
    features, candidates = counts(80, 10)
    expected = SVC(kernel="linear", C=2).fit(features, candidates[:, 0])
    problems = pairwise.virtual_pairs(candidates[:, :1], candidates[:, :1])

    weights, biases, accuracies = pairwise.fit_svms(kind(features), candidates, problems, 1, 2)

    np.testing.assert_allclose([*weights[:, 0], *biases], [*expected.coef_[0], *expected.intercept_], atol=0.01)
    assert accuracies[0] == expected.score(features, candidates[:, 0])

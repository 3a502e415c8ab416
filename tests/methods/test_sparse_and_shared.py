"""Shallow methods keep sparse features sparse, and share a factorisation between fits of the same rows."""

import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import linalg, sparse

import pmlbench
from pmlbench.blocks import reuse
from pmlbench.blocks.design import Design
from pmlbench.blocks.neighbors import squared_distances

LINEAR = ["ridge", "pml-ni", "pml-lrs"]
FACTORISING = [*LINEAR, "kernel-ridge"]


def problem(rows, width, seed=0):
    """Mostly zeros, with an empty row, an empty column, and a full column whose mean dwarfs its deviation."""
    draws = np.random.default_rng(seed)
    features = draws.uniform(1, 3, (rows, width)) * (draws.random((rows, width)) < 0.3)
    features[:, -1] = 1e6 + draws.normal(size=rows)
    features[0, :-1] = features[:, -2] = 0
    return features, pmlbench.add_noise(features[:, :3] > 0, "uniform:0.2", seed=seed)


def scores(name, features, candidates, **settings):
    return pmlbench.create(name, random_state=0, **settings).fit(features, candidates).decision_function(features)


@pytest.fixture(autouse=True)
def nothing_kept():
    reuse.forget()


@pytest.fixture
def decompositions(monkeypatch):
    """The sizes of the Gram matrices that are decomposed."""
    sizes, eigh = [], linalg.eigh

    def counted(matrix, **options):
        sizes.append(len(matrix))
        return eigh(matrix, **options)

    monkeypatch.setattr(linalg, "eigh", counted)
    return sizes


@pytest.mark.parametrize("name", FACTORISING)
@pytest.mark.parametrize("shape", [(60, 12), (30, 50)])
@pytest.mark.parametrize("standardize", [True, False])
def test_sparse_features_give_the_scores_of_dense_ones(name, shape, standardize):
    features, candidates = problem(*shape)

    method = pmlbench.create(name, standardize=standardize).fit(sparse.csr_array(features), candidates)

    expected = scores(name, features, candidates, standardize=standardize)
    assert expected.std(axis=0).min() > 0.01
    np.testing.assert_allclose(method.decision_function(sparse.csr_array(features)), expected, atol=1e-6)
    np.testing.assert_allclose(method.decision_function(features), expected, atol=1e-6)


@pytest.mark.parametrize("name", LINEAR)
@pytest.mark.parametrize("intercept", ["penalised", "none"])
@pytest.mark.parametrize("standardize", [True, False])
def test_so_they_do_with_every_intercept(name, intercept, standardize):
    features, candidates = problem(30, 50)
    features = features[:, :-1]
    settings = {"intercept": intercept, "standardize": standardize}
    settings |= {} if name == "ridge" else {"relative": False, "beta": 0.5, "gamma": 2}

    found = scores(name, sparse.csr_array(features), candidates, **settings)

    np.testing.assert_allclose(found, scores(name, features, candidates, **settings), atol=1e-6)


@pytest.mark.parametrize("settings", [{}, {"relative": False, "intercept": "penalised", "gamma": 0.1}])
def test_pml_ni_leaves_out_empty_columns_and_scores_the_same(settings):
    features, candidates = problem(30, 20)
    spread = np.zeros((30, 190))
    spread[:, ::10] = features[:, :-1]

    method = pmlbench.create("pml-ni", **settings).fit(sparse.csr_array(spread), candidates)

    expected = pmlbench.create("pml-ni", **settings).fit(spread, candidates)
    np.testing.assert_allclose(method.decision_function(spread + 1), expected.decision_function(spread + 1), atol=1e-6)


@pytest.mark.parametrize("name", [*FACTORISING, "extra-trees"])
def test_repeated_and_unsorted_entries_of_a_sparse_row_are_summed(name):
    features, candidates = problem(30, 50)
    rows = sparse.csr_array(features[:, :-1])
    halves = sparse.csr_array((rows.data.repeat(2) / 2, rows.indices.repeat(2), 2 * rows.indptr), shape=rows.shape)

    np.testing.assert_allclose(scores(name, halves, candidates), scores(name, rows, candidates), atol=1e-6)


@pytest.mark.parametrize("name", FACTORISING)
@pytest.mark.parametrize("width", [5, 50])
def test_sparse_features_that_are_all_zero_give_each_labels_share(name, width):
    candidates = problem(20, 5)[1]

    found = scores(name, sparse.csr_array((20, width)), candidates)

    assert np.ptp(found, axis=0).max() == 0
    assert name == "pml-lrs" or found[0] == pytest.approx(candidates.mean(axis=0))  # which cleans the candidates


@pytest.mark.parametrize("name", [*FACTORISING, "extra-trees", "prior", "pml-lenfn-published"])
def test_wide_sparse_features_are_never_made_dense(name, monkeypatch):
    features = sparse.random_array((500, 40_000), density=5e-4, format="csr", rng=0)  # 160 MB when dense
    candidates = np.random.default_rng(0).random((500, 2)) < 0.3
    monkeypatch.delattr(Design, "matrix")  # tracemalloc does not see tensors

    tracemalloc.start()
    scores(name, features, candidates, **({"trees": 1, "leaf_size": 1} if name == "extra-trees" else {}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 40e6


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_ridge_fits_6000_rows_of_47236_sparse_features_in_under_2_gb():
    program = """
import re, numpy, scipy.sparse, pmlbench
features = scipy.sparse.random_array((6000, 47236), density=75 / 47236, format="csr", rng=0)
labels = features @ numpy.random.default_rng(0).normal(size=(47236, 20)) > 4
method = pmlbench.create("ridge", device="cpu").fit(features, labels)
print(method.score(features, labels), re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout

    score, kibibytes = map(float, output.split())
    print(f"peak: {kibibytes * 1024 / 1e9:.2f} GB")
    assert score > 0.9
    assert kibibytes * 1024 < 2e9


@pytest.mark.parametrize("name", FACTORISING)
@pytest.mark.parametrize("shape", [(60, 12), (30, 50)])
@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_a_second_fit_of_equal_rows_decomposes_nothing_and_scores_the_same(name, shape, kind, decompositions):
    features, candidates = problem(*shape)

    first, second = (scores(name, kind(features), candidates) for _ in range(2))

    assert len(decompositions) == 1
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_the_linear_methods_share_one_decomposition(kind, decompositions):
    features, candidates = problem(30, 50)

    for name in [*LINEAR, "nlr", "schirn", "pml-lenfn"]:
        scores(name, kind(features), candidates)

    assert decompositions == [30]


@pytest.mark.parametrize("name", FACTORISING)
@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_no_fit_is_given_the_work_of_a_different_one(name, kind):
    features, candidates = problem(30, 50)
    changed = features.copy()
    changed[tuple(np.argwhere(features)[5])] += 1
    other = {"gamma": 0.3} if name == "kernel-ridge" else {"intercept": "none"}
    other |= {"relative": False, "gamma": 2} if name.startswith("pml") else {}
    fits = [
        (features, candidates, {}),
        (changed, candidates, {}),
        (features[::-1], candidates, {}),
        (features, candidates[::-1], {}),
        (features, candidates, {"standardize": False}),
        (features, candidates, other),
    ]

    in_turn = [scores(name, kind(rows), targets, **settings) for rows, targets, settings in fits]

    for found, (rows, targets, settings) in zip(in_turn, fits, strict=True):
        reuse.forget()
        np.testing.assert_array_equal(found, scores(name, kind(rows), targets, **settings))


def test_changing_a_result_in_place_does_not_change_what_is_kept():
    for _ in range(3):
        (result,) = reuse.reused("key", lambda: (torch.ones(2),))

        assert result.tolist() == [1, 1]
        result.zero_()


def test_changing_a_shared_factorisation_in_place_does_not_change_a_later_fit():
    features, candidates = problem(40, 8)
    expected = scores("ridge", features, candidates)
    reuse.forget()

    pmlbench.create("ridge").design(features).gram.eigenvalues.add_(100)

    np.testing.assert_array_equal(scores("ridge", features, candidates), expected)


def test_a_scripts_method_cannot_spoil_the_distances_of_a_later_run(table_file):
    @pmlbench.register("spoiler")
    class Spoiler(type(pmlbench.create("kernel-ridge"))):
        def fit(self, features, candidates):
            rows = super().fit(features, candidates)._scaled(self.rows_)
            squared_distances(rows, rows).fill(0)
            return self

    flags = {"dataset": [str(table_file)], "noise": ["uniform:0.3"], "seeds": 1, "debug": True}
    alone = pmlbench.run(method=["kernel-ridge"], store="alone", **flags)
    reuse.forget()
    pmlbench.run(method=["spoiler"], store="spoiler", **flags)
    after = pmlbench.run(method=["kernel-ridge"], store="after", **flags)

    assert after["disambiguation_ap"].item() == alone["disambiguation_ap"].item()


def test_the_least_recently_used_result_makes_room_and_a_larger_one_is_not_kept(monkeypatch):
    monkeypatch.setattr(reuse, "MOST_BYTES", 200)
    computed = []

    for key in "abacabXXa":
        size = 101 if key == "X" else 100
        reuse.reused(key, lambda key=key, size=size: computed.append(key) or (torch.zeros(size, dtype=torch.uint8),))

    assert "".join(computed) == "abcbXX"


def test_a_fit_is_charged_once_for_each_result_that_it_did_not_compute(monkeypatch):
    clock = SimpleNamespace(now=0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(reuse, "time", clock)

    def result(seconds, *parts):
        def compute():
            clock.now += seconds
            return (np.zeros(seconds + sum(0 * len(result(part)) for part in parts), np.uint8),)

        return reuse.reused(seconds, compute)

    with reuse.shared_work() as first:
        result(10, 1), result(1), result(10, 1)
    with reuse.shared_work() as second:
        result(100, 1), result(10, 1), result(10, 1)
    with reuse.shared_work() as third:
        result(100, 1)

    assert [(work.seconds, work.size) for work in (first, second, third)] == [(0, 0), (11, 11), (101, 101)]


def test_results_are_kept_until_the_scope_changes():
    computed = []

    for scope in "aabba":
        reuse.keep_for(scope)
        reuse.reused("key", lambda scope=scope: computed.append(scope) or (np.zeros(1),))

    assert "".join(computed) == "aba"

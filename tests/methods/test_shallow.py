import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

import pmlbench
from pmlbench.blocks.design import Design
from pmlbench.blocks.neighbors import nearest_by_cosine
from pmlbench.deep.inputs import as_inputs
from pmlbench.deep.method import prepare
from pmlbench.methods import plain
from pmlbench.runner.variants import Configuration


def assert_golden(actual, expected):
    np.testing.assert_allclose(actual, expected["value"], atol=expected.get("atol", 0), rtol=expected.get("rtol", 0))


def problem(seed, rows, width, classes=3):
    draws = np.random.default_rng(seed)
    features = draws.normal(size=(rows, width)) * draws.uniform(0.5, 3, width) + 1
    return features, pmlbench.add_noise(features[:, :classes] > 1.5, "uniform:0.3", seed=seed)


@pytest.mark.parametrize("name", ["pml-ni", "pml-lrs"])
@pytest.mark.parametrize("index", range(5))
def test_the_fast_solvers_reach_the_golden_objectives_and_scores(golden, name, index):
    inputs, case = golden(name)["inputs"], golden(name)["cases"][index]
    training = inputs["X_train"], inputs["candidates"]

    usual = pmlbench.create(name, **case["params"]).fit(*training)
    precise = pmlbench.create(name, **case["params"], tol=1e-11, max_iter=5000).fit(*training)

    assert_golden(usual.objective_, case["expected"]["objective"])
    assert_golden(precise.decision_function(inputs["X_test"]), case["expected"]["test_scores"])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_authors_iteration_of_pml_ni_gives_their_scores(golden):
    inputs = golden("pml-ni")["inputs"]
    cases = [case for case in golden("pml-ni")["cases"] if "authors_test_scores" in case["expected"]]
    assert cases
    for case in cases:
        method = pmlbench.create("pml-ni", **case["params"], solver="authors")

        method.fit(inputs["X_train"], inputs["candidates"])

        assert_golden(method.decision_function(inputs["X_test"]), case["expected"]["authors_test_scores"])


@pytest.mark.parametrize("name", ["pml-ni", "pml-lrs"])
@pytest.mark.parametrize(("seed", "rows", "width"), [(0, 24, 5), (1, 20, 6), (2, 10, 14)])
def test_the_fast_solvers_come_within_a_thousandth_of_cvxpy(name, seed, rows, width):
    features, candidates = problem(seed, rows, width)
    settings = {"gamma": 1.5, "beta": 0.3} if name == "pml-ni" else {"beta": 0.5, "gamma": 0.4}

    fast, exact = (pmlbench.create(name, solver=one, **settings).fit(features, candidates) for one in ("fast", "cvxpy"))

    assert fast.objective_ == pytest.approx(exact.objective_, rel=1e-3)
    np.testing.assert_allclose(fast.decision_function(features), exact.decision_function(features), atol=0.02)


@pytest.mark.parametrize("name", ["pml-ni", "pml-lrs"])
def test_cvxpy_refuses_a_large_problem_and_names_the_other_solver(name):
    with pytest.raises(pmlbench.InputError, match='use solver "fast"'):
        pmlbench.create(name, solver="cvxpy").fit(*problem(0, 200, 150))


@pytest.mark.parametrize("name", ["pml-ni", "pml-lrs", "plain"])
def test_a_solver_that_is_stopped_early_warns(name):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        pmlbench.create(name, max_iter=2).fit(*problem(0, 40, 5))


@pytest.mark.parametrize(("rows", "width"), [(60, 8), (20, 50)])
def test_ridge_equals_scikit_learns_leave_one_out_ridge(rows, width):
    features, candidates = problem(0, rows, width)
    scaled = StandardScaler().fit_transform(features)
    expected = RidgeCV(rows * np.logspace(-4, 4, 33)).fit(scaled, candidates)

    method = pmlbench.create("ridge").fit(features, candidates)

    assert method.strength_ == pytest.approx(expected.alpha_)
    np.testing.assert_allclose(method.decision_function(features), expected.predict(scaled), atol=1e-6)


@pytest.mark.parametrize("index", range(2))
def test_plains_graphs_and_propagation_are_golden(golden, index):
    inputs, case = golden("plain")["inputs"], golden("plain")["cases"][index]
    candidates, expected = torch.tensor(inputs["candidates"]).double(), case["expected"]
    predictions = torch.tensor(inputs["predictions"]) if index else candidates
    exact, steps = (
        pmlbench.create("plain", propagation=one, device="cpu", **case["params"]) for one in ("exact", "steps")
    )
    for method in (exact, steps):
        prepare(method, as_inputs(inputs["X_train"]), candidates.numpy(), torch.device("cpu"), 0)

    assert_golden(exact.instance_graph_.to_dense(), expected["instance_graph"])
    assert_golden(exact.label_graph_, expected["label_graph"])
    assert_golden(exact.propagate(predictions), expected["minimiser"])
    assert_golden(plain.rescaled(exact.propagate(predictions), candidates), expected["targets_exact"])
    assert_golden(plain.rescaled(steps.propagate(predictions), candidates), expected["targets_steps"])


@pytest.mark.parametrize("standardize", [True, False])
def test_plain_finds_the_same_graph_among_rows_that_stay_sparse(standardize, monkeypatch):
    features, candidates = problem(0, 40, 12)
    features[features < 1] = 0
    method = pmlbench.create("plain", standardize=standardize, epochs=1, random_state=0, device="cpu")
    expected = method.fit(features, candidates).instance_graph_.to_dense()
    monkeypatch.setattr("pmlbench.blocks.neighbors._BLOCK_ENTRIES", 100)
    monkeypatch.delattr(Design, "matrix")

    found = method.fit(sparse.csr_array(features), candidates).instance_graph_.to_dense()

    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("name", ["plain", "plain-published"])
def test_plain_trains_on_sparse_batches_as_on_dense_ones(name):
    features, candidates = problem(0, 60, 12)
    features[features < 1] = 0

    def scores(rows, **settings):
        method = pmlbench.create(name, epochs=3, feature_dropout=0, random_state=0, device="cpu", **settings)
        pmlbench.save(method.fit(rows, candidates), "model")
        return pmlbench.load("model").decision_function(rows)

    np.testing.assert_allclose(scores(sparse.csr_array(features)), scores(features, sparse_batches=False), atol=1e-3)


@pytest.mark.parametrize("alpha", [0, 0.1, 30])
def test_plains_polynomial_equals_the_authors_steps(alpha):
    method = pmlbench.create("plain", alpha=alpha, propagation="steps", epochs=1, device="cpu").fit(*problem(0, 40, 5))
    Z = Y = method.candidates_
    predictions = torch.rand(Y.shape, dtype=Y.dtype, generator=torch.Generator().manual_seed(0))

    for _ in range(200):
        smoothness = alpha * (Z - method.instance_graph_ @ Z) + 0.01 * (Z - Z @ method.label_graph_)
        Z = Z - 0.01 * ((Z - predictions) + (Z - Y) + smoothness)

    torch.testing.assert_close(method.propagate(predictions), Z)


def test_plain_starts_at_each_labels_share_and_ignores_the_scale_of_the_features(features, candidates):
    def fitted(factor, **settings):
        method = pmlbench.create("plain", standardize=False, epochs=2, random_state=0, **settings)
        return method.fit(factor * features, candidates, monitor=pmlbench.Monitor(factor * features, candidates))

    np.testing.assert_allclose(fitted(1, lr=1e-9).predict_proba(0 * features)[0], candidates.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(fitted(64).predict_proba(64 * features), fitted(1).predict_proba(features), atol=1e-4)


@pytest.mark.parametrize("name", ["pml-ni", "pml-lrs"])
def test_a_published_variant_gives_the_golden_scores_of_its_authors_settings(golden, name):
    inputs, case = golden(name)["inputs"], golden(name)["cases"][0]

    method = pmlbench.create(f"{name}-published", tol=1e-11).fit(inputs["X_train"], inputs["candidates"])

    assert case["params"].items() <= method.get_params().items()
    assert_golden(method.decision_function(inputs["X_test"]), case["expected"]["test_scores"])


@pytest.mark.parametrize("name", ["pml-ni", "pml-lrs", "plain"])
def test_a_search_tries_the_published_settings_first(name):
    method, published = (Configuration(one, type(pmlbench.create(one))) for one in (name, f"{name}-published"))

    tried = pmlbench.create(name, **method.given("tabular", trial=1)).resolve("tabular")

    expected = pmlbench.create(published.name, **published.given("tabular")).resolve("tabular")
    assert tried == expected | ({} if name == "plain" else {"intercept": "free"})


def test_neighbours_found_in_blocks_are_scikit_learns():
    features = np.random.default_rng(0).normal(size=(1500, 6))

    _, columns = nearest_by_cosine(torch.tensor(features), 4)

    expected = NearestNeighbors(n_neighbors=4, metric="cosine").fit(features).kneighbors(return_distance=False)
    np.testing.assert_array_equal(columns, expected)

"""Ridge regression on large sparse rows, against scikit-learn's exact solutions."""

import numpy as np
import pytest
from scipy.sparse import csr_array, random_array
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.preprocessing import normalize

import pmlbench
from pmlbench.blocks.krylov import SparseRidge
from pmlbench.runner.plan import plan
from pmlbench.runner.suite import load_suite


def texts(rows, terms, signal):
    """Rows whose terms have Zipf's frequencies, and five labels that they predict as strongly as `signal` says."""
    draws = np.random.default_rng(0)
    features = csr_array(
        normalize(random_array((rows, terms), density=0.05, rng=draws) / np.sqrt(1 + np.arange(terms)))
    )
    scores = features @ draws.normal(size=(terms, 5))
    logits = signal * (scores - scores.mean(axis=0)) / scores.std(axis=0)
    return features, (logits + draws.logistic(size=logits.shape) > 1).astype(int)


@pytest.mark.parametrize("shape", [(600, 900), (1200, 300)])
@pytest.mark.parametrize("signal", [0, 2, 30])
def test_its_strength_is_as_good_as_that_of_exact_leave_one_out(shape, signal):
    features, labels = texts(*shape, signal)
    problem = SparseRidge(features, labels)
    strengths = problem.mean_eigenvalue * np.logspace(-4, 4, 33)

    chosen = problem.best_strength(strengths)

    errors = RidgeCV(strengths, store_cv_results=True).fit(features.toarray(), labels).cv_results_.mean(axis=(0, 1))
    assert errors[strengths == chosen] < 1.01 * errors.min()


@pytest.mark.parametrize("strength", [0.05, 3])
def test_its_solution_is_the_exact_one_for_constant_labels_too(strength):
    features, labels = texts(300, 500, 3)
    labels[:, 0], labels[:, 1] = 0, 1

    coefficients, intercepts = SparseRidge(features, labels).solve(strength)

    expected = Ridge(strength).fit(features.toarray(), labels).predict(features.toarray())
    np.testing.assert_allclose(features @ coefficients.T + intercepts, expected, atol=1e-3)


@pytest.mark.parametrize("copies", [0, 40])
def test_ridge_iterates_on_large_sparse_rows_and_scores_as_the_exact_one(copies, monkeypatch):
    features, labels = texts(700, 600, 4)
    rows = np.r_[:500, :copies]
    keywords = {"groups": rows} if copies else {}
    exact = pmlbench.create("ridge", standardize=False).fit(features[rows], labels[rows], **keywords)
    monkeypatch.setattr("pmlbench.methods.ridge.LARGE", 100)
    monkeypatch.setattr("pmlbench.methods.ridge.LeastSquares", None)

    iterated = pmlbench.create("ridge", standardize=False).fit(features[rows], labels[rows], **keywords)

    held_out = features[500:], labels[500:]
    assert iterated.score(*held_out) == pytest.approx(exact.score(*held_out), abs=0.01)


@pytest.mark.parametrize("features", [csr_array((30, 40)), csr_array(np.ones((30, 40)))])
@pytest.mark.parametrize("labels", [np.zeros((30, 2), int), np.eye(30, 2, dtype=int)])
def test_rows_that_say_nothing_give_each_labels_share(features, labels):
    problem = SparseRidge(features, labels)

    coefficients, intercepts = problem.solve(problem.best_strength(problem.mean_eigenvalue * np.logspace(-4, 4, 33)))

    np.testing.assert_allclose(features @ coefficients.T + intercepts, labels.mean(axis=0) + 0 * labels, atol=1e-4)


@pytest.mark.parametrize(("large", "same_name"), [(8, True), (7, False)])
def test_only_a_run_that_may_iterate_has_another_name_than_the_exact_one(table_file, monkeypatch, large, same_name):
    monkeypatch.setattr("pmlbench.methods.ridge.LARGE", large)  # the table has 8 features
    flags = {"dataset": [str(table_file)], "method": ["ridge"], "noise": ["none"], "seeds": 1}

    (usual,), (exact,) = (plan(load_suite(None, **flags, set=given)) for given in ({}, {"solver": "exact"}))

    assert (usual.spec.id == exact.spec.id, "solver" in exact.spec.parameters) == (same_name, False)


@pytest.mark.parametrize("copies", [0, 30])
@pytest.mark.parametrize("signal", [1, 30])
def test_kernel_ridge_iterates_on_many_rows_and_scores_as_the_exact_one(copies, signal, monkeypatch):
    features, labels = texts(600, 60, signal)
    rows, held_out = np.r_[:400, :copies], (features[400:], labels[400:])
    keywords = {"groups": rows} if copies else {}
    exact = pmlbench.create("kernel-ridge").fit(features[rows], labels[rows], **keywords)
    monkeypatch.setattr("pmlbench.methods.kernel_ridge.LARGE", 100)
    monkeypatch.setattr("pmlbench.methods.kernel_ridge.KernelLeastSquares", None)

    chosen, told = (
        pmlbench.create("kernel-ridge", strength=strength).fit(features[rows], labels[rows], **keywords)
        for strength in ("auto", exact.strength_)
    )

    np.testing.assert_allclose(told.decision_function(features), exact.decision_function(features), atol=1e-3)
    assert chosen.score(*held_out) == pytest.approx(exact.score(*held_out), abs=0.015)


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_repeated_rows_without_groups_leave_kernel_ridge_the_exact_strength(jitter, monkeypatch):
    draws = np.random.default_rng(0)
    rows, features = np.r_[:300, :25], draws.normal(size=(300, 200))
    labels = (features[:, :4] + draws.normal(size=(300, 4)) > 0).astype(int)[rows]
    features = features[rows] + jitter * draws.normal(size=(325, 200))
    exact = pmlbench.create("kernel-ridge").fit(features, labels)
    monkeypatch.setattr("pmlbench.methods.kernel_ridge.LARGE", 100)

    assert pmlbench.create("kernel-ridge").fit(features, labels).strength_ == exact.strength_ > 0.05


def test_repeated_rows_without_groups_do_not_take_the_sparse_penalty_away():
    draws = np.random.default_rng(0)
    features, rows = csr_array(normalize(random_array((400, 4000), density=0.01, rng=draws))), np.r_[:400, :35]
    labels, strengths = draws.integers(2, size=(400, 4)), np.logspace(-5, 3, 33)

    chosen = SparseRidge(features[rows], labels[rows]).best_strength(strengths)

    assert chosen > 1  # the labels are noise


@pytest.mark.parametrize(("large", "copies"), [(1000, 1), (100, 50)])
def test_repeated_rows_do_not_take_the_penalty_away_from_pml_plr(large, copies, monkeypatch):
    draws = np.random.default_rng(0)
    features = draws.normal(size=(150, 5)) @ draws.normal(size=(5, 300)) + 3 * draws.normal(size=(150, 300))
    candidates = pmlbench.add_noise(features[:, :3] > 1, "uniform:0.3")
    monkeypatch.setattr("pmlbench.methods.pml_plr.method.LARGE", large)

    def penalty(copies, **settings):
        rows, method = np.r_[:150, :copies], pmlbench.create("pml-plr", max_iter=1, random_state=0, **settings)
        return method.fit(features[rows], candidates[rows]).lam_

    assert penalty(0) / 4 < penalty(copies) < 4 * penalty(0)
    assert penalty(copies, skip_repeats=False) < penalty(0) / 100


def test_pml_plr_estimates_the_strength_of_exact_cross_validation(monkeypatch):
    features, labels = texts(500, 60, 4)
    exact = pmlbench.create("pml-plr", max_iter=1, random_state=0).fit(features, labels)
    monkeypatch.setattr("pmlbench.methods.pml_plr.method.LARGE", 100)
    monkeypatch.setattr("pmlbench.methods.pml_plr.method.ridge_strength", None)

    estimated = pmlbench.create("pml-plr", max_iter=1, random_state=0).fit(features, labels)

    assert estimated.lam_ == pytest.approx(exact.lam_)

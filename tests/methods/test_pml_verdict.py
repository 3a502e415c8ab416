import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import pmlbench
from pmlbench.data.sources import sources
from pmlbench.methods.pml_verdict import descriptions
from pmlbench.methods.pml_verdict.calibrator import Calibrator, Prior, Spreads, stored_priors

FITTED, CHECKED = slice(800), slice(800, 900)


@pytest.fixture(scope="module")
def tagger():
    """Label 1 is also a candidate wherever label 0 is true. Candidates alone cannot show that those are false."""
    draws = np.random.default_rng(0)
    labels = (draws.random((2000, 5)) < 0.2).astype(int)
    candidates = labels.copy()
    candidates[:, 1] |= labels[:, 0]
    return 3 * labels + draws.normal(size=labels.shape), labels, candidates


def verdicts_on(features, labels, candidates):
    truth = np.where(candidates == 1, labels, np.nan)
    return pmlbench.Verdicts(features=features[CHECKED], candidates=candidates[CHECKED], truth=truth[CHECKED])


def fit(features, candidates, name="pml-verdict", **keywords):
    return pmlbench.create(name, random_state=0).fit(features[FITTED], candidates[FITTED], **keywords)


def test_the_update_is_scikit_learns_logistic_regression_on_the_written_out_terms():
    draws, spreads = np.random.default_rng(0), Spreads()
    candidates = (draws.random((60, 4)) < 0.5).astype(float)
    rows, labels = candidates.nonzero()
    described, own = draws.normal(size=(len(rows), 2)), np.eye(4)[labels]
    truth = np.where((candidates == 1) & (np.arange(60) < 30)[:, None], draws.random((60, 4)) < 0.4, np.nan)
    others = (candidates[rows] - own) / np.sqrt((candidates[rows] - own).sum(axis=1, keepdims=True).clip(1))
    X = np.c_[
        np.full(len(rows), spreads.bias),
        spreads.weight * (described - described.mean(axis=0)) / 2,
        spreads.label * own,
        spreads.pair * (own[:, :, None] * others[:, None]).reshape(-1, 16),
    ]
    model = LogisticRegression(fit_intercept=False, tol=1e-8).fit(X[rows < 30], truth[rows, labels][rows < 30])

    posteriors = Calibrator(candidates, described, Prior(0, np.zeros(2), np.full(2, 2))).posteriors(truth)

    np.testing.assert_allclose(posteriors[rows, labels], model.predict_proba(X)[:, 1], atol=2e-3)
    assert not posteriors[candidates == 0].any()


@pytest.mark.parametrize("truth", [None, np.full((1, 3), np.nan)])
def test_with_no_verdict_the_posterior_is_the_prior(truth):
    calibrator = Calibrator(np.array([[1.0, 0, 1]]), np.array([[1.0], [-2]]), Prior(0.5, np.array([2]), np.ones(1)))

    np.testing.assert_allclose(calibrator.posteriors(truth), [[expit(2.5), 0, expit(-3.5)]], rtol=1e-6)


def test_a_rival_is_the_best_other_entry():
    values = torch.tensor([[3.0, 1, 2], [2, 2, 0], [4, -5, -5]])

    assert descriptions._best_other(values).tolist() == [[2, 3, 3], [2, 2, 2], [-1, 4, 4]]


def test_verdicts_reveal_false_candidates_that_the_features_predict(tagger):
    features, labels, candidates = tagger

    checked = fit(features, candidates, verdicts=verdicts_on(*tagger))

    test = features[1000:], labels[1000:]
    assert checked.score(*test) > fit(features, candidates).score(*test) + 0.02
    assert checked.score(*test) > fit(features, candidates, "ridge").score(*test) + 0.03
    assert checked.noise_rates_ == pytest.approx([0, 0.2, 0, 0, 0], abs=0.07)


def test_verdicts_show_that_clean_labels_are_clean(tagger):
    features, labels, _ = tagger

    method = fit(features, labels, verdicts=verdicts_on(features, labels, labels))

    probabilities = method.predict_proba(features[1000:])
    assert pmlbench.evaluate(labels[1000:], probabilities, probabilities)["ece"] < 0.03


def test_checked_rows_teach_the_calibrator_and_are_not_fitted(tagger):
    features, _, candidates = tagger
    unchecked = pmlbench.Verdicts(
        features=features[CHECKED], candidates=candidates[CHECKED], truth=np.full((100, 5), np.nan)
    )

    first, second = fit(features, candidates), fit(features, candidates, verdicts=unchecked)

    np.testing.assert_allclose(first.decision_function(features), second.decision_function(features), atol=1e-3)


def test_a_cross_fit_learns_from_a_sample_of_its_own_rows(tagger):
    features, labels, candidates = (torch.tensor(matrix[FITTED]).float() for matrix in tagger)
    truth = np.where((candidates == 1) & (torch.arange(800) < 100)[:, None], labels, np.nan)

    judged = pmlbench.create("pml-verdict").cross_fit(features, candidates, torch.arange(800) % 5)

    before, after = (
        ((one > 0.5) != labels.numpy())[100:].sum() for one in (judged.posteriors.numpy(), judged.learn(truth))
    )
    assert after < 0.5 * before


def test_given_posteriors_take_the_calibrators_place(tagger):
    features, labels, candidates = tagger

    first, second = (fit(features, given, posteriors=labels[FITTED]) for given in (candidates, labels))

    np.testing.assert_array_equal(first.decision_function(features), second.decision_function(features))
    with pytest.raises(pmlbench.InputError, match=r"posteriors must have shape \(800, 5\)"):
        fit(features, candidates, posteriors=np.full((800, 5), np.nan))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_saved_model_does_not_grow_with_the_rows(tagger, form, tmp_path):
    features, _, candidates = tagger
    for rows in (100, 2000):
        pmlbench.save(
            pmlbench.create("pml-verdict").fit(form(features[:rows]), candidates[:rows]), tmp_path / str(rows)
        )

    assert (tmp_path / "2000").stat().st_size == pytest.approx((tmp_path / "100").stat().st_size, abs=64)


def test_no_set_that_shaped_the_prior_is_run_with_it():
    method = type(pmlbench.create("pml-verdict"))
    shaped = [sources.get(name) for name in method.card.developed_on if name in sources]
    related = {one.family or one.name for one in shaped}

    for source in map(sources.get, sources.names()):
        whole = sources.get(getattr(source, "whole", source.name))
        left_out = method.family_settings(source.family or source.name)["without_family"]
        assert bool(left_out) == ((whole.family or whole.name) in related), source.name
    assert stored_priors()["descriptions"] == list(descriptions.NAMES)


def test_an_unknown_family_is_refused():
    with pytest.raises(pmlbench.InputError, match=r"no prior leaves out \"brighter\".*BRIGHTER"):
        pmlbench.create("pml-verdict", without_family="brighter").resolve("tabular")

import tracemalloc

import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer
from torch.nn.functional import binary_cross_entropy_with_logits

import pmlbench
from pmlbench.blocks import neighbors
from pmlbench.blocks.forward_correction import Evidence
from pmlbench.blocks.link import Link
from pmlbench.methods.pml_em2.dilution import exponent, thinned
from pmlbench.methods.pml_em2.regression import Kernel, KernelRidges

FITTED = 1000


def fit(features, candidates, name="pml-em2", **settings):
    settings |= {"landmarks": 150} if name == "pml-em2" else {}
    return pmlbench.create(name, random_state=0, **settings).fit(features[:FITTED], candidates[:FITTED])


@pytest.fixture(scope="module")
def independent():
    """Rare labels with known probabilities. A row may have any number of them."""
    draws = np.random.default_rng(0)
    features = draws.normal(size=(3000, 10))
    return features, (draws.random((3000, 6)) < expit(1.5 * features @ draws.normal(size=(10, 6)) - 5)).astype(int)


@pytest.fixture(scope="module")
def raters():
    """A row has one true label. Unsure raters add each label that is confused with it: the next two."""
    draws = np.random.default_rng(0)
    labels, is_hard = np.eye(6, dtype=int)[draws.integers(6, size=3000)], draws.random((3000, 1)) < 0.5
    confused = np.roll(labels, 1, axis=1) | np.roll(labels, 2, axis=1)
    return 2.5 * labels + draws.normal(size=labels.shape), labels, labels | confused * is_hard


def reference_scores(X, T, rows, strength):
    """An unpenalised intercept is a centred kernel."""
    centre = KernelCenterer().fit(K := rbf_kernel(X, gamma=0.3))
    model = KernelRidge(alpha=strength, kernel="precomputed").fit(centre.transform(K), T - T.mean(axis=0))
    return model.predict(centre.transform(rbf_kernel(rows, X, gamma=0.3))) + T.mean(axis=0)


@pytest.mark.parametrize("copied", [False, True])
def test_the_regression_is_scikit_learns_with_and_without_each_row(copied):
    draws = np.random.default_rng(0)
    X, T, new = draws.normal(size=(15, 4)), draws.random((15, 2)), draws.normal(size=(3, 4))
    kernel = Kernel(X.copy() if copied else X, np.zeros(4), np.ones(4), 0.3)

    scores, regression = KernelRidges(kernel, X).fit(torch.tensor(T).float(), 0.5)

    left_out = [reference_scores(np.delete(X, i, 0), np.delete(T, i, 0), X[[i]], 0.5)[0] for i in range(15)]
    np.testing.assert_allclose(scores.numpy() + T.mean(axis=0), left_out, atol=1e-3)
    predicted = regression.scores(kernel, new).numpy() + T.mean(axis=0)
    np.testing.assert_allclose(predicted, reference_scores(X, T, new, 0.5), atol=1e-3)


def test_the_kernel_of_many_rows_needs_no_scaled_copy_of_them(monkeypatch):
    monkeypatch.setattr(neighbors, "_KEPT_ENTRIES", 1000)
    draws = np.random.default_rng(0)
    X, shift, scale = draws.standard_normal((4000, 200), np.float32), draws.normal(size=200), draws.uniform(1, 2, 200)

    tracemalloc.start()
    K = Kernel(X[:10], shift, scale, 0.01).matrix(X, np.float32)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < X.nbytes / 2
    np.testing.assert_allclose(K, rbf_kernel(X / scale, X[:10] / scale, gamma=0.01), atol=1e-6)


@pytest.mark.parametrize("alpha", [0, 0.4, 1])
def test_the_exponent_of_an_exact_power_is_found(alpha):
    candidates = torch.ones(4, 4).tril()

    values = torch.tensor([1.0, 2, 3, 4]) / candidates.sum(dim=1, keepdim=True) ** alpha

    assert exponent(values, candidates, interpolate=False) == pytest.approx(alpha)


@pytest.mark.parametrize("alpha", [0.01, 0.425, 0.43, 0.98])
def test_an_exponent_between_two_steps_is_found(alpha):
    candidates = torch.ones(4, 4).tril()

    values = torch.tensor([1.0, 2, 3, 4]) / candidates.sum(dim=1, keepdim=True) ** alpha

    assert exponent(values, candidates, interpolate=True) == pytest.approx(alpha, abs=0.002)


def test_sets_of_one_size_show_no_dilution():
    values, candidates = torch.tensor([[1.0, 2, 0], [0, 3, 5]]), torch.tensor([[1.0, 1, 0], [0, 1, 1]])

    assert exponent(values, candidates, interpolate=True) == 0


def test_a_converged_link_is_at_the_optimum_that_autograd_finds():
    draws = np.random.default_rng(0)
    scores = torch.tensor(draws.normal(size=(600, 4)) @ draws.normal(size=(4, 30))).float()
    targets = (scores - torch.linspace(3, 9, 30)).softmax(dim=1)
    quick, converged, reference = (
        Link(30, competition=True, coupling=0.75, converge=one) for one in (False, True, False)
    )
    reference.double().scale = scores.std(correction=0).double()
    optimizer = torch.optim.LBFGS(reference.parameters(), max_iter=500, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        value = binary_cross_entropy_with_logits(
            reference(scores.double(), centre=True), targets.double(), reduction="sum"
        )
        (value := value + sum(one.square().sum() for one in reference.parameters()) / 2).backward()
        return value

    optimizer.step(loss)
    for link in (quick, converged):
        link.fit_targets(scores, targets)

    gaps = [float((link(scores) - reference(scores.double()).detach()).std()) for link in (converged, quick)]
    assert gaps[0] < 0.005 < gaps[1]


def test_a_rows_mass_is_thinned():
    candidates = torch.tensor([[1.0, 1, 1, 1, 0], [1, 0, 0, 0, 0], [0, 0, 0, 0, 0]])
    logits = Evidence(candidates).posterior_logits(torch.zeros(3, 5), torch.full((5,), 1e-6))

    posteriors = thinned(logits, torch.full((3, 5), 0.5), alpha=0.5)

    # Four sure candidates become √4 true labels, and a lone one stays.
    expected = [[0.5, 0.5, 0.5, 0.5, 0], [1, 0, 0, 0, 0], [0, 0, 0, 0, 0]]
    np.testing.assert_allclose(posteriors, expected, atol=1e-3)


def test_it_beats_one_rate_for_each_label_where_unsure_raters_add_labels(raters):
    features, labels, candidates = raters

    ours, *others = (
        fit(features, candidates),
        fit(features, candidates, dilution=0),
        fit(features, candidates, "pml-em"),
    )

    test = features[FITTED:], labels[FITTED:]
    assert ours.dilution_ > 0.3
    assert ours.score(*test) > max(other.score(*test) for other in others) + 0.02


def test_it_finds_no_dilution_where_larger_sets_hold_more_true_labels(independent):
    assert fit(*independent).dilution_ < 0.1


def test_it_finds_the_rate_of_uniform_noise_and_the_chance_of_being_true(independent):
    features, labels = independent

    ours = fit(features, pmlbench.add_noise(labels, "uniform:0.4"))

    probabilities = ours.predict_proba(features[FITTED:])
    assert ours.noise_rates_.mean() == pytest.approx(0.4, abs=0.04)
    assert pmlbench.evaluate(labels[FITTED:], probabilities, probabilities)["ece"] < 0.05


def test_the_kernel_learns_what_no_line_can():
    features = np.random.default_rng(0).normal(size=(1500, 2))
    radii = np.hypot(*features.T)
    labels = np.stack([radii < 0.7, radii > 1.8], axis=1).astype(int)
    candidates = pmlbench.add_noise(labels, "uniform:0.3")

    ours, linear = (fit(features, candidates, name) for name in ("pml-em2", "ridge"))

    assert ours.score(features[FITTED:], labels[FITTED:]) > 0.9 > 0.5 > linear.score(features[FITTED:], labels[FITTED:])


def test_a_fold_is_judged_without_its_own_candidates(raters):
    features, _, candidates = (torch.tensor(matrix[:120]).float() for matrix in raters)
    folds, judge = torch.arange(120) % 2, pmlbench.create("pml-em2", rounds=1)
    changed = candidates.where(folds[:, None] == 1, 1 - candidates)

    first, second = (judge.cross_fit(features, given, folds).logits for given in (candidates, changed))

    assert torch.equal(first[folds == 0], second[folds == 0])
    assert not torch.equal(first[folds == 1], second[folds == 1])


def test_its_audit_finds_predictable_false_candidates_better_than_pml_em(raters):
    features, labels, candidates = (matrix[:500] for matrix in raters)

    audits = (pmlbench.audit(features, candidates, folds=2, method=name) for name in ("pml-em2", "pml-em"))

    ours, first = ((audit.cleaned(0.5) != labels).sum() for audit in audits)
    assert ours < 0.8 * first


def test_settings_given_as_text_mean_what_they_say(raters):
    features, _, candidates = (matrix[:60] for matrix in raters)
    typed, text = {"standardize": False, "rounds": 1}, {"standardize": "false", "rounds": "1"}

    first, second = (pmlbench.create("pml-em2").set_params(**one).fit(features, candidates) for one in (typed, text))

    np.testing.assert_array_equal(first.decision_function(features), second.decision_function(features))

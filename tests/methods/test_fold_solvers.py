"""Each way to solve the folds' regressions, and the link's written-out gradient."""

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.linear_model import Ridge

import pmlbench
from pmlbench.blocks import cross_fitting, link
from pmlbench.blocks.cross_fitting import FoldRidges, UnitRows
from pmlbench.blocks.forward_correction import Evidence, Rates
from pmlbench.blocks.likelihoods import CorrectedLikelihood, TargetLikelihood, by_label

FOLDS = torch.arange(200) % 5


def problem(width):
    """Sparse rows with one full column whose mean is far from 0, and labels that they predict."""
    draws = np.random.default_rng(0)
    rows = draws.random((200, width)) * (draws.random((200, width)) < 0.1)
    signal = rows[:, :20] @ draws.normal(size=(20, 3))
    rows[:, 0] = 1000 + draws.random(200)
    return rows.astype(np.float32), torch.tensor(signal + 0.2 * draws.normal(size=(200, 3)) > 0.2).float()


def unit(rows):
    return UnitRows(rows.shape[1]).fit(rows)(rows)


@pytest.fixture(params=["exact", "iterative"])
def way(request, monkeypatch):
    monkeypatch.setattr(cross_fitting, "_COST_OF_ENTRY", 0 if request.param == "iterative" else np.inf)
    monkeypatch.setattr(cross_fitting, "_MOST_EXACT_COST", 0)
    return request.param


@pytest.mark.usefixtures("way")
@pytest.mark.parametrize("width", [30, 400])
def test_sparse_rows_get_scikit_learns_strength_scores_and_weights(width):
    rows, Y = problem(width)
    X = unit(torch.tensor(rows)).double().numpy()
    X -= X.mean(axis=0)

    def plain(strength):
        scores, weights, error = np.empty(Y.shape), 0, 0
        for held in (np.arange(200) % 5 == fold for fold in range(5)):
            T = Y.numpy() - Y.numpy()[~held].mean(axis=0)
            model = Ridge(strength, fit_intercept=False).fit(X[~held], T[~held])
            scores[held], weights = model.predict(X[held]), weights + model.coef_.T / 5
            error += np.square(T - scores)[held].sum()
        return error, scores, weights

    ridges = FoldRidges(unit(sparse.csr_array(rows)), FOLDS)
    strength = ridges.best_strength(Y)
    ridges.use(strength)
    scores, weights = ridges.held_out(Y)

    assert strength == min(2.0 ** np.arange(-4, 9), key=lambda one: plain(one)[0])
    np.testing.assert_allclose(scores, plain(strength)[1], atol=0.02)
    np.testing.assert_allclose(weights, plain(strength)[2], atol=0.02)


def test_leave_one_out_scores_of_sparse_rows_are_near_those_of_dense_ones(way):
    rows, Y = problem(400)
    found, exact = (FoldRidges(unit(one), FOLDS) for one in (sparse.csr_array(rows), torch.tensor(rows)))
    found.use(1), exact.use(1)

    errors = found.fit(Y)[0] - exact.fit(Y)[0]

    # A row's own target, if it were left in, would move its score by 0.2.
    assert errors.square().mean().sqrt() < {"exact": 1e-3, "iterative": 0.03}[way]


@pytest.mark.usefixtures("way")
def test_a_folds_scores_owe_nothing_to_its_targets():
    rows, Y = problem(400)
    ridges = FoldRidges(unit(sparse.csr_array(rows)), FOLDS)
    ridges.use(1)

    first, second = (ridges.held_out(one)[0] for one in (Y, Y.where(FOLDS[:, None] > 0, 1 - Y)))

    assert (first - second)[FOLDS == 0].abs().max() < 0.005 < 0.1 < (first - second)[FOLDS > 0].abs().max()


@pytest.mark.parametrize("name", ["pml-em", "pml-em2", "pml-verdict"])
def test_a_method_ranks_sparse_rows_as_well_as_dense_ones_and_is_saved(name, monkeypatch):
    monkeypatch.setattr("pmlbench.methods.pml_em2.method._LARGE", 50)
    rows, Y = problem(60)
    dense, kept = (
        pmlbench.create(name, random_state=0, standardize=False).fit(one[:150], Y[:150].numpy())
        for one in (rows, sparse.csr_array(rows))
    )
    pmlbench.save(kept, "model")

    test = rows[150:], Y[150:].numpy()
    assert pmlbench.load("model").score(*test) == pytest.approx(dense.score(*test), abs=0.04)
    assert "landmarks" not in getattr(kept, "kernel_", {})


@pytest.mark.parametrize("paired", [1024, 3])
@pytest.mark.parametrize("corrected", [False, True])
def test_the_links_gradient_is_autograds(paired, corrected, monkeypatch):
    monkeypatch.setattr(link, "_MOST_PAIRED_LABELS", paired)
    draws = torch.Generator().manual_seed(0)
    scores, targets = torch.randn(30, 5, generator=draws), torch.rand(30, 5, generator=draws)
    evidence = Evidence(targets.round())
    model, rates = link.Link(5, competition=True, coupling=0.75), Rates(scores, evidence.candidates, per_label=True)
    parameters = [*model._fitted(), *(rates.parameters() if corrected else ())]
    for item in parameters:
        item.data = 0.5 * torch.randn(item.shape, generator=draws)
    logits = model(scores, centre=True)
    entropy = torch.nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
    plain = evidence.log_likelihood(logits, rates()).sum() if corrected else -entropy
    expected = [*torch.autograd.grad(plain, parameters)]
    expected[5] = expected[5][1] if model.is_low_rank else expected[5]

    likelihood = CorrectedLikelihood(evidence, rates) if corrected else TargetLikelihood(targets)
    value, gradients = model.requires_grad_(False)._log_likelihood(by_label(scores), likelihood)

    assert value == pytest.approx(plain.item(), rel=1e-5)
    np.testing.assert_allclose(np.hstack(gradients), torch.hstack([one.ravel() for one in expected]), atol=1e-4)

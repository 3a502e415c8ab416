import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn.linear_model import Ridge

import pmlbench
from pmlbench.blocks.cross_fitting import FoldRidges
from pmlbench.blocks.forward_correction import Evidence
from pmlbench.deep.backbones import Backbone, RandomPatches
from pmlbench.deep.inputs import ImageRows


@pytest.fixture(scope="module")
def problem():
    """Rare labels with known probabilities: 3,000 rows to fit and 2,000 to test."""
    draws = np.random.default_rng(0)
    features = draws.normal(size=(5000, 20))
    return features, (draws.random((5000, 6)) < expit(features @ draws.normal(size=(20, 6)) - 6)).astype(int)


def test_the_likelihood_and_the_posterior_are_forward_corrections():
    logits, rates = torch.tensor([[0.25, 0.25]]).logit(), torch.tensor([0.4, 0.4])
    evidence = Evidence(torch.tensor([[1.0, 0.0]]))

    np.testing.assert_allclose(evidence.log_likelihood(logits, rates).exp(), [[0.55, 0.45]], rtol=1e-6)
    np.testing.assert_allclose(evidence.posteriors(logits, rates), [[0.25 / 0.55, 0]], rtol=1e-6)


@pytest.mark.parametrize("width", [4, 30])
def test_each_folds_scores_are_scikit_learns_without_that_fold_and_that_row(width):
    draws = np.random.default_rng(0)
    X, Y, folds = draws.normal(size=(12, width)), draws.random((12, 2)), np.arange(12) % 3
    ridges = FoldRidges(torch.tensor(X).float(), torch.tensor(folds))
    ridges.use(2.0)

    scores, weights = ridges.fit(torch.tensor(Y).float())

    def ridge(fold, without=-1):
        rows = (folds != fold) & (np.arange(12) != without)
        return Ridge(2.0, fit_intercept=False).fit((X - X.mean(0))[rows], (Y - Y[folds != fold].mean(0))[rows])

    expected = [[ridge(fold, row).predict([X[row] - X.mean(0)])[0] for row in range(12)] for fold in range(3)]
    np.testing.assert_allclose(scores, expected, atol=1e-4)
    np.testing.assert_allclose(weights, np.mean([ridge(fold).coef_.T for fold in range(3)], axis=0), atol=1e-4)


@pytest.mark.parametrize("rate", [0.2, 0.5, 0.8])
def test_it_finds_the_noise_rate_and_the_chance_of_being_true(problem, rate):
    features, labels = problem
    candidates = pmlbench.add_noise(labels[:3000], f"uniform:{rate}")

    ours, ridge = (
        pmlbench.create(name, random_state=0).fit(features[:3000], candidates) for name in ("pml-em", "ridge")
    )

    probabilities = ours.predict_proba(features[3000:])
    assert ours.noise_rates_ == pytest.approx([rate] * 6, abs=0.03)
    assert pmlbench.evaluate(labels[3000:], probabilities, probabilities)["ece"] < 0.03
    assert ours.score(features[3000:], labels[3000:]) > ridge.score(features[3000:], labels[3000:])


def test_each_label_gets_its_own_rate_where_they_differ(problem):
    features, labels = problem
    rates = np.array([0.05, 0.1, 0.3, 0.3, 0.5, 0.7])
    candidates = labels | (np.random.default_rng(1).random(labels.shape) < rates)

    own, shared = (pmlbench.create("pml-em", rate_per_label=on).fit(features, candidates) for on in (True, False))

    assert own.noise_rates_ == pytest.approx(rates, abs=0.04)
    assert np.ptp(shared.noise_rates_) < 0.1


def test_noise_alone_is_not_memorised():
    draws = np.random.default_rng(0)
    features, candidates = draws.normal(size=(300, 600)), (draws.random((300, 5)) < 0.4).astype(np.float32)

    solution = pmlbench.create("pml-em").cross_fit(
        *map(torch.tensor, (np.float32(features), candidates, np.arange(300) % 5))
    )

    assert abs(np.corrcoef(solution.logits.ravel(), candidates.ravel())[0, 1]) < 0.15


def test_with_no_epoch_to_select_it_fits_every_row(features, candidates):
    assert pmlbench.create("pml-em").fit(features, candidates).rows_ == 120
    assert pmlbench.create("pml-em", refine=True, epochs=1).fit(features, candidates).rows_ == 96


def test_a_weight_average_starts_from_the_closed_form(features, candidates):
    plain, averaged = (pmlbench.create("pml-em", random_state=0, ema=ema).fit(features, candidates) for ema in (0, 0.9))

    assert np.array_equal(plain.decision_function(features), averaged.decision_function(features))


def test_a_decoder_learns_from_the_posteriors(features, candidates, labels):
    method = pmlbench.create("pml-em", head="decoder", epochs=20, random_state=0).fit(features, candidates)

    assert method.selected_["phase"] == "refinement"
    assert method.score(features, labels) > labels.mean() + 0.3
    with pytest.raises(pmlbench.InputError, match="refine=true"):
        pmlbench.create("pml-em", head="decoder", refine=False).fit(features, candidates)


def test_fine_tuning_moves_the_backbone_but_not_its_batch_statistics(candidates):
    network = RandomPatches()
    network.filters = torch.nn.Sequential(network.filters, torch.nn.BatchNorm2d(256))
    pixels = np.random.default_rng(0).integers(256, size=(120, 16, 16, 3), dtype=np.uint8)
    monitor, scores = pmlbench.Monitor(None, None), iter(range(9))
    monitor.score = lambda predict: float(next(scores))

    method = pmlbench.create("pml-em", epochs=1, random_state=0)
    method.fit(ImageRows(pixels, Backbone("toy", 16, (0,) * 3, (1,) * 3, network)), candidates, monitor=monitor)

    trained = method.model_.encoder.network.filters
    assert not torch.equal(trained[0].weight, network.filters[0].weight)
    assert not trained[1].running_mean.any()


@pytest.mark.usefixtures("in_process")
def test_a_run_keeps_the_estimated_rate(table_file):
    frame = pmlbench.run(dataset=table_file, method=["pml-em", "ridge"], noise="uniform:0.4", seeds=1)

    ours, ridge = frame["estimated_noise_rate"]
    assert ours == pytest.approx(0.4, abs=0.15)
    assert np.isnan(ridge)

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit

import pmlbench
from pmlbench.protocol.newton import Prior, likeliest
from pmlbench.protocol.posthoc import _of_candidates, calibrate, fit_calibration
from pmlbench.store.folder import Store


@pytest.mark.parametrize("noise", ["uniform:0.2", "uniform:0.7", "per-label:0.35"])
@pytest.mark.parametrize(("factor", "shift"), [(1, 0), (1e-3, 5)])
def test_it_recovers_known_probabilities_and_the_rate_from_scores_on_any_scale(noise, factor, shift):
    draws = np.random.default_rng(0)
    scores = draws.normal(size=(4000, 5))
    truth = expit(2.5 * scores + np.linspace(-4, -1, 5))
    labels = draws.random(truth.shape) < truth
    candidates = pmlbench.add_noise(labels, noise)

    calibration = fit_calibration(scores * factor + shift, candidates)

    assert calibration.noise_rate == pytest.approx(candidates[~labels].mean(), abs=0.02)
    assert np.abs(calibration(scores * factor + shift) - truth).mean() < 0.02


def plain_likelihood(values, scores, candidates):
    """`values` are log a, then each label's bias, then each label's log-odds of noise."""
    biases, rates = values[1:].reshape(2, -1)
    offered = expit(rates) + expit(-rates) * expit(np.exp(values[0]) * scores + biases)
    return np.log(np.where(candidates, offered, 1 - offered)).sum()


def test_the_likelihood_and_its_derivatives_are_those_of_the_plain_formula(features, candidates):
    scores, point = features[:, :4].astype(float), np.random.default_rng(0).normal(size=9)
    likelihood = _of_candidates(scores, candidates == 1)

    def at(values):
        return likelihood(np.column_stack([np.full(4, values[0]), *values[1:].reshape(2, -1)]))

    found, slopes = at(point), approx_fprime(point, plain_likelihood, 1e-7, scores, candidates)
    curvatures = approx_fprime(point, lambda values: at(values).gradient[2], 1e-7)[:, [0, 3, 7]]

    assert found.value == pytest.approx(plain_likelihood(point, scores, candidates))
    np.testing.assert_allclose([found.gradient[:, 0].sum(), *found.gradient[:, 1:].T.flat], slopes, atol=1e-3)
    np.testing.assert_allclose(found.hessian[2], curvatures, atol=1e-3)


def test_newtons_method_finds_what_scipy_does(features, candidates):
    scores = features[:, :4].astype(float)

    def values(z):
        return np.array([0.4 + 0.5 * z[0], *(-3 + 2 * z[1] + 1.5 * z[2:6]), *(-1 + z[6] + 0.3 * z[7:])])

    best = values(minimize(lambda z: z @ z / 2 - plain_likelihood(values(z), scores, candidates), np.zeros(11)).x)
    priors = [Prior(0.4, 0.5), Prior(-3, 2, 1.5), Prior(-1, 1, 0.3)]

    found = likeliest(_of_candidates(scores, candidates == 1), priors, 4)

    np.testing.assert_allclose([found[0, 0], *found[:, 1:].T.flat], best, atol=1e-3)


@pytest.mark.parametrize("scores", [np.zeros((9, 2)), np.full((9, 2), 0.1, np.float32), np.eye(9, 2) * 1e30])
@pytest.mark.parametrize("candidates", [np.zeros((9, 2), int), np.ones((9, 2), int), np.eye(9, 2, dtype=int)])
def test_degenerate_rows_give_probabilities(scores, candidates):
    probabilities = fit_calibration(scores, candidates)(scores)

    assert ((probabilities >= 0) & (probabilities <= 1)).all()


@pytest.fixture
def large_table():
    draws = np.random.default_rng(0)
    features = draws.normal(size=(4000, 8))
    labels = (features @ draws.normal(size=(8, 4)) + draws.logistic(size=(4000, 4)) > 3).astype(int)
    np.savez("large.npz", X=features, Y=labels)
    return features, labels


@pytest.mark.usefixtures("in_process", "large_table")
def test_our_runs_and_external_ones_with_validation_scores_are_calibrated(cli):
    flags = ["--dataset", "large.npz", "--noise", "uniform:0.5", "--seeds", 1]
    cli("run", *flags, "--method", "ridge")
    cli("export", *flags, "--format", "npz")
    path = next(Path("export").glob("*.npz"))
    arrays = np.load(path)
    weights = np.linalg.lstsq(arrays["train_features"], arrays["train_candidates"])[0]
    scores = {"scores": arrays["test_features"] @ weights, "validation_scores": arrays["validation_features"] @ weights}
    np.savez(path.with_stem(f"{path.stem}-scores"), **scores)
    cli("score", "export", "--name", "theirs", "--trials", 1)

    frame = pmlbench.load_results("runs")

    assert frame.ece[0] > 0.3
    assert list(frame.calibrated_ece < 0.04) == [True, True]
    assert frame.hamming_loss_calibrated[0] < frame.hamming_loss[0] / 2
    assert cli("verify").status == 0


def test_a_fitted_model_can_keep_the_map(cli, large_table):
    features, labels = large_table
    np.savez("noisy.npz", X=features, Y=pmlbench.add_noise(labels, "uniform:0.5"))

    assert cli("fit", "noisy.npz", "--method", "ridge", "--calibrated").status == 0

    model = pmlbench.load("model.safetensors")
    assert model.predict_proba(features).mean() == pytest.approx(labels.mean(), abs=0.03)
    np.testing.assert_array_equal(model.predict(features), model.predict_proba(features) >= 0.5)


def weak_table(seed, rows, labels, bias):
    """Features that say little about labels whose log-odds are near `bias`."""
    draws = np.random.default_rng(seed)
    features = draws.normal(size=(rows, 6))
    logits = 0.15 * features @ draws.normal(size=(6, labels)) + bias + 0.3 * draws.normal(size=labels)
    np.savez("weak.npz", X=features, Y=(logits + draws.logistic(size=logits.shape) > 0).astype(int))


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(("rows", "labels", "bias"), [(300, 4, -0.3), (1500, 12, -0.8), (600, 6, 0.7)])
def test_where_the_noise_rate_cannot_be_told_no_method_gets_worse(rows, labels, bias):
    weak_table(1, rows, labels, bias)

    frame = pmlbench.run(dataset="weak.npz", method="ridge,prior", noise="none,uniform:0.2", seeds=3)

    means = frame.groupby(["method", "noise"]).mean(numeric_only=True)
    assert (means.calibrated_ece < means.ece + 0.01).all()
    assert (means.hamming_loss_calibrated < means.hamming_loss + 0.02).all()


def test_a_method_that_knows_the_truth_keeps_it_when_the_features_predict_the_noise():
    draws = np.random.default_rng(0)
    scores = draws.normal(size=(2000, 8))
    truth, false = expit(2.5 * scores - 2.5), expit(scores - 0.5)
    offered = truth + (1 - truth) * false
    candidates = (draws.random(truth.shape) < offered).astype(int)

    assert calibrate(scores, truth, candidates) is None
    assert calibrate(scores, offered, candidates)(scores).mean() < offered.mean() - 0.05


def test_a_method_that_knows_the_truth_keeps_it_when_the_features_miss_many_true_labels():
    draws = np.random.default_rng(0)
    scores = draws.normal(size=(2000, 8))
    truth = 0.12 + 0.88 * expit(2.5 * scores - 2.5)  # that floor looks like more noise
    candidates = pmlbench.add_noise(draws.random(truth.shape) < truth, "uniform:0.4")

    assert fit_calibration(scores, candidates)(scores).mean() < truth.mean() - 0.07
    assert calibrate(scores, truth, candidates) is None


def test_on_clean_labels_the_map_mends_probabilities_of_the_wrong_shape_alone():
    draws = np.random.default_rng(0)
    scores = draws.normal(size=(2000, 4))
    labels = (draws.random(scores.shape) < expit(2 * scores)).astype(int)

    assert calibrate(scores, expit(2 * scores), labels) is None
    assert np.abs(calibrate(scores, expit(scores / 2), labels)(scores) - expit(2 * scores)).mean() < 0.03


@pytest.mark.usefixtures("in_process", "large_table")
def test_an_oracle_keeps_its_probabilities_and_its_thresholded_metrics(cli):
    run = pmlbench.run(dataset="large.npz", method="ridge-clean", noise="instance:0.4", seeds=1).iloc[0]

    assert (run.calibrated_ece, run.hamming_loss_calibrated) == (run.ece, run.hamming_loss)
    assert cli("verify").status == 0


@pytest.mark.usefixtures("in_process")
def test_a_run_of_format_2_gets_todays_calibration_without_training(cli):
    weak_table(1, 300, 4, -0.3)
    flags = {"dataset": "weak.npz", "method": "ridge", "noise": "none", "seeds": 1}
    today, store = pmlbench.run(**flags), Store("runs")
    record = store.record(today.run[0])
    scores = replace(store.scores(record), calibration=np.array([1, 0.4, *[-4] * 4]))
    changes = {"format": 2, "measured": scores.measure(), "scores_digest": scores.digest}
    store.finish(record.model_copy(update=changes), scores, {})
    assert pmlbench.load_results("runs").calibrated_ece[0] > today.calibrated_ece[0] + 0.2

    again = pmlbench.run(**flags)

    assert (again.calibrated_ece[0], again.seconds[0]) == (today.calibrated_ece[0], today.seconds[0])
    assert store.history(record.spec.id) == {}
    assert cli("verify").status == 0


@pytest.mark.slow
def test_on_frozen_voc_the_baselines_are_calibrated_at_every_uniform_rate(voc):
    frame = pmlbench.run(**voc, method="ridge,bce,asl", seeds=1)

    assert len(frame) == 12
    assert frame.calibrated_ece.max() < 0.04

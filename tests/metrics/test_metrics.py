import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

import pmlbench
from pmlbench.metrics.disambiguation import disambiguation_metrics
from pmlbench.metrics.thresholded import estimate_threshold


def tied_problem(seed, levels):
    draws = np.random.default_rng(seed)
    labels = draws.random((30, 5)) < 0.4
    labels[0], labels[:, 0] = True, True
    return labels.astype(int), draws.integers(levels, size=labels.shape) / levels


@given(st.integers(0, 1000), st.sampled_from([1, 2, 5, 1000]))
def test_metrics_equal_scikit_learns_with_and_without_ties(seed, levels):
    labels, scores = tied_problem(seed, levels)
    predicted = scores >= 0.5
    expected = {
        "map": reference.average_precision_score(labels, scores),
        "ranking_loss": reference.label_ranking_loss(labels, scores),
        "coverage": (reference.coverage_error(labels, scores) - 1) / 5,
        "instance_ap": reference.label_ranking_average_precision_score(labels, scores),
        "hamming_loss": reference.hamming_loss(labels, predicted),
        "brier": reference.brier_score_loss(labels.ravel(), scores.ravel()),
        "micro_f1": reference.f1_score(labels, predicted, average="micro"),
        "macro_f1": reference.f1_score(labels, predicted, average="macro"),
        "cp": reference.precision_score(labels, predicted, average="macro", zero_division=0),
        "or": reference.recall_score(labels, predicted, average="micro"),
    }

    metrics = pmlbench.evaluate(labels, scores, scores)

    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


def test_a_class_with_no_positive_is_left_out_and_counted():
    metrics = pmlbench.evaluate([[1, 0], [0, 0]], [[0.9, 0.2], [0.1, 0.3]], [[0.9, 0.2], [0.1, 0.3]])

    assert (metrics["map"], metrics["classes_left_out"]) == (1, 1)
    assert np.isfinite(list(metrics.values())).all()


@pytest.mark.parametrize("position", range(4))
def test_one_positive_among_four_equal_scores_gives_a_quarter(position):
    assert pmlbench.evaluate(np.eye(4)[:, [position]], np.ones((4, 1)))["map"] == 0.25


def test_probabilities_of_zero_and_one_fall_in_the_outer_bins():
    assert pmlbench.evaluate([[0, 1, 0]], [[0, 0.96, 1]], [[0, 0.96, 1]])["ece"] == pytest.approx(0.32)


def test_a_probability_above_one_is_refused_with_its_place():
    with pytest.raises(pmlbench.InputError, match="row 0, column 1"):
        pmlbench.evaluate([[0, 1]], [[0, 1]], [[0, 1.2]])


def test_coverage_counts_steps_from_zero_and_one_error_looks_at_the_top_label():
    metrics = pmlbench.evaluate([[1, 0, 0]], [[0.5, 0.9, 0.1]])

    assert (metrics["coverage"], metrics["one_error"]) == pytest.approx((1 / 3, 1))


def test_an_ignored_pair_counts_nowhere():
    scores = [[0.9], [0.8], [0.1]]

    metrics = pmlbench.evaluate([[0], [1], [0]], scores, scores, ignored=[[1], [0], [0]])

    assert (metrics["map"], metrics["ece"]) == pytest.approx((1, 0.15))


def test_disambiguation_looks_at_candidates_alone():
    labels, candidates = np.array([[1, 0, 0, 0]]), np.array([[1, 1, 1, 0]])
    confidences = np.array([[0.5, 0.7, 0.1, 0.0]])

    metrics = disambiguation_metrics(labels, candidates, confidences, confidences)

    assert metrics == pytest.approx({"disambiguation_ece": (0.5 + 0.7 + 0.1) / 3, "disambiguation_ap": (1 + 2 / 3) / 2})


def test_the_estimated_threshold_keeps_about_as_many_pairs_as_are_true():
    draws = np.random.default_rng(0)
    scores = draws.random((4000, 5))
    candidates = pmlbench.add_noise(scores > 0.9, "uniform:0.6")

    assert estimate_threshold(candidates, scores) == pytest.approx(0.9, abs=0.03)

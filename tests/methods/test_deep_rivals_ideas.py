"""The ideas of uPML, ProPML, PML-MD and CoNeS, seen through `fit`. Each test fails when its idea is removed."""

import numpy as np
import pytest
import torch
from scipy import sparse

import pmlbench
from pmlbench.deep.backbones import load_backbone
from pmlbench.deep.hooks import State
from pmlbench.deep.inputs import ImageRows

NAMES = ["upml", "propml", "pml-md", "cones"]
RATES = [0.2, 0.4, 0.6]


class LastEpoch(pmlbench.Monitor):
    """Its score always rises, so the last epoch is kept."""

    def __init__(self):
        self.epochs = 0

    def score(self, predict):
        self.epochs += 1
        return self.epochs


def one_of_three(rows):
    """Return tokens [n, 1, 3] that name each row's one true label, and the labels."""
    labels = np.eye(3, dtype=np.int32)[np.arange(rows) % 3]
    return labels[:, None].astype(np.float32), labels


def flipped(labels):
    return labels | (np.random.default_rng(0).random(labels.shape) < RATES)


def fit(name, tokens, candidates, labels=None, **settings):
    usual = {"epochs": 20, "patience": 20, "lr": 0.1, "batch_size": 200, "weight_decay": 0, "augment": False}
    method = pmlbench.create(name, random_state=0, precision="float32", **usual | settings)
    return method.fit(tokens, candidates, monitor=LastEpoch(), labels=labels)


@pytest.mark.parametrize("rho", [None, RATES])
def test_upml_learns_the_true_labels_and_not_the_candidates(rho):
    tokens, labels = one_of_three(1200)

    method = fit("upml", tokens, flipped(labels), rho=rho, loss="logistic", clamp=False, epochs=6, batch_size=30)

    np.testing.assert_allclose(method.state_.rates, RATES, atol=0.1)
    assert (method.predict_proba(tokens)[labels == 0] < 0.25).all()  # cross-entropy would give the rates
    assert method.is_oracle == (rho is not None)


def test_upmls_ranking_loss_learns_a_threshold_for_each_row():
    tokens, labels = one_of_three(600)

    method = fit("upml", tokens, flipped(labels), rho=RATES, loss="ranking", clamp=False)

    np.testing.assert_array_equal(method.predict(tokens), labels)


def test_upml_refuses_rates_for_another_number_of_labels(features, candidates):
    with pytest.raises(pmlbench.InputError, match="3 rates for 4 labels; give one rate"):
        pmlbench.create("upml", rho=RATES).fit(features, candidates)


def test_propml_lets_one_candidate_explain_a_row():
    tokens, labels = one_of_three(1200)

    probabilities = fit("propml", tokens, flipped(labels), lam=1).predict_proba(tokens)

    assert probabilities[labels == 1].min() > 0.9
    assert probabilities[labels == 0].max() < 0.3  # cross-entropy would give the rates, up to 0.6


def test_propml_takes_lambda_from_the_number_of_labels(features, candidates):
    by_balance, by_lambda = (
        fit("propml", features, candidates, epochs=2, **one) for one in ({"balance": 2}, {"lam": 0.5})
    )

    np.testing.assert_array_equal(by_balance.decision_function(features), by_lambda.decision_function(features))
    with pytest.raises(pmlbench.InputError, match="lam and balance are both none"):
        pmlbench.create("propml", balance=None).fit(features, candidates)


def test_pml_md_tells_apart_candidates_that_always_come_together():
    tokens, labels = one_of_three(300)
    candidates = labels | np.roll(labels, 1, axis=1)

    for truth in (labels, candidates - labels):  # the same candidates, so only the clean rows can decide
        scores = fit("pml-md", tokens, candidates, truth, clean_rows=12).decision_function(tokens)

        np.testing.assert_array_equal(scores.argmax(axis=1), truth.argmax(axis=1))


def test_pml_md_reads_only_the_labels_of_its_clean_rows(features, candidates, labels):
    method = fit("pml-md", features, candidates, labels, clean_rows=10, epochs=3)
    is_clean = (method.state_.slots < 10).numpy()[:, None]

    # Clean rows leave the noisy set, so their candidates are not read either.
    others = np.where(is_clean, 0, candidates), np.where(is_clean, labels, 1 - labels)
    twin = fit("pml-md", features, *others, clean_rows=10, epochs=3)

    assert is_clean.sum() == 10
    np.testing.assert_allclose(twin.decision_function(features), method.decision_function(features), atol=1e-5)


def test_pml_md_ignores_a_tables_common_shift_and_scale(features, candidates, labels):
    first, second = (
        fit("pml-md", table, candidates, labels, epochs=2, standardize=False).decision_function(table)
        for table in (features, features / 8 + 1)
    )

    np.testing.assert_allclose(first, second, atol=1e-3)


def test_cones_lowers_the_candidates_that_it_doubts():
    tokens, labels = one_of_three(1200)
    candidates = labels | (np.random.default_rng(0).random(labels.shape) < 0.6)

    method = fit("cones", tokens, candidates, beta=2, mu=0.5, epochs=12)

    false = (candidates - labels == 1) & (candidates.sum(axis=1, keepdims=True) == 3)
    assert method.state_.confidences.numpy()[false].mean() < 0.3
    assert method.predict_proba(tokens)[labels == 0].mean() < 0.45  # cross-entropy would give 0.6


def test_cones_moves_its_correlation_toward_that_of_the_prototypes():
    tokens, labels = one_of_three(300)
    tokens[:, 0, 0] += labels[:, 1]  # labels 0 and 1 share a feature, though they are never candidates together

    correlation = fit("cones", tokens, labels, batch_size=30, epochs=6, gamma=0.5).state_.correlation

    assert correlation[1, 0] > 0.6 > 0.4 > correlation[2, 0]


@pytest.mark.parametrize("renormalize", [False, True])
def test_the_correlation_of_cones_stays_bounded_unless_it_follows_the_release(renormalize):
    tokens, labels = one_of_three(60)

    method = fit("cones", tokens, flipped(labels), epochs=15, clusters=1, renormalize=renormalize)

    assert (method.state_.correlation.abs() < 10).all() != renormalize


@pytest.mark.parametrize(("mirror", "first", "last"), [(False, [1, 0], [0, 2]), (True, [0, 2], [1, 0])])
def test_cones_keeps_the_latest_prototypes_of_active_classes_alone(mirror, first, last):
    method = pmlbench.create("cones", mirror=mirror, memory=2)
    method.state_ = state = State()
    state.prototypes, state.counts = torch.full((4, 2, 2), 9.0), torch.tensor([0, 2, 0, 3])
    weights = torch.tensor([[-1.0, -1], [1, 0], [-1, 0], [0, 1]])  # classes 0 and 2 are inactive

    method.remember(torch.tensor([[[2.0, 0], [0, 4]]]), weights)

    assert state.prototypes.tolist() == [[[9, 9]] * 2, [first, [9, 9]], [[9, 9]] * 2, [[9, 9], last]]
    assert state.counts.tolist() == [0, 3, 0, 4]


@pytest.mark.parametrize("name", NAMES)
def test_sparse_features_give_the_same_scores(name, features, candidates, labels, monkeypatch):
    monkeypatch.setattr("pmlbench.arrays._MOST_DENSE_ENTRIES", 0)  # or a table this small is made dense at once
    table = np.maximum(features, 0)

    first, second = (
        fit(name, one, candidates, labels, epochs=2, standardize=False).decision_function(one)
        for one in (table, sparse.csr_array(table))
    )

    np.testing.assert_allclose(first, second, atol=1e-5)


@pytest.mark.parametrize("name", [*NAMES, *(f"{name}-published" for name in NAMES)])
def test_it_fine_tunes_with_the_runners_settings(name, candidates, labels):
    pixels = np.random.default_rng(0).integers(256, size=(30, 16, 16, 3), dtype=np.uint8)
    images = ImageRows(pixels, load_backbone("random-patches", None, "backbone"))
    settings = pmlbench.create(name).track_settings("finetune") | {"epochs": 2, "precision": "float32"}

    method = pmlbench.create(name, random_state=0, **settings).fit(images, candidates[:30], labels=labels[:30])

    assert [entry["phase"] for entry in method.history_][-2:] == ["training"] * 2
    assert np.isfinite(method.decision_function(images)).all()


def test_only_a_pairwise_loss_declines_thousands_of_labels():
    pairwise = pmlbench.create("pml-md"), pmlbench.create("upml", loss="ranking")

    assert all("4,000 labels" in method.declines(1000, 10, 4000) for method in pairwise)
    assert not any(method.declines(1000, 10, 1000) for method in pairwise)
    assert pmlbench.create("upml").declines(1000, 10, 4000) is None
    with pytest.raises(pmlbench.InputError, match="upml declines this problem"):
        pmlbench.create("upml", loss="ranking").fit(np.eye(5), np.ones((5, 4000), int))

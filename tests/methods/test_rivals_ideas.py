"""Each test plants the structure that a shallow rival assumes, and fails if the method stops using it."""

import numpy as np
import pytest

import pmlbench


def clusters(count, size=40, spread=0.3):
    """Return tight clusters, each at a corner and with a label of its own."""
    labels = np.eye(count, dtype=int)[np.arange(count * size) % count]
    return 2 * labels + spread * np.random.default_rng(0).normal(size=labels.shape), labels


def test_ml_knn_learns_what_a_count_means_and_does_not_just_follow_the_neighbours():
    couples = (10 * np.arange(50)[:, None] + [0, 1]).reshape(-1, 1)
    is_left = couples % 10 == 0  # so a row's nearest other row always has the opposite label

    method = pmlbench.create("ml-knn", neighbors=1, smooth=1).fit(couples, is_left)

    np.testing.assert_allclose(method.predict_proba([[19.8], [21.2]]), [[1 / 52], [51 / 52]])


@pytest.mark.parametrize("name", ["particle-vls", "particle-map"])
def test_particle_trains_on_the_candidates_that_neighbours_share(name):
    features, labels = clusters(4)
    candidates = pmlbench.add_noise(labels, "uniform:0.3")

    method = pmlbench.create(name, random_state=0, threshold=0.9).fit(features, candidates)

    assert method.credible_[labels == 1].mean() > 0.95
    assert method.credible_[candidates > labels].mean() < 0.05
    assert (method.decision_function(features).argmax(axis=1) == labels.argmax(axis=1)).all()


def test_particles_propagation_needs_a_row_to_leave_itself_out():
    features, labels = clusters(6)
    candidates = pmlbench.add_noise(labels, "uniform:0.5")

    kept = {
        choice: pmlbench.create("particle-map", random_state=0, threshold=0.5, self_neighbor=choice)
        .fit(features, candidates)
        .credible_[candidates > labels]
        .mean()
        for choice in (True, False)
    }

    assert kept[False] < kept[True] / 2


def test_particle_vls_predicts_as_many_labels_as_outvote_the_virtual_label():
    features, labels = clusters(8, size=20, spread=0.1)

    predictions = pmlbench.create("particle-vls", random_state=0, multiplier=30).fit(features, labels).predict(features)

    assert (predictions == labels).all()  # a cut at half of the votes would admit about four labels a row


@pytest.mark.parametrize("name", ["nlr", "schirn"])
def test_false_candidates_are_removed_and_no_longer_fitted(name):
    features, labels = clusters(4, size=100, spread=0.1)
    candidates = pmlbench.add_noise(labels, "uniform:0.15")

    method = pmlbench.create(name).fit(features, candidates)

    assert method.noise_[candidates > labels].mean() > 0.9
    assert not method.noise_[labels == 1].any()
    keeping_all = pmlbench.create(name, **{"lam" if name == "nlr" else "alpha": 100}).fit(features, candidates)
    lowered = keeping_all.decision_function(features) - method.decision_function(features)
    assert lowered[labels == 0].mean() > 0.03


def test_nlr_warns_when_it_removes_every_candidate():
    with pytest.warns(UserWarning, match="removed every candidate; raise lam"):
        pmlbench.create("nlr", lam=0, beta=1).fit(np.ones((30, 1)), np.eye(3)[np.arange(30) % 3])


def test_schirn_raises_the_smallest_singular_value_of_its_predictions():
    features = np.random.default_rng(0).normal(size=(200, 6))
    candidates = features[:, :1] + 0.1 * features[:, 1:5] > 0  # four labels that are almost one

    smallest = [
        np.linalg.svdvals(pmlbench.create("schirn", beta=beta).fit(features, candidates).decision_function(features))[
            -1
        ]
        for beta in (0, 2)
    ]

    assert smallest[1] > smallest[0] + 0.5


def test_pml_lenfn_fits_a_lower_target_for_a_candidate_that_near_rows_lack():
    features, labels = clusters(3, spread=0.1)
    features *= 100  # the similarity is not free of scale, and on a small one a row is near itself alone
    candidates = pmlbench.add_noise(labels, "uniform:0.3")

    method = pmlbench.create("pml-lenfn", random_state=0, self_weight=0, far_weight=0, band=0.3, standardize=False)
    scores = method.fit(features, candidates).decision_function(features)

    assert scores[labels == 0].mean() < 0.2 * scores[labels == 1].mean()  # the candidates themselves would give 0.3


def test_pml_lenfns_network_guides_the_linear_model(features, labels):
    method = pmlbench.create(
        "pml-lenfn", random_state=0, hidden=1, lam4=10, lam1=1e-3, lam2=0, self_weight=1, far_weight=0
    )

    guided = np.linalg.svdvals(method.fit(features, labels).coef_)

    # One hidden unit can follow one direction. In the others the network gives 0, and W goes half of the way there.
    plain = np.linalg.svdvals(pmlbench.create("ridge", strength=1e-3).fit(features, labels).coef_)
    assert guided[-1] == pytest.approx(plain[-1] / 2, rel=0.2)


def test_pml_lenfn_gives_related_labels_similar_weights(features, candidates):
    weights = [
        pmlbench.create("pml-lenfn", random_state=0, lam2=lam2).fit(features, candidates).coef_ for lam2 in (0, 1e4)
    ]

    assert weights[1].std(axis=0).mean() < 0.1 * weights[0].std(axis=0).mean()


def test_pml_plr_lowers_the_pseudo_labels_of_false_candidates_and_fits_them():
    features, labels = clusters(4, spread=0.1)
    candidates = pmlbench.add_noise(labels, "uniform:0.2")

    method = pmlbench.create("pml-plr", random_state=0).fit(features, candidates)

    assert method.pseudo_labels_[candidates > labels].mean() < 0.7 * method.pseudo_labels_[labels == 1].mean()
    assert method.decision_function(features)[labels == 0].mean() < 0.75 * candidates[labels == 0].mean()


def test_pml_plr_learns_a_label_that_no_linear_model_can():
    features = np.random.default_rng(0).normal(size=(400, 2))
    inside = np.linalg.norm(features, axis=1, keepdims=True) < 1

    method = pmlbench.create("pml-plr", random_state=0).fit(features[:200], inside[:200])

    assert method.score(features[200:], inside[200:]) > 0.95


def test_pml_plrs_pseudo_labels_do_not_diverge_under_heavy_noise():
    draws = np.random.default_rng(2)
    causes = draws.normal(size=(1000, 20))
    features = causes @ draws.normal(size=(20, 100)) * draws.lognormal(0, 0.5, (1000, 1))
    labels = (causes > 1.3).astype(int)
    candidates = pmlbench.add_noise(labels[:500], "uniform:0.8")

    clipped, free = (
        pmlbench.create("pml-plr", random_state=0, beta=0.1, **settings).fit(features[:500], candidates)
        for settings in ({}, {"ceiling": None})
    )

    assert clipped.pseudo_labels_.max() <= 2 < 20 < np.abs(free.pseudo_labels_).max()
    assert clipped.score(features[500:], labels[500:]) > free.score(features[500:], labels[500:])

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pmlbench
from pmlbench.digests import digest_binary
from pmlbench.draws import uniforms
from pmlbench.protocol.noise import Noise, protocols, register_noise

# The first digits of each protocol's draw. If one changes, every published board has changed with it.
PINNED = {
    "uniform:0.4": "22058f3c2f3f",
    "extra:2": "726c6611953f",
    "candidates:4": "08b078525484",
    "svm:50": "6ae9f56a9dba",
    "per-label:0.35": "fe156a3b6194",
    "percent:50": "cfb9b86cd1c7",
    "cooccurrence:0.4": "38e33e145d02",
    "instance:0.4": "7bb6b6ef402e",
    "none": "6cd44758b1a0",
}


def problem(rows=2000, classes=8, density=0.25, seed=0):
    features = uniforms((rows, classes), seed, "test")
    return (features < density).astype(int), features + 0.3 * uniforms((rows, classes), seed, "blur")


def false_rate(labels, candidates):
    return candidates[labels == 0].mean()


def test_every_protocol_that_draws_is_pinned():
    assert {spec.partition(":")[0] for spec in PINNED} == set(protocols.names()) - {"given"}


@pytest.mark.parametrize("spec", PINNED)
def test_the_draw_is_pinned(spec):
    labels, features = problem(200)

    assert digest_binary(pmlbench.add_noise(labels, spec, seed=3, features=features))[:12] == PINNED[spec]


@pytest.mark.parametrize("spec", PINNED)
@given(st.integers(1, 30), st.integers(1, 6), st.sampled_from([0, 0.3, 0.9, 1]), st.integers(0, 99))
def test_candidates_contain_the_truth_and_follow_from_the_seed(spec, rows, classes, density, seed):
    labels, features = problem(rows, classes, density, seed)

    first, again = (pmlbench.add_noise(labels, spec, seed=seed, features=features) for _ in range(2))

    assert ((first == 1) | ((first == 0) & (labels == 0))).all()
    np.testing.assert_array_equal(first, again)


@pytest.mark.parametrize("name", ["uniform", "cooccurrence", "instance"])
@given(st.floats(0, 0.99), st.integers(0, 99))
def test_the_realised_rate_is_as_asked(name, rate, seed):
    labels, features = problem()

    candidates = pmlbench.add_noise(labels, f"{name}:{rate}", seed=seed, features=features)

    assert false_rate(labels, candidates) == pytest.approx(rate, abs=0.02)


@given(st.integers(0, 10), st.integers(0, 99))
def test_extra_adds_k_labels_or_fills_the_row(count, seed):
    labels, _ = problem(50, density=0.6)

    candidates = pmlbench.add_noise(labels, f"extra:{count}", seed=seed)

    np.testing.assert_array_equal(candidates.sum(axis=1), np.minimum(labels.sum(axis=1) + count, 8))


@given(st.integers(1, 150), st.integers(0, 99))
def test_percent_adds_that_share_of_the_true_labels(percent, seed):
    labels, _ = problem(classes=30, density=0.1)

    candidates = pmlbench.add_noise(labels, f"percent:{percent}", seed=seed)

    assert (candidates - labels).sum() / labels.sum() == pytest.approx(percent / 100, abs=0.02)


def test_cooccurrence_favours_the_labels_that_go_with_the_true_ones():
    labels = np.array([[1, 1, 0]] * 800 + [[1, 0, 0]] * 200 + [[0, 0, 1]] * 200)

    friend, stranger = pmlbench.add_noise(labels, "cooccurrence:0.1")[800:1000, 1:].mean(axis=0)

    assert friend > 5 * stranger


def test_instance_noise_favours_the_rows_that_look_positive():
    labels, features = problem()

    false = (pmlbench.add_noise(labels, "instance:0.3", features=features) == 1) & (labels == 0)

    assert features[false].mean() < features[(labels == 0) & ~false].mean() - 0.1


@pytest.mark.parametrize(
    ("spec", "cure"),
    [
        ("uniform:1", r"\[0, 1\)"),
        ("uniform:-0.1", r"\[0, 1\)"),
        ("uniform:nan", r"\[0, 1\)"),
        ("uniform", "uniform:0.4"),
        ("unifrom:0.2", 'use "uniform"'),
        ("extra:1.5", "whole number"),
        ("percent:0.5", "percent:50"),
        ("instance:0.2", "features="),
    ],
)
def test_a_bad_protocol_is_refused_with_its_cure(spec, cure):
    with pytest.raises(pmlbench.InputError, match=cure):
        pmlbench.add_noise([[0, 1]], spec)


def test_a_protocol_registers_as_a_method_does():
    @register_noise("next")
    class Next(Noise):
        def false_labels(self, labels, features, seed):
            return np.roll(labels, 1, axis=1)

    assert pmlbench.add_noise([[1, 0, 0]], "NEXT:0.5").tolist() == [[1, 1, 0]]


def test_candidates_fills_each_row_up_to_its_count():
    labels = np.tril(np.ones((6, 6), int), -1)  # 0 to 5 true labels

    assert pmlbench.add_noise(labels, "candidates:3").sum(axis=1).tolist() == [3, 3, 3, 3, 4, 5]


def test_svm_noise_adds_as_many_labels_as_percent_but_the_likeliest():
    labels, features = problem(400)

    likeliest, random = (
        pmlbench.add_noise(labels, spec, features=features) - labels for spec in ("svm:100", "percent:100")
    )

    assert (likeliest.sum(axis=1) == random.sum(axis=1)).all()
    assert features[likeliest == 1].mean() < features[random == 1].mean() - 0.1  # a low feature makes its label true


def test_svm_noise_does_not_depend_on_the_order_of_sums():
    # Reversing the rows changes the rounding, as another processor does.
    features = uniforms((300, 150), 0, "test") < 0.3
    labels = (uniforms((300, 40), 0, "labels") < 0.15).astype(int)
    specs = [f"svm:{percent}" for percent in (100, 200, 300, 400)]

    forwards = [pmlbench.add_noise(labels, spec, features=features) for spec in specs]
    backwards = [pmlbench.add_noise(labels[::-1], spec, features=features[::-1])[::-1] for spec in specs]

    assert np.array_equal(forwards, backwards)


def test_per_label_noise_spreads_the_labels_rates_over_its_range():
    rates = pmlbench.add_noise(np.zeros((4000, 60), int), "per-label:0.35").mean(axis=0)

    assert (rates.min(), rates.max()) == pytest.approx((0.2, 0.5), abs=0.03)

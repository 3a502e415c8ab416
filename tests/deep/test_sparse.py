"""Sparse features give what dense ones do, without ever being dense as a whole."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse

import pmlbench
from pmlbench.blocks.sparse_layer import SparseBatch, SparseLinear
from pmlbench.deep import sparse_layer
from pmlbench.deep.inputs import SparseRows
from pmlbench.deep.sparse_layer import as_tensor, dense_on


@pytest.fixture
def wide():
    draws = np.random.default_rng(0)
    topics = draws.random((150, 3)) < 0.3
    features = draws.random((150, 300)) < 0.02 + 0.3 * np.pad(topics.repeat(20, axis=1), ((0, 0), (0, 240)))
    return features.astype(np.float32), pmlbench.add_noise(topics, "uniform:0.3")


@pytest.mark.parametrize(("name", "tolerance"), [("bce", 1e-5), ("pml-em", 0.02)])
def test_a_method_gives_the_same_probabilities(wide, monkeypatch, name, tolerance):
    features, candidates = wide
    monkeypatch.setattr("pmlbench.arrays._MOST_DENSE_ENTRIES", 0)

    dense, kept = (
        pmlbench.create(name, epochs=2, standardize=False, random_state=0)
        .fit(rows[:120], candidates[:120])
        .predict_proba(rows[120:])
        for rows in (features, sparse.csr_array(features))
    )

    assert np.abs(kept - dense).mean() < tolerance


@pytest.fixture
def very_wide():
    """Rows for which the first layer is sparse. The first is empty."""
    draws = np.random.default_rng(0)
    features = (draws.random((80, 4096)) < 0.01) * draws.random((80, 4096), np.float32)
    features[0] = 0
    return features, (draws.random((80, 3)) < 0.4).astype(int)


def test_the_sparse_layer_has_the_values_and_derivatives_of_a_linear_layer(very_wide):
    rows, dense = torch.from_numpy(very_wide[0]), torch.nn.Linear(4096, 8)
    layer = SparseLinear(dense)

    def derivatives(module, weight, rows):
        (first,) = torch.autograd.grad(module(rows).square().sum(), weight)
        (penalised,) = torch.autograd.grad(module(rows).square().sum(), weight, create_graph=True)
        return torch.stack([first, *torch.autograd.grad(penalised.square().sum(), weight)])

    packed = SparseBatch(sparse.csr_array(very_wide[0]))
    torch.testing.assert_close(layer(packed), dense(rows))
    expected = derivatives(dense, dense.weight, rows)
    torch.testing.assert_close(derivatives(layer, layer.by_feature, packed).mT, expected, atol=1e-3, rtol=1e-4)


def test_the_sparse_layer_passes_a_gradient_to_its_input(very_wide):
    rows, dense = torch.from_numpy(very_wide[0]).requires_grad_(), torch.nn.Linear(4096, 8)

    SparseLinear(dense)(rows).sum().backward()

    torch.testing.assert_close(rows.grad[1], dense.weight.sum(dim=0))


@pytest.mark.filterwarnings("ignore:.*has silenced")
@pytest.mark.parametrize(
    ("name", "settings"),
    [("bce", {}), ("pml-cd", {}), ("upml", {}), ("bce", {"precision": "bfloat16"}), ("bce", {"standardize": True})],
)
def test_a_sparse_first_layer_learns_what_a_dense_one_does(very_wide, name, settings):
    features, candidates = very_wide
    forms = features, sparse.csr_array(features)
    settings = {"epochs": 2, "standardize": False, "feature_dropout": 0.0, "device": "cpu"} | settings

    dense, kept = (pmlbench.create(name, random_state=0, **settings).fit(rows, candidates) for rows in forms)

    assert (dense.sparse_layer_, kept.sparse_layer_) == (False, True)
    np.testing.assert_allclose(kept.predict_proba(forms[1]), dense.predict_proba(features), atol=3e-3)


@pytest.mark.parametrize(
    ("columns", "share", "standardize"), [(4095, 0.01, False), (4096, 0.022, False), (4096, 0.01, True)]
)
def test_without_sparse_batches_only_very_sparse_rows_get_the_sparse_layer(very_wide, columns, share, standardize):
    rows = sparse.csr_array(np.random.default_rng(0).random((80, columns)) < share)

    method = pmlbench.create("bce", epochs=1, standardize=standardize, sparse_batches=False, table_units=8)

    assert not method.fit(rows, very_wide[1]).sparse_layer_


def test_the_strong_view_of_sparse_rows_takes_a_share_of_each_neighbour(very_wide):
    rows, neighbours = very_wide[0], np.roll(very_wide[0], 1, axis=0)
    inputs = SparseRows(sparse.csr_array(rows))

    strong = as_tensor(inputs.view("strong", np.random.default_rng(0), torch.device("cpu"), 0.3)).numpy()

    assert ((strong == rows) | (strong == neighbours)).all()
    for filled in (rows != 0, neighbours != 0):  # values are both lost and gained
        assert (strong != rows)[filled].mean() == pytest.approx(0.3, abs=0.03)


def test_a_run_on_a_file_of_wide_sparse_rows_skips_the_zeros(very_wide, monkeypatch):
    np.savez("wide.npz", X=very_wide[0], Y=very_wide[1])
    monkeypatch.delattr(sparse_layer, "dense_on")  # by which any batch would become dense

    runs = pmlbench.run(dataset="wide.npz", method="bce", noise="uniform:0.2", seeds=1, set={"epochs": 1}, debug=True)

    assert len(runs) == 1


def test_entries_that_repeat_or_are_out_of_order_are_summed_and_the_callers_matrix_is_kept():
    rows = sparse.csr_array(([1.0, 2.0, 4.0, 8.0], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3), dtype=np.float32)

    swapped = SparseRows(rows).view("strong", np.random.default_rng(0), torch.device("cpu"), 1 - 1e-9)

    assert as_tensor(swapped).tolist() == [[0, 8, 0], [2, 0, 5]]
    assert rows.indices.tolist() == [2, 0, 2, 1]


def test_another_device_gets_the_same_dense_batch(very_wide):
    class Elsewhere(str):  # torch takes it as "cpu"
        type = "other"

    rows = sparse.csr_array(very_wide[0])

    np.testing.assert_array_equal(dense_on(Elsewhere("cpu"), rows), very_wide[0])
    assert dense_on(torch.device("meta"), rows).shape == rows.shape


class Doubled(torch.nn.Module):
    def forward(self, values):
        return 2 * values


class DoublesInItsModel(pmlbench.DeepMethod):
    def build_model(self, task):
        return torch.nn.Sequential(Doubled(), super().build_model(task))


class DoublesInPlace(pmlbench.DeepMethod):
    def step(self, batch, step):
        batch.inputs.mul_(2)
        return super().step(batch, step)


class DoublesACopy(pmlbench.DeepMethod):
    def step(self, batch, step):
        return super().step(replace(batch, views={"strong": 2 * batch.inputs}), step)


@pytest.mark.parametrize("plugin", [DoublesInItsModel, DoublesInPlace, DoublesACopy])
def test_a_plugin_that_changes_sparse_inputs_trains_on_what_it_made(wide, plugin):
    features, candidates = wide
    settings = {"epochs": 1, "standardize": False, "feature_dropout": 0.0, "random_state": 0, "device": "cpu"}

    ours = plugin(**settings).fit(sparse.csr_array(features), candidates, groups=np.arange(150))
    plain = pmlbench.create("bce", **settings).fit(2 * features, candidates, groups=np.arange(150))

    assert ours.history_[0]["loss"] == pytest.approx(plain.history_[0]["loss"], rel=1e-5)


def test_a_model_with_a_sparse_first_layer_is_saved(very_wide):
    rows, candidates = sparse.csr_array(very_wide[0]), very_wide[1]
    method = pmlbench.create("bce", epochs=1, standardize=False, device="cpu").fit(rows, candidates)

    pmlbench.save(method, "wide.model")

    loaded = pmlbench.load("wide.model", device="cpu")
    np.testing.assert_array_equal(loaded.decision_function(rows), method.decision_function(rows))


def test_an_audit_gives_the_same_probabilities(wide, monkeypatch):
    features, candidates = wide
    monkeypatch.setattr("pmlbench.arrays._MOST_DENSE_ENTRIES", 0)

    dense, kept = (pmlbench.audit(rows, candidates).probabilities for rows in (features, sparse.csr_array(features)))

    # Not equal: the padding of `UnitRows` is 8 / columns of a row's squared length, and there are 150 and not 300.
    assert np.abs(kept - dense).mean() < 0.04


HUGE = """
import resource, sys, numpy as np, pmlbench
from scipy import sparse

draws = np.random.default_rng(0)
columns = draws.integers(47_236, size=(6000, 75))
labels = (draws.random((6000, 10)) < 0.2).astype(int)
columns[:, :10] = np.where(labels, np.arange(10), columns[:, :10])
features = sparse.csr_array((np.ones(columns.size), (np.arange(6000).repeat(75), columns.ravel())), (6000, 47_236))

@pmlbench.register_dataset("huge")
class Huge(pmlbench.Source):
    def load(self, options):
        return pmlbench.Dataset(name="huge", inputs=features, labels=labels, label_names=tuple("abcdefghij"))

settings = {} if sys.argv[1] == "ridge" else {"epochs": 2}
frame = pmlbench.run(dataset="huge", method=sys.argv[1], noise="uniform:0.2", seeds=1, set=settings, debug=True)
print(frame["map"][0], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's count of kilobytes")
@pytest.mark.parametrize("name", ["ridge", "pml-em", "bce"])
def test_a_run_on_47_236_features_takes_under_two_gigabytes(name):
    result = subprocess.run([sys.executable, "-c", HUGE, name], capture_output=True, text=True, check=True)

    score, peak = map(float, result.stdout.split())
    print(name, score, peak)
    assert (score > 0.5, peak < 2e9) == (True, True)

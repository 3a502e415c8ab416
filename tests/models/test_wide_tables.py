import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import pmlbench
from pmlbench.protocol.preprocessing import fit_scaling, table_reader

COLUMNS = 70_000


@pytest.fixture
def hashed():
    """Rows with a column for each true label, and a few columns of no meaning."""
    draws = np.random.default_rng(0)
    labels = (draws.random((60, 3)) < 0.4).astype(int)
    features = np.zeros((60, COLUMNS))
    features[np.arange(60)[:, None], draws.integers(3, COLUMNS, size=(60, 2))] = 1
    features[:, :3], features[:, -1] = 2 * labels, 1
    return features, labels


def test_the_default_method_scores_wide_sparse_rows_as_it_does_dense_ones(hashed, monkeypatch):
    monkeypatch.setattr("pmlbench.arrays.MOST_DENSE_COLUMNS", 1000)
    features, labels = hashed
    candidates, others = pmlbench.add_noise(labels, "uniform:0.2"), np.random.default_rng(0).random((60, 3000)) < 0.003
    features = np.c_[features[:, :3], others].astype(np.float32)

    dense, kept = (
        pmlbench.create("pml-em", standardize=False, random_state=0)
        .fit(rows[:40], candidates[:40])
        .predict_proba(rows[40:])
        for rows in (features, sparse.csr_array(features))
    )

    np.testing.assert_allclose(kept, dense, atol=2e-3)


def test_a_wide_table_is_scaled_without_a_dense_copy(hashed):
    features, rows = hashed[0], np.arange(50)
    fit_scaling(features[:2], "unit")(features[:2])  # so that no import is measured
    tracemalloc.start()

    scaled = table_reader(features, rows, "auto", keep_sparse=True)(rows)

    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < features.nbytes / 4
    np.testing.assert_allclose(scaled.toarray(), features[:50] / np.linalg.norm(features[:50], axis=1)[:, None], 1e-6)


@pytest.mark.parametrize(("value", "rule"), [(5000, "standard"), (np.nan, "unit")])
def test_a_wide_table_keeps_the_rules_for_a_large_column_and_a_missing_value(hashed, value, rule):
    features = hashed[0][:10]
    features[0, -1] = value

    reader = table_reader(features, np.arange(10), "auto", keep_sparse=False)

    assert reader.transform.rule == rule
    assert np.isfinite(reader(np.arange(10))).all()


def test_a_wide_file_is_fitted_and_predicted(cli, hashed):
    features, labels = hashed
    lines = (
        ",".join(map(str, np.flatnonzero(tags))) + "".join(f" {at}:{row[at]}" for at in np.flatnonzero(row))
        for row, tags in zip(features, labels, strict=True)
    )
    Path("wide.svm").write_text("\n".join(lines))

    cli("fit", "wide.svm")
    found = cli("predict", "model.safetensors", "wide.svm", "--threshold", "0.5").out

    assert np.array_equal(np.loadtxt(found.split()[1:], delimiter=",")[:, 1:], labels)


@pytest.mark.parametrize(
    "name", [name for name in pmlbench.list_methods() if isinstance(pmlbench.create(name), pmlbench.DeepMethod)]
)
def test_a_network_declines_a_million_features_but_the_closed_form_does_not(name):
    assert (pmlbench.create(name).declines(60, 10**6, 3) is None) == (name == "pml-em")

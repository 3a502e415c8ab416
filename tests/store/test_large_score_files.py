"""A large run keeps less of the training rows' predictions, and gives the same figures."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pmlbench
from pmlbench.report.bootstrap import on_rows
from pmlbench.store import scores as score_files
from pmlbench.store.folder import Store

pytestmark = pytest.mark.usefixtures("in_process")


def run(store, method="ridge"):
    pmlbench.run(dataset="table.npz", method=method, noise="uniform:0.05", seeds=1, store=store)
    (record,) = Store(store).read().records
    return record, Store(store).scores(record), Path(store, record.spec.id, "scores.npz")


@pytest.fixture(autouse=True)
def table():
    draws = np.random.default_rng(0)
    features = draws.normal(size=(400, 10))
    np.savez("table.npz", X=features, Y=features @ draws.normal(size=(10, 50)) > 6)


@pytest.mark.parametrize(("method", "share"), [("ridge", 0.25), ("pml-em", 0.5)])
def test_an_abridged_file_is_small_and_gives_the_same_figures(cli, monkeypatch, method, share):
    record, whole, large = run("whole", method)
    monkeypatch.setattr(score_files, "_MOST_FIT_PAIRS", 0)

    same, abridged, small = run("runs", method)

    assert small.stat().st_size < share * large.stat().st_size + 3000  # for the archive's headers
    assert same.measured == record.measured
    assert cli("verify").status == cli("verify", "--store", "whole").status == 0
    assert on_rows(abridged, "cf1_estimated")(np.arange(80)) == pytest.approx(record.metrics["cf1_estimated"])
    np.testing.assert_allclose(abridged.calibrated().calibration, whole.calibration, atol=0.01)
    np.testing.assert_array_equal(abridged.probabilities, whole.probabilities)
    with np.load(small) as file:
        np.testing.assert_array_equal(file["scores"], whole.scores)
        np.testing.assert_allclose(file["probabilities"], whole.probabilities, atol=1e-7)


def test_validation_scores_that_float32_would_blur_keep_their_precision():
    _, whole, _ = run("runs")

    shifted = replace(whole, validation_scores=whole.validation_scores + 1e6).abridged().calibrated()

    np.testing.assert_array_equal(shifted.validation_scores, whole.validation_scores + 1e6)

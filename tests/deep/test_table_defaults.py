"""The settings that depend on a table's size, and the start of a head."""

import numpy as np
import pytest
import torch

import pmlbench
from pmlbench.blocks import heads, layers
from pmlbench.deep import method as deep_method
from pmlbench.deep.defaults import by_size


@pytest.mark.parametrize(
    ("name", "size", "expected"),
    [
        ("bce", (20, 10, 3), (32, 12, 256)),
        ("bce", (480, 900, 24), (120, 12, 256)),
        ("bce", (1030, 10_000, 5000), (206, 10, 128)),  # five equal batches, and no last one of six rows
        ("pml-cd", (12_800, 500, 128), (128, 6, 512)),
        ("pml-cd", (12_800, 500, 50_000), (32, 6, 512)),
    ],
)
def test_the_batch_the_patience_and_the_hidden_layer_go_by_size(name, size, expected):
    settings = by_size(pmlbench.create(name).resolve("tabular"), *size)

    assert (settings["batch_size"], settings["patience"], settings["table_units"]) == expected


@pytest.mark.parametrize(("name", "expected"), [("bce", {"lr": 3e-3}), ("pml-cd", {"lr": 1e-3}), ("pml-md", {})])
def test_a_wide_table_changes_only_the_shared_learning_rate(name, expected):
    method = pmlbench.create(name)

    assert (method.size_settings(500, 4096), method.size_settings(500, 4097)) == ({}, expected)


def test_a_fit_keeps_a_given_size_and_fills_in_the_other(features, candidates):
    fitted = pmlbench.create("bce", epochs=1, batch_size=7).fit(features, candidates)

    assert (fitted.settings_.batch_size, fitted.model_.head.linear.in_features) == (7, 256)


def test_a_head_starts_at_the_smoothed_share_of_each_labels_candidates():
    head, candidates = heads.LinearHead(4, 3), torch.tensor([[0.0, 1, 1]] * 2 + [[0.0, 0, 1]] * 6)

    heads.start_at_prior(head, candidates)

    torch.testing.assert_close(head(torch.zeros(1, 1, 4)).logits.sigmoid(), torch.tensor([[0.1, 0.3, 0.9]]))


@pytest.mark.parametrize(("flags", "distinct"), [([], 10), (["--group", "none"], 40)])
def test_the_hold_out_of_a_fitted_model_splits_equal_rows_only_when_asked(cli, monkeypatch, flags, distinct):
    draws, seen, hold_out = np.random.default_rng(0), [], deep_method.hold_out
    np.savez("rows.npz", X=draws.random((10, 8)).repeat(4, axis=0), Y=draws.random((40, 3)) < 0.5)
    monkeypatch.setattr(deep_method, "hold_out", lambda *given: seen.append(given[2]) or hold_out(*given))

    cli("fit", "rows.npz", "--method", "bce", "--set", "epochs=1", "--out", "rows.model", *flags)

    assert len(set(seen[0])) == distinct


@pytest.mark.parametrize("sparse_batches", [False, True])
def test_the_setting_of_stored_runs_keeps_torchs_own_kernels(features, candidates, monkeypatch, sparse_batches):
    used = set()

    def note(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: used.add(name) or function(*arguments))

    note(layers, "linear")
    note(heads.DecoderLayer, "_read_few_tokens")

    pmlbench.create("ml-decoder", epochs=1, sparse_batches=sparse_batches).fit(features, candidates)

    assert used == ({"linear", "_read_few_tokens"} if sparse_batches else set())

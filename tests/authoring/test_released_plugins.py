"""Plugins that were written for commit eafad1f. `released_plugins` has its manual's examples, and `typed.py`.

That commit saved the model there, and made the runs in `store/formats/2-plugins`. An edit would make them stale.
"""

import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import pmlbench
from pmlbench.deep.defaults import TABLE_SETTINGS_OFF, shared_defaults
from pmlbench.registry import load_plugins

PLUGINS = Path(__file__).parent / "released_plugins"
ONE_RUN = {"noise": "uniform:0.3", "seeds": 1}

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture(autouse=True)
def search_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])


@pytest.mark.parametrize(
    ("file", "name"),
    [("focal", "focal"), ("doubting", "doubting"), ("mine", "mine"), ("clients", "teacher"), ("clients", "mixup")],
)
def test_a_method_of_the_manual_runs_and_learns(table_file, labels, file, name):
    settings = {} if name == "mine" else {"epochs": 10}

    frame = pmlbench.run(dataset=table_file, plugin=PLUGINS / f"{file}.py", method=name, set=settings, **ONE_RUN)

    assert frame["map"].item() > labels[90:].mean() + 0.2  # chance is the share of true labels


def test_the_manuals_data_set_and_noise_run():
    frame = pmlbench.run(
        plugin=PLUGINS / "own_data.py", dataset="signs", noise="neighbour:0.5", method="ridge", seeds=1
    )

    assert frame.noise_rate.item() == pytest.approx(0.25, abs=0.1)  # half of the neighbours are true
    assert frame["map"].item() > 0.9


def test_the_manuals_script_runs(capsys):
    script = runpy.run_path(str(PLUGINS / "by_hand.py"))

    assert float(capsys.readouterr().out) > script["labels"].mean() + 0.2


def test_a_typed_head_lr_is_the_heads_rate(features, candidates):
    class Mine(pmlbench.DeepMethod):
        head_lr: float = 0.5

    (optimizer,) = Mine(epochs=1, lr=0.003).fit(features, candidates).build_optimizers()

    assert [group["lr"] for group in optimizer.param_groups] == [0.003, 0.5]


def test_reading_a_setting_does_not_change_its_default():
    class Mine(pmlbench.DeepMethod):
        head = "decoder"

        def after_epoch(self, epoch):
            self.log(decay=self.weight_decay, average=self.ema)

    settings = Mine().resolve("tabular")

    assert settings == pmlbench.DeepMethod(head="decoder").resolve("tabular")
    assert (settings["weight_decay"], settings["ema"]) == (0, 0.98)


def test_a_field_may_have_the_name_of_the_table_of_heads(features, candidates):
    class Mine(pmlbench.DeepMethod):
        heads: int = 4

    method = Mine(epochs=1).fit(features, candidates)

    assert (method.settings_.heads, type(method.model_.head.linear)) == (4, torch.nn.Linear)


def test_stored_runs_are_reused_unless_they_ignored_a_typed_field(table_file, monkeypatch):
    shutil.copytree(PLUGINS.parents[1] / "store" / "formats" / "2-plugins", "runs")
    before = pmlbench.load_results("runs").set_index("method")
    plugins = [PLUGINS / "typed.py", PLUGINS / "focal.py"]

    then = {"patience": 10, "lr": 3e-3, "batch_size": 32} | TABLE_SETTINGS_OFF  # the defaults that those runs had
    monkeypatch.setattr(pmlbench.DeepMethod, "defaults", lambda _, track: shared_defaults("linear", track) | then)

    frame = pmlbench.run(dataset=table_file, plugin=plugins, method=list(before.index), set={"epochs": 1}, **ONE_RUN)

    assert sorted(frame.run) == sorted(before.run)
    assert [path.parent.name for path in Path("runs").glob("*/log.txt")] == [before.run["typed"]]


def test_a_model_that_ignored_a_typed_field_scores_as_it_did():
    load_plugins([PLUGINS / "typed.py"])

    scores = pmlbench.load(PLUGINS / "typed.safetensors").decision_function(np.ones((1, 1)))

    np.testing.assert_allclose(scores, [[-0.6142, -0.7912, -0.3151, -0.7039]], atol=1e-4)

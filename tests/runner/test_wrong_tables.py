"""Ordinary actions that could give a plausible wrong number."""

import importlib
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from pydantic import create_model
from sklearn.metrics import average_precision_score

import pmlbench
from pmlbench.data import cache
from pmlbench.deep.checkpoints import pack, unpack
from pmlbench.protocol.identity import Protocol
from pmlbench.runner.source_code import source_digest
from pmlbench.store.scores import Scores

from builders import spec

QUICK = {"seeds": 1, "noise": "uniform:0.3"}

COLUMN = """
import pmlbench
{imports}

@pmlbench.register("column")
class Column(pmlbench.Method):
    def fit(self, features, candidates):
        return self

    def decision_function(self, features):
        {body}
"""

NOISE = """
import numpy, pmlbench

@pmlbench.register_noise("column")
class Column(pmlbench.Noise):
    def false_labels(self, labels, features, seed):
        return numpy.arange(4) == {column}
"""

NOTEBOOK = """
import functools
import numpy, pmlbench, torch

SQUASH, LAYER, PRIOR, STEPS = numpy.tanh, torch.nn.Dropout(0.1), torch.ones(2), range(7)
SCALE, SETTINGS, calls = 1, {"power": 1}, []

def inner(x, shift=0):
    return x + shift

@functools.cache
def factor():
    return 3

class Helper:
    def go(self, x):
        return inner(x) * factor()

class Mine(pmlbench.Method):
    def fit(self, features, candidates):
        calls.append(1)
        self.parts_ = SQUASH, LAYER, PRIOR, STEPS
        self.weights_ = [Helper().go(x) * 2 * SCALE ** SETTINGS["power"] for x in features]
        return self
"""


def test_a_new_optional_field_renames_no_run():
    stored = spec("a").protocol
    later = create_model("Later", __base__=Protocol, novelty=(int, 0))

    assert later(**stored.model_dump()).identity() == stored.identity()
    assert later(**stored.model_dump(), novelty=1).identity() != stored.identity()


@pytest.mark.usefixtures("in_process")
def test_float64_scores_near_one_do_not_tie(cli, table_file, features, labels):
    def close_to_one(rows):
        return 1 - 1e-10 / (1 + np.exp(rows[:, :4].astype(float)))

    @pmlbench.register("confident")
    class Confident(pmlbench.Method):
        def fit(self, features, candidates):
            return self

        def decision_function(self, features):
            return close_to_one(features)

    pmlbench.run(dataset=table_file, method="confident", scaling="none", **QUICK)
    cli(
        "export",
        "--dataset",
        table_file,
        "--noise",
        "uniform:0.3",
        "--seeds",
        1,
        "--scaling",
        "none",
        "--format",
        "npz",
    )
    np.savez("export/toy-uniform-0.3-seed0-scores.npz", scores=close_to_one(features[90:]))
    cli("score", "export", "--name", "theirs", "--trials", 1)

    expected = average_precision_score(labels[90:], close_to_one(features[90:]))
    assert list(pmlbench.load_results("runs")["map"]) == pytest.approx([expected] * 2)


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(
    ("imports", "body"),
    [
        ("from helper_a import START", "return features[:, START : START + 4]"),
        ("", "import helper_a; return features[:, helper_a.START : helper_a.START + 4]"),
    ],
)
def test_an_edit_of_a_helpers_helper_runs_the_plugin_again(table_file, monkeypatch, imports, body):
    monkeypatch.setattr(sys, "path", sys.path[:])
    Path("plugin.py").write_text(COLUMN.format(imports=imports, body=body))
    Path("helper_a.py").write_text("from helper_b import START")
    maps = []
    for start in (0, 1, 0):
        Path("helper_b.py").write_text(f"START = {start}")
        maps.append(pmlbench.run(dataset=table_file, method="column", plugin="plugin.py", **QUICK)["map"][0])
    for name in ("helper_a", "helper_b"):
        sys.modules.pop(name, None)

    assert maps[0] == maps[2] != maps[1]


def typed_into_a_notebook(text):
    namespace = {"__name__": "notebook"}
    exec(text, namespace)
    return namespace["Mine"]


@pytest.mark.parametrize(
    "edit",
    [
        ("* 2 *", "* 4 *"),
        ("x + shift", "x - shift"),
        ("shift=0", "shift=1"),
        ("return 3", "return 5"),
        ("= 1, {", "= 2, {"),
        (": 1}", ": 2}"),
        ("tanh", "sin"),
        ("0.1", "0.5"),
        ("ones", "zeros"),
        ("(7)", "(8)"),
    ],
)
def test_any_edit_that_a_notebooks_fit_can_reach_changes_its_digest(edit):
    assert source_digest(typed_into_a_notebook(NOTEBOOK.replace(*edit))) != source_digest(
        typed_into_a_notebook(NOTEBOOK)
    )


def test_fitting_or_running_a_cell_again_leaves_a_notebooks_digest_alone(features, candidates):
    method = typed_into_a_notebook(NOTEBOOK)
    method().fit(features, candidates)

    assert source_digest(method) == source_digest(typed_into_a_notebook("\n# a comment\nunused = 1" + NOTEBOOK))


@pytest.mark.usefixtures("in_process")
def test_force_does_a_finished_run_again(cli, table_file):
    flags = ["--dataset", table_file, "--method", "ridge", "--noise", "none", "--seeds", 1]
    cli("run", *flags)

    assert "1 to do" in cli("run", *flags, "--force", "--dry-run").out
    assert "1 run done (0 earlier)" in cli("run", *flags, "--force").out
    assert next(Path("runs").glob("*/log.txt")).read_text().count("Starting") == 2
    assert "1 run done (1 earlier)" in cli("run", *flags).out


@pytest.mark.usefixtures("in_process")
def test_runs_that_met_an_earlier_draw_of_a_noise_plugin_are_stale(table_file):
    def run(column, **flags):
        Path("noise.py").write_text(NOISE.format(column=column))
        return pmlbench.run(dataset=table_file, plugin="noise.py", noise="column:0.5", **flags)

    before = run(0, method="ridge,pml-ni", seeds=1)
    run(1, method="ridge", seeds=2)

    after = pmlbench.load_results("runs")
    assert list(after.method) == ["ridge", "ridge"]
    assert after.candidates_digest.nunique() == 1
    assert after.candidates_digest[0] != before.candidates_digest[0]


def zeroed(content):
    middle = len(content) // 2
    return content[:middle] + bytes(8) + content[middle + 8 :]


def test_a_partly_zeroed_cache_entry_is_built_again(monkeypatch, tmp_path):
    monkeypatch.setenv("PMLBENCH_CACHE", str(tmp_path))

    def read():
        ones = cache.array(
            "pooled", {}, shape=(500, 2), dtype=float, compute=lambda rows: np.ones((len(rows), 2)), block_rows=99
        )
        return ones.sum(), cache.text("digest", {}, lambda: "a" * 64)

    read()
    for path in [*tmp_path.glob("*.npy"), *tmp_path.glob("*.txt")]:
        path.write_bytes(zeroed(path.read_bytes()))

    assert read() == (1000, "a" * 64)


def test_a_partly_zeroed_checkpoint_is_refused():
    with pytest.raises(ValueError, match="checksum"):
        unpack(zeroed(pack({"weights": torch.ones(1000)})))


@pytest.mark.usefixtures("in_process")
def test_pack_refuses_a_damaged_score_file(cli, table_file):
    pmlbench.run(dataset=table_file, method="ridge", **QUICK)
    path = next(Path("runs").glob("*/scores.npz"))
    path.write_bytes(zeroed(path.read_bytes()))

    result = cli("pack")

    assert (result.status, Path("runs.zip").exists()) == (2, False)
    assert str(path) in result.err


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a run's peak memory")
def test_a_plugin_that_leaks_or_changes_torch_leaves_later_runs_alone(table_file):
    imports = "import numpy, torch\nLEAK = []\ntorch.set_default_dtype(torch.float64)"
    body = "LEAK.append(numpy.ones(2**24)); torch.nn.Linear = None; return features[:, :4] * torch.ones(1).itemsize"
    Path("plugin.py").write_text(COLUMN.format(imports=imports, body=body))

    frame = pmlbench.run(
        dataset=table_file,
        method="bce,column",
        plugin="plugin.py",
        set={"epochs": 1},
        scaling="none",
        **QUICK | {"seeds": 2},
    )

    memory = frame.pivot(index="seed", columns="method", values="peak_memory")
    assert memory.shape == (2, 2)
    assert memory.bce[1] < memory.bce[0] + 2**27
    assert torch.get_default_dtype() == torch.float32
    scores = Scores.load(Path("runs", frame.run[2], "scores.npz")).scores
    np.testing.assert_array_equal(scores, 8 * np.load(table_file)["X_test"][:, :4])  # its own run has its float64


@pytest.mark.usefixtures("in_process")
def test_folds_on_an_official_split_give_a_warning(table_file, caplog):
    pmlbench.run(dataset=table_file, method="ridge", **QUICK)
    assert "--folds" not in caplog.text

    pmlbench.run(dataset=table_file, method="ridge", folds=10, **QUICK)
    assert "--folds 10 is not used" in caplog.text


def test_debug_reaches_a_breakpoint_and_shows_the_traceback(table_file):
    Path("plugin.py").write_text(COLUMN.format(imports="", body="breakpoint(); return 1 / 0"))
    flags = [f"--dataset={table_file}", "--method=column", "--plugin=plugin.py", "--noise=none", "--debug"]

    result = subprocess.run(
        [sys.executable, "-m", "pmlbench", "run", *flags], input="p features.shape\nc\n", capture_output=True, text=True
    )

    assert "(18, 8)" in result.stdout
    assert result.returncode == 1
    assert "plugin.py" in result.stderr
    assert "ZeroDivisionError" in result.stderr


@pytest.mark.usefixtures("in_process")
def test_data_with_clean_test_labels_alone_runs_without_what_needs_the_others(cli, features, labels, candidates):
    @pmlbench.register_dataset("real")
    class Real(pmlbench.Source):
        def load(self, options):
            split = {"test_rows": np.arange(90, 120), "test_labels": labels[90:]}
            return pmlbench.Dataset(
                name="real", inputs=features, label_names=tuple("abcd"), labels=None, candidates=candidates, **split
            )

    frame = pmlbench.run(dataset="real", sweep={"pml-cd-linear.weighting": "optimal"}, seeds=1, set={"epochs": 1})

    assert list(frame.method) == ["pml-cd-linear"]
    assert not {"disambiguation_ece", "weight_ece"} & set(frame.dropna(axis=1))
    scores = Scores.load(Path("runs", frame.run[0], "scores.npz"))
    assert frame["map"][0] == pytest.approx(average_precision_score(labels[90:], scores.scores))
    assert scores.validation_scores.shape == (18, 4)
    assert (cli("verify").status, cli("leaderboard", "--no-plots").status) == (0, 0)
    assert "candidate-val" in cli("run", "--dataset", "real", "--selection", "clean-val").err


@pytest.mark.usefixtures("in_process")
def test_pooling_refuses_test_rows_whose_candidates_are_their_labels(cli, features, labels, candidates):
    split = {"X_train": features[:90], "X_test": features[90:], "Y_train": labels[:90], "Y_test": labels[90:]}
    np.savez("real.npz", **split, train_candidates=candidates[:90])

    result = cli("run", "--dataset", "real.npz", "--method", "ridge", "--pool")

    assert (result.status, "drop --pool" in result.err) == (2, True)


def test_a_module_that_was_edited_but_not_reloaded_is_refused(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    Path("helper_c.py").write_text("def update(x): return x")
    method = typed_into_a_notebook(
        "import helper_c, pmlbench\nclass Mine(pmlbench.Method):\n    def fit(self, x, y): return helper_c.update(x)"
    )
    helper, before = sys.modules["helper_c"], source_digest(method)
    Path("helper_c.py").write_text("def update(x): return -x")

    with pytest.raises(pmlbench.InputError, match=r"reload\(helper_c\)"):
        source_digest(method)
    importlib.reload(helper)
    assert source_digest(method) != before
    del sys.modules["helper_c"]


@pytest.mark.usefixtures("in_process")
def test_an_edit_of_the_file_that_registers_a_method_leaves_no_earlier_trial(table_file, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    Path("factory.py").write_text(
        "import pmlbench\ndef make(sign):\n    class Signed(pmlbench.Method):\n"
        "        def fit(self, features, candidates): return self\n"
        "        def decision_function(self, features): return sign * features[:, :4]\n"
        "    pmlbench.register('signed')(Signed)"
    )
    maps = []
    for sign, trials in ((1, 2), (-1, 1)):
        Path("plugin.py").write_text(f"import factory\nfactory.make({sign})")
        maps.append(
            pmlbench.run(dataset=table_file, method="signed", plugin="plugin.py", trials=trials, **QUICK)["map"][0]
        )
    del sys.modules["factory"]

    assert maps[0] != maps[1]
    assert list(pmlbench.load_results("runs", all_trials=True)["map"]) == [maps[1]]


@pytest.mark.usefixtures("in_process")
def test_score_refuses_an_export_whose_noise_has_been_edited(cli, table_file):
    Path("noise.py").write_text(NOISE.format(column=0))
    cli(
        "export",
        "--dataset",
        table_file,
        "--plugin",
        "noise.py",
        "--noise",
        "column:0.5",
        "--seeds",
        1,
        "--format",
        "npz",
    )
    np.savez("export/toy-column-0.5-seed0-scores.npz", scores=np.ones((30, 4)))
    Path("noise.py").write_text(NOISE.format(column=1))

    assert "has changed since" in cli("score", "export", "--name", "theirs", "--trials", 1).err


@pytest.mark.usefixtures("in_process")
def test_an_interrupted_force_keeps_the_runs_that_it_has_not_reached(table_file, monkeypatch):
    flags = {"dataset": table_file, "method": "ridge", **QUICK | {"seeds": 3}}
    pmlbench.run(**flags)
    monkeypatch.setattr("pmlbench.runner.execute.fit_split", lambda *_, **__: signal.default_int_handler(0, None))

    with pytest.raises(KeyboardInterrupt):
        pmlbench.run(**flags, force=True)

    assert len(pmlbench.load_results("runs")) == 2
    assert len(pmlbench.run(**flags)) == 3  # with nothing fitted

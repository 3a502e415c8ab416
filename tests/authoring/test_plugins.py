import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat

import pmlbench

from builders import HOSTILE

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.mark.parametrize(("name", "kind"), [("mine", "--deep"), (HOSTILE, "--shallow"), ('2 "x"\\', "--shallow")])
def test_a_new_method_is_short_passes_its_checks_and_runs(cli, table_file, name, kind):
    assert cli("new", name, kind, "--out", "first.py").status == 0

    assert len(Path("first.py").read_text().splitlines()) < 20
    assert cli("check", "first.py").status == 0
    assert list(pmlbench.run(dataset=table_file, method=[name], plugin="first.py", seeds=1, noise="none").method) == [
        name
    ]
    assert cli("new", "other", "--out", "first.py").status == 2


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import pmlbench\nmissing", "plugin.py failed at line 2"),
        ("def", "SyntaxError"),
        ("import pmlbench\n@pmlbench.register('BCE')\nclass Mine(pmlbench.DeepMethod): pass", 'name "BCE" is taken'),
        ("import pmlbench\n@pmlbench.register('ml-knn')\nclass Mine(pmlbench.Method): pass", '"ml-knn" is taken'),
        ("import pmlbench\n@pmlbench.register_noise('candidates')\nclass Mine(pmlbench.Noise): pass", "is taken"),
    ],
)
def test_a_broken_plugin_is_reported_and_breaks_no_other_command(cli, source, words):
    Path("plugin.py").write_text(source)

    result = cli("methods", "--plugin", "plugin.py")

    assert result.status == 2
    assert words in result.err
    assert "Binary cross-entropy" in cli("methods", "bce").out


def test_entry_points_load_in_workers_and_a_broken_one_is_only_reported(tmp_path):
    (tmp_path / "site" / "own-1.dist-info").mkdir(parents=True)
    Path("site/own-1.dist-info/METADATA").write_text("Name: own\nVersion: 1\n")
    points = "[pmlbench.methods]\ngood = own\nbad = absent\n[pmlbench.datasets]\ntiny = own\n"
    Path("site/own-1.dist-info/entry_points.txt").write_text(points)
    Path("site/own.py").write_text(
        """
import os, numpy as np, pmlbench

@pmlbench.register("own")
class Own(pmlbench.DeepMethod):
    epochs = 1

    def setup(self, task):
        assert os.getppid() != TEST_PROCESS  # so this is a worker, and not the command

@pmlbench.register_dataset("tiny")
class Tiny(pmlbench.Source):
    def load(self, options):
        return pmlbench.Dataset(name="tiny", inputs=np.eye(20), labels=np.ones((20, 1), int), label_names=("a",))
""".replace("TEST_PROCESS", str(os.getpid()))
    )
    command = [sys.executable, "-m", "pmlbench", "run", "--dataset=tiny", "--method=own", "--noise=none", "--seeds=1"]

    result = subprocess.run(command, env=os.environ | {"PYTHONPATH": "site"}, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    assert 'the plugin "bad" was not loaded' in result.stderr


@pytest.fixture
def exported(cli, table_file):
    def export(*flags):
        assert cli("export", "--dataset", table_file, "--noise", "uniform:0.3", "--seeds", 2, *flags).status == 0
        return sorted(Path("export").glob("toy-*"))

    return export


def test_an_export_holds_no_clean_label(exported, labels):
    arrays = {key: value for key, value in loadmat(exported()[0]).items() if not key.startswith("__")}

    assert {key: value.shape for key, value in arrays.items()} == {
        "train_features": (72, 8),
        "train_candidates": (72, 4),
        "validation_features": (18, 8),
        "validation_candidates": (18, 4),
        "test_features": (30, 8),
    }
    offered = arrays["train_candidates"].sum() + arrays["validation_candidates"].sum()
    assert offered == pmlbench.add_noise(labels[:90], "uniform:0.3").sum()


def assert_equals_our_ridge(cli, table_file):
    assert cli("score", "export", "--name", "theirs", "--trials", 1).status == 0
    pmlbench.run(dataset=table_file, method="ridge", noise="uniform:0.3", seeds=2, set={"strength": 5})

    maps = pmlbench.load_results("runs").pivot(index="seed", columns="method", values="map")
    assert list(maps.theirs) == pytest.approx(list(maps.ridge))
    assert "theirs (external)" in cli("leaderboard", "--no-plots").out
    assert cli("verify").status == 0


def test_predictions_come_back_as_external_runs(cli, exported, table_file):
    for path in exported("--format", "npz"):
        X, Y, test = (np.load(path)[key] for key in ("train_features", "train_candidates", "test_features"))
        np.savez(path.with_stem(f"{path.stem}-scores"), scores=test @ np.linalg.solve(X.T @ X + 5 * np.eye(8), X.T @ Y))

    assert_equals_our_ridge(cli, table_file)


@pytest.mark.slow
def test_the_round_trip_through_octave(cli, exported, table_file, program):
    for path in exported():
        script = (
            f"load('{path}'); X = train_features;"
            "scores = test_features * ((X'*X + 5*eye(8)) \\ (X'*train_candidates));"
            f"save('-v7', '{path.with_stem(f'{path.stem}-scores')}', 'scores');"
        )
        subprocess.run([program("octave"), "--no-gui", "--eval", script], check=True)

    assert_equals_our_ridge(cli, table_file)


def test_one_bad_answer_records_nothing(cli, exported):
    for path, shape in zip(exported("--format", "npz"), [(30, 4), (4, 30)], strict=True):
        np.savez(path.with_stem(f"{path.stem}-scores"), scores=np.ones(shape))

    result = cli("score", "export", "--name", "theirs", "--trials", 1)

    assert (result.status, Path("runs").exists()) == (2, False)
    assert "transpose" in result.err


def test_other_predictions_under_one_name_need_the_replace_flag(cli, exported):
    path, command = exported("--format", "npz")[0], ["score", "export", "--name", "theirs", "--trials", 1]
    statuses = []
    for value, extra in [(0, []), (0, []), (1, []), (1, ["--replace"])]:
        np.savez(path.with_stem(f"{path.stem}-scores"), scores=np.full((30, 4), value))
        statuses.append(cli(*command, *extra).status)

    assert statuses == [0, 0, 2, 0]

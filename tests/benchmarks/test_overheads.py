"""What a user waits for besides training."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from clocks import cpu_seconds

import pmlbench
from pmlbench.training.checkpointer import Checkpointer

pytestmark = pytest.mark.benchmark(timer=cpu_seconds)


def test_one_ridge_run_from_the_shell(compare, shared):
    stores, table = map(str, itertools.count()), shared / "data" / "tabular" / "emotions.mat"
    command = [
        "-m",
        "pmlbench",
        "run",
        "--dataset",
        table,
        "--method",
        "ridge",
        "--noise",
        "uniform:0.4",
        "--seeds",
        "1",
    ]

    def python(*arguments):
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    compare(
        lambda: python(*command, "--store", next(stores)),
        lambda: python("-c", "import torch, sklearn.linear_model"),
        what="one ridge run on emotions from the shell, against importing torch and scikit-learn",
        target=1 / 1.5,
        warm_up=False,
    )


@pytest.mark.filterwarnings("ignore:.*has silenced")
def test_checkpoints_share_of_a_run(benchmark, report_ratio, timer, monkeypatch):
    """Large weights and short epochs, where a checkpoint after every epoch costs most."""
    draws, saving, save = np.random.default_rng(0), [], Checkpointer.save
    np.savez("wide.npz", X=draws.random((300, 6000), np.float32), Y=draws.random((300, 10)) < 0.3)

    def timed_save(*arguments, **keywords):
        started = timer()
        save(*arguments, **keywords)
        saving.append(timer() - started)

    monkeypatch.setattr(Checkpointer, "save", timed_save)
    flags = {"noise": "uniform:0.4", "seeds": 1, "set": {"epochs": 15, "patience": 15}, "debug": True}
    benchmark.pedantic(lambda: pmlbench.run(dataset="wide.npz", method="pml-cd-linear", **flags), rounds=1)

    assert len(saving) == 30
    seconds = benchmark.stats["min"]
    report_ratio("a run, against itself without the time of its checkpoints", seconds, seconds - sum(saving), 0.98)

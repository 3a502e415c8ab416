"""Thousands of labels: time, memory and the size of a stored run."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pmlbench
from pmlbench.store import scores

_PEAK = """
import resource, numpy, pmlbench
table = numpy.load("table.npz")
pmlbench.audit(table["X"], table["Y"])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def problem(rows, labels):
    draws = np.random.default_rng(0)
    features = draws.normal(size=(rows, 50))
    return features, features @ draws.normal(size=(50, labels)) + draws.normal(size=(rows, labels)) > 16


def test_pml_em_is_linear_in_the_labels(compare):
    def fit(labels):
        pmlbench.create("pml-em", random_state=0, rounds=1).fit(*problem(200, labels))

    def four_small():
        for _ in range(4):
            fit(1250)

    compare(lambda: fit(5000), four_small, what="pml-em on four times the labels", target=1 / 1.2, rounds=1)


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is in kilobytes on Linux alone")
def test_an_audit_of_5000_labels_takes_under_2_gb(benchmark):
    np.savez("table.npz", **dict(zip("XY", problem(1000, 5000), strict=True)))

    peak = benchmark.pedantic(subprocess.check_output, ([sys.executable, "-c", _PEAK],), rounds=1)

    assert int(peak) * 1024 < 2e9


@pytest.mark.usefixtures("in_process")
def test_a_large_runs_score_file_is_a_quarter_of_the_whole(benchmark, monkeypatch):
    def size(store):
        pmlbench.run(dataset="table.npz", method="ridge", noise="uniform:0.05", seeds=1, store=store)
        return next(Path(store).glob("*/scores.npz")).stat().st_size

    np.savez("table.npz", **dict(zip("XY", problem(2500, 700), strict=True)))

    abridged = benchmark.pedantic(size, ("abridged",), rounds=1)

    monkeypatch.setattr(scores, "_MOST_FIT_PAIRS", np.inf)
    assert abridged < size("whole") / 4

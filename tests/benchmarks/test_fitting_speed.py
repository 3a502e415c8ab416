import time
from itertools import count

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

import pmlbench
from pmlbench.blocks import reuse
from pmlbench.metrics.ranking import mean_average_precision
from pmlbench.runner.variants import Configuration


def search(name, trials, features, candidates):
    """Fit a search's first trials, with nothing kept from an earlier fit."""
    reuse.forget()
    configuration = Configuration(name, type(pmlbench.create(name)))
    for trial in range(trials):
        pmlbench.create(name, device="cpu", **configuration.given("frozen", trial=trial)).fit(features, candidates)


@pytest.mark.parametrize("name", ["pml-ni", "pml-lrs"])
def test_a_shallow_method_on_frozen_voc(compare, voc_features, name):
    compare(
        lambda: search(name, 1, *voc_features),
        lambda: Ridge().fit(*voc_features),
        what=f"{name} on frozen VOC, against scikit-learn's Ridge",
        target=1 / 10,
    )


@pytest.mark.parametrize("name", ["ridge", "pml-ni", "pml-lrs"])
def test_ten_trials_on_frozen_voc(compare, voc_features, name):
    compare(
        lambda: search(name, 10, *voc_features),
        lambda: search(name, 1, *voc_features),
        what=f"ten trials of {name} on frozen VOC, against one",
        target=1 / 3,
        rounds=1,
        warm_up=False,
    )


def test_bce_on_sparse_rows(compare, benchmark, shared):
    """Each round is another seed, and its first three epochs."""
    table = pmlbench.read_table(shared / "data" / "tabular" / "YeastCC.mat")
    rows = normalize(table.features).astype(np.float32)  # as the runner scales them
    test, train = np.split(np.random.default_rng(0).permutation(len(rows)), [len(rows) // 5])
    sparse_rows, maps = csr_array(rows), {"sparse": [], "dense": []}

    def run(features, scores):
        method = pmlbench.create("bce", epochs=3, standardize=False, device="cpu", random_state=len(scores))
        method.fit(features[train], table.candidates[train])
        scores.append(mean_average_precision(table.labels[test], method.decision_function(features[test])))

    compare(
        lambda: run(sparse_rows, maps["sparse"]),
        lambda: run(rows, maps["dense"]),
        what="bce on YeastCC, against the dense path",
        target=3,
        warm_up=False,
    )
    benchmark.extra_info.update(maps)
    assert abs(np.mean(maps["sparse"]) - np.mean(maps["dense"])) < 2 * np.std(maps["dense"], ddof=1)


@pytest.mark.benchmark(timer=time.perf_counter)  # workers save waiting, and no processor time
def test_two_workers(compare):
    stores, threads = count(), torch.get_num_threads()

    def run(jobs):
        torch.set_num_threads(jobs)  # which the runner divides, so that each worker has one
        grid = {"dataset": "digits", "method": "bce,asl,ll-r,cdcr", "seeds": 3, "device": "cpu"}
        assert len(pmlbench.run(**grid, jobs=jobs, store=f"runs{next(stores)}")) == 48

    try:
        what = "--jobs 2 on 48 small runs, against one single-threaded worker"
        compare(lambda: run(2), lambda: run(1), what=what, target=1.6, rounds=1, warm_up=False)
    finally:
        torch.set_num_threads(threads)

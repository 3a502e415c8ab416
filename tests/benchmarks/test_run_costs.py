"""What each run costs besides its fit."""

import itertools

import numpy as np
import pytest
from clocks import cpu_seconds
from scipy.special import expit

import pmlbench
from pmlbench.protocol.posthoc import fit_calibration

pytestmark = pytest.mark.benchmark(timer=cpu_seconds)


def test_calibrating_five_thousand_labels(compare):
    draws = np.random.default_rng(0)
    scores = draws.normal(size=(400, 5000))
    candidates = pmlbench.add_noise(draws.random(scores.shape) < expit(2 * scores - 6), "uniform:0.2")

    compare(
        lambda: fit_calibration(scores, candidates),
        lambda: [np.logaddexp(0, scores) for _ in range(10)],
        what="calibrating 400 rows of 5,000 labels, against ten passes of softplus over them",
        target=1 / 3,
        rounds=1,
    )


def test_further_trials_share_the_first_ones_preparation(compare, shared):
    stores, table = map(str, itertools.count()), shared / "data" / "tabular" / "enron.mat"

    def run(**grid):
        pmlbench.run(dataset=table, noise="instance:0.4", method="prior", store=next(stores), debug=True, **grid)

    compare(
        lambda: run(seeds=1, trials=10),
        lambda: run(seeds=10, trials=1),
        what="ten trials of prior on enron, against ten seeds",
        target=2,
        rounds=1,
        warm_up=False,
    )

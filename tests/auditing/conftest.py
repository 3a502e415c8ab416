import csv
from pathlib import Path

import numpy as np
import pytest

import pmlbench

from builders import HOSTILE


@pytest.fixture(scope="module")
def problem():
    draws = np.random.default_rng(0)
    features = draws.normal(size=(600, 12))
    labels = (features @ draws.normal(size=(12, 4)) > 3).astype(int)
    return features, labels, pmlbench.add_noise(labels, "uniform:0.2")


@pytest.fixture
def table(problem):
    features, _, candidates = problem
    rare = np.arange(600) < 3
    with Path("tags.csv").open("w", newline="") as file:
        rows = [[f"r{row}", *features[row].round(3), *candidates[row], int(rare[row])] for row in range(600)]
        csv.writer(file).writerows([["id", *(f"f{n}" for n in range(12)), "=cat", HOSTILE, "c", "d", "rare"], *rows])
    return "tags.csv", "--labels", "-5"

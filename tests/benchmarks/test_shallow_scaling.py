"""The shallow methods whose cards claim a cost that is linear in the rows, and the work that all of them share."""

import time

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize

import pmlbench
from pmlbench.blocks import reuse

pytestmark = pytest.mark.benchmark(timer=time.process_time)

LINEAR = ["ridge", "nlr", "schirn", "pml-ni", "pml-lrs"]


def problem(rows, width, *, sparse):
    """Ten labels that the features predict. A sparse row has about 40 terms, whose frequencies follow Zipf's law."""
    draws = np.random.default_rng(0)
    if sparse:
        places = np.arange(rows).repeat(40), (width ** draws.random(40 * rows)).astype(int)
        features = csr_array(normalize(csr_array((draws.random(40 * rows, np.float32), places), shape=(rows, width))))
    else:
        features = draws.standard_normal((rows, width), np.float32)
    scores = features @ draws.normal(size=(width, 10))
    labels = (scores - scores.mean(axis=0)) / scores.std(axis=0) + draws.normal(size=scores.shape) > 1.5
    return features, pmlbench.add_noise(labels, "uniform:0.2")


def fit(names, features, candidates):
    reuse.forget()
    for name in names:
        pmlbench.create(name, standardize=False, device="cpu", random_state=0).fit(features, candidates)


@pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
@pytest.mark.parametrize("name", LINEAR)
def test_ten_times_the_rows(compare, name, sparse):
    small, large = (problem(rows, 400, sparse=sparse) for rows in (2000, 20_000))

    compare(
        lambda: fit([name], *large),
        lambda: fit([name], *small),
        what=f"{name} on ten times the {'sparse' if sparse else 'dense'} rows",
        target=1 / 12,
        rounds=1,
    )


def test_methods_of_one_split_share_their_work(compare):
    names, texts = [*LINEAR, "pml-lenfn", "ml-knn", "kernel-ridge"], problem(1800, 10_000, sparse=True)

    compare(
        lambda: fit(names, *texts),
        lambda: [fit([name], *texts) for name in names],
        what="eight shallow methods on one split of texts, against each by itself",
        target=2,
        rounds=1,
        warm_up=False,
    )

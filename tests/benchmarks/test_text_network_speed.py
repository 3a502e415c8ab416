"""`bce` on texts: against scikit-learn's network, and on ten times the rows."""

import time

import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier

import pmlbench
from pmlbench.data.sources import DataOptions, load_dataset
from pmlbench.metrics.ranking import mean_average_precision
from pmlbench.protocol.text_features import fit_tfidf

pytestmark = pytest.mark.benchmark(timer=time.process_time)


@pytest.fixture
def texts(shared):
    """The features, candidates and labels of brighter-deu, shuffled. TF-IDF is fitted on the first 4,400."""
    data = load_dataset("brighter-deu", DataOptions(root=shared / "data" / "real"))
    rows = np.random.default_rng(0).permutation(len(data))
    counts = data.inputs.counts[rows]
    features, candidates = fit_tfidf(counts[:4400])(counts), data.offered[rows]
    fit("bce", features[:40], candidates[:40], epochs=1)  # the first fit imports parts of torch
    return features, candidates, data.labels[rows]


def fit(name, features, candidates, **settings):
    method = pmlbench.create(name, standardize=False, device="cpu", random_state=0, **settings)
    return method.fit(features, candidates)


def test_bce_on_texts(compare, texts):
    features, candidates, labels = texts
    training, fitted = (features[:4400], candidates[:4400]), {}

    compare(
        lambda: fitted.update(ours=fit("bce", *training)),
        lambda: fitted.update(plain=MLPClassifier(early_stopping=True, random_state=0).fit(*training)),
        what="bce on 4,400 texts, against scikit-learn's MLPClassifier with early stopping",
        target=1 / 0.7,
        rounds=1,
        warm_up=False,
    )

    ours, plain = (fitted[key].predict_proba(features[4400:]) for key in ("ours", "plain"))
    print(maps := [mean_average_precision(labels[4400:], one) for one in (ours, plain)])
    assert maps[0] > maps[1] - 0.01


@pytest.mark.filterwarnings("ignore:.*has silenced")
@pytest.mark.parametrize("name", ["bce", "pml-cd"])
def test_ten_times_the_texts(compare, texts, name):
    features, candidates, _ = texts

    compare(
        lambda: fit(name, features[:5000], candidates[:5000]),
        lambda: fit(name, features[:500], candidates[:500]),
        what=f"{name} on 5,000 texts, against 500",
        target=1 / 12,
        rounds=1,
        warm_up=False,
    )

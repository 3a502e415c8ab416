"""The audit on texts: against what a user of cleanlab runs first, and at ten times the rows."""

import time
import timeit
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_union

from pmlbench.blocks.reuse import forget

pytestmark = [
    pytest.mark.benchmark(timer=time.process_time),
    pytest.mark.parametrize("method", ["pml-verdict", "pml-em"]),
]


@cache
def tagged_texts(count):
    """Texts of 30 words that follow Zipf's law, and two typical words for each true label. A tenth are near-copies."""
    draws, chances = np.random.default_rng(0), 1 / np.arange(1, 30_001)
    words = np.array(["".join(draws.choice([*"etaoinshrdlucmfwyp"], draws.integers(3, 10))) for _ in chances])
    typical, labels = draws.choice(words[100:3000], (6, 100)), draws.random((count - count // 10, 6)) < 0.2
    common = draws.choice(words, (len(labels), 30), p=chances / chances.sum())
    rows = [
        [*row, *typical[true][:, draws.integers(100, size=2)].ravel()] for row, true in zip(common, labels, strict=True)
    ]
    texts = [" ".join(row) for row in rows + [row[1:] for row in rows[: count // 10]]]
    return texts, np.vstack([labels, labels[: count // 10]]) | (draws.random((count, 6)) < 0.2)


def command(cli, method, count):
    """Write a file of so many texts, and return what audits it."""
    texts, candidates = tagged_texts(count)
    tags = ["|".join(np.array([*"abcdef"])[row]) for row in candidates]
    pd.DataFrame({"text": texts, "labels": tags}).to_csv(f"{count}.csv", index=False)

    def audit():
        forget()
        assert cli("audit", f"{count}.csv", "--text", "text", "--method", method, "--out", count).status == 0

    return audit


def test_5000_texts(compare, cli, method):
    texts, candidates = tagged_texts(5000)
    command(cli, method, 200)()  # the first audit imports modules

    def plain():
        kinds = {"ngram_range": (1, 2)}, {"analyzer": "char_wb", "ngram_range": (2, 4)}
        parts = (TfidfVectorizer(**kind, min_df=2, max_features=5000, sublinear_tf=True) for kind in kinds)
        features = make_union(*parts).fit_transform(texts)
        for column in candidates.T:
            cross_val_predict(LogisticRegression(), features, column, cv=5, method="predict_proba")

    what = f"audit by {method} on 5,000 texts, over TF-IDF and five-fold logistic regressions"
    compare(command(cli, method, 5000), plain, what=what, target=1, rounds=1, warm_up=False)


def test_ten_times_the_rows(benchmark, report_ratio, cli, method):
    command(cli, method, 200)()
    small = min(timeit.repeat(command(cli, method, 5000), timer=time.process_time, number=1, repeat=2))

    benchmark.pedantic(command(cli, method, 50_000), rounds=1)

    report_ratio(f"audit by {method} on ten times the texts", benchmark.stats["min"], 10 * small, target=10 / 12)

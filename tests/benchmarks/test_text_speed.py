"""TF-IDF and the audit's search for duplicates, against their plain computations."""

import time

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer

from pmlbench.auditing.duplicates import near_duplicates
from pmlbench.blocks.neighbors import nearest_by_cosine
from pmlbench.data.texts import Texts
from pmlbench.protocol.text_features import fit_tfidf

pytestmark = pytest.mark.benchmark(timer=time.process_time)


@pytest.fixture(scope="module")
def strings():
    """5,000 texts of 30 words, whose frequencies follow Zipf's law. A tenth of them repeat another, less a word."""
    draws, chances = np.random.default_rng(0), 1 / np.arange(1, 30_001)
    words = np.array(["".join(draws.choice([*"etaoinshrdlucmfwyp"], draws.integers(3, 10))) for _ in chances])
    rows = [*draws.choice(words, (4500, 30), p=chances / chances.sum())]
    return tuple(" ".join(row) for row in rows + [row[1:] for row in rows[:500]])


def test_tfidf_of_five_folds(compare, strings):
    folds = [(np.flatnonzero(held == 0), np.flatnonzero(held)) for held in np.arange(5000) % 5 == np.c_[:5]]

    def ours():
        counts = Texts(strings).counts
        for fitted, held in folds:
            tfidf = fit_tfidf(counts[fitted])
            tfidf(counts[fitted]), tfidf(counts[held])

    def plain():
        for fitted, held in folds:
            for kind in ({"ngram_range": (1, 2)}, {"analyzer": "char_wb", "ngram_range": (2, 4)}):
                vectorizer = TfidfVectorizer(**kind, min_df=2, max_features=5000, sublinear_tf=True)
                vectorizer.fit_transform(Texts(strings)[fitted]), vectorizer.transform(Texts(strings)[held])

    compare(ours, plain, what="TF-IDF of five folds, over scikit-learn's", target=4, rounds=1)


def test_duplicate_search(compare, strings):
    features = fit_tfidf(strings)(strings)

    def plain():
        rows = torch.from_numpy(features.toarray())
        nearest_by_cosine(rows - rows.mean(dim=0), 10)

    what = "the audit's duplicate search, over comparing all pairs"
    compare(lambda: near_duplicates(features, None, 5), plain, what=what, target=10, rounds=1)

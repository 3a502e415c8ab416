import numpy as np
import pytest
from scipy.sparse import hstack
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import normalize

from pmlbench.data import texts as texts_module
from pmlbench.data.term_counts import count_terms
from pmlbench.data.texts import Texts
from pmlbench.problem.loader import Loader
from pmlbench.problem.prepare import OwnCandidates, prepare
from pmlbench.protocol import text_features
from pmlbench.protocol.text_features import fit_tfidf
from pmlbench.runner.setting import setting
from pmlbench.runner.suite import load_suite

KINDS = [{"ngram_range": (1, 2)}, {"analyzer": "char_wb", "ngram_range": (2, 4)}]
WORDS = ["ΟΔΟΣ", "οδός.", "İz", "a", "ab", "AB,", "日本語の文", "\ud83d", "x\0y", "it's", "banana", "bandana", "42"]


@pytest.fixture
def texts():
    draws = np.random.default_rng(0)
    spaces = [" ", "  ", "\t", "\n", "\u00a0", "\x1c"]
    words = [[WORDS[number] for number in draws.integers(len(WORDS), size=row % 7)] for row in range(60)]
    return Texts(tuple(spaces[row % 6].join(some) for row, some in enumerate(words)))


@pytest.mark.parametrize("fewest_rows", [1, 2])
def test_counts_are_scikit_learns(texts, fewest_rows):
    counted = count_terms(texts.strings, fewest_rows)

    for kind, terms, counts in zip(KINDS, counted.terms, counted.counts, strict=True):
        counter = CountVectorizer(**kind, min_df=fewest_rows)
        assert np.array_equal(counts.toarray(), counter.fit_transform(texts.strings).toarray())
        assert terms == counter.get_feature_names_out().tolist()


def test_features_from_the_counts_of_all_rows_are_fitted_on_the_given_rows_alone(texts, monkeypatch):
    monkeypatch.setattr(text_features, "_WEIGHTED_ROWS", 16)
    fitted, others = np.arange(20, 0, -1), np.arange(21, 60)
    plain = [TfidfVectorizer(**kind, min_df=2, sublinear_tf=True).fit(texts[fitted]) for kind in KINDS]

    tfidf = fit_tfidf(texts.counts[fitted])

    assert tfidf.vocabularies == [part.get_feature_names_out().tolist() for part in plain]
    expected = normalize(hstack([part.transform(texts[others]) for part in plain])).toarray()
    np.testing.assert_allclose(tfidf(texts.counts[others]).toarray(), expected, atol=1e-6)
    np.testing.assert_allclose(tfidf(texts[others[:2]]).toarray(), expected[:2], atol=1e-6)  # most terms are absent


def test_the_terms_in_most_fitted_rows_are_kept_and_ties_go_by_spelling(monkeypatch):
    monkeypatch.setattr(text_features, "_MOST_TERMS", 2)
    texts = Texts(("zz", "zz", "zz", "yy", "yy", "xx", "xx", *["ww"] * 5))

    assert fit_tfidf(texts.counts[np.arange(7)]).vocabularies[0] == ["xx", "zz"]


def test_all_seeds_share_one_count(tmp_path, monkeypatch):
    path, calls, loader = tmp_path / "notes.csv", [], Loader()
    path.write_text("text,a,b\n" + "".join(f"note number {row},{row % 2},{1 - row % 2}\n" for row in range(30)))
    monkeypatch.setattr(texts_module, "count_terms", lambda *given: calls.append(given) or count_terms(*given))
    suite = load_suite(dataset=[str(path)], method=["ridge"], text="text", labels="a,b", noise="uniform:0.2")
    ref, protocol, _ = setting(suite, str(path), loader)

    for seed in range(3):
        split, _ = prepare(loader, ref, OwnCandidates(validates=True), protocol, seed)
        assert len(split.inputs(split.fit)) + len(split.inputs(split.validation)) == 30

    assert len(calls) == 1

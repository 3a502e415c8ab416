"""How often each term is in each text. Counting learns nothing from other rows, so all splits share one count."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.sparse import csr_array

from pmlbench.arrays import Indices


@dataclass(frozen=True, eq=False)
class TermCounts:
    """The sorted terms of each of two kinds, and their counts [n, terms].

    Runs of characters work in any script, those without spaces too. Words and word pairs add what those cannot see.
    """

    terms: list[list[str]]
    counts: list[csr_array]

    def __getitem__(self, rows: Indices | slice) -> "TermCounts":
        return TermCounts(self.terms, [counts[rows] for counts in self.counts])

    def of(self, kind: int, vocabulary: Sequence[str]) -> csr_array:
        """Return the counts [n, len(vocabulary)] of these terms of one kind."""
        counts, terms = self.counts[kind], self.terms[kind]
        columns = dict(zip(terms, count()))
        padded = csr_array((counts.data, counts.indices, counts.indptr), shape=(counts.shape[0], len(terms) + 1))
        return padded[:, [columns.get(term, len(terms)) for term in vocabulary]]  # the last column is empty


def count_terms(texts: Sequence[str], fewest_rows: int = 1) -> TermCounts:
    """Return what scikit-learn's `CountVectorizer` gives for each kind of term, with `fewest_rows` as its `min_df`."""
    from sklearn.feature_extraction.text import CountVectorizer

    words_of = CountVectorizer(ngram_range=(1, 2)).build_analyzer()
    runs_of = CountVectorizer(analyzer="char_wb", ngram_range=(2, 4), lowercase=False).build_analyzer()
    words, word_counts = _common(*_tally(map(words_of, texts)), fewest_rows)
    # No run crosses a space, so a text's runs are the sum of its tokens'. Each distinct token is cut up only once.
    tokens, token_counts = _tally(text.lower().split() for text in texts)
    runs, runs_in_tokens = _tally(map(runs_of, tokens))
    runs, run_counts = _common(runs, token_counts @ runs_in_tokens, fewest_rows)
    return TermCounts([words, runs], [word_counts, run_counts])


def _tally(rows: Iterable[list[str]]) -> tuple[list[str], csr_array]:
    """Return the distinct terms, and their counts [rows, terms]."""
    numbers: dict[str, int] = defaultdict(count().__next__)
    columns, ends = array("i"), array("i", [0])
    for terms in rows:
        columns.extend(map(numbers.__getitem__, terms))
        ends.append(len(columns))
    counts = csr_array(
        (np.ones(len(columns), np.int32), np.array(columns), np.array(ends)), (len(ends) - 1, len(numbers))
    )
    counts.sum_duplicates()
    return list(numbers), counts


def _common(terms: list[str], counts: csr_array, fewest_rows: int) -> tuple[list[str], csr_array]:
    kept = sorted(np.flatnonzero(np.bincount(counts.indices) >= fewest_rows).tolist(), key=terms.__getitem__)
    counts = counts[:, kept]
    counts.sort_indices()
    return [terms[column] for column in kept], counts

"""From texts to features: TF-IDF with a vocabulary of the fitted rows, or a pretrained sentence encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from pmlbench.arrays import Floats
from pmlbench.data import cache
from pmlbench.data.term_counts import TermCounts, count_terms
from pmlbench.data.texts import FEWEST_ROWS, Texts, composed
from pmlbench.errors import InputError
from pmlbench.protocol.pretrained_encoders import (
    current_revision,
    embed,
    embed_whole,
    is_of_folder,
    load_encoder,
    name_and_revision,
)

TFIDF = "tfidf"
_MOST_TERMS = 5000  # of each kind, so that methods which need dense features can run too
MOST_FEATURES = 2 * _MOST_TERMS
_BLOCK_ROWS = 256
_WEIGHTED_ROWS = 8192  # at a time


@dataclass(frozen=True, eq=False)
class TfIdf:
    """Sublinear counts of each kind of term, times their inverse document frequencies, in rows of length 1."""

    vocabularies: list[list[str]]
    weights: list[Floats]
    composes: bool = True  # false only in a saved model whose vocabulary was taken from decomposed texts

    def __call__(self, texts: Sequence[str] | TermCounts) -> csr_array:
        """Return the features of texts, or of rows of the counts that were fitted on."""
        from sklearn.preprocessing import normalize
        from sklearn.utils import gen_batches

        if not isinstance(texts, TermCounts):
            texts = count_terms(composed(texts) if self.composes else texts)
        size = texts.counts[0].shape[0]
        if size > _WEIGHTED_ROWS:  # the steps in float64 would take several times the result's memory
            return vstack([self(texts[block]) for block in gen_batches(size, _WEIGHTED_ROWS)], format="csr")
        parts = []
        for kind, (terms, weights) in enumerate(zip(self.vocabularies, self.weights, strict=True)):
            if terms:
                counts = texts.of(kind, terms)
                counts.data = (1 + np.log(counts.data)) * weights[counts.indices]
                parts.append(normalize(counts, copy=False))
        return csr_array(normalize(hstack(parts, format="csr"), copy=False), dtype=np.float32)


def fit_tfidf(texts: Sequence[str] | TermCounts) -> TfIdf:
    counted = texts if isinstance(texts, TermCounts) else Texts(tuple(texts)).counts
    vocabularies, weights = [], []
    for terms, counts in zip(counted.terms, counted.counts, strict=True):
        rows = np.bincount(counts.indices)
        # A stable sort, since scikit-learn's `max_features` breaks ties differently on different processors.
        kept = np.sort(np.argsort(-rows, kind="stable")[: min(_MOST_TERMS, np.sum(rows >= FEWEST_ROWS))])
        vocabularies.append([terms[column] for column in kept])
        weights.append(1 + np.log((1 + counts.shape[0]) / (1 + rows[kept])))
    if not any(vocabularies):
        raise InputError("no word or run of characters is in two training texts; check --text, or give more rows.")
    return TfIdf(vocabularies, weights)


@dataclass
class SentenceEncoder:
    """A sentence-transformers model at one revision. It is fitted on none of the rows, and gives rows of length 1."""

    name: str  # a published model or a folder
    # Left empty, it is that of NAME@REVISION, or else the current one. None stands for a run or a saved model that
    # recorded no revision. Those were trained on texts that were cut at the window, and so their texts still are.
    revision: str | None = ""

    def __post_init__(self) -> None:
        if self.revision == "":
            self.name, pinned = name_and_revision(self.name)
            self.revision = pinned or current_revision(self.name)

    @classmethod
    def of(cls, identity: str, place: str | None = None) -> Self:
        """Return the encoder of a run's `identity`, which is at `place` or else goes by its name."""
        name, revision = name_and_revision(identity)
        return cls(name_and_revision(place or name)[0], revision)

    @property
    def identity(self) -> str:
        """NAME@REVISION, where a folder goes by its own name, without its path."""
        name = Path(self.name).resolve().name if is_of_folder(self.revision) else self.name
        return f"{name}@{self.revision}" if self.revision else name

    def __call__(self, texts: Sequence[str], device: str = "cpu") -> Floats:
        whole = [text.encode(errors="replace").decode() for text in composed(texts)]  # tokenizers refuse half an emoji
        return (embed_whole if self.revision else embed)(load_encoder(self.name, self.revision, device), whole)

    def cached(self, texts: Texts, device: str) -> Floats:
        """Return every text's embedding. Once they are in the cache, the model is not loaded."""
        key = {"texts": texts.digest, "encoder": self.identity}
        width = int(cache.text("width", key, lambda: str(self([""], device).shape[1])))
        return cache.array(
            "embeddings",
            key,
            shape=(len(texts), width),
            dtype=np.float32,
            compute=lambda rows: self(texts.strings[rows.start : rows.stop], device),
            block_rows=_BLOCK_ROWS,
        )

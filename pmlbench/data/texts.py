"""Texts as a data set's inputs."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from pmlbench.arrays import Indices
from pmlbench.data.term_counts import TermCounts, count_terms
from pmlbench.digests import digest_json

FEWEST_ROWS = 2  # that hold a term, for it to be a feature


def composed(texts: Iterable[str]) -> list[str]:
    """Return the texts in NFC, where "é" is the same whether it was stored as one character or as two."""
    return [unicodedata.normalize("NFC", text) for text in texts]


@dataclass(frozen=True, eq=False)
class Texts:
    """One text a row. The protocol turns them into features."""

    strings: tuple[str, ...]
    column: str = "text"  # where a user's file holds them

    def __len__(self) -> int:
        return len(self.strings)

    def __getitem__(self, rows: Indices) -> list[str]:
        return [self.strings[row] for row in rows]

    @cached_property
    def counts(self) -> TermCounts:
        return count_terms(composed(self.strings), FEWEST_ROWS)

    @cached_property
    def digest(self) -> str:
        return digest_json(composed(self.strings))

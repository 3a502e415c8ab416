"""Sentences labelled with the types of named entity that they mention. Experts gave the truth."""

import io
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from pmlbench.arrays import Indices
from pmlbench.data.citations import cite
from pmlbench.data.groups import numbers_of
from pmlbench.data.pinned_texts import LABELS_KEPT, PinnedTexts, Row
from pmlbench.data.sources import register_dataset

Sentence = list[tuple[str, str]]  # each token, with its entity's type or ""

_STRAY_TAG = re.compile(r"/(LOC|[BI](-[A-Z]*)?)$")  # which the crowd's tool left on some tokens
_BIBLE = range(642, 2422)  # OntoNotes marks no entity in these passages
_BLOCK_ROWS = 100


@register_dataset("conll-crowd")
class CoNLLCrowd(PinnedTexts):
    """6,056 sentences of news, with 4 entity types. 47 crowd workers gave the candidates."""

    title, family, folder = "CoNLL-Crowd", "entities", "real/conll-crowd"
    citation, bibtex = cite(
        "rodrigues2014sequence",
        "Rodrigues, Filipe and Pereira, Francisco and Ribeiro, Bernardete",
        "Sequence Labeling with Multiple Annotators",
        "Machine Learning",
        2014,
        "article",
    )
    licence = (
        "The text is Reuters', and may not be passed on. The truth is CoNLL-2003's (Tjong Kim Sang and De Meulder). "
        "This is a third party's copy."
    )
    rule = (
        "A type is a candidate if any worker marked it in the sentence. A worker's file is left out if its text "
        "differs from the experts'. It has no split, and a document's sentences stay in one fold."
    )

    caveats = ("In CoNLL-Crowd, short lines such as datelines recur in many documents, and so in several folds.",)

    def groups(self, lines: list[dict[str, str]]) -> Indices:
        return numbers_of(line["doc"] for line in lines)

    def rows(self, exports: Iterable[bytes]) -> Iterator[Row]:
        """Folders are named after workers, whose ids are not kept."""
        (export,) = exports
        archive, gold, marked = zipfile.ZipFile(io.BytesIO(export)), {}, defaultdict(list)
        for path in sorted(name for name in archive.namelist() if name.endswith(".txt")):
            _, part, kind, *_, document = path.split("/")
            sentences = _sentences(archive.read(path).decode("latin-1"))
            if kind == "ground_truth":
                gold[part, document] = sentences
            else:
                marked[part, document].append(_by_character(sentences))
        for number, (key, sentences) in enumerate(gold.items()):
            text, _ = _by_character(sentences)
            workers, end = [types for characters, types in marked[key] if characters == text], 0
            for sentence in sentences if workers else ():
                start, end = end, end + sum(len(token) for token, _ in sentence)
                yield Row(
                    {"doc": number, "text": " ".join(token for token, _ in sentence), "workers": len(workers)},
                    candidates={kind for types in workers for kind in types[start:end]} - {""},
                    truth={kind for _, kind in sentence} - {""},
                )


def _sentences(text: str) -> list[Sentence]:
    """A line has a token and its tag, such as "York I-LOC". A blank line ends a sentence."""
    blocks = [[line.split() for line in block.split("\n")] for block in re.split(r"\n\s*\n", text)]
    sentences = [
        [(_STRAY_TAG.sub("", line[0]), line[1].partition("-")[2]) for line in block if len(line) == 2]
        for block in blocks
    ]
    return [sentence for sentence in sentences if sentence]


def _by_character(sentences: list[Sentence]) -> tuple[str, list[str]]:
    """Return the text without white space, and each character's type. Workers' files split tokens in other places."""
    tokens = [token for sentence in sentences for token in sentence]
    return "".join(token for token, _ in tokens), [kind for token, kind in tokens for _ in token]


@register_dataset("ontonotes-rules")
class OntoNotesRules(PinnedTexts):
    """3,220 sentences, with 15 entity types. 17 labelling functions gave the candidates."""

    title, family, folder = "OntoNotes-Rules", "entities", "real/ontonotes-rules"
    citation, bibtex = cite(
        "zhang2021wrench",
        "Zhang, Jieyu and others",
        "WRENCH: A Comprehensive Benchmark for Weak Supervision",
        "NeurIPS Datasets and Benchmarks",
        2021,
    )
    licence = "The text and the truth are OntoNotes' (Weischedel and others, 2013), under the LDC's licence."
    rule = (
        "It is WRENCH's validation part, without the Bible passages. A type is a candidate if any function marked it. "
        f"{LABELS_KEPT} It has no split. Documents are not marked, so blocks of {_BLOCK_ROWS} rows stay in one fold."
    )

    def groups(self, lines: list[dict[str, str]]) -> Indices:
        return np.arange(len(lines)) // _BLOCK_ROWS

    def rows(self, exports: Iterable[bytes]) -> Iterator[Row]:
        (export,) = exports
        for number, sentence in json.loads(export).items():
            if int(number) not in _BIBLE:
                yield Row(
                    {"id": number, "text": " ".join(sentence["data"]["text"])},
                    candidates={kind for spans in sentence["weak_labels"] for _, _, kind in spans},
                    truth={kind for _, _, kind in sentence["label"]},
                )

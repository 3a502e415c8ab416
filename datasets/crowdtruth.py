"""CrowdTruth: about 15 crowd workers each ticked every relation that a sentence states between two marked terms.

The makers' exports hold workers' addresses and ids. A download keeps only two tables without them: units.csv has a line
for each sentence and pair of terms, and judgments.csv a line for each answer.
"""

import csv
import io
import re
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from pmlbench.arrays import Binary, Indices
from pmlbench.data.citations import cite
from pmlbench.data.dataset import Dataset
from pmlbench.data.lists import records, records_as_csv
from pmlbench.data.pinned import PinnedSource
from pmlbench.data.sources import register_dataset
from pmlbench.data.texts import Texts
from pmlbench.errors import InputError

UNITS, JUDGMENTS = "units.csv", "judgments.csv"
MARKS = ("TERMA", "TERMB")
_AUTHORS = "Dumitrache, Anca and Aroyo, Lora and Welty, Chris"


class Answer(NamedTuple):
    """A line of an export."""

    unit: Hashable
    worker: Hashable
    ticked: str
    description: dict[str, str]  # of the unit: its line in units.csv


class _CrowdTruth(PinnedSource):
    domain, family = "text", "CrowdTruth"
    files = (UNITS, JUDGMENTS)
    licence = "The makers' repository states none. Cite the makers."
    caveats = (
        "In CrowdTruth the truth is a vote among the same raters whose answers are the candidates, so a false "
        "candidate is a minority's opinion, and not always a mistake.",
        "CrowdTruth's truth here is a plain vote; its makers also remove spammers or weight raters by quality.",
    )
    merged: ClassVar[dict[str, str]] = {}  # answers that count as another
    dropped: ClassVar[tuple[str, ...]]  # answers that are no label

    def is_true(self, votes: Indices, workers: Indices) -> Binary:
        """Return the truth [n, answers], from the votes for every answer and each unit's workers [n, 1]."""
        raise NotImplementedError

    def answer(self, line: dict[str, str]) -> Answer:
        raise NotImplementedError

    def read(self, folder: Path) -> Dataset:
        units = {line["unit"]: line for line in records(folder / UNITS, "unit", "term1", "term2", "sentence")}
        rows, judged = {unit: row for row, unit in enumerate(units)}, []
        for line in records(folder / JUDGMENTS, "unit", "relations"):
            if line["unit"] not in rows:
                raise InputError(f"{folder / JUDGMENTS} judges unit {line['unit']}, which {UNITS} lacks; restore both.")
            judged.append((rows[line["unit"]], {self.merged.get(one, one) for one in line["relations"].split("|")}))
        answers = sorted({answer for _, ticked in judged for answer in ticked} - {""})
        votes = np.zeros((len(units), len(answers)), np.intp)
        np.add.at(votes, [row for row, _ in judged], [[answer in ticked for answer in answers] for _, ticked in judged])
        workers = np.bincount([row for row, _ in judged], minlength=len(units))[:, None]
        kept = [column for column, answer in enumerate(answers) if answer not in self.dropped]
        return Dataset(
            name=self.name,
            inputs=Texts(tuple(marked(unit["sentence"], unit["term1"], unit["term2"]) for unit in units.values())),
            label_names=tuple(answers[column] for column in kept),
            labels=self.is_true(votes, workers)[:, kept].astype(np.int32),
            candidates=(votes[:, kept] > 0).astype(np.int32),
            reading=(f"each text is the sentence, with its two terms replaced by {' and '.join(MARKS)}",),
        )

    def derive(self, exports: Iterable[bytes]) -> dict[str, bytes]:
        """Units and workers are numbered as they first appear. A unit's first line describes it."""
        descriptions: dict[Hashable, dict[str, str]] = {}
        ticks: dict[Hashable, dict[int, str]] = {}
        workers: dict[Hashable, int] = {}
        for export in exports:
            for answer in map(self.answer, csv.DictReader(io.StringIO(export.decode(), newline=""))):
                descriptions.setdefault(answer.unit, answer.description)
                relations = "|".join(sorted(set(re.findall(r"[\w:]+", answer.ticked.lower()))))
                worker = workers.setdefault(answer.worker, len(workers))
                ticks.setdefault(answer.unit, {}).setdefault(worker, relations)  # a worker's first answer counts
        return {
            UNITS: records_as_csv([{"unit": unit} | line for unit, line in enumerate(descriptions.values())]),
            JUDGMENTS: records_as_csv(
                [
                    {"unit": unit, "worker": worker, "relations": relations}
                    for unit, by_worker in enumerate(ticks.values())
                    for worker, relations in by_worker.items()
                ]
            ),
        }


@register_dataset("crowdtruth-open")
class CrowdTruthOpen(_CrowdTruth):
    """4,100 sentences from news and Wikipedia, with real candidates among 16 relations."""

    title, folder = "CrowdTruth-Open", "real/crowdtruth-open"
    citation, bibtex = cite(
        "dumitrache2018semantic",
        _AUTHORS,
        "Crowdsourcing Semantic Label Propagation in Relation Classification",
        "FEVER Workshop at EMNLP",
        2018,
    )
    rule = "A relation is a candidate if any worker ticked it, and true if more than half did. It has no split."
    merged = {"per:alternate_names": "org:alternate_names"}  # as the makers do, who also drop per:age
    dropped = ("none", "per:age")

    def is_true(self, votes: Indices, workers: Indices) -> Binary:
        return (2 * votes > workers).astype(np.int32)

    def answer(self, line: dict[str, str]) -> Answer:
        """The exports come from two platforms: Amazon Mechanical Turk and CrowdFlower."""
        if "WorkerId" in line:
            platform, start, worker, ticked = "AMT", "Input.", line["WorkerId"], line["Answer.Q1"]
        else:  # some lines have the answer in one of its two columns alone
            platform, start, worker, ticked = "CF", "", line["_worker_id"], line["relations"] or line["rellist"]
        unit = line[f"{start}sent_id"]
        description = {"sent_id": unit, "platform": platform, "seed_relations": line[f"{start}relation"]}
        description |= {key: line[start + key] for key in ("b1", "e1", "b2", "e2", "term1", "term2", "sentence")}
        return Answer(unit, (platform, worker), ticked, description)


@register_dataset("crowdtruth-medical")
class CrowdTruthMedical(_CrowdTruth):
    """3,260 sentences from PubMed, with real candidates among 12 medical relations."""

    title, folder = "CrowdTruth-Medical", "real/crowdtruth-medical"
    citation, bibtex = cite(
        "dumitrache2018medical",
        _AUTHORS,
        "Crowdsourcing Ground Truth for Medical Relation Extraction",
        "ACM Transactions on Interactive Intelligent Systems",
        2018,
        "article",
    )
    rule = (
        "A relation is a candidate if any worker ticked it. It is true if its votes are at least half of the "
        "Euclidean length of the votes for all 14 answers, the makers' threshold. It has no split."
    )
    dropped = ("none", "other")

    def is_true(self, votes: Indices, workers: Indices) -> Binary:
        # votes / length ≥ 0.5, squared so that no rounding decides a tie
        return ((4 * votes**2 >= (votes**2).sum(axis=1, keepdims=True)) & (votes > 0)).astype(np.int32)

    def answer(self, line: dict[str, str]) -> Answer:
        unit = line["sentence"], line["term1"], line["term2"]  # a sent_id is ambiguous in these exports
        description = {key: line[key] for key in ("sent_id", "term1", "term2", "sentence")}
        return Answer(unit, line["_worker_id"], line["relations"], description)


def marked(sentence: str, first: str, second: str) -> str:
    """Replace the terms, found by their text: the exports' offsets follow no single convention."""
    marks = {second: MARKS[1], first: MARKS[0]}
    patterns = []
    for term in sorted(filter(None, marks), key=len, reverse=True):  # one term may hold the other
        whole_words = rf"(?<!\w){re.escape(term)}(?!\w)"
        patterns.append(whole_words if re.search(whole_words, sentence) else re.escape(term))
    return re.sub("|".join(patterns), lambda match: marks[match[0]], sentence) if patterns else sentence

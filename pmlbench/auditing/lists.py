"""An audit's findings as lists: the sample, the candidates, the labels that seem missing, and each label's figures."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np

from pmlbench.arrays import Binary, Indices
from pmlbench.auditing import SAMPLE_SIZE
from pmlbench.auditing.judging import Audit
from pmlbench.auditing.reviews import row_keys
from pmlbench.data import audit_endings as endings
from pmlbench.data.dataset import Dataset
from pmlbench.data.texts import Texts
from pmlbench.text import as_csv, matrix_as_csv, shortened

Line = dict[str, Any]

MOST_CHARACTERS = 30_000  # of a text in the sample; a spreadsheet's cell holds little more
_VERDICTS = {1: "true", 0: "false"}
_DIGITS = 6
_PLAIN_COPY = Path("labels.csv")


@dataclass(frozen=True, eq=False)
class Findings:
    data: Dataset
    audit: Audit
    threshold: float | None
    missing_threshold: float
    sample_size: int = SAMPLE_SIZE

    @cached_property
    def cleaned(self) -> Binary:
        return self.audit.cleaned(self.threshold)

    @cached_property
    def candidate_pairs(self) -> Indices:
        """Each candidate's row and label: most doubtful first, and those with no probability last."""
        return self._pairs(self.audit.candidates == 1, 1)

    @cached_property
    def missing_pairs(self) -> Indices:
        """Likeliest first. A pair with a verdict is always listed, so that the list keeps it."""
        listed = (self.audit.probabilities > self.missing_threshold) | ~np.isnan(self.audit.verdicts)
        return self._pairs(listed & (self.audit.candidates == 0), -1)

    @cached_property
    def sample_rows(self) -> Indices:
        """The rows to check, in order. They include all that have been checked."""
        sample = self.audit.sample
        return sample.to_check(max(self.sample_size, sample.size + sample.skipped))

    @cached_property
    def sample_pairs(self) -> Indices:
        """Their candidates, and any label that was added to them."""
        rows = self.sample_rows
        positions, labels = np.nonzero(self.audit.candidates[rows] | (self.audit.verdicts[rows] == 1))
        return np.c_[rows[positions], labels]

    @cached_property
    def label_lines(self) -> list[Line]:
        candidates = self.audit.candidates
        counts, removed = candidates.sum(axis=0).tolist(), (candidates > self.cleaned).sum(axis=0).tolist()
        false = (candidates * (1 - self.audit.probabilities)).sum(axis=0)
        return [
            {
                "label": name,
                "candidates": counts[label],
                "noise_rate": _figure(self.audit.noise_rates[label]),
                "expected_false": None if label in self.audit.unjudged else round(float(false[label]), 1),
                "removed": removed[label],
                "left_alone_because": self.audit.unjudged.get(label),
            }
            for label, name in enumerate(self.data.label_names)
        ]

    @cached_property
    def row_names(self) -> tuple[str, ...]:
        return self.data.names_of_rows()

    @cached_property
    def row_keys(self) -> list[str]:
        return row_keys(self.data)

    @cached_property
    def row_numbers(self) -> list[int]:
        return self.data.numbers_of_rows()

    def as_lists(self) -> dict[str, str]:
        """Return each list as CSV, by the ending of its file's name."""
        lists = {
            endings.CANDIDATES: self._columns(self.candidate_pairs, "probability", "kept", "verdict"),
            endings.MISSING: self._columns(self.missing_pairs, "probability", "verdict"),
            endings.LABELS: {key: [line[key] for line in self.label_lines] for key in self.label_lines[0]},
            endings.SAMPLE: self._sample_columns(),
        }
        return {end: as_csv([columns, *zip(*columns.values(), strict=True)]) for end, columns in lists.items()}

    def cleaned_files(self) -> dict[Path, bytes]:
        """Return the user's label files with the changes made, or a plain table for a data set that has none."""
        if self.data.rewrite:
            files = self.data.rewrite(self.cleaned - self.audit.candidates)
            return dict(zip(_short_names(list(files)), files.values(), strict=True))
        table = matrix_as_csv(self.cleaned.tolist(), self.data.label_names, self.row_names, self.row_numbers)
        return {_PLAIN_COPY: table.encode()}

    def _pairs(self, chosen: Any, direction: int) -> Indices:
        order = np.argsort(direction * self.audit.probabilities[chosen], kind="stable")
        return np.argwhere(chosen)[order]

    def _columns(self, pairs: Indices, *keys: str) -> dict[str, list[Any]]:
        (rows, labels), at = pairs.T.tolist(), tuple(pairs.T)
        names = {"name": [self.row_names[row] for row in rows]} if self.row_names else {}
        values = {
            "probability": [*map(_figure, self.audit.probabilities[at].tolist())],
            "kept": self.cleaned[at].tolist(),
            "verdict": [*map(_VERDICTS.get, self.audit.verdicts[at].tolist())],
        }
        numbers, labels = [self.row_numbers[row] for row in rows], [self.data.label_names[label] for label in labels]
        return {"row": numbers, **names, "label": labels} | {key: values[key] for key in keys}

    def _sample_columns(self) -> dict[str, list[Any]]:
        """They leave out the model's opinion, which would sway the verdicts that are to test it."""
        columns, rows = self._columns(self.sample_pairs, "verdict"), self.sample_pairs[:, 0]
        if isinstance(texts := self.data.inputs, Texts):
            columns["text"] = [shortened(_one_line(texts.strings[row]), MOST_CHARACTERS) for row in rows]
        keys = {"key": [self.row_keys[row] for row in rows]} if self.row_keys else {}
        return columns | {"seed": [self.audit.sample.seed] * len(rows)} | keys


def copy_names(data: Dataset) -> list[Path]:
    return _short_names(data.files) if data.rewrite else [_PLAIN_COPY]


def _short_names(paths: Sequence[Path]) -> list[Path]:
    """Return each file's name or, where two share one, its path from the folder that holds them all."""
    if len({path.name.lower() for path in paths}) == len(paths):
        return [Path(path.name) for path in paths]
    whole = [path.resolve() for path in paths]
    return [path.relative_to(os.path.commonpath(whole)) for path in whole]


def _one_line(text: str) -> str:
    return " ".join(text.replace("\0", " ").split())  # with a NUL, the file would not be read back as text


def _figure(value: float) -> float | None:
    return None if isnan(value) else float(f"{value:.{_DIGITS}g}")

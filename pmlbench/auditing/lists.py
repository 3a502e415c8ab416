"""An audit's findings as lists: the candidates, the labels that seem missing, and each label's figures."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pmlbench.arrays import Binary, Indices
from pmlbench.auditing.judging import Audit
from pmlbench.data import audit_endings as endings
from pmlbench.data.dataset import Dataset
from pmlbench.text import as_csv, matrix_as_csv

Line = dict[str, Any]

_VERDICTS = {1: "true", 0: "false"}
_DIGITS = 6
_PLAIN_COPY = Path("labels.csv")

CAVEAT = (
    "The noise rates and probabilities are estimates, and can be far too high or far too low: candidates alone cannot "
    "tell false tags from true ones that are hard to predict. Only checking some candidates can."
)


@dataclass(frozen=True, eq=False)
class Findings:
    data: Dataset
    audit: Audit
    threshold: float | None
    missing_threshold: float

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
    def candidates(self) -> list[Line]:
        pairs = self.candidate_pairs.tolist()
        return [self._line(*pair) | {"kept": int(self.cleaned[*pair]), **self._verdict(*pair)} for pair in pairs]

    @cached_property
    def missing(self) -> list[Line]:
        return [self._line(*pair) | self._verdict(*pair) for pair in self.missing_pairs.tolist()]

    @cached_property
    def label_lines(self) -> list[Line]:
        candidates = self.audit.candidates
        false = (candidates * (1 - self.audit.probabilities)).sum(axis=0)
        return [
            {
                "label": name,
                "candidates": int(candidates[:, label].sum()),
                "noise_rate": _figure(self.audit.noise_rates[label]),
                "expected_false": None if label in self.audit.unjudged else round(float(false[label]), 1),
                "removed": int((candidates[:, label] > self.cleaned[:, label]).sum()),
                "left_alone_because": self.audit.unjudged.get(label),
            }
            for label, name in enumerate(self.data.label_names)
        ]

    @cached_property
    def row_names(self) -> tuple[str, ...]:
        return self.data.names_of_rows()

    @cached_property
    def row_numbers(self) -> list[int]:
        return self.data.numbers_of_rows()

    def as_lists(self) -> dict[str, str]:
        """Return each list as CSV, by the ending of its file's name."""
        pair = ["row", *["name"] * bool(self.row_names), "label", "probability"]
        lists = {
            endings.CANDIDATES: ([*pair, "kept", "verdict"], self.candidates),
            endings.MISSING: ([*pair, "verdict"], self.missing),
            endings.LABELS: ([*self.label_lines[0]], self.label_lines),
        }
        return {end: as_csv([keys, *map(dict.values, lines)]) for end, (keys, lines) in lists.items()}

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

    def _line(self, row: int, label: int) -> Line:
        name = {"name": self.row_names[row]} if self.row_names else {}
        probability = _figure(self.audit.probabilities[row, label])
        return {"row": self.row_numbers[row], **name, "label": self.data.label_names[label], "probability": probability}

    def _verdict(self, row: int, label: int) -> Line:
        return {"verdict": _VERDICTS.get(self.audit.verdicts[row, label])}


def copy_names(data: Dataset) -> list[Path]:
    return _short_names(data.files) if data.rewrite else [_PLAIN_COPY]


def _short_names(paths: Sequence[Path]) -> list[Path]:
    """Return each file's name or, where two share one, its path from the folder that holds them all."""
    if len({path.name.lower() for path in paths}) == len(paths):
        return [Path(path.name) for path in paths]
    whole = [path.resolve() for path in paths]
    return [path.relative_to(os.path.commonpath(whole)) for path in whole]


def _figure(value: float) -> float | None:
    return None if np.isnan(value) else float(f"{value:.{_DIGITS}g}")

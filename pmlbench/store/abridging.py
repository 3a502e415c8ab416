"""Records without what no table shows, so that a lean board stays small enough for git."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from pmlbench.store.record import SHORT_DIGEST, Bins, Record

_DIGITS = 6  # of a fraction; no rendering shows more
_NO_BINS = Bins(pairs=(), positives=(), sums=())
_MAIN_METRICS = ("map", "ece", "calibrated_ece")


def passed_over(records: Iterable[Record]) -> set[str]:
    """Return the trials that no tuning budget selects, since an earlier one has as good a selection score."""
    found, best = set(), defaultdict[tuple[str, int], float](lambda: -math.inf)
    for record in sorted(records, key=lambda record: record.spec.trial):
        search = record.spec.cell, record.spec.seed
        if record.selection_score <= best[search]:
            found.add(record.spec.id)
        best[search] = max(best[search], record.selection_score)
    return found


def abridged(record: Record, *, is_passed_over: bool = False) -> Record:
    """Return a record without per-class AP, the last digits and, after seed 0, curves and bins.

    A trial that is passed over keeps only the main metrics.
    """
    kept = [name for name in record.measured.metrics if name in _MAIN_METRICS or not is_passed_over]
    metrics = {name: round(record.measured.metrics[name], _DIGITS) for name in kept}
    measured: dict[str, Any] = {"metrics": metrics, "class_ap": ()}
    others: dict[str, Any] = {"scores_digest": record.scores_digest[:SHORT_DIGEST]}
    if record.spec.seed or is_passed_over:
        measured["reliability"] = _NO_BINS
        others["curves"] = {name: values for name, values in record.curves.items() if name == "noise_rate"}
        weighting = None if is_passed_over else record.weighting
        others["weighting"] = weighting and weighting.model_copy(update={"bins": _NO_BINS})
    return record.model_copy(update={"measured": record.measured.model_copy(update=measured), **others})


def is_abridged(record: Record) -> bool:
    return not record.measured.class_ap

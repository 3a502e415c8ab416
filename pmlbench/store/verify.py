"""Checking that a store's figures are what its scores give."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pmlbench.digests import digest_binary, digest_json
from pmlbench.errors import InputError
from pmlbench.protocol.noise import add_noise
from pmlbench.store.abridging import is_abridged
from pmlbench.store.folder import RECORD, SCORES, Store
from pmlbench.store.record import Record

_TOLERANCE = 1e-6
_CURE = "delete its folder, and run it again"


@dataclass
class Verdict:
    recomputed: int = 0
    not_recomputed: int = 0  # records with no score file, as on a published board
    faults: list[str] = field(default_factory=list)


def verify(store: Store) -> Verdict:
    verdict, records = Verdict(), []
    for run in store.runs():
        record = store.record(run)
        if record is None:
            if store.file(run, RECORD).exists():
                verdict.faults.append(
                    f"{store.file(run, RECORD)} is damaged, or was edited after it was written; {_CURE}."
                )
            continue
        records.append(record)
        faults = list(_record_faults(record, run))
        if store.file(run, SCORES).exists():
            faults += _score_faults(record, store)
            verdict.recomputed += 1
        else:
            faults += [] if store.is_board else [f"its {SCORES} is missing"]
            verdict.not_recomputed += 1
        if faults:
            path = store.file(run, RECORD)
            place, cure = (path, _CURE) if path.exists() else (f"run {run} of {store.path}", "run it again")
            verdict.faults.append(f"{place} ({record.spec}): {'; '.join([*faults, cure])}.")
    verdict.faults += [
        f"{path} is damaged, or was edited after it was written; restore it from a copy."
        for path in store.damaged_bundles()
    ]
    verdict.faults += noise_conflicts(records)
    return verdict


def noise_conflicts(records: list[Record]) -> list[str]:
    """Describe each problem and seed whose runs did not all meet the same candidates."""
    seen: dict[str, dict[str, Record]] = defaultdict(dict)
    for record in records:
        spec = record.spec
        key = digest_json([spec.problem.identity(), spec.seed, spec.protocol.core_version])
        seen[key].setdefault(record.measured.candidates_digest, record)
    return [
        " and ".join(f"run {record.spec.id} ({record.spec})" for record in group.values())
        + " met different candidates, so they cannot be compared; delete the wrong one, and run it again."
        for group in seen.values()
        if len(group) > 1
    ]


def _record_faults(record: Record, run: str) -> Iterator[str]:
    if record.spec.id != run:
        yield f"its settings are those of run {record.spec.id}"
    measured, bins = record.measured, record.measured.reliability
    gaps = (abs(total - true) for total, true in zip(bins.sums, bins.positives, strict=False))
    implied = {"ece": sum(gaps) / max(sum(bins.pairs), 1)} if bins.pairs else {}
    if not is_abridged(record):
        implied["map"] = float(np.mean([value for value in measured.class_ap if value is not None]))
    for name, value in implied.items():
        if not _agree(measured.metrics.get(name), value):
            yield f"its {name} is not what its own details give"


def _score_faults(record: Record, store: Store) -> Iterator[str]:
    try:
        scores = store.scores(record)
    except InputError:
        yield f"its {SCORES} is damaged, or is not the one that it was made from"
        return
    stored = record.measured.model_dump(exclude={"class_ap", "reliability"} if is_abridged(record) else None)
    fresh, spec = scores.measure().model_dump(), record.spec
    stored, fresh = stored.pop("metrics") | stored, fresh.pop("metrics") | fresh
    if wrong := [name for name, value in stored.items() if not _agree(value, fresh.get(name))]:
        yield f"the scores give another {', '.join(wrong)}"
    if not scores.has_verdicts_of(spec.protocol.verdicts, spec.seed):
        yield f"its verdicts are not the {spec.protocol.verdicts} that seed {spec.seed} draws"
    if scores.train_labels is None:
        return
    try:
        drawn = add_noise(scores.train_labels, spec.problem.noise, seed=spec.seed)
    except InputError:  # real candidates, or a protocol that needs the features or a plugin
        return
    if digest_binary(drawn) != record.measured.candidates_digest:
        yield f"its candidates are not what {spec.problem.noise} draws with seed {spec.seed}"


def _agree(stored: Any, fresh: Any) -> bool:
    if isinstance(stored, dict) and isinstance(fresh, dict):
        return all(_agree(value, fresh.get(key)) for key, value in stored.items())
    if isinstance(stored, tuple) and isinstance(fresh, tuple):
        return len(stored) == len(fresh) and all(map(_agree, stored, fresh))
    if isinstance(stored, float) and isinstance(fresh, float):
        return math.isclose(stored, fresh, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    return bool(stored == fresh)

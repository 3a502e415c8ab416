"""A store's runs as a data frame."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from pmlbench.digests import digest_json
from pmlbench.store.folder import Store, collector_paused
from pmlbench.store.record import Record

_FIRST_COLUMNS = ["dataset", "track", "method", "noise", "seed", "selection", "map", "ece", "seconds"]
_SHOWN_ABOVE = {
    "spec": ("seed", "trial", "parameters"),
    "problem": ("dataset", "noise"),
    "protocol": ("track", "selection", "backbone"),
    "variant": ("name",),
}


@collector_paused()
def load_results(store: str | Path, *, all_trials: bool = False) -> pd.DataFrame:
    """Return the finished runs of a store or a board: a row for each seed's selected trial, or for every trial.

    Metrics are fractions. `method` is the variant's name, and `parameters` holds the run's resolved settings.
    Every part of a run's identity has a column. `scaling` is the rule that was asked for, and `applied_scaling` is
    what the features got.
    """
    return as_frame(Store(store).read().records, all_trials=all_trials)


def as_frame(records: Iterable[Record], *, all_trials: bool = False) -> pd.DataFrame:
    searches: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        searches[digest_json([record.spec.cell, record.spec.seed])].append(record)
    rows = [
        _row(record, len(trials))
        for trials in searches.values()
        for record in (trials if all_trials else [selected(trials)])
    ]
    if not rows:
        return pd.DataFrame(columns=[*_FIRST_COLUMNS, "samples_per_second"])
    order = ["dataset", "track", "method", "noise", "seed", "trial", "run"]
    return pd.DataFrame(rows).sort_values(order, ignore_index=True)


def selected(trials: Iterable[Record]) -> Record:
    """Return the trial with the best selection score; of equals, the earliest."""
    return max(trials, key=lambda record: (record.selection_score, -record.spec.trial))


def _row(record: Record, trials: int) -> dict[str, Any]:
    spec = record.spec
    row = {
        "dataset": spec.problem.dataset,
        "track": spec.protocol.track,
        "method": spec.variant.name,
        "noise": spec.problem.noise,
        "seed": spec.seed,
        "selection": spec.protocol.selection,
        "map": record.metrics["map"],
        "ece": record.metrics["ece"],
        **record.cost.model_dump(),
        **record.metrics,
        "selection_score": record.selection_score,
        "selected_phase": record.selected_phase,
        "selected_epoch": record.selected_epoch,
        "trial": spec.trial,
        "trials": spec.variant.declared_trials or trials,
        "backbone": spec.protocol.backbone,
        "noise_rate": record.measured.noise_rate,
        "estimated_noise_rate": record.curves.get("noise_rate", (None,))[0],
        "candidates_digest": record.measured.candidates_digest,
        "oracle": record.card.oracle,
        "external": spec.variant.declared_trials is not None,
        "device": record.environment.get("device"),
        "precision": record.environment.get("precision"),
        "parameters": spec.parameters,
        "run": spec.id,
        "applied_scaling": record.scaling,
    }
    parts = {"problem": spec.problem, "protocol": spec.protocol, "variant": spec.variant}
    # Taken from the models, so that a new field gets a column unasked. One whose name is in use gets its part's too.
    for part, model in ({"spec": spec} | parts).items():
        for key, value in model:
            if key not in parts and key not in _SHOWN_ABOVE.get(part, ()):
                row[f"{part}_{key}" if key in row or key == "digest" else key] = value
    return row

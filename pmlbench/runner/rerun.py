"""Training stored runs again, to check a board that has no score files.

A rerun takes its settings from the record, never from today's defaults, and must resolve to the record's name.
"""

import logging
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pmlbench.blocks.devices import choose_device
from pmlbench.draws import permutation
from pmlbench.errors import InputError
from pmlbench.problem.loader import Loader
from pmlbench.registry import methods
from pmlbench.runner import plugins
from pmlbench.runner.execute import attempt
from pmlbench.runner.job import Execution, Job
from pmlbench.runner.plan import size_of
from pmlbench.runner.recorded import checked_inputs, found_here, recorded_settings
from pmlbench.runner.source_code import is_built_in, source_digest
from pmlbench.store.folder import Store
from pmlbench.store.record import Record

logger = logging.getLogger(__name__)

# These change smoothly with the scores. A thresholded metric of a small test set jumps when one pair flips.
COMPARED = ("map", "instance_ap", "ranking_loss", "ece", "brier")
_BY_VERDICTS = ("calibrated_ece", "calibrated_brier")


@dataclass(frozen=True, kw_only=True)
class RerunOptions:
    tolerance: float  # in percentage points
    data_root: Path | None = None
    plugins: Sequence[Path] = ()
    device: str = "auto"
    seed: int = 0  # of the sample


@dataclass
class Reruns:
    differences: list[float] = field(default_factory=list)  # each finished rerun's largest, in percentage points
    faults: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # runs that cannot be repeated here, by the reason


def rerun(records: Sequence[Record], count: int, options: RerunOptions) -> Reruns:
    """Train a sample of the records again, in a temporary store. One that cannot be repeated gives way to the next."""
    plugins.load(options.plugins)
    result, loader, device = Reruns(), Loader(), str(choose_device(options.device))
    refused: dict[str, str] = {}  # spares loading a data set again for each of its runs
    for index in permutation(len(records), options.seed, "rerun"):
        if count == 0:
            break
        record = records[index]
        try:
            job = _job(record, options, loader, refused)
        except InputError as error:
            result.skipped[str(error)] += 1
            continue
        count -= 1
        _compare(record, _train(job, record, options, device, loader), options.tolerance, result)
    return result


def _train(job: Job, record: Record, options: RerunOptions, device: str, loader: Loader) -> Record | str:
    """Return the new record, or the cause of the failure."""
    with tempfile.TemporaryDirectory() as folder:
        store, used = Store(folder), record.environment
        store.plan(job.spec)
        execution = Execution(
            store=Path(folder),
            plugins=tuple(options.plugins),
            precision=used.get("precision") or "auto",
            deterministic=bool(used.get("deterministic")),
        )
        cause, declined = attempt(job, execution, device, loader), store.failure(job.spec.id)
        return store.record(record.spec.id) or cause or (declined.cause if declined else "it left no record")


def _compare(record: Record, again: Record | str, tolerance: float, result: Reruns) -> None:
    name = f"run {record.spec.id} ({record.spec})"
    if isinstance(again, str):
        result.faults.append(f"{name} failed when it was run again: {again}")
        return
    compared = COMPARED + _BY_VERDICTS * bool(record.spec.protocol.verdicts)
    gaps = {key: 100 * abs(again.metrics[key] - record.metrics[key]) for key in compared if key in record.metrics}
    worst = max(gaps, key=gaps.__getitem__)
    result.differences.append(gaps[worst])
    logger.info("Trained %s again: the largest difference is %.2g points.", name, gaps[worst])
    if again.measured.candidates_digest != record.measured.candidates_digest:
        result.faults.append(f"{name} met other candidates when it was run again.")
    elif gaps[worst] > tolerance:
        stored, fresh = (f"{100 * one.metrics[worst]:.2f}" for one in (record, again))
        fault = f"{name} has {worst} {stored}, but gave {fresh} when it was run again."
        before, now = (f"epoch {one.selected_epoch} of {one.selected_phase}" for one in (record, again))
        if record.selected_phase and now != before:  # rounding can swap two epochs whose selection scores almost tie
            fault += f" The rerun selected {now}, and the record {before}."
        result.faults.append(fault)


def _job(record: Record, options: RerunOptions, loader: Loader, refused: dict[str, str]) -> Job:
    spec, origin = record.spec, record.origin
    if origin is None:
        raise InputError("the method ran outside pmlbench.")
    inputs = repr([origin.data, spec.problem.digest, spec.protocol])
    if inputs in refused:
        raise InputError(refused[inputs])
    try:
        data = checked_inputs(found_here(origin.data, spec, options.data_root), spec, loader)
    except InputError as error:
        refused[inputs] = str(error)
        raise
    places = [folder / name for name in origin.settings.values() for folder in (Path(), options.data_root or Path())]
    given, method = recorded_settings(spec, {}, places), methods.get(spec.variant.method)
    return Job(
        spec=spec,
        data=data,
        size=size_of(loader.dataset(data)),
        given=given,
        origin=origin,
        arguments=record.arguments,
        source_digest=source_digest(method),
        built_in=is_built_in(method),
    )

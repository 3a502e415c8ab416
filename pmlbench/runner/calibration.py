"""Training PML-CD's calibrator: run it with identity weights where the truth is known, and learn from those runs."""

import logging
import shlex
from pathlib import Path
from typing import Any

from pmlbench.digests import digest_json
from pmlbench.errors import InputError, TrainingError
from pmlbench.registry import create, methods
from pmlbench.runner.plan import jobs_of, plan
from pmlbench.runner.session import Outcome, begin, run_suite
from pmlbench.runner.suite import Suite
from pmlbench.runner.variants import Draft, drafts
from pmlbench.store.folder import Store
from pmlbench.store.record import Record
from pmlbench.store.spec import ID_LENGTH

logger = logging.getLogger(__name__)

METHOD, DATASET = "pml-cd", "voc2007"
NOISE = [f"uniform:0.{tenths}" for tenths in range(1, 10)]
FOLDER = "calibration"  # inside a store, and a store itself, so that its runs join no table


def run_with_calibration(suite: Suite) -> Outcome:
    """Run a suite, after training the calibrator that it asks for."""
    if suite.calibrate:  # `run_suite` begins by itself, and a plugin should not be run twice for nothing
        begin(suite)
    if not needs_calibrator(suite):
        return run_suite(suite)
    plan(suite)  # so that a missing data set is refused now, and not after hours
    collection = collection_for(suite)
    path = calibrator_file(collection)
    if not path.exists():
        logger.info("Training the calibrator first, on %s.", DATASET)
        train_calibrator(collection, path)
    return run_suite(with_calibrator(suite, path))


def needs_calibrator(suite: Suite) -> bool:
    if not suite.calibrate:
        return False
    users = [
        draft
        for dataset in suite.dataset
        for draft in drafts(suite, dataset)
        if draft.method.name == METHOD and "calibrator" not in draft.fixed
    ]
    return any(create(METHOD, **draft.fixed).files() for draft in users)


def collection_for(suite: Suite) -> Suite:
    """Return the runs that teach a suite's calibrator: its own recipe, on VOC."""
    draft = Draft(METHOD, methods.get(METHOD))
    own = {assignment: value for assignment, value in suite.overrides.items() if draft.key_set_by(assignment)}
    section = suite.datasets.get(DATASET)
    narrowed = {
        "dataset": [DATASET],
        "datasets": {DATASET: section.model_copy(update={"noise": NOISE})} if section else {},
        "noise": NOISE,
        "seeds": 1,
        "shard": None,
        "store": suite.store / FOLDER,
        "overrides": own,
    }
    return collecting(suite.model_copy(update=narrowed))


def collecting(suite: Suite) -> Suite:
    """Turn a suite into identity-weighted runs of PML-CD."""
    overrides = suite.overrides | {f"{METHOD}.weighting": "identity", f"{METHOD}.prototypes": "none"}
    return suite.model_copy(update={"method": [METHOD], "trials": 1, "sweep": {}, "overrides": overrides})


def calibrator_file(collection: Suite) -> Path:
    runs = [job.spec.id for job in jobs_of(collection, DATASET)]
    return collection.store / f"{digest_json(runs)[:ID_LENGTH]}.safetensors"


def with_calibrator(suite: Suite, path: Path) -> Suite:
    return suite.model_copy(update={"set": suite.set | {f"{METHOD}.calibrator": str(path.absolute())}})


def train_calibrator(collection: Suite, path: Path) -> dict[str, Any]:
    """Do the runs, write a calibrator to `path`, and return what it says of its origin."""
    outcome, store = run_suite(collection), Store(collection.store)
    if outcome.failures:
        raise TrainingError(f"{len(outcome.failures)} of the calibrator's runs failed; run the command again.")
    epochs = [epoch for record in outcome.records for epoch in store.history(record.spec.id)["histograms"]]
    if not epochs:
        raise InputError("these runs gave no histogram to learn from; give a shard that holds at least one run.")
    counts, true_counts = ([row for epoch in epochs for row in epoch[key]] for key in ("candidates", "true"))
    method: Any = methods.get(METHOD)
    calibrator = method.pretrain_calibrator(counts, true_counts, _origin(outcome.records))
    calibrator.save(path)
    return dict(calibrator.origin)


def _origin(records: list[Record]) -> dict[str, Any]:
    first = records[0]
    noise = ",".join(dict.fromkeys(record.spec.problem.noise for record in records))
    datasets = ", ".join(dict.fromkeys(record.spec.problem.dataset for record in records))
    implied = ("--dataset=", "--method=", "--noise=", "--set=weighting=", "--set=prototypes=")
    named = dict.fromkeys(flag for record in records for flag in record.arguments if flag.startswith("--dataset="))
    flags = [*named, *(flag for flag in first.arguments if not flag.startswith(implied)), f"--noise={noise}"]
    seeds = 1 + max(record.spec.seed for record in records)
    return {
        "dataset": datasets,
        "track": first.spec.protocol.track,
        "command": shlex.join(["pmlbench", "calibrator", *flags, f"--seeds={seeds}"]),
        "protocol": first.spec.protocol.model_dump(mode="json"),
        "settings": first.spec.parameters,
        "runs": [record.spec.id for record in records],
    }

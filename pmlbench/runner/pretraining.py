"""Making the files that methods declare in their `pretraining`, from runs of those methods."""

import logging
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pmlbench.digests import digest_json
from pmlbench.errors import TrainingError
from pmlbench.method import Pretraining
from pmlbench.outputs import OutputFolder
from pmlbench.problem.loader import Loader
from pmlbench.protocol.identity import ID_LENGTH
from pmlbench.registry import create, methods
from pmlbench.report.commands import arguments
from pmlbench.runner.job import Outcome
from pmlbench.runner.plan import jobs_of, plan
from pmlbench.runner.suite import Suite
from pmlbench.runner.variants import Configuration, configurations
from pmlbench.store.folder import Store
from pmlbench.store.record import Record

logger = logging.getLogger(__name__)

FOLDER = "calibration"  # inside a store, and a store itself, so that its runs join no table

Runner = Callable[[Suite], Outcome]


@dataclass(frozen=True)
class Need:
    """One method's pretraining."""

    method: str
    recipe: Pretraining

    def teaching_runs(self, suite: Suite) -> Suite:
        """Turn a suite into runs of this method with the recipe's settings."""
        overrides = suite.overrides | {f"{self.method}.{key}": value for key, value in self.recipe.settings.items()}
        changes = {
            "method": [self.method],
            "trials": 1,
            "verdicts": [0],
            "sweep": {},
            "tune": {},
            "refit": False,
            "overrides": overrides,
            "calibrate": False,
        }
        return suite.model_copy(update=changes)

    def runs_for(self, suite: Suite) -> Suite:
        """Return the runs that make a suite's file: the suite's own settings, on the recipe's data."""
        config, dataset, noise = (
            Configuration(self.method, methods.get(self.method)),
            self.recipe.dataset,
            [*self.recipe.noise],
        )
        section, one_seed = suite.datasets.get(dataset), {"noise": noise, "seeds": 1}
        narrowed = {
            "dataset": [dataset],
            "datasets": {dataset: section.model_copy(update=one_seed | {"verdicts": [0]})} if section else {},
            **one_seed,
            "shard": None,
            "store": suite.store / FOLDER,
            "overrides": {text: value for text, value in suite.overrides.items() if config.key_set_by(text)},
        }
        return self.teaching_runs(suite.model_copy(update=narrowed))

    def file(self, runs: Suite) -> Path:
        names = [job.spec.id for job in jobs_of(runs, self.recipe.dataset, Loader())]
        return runs.store / f"{digest_json(names)[:ID_LENGTH]}.safetensors"

    def given_to(self, suite: Suite, path: Path) -> Suite:
        return suite.model_copy(update={"set": suite.set | {f"{self.method}.{self.recipe.key}": str(path.absolute())}})

    def train(self, runs: Suite, path: Path, run: Runner) -> str:
        """Do the runs, write the file to `path`, and return a line about it."""
        out = OutputFolder(path.parent, f"{path.name}.pretraining")
        out.check([path.name])
        outcome, store = run(runs), Store(runs.store)
        if outcome.failures:
            raise TrainingError(
                f"{len(outcome.failures)} of the {self.recipe.key}'s runs failed; run the command again."
            )
        histories = [store.history(record.spec.id) for record in outcome.records]
        content, summary = self.recipe.learn(histories, self._origin(outcome.records))
        out.write({path.name: content}, keep_earlier=True)
        return summary

    def _origin(self, records: list[Record]) -> dict[str, Any]:
        first = records[0]
        noise = ",".join(dict.fromkeys(record.spec.problem.noise for record in records))
        origins = [record.origin for record in records if record.origin]
        settings = {key: value for key, value in origins[0].settings.items() if key not in self.recipe.settings}
        spec = first.spec.model_copy(update={"problem": first.spec.problem.model_copy(update={"noise": noise})})
        _, *others = dict.fromkeys(origin.data.dataset for origin in origins)
        flags = [
            *arguments(spec, origins[0].model_copy(update={"settings": settings})),
            *map("--dataset={}".format, others),
        ]
        seeds = 1 + max(record.spec.seed for record in records)
        return {
            "dataset": ", ".join(dict.fromkeys(record.spec.problem.dataset for record in records)),
            "track": first.spec.protocol.track,
            "command": shlex.join(["pmlbench", "calibrator", *flags, f"--seeds={seeds}"]),
            "protocol": first.spec.protocol.model_dump(mode="json"),
            "settings": first.spec.parameters,
            "runs": [record.spec.id for record in records],
        }


def needs(suite: Suite) -> list[Need]:
    """Return what a suite with `calibrate` must make: each file that a variant loads and the suite does not name."""
    found = {
        config.method.name: Need(config.method.name, recipe)
        for dataset in (suite.dataset if suite.calibrate else [])
        for config in configurations(suite, dataset)
        if isinstance(recipe := config.method.pretraining, Pretraining)
        and recipe.key not in config.fixed
        and recipe.key in create(config.method.name, **config.fixed).files()
    }
    return list(found.values())


def with_pretrained_files(suite: Suite, run: Runner) -> Suite:
    """Make the files that `suite` needs, and return the suite with them among its settings."""
    for need in needs(suite):
        plan(suite)  # so that a missing data set is refused now, and not after hours
        runs = need.runs_for(suite)
        if not (path := need.file(runs)).exists():
            logger.info("Training the %s first, on %s.", need.recipe.key, need.recipe.dataset)
            need.train(runs, path, run)
        suite = need.given_to(suite, path)
    return suite

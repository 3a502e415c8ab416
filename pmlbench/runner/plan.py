"""From a suite to its jobs. Whatever can be refused is refused here, before any training."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from pmlbench.data.dataset import Dataset
from pmlbench.data.images import Images
from pmlbench.data.sources import sources
from pmlbench.data.texts import Texts
from pmlbench.deep.method import DeepMethod
from pmlbench.digests import digest_json
from pmlbench.errors import InputError
from pmlbench.hyperparameters import show
from pmlbench.method import Method
from pmlbench.problem.loader import Loader
from pmlbench.problem.ref import DataRef
from pmlbench.protocol.identity import ID_LENGTH, Problem, Protocol, Spec
from pmlbench.protocol.noise import parse_noise
from pmlbench.protocol.text_features import MOST_FEATURES
from pmlbench.registry import create
from pmlbench.report.commands import arguments
from pmlbench.runner.budgets import by_fit
from pmlbench.runner.devices import has_gpu
from pmlbench.runner.job import Job
from pmlbench.runner.recorded import as_recorded
from pmlbench.runner.setting import setting
from pmlbench.runner.source_code import is_built_in, source_digest
from pmlbench.runner.suite import Suite
from pmlbench.runner.variants import Configuration, budget, configurations, resolved
from pmlbench.store.record import Origin
from pmlbench.text import join_list

logger = logging.getLogger(__name__)

Item = TypeVar("Item")


class Setting(NamedTuple):
    """What every variant is run on."""

    problem: Problem
    protocol: Protocol
    seeds: Collection[int]
    trials: int


def plan(suite: Suite, loader: Loader | None = None) -> list[Job]:
    """Return every job of the suite, or of its shard."""
    check(suite)
    loader = loader or Loader()
    return arrange(suite, [job for dataset in suite.dataset for job in jobs_of(suite, dataset, loader)])


def check(suite: Suite) -> None:
    """Refuse what is wrong with a suite whatever its data, since loading data can take minutes."""
    if not suite.dataset:
        raise InputError("no data set was given; add --dataset digits, or list others with `pmlbench datasets`.")
    for dataset in suite.dataset:
        for config in configurations(suite, dataset):
            config.variant(suite.section(dataset).track or "frozen")
        budget(suite, configurations(suite, dataset))
        for noise in suite.section(dataset).noise:
            parse_noise(noise)
        if suite.selection == "test" and any(suite.section(dataset).verdicts):
            raise InputError("--selection test holds out no rows, so there are none to check; leave out --verdicts.")
    has_gpu(suite)
    shard(suite, [])


def arrange(suite: Suite, jobs: list[Job]) -> list[Job]:
    """Drop repeats, take the shard, and keep a warm-up's key only where several jobs share it."""
    if suite.recorded is not None:
        jobs = as_recorded(suite, suite.recorded, jobs)
    fits = shard(suite, by_fit({job.spec.id: job for job in jobs}.values()))
    jobs, sharers = [job for fit in fits for job in fit], Counter(fit[0].warm_up for fit in fits)
    return [job if sharers[job.warm_up] > 1 else job.model_copy(update={"warm_up": None}) for job in jobs]


def shard(suite: Suite, items: list[Item]) -> list[Item]:
    if suite.shard is None:
        return items
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", suite.shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f'--shard is "{suite.shard}"; write I/N with I from 1 to N, such as 1/4.')
    return items[int(match[1]) - 1 :: int(match[2])]


def jobs_of(suite: Suite, name: str, loader: Loader) -> Iterator[Job]:
    suite = suite.for_dataset(name)
    ref, protocol, problems = setting(suite, name, loader)
    budgets, trials = budgets_on(loader.dataset(ref), suite.verdicts), budget(suite, configurations(suite, name))
    settings = [
        Setting(problem, protocol.model_copy(update={"verdicts": verdicts}), range(suite.seeds), trials)
        for problem, verdicts in itertools.product(problems, budgets)
    ]
    return jobs_on(suite, ref, settings, loader)


def jobs_on(suite: Suite, ref: DataRef, settings: Sequence[Setting], loader: Loader) -> Iterator[Job]:
    """Yield the jobs of the suite's variants on one data set and track. The runs of one split come together."""
    data, (problem, protocol, _, _) = loader.dataset(ref), settings[0]
    published = ref.by_name(problem.dataset).model_copy(update={"backbone": protocol.backbone, "text_encoder": None})
    track = protocol.track
    variants = [
        (config, config.variant(track), source_digest(config.method), _origin(suite, published, config))
        for config in _runnable(suite, ref, data)
    ]
    for seed, (problem, protocol, seeds, trials), (config, variant, source, origin) in itertools.product(
        sorted({seed for one in settings for seed in one.seeds}), settings, variants
    ):
        for trial in range(trials if seed in seeds else 0):
            given = config.given(track, seed, trial)
            method = create(config.method.name, **given)
            spec = Spec(
                problem=problem,
                protocol=protocol,
                variant=variant,
                seed=seed,
                trial=trial,
                parameters=resolved(method, track) if trial else variant.settings,
            )
            yield Job(
                spec=spec,
                data=ref,
                size=size_of(data),
                given=given,
                origin=origin,
                arguments=(*arguments(spec, origin), *_grid_flags(config)),
                source_digest=source,
                built_in=is_built_in(config.method),
                names_a_source=ref.dataset in sources,
                warm_up=_warm_up_key(spec, method, source),
            )


def budgets_on(data: Dataset, budgets: Sequence[int]) -> list[int]:
    """Return the budgets of verdicts that a data set can have, least first."""
    if data.labels is None and any(budgets):
        if all(budgets):
            raise InputError(f"{data.name} has no clean training labels to check candidates by; leave out --verdicts.")
        logger.warning("%s has no clean training labels, so it runs without verdicts alone.", data.name)
        return [0]
    return sorted(set(budgets))


def _runnable(suite: Suite, ref: DataRef, data: Dataset) -> list[Configuration]:
    """Return a data set's variants, without the oracles if it has no clean training labels for them."""
    every = configurations(suite, ref.dataset)
    oracles = [one.name for one in every if data.labels is None and create(one.method.name, **one.fixed).is_oracle]
    if len(oracles) == len(every):
        raise InputError(
            f"{oracles[0]} is an oracle, but {data.name} has no clean training labels; give another --method."
        )
    if oracles:
        logger.warning("%s has no clean training labels, so it runs without %s.", data.name, ", ".join(oracles))
    return [on_data(one, ref, data) for one in every if one.name not in oracles]


def on_data(config: Configuration, ref: DataRef, data: Dataset) -> Configuration:
    """Add the settings for the size of the data and, if it is a named set, for its family."""
    family = (source.family or source.name) if (source := ref.source()) else ""
    return replace(config, sized=config.method.size_settings(*size_of(data)) | config.method.family_settings(family))


def _warm_up_key(spec: Spec, method: Method, source: str) -> str | None:
    if not isinstance(method, DeepMethod) or not (unused := method.unused_in_first_phase()):
        return None
    if spec.protocol.track == "finetune" and spec.parameters.get("warm_start") and spec.parameters["head"] == "linear":
        return None  # that start goes through all the method's phases
    used = {key: value for key, value in spec.parameters.items() if key not in unused}
    identity = [spec.problem.identity(), spec.protocol.identity(), spec.seed, method.name, method.version, source, used]
    return digest_json(identity)[:ID_LENGTH]


def size_of(data: Dataset) -> tuple[int, int]:
    if isinstance(data.inputs, Images | Texts):
        return len(data), MOST_FEATURES if isinstance(data.inputs, Texts) else 0
    return len(data), data.inputs.shape[1]


def _origin(suite: Suite, data: DataRef, config: Configuration) -> Origin:
    files = create(config.method.name, **config.fixed).files()
    settings = {
        key: Path(str(value)).name if key in files or Path(str(value)).is_absolute() else show(value)
        for key, value in config.fixed.items()
    }
    plugins = tuple(Path(plugin).name for plugin in suite.plugin)
    return Origin(data=data, pool=suite.pool, settings=settings, plugins=plugins)


def _grid_flags(config: Configuration) -> list[str]:
    return [f"--tune={config.method.name}.{key}={join_list([*map(show, grid)])}" for key, grid in config.grid.items()]

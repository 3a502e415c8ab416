"""From a suite to its jobs. Whatever can be refused is refused here, before any training."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import torch

from pmlbench.blocks.devices import choose_device
from pmlbench.data.dataset import Dataset
from pmlbench.data.images import Images
from pmlbench.data.sources import sources
from pmlbench.data.texts import Texts
from pmlbench.deep.method import DeepMethod
from pmlbench.digests import digest_json
from pmlbench.errors import InputError, unknown_name
from pmlbench.hyperparameters import Track, show
from pmlbench.method import Method
from pmlbench.protocol.identity import ID_LENGTH, Problem, Protocol, Spec
from pmlbench.protocol.noise import parse_noise
from pmlbench.protocol.selection import check_rule
from pmlbench.protocol.splits import check_pooled_candidates, check_splits
from pmlbench.protocol.text_features import TFIDF, SentenceEncoder
from pmlbench.registry import create
from pmlbench.report.commands import as_words, protocol_flags
from pmlbench.runner import loading
from pmlbench.runner.job import DataLocation, Job, from_plugins
from pmlbench.runner.namesakes import telling_path
from pmlbench.runner.recorded import as_recorded
from pmlbench.runner.source_code import is_built_in, source_digest
from pmlbench.runner.suite import Suite
from pmlbench.runner.variants import Configuration, budget, configurations, resolved
from pmlbench.text import join_list

logger = logging.getLogger(__name__)

PAPER_NOISE = ["uniform:0.2", "uniform:0.4", "uniform:0.6", "uniform:0.8"]
GPU_BACKBONE, CPU_BACKBONE = "resnet101.tv2_in1k", "resnet50.a1_in1k"
GRID = 3

Item = TypeVar("Item")


def plan(suite: Suite) -> list[Job]:
    """Return every job of the suite, or of its shard."""
    check(suite)
    return arrange(suite, [job for dataset in suite.dataset for job in jobs_of(suite, dataset)])


def check(suite: Suite) -> None:
    """Refuse what is wrong with a suite whatever its data, since loading data can take minutes."""
    if not suite.dataset:
        raise InputError("no data set was given; add --dataset digits, or list others with `pmlbench datasets`.")
    for dataset in suite.dataset:
        for config in configurations(suite, dataset):
            config.variant(suite.track or "frozen")
        budget(suite, configurations(suite, dataset))
        for noise in suite.section(dataset).noise:
            parse_noise(noise)
    has_gpu(suite)
    shard(suite, [])


def arrange(suite: Suite, jobs: list[Job]) -> list[Job]:
    """Drop repeats, take the shard, and keep a warm-up's key only where several jobs share it."""
    if suite.recorded is not None:
        jobs = as_recorded(suite, suite.recorded, jobs)
    jobs = shard(suite, list({job.spec.id: job for job in jobs}.values()))
    sharers = Counter(job.warm_up for job in jobs)
    return [job if sharers[job.warm_up] > 1 else job.model_copy(update={"warm_up": None}) for job in jobs]


def shard(suite: Suite, items: list[Item]) -> list[Item]:
    if suite.shard is None:
        return items
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", suite.shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f'--shard is "{suite.shard}"; write I/N with I from 1 to N, such as 1/4.')
    return items[int(match[1]) - 1 :: int(match[2])]


def has_gpu(suite: Suite) -> bool:
    """Whether runs get a CUDA device. A laptop's MPS is too slow for fine-tuning to be its default."""
    if suite.slurm:  # the machine that submits need not have one
        device, known = suite.device[0].lower(), ("auto", "cpu", "cuda")
        if device not in known:
            raise unknown_name("device for --slurm", device, known)
        requested = suite.resources.gpus > 0 or any(map(_asks_for_gpus, suite.resources.sbatch.items()))
        if device == "cuda" and not requested:
            raise InputError("--device is cuda, but no GPU is asked of Slurm; set gpus = 1 in the suite's [resources].")
        return requested and device != "cpu"
    return {choose_device(name).type for name in suite.device} == {"cuda"}


def _asks_for_gpus(option: tuple[str, object]) -> bool:
    """Whether an option of sbatch reserves a GPU. The name of an account or a constraint does not."""
    key, value = option[0].replace("_", "-"), str(option[1])
    if key in ("gres", "tres-per-task"):
        requests = [item.removeprefix("gres/").removeprefix("gres:") for item in value.split(",")]
        return any(re.match(r"gpu\b", item) and not re.search(r"[:=]0$", item) for item in requests)
    return bool(re.fullmatch(r"gpus(-per-(node|socket|task))?", key)) and value.rpartition(":")[2] not in ("0", "False")


def local_device(suite: Suite) -> torch.device:
    """Return the device of this process. With Slurm, --device speaks of the nodes."""
    return choose_device("auto" if suite.slurm else suite.device[0])


def jobs_of(suite: Suite, name: str) -> Iterator[Job]:
    location, protocol, problems = setting(suite, name)
    track = protocol.track
    variants = [
        (config, config.variant(track), source_digest(config.method)) for config in _runnable(suite, name, location)
    ]
    for seed, problem, (config, variant, source), trial in itertools.product(
        range(suite.seeds), problems, variants, range(budget(suite, configurations(suite, name)))
    ):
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
            location=location,
            given=given,
            arguments=_arguments(suite, name, spec, config, method),
            source_digest=source,
            built_in=is_built_in(config.method),
            from_plugins=from_plugins(spec, location),
            warm_up=_warm_up_key(spec, method, source),
        )


def _runnable(suite: Suite, name: str, location: DataLocation) -> list[Configuration]:
    """Return a data set's variants, without the oracles if it has no clean training labels for them."""
    every, data = configurations(suite, name), loading.dataset(location)
    oracles = [one.name for one in every if data.labels is None and create(one.method.name, **one.fixed).is_oracle]
    if len(oracles) == len(every):
        raise InputError(
            f"{oracles[0]} is an oracle, but {data.name} has no clean training labels; give another --method."
        )
    if oracles:
        logger.warning("%s has no clean training labels, so it runs without %s.", data.name, ", ".join(oracles))
    return [one for one in every if one.name not in oracles]


def setting(suite: Suite, name: str) -> tuple[DataLocation, Protocol, list[Problem]]:
    """Load one data set, and return what all its runs have in common, with a problem for each noise."""
    section = suite.section(name)
    location, dataset = load(suite, name)
    folds = section.folds if section.pool or dataset.test_rows is None else None
    check_splits(dataset, suite.seeds, folds)
    check_rule(suite.selection, dataset)
    if folds is None and suite.sets("folds", name):
        logger.warning(
            "%s has an official split, so --folds %d is not used for it; add --pool to use it.",
            dataset.name,
            section.folds,
        )
    noises = [parse_noise(noise) for noise in section.noise or _default_noise(dataset)]
    for noise in noises:
        noise.check_dataset(dataset)
        if folds and noise.name == "given":
            check_pooled_candidates(dataset)
    title, groups = telling_path(suite, name) or dataset.name, dataset.groups_digest
    problems = [
        Problem(dataset=title, digest=dataset.digest, folds=folds, noise=str(one), groups=groups) for one in noises
    ]
    return *protocol_of(suite, location, dataset), problems


def load(suite: Suite, name: str) -> tuple[DataLocation, Dataset]:
    location = DataLocation(dataset=name, options=suite.section(name).options(), normalization=suite.normalization)
    dataset = loading.dataset(location)
    for problem in dataset.problems:
        logger.warning("%s: %s", dataset.name, problem)
    return location, dataset


def protocol_of(suite: Suite, location: DataLocation, dataset: Dataset) -> tuple[DataLocation, Protocol]:
    """Settle the track and, for images, the backbone, which joins the location."""
    track = _track(suite, dataset)
    if track == "tabular":
        encodes = isinstance(dataset.inputs, Texts) and suite.text_features.lower() != TFIDF
        location = location.model_copy(update={"text_encoder": suite.text_features if encodes else None})
        encoder = SentenceEncoder(suite.text_features).identity if encodes else None
        return location, Protocol(track=track, scaling=suite.scaling, text_features=encoder, **_selecting(suite))
    default = dataset.backbone or (GPU_BACKBONE if has_gpu(suite) else CPU_BACKBONE)
    location = location.model_copy(update={"backbone": suite.backbone or default})
    return location, _image_protocol(suite, location, track)


def _selecting(suite: Suite) -> dict[str, Any]:
    refit = suite.refit and suite.selection != "test"  # that rule fits all rows anyway
    return {"selection": suite.selection, "selection_metric": suite.selection_metric, "refit": refit}


def _default_noise(dataset: Dataset) -> list[str]:
    return PAPER_NOISE if dataset.candidates is None else ["given"]


def _track(suite: Suite, dataset: Dataset) -> Track:
    images = isinstance(dataset.inputs, Images)
    if suite.track is None:
        track: Track = "tabular" if not images else "finetune" if has_gpu(suite) else "frozen"
        if images:
            reason = "there is a GPU" if has_gpu(suite) else "no CUDA GPU is in use"
            logger.info("%s runs on the %s track, as %s; --track chooses another.", dataset.name, track, reason)
        return track
    if images == (suite.track == "tabular"):
        kind, cure = ("images", "frozen or finetune") if images else ("feature rows", "tabular")
        raise InputError(f"{dataset.name} holds {kind}, which the {suite.track} track cannot take; use --track {cure}.")
    return suite.track


def _image_protocol(suite: Suite, location: DataLocation, track: Track) -> Protocol:
    backbone = loading.backbone(location, suite.image_size)
    side = backbone.token_shape[0]
    if track == "frozen" and (suite.grid or 0) > side:
        raise InputError(f"--grid is {suite.grid}, but {backbone.name} gives only {side} × {side} tokens; lower it.")
    return Protocol(
        track=track,
        **_selecting(suite),
        backbone=backbone.name,
        weights=backbone.digest,
        image_size=backbone.image_size,
        pixel_mean=backbone.mean,
        pixel_deviation=backbone.deviation,
        pooling=backbone.pooling,
        grid=suite.grid or min(GRID, side) if track == "frozen" else None,
    )


def _warm_up_key(spec: Spec, method: Method, source: str) -> str | None:
    if not isinstance(method, DeepMethod) or not (unused := method.unused_in_first_phase()):
        return None
    if spec.protocol.track == "finetune" and spec.parameters.get("warm_start") and spec.parameters["head"] == "linear":
        return None  # that start goes through all the method's phases
    used = {key: value for key, value in spec.parameters.items() if key not in unused}
    identity = [spec.problem.identity(), spec.protocol.identity(), spec.seed, method.name, method.version, source, used]
    return digest_json(identity)[:ID_LENGTH]


def _arguments(suite: Suite, name: str, spec: Spec, config: Configuration, method: Method) -> tuple[str, ...]:
    """Return the flags that repeat a run. Files go by their names alone, as records are published."""
    protocol, section = spec.protocol, suite.section(name)
    reading = section.model_dump(exclude={"noise", "set", "data_root", "test_file"}, exclude_defaults=True)
    flags = {
        "dataset": name if name in sources else _file_name(name, spec),
        "test_file": section.test_file and section.test_file.name,
        **reading,
        **protocol_flags(protocol),
        "normalization": "none" if protocol.backbone and suite.normalization == "none" else None,
        "noise": spec.problem.noise,
        "method": [config.method.name],
    }
    words = as_words(flags)
    for key, value in config.fixed.items():
        is_path = key in method.files() or Path(str(value)).is_absolute()
        words.append(f"--set={key}={Path(str(value)).name if is_path else show(value)}")
    words += [
        f"--tune={config.method.name}.{key}={join_list([*map(show, values)])}" for key, values in config.grid.items()
    ]
    return (*words, *(f"--plugin={Path(plugin).name}" for plugin in suite.plugin))


def _file_name(name: str, spec: Spec) -> str:
    """A data set with a namesake is known by the end of its path."""
    return spec.problem.dataset if "/" in spec.problem.dataset else Path(name).absolute().name

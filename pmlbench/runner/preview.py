"""A dry run: what a suite would do, and about how much time and space that takes. It writes nothing to the store."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean

import torch

from pmlbench.data.images import Images
from pmlbench.errors import InputError
from pmlbench.problem.loader import Loader
from pmlbench.protocol.identity import Spec
from pmlbench.runner import estimates, plan, pretraining
from pmlbench.runner.budgets import SharedFits
from pmlbench.runner.devices import local_device
from pmlbench.runner.job import Job, is_done
from pmlbench.runner.joining import Board
from pmlbench.runner.run_suite import begin
from pmlbench.runner.setting import PAPER_NOISE
from pmlbench.runner.staleness import Draws
from pmlbench.runner.suite import Suite
from pmlbench.runner.variants import budget, configurations
from pmlbench.runner.workers.placement import by_device
from pmlbench.store.folder import Store

_BYTES_A_PAIR = 8  # a score and a probability
_CHECKPOINT_COPIES = 4  # the weights, the best ones, and Adam's two moments


@dataclass
class Preview:
    runs: list[tuple[str, str]] = field(default_factory=list)  # "done", "to do" or "blocked", and a description
    obstacles: list[str] = field(default_factory=list)
    seconds: float = 0
    store_bytes: float = 0
    cache_bytes: float = 0
    extractions: set[str] = field(default_factory=set)  # the data sets whose features are counted in `seconds`


def preview(suite: Suite) -> Preview:
    begin(suite)
    result = Preview()
    if suite.join:
        _add_joined(result, suite, Board(suite, suite.join))
        return result
    plan.check(suite)
    for need in pretraining.needs(suite):
        runs = need.runs_for(suite)
        _add(result, runs, prefix=f"for the {need.recipe.key}: ")
        if not result.obstacles and (path := need.file(runs)).exists():
            suite = need.given_to(suite, path)
    _add(result, suite)
    result.obstacles = list(dict.fromkeys(result.obstacles))
    return result


def _add(result: Preview, suite: Suite, prefix: str = "") -> None:
    jobs, blocked, loader = list[Job](), [], Loader()
    for dataset in suite.dataset:
        try:
            jobs += plan.jobs_of(suite, dataset, loader)
        except InputError as error:  # still list its runs, and those of the data that is there
            result.obstacles.append(str(error))
            section, chosen = suite.section(dataset), configurations(suite, dataset)
            noises, trials = section.noise or PAPER_NOISE, range(budget(suite, chosen))
            grid = itertools.product(range(section.seeds), noises, chosen, trials, section.verdicts)
            blocked += [
                f"{one.name} on {dataset}, {noise}, seed {k}, trial {trial}{f', with {n} verdicts' * bool(n)}"
                for k, noise, one, trial, n in grid
            ]
    _list(result, suite, jobs, loader, prefix)
    result.runs += [("blocked", prefix + name) for name in plan.shard(suite, blocked)]


def _add_joined(result: Preview, suite: Suite, board: Board) -> None:
    jobs, loader = list[Job](), Loader()
    for part in board.parts():
        try:
            jobs += board.jobs_of(part, loader)
        except InputError as error:
            result.obstacles += [] if str(error) in result.obstacles else [str(error)]
    _list(result, suite, jobs, loader)


def _list(result: Preview, suite: Suite, jobs: list[Job], loader: Loader, prefix: str = "") -> None:
    pending, draws, store = [], Draws(jobs, loader), Store(suite.store)
    for job in (jobs := plan.arrange(suite, jobs)):
        record = store.record(job.spec.id)
        done = not suite.force and is_done(job, store, suite.keep_stale) and not (record and draws.changed(record))
        result.runs.append(("done" if done else "to do", f"{prefix}{job.spec}"))
        pending += [] if done else [job]
    fits = SharedFits(jobs, pending, store, keep_stale=suite.keep_stale, force=suite.force)
    result.seconds += estimates.RUN_SECONDS * len(pending)
    for job in pending:
        result.store_bytes += _BYTES_A_PAIR * job.size[0] * len(loader.dataset(job.data).label_names)
    _estimate(result, fits.to_train, store, suite, loader)


def _kind(spec: Spec) -> tuple[str, str, str]:
    return spec.problem.digest, spec.protocol.model_dump_json(), spec.variant.name


def _estimate(result: Preview, jobs: list[Job], store: Store, suite: Suite, loader: Loader) -> None:
    """Like runs in the store give the time. Without any, it comes from the model and its device's speed."""
    measured: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    kinds, caches, checkpoint, device = defaultdict(list), {}, 0.0, local_device(suite)
    fit_costs: dict[str, estimates.FitCosts] = {}
    for group, devices in by_device(jobs, suite.device[:1], [str(device)]):
        fit_costs |= dict.fromkeys((job.spec.id for job in group), estimates.FitCosts(torch.device(devices[0]), loader))
    for record in store.read().records if store.root.is_dir() else []:
        measured[_kind(record.spec)] += [record.cost.seconds or 0]
    for job in jobs:
        kinds[_kind(job.spec)].append(job)
    for kind, (job, *others) in kinds.items():
        data, inputs, runs = loader.dataset(job.data), estimates.blank_inputs(job, loader), 1 + len(others)
        seconds, weights = fit_costs[job.spec.id](job)
        result.seconds += runs * (fmean(measured[kind]) if kind in measured else seconds)
        checkpoint = max(checkpoint, _CHECKPOINT_COPIES * weights)
        if isinstance(data.inputs, Images):
            caches[data.digest, inputs.row_shape] = len(data) * inputs.array[0].nbytes
            if inputs.track != "finetune" and data.digest not in result.extractions:
                result.extractions.add(data.digest)
                result.seconds += estimates.extraction_seconds(job, device, loader)
    result.seconds += estimates.START_SECONDS * bool(jobs)
    result.store_bytes += checkpoint
    result.cache_bytes += sum(caches.values())

"""Commands that make runs, and that say how they stand."""

import logging
import os
import shlex
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from pmlbench.cli import display
from pmlbench.cli.flags import (
    EXECUTION,
    INPUTS,
    METHODS,
    PROBLEMS,
    READING,
    RECIPE,
    SHARD,
    Plugins,
    StoreFlag,
    given,
    only,
    with_flags,
)
from pmlbench.errors import InputError
from pmlbench.text import counted

if TYPE_CHECKING:
    from pmlbench.runner.job import Outcome
    from pmlbench.runner.suite import Suite

logger = logging.getLogger(__name__)

_DEMO_WORKERS = 4  # each takes a gigabyte of memory


def demo(
    store: Annotated[Path, Option("--store", "--out", metavar="DIR", help="Where its runs and board are kept.")] = Path(
        "demo"
    ),
    plugin: Plugins = None,
) -> None:
    """Run every method on the embedded data set, offline, and print the board."""
    from pmlbench.report.render import Rendering, as_markdown, gather, write_board
    from pmlbench.runner.run_suite import run_suite
    from pmlbench.runner.suite import load_suite

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    outcome = run_suite(load_suite("demo", store=store, plugin=plugin, jobs=min(cores, _DEMO_WORKERS)))
    display.show_markdown(as_markdown(write_board(gather([store]), store / "board", Rendering()), brief=True))
    logger.info("The whole board is in %s; open its index.html.", store / "board")
    _exit_on_failure(outcome)


@with_flags(PROBLEMS, METHODS, RECIPE, INPUTS, READING, EXECUTION, SHARD)
def run(
    suite: Annotated[str | None, Argument(help="A TOML file or a built-in suite. Flags override it.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the runs, with an estimate of time and space.")] = False,
    **flags: Any,
) -> None:
    """Train and score methods. Running a command again finishes what is left."""
    from pmlbench.runner.suite import load_suite

    loaded = load_suite(suite, **given(flags))
    if dry_run:
        _preview(loaded)
        return
    from pmlbench.runner.workers import early_fork

    with early_fork.worker(wanted=not (loaded.slurm or loaded.debug)):
        from pmlbench.runner.run_suite import run_suite

        outcome = run_suite(loaded)
    if outcome.records and not (outcome.failures or loaded.shard):  # or its means would be over different seeds
        _show_means(outcome)
    done = f"{counted(len(outcome.records), 'run')} done ({outcome.skipped} earlier), {len(outcome.failures)} failed"
    print(f"{done}. See them with: pmlbench leaderboard --store {shlex.quote(str(loaded.store))}")
    _exit_on_failure(outcome)


@with_flags(only(PROBLEMS, "dataset", "noise", "seeds", "folds", "pool"), RECIPE, INPUTS, READING, EXECUTION)
def calibrator(
    out: Annotated[Path, Option(metavar="FILE", help="The file to write.")] = Path("calibrator.safetensors"),
    method: Annotated[str, Option(metavar="NAME", help="The method that the file is for.")] = "pml-cd",
    **flags: Any,
) -> None:
    """Train PML-CD's calibrator on identity-weighted runs, by default on VOC2007 at noise 0.1 to 0.9.

    A calibrator serves the kind of run that it has seen, so give the track, backbone and head that it is for.
    """
    from pmlbench.registry import load_plugins, methods
    from pmlbench.runner.pretraining import Need
    from pmlbench.runner.run_suite import run_suite
    from pmlbench.runner.suite import load_suite

    load_plugins(flags["plugin"] or [])
    if not (recipe := methods.get(method).pretraining):
        raise InputError(f"{method} declares no `pretraining`, so there is nothing to train; give another --method.")
    need = Need(methods.get(method).name, recipe)
    suite = load_suite(None, **{"dataset": recipe.dataset, "noise": recipe.noise, "seeds": 1} | given(flags))
    print(f"Wrote {out}: {need.train(need.teaching_runs(suite), out, run_suite)}.")
    print(f"Use it with: --set {shlex.quote(f'{recipe.key}={out}')}")


def status(store: StoreFlag = Path("runs")) -> None:
    """Count the runs that are done, running, failed and still to do, and give each failure's cause."""
    from pmlbench.store.folder import LOG, Store

    opened = Store(store)
    contents = opened.read()
    running = [entry for entry in contents.planned if opened.is_running(entry.spec.id)]
    declined = sum(failure.declined for failure in contents.failures)
    counts = {"done": len(contents.records), "running": len(running), "failed": len(contents.failures) - declined}
    counts["to do"] = len(contents.planned) - len(running)
    counts |= {"declined": declined} if declined else {}
    counts |= {"damaged": len(contents.damaged)} if contents.damaged else {}
    print(", ".join(f"{count} {state}" for state, count in counts.items()))
    for entry in running:
        print(f"running: {entry.spec}")
    for failure in contents.failures:
        state = "declined" if failure.declined else "failed"
        print(f"{state}: {failure.spec}: {failure.cause} (see {opened.file(failure.spec.id, LOG)})")


def merge(
    sources: Annotated[list[Path], Argument(help="The stores to copy from. They are not changed.")],
    store: Annotated[Path, Option("--store", "--out", metavar="DIR", help="The store to add to.")] = Path("runs"),
) -> None:
    """Join stores, such as those of shards."""
    from pmlbench.store import transfer
    from pmlbench.store.folder import Store

    print(f"Copied {counted(transfer.merge([*map(Store, sources)], Store(store)), 'run')} to {store}.")


def _preview(suite: "Suite") -> None:
    from pmlbench.runner.preview import preview

    result = preview(suite)
    for state, name in result.runs:
        print(f"{state:8} {name}")
    states = ", ".join(f"{count} {state}" for state, count in Counter(state for state, _ in result.runs).items())
    print(f"{counted(len(result.runs), 'run')}: {states or 'none to do'}.")
    print(
        f"Estimate for those to do: {display.duration(result.seconds)} on one worker, "
        f"{display.size(result.store_bytes)} in the store and up to {display.size(result.cache_bytes)} of caches."
    )
    for obstacle in result.obstacles[:-1]:
        logger.error("%s", obstacle)
    if result.obstacles:
        raise InputError(result.obstacles[-1])


def _show_means(outcome: "Outcome") -> None:
    from pmlbench.report.results import as_frame

    runs = as_frame(outcome.records)
    runs["method"] += runs["oracle"].map({True: " (oracle)", False: ""})
    runs["noise"] += runs["verdicts"].map(lambda budget: f", {counted(budget, 'verdict')}" if budget else "")
    for dataset, part in runs.groupby("dataset"):
        means = 100 * part.pivot_table("map", "method", "noise")
        texts = means.map("{:.1f}".format, na_action="ignore").fillna("")
        display.show_table([f"mean mAP on {dataset}", *texts.columns], texts.reset_index().to_numpy().tolist())
        print()


def _exit_on_failure(outcome: "Outcome") -> None:
    if outcome.failures:
        raise Exit(1)

"""A cell's command plans the runs that the cell shows."""

import json
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from typer.main import get_command

import pmlbench
from pmlbench.cli.flags import given
from pmlbench.cli.main import app
from pmlbench.data.dataset import Dataset
from pmlbench.data.images import ImageFiles
from pmlbench.hyperparameters import LogUniform
from pmlbench.problem.loader import Loader
from pmlbench.registry import create, methods
from pmlbench.report.board import tabulate_runs
from pmlbench.report.commands import command, why_no_command
from pmlbench.report.render import gather
from pmlbench.runner.plan import plan
from pmlbench.runner.suite import load_suite
from pmlbench.runner.variants import resolved

from builders import changed, record

BOARDS = sorted(path.parent for path in Path(__file__).parents[2].glob("leaderboard/**/records"))
RUN = get_command(app).commands["run"]


def cells_of(entries):
    rows = [row for table in tabulate_runs(entries) for row in (*table.rows, *table.swept)]
    return [cell for row in rows for cell in row.cells.values() if cell.runs]


def planned(text, *more):
    """Return the jobs of a command, which the real parser and the real planner read."""
    jobs = []
    for part in text.split(" && "):
        flags = RUN.make_context("run", [*shlex.split(part)[2:], *more]).params
        flags = {key: list(x) if isinstance(x, tuple) else x for key, x in flags.items()}
        jobs += plan(load_suite(flags.pop("suite"), **given(flags | {"dry_run": None})))
    return jobs


def stand_ins(monkeypatch, run):
    """Give the planner small data and a backbone that have the digests of a run's own, to spare the downloads."""
    problem, protocol = run.spec.problem, run.spec.protocol
    labels, is_split = np.ones((20, 2), np.int32), problem.folds is None or run.origin.pool
    labels[:, 1] = 0
    data = Dataset(
        name=problem.dataset,
        inputs=ImageFiles([Path(f"{row}.jpg") for row in range(20)]) if protocol.backbone else np.eye(20),
        label_names=("a", "b"),
        labels=labels,
        candidates=np.ones_like(labels) if problem.noise == "given" else None,
        test_rows=np.arange(5) if is_split else None,
        plain_folds=True,
    )
    vars(data).update(digest=problem.digest, groups_digest=problem.groups)
    pixels = {"mean": protocol.pixel_mean, "deviation": protocol.pixel_deviation, "pooling": protocol.pooling}

    def backbone(_, ref, size):
        return SimpleNamespace(
            name=ref.backbone, digest=protocol.weights, image_size=size, token_shape=(4, 8), **pixels
        )

    monkeypatch.setattr(Loader, "dataset", lambda *_: data)
    monkeypatch.setattr(Loader, "backbone", backbone)
    monkeypatch.setattr("pmlbench.runner.setting._feature_precision", lambda *_: "float32")  # it reads the images


@pytest.mark.parametrize("board", BOARDS, ids=lambda path: path.name)
def test_every_cell_of_a_committed_board_has_a_command_that_plans_its_runs(board, monkeypatch):
    searches = set()
    for cell in cells_of(gather([board])):
        stand_ins(monkeypatch, cell.trials[0])
        text = command(cell)
        # A row repeats its seeds' trials in every column. Once they are checked, one seed checks the column.
        search = (cell.trials[0].spec.protocol.track, *re.findall('{"variant".*?"inputs"', text))
        seeds = [0] if search in searches else list(cell.runs)
        searches.add(search)

        jobs = planned(text, *["--seeds=1"] * (seeds == [0]))

        shown = {entry.spec.id for entry in (*cell.trials, *cell.failures) if entry.spec.seed in seeds}
        assert {job.spec.id for job in jobs} == shown
        spec = jobs[-1].spec
        assert resolved(create(spec.variant.method, **jobs[-1].given), spec.protocol.track) == spec.parameters


@pytest.fixture
def published(table_file, in_process):
    """Return the commands of a board with a named variant, a search and a sweep, as its JSON has them."""
    Path("mine.toml").write_text("""variants."it's $mine" = { method = "pml-ni", set.lam = 0.7 }""")
    where = {"dataset": table_file, "noise": "uniform:0.2", "seeds": 2}
    pmlbench.run("mine.toml", trials=2, **where)
    pmlbench.run(method="ridge", trials=2, **where)
    pmlbench.run(method="ml-knn", tune="ml-knn.neighbors=3,5", sweep="ml-knn.smooth=2", **where)
    pmlbench.leaderboard(plots=False)
    (table,) = json.loads(Path("board/leaderboard.json").read_text())["tables"]
    return {row["method"]: shlex.split(row["cells"][0]["command"])[1:] for row in table["rows"]}


def test_the_commands_repeat_their_runs_after_the_defaults_have_changed(cli, published, monkeypatch):
    monkeypatch.setattr(methods.get("ridge"), "search_space", {"multiplier": LogUniform(50, 60)})
    monkeypatch.setattr(methods.get("ridge"), "track_settings", lambda track: {"multiplier": 7.0})
    monkeypatch.setattr(methods.get("pml-ni"), "early_trials", ())

    statuses = [cli(*words, "--store", "again").status for words in published.values()]

    first, again = (pmlbench.load_results(store, all_trials=True)[["run", "map"]] for store in ("runs", "again"))
    assert statuses == [0] * 4
    assert again.equals(first)


def test_a_command_that_would_make_other_runs_is_refused(cli, published, monkeypatch):
    changes = {
        "--set=multiplier=9": "--set gives multiplier",
        "--selection=test": "another noise, split or protocol",
        "--seeds=3": "does not have",
        "--method=prior": "is of ridge",
        "--recorded={": "not what a board's cell gives",
    }
    results = [cli(*published["ridge"], flag) for flag in changes]
    monkeypatch.setattr(methods.get("ridge"), "version", 99)
    results.append(cli(*published["ridge"]))

    for result, words in zip(results, [*changes.values(), "another version"], strict=True):
        assert (result.status, words in result.err) == (2, True)


def test_a_command_keeps_the_plain_folds_of_a_run_from_before_groups(features, labels, in_process):
    np.savez("twice.npz", X=np.tile(features, (2, 1)), Y=np.tile(labels, (2, 1)))
    pmlbench.run(dataset="twice.npz", method="ridge", noise="uniform:0.2", seeds=1)
    (grouped,) = gather([Path("runs")])

    for run in (grouped, changed(grouped, "problem", groups=None)):
        assert [job.spec for job in planned(command(cells_of([run])[0]))] == [run.spec]


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (record("a", 60, arguments=(), declared_trials=1), "outside pmlbench"),
        (changed(record("a", 60), "protocol", core_version=0), "no longer"),
        (changed(record("a", 60), "protocol", text_features="all-MiniLM"), "no longer"),
    ],
)
def test_a_cell_says_when_no_command_can_make_its_runs(run, words):
    (cell,) = cells_of([run])

    assert command(cell) is None
    assert words in why_no_command(cell)

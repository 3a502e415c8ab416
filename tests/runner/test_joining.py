"""`run --join`: a board decides the runs, and the store remembers it."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import pmlbench
from pmlbench.problem.loader import Loader
from pmlbench.runner.joining import Board
from pmlbench.runner.suite import load_suite
from pmlbench.store.folder import Store
from pmlbench.store.joined import joined_boards

pytestmark = pytest.mark.usefixtures("in_process")

ROOT = Path(__file__).parents[2]
MINE = """import pmlbench

@pmlbench.register("mine")
class Mine(pmlbench.Method):
    def fit(self, features, candidates):
        self.weights_ = features.T @ candidates
        return self

    def decision_function(self, features):
        return features @ self.weights_
"""


def places(entries):
    specs = [entry.spec for entry in entries]
    return {repr([one.problem.identity(), one.protocol.identity(), one.seed, one.trial]) for one in specs}


@pytest.fixture
def board(table_file, features, labels):
    """Two data sets with their own seeds and noise, under a protocol that is not the default one."""
    np.savez("other.npz", X=features, Y=labels)
    common = {"method": "prior", "trials": 2, "scaling": "min-max", "selection_metric": "coverage", "store": "theirs"}
    pmlbench.run(dataset="toy.npz", noise="extra:1", seeds=1, verdicts="0,10", **common)
    pmlbench.run(dataset="other.npz", noise="uniform:0.3", seeds=2, folds=3, **common)
    Store("board").bundle(Store("theirs").read().ended)
    Path("board/board.toml").write_text('title = "Theirs"\n')
    Path("mine.py").write_text(MINE)
    return Path("board")


def test_a_plugin_gets_exactly_the_boards_runs_from_its_archive_and_the_store_keeps_them(cli, board):
    theirs = Store(board).read().records
    cli("pack", "--store", board, "--out", "shared.zip")
    shutil.rmtree(board)

    assert "8 runs: 8 to do" in cli("run", "--join", "shared.zip", "--plugin", "mine.py", "--dry-run").out
    assert not Path("runs").exists()
    assert cli("run", "--join", "shared.zip", "--plugin", "mine.py").status == 0
    Path("shared.zip").unlink()
    cli("merge", "runs", "--store", "moved")

    ours, (copy,) = Store("moved").read().records, joined_boards("moved")
    assert places(ours) == places(theirs)
    assert {record.spec.variant.name for record in ours} == {"mine"}
    assert (copy.name, Store(copy).read().records) == ("shared", theirs)
    assert "Theirs" in (copy / "board.toml").read_text()
    assert "1 run trained again" in cli("verify", "--rerun=1", "--plugin=mine.py").out


def test_flags_choose_a_part_and_parts_add_up(board):
    Path("far").mkdir()
    Path("other.npz").rename("far/other.npz")

    first = pmlbench.run(join=board, method="ridge", dataset="far/other.npz", seeds=1, trials=2)
    assert len(Store("runs/joined/board").runs()) == 2
    second = pmlbench.run(join=board, method="ridge", verdicts=10)
    assert len(Board(load_suite(method="ridge", folds=3), board).columns) == 3  # toy has an official split

    assert first[["dataset", "seed", "folds", "trials"]].to_numpy().tolist() == [["other", 0, 3, 2]]
    assert second[["dataset", "verdicts"]].to_numpy().tolist() == [["toy", 10]]
    assert places(Store("runs/joined/board").read().records) == places(Store("runs").read().records)


def test_what_contradicts_the_board_is_refused_before_any_run(cli, board, features, labels):
    Path("junk.zip").write_text("junk")
    zipfile.ZipFile("empty.zip", "w").close()
    np.savez("other.npz", X=features + 1, Y=labels)
    faults = {
        "--trials=3": "--trials is 3, but board has 2",
        "--seeds=3": "--seeds is 3, but board has 2",
        "--noise=extra:1,extra:2": "--noise is extra:2, but board has extra:1 or uniform:0.3",
        "--scaling=auto": "has min-max",
        "--selection=test": "has candidate-val",
        "--backbone=resnet18": "--backbone is resnet18",
        "--refit": "leave out --refit",
        "--verdicts=200": "has 0 or 10",
        "--dataset=digits": "other, toy",
        "--dataset=toy,other --noise=extra:1": "has uniform:0.3 on other.npz",
        "--dataset=other": "holds other data here",
        "--tune=ridge.multiplier=1,2,3": "--tune has 3 points",
        "--join=junk.zip": "junk.zip is no ZIP file",
        "--join=empty.zip": "holds no boards",
        "--join=.": "such as board",
        "--join=nowhere": "no board at nowhere",
    }

    for flag, message in faults.items():
        result = cli("run", "--join", board, "--method=ridge", *flag.split())
        assert (result.status, message in result.err) == (2, True), result.err
    assert "--plugin" in cli("run", "--join", board).err
    assert not Path("runs").exists()


def test_a_board_of_images_gives_its_own_backbone_and_its_deep_methods_schedule():
    flags = {"dataset": "digits", "noise": "none", "seeds": 1, "image_size": 24, "grid": 1}
    pmlbench.run(method="bce,asl", set={"epochs": 1, "batch_size": 512, "asl.lr": 0.5}, store="theirs", **flags)

    (job,) = Board(load_suite(method="ll-r", set={"batch_size": 64}), Path("theirs")).plan(Loader())

    assert places([job]) == places(Store("theirs").read().records)
    assert [job.spec.parameters[key] for key in ("epochs", "batch_size")] == [1, 64]
    assert job.spec.parameters["lr"] != 0.5


def test_a_board_of_format_1_is_joined_under_its_own_protocol(shared):
    board = ROOT / "tests/store/released_flags"

    pmlbench.run(join=board, method="prior", data_root=shared / "data/tabular")

    ours, theirs = Store("runs").read().records, Store(board).read().records
    assert places(ours) == places(theirs)
    assert len({record.measured.candidates_digest for record in (*ours, *theirs)}) == 1

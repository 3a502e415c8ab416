import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pmlbench
from pmlbench.registry import methods
from pmlbench.store.folder import Store

from builders import changed, files, record, stored

# Runs that rounding does not move: no deep method, and no fit whose labels tie in a row.
RELEASED = Path(__file__).parent / "released_flags"

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def board(table_file):
    pmlbench.run(dataset=table_file, method="ridge", noise="uniform:0.3", seeds=2, pool=True, folds=3, refit=True)
    return pmlbench.leaderboard(plots=False).parent


def test_a_board_without_scores_is_trained_again_and_left_as_it_is(cli, board):
    before = files(board)

    result = cli("verify", "--store", board, "--rerun", 1)

    assert result.status == 0
    assert "1 run trained again, differing by at most 0 points (tolerance 0.5)" in result.out
    assert files(board) == before


def test_a_forged_figure_that_passes_every_other_check_is_found(cli, board):
    first, second = Store(board).read().records
    measured = first.measured.model_copy(update={"metrics": first.metrics | {"brier": first.metrics["brier"] - 0.01}})
    Store(board).bundle([first.model_copy(update={"measured": measured}), second])

    result = cli("verify", "--store", board, "--rerun", 2)

    assert (cli("verify", "--store", board).status, result.status) == (0, 1)
    assert f"fault: run {first.spec.id}" in result.out
    assert "has brier" in result.out
    assert "selected" not in result.out
    assert cli("verify", "--store", board, "--run", second.spec.id).status == 0
    assert cli("verify", "--store", board, "--rerun", 2, "--tolerance", 1.1).status == 0


@pytest.mark.parametrize("later", [0, 1])
def test_a_fault_says_when_the_rerun_selected_another_epoch(cli, table_file, later):
    pmlbench.run(dataset=table_file, method="bce", noise="uniform:0.3", seeds=1, set={"epochs": 2})
    board = pmlbench.leaderboard(plots=False).parent
    (run,) = Store(board).read().records
    measured = run.measured.model_copy(update={"metrics": run.metrics | {"brier": run.metrics["brier"] - 0.01}})
    epoch = run.selected_epoch
    Store(board).bundle([run.model_copy(update={"measured": measured, "selected_epoch": epoch + later})])

    result = cli("verify", "--store", board, "--rerun", 1)

    assert result.status == 1
    said = f"The rerun selected epoch {epoch} of training, and the record epoch {epoch + later} of training."
    assert (said in result.out) == bool(later)


def test_a_rerun_uses_the_recorded_settings_and_not_todays_defaults(cli, board, monkeypatch):
    monkeypatch.setattr(methods.get("ridge"), "track_settings", lambda track: {"strength": 1e6})

    assert "differing by at most 0 points" in cli("verify", "--store", board, "--rerun", 2).out


def test_runs_that_cannot_be_repeated_here_are_passed_over_with_the_reason(cli, board, table_file):
    ridge = Store(board).read().records[0]
    renamed = ridge.model_copy(update={"spec": type(ridge.spec)(**dict(ridge.spec) | {"parameters": {}})})
    others = [changed(ridge, "variant", method="gone"), changed(ridge, "variant", version=99), renamed]
    stored([*others, record("theirs", 60, arguments=())], board)

    result = cli("verify", "--store", board, "--rerun", 9)

    assert "2 runs trained again" in result.out
    assert all(words in result.err for words in ("--plugin", "another version", "another name", "outside pmlbench"))
    table_file.unlink()
    assert cli("verify", "--store", board, "--rerun", 1).status == 2
    assert "no finished run abc" in cli("verify", "--store", board, "--run", "abc").err


def test_the_releases_runs_come_out_again(cli, shared):
    for name in ("flags.arff", "flags.xml"):
        shutil.copy(shared / "data" / "tabular" / name, name)

    result = cli("verify", "--store", RELEASED, "--rerun", 5)

    assert result.status == 0
    assert "5 runs trained again" in result.out


def test_a_rerun_finds_its_data_from_the_origin_and_reads_no_flags(cli, features, labels):
    table = np.hstack([labels, features])
    np.savetxt("odd name.csv", table, fmt="%g", delimiter=";")
    Path("data").mkdir()
    moved = Path("odd name.csv").rename("data/odd name.csv").absolute()
    pmlbench.run(dataset=moved, labels=4, header=0, method="ridge", noise="none", seeds=1, debug=True)
    (run,) = Store("runs").read().records
    Store("runs").keep(run.model_copy(update={"arguments": ("--dataset=other.csv",)}))

    assert str(moved.parent) not in Path("runs", run.spec.id, "record.json").read_text()
    assert "1 run trained again" in cli("verify", "--rerun", 1, "--data-root", "data").out


def test_a_folder_of_images_is_found_under_the_data_root(cli):
    Path("data/shots").mkdir(parents=True)
    for row in range(20):
        Image.new("L", (16, 16), 12 * row).save(f"data/shots/{row}.png")
    Path("data/shots/tags.csv").write_text("file,a,b\n" + "".join(f"{row}.png,1,{row % 2}\n" for row in range(20)))
    pmlbench.run(dataset="data/shots", backbone="random-patches", method="ridge", noise="none", seeds=1, debug=True)

    assert "1 run trained again" in cli("verify", "--rerun", 1, "--data-root", "data").out

"""More of what formats 1 and 2 stored: a board, plugins' runs, and runs that lack a later hyper-parameter."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import pmlbench
from pmlbench.runner.recorded import recorded_settings
from pmlbench.store.folder import Store

HERE = Path(__file__).parent


def test_a_board_of_format_2_opens_whole_verifies_and_renders_its_figures(cli):
    shutil.copytree(HERE / "released_board_2", "old")

    runs = {run.spec.id: run for run in Store("old").read().ended}

    assert runs == {run.spec.id: run for run in Store(HERE / "formats" / "2").read().ended}
    assert [run.format for run in runs.values()] == [2, 2, 2]
    assert cli("verify", "--store", "old").status == 0
    assert cli("leaderboard", "--store", "old", "--no-plots").status == 0
    then, now = (pd.read_csv(f"{board}/leaderboard.csv") for board in ("old", "board"))
    pd.testing.assert_frame_equal(now[then.columns], then)


def test_runs_of_format_1_open_without_their_plugin(cli):
    shutil.copytree(HERE / "formats" / "1-plugins", "runs")

    frame = pmlbench.load_results("runs")

    assert list(frame.method) == ["old-deep", "old-shallow", "pml-em"]
    assert set(frame.run) == {path.name for path in Path("runs").iterdir()}
    assert cli("verify").out == "3 runs recomputed; 0 faults.\n"


@pytest.mark.parametrize(("store", "name"), [("1-plugins", "pml-em"), ("1", "pml-cd-linear")])
def test_a_run_of_format_1_is_repeated_without_what_came_later(store, name):
    (spec,) = [run.spec for run in Store(HERE / "formats" / store).read().records if run.spec.variant.method == name]

    settings = recorded_settings(spec, {})  # which raises if the rerun would get another name

    assert "warm_start" not in spec.parameters
    assert (settings["warm_start"], settings["head_lr"], settings["token_scale"]) == (False, None, None)

import tempfile
from pathlib import Path

import pytest
from clocks import cpu_seconds

import pmlbench
from pmlbench.report.render import Rendering, write_board
from pmlbench.report.site import write_site
from pmlbench.store.folder import Store

from builders import study

pytestmark = pytest.mark.benchmark(timer=cpu_seconds)


def test_a_board_of_ten_times_the_methods(compare):
    def render(count):
        runs = study([f"method{index}" for index in range(count)], "abcdef")
        return lambda: write_board(runs, Path(f"board{count}"), Rendering(plots=False))

    compare(render(130), render(13), what="a board of 130 methods, against one of 13", target=1 / 12)


@pytest.mark.parametrize("command", ["leaderboard", "site"])
def test_ten_times_the_data_sets(compare, command):
    def render(count):
        board = Path(f"sets{count}", "board")
        Store(board).bundle(study("abcdefghij", [f"set{index}" for index in range(count)]))
        if command == "site":
            return lambda: write_site([board], board.parent, plots=False)
        return lambda: pmlbench.leaderboard(board, tempfile.mkdtemp(dir="."), plots=False)

    compare(render(100), render(10), what=f"{command} on 100 data sets, against 10", target=1 / 12, rounds=2)

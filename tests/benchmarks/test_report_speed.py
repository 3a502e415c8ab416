from pathlib import Path

import pytest
from clocks import cpu_seconds

from pmlbench.report.render import Rendering, write_board

from builders import study

pytestmark = pytest.mark.benchmark(timer=cpu_seconds)


def test_a_board_of_ten_times_the_methods(compare):
    def render(count):
        runs = study([f"method{index}" for index in range(count)], "abcdef")
        return lambda: write_board(runs, Path(f"board{count}"), Rendering(plots=False))

    compare(render(130), render(13), what="a board of 130 methods, against one of 13", target=1 / 12)

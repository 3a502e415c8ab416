import pytest
from clocks import cpu_seconds

import pmlbench
from pmlbench.report.board import tabulate_runs
from pmlbench.report.metrics import MAP
from pmlbench.report.plots import draw
from pmlbench.report.sections import Section
from pmlbench.store.folder import Store

from builders import study

pytestmark = pytest.mark.benchmark(timer=cpu_seconds)


def runs_of(methods, datasets):
    return study([f"method{index}" for index in range(methods)], datasets)


def test_a_paper_of_ten_times_the_methods(compare):
    def write(count):
        Store(f"runs{count}").bundle(runs_of(count, "abcdef"))
        return lambda: pmlbench.paper(f"runs{count}", f"paper{count}", ours="method0")

    compare(write(130), write(13), what="a paper of 130 methods, against one of 13", target=1 / 12, rounds=1)


def test_the_plots_of_ten_times_the_methods(compare):
    def plot(count):
        (table,) = tabulate_runs(runs_of(count, "a"))
        return lambda: draw(Section(number=1, table=table, figures=[], further=[]), [MAP], lean=False)

    compare(plot(70), plot(7), what="the plots of 70 methods, against those of 7", target=1 / 1.5, rounds=2)

import pkgutil
import timeit

import pytest

from pmlbench.blocks.reuse import forget
from pmlbench.problem.loader import Loader
from pmlbench.problem.prepare import prepare
from pmlbench.runner.setting import setting
from pmlbench.runner.suite import load_suite

RATIOS = pytest.StashKey[list]()


@pytest.fixture
def timer(request):
    """The clock of the test's `benchmark` mark, or else of --benchmark-timer, which times a reference too."""
    marked = (mark := request.node.get_closest_marker("benchmark")) and mark.kwargs.get("timer")
    return marked or pkgutil.resolve_name(request.config.getoption("benchmark_timer"))


@pytest.fixture
def report_ratio(benchmark, request):
    """Put in the closing summary how many times as fast ours is, and fail if that is below the target."""

    def report(what, seconds, reference_seconds, target):
        ratio = reference_seconds / seconds
        benchmark.extra_info.update(reference_seconds=reference_seconds, ratio=ratio, target=target)
        line = (
            f"{ratio:6.2f}× (target {target:.2f}×, {'met' if ratio >= target else 'MISSED'})  "
            f"{seconds:.3f} s against {reference_seconds:.3f} s  {what}"
        )
        print(line)  # with --capture=no, a session that is killed keeps it
        request.config.stash.setdefault(RATIOS, []).append(line)
        assert ratio >= target, line
        return ratio

    return report


@pytest.fixture
def compare(benchmark, timer, report_ratio):
    """Time `ours` beside `reference` in this run, and return how many times as fast ours is, or fail.

    No call is given the factorisations of an earlier one.
    """

    def measure(ours, reference, *, what, target, rounds=3, warm_up=True):
        if warm_up:
            reference()
        reference_seconds = min(timeit.repeat(reference, setup=forget, timer=timer, number=1, repeat=rounds))
        benchmark.pedantic(ours, setup=forget, rounds=rounds, warmup_rounds=int(warm_up))
        return report_ratio(what, benchmark.stats["min"], reference_seconds, target)

    return measure


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("speed against the reference")
    for line in config.stash.get(RATIOS, []):
        terminalreporter.line(line)


@pytest.fixture
def voc_features(voc):
    """The features of VOC's training images, and their candidates."""
    loader = Loader()
    ref, protocol, (problem,) = setting(load_suite(**voc, noise="uniform:0.4", selection="test"), "voc2007", loader)
    split, _ = prepare(loader, ref, problem, protocol, 0)
    return split.inputs(split.fit), split.candidates

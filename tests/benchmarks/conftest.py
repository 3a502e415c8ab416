import timeit

import pytest

RATIOS = pytest.StashKey[list]()


@pytest.fixture
def compare(benchmark, request):
    """Time `ours` beside `reference` in this run, and return how many times as fast ours is.

    `target` is the least such ratio that the project aims for. The closing summary shows both.
    """

    def measure(ours, reference, *, what, target, rounds=3, warm_up=True):
        if warm_up:
            reference()
        reference_seconds = min(timeit.repeat(reference, number=1, repeat=rounds))
        benchmark.pedantic(ours, rounds=rounds, warmup_rounds=int(warm_up))
        seconds = benchmark.stats["min"]
        ratio = reference_seconds / seconds
        benchmark.extra_info.update(reference_seconds=reference_seconds, ratio=ratio, target=target)
        request.config.stash.setdefault(RATIOS, []).append((what, seconds, reference_seconds, ratio, target))
        return ratio

    return measure


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("speed against the reference")
    for what, seconds, reference_seconds, ratio, target in config.stash.get(RATIOS, []):
        terminalreporter.line(
            f"{ratio:6.2f}× (target {target:.2f}×, {'met' if ratio >= target else 'MISSED'})  "
            f"{seconds:.3f} s against {reference_seconds:.3f} s  {what}"
        )

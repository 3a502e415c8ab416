import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pmlbench
from pmlbench.report import bootstrap, layout, statistics
from pmlbench.report.board import tabulate_runs
from pmlbench.report.metrics import METRICS
from pmlbench.report.plots.ranks import diagram
from pmlbench.report.standings import mean_ranks
from pmlbench.store.scores import Scores

from builders import record, seeds, stored

MAP = METRICS["map"]


@pytest.mark.parametrize(
    ("theirs", "verdict"),
    [
        ([71, 74, 72], "tie"),
        ([70, 72, 74], "tie"),
        ([69, 71, 73], "win"),
        ([75, 77, 80], "loss"),
        ([1, 2], "too few seeds"),
    ],
)
def test_a_paired_test_over_seeds(theirs, verdict):
    assert statistics.paired_test(dict(enumerate([70, 72, 74])), dict(enumerate(theirs))).verdict == verdict


def test_its_p_value_is_scipys():
    ours, theirs = [70, 72, 74, 71], [69, 72, 70, 68]

    result = statistics.paired_test(dict(enumerate(ours)), dict(enumerate(theirs)))

    assert result.p_value == pytest.approx(stats.ttest_rel(ours, theirs).pvalue)


def test_with_too_few_seeds_and_settings_the_table_says_so():
    (table,) = tabulate_runs([record("a", 70), record("b", 60), record("c", 50)])

    tests = layout.tests_table(table, MAP, None)

    assert [cell.text for cell in tests.rows[0]] == ["b", "too few seeds", "not tested"]
    assert "6 or more data sets" in tests.caption


def consistent(settings, gains):
    runs = [
        run
        for index in range(settings)
        for name, gain in gains.items()
        for run in seeds(name, 50 + gain * (index + 1) + np.arange(3), dataset=f"set{index}")
    ]
    return tabulate_runs(runs)[0]


def test_holm_corrects_for_the_rivals_that_are_shown_and_no_other_pair():
    table = consistent(8, {"a": 2, "b": 1, "c": 0})

    p_values = statistics.against_rivals(table, table.rows[0], MAP)

    assert statistics.friedman(table, MAP).p_value == pytest.approx(np.exp(-8))  # χ² = 16 with two degrees of freedom
    assert list(p_values.values()) == pytest.approx([2 * 2 / 2**8] * 2)  # eight signs alike, and two rivals
    assert [cell.text for cell in layout.tests_table(table, MAP, "B").rows[0]][:2] == ["a", "0/0/8"]


@pytest.mark.parametrize(("settings", "shown"), [(6, "not tested"), (7, "0.031")])
def test_wilcoxon_runs_only_where_it_could_find_a_difference(settings, shown):
    tests = layout.tests_table(consistent(settings, {"a": 2, "b": 1, "c": 0}), MAP, None)

    assert tests.rows[0][2].text == shown
    assert ("needs 7 data sets" in tests.caption) == (settings == 6)
    assert "mAP" in tests.caption  # LaTeX prints no title


@given(st.lists(st.integers(-4, 4).filter(bool), min_size=2, max_size=6))
def test_the_signed_rank_test_is_scipys_over_every_choice_of_signs(differences):
    ranks = stats.rankdata(np.abs(differences))
    exact = stats.permutation_test(
        [np.sign(differences) * ranks], np.sum, permutation_type="samples", n_resamples=np.inf
    )

    assert statistics.signed_rank_tests(np.array([[*differences, 0]])) == pytest.approx([exact.pvalue])


def test_equal_counts_of_errors_tie_though_each_seed_was_rounded():
    errors = {"a": (1, 1, 1), "b": (0, 0, 3), "c": (1, 1, 2)}  # of 3 test rows; 3 × 33.3333 is not 100
    runs = [run for name, counts in errors.items() for run in seeds(name, [round(100 * x / 3, 4) for x in counts])]
    (table,) = tabulate_runs(runs)

    assert {row.label: rank for row, rank in mean_ranks(table, MAP).items()} == {"a": 2.5, "b": 2.5, "c": 1}
    assert statistics.signed_rank_tests(np.array([[1, -1.0001, 2, 0.0001], [1, -1, 2, 0]])) == [0.75, 0.75]


def test_holm_by_hand():
    assert statistics.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


# Demšar (2006), Table 6: AUC in thousandths. On its last set but one, it ranks two figures apart that print alike.
DEMSAR = {
    "C4.5": [763, 599, 954, 628, 882, 936, 661, 583, 775, 1000, 940, 619, 972, 957],
    "C4.5+m": [768, 591, 971, 661, 888, 931, 668, 583, 838, 1000, 962, 666, 981, 978],
    "C4.5+cf": [771, 590, 968, 654, 886, 916, 609, 563, 866, 1000, 965, 614, 975.1, 946],
    "C4.5+m+cf": [798, 569, 967, 657, 898, 931, 685, 625, 875, 1000, 962, 669, 975, 970],
}


def test_friedman_and_the_critical_differences_are_those_of_demsars_example():
    runs = [record(name, x / 10, dataset=f"set{index}") for name, xs in DEMSAR.items() for index, x in enumerate(xs)]

    test = statistics.friedman(tabulate_runs(runs)[0], MAP)

    ranks = {row.label: rank for row, rank in test.ranks.items()}
    assert [ranks[name] for name in DEMSAR] == pytest.approx([3.143, 2.000, 2.893, 1.964], abs=0.001)
    figures = [test.chi_square, test.f_statistic, test.critical_f, test.nemenyi, test.bonferroni_dunn]
    assert figures == pytest.approx([9.28, 3.69, 2.85, 1.25, 1.16], abs=0.01)  # the paper drops further digits


def test_a_diagrams_bars_join_the_ranks_within_the_critical_difference_and_its_ruler_is_that_long():
    ranks = {"a": 1.2, "b": 2.0, "c": 2.1, "d": 2.9, "e": 4.8}

    def lines(control, width):
        (panel,) = diagram(ranks, 1.0, control).axes
        return [list(line.get_xdata()) for line in panel.lines if line.get_linewidth() == width]

    assert lines(None, 2.2) == [[1.2, 2.1], [2.0, 2.9]]
    assert lines("d", 2.2) == [[1.9, 3.9]]
    assert lines(None, 1) == [[1, 2]]


def test_the_bootstrap_is_paired_and_its_interval_holds_the_difference():
    draws = np.random.default_rng(0)
    labels = (draws.random((200, 2)) < 0.3).astype(int)
    good, poor = (
        Scores(
            scores=scores,
            probabilities=scores,
            labels=labels,
            train_labels=labels,
            train_candidates=labels,
            fit_rows=labels,
        )
        for scores in (labels + spread * draws.normal(size=labels.shape) for spread in (0.4, 2))
    )
    difference = pmlbench.evaluate(labels, good.scores)["map"] - pmlbench.evaluate(labels, poor.scores)["map"]

    low, high = bootstrap.bootstrap_difference([good], [poor])

    assert 0 < low < difference < high
    assert bootstrap.bootstrap_difference([good], [good]) == (0, 0)


def test_the_bootstrap_resamples_the_very_metric_that_a_record_holds(features, labels, candidates):
    scores = (labels + features[:, :4]).astype(float)
    run = Scores(
        scores=scores,
        probabilities=scores.clip(0, 1),
        labels=labels,
        ignored=(features[:, 4:] > 1.5).astype(np.int32),
        train_candidates=candidates,
        fit_rows=np.arange(120),
        fit_scores=scores,
        fit_probabilities=scores.clip(0, 1),
        calibration=np.array([2, 0.3, -1, -2, 0, 1]),
    )
    measured = {key: value for key, value in run.measure().metrics.items() if key in METRICS}

    assert len(measured) > 40
    assert {key: bootstrap.on_rows(run, key)(np.arange(120)) for key in measured} == pytest.approx(measured)


@pytest.mark.usefixtures("in_process")
def test_the_compare_command_gives_both_tests_on_any_metric(cli, features, labels, monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 50)
    np.savez("folded.npz", X=features, Y=labels)
    pmlbench.run(dataset="folded.npz", method="ridge,prior", noise="uniform:0.2", seeds=3)

    for metric, sign in (("map", "+"), ("ranking_loss", "-")):
        out = cli("compare", "ridge", "prior", "--metric", metric).out
        line = next(line for line in out.splitlines() if "folded" in line)

        assert "win (p = " in line
        assert line.count(f" {sign}") == 3  # the difference, and both ends of its interval


def test_compare_is_a_function_that_gives_fractions():
    stored([*seeds("a", [70, 72, 74]), *seeds("b", [60, 63, 66])])

    (line,) = pmlbench.compare("a", "b", metric="ece").to_dict("records")

    assert (line["difference"], line["verdict"], line["low"]) == (pytest.approx(0.009), "loss", None)

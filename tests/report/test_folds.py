"""Tests over folds, which share training rows."""

from itertools import combinations
from pathlib import Path

import pytest
from scipy import stats

import pmlbench
from pmlbench.report import statistics
from pmlbench.report.board import tabulate_runs
from pmlbench.report.metrics import MAP
from pmlbench.report.render import gather

from builders import changed, seeds, stored

CLASSIC = Path(__file__).parents[2] / "leaderboard" / "classic"
# The differences have mean 2 and variance 2.5. So t is 2 / √(2.5 / 5), or 2 / √(2.5 / 5 + 2.5 / 4) over five folds.
RUNS = [*seeds("a", [70, 71, 72, 73, 74]), *seeds("b", [70] * 5)]
PLAIN, CORRECTED = 2 * stats.t.sf([2.8284, 1.8856], 4)
FOLDS = [changed(run, "problem", folds=5) for run in RUNS]


@pytest.mark.parametrize(
    ("runs", "options", "verdict", "p_value"),
    [(FOLDS, {}, "tie", CORRECTED), (FOLDS, {"plain_t_test": True}, "win", PLAIN), (RUNS, {}, "win", PLAIN)],
)
def test_folds_are_corrected_and_seeds_of_an_official_split_are_not(runs, options, verdict, p_value):
    stored(runs)

    (line,) = pmlbench.compare("a", "b", **options).to_dict("records")

    assert (line["verdict"], line["p_value"]) == (verdict, pytest.approx(p_value, rel=1e-3))


@pytest.mark.parametrize(
    ("command", "file", "tie", "win"),
    [
        ("compare a b", None, "tie (p", "win (p"),
        ("leaderboard --no-plots", "board/leaderboard.md", "0/1/0", "1/0/0"),
        ("site runs --no-plots", "site/runs/leaderboard.tex", "0/1/0", "1/0/0"),
        ("paper --ours a --metric map", "paper/table-win-tie-loss.tex", "0/1/0", "1/0/0"),
        ("paper --ours a --metric map", "paper/table-map.tex", r"0.000\phantom", r"0.000$\bullet$"),
    ],
)
def test_each_command_names_its_test_and_gives_the_plain_one_by_a_flag(cli, command, file, tie, win):
    stored(FOLDS)

    def text(*flags):
        out = cli(*command.split(), *flags).out
        return " ".join((Path(file).read_text(encoding="utf-8") if file else out).split())

    corrected, plain = text(), text("--plain-t-test")

    assert [words in corrected for words in (tie, win, "Nadeau and Bengio")] == [True, False, True]
    assert [words in plain for words in (tie, win, "not corrected")] == [False, True, True]


def test_the_classic_board_has_as_many_significant_pairs_as_scipy_finds():
    runs = pmlbench.load_results(CLASSIC).query("not oracle and method != 'prior'")
    values = runs.pivot_table("map", "seed", ["method", "dataset", "noise"])
    (table,) = tabulate_runs(gather([CLASSIC]))
    pairs = list(combinations([row for row in table.rows if row.ranked], 2))
    by_row = {row: values[row.label].to_numpy() for row in table.rows if row.ranked}
    plain = abs(
        stats.ttest_rel(*([by_row[row] for row in side] for side in zip(*pairs, strict=True)), axis=1).statistic
    )

    counts = [statistics.verdicts(table, a, b, MAP) for a, b in pairs]

    # √(1/5 + 1/4) is 1.5 times √(1/5).
    assert [one["win"] + one["loss"] for one in counts] == (plain / 1.5 > stats.t.ppf(0.975, 4)).sum(1).tolist()

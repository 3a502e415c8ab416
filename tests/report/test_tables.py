import csv
import json
from pathlib import Path

import pytest

import pmlbench
from pmlbench.report import layout
from pmlbench.report.board import tabulate_runs
from pmlbench.report.standings import METRICS
from pmlbench.report.writers.markdown import markdown

from builders import failure, record, seeds, stored


def sheet(entries, metric="map", **options):
    (table,) = tabulate_runs(entries)
    return layout.ranking_sheet(table, METRICS[metric], **options)


def texts(sheet):
    return {row[0].text: [box.text for box in row[1:]] for row in sheet.rows}


def test_a_cell_is_the_mean_and_the_sample_deviation_and_one_seed_has_none():
    three, one = sheet(seeds("a", [70, 72, 74])), sheet(seeds("a", [70]))

    assert (texts(three), texts(one)) == ({"a": ["72.0 ± 2.0", "1.00"]}, {"a": ["70.0", "1.00"]})
    for words in ("3 seeds", "tabular", "candidate-val", "1 trial"):
        assert words in three.caption


def test_best_and_second_best_follow_the_metrics_direction():
    entries = [record("a", 60), record("b", 80), record("c", 70)]

    assert [row[1].emphasis for row in sheet(entries).rows] == ["best", "second", None]
    assert [row[1].emphasis for row in sheet(entries, "ece").rows] == [None, "second", "best"]
    assert "**80.0**" in markdown(sheet(entries))


def test_identical_results_share_a_rank():
    assert texts(sheet([record("a", 70), record("b", 70), record("c", 60)]))["b"] == ["70.0", "1.50"]


def test_gaps_and_oracles_show_as_such_and_earn_no_rank():
    high = {"noise": "uniform:0.8"}
    entries = [*seeds("whole", [50, 50]), *seeds("whole", [40, 40], **high), *seeds("half", [90, 90])]
    entries += [record("short", 99), failure("short", 1), failure("short", **high)]
    entries += [*seeds("told", [95, 95], oracle=True), *seeds("told", [95, 95], oracle=True, **high)]

    result = sheet(entries)

    assert texts(result) == {
        "whole": ["50.0 ± 0.0", "40.0 ± 0.0", "1.00"],
        "half": ["90.0 ± 0.0", "missing", "none"],
        "short": ["99.0 (1 of 2 seeds; 1 failed)", "failed", "none"],
        "told (oracle)": ["95.0 ± 0.0", "95.0 ± 0.0", "none"],
    }
    assert [row[0].text for row in result.rows if row[1].emphasis == "best"] == ["half"]


def test_the_selection_score_picks_the_trial_and_the_test_score_does_not():
    entries = [record("a", 90, validation=0.4), record("a", 60, trial=1, validation=0.5), record("a", 70, trial=2)]
    stored(entries)

    assert texts(sheet(entries))["a"][0] == "60.0"
    assert pmlbench.load_results("runs")[["map", "trial", "trials"]].to_numpy().tolist() == [[0.6, 1, 3]]


def test_unequal_budgets_meet_only_at_the_smaller_one():
    entries = [record("tuned", 60), record("tuned", 80, trial=1, validation=0.9), record("new", 70)]

    shown = {one.trials: texts(layout.ranking_sheet(one, METRICS["map"])) for one in tabulate_runs(entries)}

    assert shown == {2: {"tuned": ["80.0", "1.00"]}, 1: {"new": ["70.0", "1.00"], "tuned": ["60.0", "2.00"]}}


def test_a_larger_budget_that_is_under_way_does_not_hide_a_finished_table():
    tables = tabulate_runs([*seeds("a", [70, 72, 74]), record("a", 90, trial=1, validation=1)])

    assert [texts(layout.ranking_sheet(table, METRICS["map"]))["a"][0] for table in tables] == [
        "90.0 (1 of 3 seeds)",
        "72.0 ± 2.0",
    ]


def test_selection_rules_never_share_a_table():
    assert len(tabulate_runs([record("a", 60), record("b", 70, selection="test")])) == 2


def test_one_name_with_two_settings_gives_two_rows_that_say_how_they_differ():
    entries = [record("a", 60, settings={"lr": 1, "k": 2}), record("a", 70, settings={"lr": 3, "k": 2})]

    assert list(texts(sheet(entries))) == ["a (lr=3)", "a (lr=1)"]


def test_runs_that_met_other_candidates_are_not_compared():
    with pytest.raises(pmlbench.InputError, match="different candidates"):
        tabulate_runs([record("a", 60), record("b", 70, candidates="other")])


def test_the_quoted_figures_are_the_papers_and_are_marked(shared):
    with (shared / "published" / "table1.csv").open() as file:
        rows = list(csv.DictReader(file))

    result = sheet(
        [record(row["method"], 50, dataset=row["dataset"], noise=row["noise"]) for row in rows], published=True
    )

    headings = [str(heading) for heading in result.headings[1:]]
    shown = [texts(result)[row["method"]][headings.index(f"{row['dataset']} {row['noise']}, quoted")] for row in rows]
    assert shown == [row["percent"] for row in rows]
    assert "not measured here" in result.caption


def test_csv_and_json_hold_the_same_figures(cli):
    stored(seeds("a", [70, 72, 74]))

    cli("leaderboard", "--no-plots", "--metric", "mAP,seconds")

    line = next(csv.DictReader(Path("board/leaderboard.csv").read_text().splitlines()))
    cell = json.loads(Path("board/leaderboard.json").read_text())["tables"][0]["rows"][0]["cells"][0]
    assert [float(line[f"toy uniform:0.2 {key}"]) for key in ("mean", "std", "seeds")] == [72, 2, 3]
    assert cell["map"] == {"mean": 72, "std": 2, "by_seed": {"0": 70, "1": 72, "2": 74}}
    assert cell["command"] == "pmlbench run --method=a --seeds=3 --trials=1"


def test_joining_a_board_takes_only_the_baselines_that_match(cli):
    stored(
        [*seeds("old", [60, 62]), record("old", 99, trial=1, validation=1), record("old", 50, dataset="else")], "old"
    )
    cli("leaderboard", "--store", "old", "--out", "published", "--no-plots")
    stored([record("mine", 70)])
    stored([record("mine", 70, dataset="unrelated")], "other")

    assert cli("leaderboard", "--join", "published", "--no-plots").status == 0
    assert pmlbench.load_results("board")[["method", "map"]].to_numpy().tolist() == [["mine", 0.7], ["old", 0.6]]
    assert cli("leaderboard", "--store", "other", "--join", "published").status == 2


def test_a_board_never_loses_the_records_that_it_holds(cli):
    stored([record("a", 60)])
    stored([record("b", 70)], "other")
    cli("leaderboard", "--no-plots")

    assert "--store board" in cli("leaderboard", "--store", "other", "--no-plots").err
    assert cli("leaderboard", "--store", "other", "--store", "board", "--no-plots").status == 0
    assert list(pmlbench.load_results("board").method) == ["a", "b"]


def test_sweeps_stand_outside_the_ranking_as_a_curve_a_heat_map_and_ticks(cli):
    def swept(name, percent, **sweep):
        return record(f"{name} ({', '.join(f'{key}={value}' for key, value in sweep.items())})", percent, sweep=sweep)

    entries = [record("a", 50), *(swept("one", 90 + beta, beta=beta) for beta in (10, 2))]
    entries += [swept("two", 90, x=x, y=y) for x in (1, 2) for y in "pq"]
    stored(entries + [swept("flags", 80 + mix, mix=mix, ema=True) for mix in (False, True)])

    out = cli("leaderboard").out

    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in out.splitlines() if line.startswith("|")]
    assert ["a", "**50.0**", "1.00"] in rows
    assert rows.index(["one", "2", "92.0"]) < rows.index(["one", "10", "100.0"])
    assert ["flags", "", "✓", "80.0"] in rows
    assert len(list(Path("board/plots").glob("*-sweep-*.svg"))) == 2


def test_a_board_can_take_a_joined_result_in_place(cli):
    stored([record("old", 60), record("old", 50, noise="uniform:0.8")], "old")
    cli("leaderboard", "--store", "old", "--out", "published", "--no-plots")
    stored([record("mine", 70)])

    assert cli("leaderboard", "--store", "runs", "--store", "published", "--out", "published", "--no-plots").status == 0
    assert list(pmlbench.load_results("published").method) == ["mine", "old", "old"]

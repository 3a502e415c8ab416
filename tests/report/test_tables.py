import csv
import json
import re
from pathlib import Path

import pytest

import pmlbench
from pmlbench.protocol.identity import Problem, Protocol, Spec, Variant
from pmlbench.report import captions, layout
from pmlbench.report.board import tabulate_runs
from pmlbench.report.commands import command
from pmlbench.report.metrics import METRICS
from pmlbench.report.writers.markdown import markdown
from pmlbench.store.folder import Store
from pmlbench.store.record import MethodCard

from builders import changed, failure, record, seeds, stored


def ranking(entries, metric="map", **options):
    (table,) = tabulate_runs(entries)
    return layout.ranking_table(table, METRICS[metric], **options)


def texts(table):
    return {row[0].text: [cell.text for cell in row[1:]] for row in table.rows}


def test_a_cell_is_the_mean_and_the_sample_deviation_and_one_seed_has_none():
    three, one = ranking(seeds("a", [70, 72, 74])), ranking(seeds("a", [70]))

    assert (texts(three), texts(one)) == ({"a": ["72.0 ± 2.0", "1.00"]}, {"a": ["70.0", "1.00"]})
    for words in ("3 seeds", "tabular", "candidate-val", "1 trial"):
        assert words in three.caption


def test_best_and_second_best_follow_the_metrics_direction():
    entries = [record("a", 60), record("b", 80), record("c", 70)]

    assert [row[1].emphasis for row in ranking(entries).rows] == ["best", "second", None]
    assert [row[1].emphasis for row in ranking(entries, "ece").rows] == [None, "second", "best"]
    assert "**80.0**" in markdown(ranking(entries))


def test_identical_results_share_a_rank():
    assert texts(ranking([record("a", 70), record("b", 70), record("c", 60)]))["b"] == ["70.0", "1.50"]


def test_gaps_and_oracles_show_as_such_and_earn_no_rank():
    high = {"noise": "uniform:0.8"}
    entries = [*seeds("whole", [50, 50]), *seeds("whole", [40, 40], **high), *seeds("half", [90, 90])]
    entries += [record("short", 99), failure("short", 1), failure("short", **high)]
    entries += [*seeds("told", [95, 95], oracle=True), *seeds("told", [95, 95], oracle=True, **high)]

    result = ranking(entries)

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

    assert texts(ranking(entries))["a"][0] == "60.0"
    assert pmlbench.load_results("runs")[["map", "trial", "trials"]].to_numpy().tolist() == [[0.6, 1, 3]]


def test_unequal_budgets_meet_only_at_the_smaller_one():
    entries = [record("tuned", 60), record("tuned", 80, trial=1, validation=0.9), record("new", 70)]

    shown = {one.trials: texts(layout.ranking_table(one, METRICS["map"])) for one in tabulate_runs(entries)}

    assert shown == {2: {"tuned": ["80.0", "1.00"]}, 1: {"new": ["70.0", "1.00"], "tuned": ["60.0", "2.00"]}}


def test_a_larger_budget_that_is_under_way_does_not_hide_a_finished_table():
    tables = tabulate_runs([*seeds("a", [70, 72, 74]), record("a", 90, trial=1, validation=1)])

    assert [texts(layout.ranking_table(table, METRICS["map"]))["a"][0] for table in tables] == [
        "90.0 (1 of 3 seeds)",
        "72.0 ± 2.0",
    ]


def test_selection_rules_never_share_a_table():
    assert len(tabulate_runs([record("a", 60), record("b", 70, selection="test")])) == 2


def test_one_name_with_two_settings_gives_two_rows_that_say_how_they_differ():
    entries = [record("a", 60, settings={"lr": 1, "k": 2}), record("a", 70, settings={"lr": 3, "k": 2})]

    assert list(texts(ranking(entries))) == ["a (lr=3)", "a (lr=1)"]


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(
    ("flags", "label"),
    [
        ({"tune": "ridge.multiplier=10,100"}, "ridge (multiplier in {10.0, 100.0})"),
        ({"tune": "ridge.multiplier=0.1,5"}, "ridge (multiplier in {0.1, 5.0})"),
        ({"set": "multiplier=0.1", "trials": 2}, "ridge (multiplier=0.1)"),
    ],
)
def test_a_tuned_row_is_labelled_by_its_grid(table_file, flags, label):
    for one in ({"tune": "ridge.multiplier=0.1,1"}, flags):
        pmlbench.run(dataset=table_file, method="ridge", noise="uniform:0.2", seeds=1, **one)

    assert set(texts(ranking(Store("runs").read().records))) == {"ridge (multiplier in {0.1, 1.0})", label}


def trials_of(parameters, **variant):
    runs = [record("a", 60, trial=trial, settings=parameters[0], **variant) for trial in range(len(parameters))]
    return [
        run.model_copy(update={"spec": Spec(**dict(run.spec) | {"parameters": one})})
        for run, one in zip(runs, parameters, strict=True)
    ]


@pytest.mark.parametrize(
    ("search", "label"),
    [({"searched": {"k": "1 to 9"}}, "a (k in {1 to 9})"), ({"early_trials": ({"k": 2},)}, "a (k in {1, 2})")],
)
def test_a_methods_own_search_is_not_labelled_by_its_first_trial(search, label):
    runs = trials_of([{"k": 1}, {"k": 2}], **search) + trials_of([{"k": 3}] * 2)

    assert set(texts(ranking(runs))) == {label, "a (k=3)"}


def test_a_table_says_when_it_holds_a_part_of_a_grid():
    runs = trials_of([{"k": 1}, {"k": 2}], searched={"k": "the grid 1, 2, 3"})

    assert ranking(runs).notes == ["This table holds only 2 of the 3 points of its grid."]


def test_runs_that_met_other_candidates_are_not_compared():
    with pytest.raises(pmlbench.InputError, match="different candidates"):
        tabulate_runs([record("a", 60), record("b", 70, candidates="other")])


def test_the_quoted_figures_are_the_papers_and_are_marked(shared):
    with (shared / "published" / "table1.csv").open() as file:
        rows = list(csv.DictReader(file))

    result = ranking(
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
    assert "--method=a --seeds=3 --trials=1" in cell["command"]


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


@pytest.mark.parametrize(
    ("other_epochs", "note"),
    [(20, "Run with epochs=20."), (60, "Its settings differ between columns: epochs=20; the defaults.")],
)
def test_settings_differ_by_their_values_and_not_by_how_they_were_given(other_epochs, note):
    given = changed(record("a", 70, arguments=("--set=epochs=20",)), "variant", settings={"epochs": 20})
    other = changed(record("a", 60, noise="uniform:0.8"), "variant", settings={"epochs": other_epochs})

    assert ranking([given, other]).notes == [note]


def test_seeds_in_different_precisions_are_marked_and_the_command_repeats_them():
    precisions = ["float32", "float32", "bfloat16", "float32"]
    runs = [record("a", 70, seed, environment={"precision": one}) for seed, one in enumerate(precisions)]

    (table,) = tabulate_runs(runs)

    assert ranking(runs).notes == ["Its runs differ in precision: bfloat16 and float32."]
    parts = re.findall(r'--precision=(\w+) .*?"trials":(.*?),"inputs"', command(table.rows[0].cells[table.columns[0]]))
    assert [(precision, [*json.loads(trials)]) for precision, trials in parts] == [
        ("float32", ["0", "1", "3"]),
        ("bfloat16", ["2"]),
    ]


def test_a_command_repeats_the_precision_of_frozen_features():
    run = record("a", 70)
    data = run.origin.data.model_copy(update={"precision": "bfloat16"})
    (table,) = tabulate_runs([run.model_copy(update={"origin": run.origin.model_copy(update={"data": data})})])

    assert '"feature_precision":"bfloat16"' in command(table.rows[0].cells[table.columns[0]])


def test_every_part_of_the_identity_has_a_column():
    run = changed(record("a", 70, scaling="unit"), "problem", folds=10)
    stored([changed(run, "protocol", scaling="auto", refit=True)])

    (row,) = pmlbench.load_results("runs").to_dict("records")

    fields = {key for model in (Problem, Protocol, Variant) for key in model.model_fields} - {"name", "digest"}
    assert fields | {"problem_digest", "variant_method"} <= row.keys()
    assert [row[key] for key in ("folds", "scaling", "applied_scaling", "refit")] == [10, "auto", "unit", True]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"refit": True}, "refit"),
        ({"selection_metric": "ranking_loss"}, "ranking"),
        ({"text_features": "all-MiniLM"}, "all-minilm"),
    ],
)
def test_other_protocols_get_another_table_whose_heading_and_caption_say_so(values, words):
    tables = tabulate_runs([record("a", 60), changed(record("a", 70), "protocol", **values)])

    for describe in (captions.heading, captions.protocol_sentence):
        assert sorted(words in describe(table).lower() for table in tables) == [False, True]


def test_pooled_folds_and_the_datas_own_split_are_separate_columns_and_the_caption_names_both():
    pooled = [changed(run, "problem", folds=2) for run in seeds("a", [70, 72], arguments=("--pool",))]

    result = ranking([record("a", 60), *pooled])

    assert texts(result)["a"][:2] == ["60.0", "71.0 ± 1.4"]
    assert "own split for toy (toy); two-fold cross-validation over all rows, pooled for toy" in result.caption


def test_variants_that_differ_only_in_their_early_trials_get_a_row_each():
    assert len(texts(ranking([record("a", 60), record("a", 70, early_trials=({"lr": 1},))]))) == 2


def test_calibrated_ece_stands_beside_raw_ece_and_has_its_own_ranks():
    runs = [record("a", 60, metrics={"calibrated_ece": 0.03}), record("b", 70, metrics={"calibrated_ece": 0.02})]

    result = ranking(runs, "ece")

    assert [heading.text for heading in result.headings[1:3]] == ["uniform:0.2", "uniform:0.2, calibrated"]
    assert texts(result) == {"a": ["6.0", "3.0", "1.00", "2.00"], "b": ["7.0", "2.0", "2.00", "1.00"]}


def test_f1_uses_the_calibrated_threshold_only_where_every_row_can():
    new = record("new", 60, metrics={"macro_f1": 0.2, "macro_f1_calibrated": 0.5})
    old = record("old", 60, metrics={"macro_f1": 0.3})

    alone, mixed = ranking([new], "macro_f1"), ranking([new, old], "macro_f1")

    assert (alone.title, texts(alone)["new"][0]) == ("Macro F1 at calibrated probability 0.5", "50.0")
    assert (mixed.title, texts(mixed)["new"][0]) == ("Macro F1 at probability 0.5", "20.0")
    assert "Some runs have no calibration" in mixed.caption
    assert texts(ranking([new], "macro_f1_raw"))["new"][0] == "20.0"


def test_references_take_no_rank_and_each_method_shows_the_gap_that_it_closes():
    figures = {"ridge": (50, 30), "ridge-clean": (60, 60), "prior": (10, 10), "mine": (59, 31)}
    runs = [
        record(name, percent, noise=noise, reference=name in ("prior", "ridge-clean"))
        for name, percents in figures.items()
        for noise, percent in zip(("uniform:0.2", "uniform:0.8"), percents, strict=True)
    ]

    assert {name: cells[2:] for name, cells in texts(ranking(runs)).items()} == {
        "mine": ["25%", "1.00"],  # (9 + 1) of (10 + 30)
        "ridge": ["0%", "2.00"],
        "prior (reference)": ["-150%", "none"],
        "ridge-clean (reference)": ["100%", "none"],
    }
    assert "Gap closed" not in map(str, ranking(runs, "ece").headings)  # there, clean labels did worse


@pytest.mark.parametrize(
    ("ceiling", "has_gap"),
    [
        ({"reference": True}, True),
        ({"reference": False}, False),
        ({"reference": True, "from_plugin": True}, False),
        ({"card": MethodCard(reference=True, family="deep, no disambiguation")}, False),
    ],
)
def test_the_cards_decide_which_model_spans_the_gap(ceiling, has_gap):
    table = ranking([record("forest", 50), record("forest-clean", 70, **ceiling), record("mine", 55)])

    assert ("25%" in texts(table)["mine"]) == has_gap
    assert ("over forest as a share of the gain of forest-clean" in table.caption) == has_gap


def test_the_gap_closed_says_how_many_settings_it_covers(cli):
    runs = [record(name, 50, noise=f"extra:{count}") for name in ("ridge", "mine") for count in (1, 2, 3)]
    stored([*runs, record("ridge-clean", 60, noise="extra:1", reference=True)])

    cli("leaderboard", "--no-plots", "--metric", "map")

    for name in ("leaderboard.md", "leaderboard.tex"):
        assert "Gap closed in 1 of 3 settings" in Path("board", name).read_text(encoding="utf-8")
    assert next(csv.DictReader(Path("board/leaderboard.csv").read_text().splitlines()))["gap_settings"] == "1"
    assert json.loads(Path("board/leaderboard.json").read_text())["tables"][0]["gap_settings"] == {"map": 1}


def test_a_declined_problem_shows_as_declined_with_its_reason(cli):
    stored([record("a", 60), failure("big", cause="it needs 90 GB.", declined=True)])

    out = cli("leaderboard", "--no-plots").out

    assert "failed" not in out
    assert "declined |" in out
    assert "It declined toy: it needs 90 GB." in out


def test_a_figure_on_a_set_that_the_method_was_developed_on_is_marked():
    card = MethodCard(developed_on=("seen", "elsewhere"))
    runs = [record("ours", 80, dataset=name, card=card) for name in ("new", "seen")]

    table = ranking([*runs, *(record("rival", 70, dataset=name) for name in ("new", "seen"))])

    assert [[cell.notes for cell in row[:3]] for row in table.rows] == [[(1,), (), (1,)], [(), (), ()]]
    assert table.notes == ["ours was developed on seen, which flatters its figures there."]

"""Families of data sets, budgets of verdicts, and what else a table must say of its runs."""

import numpy as np
import pytest
from scipy import stats

from pmlbench.report import captions, layout, statistics
from pmlbench.report.board import tabulate_runs
from pmlbench.report.metrics import MAP, METRICS
from pmlbench.report.standings import gap_closed, mean_ranks
from pmlbench.store.record import DataSize, MethodCard

from builders import changed, record, stored


def on(dataset, figures, family="", noise="given", **size):
    """Runs on a plugin's data set, which a report knows by its records alone."""
    data = DataSize(rows=110, features=9, true_a_row=1, candidates_a_row=2, family=family, **size)
    where = {"dataset": dataset, "noise": noise, "data": data}
    return [record(name, x, reference=name.endswith("-clean"), **where) for name, x in figures.items()]


def by_label(values):
    return {row.label: value for row, value in values.items()}


def test_a_family_counts_once_in_the_mean_rank_and_in_the_gap_closed():
    kin = [run for name in "xyz" for run in on(name, {"a": 50, "b": 60, "a-clean": 70}, "kin")]

    (table,) = tabulate_runs([*kin, *on("lone", {"a": 50, "b": 40, "a-clean": 70})])

    assert by_label(mean_ranks(table, MAP)) == {"a": 1.5, "b": 1.5}
    assert by_label(gap_closed(table, MAP))["b"] == pytest.approx(0)
    assert "The data sets of a family count as one: x, y, z." in layout.ranking_table(table, MAP).caption


def test_an_old_record_has_its_family_from_the_registry_but_a_users_file_of_that_name_has_none():
    named = [
        record("a", 60, dataset=name, arguments=(f"--dataset={name}",)) for name in ("brighter-arq", "brighter-swe")
    ]
    own = record("a", 60, dataset="brighter-deu", arguments=("--dataset=brighter-deu.csv",))

    (table,) = tabulate_runs([*named, own])

    assert [column.family for column in table.columns] == ["BRIGHTER", "brighter-deu", "BRIGHTER"]


def test_copies_of_a_set_in_its_family_or_under_more_noise_make_no_test_more_certain():
    figures = np.random.default_rng(0).normal([60, 58, 56], 2, (8, 3))
    sets = {f"set{index}": dict(zip("abc", line, strict=True)) for index, line in enumerate(figures)}
    runs = [run for name, one in sets.items() for run in on(name, one, name)]
    runs += [*on("copy", sets["set0"], "set0"), *on("set1", sets["set1"], "set1", "extra:1")]

    (table,) = tabulate_runs(runs)

    test, p_values = statistics.friedman(table, MAP), statistics.against_rivals(table, table.rows[0], MAP)
    assert (test.settings, test.p_value) == (8, pytest.approx(stats.friedmanchisquare(*figures.T).pvalue))
    plain = [stats.wilcoxon(figures[:, 0], figures[:, rival]).pvalue for rival in (1, 2)]
    assert list(p_values.values()) == pytest.approx(statistics.holm(plain))
    assert "8 families of data sets" in layout.tests_table(table, MAP, None).caption


@pytest.mark.parametrize(("developed_on", "family"), [("seen", "kin"), ("brighter-arq", "BRIGHTER")])
def test_a_method_that_was_developed_on_one_set_has_met_its_family(developed_on, family):
    runs = [*on("new", {"a": 60}), *on("seen", {"a": 60}, family), *on("sibling", {"a": 60}, family)]
    runs[-1] = runs[-1].model_copy(update={"card": MethodCard(developed_on=(developed_on,))})  # a later card

    table = layout.ranking_table(tabulate_runs(runs)[0], MAP)

    assert [cell.notes for cell in table.rows[0][1:4]] == [(), (1,), (1,)]
    assert "the family of" in table.notes[0]


def test_a_board_gives_the_truth_outside_real_candidates_and_a_plugin_sets_caveats(cli):
    injected = on("clean", {"a": 60}, noise="extra:1", true_outside=0)
    stored([*on("crowd", {"a": 60}, true_outside=0.172, caveats=("It is a subset.",)), *injected])

    out = " ".join(cli("leaderboard", "--no-plots").out.split())

    assert "outside the candidates: crowd 17.2%." in out
    assert "It is a subset." in out


def test_each_budget_of_verdicts_has_a_table_that_names_it():
    def checked(run, count, **fields):
        measured = run.measured.model_copy(update={"checked": count})
        return changed(run.model_copy(update={"measured": measured, **fields}), "protocol", verdicts=200)

    plain = record("plain", 60, metrics={"calibrated_ece": 0.1})
    runs = [plain, record("learner", 70, oracle=True), checked(plain, 150)]
    runs.append(checked(record("learner", 70), 150, fitted_on_verdicts=True))

    without, with_200 = tabulate_runs(runs)

    assert [by_label(mean_ranks(table, MAP)) for table in (without, with_200)] == [
        {"plain": 1},
        {"learner": 1, "plain": 2},
    ]
    assert ("no verdicts" in captions.heading(without), "200 verdicts" in captions.heading(with_200)) == (True, True)
    first, second = (layout.ranking_table(table, METRICS["ece"]).caption for table in (without, with_200))
    assert all(words in first for words in ("No verdicts", "candidates alone"))
    assert all(words in second for words in ("200 verdicts", "as few as 150", "train learner", "and the verdicts"))


def test_raw_ece_alone_is_not_captioned_as_calibrated():
    (table,) = tabulate_runs([record("a", 60, metrics={"calibrated_ece": 0.1})])

    assert captions.calibration_sentence(table, METRICS["ece"]) == ""
    assert "Figures are raw, unless" in layout.ranking_table(table, METRICS["ece"]).caption


def test_times_from_two_machines_are_marked():
    board = [record(name, 60, environment={"device": "cpu"}) for name in "abc"]
    mine = record("mine", 60, environment={"device": "cpu", "processor": "Ryzen"})

    (joined,), (alone,) = tabulate_runs([*board, mine]), tabulate_runs(board)

    for table in (layout.ranking_table(joined, METRICS["seconds"]), layout.cost_table(joined)):
        assert "cpu (Ryzen) for mine; cpu (processor not recorded) for all but mine" in table.caption
    assert "machines" not in layout.cost_table(alone).caption

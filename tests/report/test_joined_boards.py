"""What a report takes over from a board besides its figures: its caveats, and the limits of an older calibration."""

import json
import re
from pathlib import Path

import pytest

import pmlbench
from pmlbench.store import joined
from pmlbench.store.folder import Store

from builders import HOSTILE, record, stored


def calibrated(name, percent, error, **where):
    """Three seeds with a lead far beyond their noise. `error` is the calibrated ECE and Hamming loss."""
    errors = [dict.fromkeys(("calibrated_ece", "hamming_loss_calibrated"), error + seed / 1000) for seed in range(3)]
    return [record(name, percent, seed, metrics=errors[seed] | {"hamming_loss": 0.5}, **where) for seed in range(3)]


def data_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.read_text())[1])


def join(rivals, *, board_format=2, about=""):
    stored(calibrated("mine", 50, 0.01, from_plugin=True))
    runs = [run for at, name in enumerate(rivals) for run in calibrated(name, 60, 0.1 + at / 10, format=board_format)]
    joined.remember(Store("runs"), "old", runs, about.encode())


def text(name):
    return Path(name).read_text()


@pytest.mark.parametrize(
    ("board_format", "tally"), [(2, "wins 0, ties 0 and loses 1"), (3, "wins 1, ties 0 and loses 1")]
)
def test_a_default_paper_claims_no_win_over_an_older_calibration(cli, board_format, tally):
    join(["only"], board_format=board_format)

    result = cli("paper")

    assert tally in text("paper/experiments.tex")
    assert Path("paper/table-hamming-loss.tex").exists() == (board_format == 3)
    assert ("leaves out hamming_loss" in result.err) == (board_format == 2)


def test_raw_ece_brings_no_calibrated_one_along_but_one_that_is_asked_for_stands_unranked():
    join(["only"])

    pmlbench.paper(out="raw", metric="ece")
    pmlbench.paper(metric="calibrated_ece", percent=True)

    table, section = text("paper/table-calibrated-ece.tex"), text("paper/experiments.tex")
    assert not Path("raw/table-calibrated-ece.tex").exists()
    assert re.findall(r"textbf{([\d.]+)", table) == ["10.1"]
    assert "those of our method follow a later one" in table
    assert r"0.1$\bullet$" not in table
    assert [words in section for words in ("has no rank", " wins ", "needs 3 seeds")] == [True, False, False]


def test_a_board_and_a_comparison_rank_and_test_only_within_one_calibration():
    join(["first", "second"])

    (table,) = data_of(pmlbench.leaderboard(metric="calibrated_ece", plots=False))["tables"]

    metric, labels = table["metrics"][0], [row["label"] for row in table["rows"]]
    assert labels == ["first", "mine", "second"]
    assert [line[:2] for line in metric["views"][0]["standings"]] == [[0, 1], [2, 2]]
    assert metric["outcomes"] == {"0": "t-w", "1": "-t-", "2": "l-t"}
    found = pmlbench.compare("mine", "first", metric="calibrated_ece")
    assert (found.verdict[0], found.difference[0]) == ("different calibrations", pytest.approx(-0.09))
    assert pmlbench.compare("mine", "first").verdict[0] == "loss"


def test_columns_of_different_calibrations_are_each_ranked_and_an_oracles_is_no_matter():
    stored(calibrated("clean", 90, 0.01, dataset="early", oracle=True))
    stored(
        [
            run
            for dataset, written_in in (("early", 2), ("late", 3))
            for name, error in (("mine", 0.01), ("rival", 0.1))
            for run in calibrated(name, 50, error, dataset=dataset, format=written_in)
        ]
    )

    pmlbench.paper(ours="mine")

    assert "wins 2, ties 2 and loses 0" in text("paper/experiments.tex")


def test_a_boards_caveats_come_along_as_text_where_its_runs_are_used():
    join(["only"], about=f"title = 'Old & <gold>'\ncaveats = ['We resized {HOSTILE}']")

    pmlbench.paper()
    pmlbench.paper(out="alone", method="mine")
    page = pmlbench.leaderboard(plots=False).read_text()

    quotation = re.search(r"leaderboard “Old \\& .*\n\\begin{quote}.*\n(.*)", text("paper/appendix.tex"))
    assert quotation[1].startswith(r"We resized a\_b \& \textless{}i")
    assert "The appendix quotes the caveats" in text("paper/experiments.tex")
    assert "quote" not in text("alone/experiments.tex") + text("alone/appendix.tex")
    assert "From the board “Old &amp; &lt;gold&gt;”: We resized a_b &amp; &lt;i&gt;" in page
    assert "We resized" in text("board/leaderboard.md")


def test_a_joined_boards_page_keeps_the_families_that_the_board_has_corrected():
    join(["ridge"], about="[method_families]\nridge = 'no disambiguation'")

    (table,) = data_of(pmlbench.leaderboard(plots=False))["tables"]

    assert {row["label"]: row["card"].get("family") for row in table["rows"]} == {
        "mine": None,
        "ridge": "no disambiguation",
    }

import csv
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import pmlbench
from pmlbench.report.board import tabulate_runs
from pmlbench.report.metrics import MAP
from pmlbench.report.plots import ranks, runs
from pmlbench.report.plots.style import styles_of
from pmlbench.report.render import Rendering, gather, write_board

from builders import HOSTILE, NAMES, failure, files, record, seeds, stored, study


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    entries = [
        run
        for dataset in (HOSTILE, "plain")
        for rate in (2, 4, 6)
        for index, name in enumerate(NAMES)
        for run in seeds(
            name, [80 - 3 * index - rate + seed for seed in range(3)], dataset=dataset, noise=f"uniform:0.{rate}"
        )
    ]
    stored([*entries, failure("broken", dataset="plain")], folder / "runs")
    write_board(gather([folder / "runs"]), folder / "board", Rendering())
    return folder / "board"


def test_rendering_again_from_the_board_gives_the_same_bytes_without_torch(board):
    script = "import sys; from pmlbench.cli.main import main\ntry: main()\nfinally: assert 'torch' not in sys.modules"

    subprocess.run([sys.executable, "-c", script, "leaderboard", "--store", board, "--out", "again"], check=True)

    assert files(Path("again")) == files(board)
    assert {path.name.split("-")[1] for path in board.glob("plots/*.pdf")} == {
        "noise",
        "reliability",
        "cost",
        "learning",
    }


@pytest.mark.parametrize(("datasets", "drawn"), [("abc", False), ("abcdef", True)])
def test_a_diagram_of_ranks_needs_six_data_sets_and_not_only_six_settings(datasets, drawn):
    (table,) = tabulate_runs(study("xyz", datasets))

    assert bool([*ranks.of_board(table, MAP)]) == drawn


def test_names_stay_text_in_markdown(board):
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render((board / "leaderboard.md").read_text())

    table = ElementTree.fromstring(f"<page>{html}</page>").find("table")

    assert [row[0].text for row in table.find("tbody")] == [*NAMES, "broken"]
    assert table.find("thead")[0][1].text == f"{HOSTILE} uniform:0.2"


def test_no_cell_of_the_csv_is_a_formula(board):
    rows = list(csv.reader((board / "leaderboard.csv").read_text().splitlines()))

    assert [row[0] for row in rows[1:3]] == [HOSTILE, "'=2+2"]
    assert not any(cell.startswith(("=", "+", "-", "@")) for row in rows for cell in row)


def test_names_stay_text_in_plots(board):
    labels = {
        "".join(text.itertext())
        for text in ElementTree.parse(board / "plots/table1-noise-1.svg").iterfind(".//{*}text")
    }

    assert set(NAMES) <= labels


@pytest.mark.parametrize("alone", [True, False])
def test_the_latex_compiles_alone_and_in_a_paper_and_names_stay_text(board, program, alone):
    tables = (board / "leaderboard.tex").read_text()
    Path("tables.tex").write_text(tables)
    paper = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    Path("paper.tex").write_text(tables if alone else paper + r"\begin{document}\input{tables}The end.\end{document}")

    subprocess.run([program("pdflatex"), "-halt-on-error", "-interaction=batchmode", "paper"], check=True)

    text = subprocess.run([program("pdftotext"), "-raw", "paper.pdf", "-"], capture_output=True, text=True).stdout
    # LaTeX's default font has no underscore, and draws a rule that no text tool sees.
    assert HOSTILE.replace("_", "").replace(" ", "") in text.replace(" ", "")
    assert ("The end." in text) != alone
    assert "Overfull" not in Path("paper.log").read_text(errors="replace")


def test_plots_show_the_metric_that_was_asked_for():
    stored(study("ab", ["toy"]))

    pmlbench.leaderboard(metric="ranking_loss")

    for plot in ("noise", "cost"):
        text = Path(f"board/plots/table1-{plot}-1.svg").read_text()
        assert ("Ranking loss" in text, "mAP" in text) == (True, False)


def test_a_curve_of_one_point_has_one_tick():
    (table,) = tabulate_runs([record("a", 60, curves={"selection_score": (0.5,)})])

    (drawing,) = runs.curves(table, styles_of(table.rows))

    (panel,) = drawing.figure.axes
    low, high = panel.get_xlim()
    assert [tick for tick in panel.get_xticks() if low <= tick <= high] == [1]


@pytest.mark.parametrize(
    ("text", "words"), [("titel = 'x'", 'use "title"'), ("caveats = 'x'", "caveats: found 'x'"), ("lean", "not valid")]
)
def test_a_fault_in_a_boards_description_is_named(cli, text, words):
    stored([record("a", 60)])
    Path("board").mkdir()
    Path("board/board.toml").write_text(text)

    result = cli("leaderboard", "--no-plots")

    assert result.status == 2
    assert "board.toml" in result.err
    assert words in result.err

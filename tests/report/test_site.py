import re
import shutil
import subprocess
import sys
from html import unescape
from pathlib import Path
from urllib.parse import unquote

import pytest

from pmlbench.report.board import tabulate_runs
from pmlbench.report.datasets import datasets_of
from pmlbench.report.metrics import MAP
from pmlbench.report.overall import Setting, rank_methods

from builders import HOSTILE, files, record, seeds, stored

LEADERBOARD = Path(__file__).parents[2] / "leaderboard"
BOARDS = sorted(path.parent for path in LEADERBOARD.rglob("records"))


def ranking(runs):
    (table,) = tabulate_runs(runs)
    datasets = datasets_of(table)
    return rank_methods("", [Setting("", "", table, column, one, MAP) for one in datasets for column in one.columns])


def test_each_data_set_counts_once_and_a_method_that_lacks_a_setting_is_not_ranked():
    many = [record(name, x, noise=f"extra:{count}") for count in (1, 2, 3) for name, x in {"a": 70, "b": 60}.items()]

    result = ranking(
        [*many, record("a", 50, dataset="other"), record("b", 80, dataset="other"), record("part", 99, dataset="other")]
    )

    assert [(place.label, place.rank, place.mean) for place in result.places] == [("a", 1.5, 60), ("b", 1.5, 70)]
    assert [place.interval for place in result.places] == [pytest.approx((1, 2), abs=0.05)] * 2
    assert result.unranked == ["part"]


def test_an_interval_is_wide_only_where_the_seeds_disagree_and_one_seed_has_none():
    runs = [*seeds("top", [90, 91, 92]), *seeds("b", [60, 70, 66]), *seeds("c", [68, 62, 65])]

    assert [place.interval for place in ranking(runs).places] == [(1, 1), (2, 3), (2, 3)]
    assert [place.interval for place in ranking([record("a", 60), record("b", 70)]).places] == [None, None]


def test_the_overall_ranking_has_the_gap_closed_and_leaves_references_out():
    runs = [record("ridge", 50), record("ridge-clean", 70, reference=True), record("mine", 55)]

    places = ranking(runs).places

    assert [(place.label, round(place.gap_closed), round(place.seconds)) for place in places] == [
        ("mine", 25, 55),
        ("ridge", 0, 50),
    ]


def linked_pages():
    """Return the text of each page, and check its links. The front page leads to each, and each leads back."""
    pages = {path: path.read_text(encoding="utf-8") for path in Path("site").rglob("index.html")}
    front = Path("site/index.html")
    for path, text in pages.items():
        links = {unquote(unescape(link).partition("#")[0]) for link in re.findall(r'<a href="([^"#][^"]*)"', text)}
        assert all((path.parent / link).is_file() for link in links)
        wanted = pages.keys() if path == front else {front}
        assert {page.resolve() for page in wanted - {path}} <= {(path.parent / link).resolve() for link in links}
    return pages


def test_a_site_names_and_links_its_boards_and_needs_no_torch():
    stored([*seeds("a", [70, 72]), *seeds(HOSTILE, [60, 62])], "first #1")
    stored([*seeds("a", [10, 12]), *seeds(HOSTILE, [60, 62])], "second")
    Path("second/board.toml").write_text("title = 'Two <b>'\ncaveats = ['Resized.']\noverall = false")
    script = "import sys; from pmlbench.cli.main import main\ntry: main()\nfinally: assert 'torch' not in sys.modules"

    subprocess.run([sys.executable, "-c", script, "site", "first #1", "second", "--no-plots"], check=True)

    pages = linked_pages()
    assert not any("<i>100%" in text for text in pages.values())
    assert re.findall("<h1>(.*)</h1>", pages[Path("site/second/index.html")]) == ["Two &lt;b&gt;"]
    assert ["Resized." in text for _, text in sorted(pages.items())] == [False, True, True]
    assert re.search('<th scope="row"><a [^>]*>(.*?)</a></th><td>(.*?)<', pages[Path("site/index.html")]).groups() == (
        "a",
        "1.0",
    )


def test_a_folder_of_boards_keeps_them_together_in_the_site(cli):
    stored(seeds("a", [70, 72]))
    cli("leaderboard", "--no-plots", "--out", "studies/runs")
    Path("studies/notes").mkdir()

    assert cli("site", "studies", "runs", "--no-plots").status == 0

    assert {page.parent.as_posix() for page in linked_pages()} == {"site", "site/runs", "site/studies/runs"}
    assert cli("site", "studies", "--no-plots", "--out", "studies").status == 2


def test_a_site_refuses_two_boards_of_one_name_and_an_out_that_is_a_board(cli):
    for folder in ("a/runs", "b/runs"):
        stored([record("a", 60)], folder)

    assert "rename one" in cli("site", "a/runs", "b/runs").err
    assert "another --out" in cli("site", "a/runs", "--out", "b/runs").err
    assert not Path("site").exists()


def test_the_committed_site_is_what_its_records_render_to(cli):
    shutil.copytree(LEADERBOARD, "again")

    assert cli("site", *sorted(Path("again").glob("*/")), "--out", "again").status == 0

    again, committed = files("again"), files(LEADERBOARD)
    names = {path for path in again.keys() | committed.keys() if path.suffix != ".pmlbench"}
    assert names <= again.keys() & committed.keys()
    # A plot's bytes depend on the version of matplotlib, and so do the manifests that list it.
    assert [path for path in names if path.suffix != ".svg" and again[path] != committed[path]] == []


@pytest.mark.parametrize("board", BOARDS, ids=lambda path: path.name)
def test_a_committed_board_verifies(cli, board):
    verdict = cli("verify", "--store", board)

    assert (verdict.status, "not recomputed" in verdict.out) == (0, True)

import shutil
from pathlib import Path

import pytest

from builders import files, record, seeds, stored

BOARD, SITE = ["leaderboard", "--no-plots", "--out", "out"], ["site", "runs", "more", "--no-plots", "--out", "out"]
PAPER = ["paper", "--metric", "map", "--out", "out"]


@pytest.fixture(autouse=True)
def stores(isolated):
    for store in ("runs", "more"):
        stored([*seeds("a", [70, 72]), *seeds("b", [60, 61])], store)
        Path(store, "board.toml").write_text("title = 'Ours'")


@pytest.mark.parametrize("written_before", [False, True])
@pytest.mark.parametrize(
    ("command", "name"),
    [
        (BOARD, "index.html"),
        (BOARD, "records/a.jsonl.xz"),
        (SITE, "index.html"),
        (SITE, "more/board.toml"),
        (SITE, "more/leaderboard.md"),
        (SITE, "more/records/b.jsonl.xz"),
        (PAPER, "experiments.tex"),
        (PAPER, "references.bib"),
    ],
)
def test_a_users_file_or_edit_stops_the_command_before_it_writes_anything(cli, command, name, written_before):
    if written_before:
        assert cli(*command).status == 0
    (path := Path("out", name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(path.read_bytes()[:-9] + b"% mine\n" if written_before else b"mine")
    stored(seeds("c", [50, 51]))
    before = files("out")

    refused = cli(*command)

    assert (refused.status, files("out")) == (2, before)
    assert str(path) in refused.err
    path.unlink()
    assert cli(*command).status == 0


def test_a_board_deletes_its_own_outdated_plots_and_no_others(cli):
    cli("leaderboard")
    edited, *others = Path("board/plots").iterdir()
    edited.write_text("edited")
    (mine := Path("board/plots/table1-mine.svg")).write_text("mine")

    assert cli("leaderboard", "--no-plots").status == 0

    assert others
    assert set(Path("board/plots").iterdir()) == {edited, mine}


def test_a_sites_board_keeps_its_description_when_it_is_left_out_or_rendered_in_place(cli):
    cli(*SITE)

    assert cli("site", "out/runs", "--no-plots", "--out", "out").status == 0
    assert cli("leaderboard", "--no-plots", "--store", "out/more", "--out", "out/more").status == 0

    assert [path.read_text() for path in Path("out").glob("*/board.toml")] == ["title = 'Ours'"] * 2


def test_a_copy_of_a_bundle_stays_and_may_not_outrank_newer_runs(cli):
    cli(*BOARD)
    copy = Path(shutil.copy("out/records/a.jsonl.xz", "out/records/old-a.jsonl.xz"))
    assert cli(*BOARD).status == 0
    stored([record("a", 99)])

    assert str(copy) in cli(*BOARD).err
    assert copy.read_bytes() == Path("out/records/a.jsonl.xz").read_bytes()

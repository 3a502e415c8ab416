import lzma
import shutil
import zipfile
from pathlib import Path

import pytest

import pmlbench
from pmlbench.digests import digest_json
from pmlbench.store.bundles import content_of
from pmlbench.store.folder import Store
from pmlbench.store.record import FORMAT

from builders import changed, failure, record, seeds, stored

HERE = Path(__file__).parent
LEADERBOARD = HERE.parents[1] / "leaderboard"
# Taken from the release's files: the number of runs, and a digest of each one's folder name and checksum.
RELEASED = {
    "voc-ablations": (48, "3af42fe94af5a008d4a11bd53d038f37"),
    "voc-calibration": (18, "883aa0036c14c9f917108d939ab18216"),
}


def render(cli, *flags):
    return cli("leaderboard", "--no-plots", *flags)


def bundles(board="board"):
    return {path.name: path.read_bytes() for path in Path(board, "records").iterdir()}


@pytest.mark.parametrize("name", RELEASED)
def test_the_released_runs_keep_their_names_and_their_content(name):
    runs = [run for run in Store(LEADERBOARD / "studies" / name).read().ended if run.format == 1]

    digest = digest_json(sorted((run.spec.id, digest_json(content_of(run))) for run in runs))

    assert (len(runs), digest[:32]) == RELEASED[name]


def test_the_published_boards_stay_small():
    sizes = [path.stat().st_size for path in LEADERBOARD.rglob("*") if path.is_file()]

    assert len(sizes) < 300
    assert sum(sizes) < 15e6


def test_a_board_of_the_release_opens_joins_merges_verifies_and_is_rendered_over(cli):
    shutil.copytree(HERE / "released_board", "old")
    before = Store("old").read().ended
    ridge = next(run for run in before if run.spec.variant.name == "ridge")
    stored([changed(ridge, "variant", name="mine")])

    assert render(cli, "--join", "old").status == 0
    assert list(pmlbench.load_results("board").method) == ["mine", "pml-cd-linear", "ridge"]
    assert "Copied 3 runs" in cli("merge", "old", "--store", "merged").out
    assert cli("verify", "--store", "old").status == 0

    Path("old/leaderboard.md").write_text("my notes")  # no manifest says which of its pages were changed
    assert render(cli, "--store", "old", "--out", "old").status == 0
    assert Path("old/earlier/leaderboard.md").read_text() == "my notes"
    assert Path("old/earlier/index.html").read_bytes() == (HERE / "released_board/index.html").read_bytes()
    assert bundles("old").keys() == {"bce.jsonl.xz", "pml-cd-linear.jsonl.xz", "ridge.jsonl.xz"}
    assert Store("old").read().ended == before
    assert {path.name for path in (HERE / "released_board").iterdir()} < {path.name for path in Path("old").iterdir()}


def test_a_new_method_adds_a_file_and_changes_no_other(cli):
    stored(seeds("a", [60, 62]))
    render(cli)
    path = Path("board/records/a.jsonl.xz")
    path.write_bytes(lzma.compress(lzma.decompress(path.read_bytes()), preset=0))  # as another xz might write it
    before = bundles()
    stored(seeds("../B c", [70, 72]))

    render(cli)

    assert bundles() == before | {"b-c.jsonl.xz": bundles()["b-c.jsonl.xz"]}


DAMAGE = {
    "cut": lambda content: content[:-20],
    "empty": lambda content: b"",
    "edited": lambda content: lzma.compress(lzma.decompress(content).replace(b"0.6", b"0.9")),
    "short of a run": lambda content: lzma.compress(lzma.decompress(content).partition(b"\n")[2]),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_bundle_is_named_and_never_written_over(cli, kind):
    stored([*seeds("a", [60, 62]), *seeds("b", [70, 72])])
    render(cli)
    path = Path("board/records/a.jsonl.xz")
    path.write_bytes(damaged := DAMAGE[kind](path.read_bytes()))

    verdict, again = cli("verify", "--store", "board"), render(cli, "--store", "board")

    assert set(pmlbench.load_results("board").method) == {"b"}
    assert (verdict.status, again.status) == (1, 2)
    assert str(path) in verdict.out
    assert path.read_bytes() == damaged


def test_a_bundle_of_a_newer_format_is_refused(cli):
    Store("board").bundle([record("a", 60).model_copy(update={"format": FORMAT + 1})])

    assert f"a.jsonl.xz has format {FORMAT + 1}" in cli("verify", "--store", "board").err


def test_a_board_packs_and_merges_with_its_failures(cli):
    stored([record("a", 60), failure("b")])
    render(cli)

    cli("pack", "--store", "board")
    cli("merge", "board", "--store", "merged")

    zipfile.ZipFile("board.zip").extractall("out")
    assert Store("out/store").read() == Store("merged").read() == Store("runs").read()


def test_a_run_that_is_done_again_in_a_board_outranks_its_bundle(cli):
    Store("board").bundle([first := record("a", 60)])
    board = Store("board")

    board.begin(first.spec.id)
    assert (board.record(first.spec.id), board.stale(first.spec.id).metrics) == (None, first.metrics)
    board.keep(record("a", 70))

    render(cli, "--store", "board")
    assert list(bundles()) == ["a.jsonl.xz"]
    assert list(pmlbench.load_results("board")["map"]) == [0.7]


def test_a_lean_board_keeps_few_metrics_only_of_trials_that_no_budget_selects(cli):
    scores = [0.5, 0.4, 0.5, 0.7, 0.6]
    runs = [record("a", 60 + n, trial=n, validation=one, metrics={"brier": n / 10}) for n, one in enumerate(scores)]
    rival = [record("b", 50, trial=n, validation=0.9, metrics={"brier": 0.9}) for n in range(2)]  # a second budget
    Path("lean").mkdir()
    Path("lean/board.toml").write_text("lean = true")
    stored(runs[:2] + rival)
    render(cli, "--out", "lean")
    stored(runs[2:], "later")

    for out in ("lean", "whole"):
        assert render(cli, "--store", "later", "--store", "lean" if out == "lean" else "runs", "--out", out).status == 0

    kept = pmlbench.load_results("lean", all_trials=True).query("method == 'a'")
    assert (list(kept["brier"].notna()), list(kept["map"])) == ([1, 0, 0, 1, 0], [0.6, 0.61, 0.62, 0.63, 0.64])
    for board in ("lean", "whole"):
        render(cli, "--store", board, "--out", f"{board}-brier", "--metric", "brier")
    assert Path("lean-brier/leaderboard.csv").read_text() == Path("whole-brier/leaderboard.csv").read_text()


def test_a_lean_board_refuses_a_new_run_that_would_select_a_trial_without_its_metrics(cli):
    Path("board").mkdir()
    Path("board/board.toml").write_text("lean = true")
    stored([record("a", 60, validation=0.5), record("a", 61, trial=1, validation=0.4)])
    render(cli)
    before = bundles()

    stored([record("a", 59, validation=0.3)], "again")
    assert "do all trials of that search again" in render(cli, "--store", "again", "--store", "board").err
    assert bundles() == before

    stored([record("a", 62, trial=1, validation=0.4)], "again")
    assert render(cli, "--store", "again", "--store", "board").status == 0
    assert list(pmlbench.load_results("board")["map"]) == [0.62]


def test_only_an_abridged_digest_is_compared_by_its_start():
    whole, other = "a" * 64, "a" * 63 + "b"
    run, abridged = (record("a", 60, scores_digest=digest) for digest in (whole, whole[:16]))

    assert [run.has_scores(digest) for digest in (whole, whole[:16], other, "")] == [True, True, False, False]
    assert [abridged.has_scores(digest) for digest in (whole, "b" * 64)] == [True, False]


def test_a_page_can_offer_its_own_metrics_alone(cli):
    stored(seeds("a", [60, 62], metrics={"one_error": 0.1}))
    render(cli)
    assert '"key":"one_error"' in Path("board/index.html").read_text()

    Path("board/board.toml").write_text("more_metrics = false")
    render(cli)

    assert '"key":"one_error"' not in (page := Path("board/index.html").read_text())
    assert '"key":"ece"' in page


@pytest.mark.usefixtures("in_process")
def test_a_lean_board_abridges_only_new_runs_and_merging_restores_them(cli, table_file):
    flags = ["--dataset", table_file, "--method", "ridge", "--noise", "uniform:0.3"]
    cli("run", *flags, "--seeds", 1)
    render(cli)
    Path("board/board.toml").write_text("lean = true")
    cli("run", *flags, "--seeds", 2)

    assert "takes 1 run without per-class AP" in cli("leaderboard", "--no-plots").err

    assert {run.spec.seed: len(run.measured.class_ap) for run in Store("board").read().records} == {0: 4, 1: 0}
    assert sorted(path.suffix for path in Path("board").glob("[!.]*")) == ["", ".csv", ".html", ".md", ".toml"]
    assert cli("verify", "--store", "board").status == 0
    assert cli("leaderboard", "--store", "board", "--out", "full").status == 0  # whose plots lack the later bins
    cli("merge", "board", "runs", "--store", "joined")
    assert Store("joined").read() == Store("runs").read()

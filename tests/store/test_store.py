import hashlib
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import pmlbench
from pmlbench.store.folder import Store, to_bytes
from pmlbench.store.record import FORMAT, Record

from builders import failure, record, stored

FORMATS = Path(__file__).parent / "formats"
FLAGS = ["--method", "ridge", "--noise", "uniform:0.3", "--seeds", 2]

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def runs(cli, table_file):
    cli("run", "--dataset", table_file, *FLAGS)
    return sorted(Path("runs").iterdir())


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_store_of_every_format_opens_whole(cli, version):
    shutil.copytree(FORMATS / str(version), "runs")

    assert list(pmlbench.load_results("runs").method) == ["pml-cd-linear", "ridge"]
    assert cli("status").out.startswith("2 done, 0 running, 1 failed, 1 to do")
    assert cli("verify").out == "2 runs recomputed; 0 faults.\n"
    assert cli("leaderboard", "--no-plots").status == 0


def test_a_newer_format_is_refused_by_name_and_left_alone(cli, runs, table_file):
    edit(runs[0] / "record.json", lambda content: content.update(format=FORMAT + 1))

    for result in (cli("status"), cli("run", "--dataset", table_file, *FLAGS)):
        assert result.status == 2
        assert f"{runs[0] / 'record.json'} has format {FORMAT + 1}" in result.err


@pytest.mark.parametrize("content", [b"", b'{"format": 1, "spec": {', b"[]", b'{"format": 1}', b"\xff\x00"])
def test_a_damaged_record_is_reported_skipped_and_run_again(cli, runs, table_file, content, caplog):
    (runs[0] / "record.json").write_bytes(content)

    assert len(pmlbench.load_results("runs")) == 1
    assert str(runs[0]) in caplog.text
    assert cli("verify").status == 1
    assert "2 runs done (1 earlier)" in cli("run", "--dataset", table_file, *FLAGS).out


def test_a_damaged_checkpoint_only_costs_its_epochs(cli, table_file):
    flags = ["--dataset", table_file, "--method", "bce", "--noise", "none", "--seeds", 1, "--set", "epochs=1"]
    cli("run", *flags)
    (run,) = Path("runs").iterdir()
    (run / "record.json").rename(run / "checkpoint.safetensors")

    assert cli("run", *flags).status == 0
    assert "is damaged" in (run / "log.txt").read_text()


def forge(change):
    """An edit whose checksum is made to fit."""

    def forged(runs):
        edit(path := runs[0] / "record.json", change)
        path.write_bytes(to_bytes(Record.model_validate_json(path.read_bytes())))

    return forged


def swap_candidates(runs):
    """Another seed's run under this seed's name, with every digest made to fit."""
    store = Store("runs")
    store.keep(store.record(runs[1].name).model_copy(update={"spec": store.record(runs[0].name).spec}))
    shutil.copy(runs[1] / "scores.npz", runs[0])


FAULTS = {
    "edited after": lambda runs: edit(runs[0] / "record.json", lambda content: content["cost"].update(seconds=1e-9)),
    "its map is not": forge(lambda content: content["measured"]["metrics"].update(map=1.0)),
    "settings are those of": forge(lambda content: content["spec"].update(seed=9)),
    "another brier": forge(lambda content: content["measured"]["metrics"].update(brier=0.0)),
    "not the one": lambda runs: shutil.copy(runs[1] / "scores.npz", runs[0]),
    "scores.npz is damaged": lambda runs: np.savez(runs[0] / "scores.npz", scores=[1]),
    "scores.npz is missing": lambda runs: (runs[0] / "scores.npz").unlink(),
    "not what uniform:0.3 draws": swap_candidates,
}


@pytest.mark.parametrize("words", FAULTS)
def test_verify_names_the_run_and_its_fault(cli, runs, words):
    assert cli("verify").status == 0
    FAULTS[words](runs)

    result = cli("verify")

    assert result.status == 1
    assert words in result.out
    assert runs[0].name in result.out


def test_an_archive_has_checksums_that_hold_and_unpacks_to_a_store(cli, runs):
    digest = cli("pack", "--out", "a.zip").out.split()[0]
    cli("pack", "--out", "b.zip")
    zipfile.ZipFile("a.zip").extractall("out")

    assert digest == hashlib.sha256(Path("b.zip").read_bytes()).hexdigest()
    sums = dict(line.split()[::-1] for line in Path("out/SHA256SUMS").read_text().splitlines())
    assert len(sums) == 3 * len(runs)
    assert all(hashlib.sha256(Path("out", name).read_bytes()).hexdigest() == known for name, known in sums.items())
    assert cli("verify", "--store", "out/store").out.startswith("2 runs recomputed")


def test_merging_prefers_a_record_to_a_failure_and_refuses_other_candidates(cli):
    stored([record("a", 60), failure("b")], "one")
    stored([failure("a"), record("b", 70)], "two")
    stored([record("c", 70, candidates="other")], "three")

    assert cli("merge", "one", "two").status == 0
    assert cli("merge", "three").status == 2
    assert cli("status").out.startswith("2 done, 0 running, 0 failed")


def test_an_edited_record_reaches_no_table(runs):
    edit(runs[0] / "record.json", lambda content: content["measured"]["metrics"].update(map=0.99))

    assert list(pmlbench.load_results("runs").run) == [runs[1].name]


def test_merging_fills_in_the_score_files_that_a_board_lacks(cli, runs):
    cli("leaderboard", "--no-plots")

    cli("merge", "board", "runs", "--store", "joined")

    assert cli("verify", "--store", "joined").out == "2 runs recomputed; 0 faults.\n"

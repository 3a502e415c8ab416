import hashlib
import shutil
from pathlib import Path

import pytest

from pmlbench import outputs
from pmlbench.errors import InputError
from pmlbench.outputs import OutputFolder

from builders import files, record, stored

FIRST = {"index.html": b"one\n", "plots/a b.svg": b"a\n", "plots/é%41.svg": b"e\n"}
SECOND = {"index.html": b"two\n", "plots/c.svg": b"c\n"}
MANIFEST = Path("out/.test.pmlbench")


def write(content, folder="out", writer="test"):
    OutputFolder(Path(folder), writer).write(content)


def visible(folder="out"):
    return {path.as_posix(): content for path, content in files(folder).items() if not path.name.startswith(".")}


def test_own_files_are_replaced_or_deleted_and_all_others_stay():
    write(FIRST)
    write({"other.txt": b"other"}, writer="another")
    Path("out/plots/mine.svg").write_bytes(b"mine")
    Path("out/plots/a b.svg").write_bytes(b"edited")

    write(SECOND)

    assert visible() == SECOND | {"other.txt": b"other", "plots/mine.svg": b"mine", "plots/a b.svg": b"edited"}


def test_a_refusal_names_every_obstacle_and_changes_nothing():
    write(FIRST)
    Path("out/index.html").write_bytes(b"edited")
    Path("out/plots/c.svg").mkdir()
    Path("out/more").write_bytes(b"a file where a folder is needed")
    before = files("out")

    with pytest.raises(InputError, match=r"another --out.*out/index.html out/plots/c.svg out/more"):
        write({"new.txt": b""} | SECOND | {"more/d.svg": b"d"})

    assert files("out") == before


def test_a_folder_may_be_moved_and_have_its_line_ends_converted():
    write(FIRST, "first")
    shutil.move("first", "out")
    for path, content in files("out").items():
        Path("out", path).write_bytes(content.replace(b"\n", b"\r\n"))

    write(SECOND)

    assert visible() == SECOND


@pytest.mark.parametrize("manifest", [None, b"", b"\xff\x00{", b"0" * 64 + b"  %00\n" + b"0" * 64 + b"  " + b"x" * 999])
def test_without_a_sound_manifest_only_files_that_would_stay_the_same_are_taken_over(manifest):
    write(FIRST)
    MANIFEST.unlink() if manifest is None else MANIFEST.write_bytes(manifest)

    with pytest.raises(InputError, match=r"out/index\.html"):
        write(SECOND)
    write(FIRST)
    write(SECOND)

    assert visible() == SECOND


def test_nothing_outside_the_folder_or_behind_a_link_is_touched():
    write({"index.html": b"one\n"})
    Path("mine").mkdir()
    (mine := Path("mine/a.svg")).write_bytes(b"mine")
    Path("out/plots").symlink_to("../mine")
    Path("out/link.svg").symlink_to("../mine/a.svg")
    Path("out/dangling.svg").symlink_to("../mine/none.svg")
    names = ["../mine/a.svg", mine.absolute(), "plots/a.svg", "link.svg"]
    with MANIFEST.open("a") as manifest:
        manifest.writelines(f"{hashlib.sha256(b'mine').hexdigest()}  {name}\n" for name in names)

    for name in ("plots/a.svg", "link.svg", "dangling.svg"):
        with pytest.raises(InputError, match=name.split("/")[0]):
            write({name: b"new"})
    write({"index.html": b"two\n"})
    write({"link.svg": b"mine"})

    assert files("mine") == {Path("a.svg"): b"mine"}
    assert Path("out/link.svg").is_symlink()


def test_the_folder_itself_may_be_a_link():
    write(FIRST, "real")
    Path("out").symlink_to("real")

    write(SECOND)

    assert visible("real") == SECOND


@pytest.mark.parametrize("writes", range(4))
def test_an_interruption_after_any_write_locks_nobody_out(monkeypatch, writes):
    write(FIRST)
    allowed, write_bytes = iter(range(writes)), outputs.write_bytes

    def interrupted(path, content):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        write_bytes(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(outputs, "write_bytes", interrupted)
        with pytest.raises(KeyboardInterrupt):
            write(SECOND)
    write({"index.html": b"three\n"})

    assert visible() == {"index.html": b"three\n"}


@pytest.mark.parametrize("name", ["toy-uniform-0.2-seed1.mat", "manifest.json"])
def test_an_export_adds_to_its_folder_and_stops_at_an_edit_before_it_writes(cli, table_file, name):
    export = "export", "--dataset", table_file, "--seeds"
    assert [cli(*export, 2, "--noise", noise).status for noise in ("uniform:0.2", "extra:1", "uniform:0.2")] == [0] * 3
    assert len([*Path("export").glob("*.mat")]) == 4
    (path := Path("export", name)).write_bytes(path.read_bytes() + b" ")
    before = files("export")

    refused = cli(*export, 3, "--noise", "uniform:0.2")

    assert (refused.status, refused.err.split()[-1], files("export")) == (2, str(path), before)


def test_an_archive_replaces_only_an_unchanged_archive(cli):
    for method in "ab":
        stored([record(method, 60)])
        cli("leaderboard", "--no-plots")
        assert cli("pack", "--store", "board").status == 0
    Path("board.zip").write_bytes(b"mine")

    assert (cli("pack", "--store", "board").status, Path("board.zip").read_bytes()) == (2, b"mine")


def test_a_users_file_stops_the_calibrator_before_it_trains(cli):
    Path("calibrator.safetensors").write_bytes(b"mine")

    refused = cli("calibrator", "--dataset", "digits")

    assert (refused.status, refused.err.split()[-1]) == (2, "calibrator.safetensors")
    assert files(".") == {Path("calibrator.safetensors"): b"mine"}

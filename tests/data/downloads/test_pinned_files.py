"""Single files, from their pinned commits or from a mirror."""

import re
import shutil
import time
import tracemalloc
from email.utils import formatdate
from functools import partial
from pathlib import Path

import pytest

from pmlbench.data import pinned
from pmlbench.data.sources import DataOptions, load_dataset
from pmlbench.runner.suite import load_suite

from servers import Cutting, busy, files_in, flooding


@pytest.mark.parametrize("suite", ["real.toml", "classic"])
def test_a_suite_is_fetched_from_a_mirror_and_then_found(cli, serve, shared, monkeypatch, closed, suite):
    tables = [name for name in load_suite("real").dataset if load_suite("real").section(name).track == "tabular"]
    Path("real.toml").write_text(f"dataset = {tables}")
    monkeypatch.setenv("PMLBENCH_MIRROR", serve(shared / "data"))

    assert cli("datasets", "download", suite).status == 0

    assert all(Path("data", name).read_bytes() == (shared / "data" / name).read_bytes() for name in files_in("data"))
    found = [part.partition(":")[0] for part in re.split(r"\n(?=\S)", cli("datasets").out) if "files: found in" in part]
    assert {name for name in found if not name.startswith("dev-")} == set(load_suite(suite).dataset)
    assert cli("datasets", "download", suite, "--mirror", closed).status == 0  # nothing is fetched twice


def test_a_file_comes_from_its_pinned_commit(cli, serve, shared, monkeypatch):
    pinned_at = "fangyan1221/partial-multi-label-learning/6d93795c88c104c5b0cb50bcb6e2f2515c1fbe4f"
    folder = Path("site", pinned_at, "PML real-world datasets")
    folder.mkdir(parents=True)
    shutil.copy(shared / "data" / "tabular" / "YeastCC.mat", folder)
    monkeypatch.setattr(pinned, "SITE", serve("site"))

    assert cli("datasets", "download", "yeast-cc").status == 0
    assert files_in("data") == ["tabular/YeastCC.mat"]


@pytest.mark.parametrize("fault", ["no network", "wrong checksum", "cut", "no such file", "no scheme"])
def test_a_failed_download_names_the_file_its_address_and_its_place_and_leaves_nothing(
    cli, serve, shared, closed, fault
):
    Path("site/tabular").mkdir(parents=True)
    Path("site/tabular/flags.arff").write_text("something else")
    mirror = {
        "no network": lambda: closed,
        "wrong checksum": lambda: serve("site"),
        "cut": lambda: serve(shared / "data", Cutting),
        "no such file": lambda: serve("site/tabular"),
        "no scheme": lambda: "nowhere",
    }[fault]()

    result = cli("datasets", "download", "flags", "--mirror", mirror)

    assert (result.status, files_in("data")) == (2, [])
    assert f"from {mirror}/tabular/flags.arff" in result.err
    assert "put a copy at data/tabular/flags.arff" in result.err
    assert fault == "cut" or ("checksum" in result.err) == (fault == "wrong checksum")


def test_a_users_file_of_the_same_name_is_never_replaced(cli, serve, shared):
    Path("data").mkdir()
    Path("data/genbase.mat").write_text("mine")
    download = partial(cli, "datasets", "download", "genbase", "--mirror", serve(shared / "data"))

    assert download().status == 0
    assert len(load_dataset("genbase", DataOptions())) == 662
    Path("data/tabular/genbase.mat").write_text("also mine")
    assert download().status == 2
    assert [Path("data", name).read_text() for name in files_in("data")] == ["mine", "also mine"]


@pytest.mark.parametrize(
    ("name", "said"), [("rael", 'use "real"'), ("tabular", "no named data set"), ("brighter-ron", "track_a")]
)
def test_what_cannot_be_downloaded_is_refused_with_a_cure(cli, name, said):
    result = cli("datasets", "download", name)

    assert result.status == 2
    assert said in result.err


def test_a_suites_file_says_where_its_sets_go_and_what_is_not_fetched(cli, serve, shared):
    Path("suite.toml").write_text('dataset = ["mine.csv", "nus-wide", "genbase"]\ndata_root = "root"')

    result = cli("datasets", "download", "suite.toml", "--mirror", serve(shared / "data"))

    assert (result.status, files_in("root")) == (0, ["tabular/genbase.mat"])
    assert "mine.csv is not a named data set" in result.out
    assert "nus-wide has no official address" in result.out


@pytest.fixture
def waits(monkeypatch):
    """The seconds that would have been slept."""
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    return slept


@pytest.mark.parametrize(
    ("status", "retry_after", "expected"),
    [(429, "7", [7, 7]), (503, formatdate(1030, usegmt=True), [30, 30]), (429, "soon", [2])],
    ids=["seconds", "a date", "neither"],
)
def test_a_busy_server_is_asked_again_when_it_says(
    cli, serve, shared, waits, monkeypatch, status, retry_after, expected
):
    monkeypatch.setattr(time, "time", lambda: 1000)
    mirror = serve(shared / "data", busy([], (1, 2), retry_after, status))

    assert cli("datasets", "download", "genbase", "--mirror", mirror).status == 0
    assert (waits, files_in("data")) == (expected, ["tabular/genbase.mat"])


@pytest.mark.parametrize(("retry_after", "expected", "said"), [("3600", [], "3600 s"), ("1", [1] * 4, "429")])
def test_waiting_is_bounded_and_trying_again_fetches_only_the_rest(
    cli, serve, shared, waits, retry_after, expected, said
):
    refusing, asked = serve(shared / "data", busy([], range(2, 99), retry_after)), []

    result = cli("datasets", "download", "flags", "--mirror", refusing)

    assert (result.status, waits, files_in("data")) == (2, expected, ["tabular/flags.arff"])
    assert said in result.err
    assert cli("datasets", "download", "flags", "--mirror", serve(shared / "data", busy(asked, (), ""))).status == 0
    assert asked == ["/tabular/flags.xml"]


@pytest.mark.parametrize("form", ["plain", "compressed", "redirect"])
def test_a_mirror_that_sends_far_too_much_is_refused_without_holding_it(cli, serve, form):
    mirror = serve(".", flooding(form))

    tracemalloc.start()
    result = cli("datasets", "download", "genbase", "--mirror", mirror)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert (result.status, files_in("data")) == (2, [])
    assert f"more than the file's {pinned.pins()['tabular/genbase.mat'].size:,} bytes" in result.err
    assert peak < 30 * 10**6


def test_each_pinned_size_is_the_real_files(shared):
    kept = {name: pin for name, pin in pinned.pins().items() if "/exports/" not in name and "images/" not in name}

    assert [pin.size for pin in kept.values()] == [(shared / "data" / name).stat().st_size for name in kept]

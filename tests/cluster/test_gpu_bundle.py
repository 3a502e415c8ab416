"""The two scripts for a GPU machine with no network."""

import json
import runpy
import signal
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
import pytest

from pmlbench.data.sources import DataOptions, load_dataset

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.fixture(scope="module")
def packer():
    return SimpleNamespace(**runpy.run_path(str(SCRIPTS / "pack_gpu_bundle.py")))


@pytest.mark.parametrize(
    ("installed", "expected"),
    [
        ("Typing_Extensions\npydantic==2.99", []),
        ("typing-extensions\npydantic==1.10", ["annotated-types", "pydantic", "pydantic-core"]),
        ("annotated-types", ["pydantic", "pydantic-core", "typing-extensions"]),
    ],
)
def test_what_is_absent_or_too_old_is_packed_with_what_it_needs(packer, installed, expected):
    Path("there.txt").write_text(f"{installed}\ntyping-inspection")

    pins = packer.missing(["pydantic>=2.8", "cvxpy"], packer.read_installed(Path("there.txt")), "3.12")

    assert [pin.partition("==")[0] for pin in pins] == expected


def test_the_images_fill_their_room_and_load_as_voc_with_their_own_labels(packer, shared):
    whole = load_dataset("voc2007", DataOptions(root=shared / "data" / "voc2007"))

    count = packer.pack_images(whole, Path("voc.zip"), 300_000, None)

    assert 250_000 < Path("voc.zip").stat().st_size <= 300_000
    with ZipFile("voc.zip") as archive:
        archive.extractall("unpacked")
    part = load_dataset("voc2007", DataOptions(root=Path("unpacked")))
    rows = [whole.names_of_rows().index(name) for name in part.names_of_rows()]
    assert (len(part), part.inputs.open(0).size) == (count, (128, 128))
    np.testing.assert_array_equal(part.labels, whole.labels[rows])
    np.testing.assert_array_equal(part.test_rows, np.flatnonzero(np.isin(rows, whole.test_rows)))


@pytest.fixture
def script():
    if sys.platform == "win32":
        pytest.skip("needs process groups")
    Path("bundle/wheels").mkdir(parents=True)
    Path("bundle/manifest.json").write_text(json.dumps({"python": "{}.{}".format(*sys.version_info)}))
    for name, member in {"wheels/packed.whl": "packed.py", "voc2007.zip": "image"}.items():
        with ZipFile(f"bundle/{name}", "w") as archive:
            archive.writestr(member, "print('from a wheel')")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # as the script's own start does
    yield runpy.run_path(str(SCRIPTS / "run_gpu_bundle.py"))
    signal.signal(signal.SIGINT, before)


def run_steps(script, monkeypatch, codes, minutes):
    steps = [script["Step"](name, weight, ["-c", code]) for name, (weight, code) in codes.items()]
    monkeypatch.setitem(script["run"].__globals__, "steps", lambda *_: steps)
    return script["run"](Path("bundle"), Path("out.tar.gz"), minutes, False)


def archived():
    with tarfile.open("out.tar.gz") as archive:
        files = {Path(one.name).name: archive.extractfile(one).read().decode() for one in archive if one.isfile()}
    return files, [step["ending"] for step in json.loads(files["summary.json"])["steps"].values()]


def test_a_step_that_fails_or_hangs_stops_no_other_and_all_logs_are_kept(script, monkeypatch):
    hangs = "import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(600)"
    codes = {"hangs": (1, hangs), "fails": (30, "1 / 0"), "works": (30, "import packed")}

    assert not run_steps(script, monkeypatch, codes, 0.5)

    files, endings = archived()
    assert endings == ["ran out of time", "failed with status 1", "ok"]
    assert "ZeroDivisionError" in files["fails.err"]
    assert files["works.out"] == "from a wheel\n"


@pytest.mark.parametrize(
    ("stop", "ending"), [(subprocess.TimeoutExpired("", 0), "ran out of time"), (KeyboardInterrupt(), "interrupted")]
)
def test_a_step_that_is_stopped_writes_its_closing_report(script, monkeypatch, stop, ending):
    ready, wait, archives = Path("ready").absolute(), subprocess.Popen.wait, []
    slow = f"import os, time\ntry: os.mkdir({str(ready)!r}); time.sleep(600)\nfinally: print('its report')"

    def stops_once_ready(process, timeout=None):
        if slow not in process.args or archives:
            return wait(process, timeout)
        archives.append(archived()[1])
        while not ready.exists():
            time.sleep(0.01)
        raise stop

    monkeypatch.setattr(subprocess.Popen, "wait", stops_once_ready)

    with suppress(KeyboardInterrupt):
        run_steps(script, monkeypatch, {"works": (1, "pass"), "slow": (1, slow)}, 10)

    files, endings = archived()
    assert (archives, endings, files["slow.out"]) == ([["ok"]], ["ok", ending], "its report\n")

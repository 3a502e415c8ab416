"""Runs of a plugin share the loading of its file and of the data, and nothing else. These start real processes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import pmlbench
from pmlbench.store.folder import Store

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

PLUGIN = """
import os
import numpy as np
import pmlbench

loaded_in, fits = os.getpid(), []
{at_import}

@pmlbench.register("spoils")
class Spoils(pmlbench.Method):
    def fit(self, features, candidates):
        with open("seen", "a") as file:
            print(loaded_in, len(fits), os.environ.get("SPOILT"), {in_fit}, file=file)
        self.weights_ = np.linalg.lstsq(features, candidates)[0]
        if os.environ.get("SPOIL"):
            fits.append(self)
            os.environ["SPOILT"], np.linalg.lstsq, candidates[:] = "yes", None, 0
        return self

    def decision_function(self, features):
        return features @ self.weights_
"""


@pytest.fixture
def run(table_file):
    def run(at_import="", in_fit="0"):
        """Run three seeds with two threads, and return the processes that loaded the plugin, and what each fit saw."""
        Path("plugin.py").write_text(PLUGIN.format(at_import=at_import, in_fit=in_fit))
        command = [sys.executable, "-m", "pmlbench", "run", "--plugin", "plugin.py", "--method", "spoils"]
        flags = [
            "--dataset",
            table_file,
            "--noise",
            "uniform:0.3",
            "--seeds",
            "3",
            "--device",
            "cpu",
            "--timeout",
            "60",
        ]
        subprocess.run([*command, *flags], check=True, env=os.environ | {"OMP_NUM_THREADS": "2", "SPOIL": "yes"})
        seen = [line.split(maxsplit=1) for line in Path("seen").read_text().splitlines()]
        return {process for process, _ in seen}, [rest for _, rest in seen]

    return run


def test_a_plugin_is_loaded_once_and_cannot_spoil_a_later_run(run, table_file):
    processes, seen = run()

    assert (len(processes), seen) == (1, ["0 None 0"] * 3)
    grid = {"dataset": table_file, "noise": "uniform:0.3", "seeds": 3, "plugin": "plugin.py", "method": "spoils"}
    pmlbench.run(**grid, store="plain", device="cpu", debug=True)
    forked, plain = ({one.spec.id: one.metrics["map"] for one in Store(s).read().records} for s in ("runs", "plain"))
    assert forked == pytest.approx(plain)


@pytest.mark.parametrize(
    ("at_import", "in_fit"),
    [
        ("held = open(__file__, 'rb', buffering=0)", "held.seek(1, os.SEEK_CUR) - 1"),
        (
            "import concurrent.futures as c; pool = c.ThreadPoolExecutor(1); pool.submit(int)",
            "pool.submit(int).result()",
        ),
    ],
    ids=["an open file", "a thread"],
)
def test_a_plugin_that_holds_what_a_fork_would_break_is_loaded_for_each_run(run, at_import, in_fit):
    processes, seen = run(at_import, in_fit)

    assert (len(processes), seen) == (3, ["0 None 0"] * 3)

import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest
from clocks import cpu_seconds

PLUGIN = """
import time

from sklearn.linear_model import Ridge

import pmlbench


@pmlbench.register("tenth")
class Tenth(pmlbench.Method):
    def fit(self, features, candidates):
        end = time.process_time() + 0.1
        self.model_ = Ridge().fit(features, candidates)
        while time.process_time() < end:
            pass
        return self

    def decision_function(self, features):
        return self.model_.predict(features)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, each run of a plugin starts Python again")
@pytest.mark.benchmark(timer=cpu_seconds)
def test_sixty_short_fits_of_a_plugin(compare, shared):
    Path("tenth.py").write_text(PLUGIN)
    stores, table = map(str, itertools.count()), shared / "data" / "tabular" / "scene-train.arff"
    command = [sys.executable, "-m", "pmlbench", "run", "--plugin", "tenth.py", "--method", "tenth", "--device", "cpu"]

    def run(*flags):
        grid = ["--dataset", table, "--noise", "uniform:0.4", "--seeds", "60", "--store", next(stores)]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run([*command, *grid, *flags], check=True, capture_output=True, env=environment)

    what = "60 fits of a plugin, of 0.1 s each, against --debug"
    compare(run, lambda: run("--debug"), what=what, target=1 / 1.3, rounds=1, warm_up=False)

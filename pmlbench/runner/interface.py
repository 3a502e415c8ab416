"""`pmlbench run`, as a Python function."""

from pathlib import Path
from typing import Any

import pandas as pd

from pmlbench.report.results import as_frame
from pmlbench.runner.run_suite import run_suite
from pmlbench.runner.suite import load_suite


def run(suite: str | Path | None = None, **flags: Any) -> pd.DataFrame:
    """Do what `pmlbench run` does, and return its runs as `load_results` would.

    `suite` is a TOML file or a built-in name. Keywords are the flags: `store="runs"`, `method=["bce", "asl"]`,
    `set={"lr": 0.01}`. A run that fails is logged as an error and has no row; the others go on.
    """
    return as_frame(run_suite(load_suite(suite, **flags)).records)

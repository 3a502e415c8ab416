"""Run import-linter on a copy laid out like the wheel. In a checkout it cannot see `methods` and `datasets`."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent

with tempfile.TemporaryDirectory() as folder:
    package = shutil.copytree(ROOT / "pmlbench", Path(folder, "pmlbench"))
    for part in ("methods", "datasets"):
        (shutil.copytree(ROOT / part, package / part) / "__init__.py").touch()
    shutil.copy(ROOT / "pyproject.toml", folder)
    linter = subprocess.run(["lint-imports", "--no-cache"], cwd=folder)
sys.exit(linter.returncode)

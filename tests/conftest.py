import json
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings

from pmlbench.cli.main import main
from pmlbench.data.cache import cache_root
from pmlbench.data.sources import sources
from pmlbench.protocol.noise import protocols
from pmlbench.registry import methods
from pmlbench.runner.workers.slots import InProcessSlot

USERS_CACHE = cache_root()
SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


class Finished(NamedTuple):
    status: int
    out: str
    err: str


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the reference files in ../shared")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests away from the user's own cache and data."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PMLBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("PMLBENCH_DATA", raising=False)
        yield


@pytest.fixture
def features():
    return np.random.default_rng(0).normal(size=(120, 8)).astype(np.float32)


@pytest.fixture
def labels(features):
    """Four labels that a linear model of `features` can learn."""
    return (features @ np.random.default_rng(1).normal(size=(8, 4)) > 1.5).astype(np.int32)


@pytest.fixture
def candidates(labels):
    return labels | (np.random.default_rng(2).random(labels.shape) < 0.3)


@pytest.fixture(scope="session")
def golden():
    """Values that the methods' authors' own code gave."""
    return lambda name: json.loads((Path(__file__).parent / "golden" / f"{name}.json").read_text())


@pytest.fixture
def table_file(tmp_path, features, labels):
    """A small table with a stored split: 90 rows train and 30 test."""
    path = tmp_path / "toy.npz"
    np.savez(path, X_train=features[:90], Y_train=labels[:90], X_test=features[90:], Y_test=labels[90:])
    return path


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and return its status and output."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Finished(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def in_process(monkeypatch):
    """Spare a test the seconds that a worker takes to import torch."""
    monkeypatch.setattr(
        "pmlbench.runner.workers.pool.WorkerSlot", lambda execution, device, _: InProcessSlot(execution, device)
    )


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Work in an empty folder, and forget whatever a test registers."""
    monkeypatch.chdir(tmp_path)
    for registry in (methods, sources, protocols):
        registry.names()
        monkeypatch.setattr(registry, "_entries", dict(registry._entries))


@pytest.fixture(scope="session")
def program():
    """Find a program that is no Python package. Under CI, its absence is a failure."""

    def find(name):
        if not shutil.which(name):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name} on the PATH")
        return shutil.which(name)

    return find


@pytest.fixture(scope="module")
def browser(program):
    from playwright.sync_api import sync_playwright  # which the GPU bundle lacks

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def voc(shared, monkeypatch):
    """Flags for real VOC. Its features take a quarter of an hour on two cores, so the user's own cache keeps them."""
    monkeypatch.setenv("PMLBENCH_CACHE", str(USERS_CACHE))
    return {
        "dataset": "voc2007",
        "data_root": shared / "data" / "voc2007",
        "track": "frozen",
        "backbone": "resnet50.a1_in1k",
    }

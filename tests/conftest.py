import os
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and golden values beside the checkout."""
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

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import pmlbench
from pmlbench.data import cache


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PMLBENCH_CACHE", str(tmp_path))
    return tmp_path


def build(calls, key=1, fail_at=None):
    def compute(rows):
        if rows.start == fail_at:
            raise KeyboardInterrupt
        calls.append(rows)
        time.sleep(0.01)
        return np.array(rows)

    return cache.array("features", {"key": key}, shape=(10,), dtype=np.float16, compute=compute, block_rows=4)


def test_concurrent_users_share_one_build_and_another_key_gets_its_own():
    calls = []
    with ThreadPoolExecutor(3) as pool:
        arrays = list(pool.map(build, [calls] * 3))

    assert ([array.tolist() for array in arrays], len(calls)) == ([list(range(10))] * 3, 3)
    assert isinstance(build(calls, key=2), np.memmap)
    assert len(calls) == 6


def test_an_interrupted_or_truncated_entry_is_built_again(folder):
    with pytest.raises(KeyboardInterrupt):
        build([], fail_at=4)
    build([])
    (path,) = folder.glob("*.npy")
    path.write_bytes(path.read_bytes()[:-2])

    assert build([]).tolist() == list(range(10))


def test_space_is_checked_before_any_work(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1))
    calls = []

    with pytest.raises(pmlbench.InputError, match="PMLBENCH_CACHE"):
        build(calls)
    assert calls == []


def test_the_command_lists_and_clears_entries_and_leaves_other_files(cli, folder):
    build([])
    (folder / "notes.txt").write_text("mine")

    assert "10 float16" in cli("cache").out
    assert cli("cache", "clear", "images").status == 0
    assert "features-" in cli("cache", "list").out
    assert cli("cache", "clear").status == 0
    assert "features-" not in cli("cache").out
    assert (folder / "notes.txt").exists()

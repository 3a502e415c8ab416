"""What a run costs besides its training: checkpoints, memory and starting up."""

import itertools
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch

import pmlbench
from pmlbench.data.sources import DataOptions, load_dataset
from pmlbench.deep import checkpoints
from pmlbench.problem import kept
from pmlbench.problem.loader import Loader
from pmlbench.runner import estimates, usage
from pmlbench.runner.caches import build_caches
from pmlbench.runner.plan import plan
from pmlbench.runner.preview import preview
from pmlbench.runner.suite import load_suite
from pmlbench.training import checkpointer

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def saved_epochs(monkeypatch, table_file, in_process):
    """Run with a clock on which an epoch takes 20 s, and return the phase and epoch of each checkpoint."""

    def run(seconds_to_save, phases):
        clock, saved, write = SimpleNamespace(now=0), [], checkpoints.write

        def timed_write(checkpoint, file):
            clock.now += seconds_to_save
            saved.append(tuple(checkpoint["fit"]["history"][-1][key] for key in ("phase", "epoch")))
            write(checkpoint, file)

        @pmlbench.register("ticks")
        class Ticks(pmlbench.DeepMethod):
            def phases(self):
                return [pmlbench.Phase(name, epochs=epochs, early_stopping=False) for name, epochs in phases.items()]

            def after_epoch(self, epoch):
                clock.now += 20

        monkeypatch.setattr(checkpoints, "write", timed_write)
        monkeypatch.setattr(
            checkpointer, "time", SimpleNamespace(monotonic=lambda: clock.now, perf_counter=time.perf_counter)
        )
        pmlbench.run(dataset=table_file, method="ticks", noise="none", seeds=1)
        return saved

    return run


@pytest.mark.parametrize(("seconds_to_save", "epochs"), [(0.1, [2, 4, 6, 8]), (0.7, [2, 6])])
def test_checkpoints_come_by_the_clock_and_slow_ones_more_seldom(saved_epochs, seconds_to_save, epochs):
    assert saved_epochs(seconds_to_save, {"only": 9}) == [("only", epoch) for epoch in epochs]


def test_a_phases_end_is_saved_but_not_the_end_of_the_fit(saved_epochs):
    assert saved_epochs(0, {"first": 1, "second": 1, "third": 1}) == [("first", 1), ("second", 1)]


def test_safetensors_reads_every_kind_of_tensor_in_a_checkpoint(tmp_path):
    kinds = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
    base = torch.arange(24.0).reshape(1, 2, 3, 4)
    tensors = [torch.arange(3).to(getattr(torch, kind)) for kind in kinds]
    tensors += [base, base.to(memory_format=torch.channels_last), base[0, :1, 0, 0], base.sum(), base[:0]]

    Path("file").write_bytes(checkpoints.pack(tensors))

    read = safetensors.torch.load_file("file")
    torch.testing.assert_close([read[str(index)] for index in range(len(tensors))], tensors, rtol=0, atol=0)
    torch.testing.assert_close(checkpoints.read(tmp_path / "file"), tensors, rtol=0, atol=0)


@on_linux
def test_writing_a_checkpoint_copies_none_of_it():
    tensors = [torch.ones(2**22) for _ in range(4)]
    usage.start_measuring_memory()

    with Path(os.devnull).open("wb") as file:
        checkpoints.write(tensors, file)

    assert usage.peak_memory() < checkpoints.size(tensors) / 8


@on_linux
def test_peak_memory_is_what_a_run_adds_without_the_caches_that_it_reads():
    np.save("cache.npy", np.ones(2**23))
    usage.start_measuring_memory()

    mapped = np.load("cache.npy", mmap_mode="r")
    assert mapped.sum() + np.ones(2**24).sum() == 3 * 2**23

    assert usage.peak_memory() == pytest.approx(2**27, rel=0.1)


@on_linux
def test_one_short_run_from_the_shell_imports_torch_once_and_no_compiler(table_file):
    command = ["run", "--dataset", table_file, "--method", "ridge", "--noise", "none", "--seeds", "1"]

    done = subprocess.run(
        [sys.executable, "-m", "pmlbench", *command],
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
        capture_output=True,
        text=True,
        check=True,
    )

    lines = (done.stderr + next(Path("runs").glob("*/log.txt")).read_text()).splitlines()
    imported = [line.rpartition("|")[2].strip() for line in lines]
    assert (imported.count("torch"), imported.count("torch._dynamo")) == (1, 0)
    assert len(pmlbench.load_results("runs")) == 1


def test_a_dry_run_counts_starting_up_epochs_and_features_that_are_not_cached(monkeypatch, tmp_path):
    monkeypatch.setenv("PMLBENCH_CACHE", str(tmp_path))
    monkeypatch.setattr(estimates, "_speed", lambda _: 1e8)
    monkeypatch.setattr(estimates, "clock", itertools.count().__next__)  # a step takes one second
    flags = {"dataset": ["digits"], "noise": ["none"], "method": ["bce"], "seeds": 2, "device": ["cpu"]}
    suite = load_suite(None, **flags, set={"epochs": 2, "batch_size": 10_000, "warm_start": False})

    cold = preview(suite).seconds
    build_caches(plan(suite), torch.device("cpu"), Loader())
    warm = preview(suite).seconds

    assert warm == pytest.approx(7 + 2 * (0.05 + 2 * 1.25))
    # Each image has 4 patches of 8 × 8 × 3 pixels for 256 filters, at two operations a weight.
    assert cold - warm == pytest.approx(len(load_dataset("digits", DataOptions())) * 4 * 192 * 256 * 2 / 1e8)


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("kind", ["table", "texts"])
def test_the_runs_of_a_seed_share_their_noise_and_inputs_but_cannot_change_them(kind, table_file, monkeypatch):
    lines = [f"word{row % 7} and word{row % 5} in row {row},{row % 2},{row % 3 % 2}" for row in range(40)]
    Path("texts.csv").write_text("\n".join(["text,a,b", *lines]))
    data = {"dataset": table_file} if kind == "table" else {"dataset": "texts.csv", "text": "text", "labels": "a,b"}
    seen, made = [], []
    for name in ("prepare", "fitted_reader"):
        step = getattr(kept, name)
        monkeypatch.setattr(kept, name, lambda *given, step=step: made.append(step) or step(*given))

    @pmlbench.register("vandal")
    class Vandal(pmlbench.Method):
        accepts_sparse = True

        def fit(self, features, candidates):
            seen.append((abs(features).sum(), candidates.sum()))
            features *= 0
            candidates *= 0
            self.labels_ = candidates.shape[1]
            return self

        def decision_function(self, features):
            return np.zeros((features.shape[0], self.labels_))

    pmlbench.run(**data, method="vandal", noise="uniform:0.3", seeds=2, trials=3)

    assert seen == [seen[0]] * 3 + [seen[3]] * 3
    assert seen[0] != seen[3]
    assert len(made) == 4

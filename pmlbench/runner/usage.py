"""How torch is set up for a run, and what that run used: memory, hardware and library versions."""

import ctypes
import gc
import os
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

import pmlbench
from pmlbench.blocks.devices import describe
from pmlbench.deep.method import DeepMethod
from pmlbench.method import Method
from pmlbench.runner.accelerators import accelerators_of, declares_accelerators
from pmlbench.runner.job import Execution
from pmlbench.runner.source_code import is_built_in
from pmlbench.training.termination import termination

DETERMINISTIC_CUBLAS = "CUBLAS_WORKSPACE_CONFIG", ":4096:8"  # a variable that is read when CUDA starts
_PROCESS = Path("/proc/self")
_RESET_PEAK = "5"  # see proc(5)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # see mallopt(3)

_at_start: dict[str, int] = {}
_on_gpu_at_start: dict[torch.device, int] = {}


@contextmanager
def configured(device: torch.device, execution: Execution) -> Iterator[None]:
    """Set torch up for one run."""
    if execution.deterministic:
        os.environ.setdefault(*DETERMINISTIC_CUBLAS)
    before = torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.benchmark
    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        _set_algorithms(execution.deterministic, not execution.deterministic)
        try:
            yield
        finally:
            _set_algorithms(*before)
            termination.release()


def _set_algorithms(deterministic: bool, benchmark: bool) -> None:
    if deterministic != torch.are_deterministic_algorithms_enabled():  # setting it imports the compiler, for seconds
        torch.use_deterministic_algorithms(deterministic)
    torch.backends.cudnn.benchmark = benchmark


def may_use_optimizer(method: type[Method]) -> bool:
    """Return whether a method may make one of torch's optimisers. A plugin whose files never reach torch does not."""
    if is_built_in(method):
        return issubclass(method, DeepMethod)
    return declares_accelerators(method) or bool(accelerators_of(method))


def keep_freed_memory() -> None:
    """Stop glibc from returning each step's tensors to the kernel, whose page faults took 7% of a ResNet's step."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**29)


def start_measuring_memory(device: torch.device | None = None) -> None:
    """Count from here. Only Linux can tell one run's main memory from its worker's."""
    if device and device.type == "cuda":
        gc.collect()  # an earlier model that was freed during this run would hide as much of this run's memory
        torch.cuda.reset_peak_memory_stats(device)
        _on_gpu_at_start[device] = torch.cuda.memory_allocated(device)
    _at_start.clear()
    if sys.platform != "linux":
        return
    with suppress(OSError):
        # glibc keeps what earlier runs have freed, and this run would use it without seeming to grow.
        with suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
        (_PROCESS / "clear_refs").write_text(_RESET_PEAK)
        _at_start.update(_resident())


def peak_memory() -> int | None:
    """Return the most bytes that the run has added to its process, without the pages of libraries and caches."""
    if not _at_start.keys() >= {"VmHWM", "RssFile", "RssAnon"}:
        return None
    added = {name: size - _at_start[name] for name, size in _resident().items()}
    # Pages of files that were read only after the peak would make the difference too small.
    return max(added["VmHWM"] - added["RssFile"], added["RssAnon"], 0)


def _resident() -> dict[str, int]:
    sizes = re.findall(r"(\w+):\s*(\d+) kB", (_PROCESS / "status").read_text())
    return {name: int(size) * 1024 for name, size in sizes}


def peak_gpu_memory(device: torch.device) -> int | None:
    """Return the most bytes that the run has added to its GPU, without what earlier runs have left there."""
    return torch.cuda.max_memory_allocated(device) - _on_gpu_at_start[device] if device.type == "cuda" else None


def environment(device: torch.device, precision: str | None, execution: Execution) -> dict[str, Any]:
    return {
        "device": describe(device),
        "processor": _processor(),
        "precision": precision,
        "threads": torch.get_num_threads(),
        "compile": execution.compile,
        "deterministic": execution.deterministic,
        "pmlbench": pmlbench.__version__,
        **_versions(),
    }


@cache
def _versions() -> dict[str, str]:
    return {library: version(library) for library in ("torch", "numpy", "scikit-learn")}


@cache
def _processor() -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        if name := next((line for line in lines if line.startswith("model name")), None):
            return name.partition(":")[2].strip()
    return platform.processor() or platform.machine()

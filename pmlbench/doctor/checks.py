"""The checks in their order. Each runs as a real run would, and one that fails does not stop the next."""

import os
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from pmlbench.blocks.devices import MissingDeviceError, choose_device
from pmlbench.doctor import hardware, images, training
from pmlbench.doctor.findings import CheckError, CheckWarning, Finding
from pmlbench.registry import methods
from pmlbench.runner import usage
from pmlbench.runner.job import Execution
from pmlbench.runner.run_suite import run_suite
from pmlbench.runner.suite import load_suite
from pmlbench.store.folder import Store


@dataclass(frozen=True)
class Check:
    name: str
    work: Callable[[torch.device], str]
    deterministic: bool = False  # as --deterministic makes a run
    essential: bool = False  # nothing after it can hold if it does not


def examine(name: str) -> Iterator[Finding]:
    """Check the device that `name` stands for."""
    name = name.strip().lower()
    os.environ.setdefault(*usage.DETERMINISTIC_CUBLAS)
    try:
        device = choose_device(name)
    except MissingDeviceError:
        fault = hardware.cuda_fault() if name.startswith("cuda") else None
        yield Finding("device", "FAILED", fault or f'torch finds no device "{name}" here; give another --device', 0)
        return
    for check in _checks(name):
        yield (finding := _carry_out(check, device))
        if check.essential and finding.state == "FAILED":
            return


def _checks(name: str) -> list[Check]:
    names = [one for one in methods.names() if not methods.get(one).card.variant_of]
    return [
        Check("device", partial(hardware.explain_device, name)),
        Check("precision", hardware.explain_precision),
        Check("arithmetic", hardware.check_arithmetic, essential=True),
        Check("augmentation", images.check_augmentation),
        Check("features", images.check_features),
        Check("resuming", training.check_resuming, deterministic=True),
        Check("worker", check_worker),
        Check("speed", images.check_speed),
        # These come last, as they take most of the time.
        *(Check(one, partial(training.check_method, one)) for one in names),
    ]


def _carry_out(check: Check, device: torch.device) -> Finding:
    started = time.perf_counter()

    def seconds() -> float:
        return round(time.perf_counter() - started, 2)

    try:
        with (
            warnings.catch_warnings(),
            usage.configured(device, Execution(store=Path(), deterministic=check.deterministic)),
        ):
            warnings.simplefilter("ignore")  # two epochs on a hundred rows give cause for many
            return Finding(check.name, "ok", check.work(device), seconds())
    except CheckWarning as warning:
        return Finding(check.name, "warning", str(warning), seconds())
    except CheckError as error:
        return Finding(check.name, "FAILED", str(error), seconds())
    except Exception as error:  # a driver, a library or a method may raise anything
        frame = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}: {error}"
        return Finding(check.name, "FAILED", " ".join(cause.split()), seconds())


def check_worker(device: torch.device) -> str:
    """Do one whole run, which needs the cache, a store, and a second process that can start the device."""
    with TemporaryDirectory() as folder:
        problem = {"dataset": ["digits"], "track": "frozen", "noise": ["uniform:0.2"], "seeds": 1}
        suite = load_suite(None, **problem, method=["bce"], set={"epochs": 1}, device=[str(device)], store=Path(folder))
        outcome = run_suite(suite)
        for failure in Store(suite.store).read().failures:
            raise CheckError(f"a run in a worker process failed: {failure.cause}")
    return f"a run in a worker process ended on {outcome.records[0].environment['device']}"

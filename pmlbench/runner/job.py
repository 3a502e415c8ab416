"""What a worker is sent: names, values and paths, never classes."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from pmlbench.data.sources import DataOptions
from pmlbench.store.spec import Spec


class Material(BaseModel, frozen=True):
    """Where a run's data and backbone are."""

    dataset: str
    options: DataOptions
    backbone: str | None = None
    normalization: Literal["backbone", "none"] = "backbone"


class Execution(BaseModel, frozen=True):
    """How runs are carried out. None of it is part of a run's identity."""

    store: Path
    plugins: tuple[Path, ...] = ()
    timeout: float | None = None
    precision: str = "auto"
    compile: bool = False
    deterministic: bool = False
    tensorboard: bool = False


class Job(BaseModel, frozen=True):
    spec: Spec
    material: Material
    given: dict[str, Any]  # the hyper-parameters that the method is created with
    arguments: tuple[str, ...]
    source_digest: str
    built_in: bool
    warm_up: str | None = None  # the key of a first phase that other jobs have too

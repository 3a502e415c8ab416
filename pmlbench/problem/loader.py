"""Loading what a `DataRef` names."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

from pmlbench.data.dataset import Dataset
from pmlbench.data.sources import load_dataset
from pmlbench.data.usable import usable
from pmlbench.deep.backbones import Backbone, load_backbone
from pmlbench.problem.ref import DataRef

Value = TypeVar("Value")


class Loader:
    """Keeps the latest of each thing, since like runs come one after another. A new loader reads all files afresh."""

    def __init__(self) -> None:
        self._dataset = lru_cache(maxsize=1)(_load_dataset)
        self._backbone = lru_cache(maxsize=3)(load_backbone)
        self._latest: dict[str, tuple[object, Any]] = {}

    def dataset(self, ref: DataRef) -> Dataset:
        return self._dataset(ref.model_dump_json(include={"dataset", "options"}))

    def backbone(self, ref: DataRef, image_size: int | None) -> Backbone:
        return self._backbone(ref.backbone, image_size, ref.normalization, ref.precision)

    def latest(self, kind: str, key: object, make: Callable[[], Value]) -> Value:
        """Return what `make` gave for the last `key` of this kind, or else call it."""
        if kind not in self._latest or self._latest[kind][0] != key:
            self._latest.pop(kind, None)  # first, so that the two need not fit in memory together
            self._latest[kind] = key, make()
        return cast(Value, self._latest[kind][1])


def _load_dataset(key: str) -> Dataset:
    ref = DataRef.model_validate_json(key)
    return usable(load_dataset(ref.dataset, ref.options), skip_broken=ref.options.skip_broken)

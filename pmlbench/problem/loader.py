"""Loading what a `DataRef` names."""

from functools import lru_cache

from pmlbench.data.dataset import Dataset
from pmlbench.data.sources import load_dataset
from pmlbench.data.usable import usable
from pmlbench.deep.backbones import Backbone, load_backbone
from pmlbench.problem.ref import DataRef


class Loader:
    """Keeps the latest of each thing, since like runs come one after another. A new loader reads all files afresh."""

    def __init__(self) -> None:
        self._dataset = lru_cache(maxsize=1)(_load_dataset)
        self._backbone = lru_cache(maxsize=3)(load_backbone)

    def dataset(self, ref: DataRef) -> Dataset:
        return self._dataset(ref.model_dump_json(include={"dataset", "options"}))

    def backbone(self, ref: DataRef, image_size: int | None) -> Backbone:
        return self._backbone(ref.backbone, image_size, ref.normalization, ref.precision)


def _load_dataset(key: str) -> Dataset:
    ref = DataRef.model_validate_json(key)
    return usable(load_dataset(ref.dataset, ref.options), skip_broken=ref.options.skip_broken)

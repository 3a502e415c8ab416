"""`prepare` for a run. Every method and trial of a seed needs the same noise and inputs, so they are made once."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from scipy.sparse import issparse

from pmlbench.arrays import Indices
from pmlbench.data.texts import Texts
from pmlbench.problem.loader import Loader
from pmlbench.problem.prepare import Form, fitted_reader, prepare
from pmlbench.problem.ref import DataRef
from pmlbench.protocol.identity import Spec
from pmlbench.protocol.preprocessing import dense
from pmlbench.protocol.splits import Reader, Split, Truth

_MOST_BYTES = 2**26  # of some rows' inputs; a fit on more takes far longer than making them again


@dataclass(frozen=True)
class _KeepingReader:
    reader: Reader
    as_dense: bool = False
    made: dict[bytes, Any] = field(default_factory=dict)

    @property
    def transform(self) -> Any:
        return getattr(self.reader, "transform", None)

    def __call__(self, rows: Indices) -> Any:
        """Return a copy, since a method may change its inputs."""
        if (values := self.made.get(rows.tobytes())) is None:
            values = self.reader(rows)
            if (values.data if issparse(values) else values).nbytes > _MOST_BYTES:
                return dense(values) if self.as_dense else values
            self.made[rows.tobytes()] = values
        return dense(values) if self.as_dense else deepcopy(values)


def prepare_run(loader: Loader, ref: DataRef, spec: Spec, form: Form, device: torch.device) -> tuple[Split, Truth]:
    """Return what `prepare` does."""
    problem, protocol, seed = spec.problem, spec.protocol.model_copy(update={"verdicts": 0}), spec.seed
    rows = ref.model_dump_json(), problem.model_copy(update={"noise": ""}), protocol, seed
    split, truth = loader.latest("split", (rows, problem), lambda: prepare(loader, ref, problem, protocol, seed))
    readers: dict[tuple[Form, bytes], _KeepingReader] = loader.latest("readers", rows, dict)
    is_text = isinstance(loader.dataset(ref).inputs, Texts)
    # Methods of one form share their inputs. Texts are kept sparse, and dense ones are made from those.
    shared = Form(sparse=True) if is_text else form._replace(tokens=False)

    def preprocessing(fitted: Indices) -> Reader:
        if not is_kept(spec):
            return fitted_reader(loader, ref, protocol, form, device, fitted)
        if (key := (shared, fitted.tobytes())) not in readers:
            readers[key] = _KeepingReader(fitted_reader(loader, ref, protocol, shared, device, fitted))
        return replace(readers[key], as_dense=is_text and not form.sparse)

    return replace(split, preprocessing=preprocessing), truth


def is_kept(spec: Spec) -> bool:
    """Whether a run's inputs are kept in memory. Those of a backbone or a text encoder are cached on disk."""
    return spec.protocol.track == "tabular" and spec.protocol.text_features is None

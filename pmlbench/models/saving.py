"""Saving and loading a fitted method, a pipeline around one, or a `Model`."""

import warnings
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import pmlbench
from pmlbench.data.table import Schema
from pmlbench.deep.method import DeepMethod
from pmlbench.errors import InputError
from pmlbench.method import Method
from pmlbench.models import archive, networks, upgrading
from pmlbench.models.model import ImagePreparation, Model, TablePreparation, TextPreparation
from pmlbench.models.values import Decoder, Encoder
from pmlbench.protocol.posthoc import Calibration
from pmlbench.protocol.preprocessing import Scaler
from pmlbench.protocol.pretrained_encoders import check_revision, name_and_revision
from pmlbench.protocol.text_features import SentenceEncoder, TfIdf
from pmlbench.registry import methods

# The parts of a `Model` that are kept by their fields alone.
_PARTS: dict[str, Any] = {kind.__name__: kind for kind in (Calibration, SentenceEncoder, TextPreparation, TfIdf)}


def save(model: Method | Pipeline | Model, path: str | Path, *, label_names: Sequence[str] | None = None) -> None:
    """Write a fitted method, a scikit-learn pipeline that ends in one, or a `Model`, as one file with no pickle.

    `label_names` become the loaded method's `label_names_`. What could not be loaded to give the same scores raises
    `InputError`, and nothing is written.
    """
    method = _method_of(model)
    classes = len(getattr(method, "classes_", label_names or ()))
    if label_names is not None and len(label_names) != classes:
        raise InputError(f"there are {len(label_names)} label names for {classes} labels; give one for each.")
    encoder = ModelEncoder(None if label_names is None else tuple(map(str, label_names)))
    structure = {"pmlbench": pmlbench.__version__, "model": encoder.encode(model, "the model")}
    _check_twin(method, _method_of(_decoded(structure, encoder.arrays, method.device, f"{method.name}, once saved,")))
    archive.write(Path(path).expanduser(), structure, encoder.arrays)


def load(path: str | Path, *, device: str = "auto", text_features: str | Path | None = None) -> Any:
    """Return what `save` or `pmlbench fit` wrote, ready to predict on `device`. A plugin must be imported first.

    `text_features` says where the model's text encoder is now. Any other encoder raises `InputError`.
    """
    model = _decoded(*archive.read(Path(path).expanduser()), device, str(path))
    encoder = getattr(getattr(model, "preparation", None), "encoder", None)
    if isinstance(encoder, SentenceEncoder):
        if text_features is not None:
            encoder.name = name_and_revision(Path(text_features).expanduser().as_posix())[0]
        try:
            check_revision(encoder.name, encoder.revision)
        except InputError as error:
            raise InputError(f"{path} cannot be loaded: {error}") from error
    elif text_features is not None:
        raise InputError(f"{path} uses no pretrained text encoder; leave out --text-features.")
    return model


def _method_of(model: Any) -> Method:
    method = model.method if isinstance(model, Model) else model[-1] if isinstance(model, Pipeline) else model
    if not isinstance(method, Method):
        raise InputError(f"a {type(method).__name__} is no pmlbench method; save one, such as a best_estimator_.")
    return method


def _decoded(structure: Any, arrays: archive.Arrays, device: str, subject: str) -> Any:
    try:
        with torch.random.fork_rng(devices=[]):  # a network starts with weights that are then replaced
            return _ModelDecoder(arrays, device, structure["pmlbench"]).decode(structure["model"])
    except Exception as error:  # a plugin's code runs here
        cure = (
            "" if isinstance(error, InputError) else "; its method must build the same network as when it was fitted."
        )
        raise InputError(f"{subject} cannot be loaded: {error}{cure}") from error


def _check_twin(method: Method, twin: Method) -> None:
    if isinstance(method, DeepMethod):
        probe: Any = networks.blank_inputs(method, 2)
    elif hasattr(method, "n_features_in_"):
        probe = np.random.default_rng(0).random((2, method.n_features_in_), np.float32)
    else:
        return
    expected = method.predict_proba(probe)
    try:
        same = np.allclose(twin.predict_proba(probe), expected, atol=1e-6, equal_nan=True)
    except Exception:
        same = False
    if not same:
        raise InputError(f"{method.name} would score differently once loaded; keep what it fits in buffers or state_.")


class ModelEncoder(Encoder):
    def __init__(self, label_names: tuple[str, ...] | None) -> None:
        super().__init__()
        self._label_names = label_names

    def encode(self, value: Any, place: str) -> Any:
        match value:
            case Method():
                return {"method": self.encode(self._describe(value), value.name)}
            case Model():
                parts = [value.method, self._label_names or value.label_names, value.preparation, value.calibration]
                return {"model": self.encode(parts, place)}
            case _ if type(value).__name__ in _PARTS and isinstance(value, _PARTS[type(value).__name__]):
                return {
                    "part": [
                        type(value).__name__,
                        self.encode({one.name: getattr(value, one.name) for one in fields(value)}, place),
                    ]
                }
            case TablePreparation():
                # The schema is JSON as it stands, and may have a million columns to walk through.
                return {"table": [{"schema": vars(value.schema)}, self.encode(vars(value.scaler), place)]}
            case ImagePreparation():
                backbone = networks.describe_backbone(value.backbone, with_weights=value.grid is not None)
                return {"images": self.encode([backbone, value.grid], place)}
        return super().encode(value, place)

    def _describe(self, method: Method) -> dict[str, Any]:
        if method.name not in methods or methods.get(method.name).__qualname__ != type(method).__qualname__:
            raise InputError(f"{type(method).__name__} could not be found again; give it @pmlbench.register(NAME).")
        try:
            check_is_fitted(method, "selected_" if isinstance(method, DeepMethod) else None)
        except NotFittedError:
            raise InputError(f"{method.name} has not been fitted; call `fit` before saving it.") from None
        parameters = {item.name: getattr(method, item.name) for item in fields(method)}
        fitted = {key: value for key, value in vars(method).items() if key not in parameters}
        fitted |= {} if self._label_names is None else {"label_names_": self._label_names}
        described = {"name": method.name, "version": method.version, "parameters": parameters, "fitted": fitted}
        if isinstance(method, DeepMethod):
            return described | {"fitted": networks.attributes_of(fitted), "network": networks.network_of(method)}
        return described


class _ModelDecoder(Decoder):
    def __init__(self, arrays: archive.Arrays, device: str, written_by: str) -> None:
        super().__init__(arrays)
        self._device, self._written_by = device, written_by

    def decode(self, value: Any) -> Any:
        match value:
            case {"method": described}:
                return self._rebuild(self.decode(described))
            case {"model": parts}:
                return Model(*self.decode(parts))
            case {"part": [name, values]}:
                return _PARTS[name](**upgrading.part(name, self.decode(values)))
            case {"schema": schema}:
                return schema | {
                    "columns": tuple((name, levels and tuple(levels)) for name, levels in schema["columns"])
                }
            case {"table": [schema, scaler]}:
                return TablePreparation(Schema(**self.decode(schema)), Scaler(**self.decode(scaler)))
            case {"images": [backbone, grid]}:
                return ImagePreparation(networks.rebuild_backbone(self.decode(backbone)), grid)
        return super().decode(value)

    def _rebuild(self, described: dict[str, Any]) -> Method:
        if (name := described["name"]) not in methods:
            raise InputError(f'its method "{name}" is not registered; give its file with --plugin, or import it.')
        kind = methods.get(name)
        described = upgrading.method(kind, described, self._written_by)
        method = kind(**described["parameters"] | {"device": self._device})
        if described["version"] != method.version:
            versions = f"version {described['version']} of {name}, which is now at {method.version}"
            warnings.warn(f"the model was fitted by {versions}; check that it predicts as it did.", stacklevel=2)
        method.__dict__.update(described["fitted"])
        if isinstance(method, DeepMethod):
            networks.rebuild(method, described["network"])
        return method

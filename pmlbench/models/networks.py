"""What is kept of a fitted deep method, and how its network is built again."""

from typing import Any

import numpy as np
import torch
from torch import nn

from pmlbench.deep.backbones import Backbone, bare_backbone
from pmlbench.deep.hooks import State
from pmlbench.deep.inputs import FeatureRows, ImageRows, Inputs, TokenRows
from pmlbench.deep.method import DeepMethod, task_of
from pmlbench.deep.sparse_layer import use_sparse_layer

_PREDICTING = ("decision_function", "to_probabilities", "predict_proba", "predict")


def describe_backbone(backbone: Backbone, *, with_weights: bool) -> dict[str, Any]:
    keys = ("name", "image_size", "mean", "deviation", "pooling", "precision")
    described = {key: getattr(backbone, key) for key in keys}
    return described | {"weights": tensors_of(backbone.network) if with_weights else None}


def rebuild_backbone(described: dict[str, Any]) -> Backbone:
    backbone = bare_backbone(**{key: value for key, value in described.items() if key != "weights"})
    if described["weights"]:
        _assign(backbone.network, described["weights"])
    return backbone


def network_of(method: DeepMethod) -> dict[str, Any]:
    """What only training needs, such as a weight for each candidate, is left out unless prediction may read it."""
    reads_state = any(getattr(type(method), name) is not getattr(DeepMethod, name) for name in _PREDICTING)
    return {
        "backbone": method.backbone_ and describe_backbone(method.backbone_, with_weights=False),
        "model": tensors_of(method.model_),
        "state": tensors_of(method.state_) if reads_state else None,
    }


def attributes_of(fitted: dict[str, Any]) -> dict[str, Any]:
    """Return the fitted attributes that are plain values: modules, and the tensors of training, are not."""
    skipped = nn.Module | torch.Tensor | Backbone
    return {key: value for key, value in fitted.items() if not isinstance(value, skipped)}


def rebuild(method: DeepMethod, saved: dict[str, Any]) -> None:
    """Give a method, whose attributes are back, its network."""
    kept = dict(vars(method))
    method.backbone_ = saved["backbone"] and rebuild_backbone(saved["backbone"])
    rows = 1 if saved["state"] is None or method.backbone_ else method.rows_
    blank = np.zeros((method.rows_, len(method.classes_)), np.int32)
    task = task_of(method, blank_inputs(method, rows), blank, blank if method.is_oracle else None)
    method.model_, method.state_ = method.build_model(task), State()
    if method.sparse_layer_:
        use_sparse_layer(method.model_)
    if saved["state"] is not None:
        method.setup(task)
        _assign(method.state_, saved["state"])
        method.__dict__.update(kept | {"backbone_": method.backbone_})
    _assign(method.model_.eval(), saved["model"])


def blank_inputs(method: DeepMethod, rows: int) -> Inputs:
    """Return made-up inputs of the kind that the method was fitted on."""
    values = np.random.default_rng(0).random((rows, *method.row_shape_), np.float32)
    if method.backbone_:
        return ImageRows((values * 256).astype(np.uint8), method.backbone_)
    return FeatureRows(values) if values.ndim == 2 else TokenRows(values)


def tensors_of(module: nn.Module) -> dict[str, torch.Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


@torch.no_grad()
def _assign(module: nn.Module, saved: dict[str, torch.Tensor]) -> None:
    present = tensors_of(module)
    if present.keys() != saved.keys():
        raise ValueError(f"its network differs in {min(present.keys() ^ saved.keys())}")
    for key, tensor in present.items():
        if tensor.shape == saved[key].shape:
            tensor.copy_(saved[key])  # which keeps the layout in memory
        else:  # a size that came from the training rows
            tensor.data = saved[key]

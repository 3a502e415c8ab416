"""Applying a saved model to a user's file or folder."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pmlbench.data.formats.cells import is_image_name
from pmlbench.data.image_lists import list_images
from pmlbench.data.images import Images, images_of
from pmlbench.data.sources import DataOptions, is_named, load_dataset, locate
from pmlbench.data.table import Schema
from pmlbench.data.texts import Texts
from pmlbench.data.unlabelled import read_features, read_texts
from pmlbench.data.usable import scorable_rows
from pmlbench.errors import InputError
from pmlbench.models.model import ImagePreparation, Model, TablePreparation, TextPreparation
from pmlbench.text import matrix_as_csv, numbered

_KINDS = {TablePreparation: "a table", TextPreparation: "texts", ImagePreparation: "images"}


def predictions(model: Model, name: str, options: DataOptions, threshold: float | None) -> str:
    """Return CSV with a line a row: each label's probability or, given a threshold, 0 or 1."""
    inputs, names = _read_inputs(model, name, options)
    probabilities = model.predict_proba(inputs)
    values = probabilities if threshold is None else (probabilities >= threshold).astype(int)
    label_names = model.label_names or numbered("label", values.shape[1])
    return matrix_as_csv(values, label_names, names, range(1, len(values) + 1))


def as_model(saved: Any, path: Path) -> Model:
    """Give an estimator that was saved from Python what the command line needs."""
    if isinstance(saved, Model):
        return saved
    method = saved[-1] if hasattr(saved, "steps") else saved
    if len(getattr(method, "row_shape_", ())) > 1 or not hasattr(saved, "n_features_in_"):
        raise InputError(f"{path} does not say how to read its inputs; load it with pmlbench.load in Python.")
    if _encodes_text(saved):
        raise InputError(f"{path} is a pipeline that encodes text itself; load it with pmlbench.load in Python.")
    names = getattr(saved, "feature_names_in_", None)
    schema = Schema.of_numbers(
        numbered("feature", saved.n_features_in_) if names is None else names, named=names is not None
    )
    untouched = TablePreparation(schema, np.asarray if names is None else partial(pd.DataFrame, columns=names))
    return Model(saved, getattr(method, "label_names_", ()), untouched)


def _encodes_text(step: Any) -> bool:
    if hasattr(step, "vocabulary_") or any(isinstance(levels[0], str) for levels in getattr(step, "categories_", ())):
        return True
    parts = [part for key in ("steps", "transformers_", "transformer_list") for part in getattr(step, key, ())]
    return any(_encodes_text(part[1]) for part in parts)


def _read_inputs(model: Model, name: str, options: DataOptions) -> tuple[Any, tuple[str, ...]]:
    """Return what `model` takes from a data set, a file or a folder, and any names that the rows have."""
    preparation = model.preparation
    takes = _KINDS[type(preparation)]
    if options.table.text is not None and takes != "texts":
        raise InputError(f"the model takes {takes}, and no texts; leave out --text.")
    if is_named(name, options):
        data = load_dataset(name, options)
        held = "images" if isinstance(data.inputs, Images) else "texts" if isinstance(data.inputs, Texts) else "a table"
        if held != takes:
            raise InputError(f"{name} holds {held}, but the model takes {takes}; give {takes}.")
        return data.inputs, data.names_of_rows()
    if not (path := locate(name, options)).exists():
        raise InputError(f"{name} does not exist; give a table, an image or a folder of images.")
    if takes != "images" and (path.is_dir() or is_image_name(path.name)):
        kind = "a folder" if path.is_dir() else "an image"
        raise InputError(f"{path} is {kind}, but the model takes {takes}; give a table file.")
    if isinstance(preparation, TablePreparation):
        return read_features(path, preparation.schema, options.table)
    if isinstance(preparation, TextPreparation):
        return read_texts(path, preparation.column, options.table)
    found = list_images(path, options.table)
    images, names = images_of([*found.values()]), [*found]
    kept = scorable_rows(images, skip_broken=options.skip_broken)
    return images.only(kept), tuple(names[row] for row in kept)

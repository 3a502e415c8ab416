"""Training one method on a user's data, and reading the inputs that it is later applied to."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from pmlbench.data.images import ImageFiles, Images
from pmlbench.data.own_files import list_images
from pmlbench.data.scaling import fit_scaling
from pmlbench.data.sources import DataOptions, load_dataset, locate, sources
from pmlbench.data.unlabelled import read_features
from pmlbench.deep.device import choose_device
from pmlbench.deep.seeding import seeded
from pmlbench.errors import InputError
from pmlbench.files import refuse_to_replace
from pmlbench.models.model import ImagePreparation, Model, TablePreparation
from pmlbench.registry import create
from pmlbench.runner import materials, plan, session
from pmlbench.runner.execute import fit
from pmlbench.runner.suite import Suite
from pmlbench.runner.variants import drafts
from pmlbench.text import counted

logger = logging.getLogger(__name__)


def fit_model(suite: Suite, seed: int, out: Path) -> Model:
    """Fit the suite's one method on its one data set: on all rows but those of a test split.

    `out` is where it will be saved, which is checked before the training.
    """
    session.begin(suite)
    name = suite.dataset[0]
    draft, *others = drafts(suite, name)
    if others:
        raise InputError("a model is of one method; give --method one name.")
    material, data = plan.load(suite, name)
    refuse_to_replace([out], data.files)
    material, protocol = plan.protocol_of(suite, material, data)
    method = create(draft.method.name, **draft.given(protocol.track), random_state=seed, device=suite.device[0])
    method.resolve(protocol.track)
    if method.is_oracle and data.labels is None:
        raise InputError(f"{draft.name} is an oracle with these settings; name the clean labels with --labels.")
    rows = np.setdiff1d(np.arange(len(data)), [] if data.test_rows is None else data.test_rows)
    left_out = f", leaving out the {len(data) - len(rows):,} of the test split" * (len(rows) < len(data))
    logger.info("Fitting %s on %s%s.", draft.name, counted(len(rows), "row"), left_out)
    device = choose_device(method.device)
    inputs = materials.reader(material, protocol, method.takes, rows, device)(rows)
    labels = data.offered if data.labels is None else data.labels
    with seeded(device, seed):
        fit(method, inputs, data.offered[rows], labels[rows], label_names=data.label_names)
    if isinstance(data.inputs, Images):
        grid = None if protocol.track == "finetune" and method.takes == "tokens" else protocol.grid or 1
        return Model(
            method, data.label_names, ImagePreparation(materials.backbone(material, protocol.image_size), grid)
        )
    names = data.feature_names or [f"feature{number + 1}" for number in range(data.inputs.shape[1])]
    schema = data.schema or tuple((name, None) for name in names)
    return Model(method, data.label_names, TablePreparation(schema, fit_scaling(data.inputs[rows], suite.scaling)))


def as_model(saved: Any, path: Path) -> Model:
    """Give an estimator that was saved from Python what the command line needs. It takes its features in order."""
    if isinstance(saved, Model):
        return saved
    method = saved[-1] if hasattr(saved, "steps") else saved
    if len(getattr(method, "row_shape_", ())) > 1 or not hasattr(saved, "n_features_in_"):
        raise InputError(f"{path} does not say how to read its inputs; load it with pmlbench.load in Python.")
    names = getattr(saved, "feature_names_in_", [f"feature{number + 1}" for number in range(saved.n_features_in_)])
    untouched = TablePreparation(tuple((name, None) for name in names), np.asarray)  # type: ignore[arg-type]
    return Model(saved, getattr(method, "label_names_", ()), untouched)


def read_inputs(model: Model, name: str, options: DataOptions) -> tuple[Any, tuple[str, ...]]:
    """Return what `model` takes from a data set, a file or a folder, and any names that the rows have."""
    if name in sources:
        data = load_dataset(name, options)
        return data.inputs, data.names_of_rows()
    if not (path := locate(name, options)).exists():
        raise InputError(f"{name} does not exist; give a table, an image or a folder of images.")
    if isinstance(model.preparation, TablePreparation):
        if path.is_dir():
            raise InputError(f"{path} is a folder, but the model takes a table; give one file.")
        return read_features(path, model.preparation.schema, options.table)
    found = list_images(path, options.table)
    if options.skip_broken and (faults := ImageFiles([*found.values()]).faults()):
        logger.warning("%s cannot be read, and are left out.", counted(len(faults), "image"))
        found = {key: file for row, (key, file) in enumerate(found.items()) if row not in faults}
    return [*found.values()], tuple(found)

"""Whether a data set can be trained on, and what is left of it without its broken images."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pmlbench.arrays import Indices
from pmlbench.data.dataset import Dataset
from pmlbench.data.images import ImageFiles
from pmlbench.data.table import Rewrite
from pmlbench.errors import InputError
from pmlbench.text import counted


def usable(dataset: Dataset, *, skip_broken: bool) -> Dataset:
    """Return the data set as it is trained on, or raise `InputError` for what stands in the way."""
    if obstacles := [*dataset.obstacles, *repeated_images(dataset)]:
        raise InputError(obstacles[0])
    if not skip_broken and isinstance(images := dataset.inputs, ImageFiles) and (faults := images.faults()):
        raise InputError(f"{describe_faults(images, faults)}; restore them, or leave them out with --skip-broken.")
    return without_broken(dataset)


def without_broken(dataset: Dataset) -> Dataset:
    images = dataset.inputs
    if not isinstance(images, ImageFiles) or not (faults := images.faults()):
        return dataset
    kept = np.setdiff1d(np.arange(len(dataset)), list(faults))
    if not len(kept):
        raise InputError(f"{describe_faults(images, faults)}; restore them, as none is left to train on.")
    matrices = {key: getattr(dataset, key) for key in ("labels", "candidates", "ignored", "groups")}

    def rewrite_kept(rewrite: Rewrite, changes: Indices) -> dict[Path, bytes]:
        spread = np.zeros((len(dataset), changes.shape[1]), changes.dtype)
        spread[kept] = changes
        return rewrite(spread)

    return replace(
        dataset,
        file_rows=kept,
        row_names=dataset.row_names and tuple(dataset.row_names[row] for row in kept),
        rewrite=dataset.rewrite and partial(rewrite_kept, dataset.rewrite),
        inputs=ImageFiles([images.paths[row] for row in kept]),
        test_rows=None if dataset.test_rows is None else np.flatnonzero(np.isin(kept, dataset.test_rows)),
        test_labels=None
        if dataset.test_labels is None
        else dataset.test_labels[np.isin(np.asarray(dataset.test_rows), kept)],
        problems=(*dataset.problems, f"{describe_faults(images, faults)}; they are left out."),
        **{key: matrix[kept] for key, matrix in matrices.items() if matrix is not None},
    )


def describe_faults(images: ImageFiles, faults: dict[int, str]) -> str:
    named = "; ".join(f"{images.paths[row]} {fault}" for row, fault in list(faults.items())[:3])
    return f"{len(faults):,} of {counted(len(images), 'image')} cannot be read ({named}{'; ...' * (len(faults) > 3)})"


def repeated_images(dataset: Dataset) -> list[str]:
    """An image on both sides of a split, or in two folds, would be tested on after being trained on."""
    if not isinstance(dataset.inputs, ImageFiles):
        return []
    tested = None if dataset.test_rows is None else set(dataset.test_rows.tolist())
    first_rows, repeats = dict[Any, int](), []
    for row, path in enumerate(dataset.inputs.paths):
        first = first_rows.setdefault(path, row)
        if first != row and (tested is None or (first in tested) != (row in tested)):
            repeats.append(path)
    where = "more than once" if tested is None else "for both training and testing"
    return [f"{repeats[0]} is listed {where} ({len(repeats)} in all); list each image once."] if repeats else []

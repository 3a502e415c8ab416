"""What a data set holds, what is odd in it, and whether it can be trained on."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pmlbench.arrays import Indices
from pmlbench.data.dataset import Dataset
from pmlbench.data.images import ImageFiles, Images
from pmlbench.data.table import Rewrite
from pmlbench.errors import InputError
from pmlbench.text import counted


def usable(dataset: Dataset, *, skip_broken: bool) -> Dataset:
    """Return the data set as it is trained on, or raise `InputError` for what stands in the way."""
    if obstacles := [*dataset.obstacles, *_repeated_images(dataset)]:
        raise InputError(obstacles[0])
    images = dataset.inputs
    if not isinstance(images, ImageFiles) or not (faults := images.faults()):
        return dataset
    if not skip_broken:
        raise InputError(f"{_describe_faults(images, faults)}; restore them, or leave them out with --skip-broken.")
    kept = np.setdiff1d(np.arange(len(dataset)), list(faults))
    if not len(kept):
        raise InputError(f"{_describe_faults(images, faults)}; restore them, as none is left to train on.")
    matrices = {key: getattr(dataset, key) for key in ("labels", "candidates", "ignored")}

    def rewrite_kept(rewrite: Rewrite, changes: Indices) -> dict[str, bytes]:
        spread = np.zeros((len(dataset), changes.shape[1]), changes.dtype)
        spread[kept] = changes
        return rewrite(spread)

    return replace(
        dataset,
        row_names=dataset.row_names and tuple(dataset.row_names[row] for row in kept),
        rewrite=dataset.rewrite and partial(rewrite_kept, dataset.rewrite),
        inputs=ImageFiles([images.paths[row] for row in kept]),
        test_rows=None if dataset.test_rows is None else np.flatnonzero(np.isin(kept, dataset.test_rows)),
        problems=(*dataset.problems, f"{_describe_faults(images, faults)}; they are left out."),
        **{key: matrix[kept] for key, matrix in matrices.items() if matrix is not None},
    )


def _describe_faults(images: ImageFiles, faults: dict[int, str]) -> str:
    named = "; ".join(f"{images.paths[row]} {fault}" for row, fault in list(faults.items())[:3])
    return f"{len(faults):,} of {counted(len(images), 'image')} cannot be read ({named}{'; ...' * (len(faults) > 3)})"


def _repeated_images(dataset: Dataset) -> list[str]:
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


def describe(dataset: Dataset, *, skip_broken: bool = False) -> dict[str, Any]:
    dataset = usable(dataset, skip_broken=True) if skip_broken else dataset
    inputs, labels, candidates = dataset.inputs, dataset.labels, dataset.candidates
    known = labels if labels is not None else candidates
    problems = [*dataset.obstacles, *_repeated_images(dataset), *dataset.problems]
    if isinstance(inputs, ImageFiles) and (faults := inputs.faults()):
        problems.append(f"{_describe_faults(inputs, faults)}.")
    if known is not None and (unused := np.flatnonzero(~known.any(axis=0))).size:
        problems.append(f'{counted(len(unused), "label")} on no row, such as "{dataset.label_names[unused[0]]}".')
    return {
        "name": dataset.name,
        "rows": len(dataset),
        "test_rows": None if dataset.test_rows is None else len(dataset.test_rows),
        "features": None if isinstance(inputs, Images) else dataset.columns or inputs.shape[1],
        "encoded_features": None if isinstance(inputs, Images) else inputs.shape[1],
        "labels": len(dataset.label_names),
        "positives": None if labels is None else int(labels.sum()),
        "candidates": None if candidates is None else int(candidates.sum()),
        "label_cardinality": None if known is None else round(float(known.sum() / max(len(dataset), 1)), 4),
        "label_density": None if known is None else round(float(known.sum() / max(known.size, 1)), 4),
        "rows_without_label": None if known is None else int((~known.any(axis=1)).sum()),
        "label_names": list(dataset.label_names),
        "reading": list(dataset.reading),
        "problems": problems,
    }

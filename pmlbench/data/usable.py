"""Whether a data set can be trained on, and what is left of it without its broken images."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pmlbench.arrays import Indices
from pmlbench.data import pixels
from pmlbench.data.dataset import Dataset
from pmlbench.data.images import SHRINKING, TOO_LARGE, EncodedImages, Finding, ImageFiles, faults_among
from pmlbench.data.table import Rewrite
from pmlbench.errors import InputError
from pmlbench.text import counted

logger = logging.getLogger(__name__)


def usable(dataset: Dataset, *, skip_broken: bool) -> Dataset:
    """Return the data set as it is trained on, or raise `InputError` for what stands in the way."""
    if obstacles := [*dataset.obstacles, *repeated_images(dataset)]:
        raise InputError(obstacles[0])
    if isinstance(images := dataset.inputs, EncodedImages):
        _require_usable(images, images.findings, skip_broken=skip_broken)
    return without_broken(dataset)


def scorable_rows(images: EncodedImages, *, skip_broken: bool) -> Indices:
    """Return the rows that a model can score. Images that could not be trained on are refused here too."""
    findings = images.examine()  # a prediction is made once, and leaves nothing in the cache
    _require_usable(images, findings, skip_broken=skip_broken)
    kept = _rows_without(images, faults_among(findings))
    if len(kept) < len(images):
        logger.warning("Leaving out %s that cannot be read.", counted(len(images) - len(kept), "image"))
    return kept


def _require_usable(images: EncodedImages, findings: dict[int, Finding], *, skip_broken: bool) -> None:
    if not skip_broken and (faults := faults_among(findings)):
        if large := [row for row, fault in faults.items() if fault.startswith(TOO_LARGE)]:
            raise InputError(f"{images.sources[large[0]]} {faults[large[0]]} ({len(large):,} in all); {SHRINKING}.")
        raise InputError(f"{describe_faults(images, faults)}; restore them, or leave them out with --skip-broken.")
    if obstacles := unsuited_scale(images, findings):
        raise InputError(obstacles[0])


def unsuited_scale(images: EncodedImages, findings: dict[int, Finding]) -> list[str]:
    """Such images are sound, so --skip-broken does not drop them: the brightest of a set are no random sample."""
    if beyond := [row for row, finding in findings.items() if finding.off_scale]:
        count = f"{len(beyond):,} of {counted(len(images), 'image')}"
        return [f"{images.sources[beyond[0]]} {findings[beyond[0]].off_scale} ({count}); {pixels.RESCALING}."]
    deep = {row: finding.levels for row, finding in findings.items() if finding.levels}
    if faint := pixels.washed_out([*deep.values()]):
        return [
            f"{images.sources[[*deep][faint[0]]]} and {len(faint) - 1:,} more of the {len(deep):,} images with over 8 "
            f"bits a channel would lie within {pixels.FEW_LEVELS} of 256 grey levels, as white is 65535 in integers "
            f"and 1 in floats; {pixels.RESCALING}."
        ]
    return []


def without_broken(dataset: Dataset) -> Dataset:
    images = dataset.inputs
    if not isinstance(images, EncodedImages) or not (faults := images.faults()):
        return dataset
    kept = _rows_without(images, faults)

    def rewrite_kept(rewrite: Rewrite, changes: Indices) -> dict[Path, bytes]:
        spread = np.zeros((len(dataset), changes.shape[1]), changes.dtype)
        spread[kept] = changes
        return rewrite(spread)

    return replace(
        only_images(dataset, images, kept),
        file_rows=kept,
        rewrite=dataset.rewrite and partial(rewrite_kept, dataset.rewrite),
        problems=(*dataset.problems, f"{describe_faults(images, faults)}; they are left out."),
    )


def only_images(dataset: Dataset, images: EncodedImages, kept: Indices) -> Dataset:
    """Return a data set of `images` with only the rows `kept`. The caller must adapt its `rewrite`."""
    arrays = {key: getattr(dataset, key) for key in ("labels", "candidates", "ignored", "groups")}
    changes = {key: array[kept] for key, array in arrays.items() if array is not None}
    if dataset.test_rows is not None:
        changes["test_rows"] = np.flatnonzero(np.isin(kept, dataset.test_rows))
        if dataset.test_labels is not None:
            changes["test_labels"] = dataset.test_labels[np.isin(dataset.test_rows, kept)]
    names = dataset.row_names and tuple(dataset.row_names[row] for row in kept)
    return replace(dataset, inputs=images.only(kept), row_names=names, **changes)


def _rows_without(images: EncodedImages, faults: dict[int, str]) -> Indices:
    if len(faults) == len(images):
        raise InputError(f"{describe_faults(images, faults)}; restore them, as none is left.")
    return np.setdiff1d(np.arange(len(images)), list(faults))


def describe_faults(images: EncodedImages, faults: dict[int, str]) -> str:
    named = "; ".join(f"{images.sources[row]} {fault}" for row, fault in list(faults.items())[:3])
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

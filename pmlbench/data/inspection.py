"""What a data set holds, and what is odd in it."""

from typing import Any

import numpy as np

from pmlbench.data.dataset import Dataset
from pmlbench.data.images import EncodedImages, Images
from pmlbench.data.texts import Texts
from pmlbench.data.usable import describe_faults, repeated_images, unsuited_scale, without_broken
from pmlbench.text import counted


def describe(dataset: Dataset, *, skip_broken: bool = False) -> dict[str, Any]:
    dataset = without_broken(dataset) if skip_broken else dataset
    inputs, labels, candidates = dataset.inputs, dataset.labels, dataset.candidates
    if candidates is not None and dataset.test_labels is not None:
        candidates = np.delete(candidates, np.asarray(dataset.test_rows), axis=0)  # no method is given the others
    known = labels if labels is not None else candidates
    problems = [*dataset.obstacles, *repeated_images(dataset), *dataset.problems]
    if isinstance(inputs, EncodedImages):
        problems += unsuited_scale(inputs, inputs.findings)
        if faults := inputs.faults():
            problems.append(f"{describe_faults(inputs, faults)}.")
    if known is not None and (unused := np.flatnonzero(~known.any(axis=0))).size:
        problems.append(f'{counted(len(unused), "label")} on no row, such as "{dataset.label_names[unused[0]]}".')
    if isinstance(inputs, Texts) and (empty := sum(not text.strip() for text in inputs.strings)):
        problems.append(f"{counted(empty, 'row')} with an empty text.")
    return {
        "name": dataset.name,
        "rows": len(dataset),
        "test_rows": None if dataset.test_rows is None else len(dataset.test_rows),
        "inputs": "images" if isinstance(inputs, Images) else "texts" if isinstance(inputs, Texts) else "features",
        "features": None if isinstance(inputs, Images | Texts) else dataset.columns or inputs.shape[1],
        "encoded_features": None if isinstance(inputs, Images | Texts) else inputs.shape[1],
        "labels": len(dataset.label_names),
        "positives": None if labels is None else int(labels.sum()),
        "test_positives": None if dataset.test_labels is None else int(dataset.test_labels.sum()),
        "candidates": None if candidates is None else int(candidates.sum()),
        "label_cardinality": None if known is None else round(float(known.sum() / max(len(known), 1)), 4),
        "label_density": None if known is None else round(float(known.sum() / max(known.size, 1)), 4),
        "rows_without_label": None if known is None else int((~known.any(axis=1)).sum()),
        "label_names": list(dataset.label_names),
        "reading": list(dataset.reading),
        "problems": problems,
    }

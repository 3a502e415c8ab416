"""Families of data sets. The sets of one family are no independent evidence, so rankings and tests count them once."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from pmlbench.arrays import Floats
from pmlbench.data.sources import Source, sources
from pmlbench.store.record import Record


def source_of(runs: Sequence[Record]) -> type[Source]:
    """A user's file may have the name of a registered data set, so only runs that asked for that name count."""
    asked = sorted({run.origin.data.dataset for run in runs if run.origin})
    return next((sources.get(name) for name in asked if name in sources), Source)


def declared_family(runs: Sequence[Record]) -> str:
    """Return the family of these runs' data set, or "". Old records lack it, and the registry lacks a plugin's."""
    return source_of(runs).family or max((run.data.family for run in runs if run.data), default="")


def family_of(dataset: str) -> str:
    return (dataset in sources and sources.get(dataset).family) or dataset


def pooling(settings: Sequence[tuple[Hashable, str]]) -> Floats:
    """Return the weights [settings, blocks] that average each data set's settings, and then each block's data sets.

    A setting is given as its block, such as a family, and its data set.
    """
    of_dataset = Counter(settings)
    of_block = Counter(block for block, _ in of_dataset)
    weights = [[(one[0] == block) / of_dataset[one] / sets for block, sets in of_block.items()] for one in settings]
    return np.array(weights)

"""Cells that map each label to 0 or 1, as spaCy's "cats" do: {"food": 1.0, "price": 0.0}."""

import ast
import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pmlbench.data.formats import columns
from pmlbench.data.formats.cells import Place, as_typed
from pmlbench.data.formats.list_cells import Lists, ListStyle
from pmlbench.data.sizes import check_size
from pmlbench.errors import InputError
from pmlbench.text import shortened

Mapping = dict[str, Any]


@dataclass(frozen=True)
class Mappings:
    """A column's mappings, as the lists of names that they stand for."""

    lists: Lists
    absent: float | None  # what marks an absent label; None where the mappings leave those out
    kind: type  # of the values


def holds_mappings(cells: Sequence[str]) -> bool:
    first = next((cell for cell in cells if cell not in ("", "{}")), "")
    return bool(parse_mapping(first))


def parse_mapping(cell: str) -> Mapping | None:
    """Read JSON or Python's print of a flat mapping to numbers. Parquet has a null for a key that a row lacks."""
    if not cell.startswith("{"):
        return None if cell else {}
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):  # Python's parser remarks on odd escapes
                value = parse(cell)
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            continue
        if isinstance(value, dict) and all(isinstance(one, int | float | None) for one in value.values()):
            return {str(key): one for key, one in value.items()}
    return None


def read_mappings(path: Path, cells: Sequence[str], place: Place, role: str) -> Mappings:
    rows = []
    for row, cell in enumerate(cells):
        if (mapping := parse_mapping(cell)) is None:
            raise InputError(
                f'{place(row)}: "{shortened(cell)}" does not map names to numbers, as the first row does; '
                'write it like {"sun": 1, "sea": 0}.'
            )
        rows.append({as_typed(key): value for key, value in mapping.items() if value is not None})
    names = list(dict.fromkeys(name for mapping in rows for name in mapping))
    values = [value for mapping in rows for value in mapping.values()]
    absent = None if all(value > 0 for value in values) else -1 if -1 in values else 0
    check_size(path, len(rows), len(names), "labels")
    numbers, positions = np.zeros((len(rows), len(names))), {name: at for at, name in enumerate(names)}
    for row, mapping in enumerate(rows):
        if absent is not None and len(mapping) < len(names):  # to spaCy, a label that is left out is unknown
            lacking = next(name for name in names if name not in mapping)
            raise InputError(f'{place(row)}: there is no value for "{lacking}", which other rows have; give it 0 or 1.')
        for name, value in mapping.items():
            numbers[row, positions[name]] = value if abs(value) < 2**63 else np.nan

    def column(name: str) -> columns.Column:
        return columns.Column(name, numbers[:, positions[name]], lambda row: f'{place(row)}, label "{name}"')

    matrix = columns.as_labels([*map(column, names)], role) if names else numbers
    items = [[names[at] for at in np.flatnonzero(present)] for present in matrix]
    return Mappings(Lists(items, ListStyle(""), place, [], tuple(names)), absent, type(values[0]) if values else int)

"""Reading the rows that a fitted model is to score. They need no labels, and their columns follow the model's."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import issparse

from pmlbench.arrays import Floats
from pmlbench.data.formats import arff, cells, columns, containers, libsvm, matrices, records, spreadsheet
from pmlbench.data.formats.annotation import is_id, undropped
from pmlbench.data.formats.columns import Column
from pmlbench.data.formats.list_columns import spread_vectors
from pmlbench.data.formats.spreadsheet import Spreadsheet
from pmlbench.data.sizes import dense_or_sparse
from pmlbench.data.table import Schema, TableOptions
from pmlbench.data.texts import Texts
from pmlbench.errors import InputError
from pmlbench.text import counted, read_text, shortened

logger = logging.getLogger(__name__)


def read_features(path: Path, schema: Schema, options: TableOptions) -> tuple[Any, tuple[str, ...]]:
    """Return features [n, d] encoded as the model's were, and any names that the file gives its rows."""
    names: tuple[str, ...] = ()
    if containers.is_container(path):
        features = matrices.read_features(path, schema.width, options)
    elif records.kind_of(path):
        features, names = _from_sheet(path, spreadsheet.read([path], options), schema, options)
    elif not (text := read_text(path)).strip():
        raise InputError(f"{path} is empty; give a file with a row for each instance.")
    elif arff.recognises(path, text):
        rows = arff.read_unlabelled(path, text, schema)
        features, names = _from_sheet(path, rows, schema, options) if isinstance(rows, Spreadsheet) else (rows, ())
    elif libsvm.recognises(path, text):
        features = libsvm.read_features(path, text, schema.names)
    else:
        _warn_of_empty_rows(path, text, sheet := spreadsheet.parse(path, text, options.header))
        features, names = _from_sheet(path, sheet, schema, options)
    features = dense_or_sparse(path, features, prefer_sparse=True)
    if len(infinite := (abs(features) == np.inf if issparse(features) else np.isinf(features)).nonzero()[0]):
        row = infinite.min() + 1
        raise InputError(f"{path}, row {row}: found an infinite value; give a finite one, or mark it as missing.")
    if not issparse(features) and len(blank := np.flatnonzero(np.isnan(features).all(axis=1))):  # such as a note
        place, count = f"{path}, row {blank[0] + 1}", counted(len(blank), "such row")
        logger.warning("%s has no value for any feature, so its prediction says nothing (%s).", place, count)
    return features, names


def read_texts(path: Path, column: str, options: TableOptions) -> tuple[Texts, tuple[str, ...]]:
    """Return the texts of --text or else of the model's `column`, and any names that the file gives its rows."""
    spec = options.text or column
    if containers.is_container(path):
        raise InputError(f'{path} holds matrices, but the model takes texts; give a table with a column "{spec}".')
    if records.kind_of(path):
        sheet = spreadsheet.read([path], options)
    elif arff.recognises(path, text := read_text(path)):
        return arff.read_texts(path, text, spec), ()
    else:
        _warn_of_empty_rows(path, text, sheet := spreadsheet.parse(path, text, options.header, spec))
    left = undropped(path, sheet, options)
    chosen = columns.choose_one(path, left, spec, "--text")
    ids = [index for index in left if index != chosen and is_id(sheet, index)]
    if blank := [row for row, cell in enumerate(sheet.cells(chosen)) if not cell]:
        place, count = sheet.place(chosen)(blank[0]), counted(len(blank), "such row")
        logger.warning("%s has no text, so its prediction says nothing (%s).", place, count)
    return Texts(tuple(sheet.cells(chosen)), column), tuple(sheet.cells(ids[0])) if ids else ()


def features_of_frame(frame: Any, schema: Schema) -> Floats:
    """Encode a pandas data frame as its CSV file would be."""
    sheet = spreadsheet.of_frame(frame.reset_index(drop=True))
    sheet.named = schema.named or any(isinstance(name, str) for name in frame.columns)
    return _from_sheet(records.FRAME, sheet, schema, TableOptions(decimal="point"))[0]


def _from_sheet(
    path: Path, sheet: Spreadsheet, schema: Schema, options: TableOptions
) -> tuple[Floats, tuple[str, ...]]:
    for problem in sheet.problems:
        logger.warning("%s: %s", path, problem)
    left, wanted = undropped(path, sheet, options), {cells.fold(name) for name in schema.names}
    for index in [index for index, name in left.items() if cells.fold(f"{name}[0]") in wanted]:
        del left[index]
        left |= {at: sheet.names[at] for at in spread_vectors(sheet, [index])}
    ids = [index for index, name in left.items() if cells.fold(name) not in wanted and is_id(sheet, index)]
    chosen = _match(path, {index: name for index, name in left.items() if index not in ids}, schema, sheet)
    numeric = [index for index, (_, levels) in zip(chosen, schema.columns, strict=True) if levels is None]
    found = ((sheet.cells(index), sheet.place(index)) for index in numeric)
    mark = options.decimal or cells.decimal_mark(found, expects_point=sheet.delimiter != ";")
    typed = [
        _nominal(sheet, index, name, levels) if levels else _numeric(sheet, index, name, mark)
        for index, (name, levels) in zip(chosen, schema.columns, strict=True)
    ]
    return columns.as_features(path, len(sheet.rows), typed)[0], tuple(sheet.cells(ids[0])) if ids else ()


def _match(path: Path, names: dict[int, str], schema: Schema, sheet: Spreadsheet) -> list[int]:
    """Return the column of each of the model's features: by name or, where either side has no names, in order."""
    places: dict[str, list[int]] = {}
    wanted, named = set(schema.names), sheet.named
    for index, name in names.items():
        places.setdefault(name if name in wanted else cells.fold(name), []).append(index)
    lacking = [name for name in schema.names if name not in places and cells.fold(name) not in places]
    by_name = schema.named or not lacking if named else not lacking and len(names) == schema.file_width
    if not by_name:
        if len(names) != len(schema.columns):
            raise InputError(
                f"{path} has {len(names)} columns, and the model takes {len(schema.columns)} in order; "
                "give just those, or leave the others out with --drop."
            )
        if named or schema.named:
            logger.warning("%s is read in order, as %s no column names.", path, "the model has" if named else "it has")
        return list(names)
    chosen = []
    for name in schema.names:
        if not (found := places.get(name) or places.get(cells.fold(name))):
            line = sheet.line_below_titles
            cure = "add or rename it" + (f", or give --header if line {line} is not the header" if line else "")
            raise InputError(f'{path} has no column "{name}", which the model was fitted on; {cure}.')
        chosen.append(found.pop(0))
    return chosen


def _warn_of_empty_rows(path: Path, text: str, sheet: Spreadsheet) -> None:
    """A row of empty cells is no instance, and predictions that are pasted back would slip by one."""
    first, last = sheet.lines[0][1], sheet.lines[-1][1]
    for number, line in enumerate(text.split("\n")[first:last], first + 1):
        if (sheet.delimiter in line or line == '""') and not line.strip(f' "{sheet.delimiter}'):
            logger.warning("%s, line %d holds only empty cells, and gets no prediction.", path, number)


def _numeric(sheet: Spreadsheet, index: int, name: str, mark: str) -> Column:
    column = sheet.cells(index)
    values, others = cells.numbers(column, mark)
    for row in others:
        if (word := cells.fold(column[row])) not in cells.TRUTH:
            found = shortened(column[row])
            raise InputError(f'{sheet.place(index)(row)}: found "{found}", but the model takes a number here.')
        values[row] = cells.TRUTH[word]
    return Column(name, values, sheet.place(index))


def _nominal(sheet: Spreadsheet, index: int, name: str, levels: tuple[str, ...]) -> Column:
    codes: dict[str, float] = dict.fromkeys(cells.MISSING, np.nan)
    codes |= {cells.fold(level): code for code, level in enumerate(levels)}
    codes |= {level: code for code, level in enumerate(levels)}
    column = sheet.cells(index)
    spellings = {cell: (cells.as_typed(cell), cells.fold(cell), re.sub(r"\.0*$", "", cell)) for cell in set(column)}
    known = {cell: codes[word] for cell, words in spellings.items() for word in reversed(words) if word in codes}
    if unknown := [row for row, cell in enumerate(column) if cell not in known]:
        place, count = sheet.place(index)(unknown[0]), counted(len(unknown), "such cell")
        logger.warning(
            '%s: the model never saw "%s", so it is taken as missing (%s).', place, column[unknown[0]], count
        )
    return Column(name, np.array([known.get(cell, np.nan) for cell in column], float), sheet.place(index), levels)

"""From a table of cells, which a CSV file or records give, to features or texts."""

import re
import shlex
from pathlib import Path

import numpy as np

from pmlbench.data.formats import cells, columns, list_columns
from pmlbench.data.formats.annotation import annotate, nominal_column
from pmlbench.data.formats.cells import fold
from pmlbench.data.formats.columns import Column
from pmlbench.data.formats.spreadsheet import Spreadsheet
from pmlbench.data.table import Schema, Table, TableOptions
from pmlbench.data.texts import Texts
from pmlbench.errors import InputError
from pmlbench.text import shortened

_QUANTITY = re.compile(r"\W{0,2}\d[\d.,:/ -]*(?:[^\W\d]{1,3}|\W{1,2})?|[-+]?inf(?:inity)?")  # 12%, $5, 3 kg, a date
_MOST_LEVELS, _FEW_LEVELS = 200, 10


def read(sheet: Spreadsheet, options: TableOptions) -> Table:
    path = next(iter(sheet.files))
    if options.text is not None:
        return _read_texts(path, sheet, options, options.text)
    annotation = annotate(path, sheet, options)
    sheet.require(annotation.rest)
    contents = {index: sheet.cells(index) for index in list_columns.spread_vectors(sheet, annotation.rest)}
    found = ((column, sheet.place(index)) for index, column in contents.items())
    mark = options.decimal or cells.decimal_mark(found, expects_point=sheet.delimiter != ";")
    typed = [_feature(sheet, index, column, mark) for index, column in contents.items()]
    features, names = columns.as_features(path, len(sheet.rows), typed)
    sheet.reading += ["decimal commas"] * (mark == "comma")
    sheet.reading += [f'"{one.name}" is nominal, with {len(one.levels)} values' for one in typed if one.levels]
    counters = [one.name for one in typed if len(one.values) > _FEW_LEVELS and (np.diff(one.values) == 1).all()]
    sheet.problems += [f'the feature "{name}" counts the rows; leave it out with --drop.' for name in counters]
    levels = tuple((one.name, tuple(one.levels) if one.levels else None) for one in typed)
    return Table(
        name=path.stem,
        features=features,
        feature_names=names,
        columns=len(typed),
        schema=Schema(levels, sheet.named, None if sheet.named else len(sheet.names)),
        reading=tuple(sheet.reading),
        problems=tuple(sheet.problems),
        **annotation.fields(),
    )


def _read_texts(path: Path, sheet: Spreadsheet, options: TableOptions, spec: str) -> Table:
    column = columns.choose_one(path, dict(enumerate(sheet.names)), spec, "--text")
    annotation = annotate(path, sheet, options, input_column=column)
    return Table(
        name=path.stem,
        features=Texts(tuple(sheet.cells(column)), sheet.names[column]),
        feature_names=(),
        columns=1,
        reading=(*sheet.reading, f'texts: "{sheet.names[column]}"'),
        problems=(*sheet.problems, *columns.unused_beside_text([sheet.names[index] for index in annotation.rest])),
        **annotation.fields(),
    )


def _feature(sheet: Spreadsheet, index: int, column: list[str], mark: str) -> Column:
    (values, others), place = cells.numbers(column, mark), sheet.place(index)
    if not others:
        return Column(sheet.names[index], values, place)
    present = {cell for cell in set(column) if fold(cell) not in cells.MISSING}
    what = f'the values of "{sheet.names[index]}"'
    if cells.is_yes_or_no(present):
        _report_missing(sheet, index, column, set(column) - present)
        truths = [cells.TRUTH.get(fold(cell), value) for cell, value in zip(column, values, strict=True)]
        meanings = {cell: truth for cell, truth in zip(column, truths, strict=True) if cell in present}
        sheet.problems += cells.one_spelling(meanings, what, meanings.get)[1]
        return Column(sheet.names[index], np.array(truths), place)
    typed = {cell: cells.as_typed(cell) for cell in dict.fromkeys(column) if cell not in cells.NOTHING}
    spellings, problems = cells.one_spelling(typed.values(), what)
    words, levels = [spellings[typed[cell]] if cell in typed else None for cell in column], set(spellings.values())
    if 2 * sum(bool(_QUANTITY.fullmatch(fold(word))) or cells.is_number(word) for word in present) >= len(present):
        raise InputError(
            f'{place(others[0])}: found "{shortened(column[others[0]])}", which is not a plain number with a decimal '
            f"{mark}; correct that cell, empty it, or leave the column out with --drop."
        )
    if len(levels) > _MOST_LEVELS or len(levels) > max(len(column) / 2, _FEW_LEVELS):
        raise InputError(
            f"{place(others[0])}: this column holds {len(levels)} different texts, too many for a nominal feature; "
            f"learn from them with --text {shlex.quote(sheet.names[index])}, or leave the column out with --drop."
        )
    sheet.problems += problems
    _report_missing(sheet, index, column, set(column) & cells.NOTHING)
    return nominal_column(sheet, index, words)


def _report_missing(sheet: Spreadsheet, index: int, column: list[str], words: set[str]) -> None:
    for word in sorted(words - {"", "?"}):
        place = sheet.place(index)(column.index(word))
        sheet.problems.append(f'{place}: "{word}" is taken as a missing value, not as a name.')

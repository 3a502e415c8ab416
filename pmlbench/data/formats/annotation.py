"""What a table of cells says of its rows: their labels, candidates, split, groups and names."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pmlbench.arrays import Binary, Indices
from pmlbench.data.formats import cells, columns, list_columns
from pmlbench.data.formats.cells import fold
from pmlbench.data.formats.columns import Column
from pmlbench.data.formats.list_cells import read_lists
from pmlbench.data.formats.mapping_cells import holds_mappings, read_mappings
from pmlbench.data.formats.rewriting.spreadsheets import Editor, edit_columns, edit_lists, edit_mappings, rewrite
from pmlbench.data.formats.spreadsheet import Spreadsheet
from pmlbench.data.table import ColumnSpec, LabelledRows, TableOptions, UnlabelledTestError
from pmlbench.errors import InputError
from pmlbench.text import abridged, numbered

_ID_NAME = re.compile(r"|#|ids?|index|row|no\.?|unnamed: 0|.*[ _-]id")
_ROLES = ("labels", "candidates")
_SPLIT_NAMES = ("split", "set", "subset", "partition")
_SPLIT_FLAGS = {"istest": ("train", "test"), "istrain": ("test", "train"), "isvalid": ("train", "test")}
_IS_TEST = {"train": False, "training": False, "val": False, "valid": False, "validation": False}
_IS_TEST |= {"test": True, "testing": True}


@dataclass(frozen=True, kw_only=True, eq=False)
class Annotation(LabelledRows):
    """What a spreadsheet says of its rows, and which columns are left."""

    ignored: Binary | None
    rest: list[int]

    def fields(self) -> dict[str, Any]:
        """Return what a `Table` and a `Dataset` both take."""
        return {key: value for key, value in vars(self).items() if key not in ("ignored", "rest")}


def annotate(
    path: Path,
    sheet: Spreadsheet,
    options: TableOptions,
    *,
    input_column: int | None = None,
    difficult: str | None = None,
) -> Annotation:
    """Read the labels, candidates and split. Beside a column of images, all others are labels unless some are named.

    Only images have a rule for `difficult` labels.
    """
    group = columns.choose_group(path, dict(enumerate(sheet.names)), options.group)
    left = {at: name for at, name in undropped(path, sheet, options).items() if at not in (input_column, group)}
    test_rows = _test_rows(sheet, left)
    for index in (ids := _take(left, [index for index in left if is_id(sheet, index)])):
        sheet.reading.append(f'"{sheet.names[index]}" identifies the rows, and is no feature')
        odd = [row for row, cell in enumerate(sheet.cells(index)) if not cells.is_number(cell)]
        if len(odd) == 1 and len(sheet.rows) > 2:
            raise InputError(
                f"{sheet.place(index)(odd[0])}: this row alone has no number; remove it if it is no instance."
            )
    # A count is of the columns as they stand. A pattern does not reach those already taken.
    counted = columns.is_count(options.labels)
    chosen = {"labels": columns.choose(path, left, options.labels, "--labels")} if counted else {}
    chosen["candidates"] = _take(left, _role(path, left, options.candidates, "candidates"))
    chosen["labels"] = chosen.get("labels") or _role(path, left, options.labels, "labels")
    if set(chosen["labels"]) & set(chosen["candidates"]):
        raise InputError(f"{path}: --labels and --candidates share a column; give each its own.")
    if not chosen["labels"] and not chosen["candidates"]:
        if input_column is None or options.text is not None or not left:
            raise InputError(f"{path} does not say which columns are labels; {_hint(sheet, left)}.")
        chosen["labels"] = list(left)
    _take(left, chosen["labels"])
    chosen = {role: indices for role, indices in chosen.items() if indices}
    _refuse_rejected(sheet, [*chosen.values()])
    sheet.reading += [f"{role}: {_span([sheet.names[index] for index in chosen[role]])}" for role in chosen]
    if len(chosen) == 2:
        order = columns.paired(path, *([sheet.names[index] for index in chosen[role]] for role in _ROLES))
        chosen["candidates"] = [chosen["candidates"][at] for at in order]
    lacking = _fill_lacking(sheet, chosen, test_rows)
    sheet.require(index for index in (input_column, group) if index is not None)
    names, matrices, editors = _matrices(path, sheet, chosen, options.separator, difficult)
    labels = matrices.get("labels")
    in_labels = np.asarray(test_rows) if "candidates" in lacking else np.arange(0)
    edited = [(np.setdiff1d(np.arange(len(sheet.rows)), in_labels), editors.get("candidates") or editors["labels"])]
    edited += [(in_labels, editors["labels"])] if len(in_labels) else []
    return Annotation(
        label_names=names,
        labels=None if "labels" in lacking else labels,
        candidates=matrices.get("candidates"),
        test_rows=test_rows,
        test_labels=matrices["labels"][test_rows] if "labels" in lacking else None,
        ignored=matrices.get("ignored"),
        rest=list(left),
        row_names=tuple(sheet.cells(ids[0])) if ids else (),
        groups=None if group is None else columns.group_numbers(sheet.cells(group), sheet.place(group)),
        rewrite=partial(rewrite, list(sheet.files), options, edited),
    )


def _refuse_rejected(sheet: Spreadsheet, chosen: list[list[int]]) -> None:
    """Prodigy keeps a label that was rejected, and says nothing of the labels that nobody was asked about."""
    if any(len(indices) > 1 for indices in chosen):
        return
    for index in (index for index, name in enumerate(sheet.names) if fold(name) == "answer" and [index] not in chosen):
        answers = [*map(fold, sheet.cells(index))]
        refused = [row for row, answer in enumerate(answers) if answer in ("reject", "ignore")]
        if refused and 2 * (len(refused) + answers.count("accept")) > len(answers) - answers.count(""):
            raise InputError(
                f'{sheet.place(index)(refused[0])}: found "{answers[refused[0]]}", which in Prodigy\'s export means '
                "that the row's label was not accepted; give one row for each input, with all its accepted labels "
                "and without that column."
            )


def _fill_lacking(sheet: Spreadsheet, chosen: dict[str, list[int]], test_rows: Indices | None) -> set[str]:
    """Training rows may lack labels, and test rows candidates. Fill those cells, and return the roles that lack."""
    if test_rows is None:
        return set()
    rows = {"labels": np.setdiff1d(np.arange(len(sheet.rows)), test_rows), "candidates": test_rows}

    def is_blank(role: str, part: Indices) -> bool:
        return all(sheet.rows[row][index] in cells.NOTHING for row in part.tolist() for index in chosen[role])

    if len(sheet.files) > 1 and all(is_blank(role, test_rows) for role in chosen):
        raise UnlabelledTestError(list(sheet.files)[1])
    lacking = {role for role in chosen if len(chosen) == 2 and is_blank(role, rows[role])}
    sheet.require(index for role in chosen.keys() - lacking for index in chosen[role])
    for role in lacking:
        for row in rows[role].tolist():
            source = sheet.rows[row if role == "candidates" else test_rows[0]]  # such labels are read, but never used
            for index, label in zip(chosen[role], chosen["labels"], strict=True):
                sheet.rows[row][index] = source[label]
    return lacking


def undropped(path: Path, sheet: Spreadsheet, options: TableOptions) -> dict[int, str]:
    left = dict(enumerate(sheet.names))
    _take(left, columns.choose(path, left, options.drop, "--drop"))
    return left


def _take(left: dict[int, str], chosen: list[int]) -> list[int]:
    for index in chosen:
        del left[index]
    return chosen


def _role(path: Path, left: dict[int, str], spec: ColumnSpec | None, role: str) -> list[int]:
    if spec is None:
        return [index for index, name in left.items() if fold(name) == role][:1]
    return columns.choose(path, left, spec, f"--{role}")


def _hint(sheet: Spreadsheet, left: dict[int, str]) -> str:
    binary = [cells.is_binary(sheet.cells(index)) for index in left]
    last = ([*binary[::-1], False]).index(False)
    seen = f"; its last {last} columns hold only two values" if last else ""
    return f"give --labels with names, a pattern such as 'tag_*', 6 for the first six or -6 for the last six{seen}"


def is_id(sheet: Spreadsheet, index: int) -> bool:
    if not _ID_NAME.fullmatch(fold(sheet.names[index])):
        return False
    column, cut = sheet.cells(index), sheet.first_test_row or 0
    unique = all(len(set(part)) == len(part) or not any(part) for part in (column[:cut], column[cut:]))
    return (
        unique
        and not cells.is_binary(column)
        and not any(re.fullmatch(r"[-+]?\d*[.,]0*[1-9]\d*", cell) for cell in column)
    )


def _test_rows(sheet: Spreadsheet, left: dict[int, str]) -> Indices | None:
    for index, name in left.items():
        if splits := _SPLIT_FLAGS.get(re.sub("[^a-z]", "", fold(name))):
            flags = columns.as_labels([_label(sheet, index)])[:, 0]
            for row, flag in zip(sheet.rows, flags, strict=True):
                row[index] = splits[flag]
    if sheet.first_test_row is not None:
        _take(left, [index for index, name in left.items() if _is_split(sheet, index, name)])
        return np.arange(sheet.first_test_row, len(sheet.rows))
    for index in _take(left, [index for index, name in left.items() if _is_split(sheet, index, name)][:1]):
        words = [fold(cell) for cell in sheet.cells(index)]
        if odd := [row for row, word in enumerate(words) if word not in _IS_TEST]:
            raise InputError(f'{sheet.place(index)(odd[0])}: found "{words[odd[0]]}"; write train, val or test.')
        tested = np.flatnonzero([_IS_TEST[word] for word in words])
        if 0 < len(tested) < len(words):
            sheet.reading.append(f'the test rows are those that "{sheet.names[index]}" marks')
            return tested
    return None


def _is_split(sheet: Spreadsheet, index: int, name: str) -> bool:
    named = fold(name) in _SPLIT_NAMES or re.sub("[^a-z]", "", fold(name)) in _SPLIT_FLAGS
    return named and any(fold(cell) in _IS_TEST for cell in set(sheet.cells(index)))


def _matrices(
    path: Path, sheet: Spreadsheet, chosen: dict[str, list[int]], separator: str | None, difficult: str | None
) -> tuple[tuple[str, ...], dict[str, Binary], dict[str, Editor]]:
    """Return the labels' names, and each role's matrix and editor."""
    if any(len(indices) == 1 and _is_list(sheet, indices[0], separator) for indices in chosen.values()):
        return _from_lists(path, sheet, {role: index for role, (index,) in chosen.items()}, separator)
    matrices = {}
    for role, indices in chosen.items():
        labels = [_label(sheet, index) for index in indices]
        matrices[role], doubted = (
            columns.with_difficult(labels, role) if difficult else (columns.as_labels(labels, role), None)
        )
        if doubted is not None and doubted.any():
            sheet.problems.append(f'0 among -1 and 1 is taken as "difficult", under --difficult {difficult}.')
            if difficult == "ignore":
                matrices |= {role: matrices[role] - doubted, "ignored": doubted}
    names = [sheet.names[index] for index in chosen.get("labels") or chosen["candidates"]]
    return columns.unique_names(path, names), matrices, {role: partial(edit_columns, chosen[role]) for role in chosen}


def _from_lists(
    path: Path, sheet: Spreadsheet, chosen: dict[str, int], separator: str | None
) -> tuple[tuple[str, ...], dict[str, Binary], dict[str, Editor]]:
    """As `_matrices`, where each role has one column of lists or of mappings."""
    lists, edits = {}, dict[str, Callable[..., Any]]()
    for role, index in chosen.items():
        if holds_mappings(column := sheet.cells(index)):
            mappings = read_mappings(path, column, sheet.place(index), role)
            lists[role], edits[role] = mappings.lists, partial(edit_mappings, index, mappings.absent, mappings.kind)
        else:
            lists[role] = read_lists(column, separator, sheet.place(index))
            edits[role] = partial(edit_lists, index, separator)
    classes = _class_names(path, sheet, [sheet.names[index] for index in chosen.values()])
    listed, matrices, problems = list_columns.as_labels(path, lists, len(classes))
    sheet.problems += problems
    width = next(iter(matrices.values())).shape[1]
    if classes and (listed or len(classes) == width > 2):  # in a vector, two classes are the names of 0 and 1
        names = columns.unique_names(path, classes)
    else:
        names = listed or numbered("label", width)
    return names, matrices, {role: partial(edit, listed) for role, edit in edits.items()}


def _class_names(path: Path, sheet: Spreadsheet, chosen: list[str]) -> tuple[str, ...]:
    found = {of_file[name] for of_file in sheet.class_names for name in chosen if name in of_file}
    if len(found) > 1:
        raise InputError(
            f"{path}: the ClassLabel names of {abridged(chosen)} differ between its columns or splits; "
            "save them all with one list of names."
        )
    return next(iter(found), ())


def _span(names: list[str]) -> str:
    return f'"{names[0]}"' if len(names) == 1 else f'{len(names)} columns, "{names[0]}" to "{names[-1]}"'


def _is_list(sheet: Spreadsheet, index: int, separator: str | None) -> bool:
    values = set(sheet.cells(index))
    has_classes = any(len(of_file.get(sheet.names[index], ())) > 2 for of_file in sheet.class_names)
    return (
        bool(separator)
        or has_classes
        or not (cells.is_yes_or_no(values) or all(re.fullmatch(r"[-+]?[\d.]*", one) for one in values))
    )


def _label(sheet: Spreadsheet, index: int) -> Column:
    column = sheet.cells(index)
    for classes in filter(None, (of_file.get(sheet.names[index]) for of_file in sheet.class_names)):
        if cells.TRUTH.get(fold(classes[0])) == 1:
            raise InputError(
                f'{sheet.place(index)(0)}: its ClassLabel makes 0 mean "{classes[0]}", but 0 is an absent label; '
                "swap the column's classes."
            )
    if {fold(cell) for cell in set(column)} in ({"", "x"}, {"", "✓"}):  # ticked by hand
        column = [cell or "0" for cell in column]
    return nominal_column(sheet, index, [cell or None for cell in column])


def nominal_column(sheet: Spreadsheet, index: int, words: list[str | None]) -> Column:
    levels = sorted({word for word in words if word is not None}, key=lambda word: (fold(word), word))
    codes: dict[str | None, float] = {None: np.nan} | {level: code for code, level in enumerate(levels)}
    return Column(sheet.names[index], np.array([codes[word] for word in words], float), sheet.place(index), levels)

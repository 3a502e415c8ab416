"""From columns of lists to matrices: of labels by name, of label vectors, and of feature vectors."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pmlbench.arrays import Binary
from pmlbench.data.formats.cells import MISSING, NOTHING, TRUTH, fold, is_yes_or_no, label_value, one_spelling, value_of
from pmlbench.data.formats.list_cells import Lists, read_lists
from pmlbench.data.formats.spreadsheet import Spreadsheet
from pmlbench.data.formats.votes import any_vote
from pmlbench.data.sizes import check_cells, check_size
from pmlbench.errors import InputError
from pmlbench.text import shortened

_VECTOR = re.compile(r"\[.*\]|\{.*\}|(array|tensor)\(.*\)", re.DOTALL)
_LIST_MARKS = re.compile(r"""[][{},;|="]|: |(^|\s)[bu]?'""")


def as_labels(
    path: Path, columns: dict[str, Lists], classes: int = 0
) -> tuple[tuple[str, ...], dict[str, Binary], list[str]]:
    """Return the labels' names, which vectors lack, each column's matrix, and what is odd.

    Where the file declares a number of `classes`, the names are their numbers from 0.
    """
    every = [items for lists in columns.values() for items in lists.items if items]
    declared = [[*lists.declared] for lists in columns.values() if lists.declared]
    if (
        not declared
        and _are_vectors(every, votes="candidates" in columns)
        and (not classes or any(map(_repeats, every)))
    ):
        length = Counter(map(len, every)).most_common(1)[0][0]
        return (), {role: _from_vectors(lists, length, role) for role, lists in columns.items()}, []
    every = [*declared, *every, _class_numbers(columns.values(), classes) if classes else []]
    spellings, problems = one_spelling(dict.fromkeys(name for items in every for name in items), "the labels")
    if problems and any(len(set(map(fold, items))) < len(set(items)) for items in every):  # as in "Co;CO"
        spellings, problems = {name: name for name in spellings}, []
    order = sorted(
        set(spellings.values()), key=lambda name: (len(name) if name.isdecimal() else np.inf, fold(name), name)
    )
    if not order:
        raise InputError(f"{path} has no label on any row; check --labels.")
    positions, matrices = {name: position for position, name in enumerate(order)}, {}
    for role, lists in columns.items():
        check_size(path, len(lists.items), len(order), "labels")
        matrices[role] = np.zeros((len(lists.items), len(order)), np.int32)
        for row, names in enumerate(lists.items):
            matrices[role][row, [positions[spellings[name]] for name in names]] = 1
    problems += [problem for lists in columns.values() for problem in lists.problems]
    return tuple(order), matrices, problems


def _class_numbers(columns: Iterable[Lists], classes: int) -> list[str]:
    known = dict.fromkeys(map(str, range(classes)))
    for lists in columns:
        for row, items in enumerate(lists.items):
            if odd := [item for item in items if item not in known]:
                raise InputError(
                    f'{lists.place(row)}: found "{shortened(odd[0])}", but the file\'s ClassLabel has the numbers 0 to '
                    f"{classes - 1}; correct that cell or, for a test file without labels, give --test-file none."
                )
    return list(known)


def _repeats(items: list[str]) -> bool:
    return len(set(items)) < len(items)


def _are_vectors(lists: list[list[str]], *, votes: bool) -> bool:
    """Lists of names repeat no item, and are not all fractions. A vector with a flaw counts, so as to be refused."""
    words = set().union(*lists)
    could_be_votes = len(set(map(len, lists))) == 1 and None not in map(value_of, words) and 0 in map(value_of, words)
    if ((votes and could_be_votes) or is_yes_or_no(words)) and any(map(_repeats, lists)):
        return True  # as for [2, 0, 2], or PostgreSQL's {t,f,t}
    small = {item for item in words if (value := value_of(item)) is not None and abs(value) <= 1}
    bounded = [len(items) > 1 and small.issuperset(items) for items in lists]
    repeating = [_repeats(items) and not small.isdisjoint(items) for items in lists]
    return bool(lists) and (
        all(bounded) or (any(repeating) and 2 * sum(np.logical_or(bounded, repeating)) > len(lists))
    )


def _from_vectors(lists: Lists, length: int, role: str) -> Binary:
    counts = Counter(item for items in lists.items for item in items)
    values = {item: label_value(item) for item in counts}
    if role == "candidates" and all(len(items) == length for items in lists.items):
        matrix = np.array([[values[item] for item in items] for items in lists.items])
        if (voted := any_vote(matrix, lambda row, _: lists.place(row))) is not matrix:
            return voted
    absent = -1 if sum(counts[item] * ((value == -1) - (value == 0)) for item, value in values.items()) > 0 else 0
    for row, items in enumerate(lists.items):
        wrong = [f'"{shortened(item)}"' for item in items if values[item] not in (absent, 1)]
        if wrong or len(items) != length:
            raise InputError(
                f"{lists.place(row)}: found {wrong[0] if wrong else f'{len(items)} values'}, but this column holds "
                f"vectors of {length} values, each {absent} or 1; correct that cell."
            )
    return np.array([[values[item] == 1 for item in items] for items in lists.items], np.int32)


def spread_vectors(sheet: Spreadsheet, columns: Iterable[int]) -> list[int]:
    """Add a column for each place of a feature that is a vector. Return `columns` with these in its stead."""
    spread = []
    for column in columns:
        filled = [cell for cell in dict.fromkeys(sheet.cells(column)) if cell not in NOTHING]
        lists = [cell for cell in filled if _VECTOR.fullmatch(cell) and re.search(r"[,\s]", cell)]
        if all(map(_is_phrase, lists)) or not all(map(_VECTOR.fullmatch, filled)):
            for cell in lists[:1]:
                place = sheet.place(column)(sheet.cells(column).index(cell))
                sheet.problems.append(f'{place}: "{cell}" is taken as one name; if it is a list, use --drop.')
            spread.append(column)
            continue
        vectors = _feature_vectors(sheet, column)
        length = max(map(len, vectors))
        check_cells(sheet.lines[0][0], len(vectors) * length)
        for row, vector in zip(sheet.rows, vectors, strict=True):
            row += vector or [""] * length
        spread += range(len(sheet.names), len(sheet.names) + length)
        sheet.names += [f"{sheet.names[column]}[{at}]" for at in range(length)]
        sheet.reading.append(f'"{sheet.names[column]}" is a vector of {length} features')
    return spread


def _is_phrase(cell: str) -> bool:
    """Whether brackets hold only words, as in "[not set]", and no sign of a list or of a vector."""
    words = {word for word in fold(cell[1:-1]).split() if word[0].isalpha()} - MISSING - TRUTH.keys() - {"inf", "none"}
    return cell[0] in "[{" and bool(words) and not _LIST_MARKS.search(cell[1:-1])


def _feature_vectors(sheet: Spreadsheet, column: int) -> list[list[str]]:
    cure = "a feature is a number, a name or a vector of one length, so use --labels, --candidates or --drop"
    try:
        vectors = read_lists(sheet.cells(column), None, sheet.place(column)).items
    except InputError as error:
        raise InputError(f"{str(error).rpartition('; ')[0]}; {cure}.") from None
    length = len(next(filter(None, vectors), []))
    for row, vector in enumerate(vectors):
        if vector and (len(vector) != length or None in map(value_of, vector)):
            raise InputError(f"{sheet.place(column)(row)}: found a list that is not of {length} numbers; {cure}.")
    return vectors

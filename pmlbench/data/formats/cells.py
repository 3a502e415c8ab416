"""What a cell of text stands for: a number, a truth value, a name, or nothing."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np

from pmlbench.arrays import Floats
from pmlbench.data.images import image_suffixes
from pmlbench.errors import InputError
from pmlbench.text import well_formed

Place = Callable[[int], str]  # from a row to the file, line and column of its cell

MISSING = frozenset({"", "?", "na", "n/a", "nan", "null", "#n/a", "<na>", "-", "–", "—"})
# Among names, only these spellings are nothing: "Na" is sodium, and "Nan" a province.
NOTHING = frozenset({"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>"})
_TRUE = ("true", "yes", "y", "t", "x", "✓", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "vero")
_FALSE = ("false", "no", "n", "f", "falsch", "nein", "faux", "non", "falso")
TRUTH = dict.fromkeys(_TRUE, 1.0) | dict.fromkeys(_FALSE, 0.0)

_EXPONENT = r"(?:[eE][-+]?\d+)?"
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)(?:[{point}]\d*)?|[{point}]\d+){_EXPONENT}"
    )
    for mark, point, group in (("point", ".", ","), ("comma", ",", "."))
}
_PLAIN = re.compile(r"[-+0-9.eE\n]*")  # what NumPy converts by itself


def fold(text: str) -> str:
    """Return text without the differences that people do not mean: case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def as_typed(name: str) -> str:
    """Return a name without the differences that nobody can see: spacing, and how an accent is stored."""
    return " ".join(unicodedata.normalize("NFC", well_formed(name)).split())


def one_spelling(
    names: Iterable[str], what: str, key: Callable[[str], Hashable] = fold
) -> tuple[dict[str, str], list[str]]:
    """Map names that differ only in case, or share another `key`, to the first of them, with a warning."""
    firsts: dict[Hashable, str] = {}
    spellings = {name: firsts.setdefault(key(name), name) for name in names}
    merged = [f'"{name}" as "{first}"' for name, first in spellings.items() if name != first]
    return spellings, [f"among {what}, taking {', '.join(merged)}; rename any that differ."] * bool(merged)


def value_of(item: str) -> float | None:
    """Return the number that an item of a list is, counting true as 1 and false as 0."""
    if _NUMBER["point"].fullmatch(item) and _PLAIN.fullmatch(item):
        return float(item)
    return {"true": 1.0, "false": 0.0}.get(item.lower())


def tidy(cell: str) -> str:
    return " ".join(cell.split()).replace("−", "-").removeprefix("'")


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(tidy(cell)) for pattern in _NUMBER.values())


def is_binary(column: Iterable[str]) -> bool:
    return all(fold(cell) in TRUTH or re.fullmatch(r"|[-+]?[01]([.,]0*(e\+0+)?)?", cell) for cell in set(column))


def is_yes_or_no(values: set[str]) -> bool:
    """Whether a column says true and false, with one word for each. X, Y and N are three names."""
    words = {fold(value) for value in values} & TRUTH.keys()
    return is_binary(values) and len({TRUTH[word] for word in words}) == len(words)


def label_value(cell: str) -> float:
    """Return what a label's cell says: 1 or 0 for yes or no, a number such as a count of votes, or else NaN."""
    number = (text := tidy(cell).replace(",", ".")).removesuffix("%").rstrip()
    if (value := value_of(number)) is None:
        return TRUTH.get(fold(text), np.nan)
    return value / 100 if text.endswith("%") else value


def is_image_name(cell: str) -> bool:
    return cell.lower().endswith(image_suffixes())


def decimal_mark(columns: Iterable[tuple[Sequence[str], Place]], *, expects_point: bool) -> str:
    """Tell the decimal mark from any number that can be read only one way."""
    certain: dict[str, str] = {}
    doubtful = None
    for cells, place in columns:
        text = "\n".join(cells)
        if "," not in text and ("." not in text or "point" in certain):
            continue
        for row, cell in enumerate(map(tidy, cells)):
            marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            if len(marks) == 1 and marks[0] not in certain:
                certain[marks[0]] = f'{place(row)} has "{cell}"'
            elif len(marks) == 2 and not doubtful and ("," in cell or ("." in cell and not expects_point)):
                doubtful = f'{place(row)}: "{cell}"'
    if len(certain) == 2:
        raise InputError(f"{certain['point']}, but {certain['comma']}; use one decimal mark throughout.")
    if doubtful and not certain:
        raise InputError(f"{doubtful} could be a fraction or thousands; give --decimal point or --decimal comma.")
    return next(iter(certain), "point")


def numbers(cells: Sequence[str], mark: str) -> tuple[Floats, list[int]]:
    """Return a column's values, NaN where one is missing, and the rows that hold something else."""
    if _PLAIN.fullmatch(text := "\n".join(cells)) and (mark == "point" or "." not in text):
        try:
            return np.array(cells, np.float64), []
        except ValueError:
            pass
    values, others = np.full(len(cells), np.nan), []
    point = "." if mark == "point" else ","
    for row, cell in enumerate(map(tidy, cells)):
        if _NUMBER[mark].fullmatch(cell):
            values[row] = float(re.sub(rf"[^-+\deE{point}]", "", cell).replace(",", "."))
        elif fold(cell) not in MISSING:
            others.append(row)
    return values, others

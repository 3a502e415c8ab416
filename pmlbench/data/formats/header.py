"""Telling a spreadsheet's titles and header from its data, by what the columns below hold."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, takewhile

from pmlbench.data.formats.cells import MISSING, TRUTH, fold, is_image_name, is_number

_SAMPLED_LINES = 100
_KNOWN_NAMES = {"labels", "candidates", "split"}


@dataclass(frozen=True)
class Opening:
    titles: int  # lines to skip
    has_header: bool  # whether the next line is one
    doubtful: bool = False  # that header could be data


def kind_of(cell: str) -> str | None:
    if fold(cell) in MISSING:
        return None
    return (
        "number" if is_number(cell) else "image" if is_image_name(cell) else "truth" if fold(cell) in TRUTH else "text"
    )


def find_opening(rows: list[list[str]], width: int) -> Opening:
    body = [row[:width] for row in rows[1:][-_SAMPLED_LINES:] if len(row) >= width]
    tallies = [Counter(filter(None, map(kind_of, column))) for column in zip(*body, strict=True)]
    kinds = {index: tally.most_common(1)[0][0] for index, tally in enumerate(tallies) if tally}
    typed, used = {index: kind for index, kind in kinds.items() if kind != "text"}, len(kinds) or width

    def agreement(row: list[str]) -> tuple[int, int]:
        """Count the cells that are, and that are not, of their column's kind."""
        found = [(kind_of(row[index]), kind) for index, kind in typed.items() if index < len(row)]
        return sum(seen == kind for seen, kind in found), sum(seen not in (kind, None) for seen, kind in found)

    def is_data(row: list[str]) -> bool:
        fitting, odd = agreement(row)
        return fitting > 0 and odd == 0 and (_filled(row) > 1 or not is_number(row[0])) and not _names_known_column(row)

    leading = list(takewhile(lambda row: not is_data(row), rows[:_SAMPLED_LINES]))
    wide = [at for at, row in enumerate(leading) if used < 2 * (_filled(row) + (not row[0])) and _filled(row) <= width]
    if known := [at for at in wide if _names_known_column(rows[at])]:
        return Opening(known[0], True)
    if not typed:  # only a name that no cell below repeats can be told from data
        at = next(iter(wide), 0)
        repeats = any(
            cell == other for row in rows[at + 1 :] for cell, other in zip(rows[at], row, strict=False) if cell
        )
        return Opening(at, not repeats or rows[at] in rows[at + 1 :], doubtful=not repeats)
    if worded := [at for at in wide if agreement(rows[at])[0] == 0]:
        return Opening(max(worded, key=lambda at: (_filled(rows[at]), len(rows[at]) == width, at)), True)
    if wide and agreement(rows[wide[0]])[1]:
        fitting, odd = agreement(rows[wide[0]])
        return Opening(wide[0], True, doubtful=fitting > odd)
    titles = len(list(takewhile(lambda row: agreement(row)[0] == 0 and _filled(row) == 1, leading[: len(rows) - 1])))
    numbered = _is_numbered(rows[titles])
    return Opening(titles, numbered, doubtful=numbered)


def _filled(row: list[str]) -> int:
    return sum(fold(cell) not in MISSING for cell in row)


def _names_known_column(row: list[str]) -> bool:
    return any(fold(cell) in _KNOWN_NAMES for cell in row)


def _is_numbered(row: list[str]) -> bool:
    """pandas names columns 0, 1, 2 and so on, and starts again where two frames were joined."""
    cells = row[not row[0] :]
    if cells[:3] not in (["0", "1", "2"], ["1", "2", "3"]) or not all(
        cell.isdecimal() and len(cell) < 10 for cell in cells
    ):
        return False
    return all(after in (before + 1, int(cells[0])) for before, after in pairwise(map(int, cells)))

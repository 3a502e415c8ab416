"""Reading a user's verdicts: an audit's own list with its `verdict` column filled in, or any such table."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pmlbench.auditing.sample import Sample
from pmlbench.data import audit_endings as endings
from pmlbench.data.dataset import Dataset
from pmlbench.data.formats import spreadsheet
from pmlbench.data.formats.cells import MISSING, TRUTH, fold, numbers, tidy
from pmlbench.data.formats.spreadsheet import Spreadsheet
from pmlbench.data.groups import input_digests
from pmlbench.errors import InputError, unknown_name
from pmlbench.text import counted, read_text

logger = logging.getLogger(__name__)

UNSURE = "unsure"  # no verdict, even if an earlier file has one
_KEPT_IS_NOT_READ = 'the cleaned copy will not follow its "kept" column. An audit reads only the "verdict" column.'
_WORDS = {word: value for word, value in TRUTH.items() if word != "x"}  # a cross could mean either
_WORDS |= dict.fromkeys(("1", "keep", "add", "correct", "right"), 1.0)
_WORDS |= dict.fromkeys(("0", "remove", "drop", "delete", "wrong"), 0.0)
_WORDS |= dict.fromkeys((UNSURE, "?", "skip", "not sure"), np.nan)
_NAME_COLUMNS = ("name", "image", "file", "filename", "file_name", "path")


class Reviews(NamedTuple):
    """What a user's files say."""

    paths: list[Path]
    sample: Sample  # with all verdicts
    withdrawn: set[tuple[int, int]]  # the rows and labels whose verdict was taken back


def read_reviews(paths: Sequence[Path], data: Dataset, seed: int, *, has_threshold: bool | None = None) -> Reviews:
    """Read the files in order. A later file corrects an earlier one.

    The sample is that of the seed which the files name, or else of `seed`, or of the default seed.
    """
    paths = [copy for path in paths for copy in (path, *_later_downloads(path)) if copy == path or copy not in paths]
    verdicts, withdrawn, seeds = np.full((len(data), len(data.label_names)), np.nan), set(), []
    for path in paths:
        review = _Review(path, data)
        if has_threshold is not None and review.disagrees_with_kept(has_threshold):
            logger.warning("%s: %s", path, _KEPT_IS_NOT_READ)
        if not (own := review.verdicts()):
            logger.warning('%s holds no verdict; write true or false in its "verdict" column.', path)
        if corrected := sum(verdicts[pair] == 1 - verdict for pair, verdict in own.items()):
            logger.info("%s corrects %s of an earlier file.", path, counted(corrected, "verdict"))
        for pair, verdict in own.items():
            verdicts[pair] = verdict
        withdrawn |= {pair for pair, verdict in own.items() if np.isnan(verdict)}
        seeds += review.seeds()
    return Reviews(paths, Sample.longest(data.offered, verdicts, [*seeds, seed, 0]), withdrawn)


def row_keys(data: Dataset) -> list[str]:
    """Return what finds each row after the file is sorted or cut. Rows that have names need none.

    The letter stops a spreadsheet from reading a key as a number.
    """
    return [] if data.names_of_rows() else [f"k{digest[:10]}" for digest in input_digests(data.inputs)]


def _later_downloads(path: Path) -> list[Path]:
    """A browser does not replace an earlier download. It saves the new one as "audit-verdicts (1).csv"."""
    if not path.name.endswith(endings.VERDICTS) or not path.is_file():
        return []
    pattern = re.compile(rf"{re.escape(path.stem)}( ?\(\d+\)|-\d+)\.csv")
    copies = [one for one in path.parent.iterdir() if pattern.fullmatch(one.name)]
    later = sorted((one for one in copies if one.stat().st_mtime > path.stat().st_mtime), key=os.path.getmtime)
    for one in later:
        logger.info("Also reading %s, which is a later download.", one)
    return later


def refuse_to_lose_verdicts(path: Path, data: Dataset, reviews: Reviews, *, is_edited: bool) -> None:
    """Check that a list may be replaced. Even an unchanged one may be the last copy of verdicts that were not given.

    The given files may correct or take back what an audit wrote into it, but not what the user wrote.
    """
    if not is_edited and not _has_verdicts(path):
        return
    try:
        review = _Review(path, data)
    except InputError:  # no list, so no verdicts
        return
    for pair, verdict in review.verdicts().items():
        given = reviews.sample.verdicts[pair]
        is_replaced = not is_edited and (not np.isnan(given) or pair in reviews.withdrawn)
        if not (np.isnan(verdict) or given == verdict or is_replaced):
            raise InputError(
                f"{path} holds verdicts that would be lost; give another --out, and to use them, --reviewed {path}."
            )


def _has_verdicts(path: Path) -> bool:
    """A quick look at a list that an audit wrote, which spares reading a long one that has none."""
    return path.is_file() and re.search(rb',"(true|false)"', path.read_bytes()) is not None


def _parse(path: Path) -> Spreadsheet:
    lines = (text := read_text(path)).split("\n")
    header = next((number for number, line in enumerate(lines, 1) if _is_header(line)), None)
    if header is None:
        raise InputError(f"{path} has no header with row, label and verdict; give the audit's list, filled in.")
    if not any(line.strip(' ,;\t"') for line in lines[header:]):
        return Spreadsheet(",")
    return spreadsheet.parse(path, text, header)


def _is_header(line: str) -> bool:
    return {"label", "verdict"} <= set(re.split(r"\W+", fold(line)))


class _Review:
    def __init__(self, path: Path, data: Dataset) -> None:
        self._path, self._sheet, self._data = path, _parse(path), data
        self._label_names, row_names = data.label_names, data.names_of_rows()
        self._rows = {number: row for row, number in enumerate(data.numbers_of_rows())}
        self._columns = {fold(name): index for index, name in reversed([*enumerate(self._sheet.names)])}
        self._names, self._labels = _Names(row_names), _Names(data.label_names)
        keys = _NAME_COLUMNS if "row" in self._columns else (*_NAME_COLUMNS, "id")  # beside a row, an id is the line's
        self._name_column = next((key for key in keys if key in self._columns and row_names), None)

    def disagrees_with_kept(self, has_threshold: bool) -> bool:
        """Without a threshold only a verdict drops a candidate, and no threshold keeps one but drops a likelier one."""
        if not {"kept", "probability", "label", "verdict"} <= self._columns.keys():
            return False
        lines = [line for _, line in self._lines() if _plain(line["verdict"]) in MISSING]
        if not has_threshold:
            return any(_WORDS.get(_plain(line["kept"])) == 0 for line in lines)
        probabilities, _ = numbers([line["probability"].replace(",", ".") for line in lines], "point")
        kept: dict[str, list[float]] = defaultdict(list)
        dropped: dict[str, list[float]] = defaultdict(list)
        for line, probability in zip(lines, probabilities, strict=True):
            if not np.isnan(probability):
                (kept if _WORDS.get(_plain(line["kept"])) else dropped)[line["label"]].append(probability)
        return any(min(kept[label]) < max(dropped[label]) for label in kept.keys() & dropped.keys())

    def seeds(self) -> list[int]:
        cells = self._sheet.cells(self._columns["seed"]) if "seed" in self._columns else []
        return [int(text) for text in map(_plain, dict.fromkeys(cells)) if text.isdecimal()]

    def verdicts(self) -> dict[tuple[int, int], float]:
        """Return them by row and label: 1 for true, 0 for false, and NaN where the user is unsure."""
        found: dict[tuple[int, int], float] = {}
        needed = {"label", "verdict", self._name_column or "row"}
        if self._sheet.rows and (lacking := needed - self._columns.keys()):
            raise InputError(f'{self._path} has no column "{min(lacking)}"; give the audit\'s list, filled in.')
        for place, line in self._lines():
            if (word := _plain(line["verdict"])) in MISSING and word not in _WORDS:
                continue
            if word not in _WORDS:
                raise InputError(f'{place}: the verdict is "{line["verdict"]}"; write true, false or {UNSURE}.')
            if len(labels := self._labels.find(line["label"])) != 1:
                raise InputError(f"{place}: {unknown_name('label', line['label'], self._label_names)}")
            pair, verdict = (self._row(place, line), labels[0]), _WORDS[word]
            if found.get(pair) == 1 - verdict:
                raise InputError(f"{place}: an earlier line gives this pair the opposite verdict; keep one of them.")
            if pair not in found or not np.isnan(verdict):
                found[pair] = verdict
        return found

    def _lines(self) -> Iterator[tuple[str, dict[str, str]]]:
        for (_, number), cells in zip(self._sheet.lines, self._sheet.rows, strict=True):
            yield f"{self._path}, line {number}", {key: cells[index] for key, index in self._columns.items()}

    def _row(self, place: str, line: dict[str, str]) -> int:
        """A name or a key outranks a number, which shifts when rows are added, removed or sorted."""
        number = self._number(line)
        if line.get("key") and line["key"] in self._moved_keys:
            if number not in (rows := self._rows_by_key.get(line["key"], [])) and len(rows) != 1:
                raise InputError(
                    f"{place}: the data's rows have moved since the audit, and {len(rows) or 'no'} rows now have this "
                    "line's input; delete the line, or correct its row and empty its key."
                )
            return number if number in rows else rows[0]
        if self._name_column is None or not line[self._name_column]:
            if number < 0:
                raise InputError(f'{place}: the row is "{line.get("row", "")}"; give one from 1 to {max(self._rows)}.')
            return number
        rows = self._names.find(name := line[self._name_column])
        if number not in rows and len(rows) != 1:
            raise InputError(f'{place}: {len(rows) or "no"} rows are named "{name}"; correct its name or its row.')
        return number if number in rows else rows[0]

    def _number(self, line: dict[str, str]) -> int:
        text = _plain(line.get("row", ""))
        return self._rows.get(int(text), -1) if re.fullmatch(r"\d{1,18}", text) else -1

    @cached_property
    def _rows_by_key(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, key in enumerate(row_keys(self._data)):
            rows[key].append(row)
        return dict(rows)

    @cached_property
    def _moved_keys(self) -> set[str]:
        """The keys that no line has beside the right number. One that some line has was copied by hand to the others.

        Keys that no row has are no sign of a move by themselves, since a text may have been edited or a column dropped.
        """
        lines, rows = [(line["key"], self._number(line)) for _, line in self._lines()], self._rows_by_key
        moved = {key for key, _ in lines} - {key for key, number in lines if number in rows.get(key, ())}
        return moved if moved & rows.keys() else set()


class _Names:
    """Finds a name as it is written, or else as a spreadsheet may have changed it."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact: dict[str, list[int]] = {}
        self._plain: dict[str, list[int]] = {}
        for index, name in enumerate(names):
            self._exact.setdefault(name, []).append(index)
            self._plain.setdefault(_plain(name), []).append(index)

    def find(self, name: str) -> list[int]:
        return self._exact.get(name) or self._exact.get(name.removeprefix("'")) or self._plain.get(_plain(name), [])


def _plain(cell: str) -> str:
    return re.sub(r"^0*(\d+)(?:[.,]0*)?$", r"\1", fold(tidy(cell)))

"""LIBSVM's multi-label format: "3,7 1:0.5 4:1" a row, perhaps after a line of "rows features labels"."""

import logging
import re
from array import array
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from pmlbench.compression import suffix_of
from pmlbench.data.formats.rewriting.lines import rewrite_libsvm
from pmlbench.data.sizes import check_lines, check_size
from pmlbench.data.table import Table, TableOptions, UnlabelledTestError
from pmlbench.errors import InputError

logger = logging.getLogger(__name__)

_VALUE = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan"
_ROW = re.compile(rf"(\d+(?:\s*,\s*\d+)*)?,?(?:\s*qid:\d+)?((?:(?:^|\s+)\d+:(?:{_VALUE}))*)", re.IGNORECASE)
_SIZES = re.compile(r"(\d+)\s+(\d+)\s+(\d+)")
_LONGEST_INDEX = 18  # digits; a longer one is beyond every limit, and beyond int64


@dataclass
class _Rows:
    """Every row's labels and features, end to end."""

    labels: array = field(default_factory=partial(array, "q"))
    label_ends: list[int] = field(default_factory=lambda: [0])
    indices: array = field(default_factory=partial(array, "q"))
    values: array = field(default_factory=partial(array, "d"))
    ends: list[int] = field(default_factory=lambda: [0])
    lines: list[tuple[Path, int]] = field(default_factory=list)
    declared: tuple[int, int] = (0, 0)  # features and labels


def recognises(path: Path, text: str) -> bool:
    lines = [line.partition("#")[0].strip() for line in text[:100_000].split("\n")[:20]]
    if suffix_of(path) in (".csv", ".tsv"):  # where 12:30 is likelier a time
        return all(map(_ROW.fullmatch, lines[:-1])) and any(":" in line for line in lines)
    return any(re.match(r"(?:\d[\d, ]*\s|[-+]\d\s)?\s*\d+:[-+.\d][^\s,;]*(\s|$)", line) for line in lines)


def read(texts: dict[Path, str], options: TableOptions) -> Table:
    path, rows, ends = next(iter(texts)), _Rows(), []
    if given := [name for name in ("labels", "candidates", "drop") if getattr(options, name) is not None]:
        raise InputError(f"{path} is a LIBSVM file, which marks its own labels; leave out --{given[0]}.")
    if options.group is not None:
        raise InputError(f"{path} is a LIBSVM file, and has no column of groups; leave out --group, or save it as CSV.")
    for file, text in texts.items():
        _parse(file, text, rows)
        ends.append(len(rows.lines))
    if len(ends) > 1 and rows.label_ends[ends[0]] == len(rows.labels) > 0:
        raise UnlabelledTestError(list(texts)[1])
    # Decided once for both files, as one of them may never use the first or the last index.
    first_feature, width = _span(rows.indices, rows.declared[0])
    first_label, classes = _span(rows.labels, rows.declared[1])
    if not classes:
        raise InputError(f"{path} has no label on any row; put each row's labels before its features.")
    check_size(path, ends[-1], width, stored=len(rows.values))
    check_size(path, ends[-1], classes, "labels")
    labels = np.zeros((ends[-1], classes), np.int32)
    labels[np.repeat(np.arange(ends[-1]), np.diff(rows.label_ends)), np.asarray(rows.labels) - first_label] = 1
    return Table(
        name=path.stem,
        features=csr_array((rows.values, np.asarray(rows.indices) - first_feature, rows.ends), (ends[-1], width)),
        labels=labels,
        label_names=tuple(str(first_label + index) for index in range(classes)),
        feature_names=tuple(str(first_feature + index) for index in range(width)),
        test_rows=np.arange(*ends) if len(ends) > 1 else None,
        columns=width,
        rewrite=partial(rewrite_libsvm, rows.lines, first_label),
        reading=(f"LIBSVM, with labels counted from {first_label} and features from {first_feature}",),
    )


def read_features(path: Path, text: str, names: list[str]) -> csr_array:
    """Return the features of these names. Unless they are indices, the file must show where its count starts."""
    _parse(path, text, rows := _Rows())
    used = set(rows.indices)
    if all(map(str.isdecimal, names)) and names[0] in ("0", "1"):
        first = int(names[0])
    elif 0 in used or len(names) in used:
        first = int(0 not in used)
    else:
        raise InputError(
            f"{path} has neither feature 0 nor feature {len(names)}, so its count could start at 0 or at 1; "
            f"write 0:0 or {len(names)}:0 on one row."
        )
    check_size(path, len(rows.lines), len(names), stored=len(rows.values))
    places = np.asarray(rows.indices) - first
    known = (places >= 0) & (places < len(names))
    ends = np.r_[0, known.cumsum()][rows.ends]
    features = csr_array((np.asarray(rows.values)[known], places[known], ends), (len(rows.lines), len(names)))
    if unknown := set((places[~known] + first).tolist()):
        logger.warning(
            "%s: feature %d is unknown to the model, and is left out (%d such).", path, min(unknown), len(unknown)
        )
    return features


def _parse(path: Path, text: str, rows: _Rows) -> None:
    check_lines(path, text)
    start, expected = len(rows.lines), None
    for number, line in enumerate(text.split("\n"), 1):
        if not (line := line.partition("#")[0].strip()):
            continue
        if len(rows.lines) == start and expected is None and (sizes := _SIZES.fullmatch(line)):
            expected, width, classes = map(_index, sizes.groups())
            check_size(path, expected, width, stored=0)
            rows.declared = max(rows.declared[0], width), max(rows.declared[1], classes)
            continue
        match = _ROW.fullmatch(line)
        pairs = [pair.split(":") for pair in match[2].split()] if match else []
        indices = [_index(index) for index, _ in pairs]
        if not match or len(set(indices)) < len(indices):
            raise InputError(
                f"{path}, line {number}: expected labels from 0 up and then index:value pairs, each index once, as in "
                '"3,7 1:0.5"; correct that line, or copy the file again if it was cut short.'
            )
        rows.labels.extend(_index(label.strip()) for label in (match[1] or "").split(",") if label)
        rows.label_ends.append(len(rows.labels))
        rows.lines.append((path, number))
        rows.indices.extend(indices)
        rows.values.extend(float(value) for _, value in pairs)
        rows.ends.append(len(rows.values))
    if expected not in (None, len(rows.lines) - start):
        raise InputError(
            f"{path} declares {expected:,} rows but has {len(rows.lines) - start:,}; copy it again, whole."
        )


def _index(digits: str) -> int:
    return int(digits.lstrip("0")[:_LONGEST_INDEX] or 0)


def _span(indices: array, declared: int) -> tuple[int, int]:
    """Return the first index and the count. A file with a size line counts from 0, unless it reaches that size."""
    lowest, highest = min(indices, default=1), max(indices, default=0)
    first = 0 if lowest == 0 or highest < declared else 1
    return first, max(highest + 1 - first, declared)

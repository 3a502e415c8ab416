"""LIBSVM's multi-label format: "3,7 1:0.5 4:1" a row, perhaps after a line of "rows features labels"."""

import logging
import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from pmlbench.arrays import Floats
from pmlbench.data.formats.limits import check_size
from pmlbench.data.rewriting.lines import rewrite_libsvm
from pmlbench.data.table import Table, TableOptions
from pmlbench.errors import InputError

logger = logging.getLogger(__name__)

_VALUE = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan"
_ROW = re.compile(rf"(\d+(?:\s*,\s*\d+)*)?,?(?:\s*qid:\d+)?((?:(?:^|\s+)\d+:(?:{_VALUE}))*)", re.IGNORECASE)
_SIZES = re.compile(r"(\d+)\s+(\d+)\s+(\d+)")
_LONGEST_INDEX = 18  # digits; a longer one is beyond every limit, and beyond int64


@dataclass
class _Rows:
    labels: list[list[int]] = field(default_factory=list)
    indices: list[list[int]] = field(default_factory=list)
    values: list[list[float]] = field(default_factory=list)
    lines: list[tuple[Path, int]] = field(default_factory=list)
    declared: tuple[int, int] = (0, 0)  # features and labels


def recognises(path: Path, text: str) -> bool:
    lines = [line.partition("#")[0].strip() for line in text[:100_000].split("\n")[:20]]
    if path.suffix.lower() in (".csv", ".tsv"):  # where 12:30 is likelier a time
        return all(map(_ROW.fullmatch, lines[:-1])) and any(":" in line for line in lines)
    return any(re.match(r"(?:\d[\d, ]*\s|[-+]\d\s)?\s*\d+:[-+.\d][^\s,;]*(\s|$)", line) for line in lines)


def read(texts: dict[Path, str], options: TableOptions) -> Table:
    path, rows, ends = next(iter(texts)), _Rows(), []
    if given := [name for name in ("labels", "candidates", "drop") if getattr(options, name) is not None]:
        raise InputError(f"{path} is a LIBSVM file, which marks its own labels; leave out --{given[0]}.")
    for own, text in texts.items():
        _parse(own, text, rows)
        ends.append(len(rows.labels))
    # Decided once for both files, as one of them may never use the first or the last index.
    first_feature, width = _span(rows.indices, rows.declared[0])
    first_label, classes = _span(rows.labels, rows.declared[1])
    if not classes:
        raise InputError(f"{path} has no label on any row; put each row's labels before its features.")
    check_size(path, ends[-1], width)
    check_size(path, ends[-1], classes, "labels")
    features, labels = np.zeros((ends[-1], width)), np.zeros((ends[-1], classes), np.int32)
    for row, (own_labels, indices, values) in enumerate(zip(rows.labels, rows.indices, rows.values, strict=True)):
        features[row, np.array(indices, int) - first_feature] = values
        labels[row, np.array(own_labels, int) - first_label] = 1
    return Table(
        name=path.stem,
        features=features,
        labels=labels,
        label_names=tuple(str(first_label + index) for index in range(classes)),
        feature_names=tuple(str(first_feature + index) for index in range(width)),
        test_rows=np.arange(*ends) if len(ends) > 1 else None,
        columns=width,
        rewrite=partial(rewrite_libsvm, rows.lines, first_label),
        reading=(f"LIBSVM, with labels counted from {first_label} and features from {first_feature}",),
    )


def read_features(path: Path, text: str, names: list[str]) -> Floats:
    """Return the features of these names. Unless they are indices, the file must show where its count starts."""
    _parse(path, text, rows := _Rows())
    used = {index for indices in rows.indices for index in indices}
    if all(map(str.isdecimal, names)) and names[0] in ("0", "1"):
        first = int(names[0])
    elif 0 in used or len(names) in used:
        first = int(0 not in used)
    else:
        raise InputError(
            f"{path} has neither feature 0 nor feature {len(names)}, so its count could start at 0 or at 1; "
            f"write 0:0 or {len(names)}:0 on one row."
        )
    check_size(path, len(rows.indices), len(names))
    features, unknown = np.zeros((len(rows.indices), len(names))), set()
    for row, (indices, values) in enumerate(zip(rows.indices, rows.values, strict=True)):
        for index, value in zip(indices, values, strict=True):
            if 0 <= index - first < len(names):
                features[row, index - first] = value
            else:
                unknown.add(index)
    if unknown:
        logger.warning(
            "%s: feature %d is unknown to the model, and is left out (%d such).", path, min(unknown), len(unknown)
        )
    return features


def _parse(path: Path, text: str, rows: _Rows) -> None:
    start, expected = len(rows.labels), None
    for number, line in enumerate(text.split("\n"), 1):
        if not (line := line.partition("#")[0].strip()):
            continue
        if len(rows.labels) == start and expected is None and (sizes := _SIZES.fullmatch(line)):
            expected, width, classes = map(_index, sizes.groups())
            check_size(path, expected, width)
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
        rows.labels.append([_index(label.strip()) for label in (match[1] or "").split(",") if label])
        rows.lines.append((path, number))
        rows.indices.append(indices)
        rows.values.append([float(value) for _, value in pairs])
    if expected not in (None, len(rows.labels) - start):
        raise InputError(
            f"{path} declares {expected:,} rows but has {len(rows.labels) - start:,}; copy it again, whole."
        )


def _index(digits: str) -> int:
    return int(digits[:_LONGEST_INDEX])


def _span(rows: list[list[int]], declared: int) -> tuple[int, int]:
    """Return the first index and the count. A file with a size line counts from 0, unless it reaches that size."""
    lowest, highest = min(map(min, filter(None, rows)), default=1), max(map(max, filter(None, rows)), default=0)
    first = 0 if lowest == 0 or highest < declared else 1
    return first, max(highest + 1 - first, declared)

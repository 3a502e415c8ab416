"""Changing the labels of ARFF and LIBSVM files, which have a line a row."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from pmlbench.arrays import Indices
from pmlbench.data.formats.arff_parser import TOKEN, saved_by_a_spreadsheet
from pmlbench.text import edited, read_text

Lines = Sequence[tuple[Path, int]]  # where each row is


def rewrite_libsvm(lines: Lines, first_label: int, changes: Indices) -> dict[Path, bytes]:
    def edit(line: str, changed: Indices) -> str:
        listed = re.match(r"\s*(?:\d+(?![\d:])\s*,?\s*)*", line)
        start = listed[0] if listed else ""
        labels = [int(label) for label in re.findall(r"\d+", start)]
        labels = [label for label in labels if changed[label - first_label] >= 0]
        labels += (np.flatnonzero(changed > 0) + first_label).tolist()
        # A row with neither labels nor features must not become a blank line, which is no row.
        return f"{','.join(map(str, labels))} {line[len(start) :]}" if labels or ":" in line else ","

    return _rewrite(lines, changes, edit)


def rewrite_arff(
    lines: Lines, width: int, labels: Sequence[tuple[int, tuple[str, str]]], beside: Sequence[Path], changes: Indices
) -> dict[Path, bytes]:
    """`labels` has each label's attribute, and its words for absent and present. The files `beside` are copied."""

    def edit(line: str, changed: Indices) -> str:
        values = {
            labels[label][0]: labels[label][1][int(changed[label] > 0)] for label in np.flatnonzero(changed).tolist()
        }
        if saved_by_a_spreadsheet(line, width):
            return ";".join(values.get(index, cell) for index, cell in enumerate(line.split(";")))
        found = [match for match in TOKEN.finditer(line) if match[0][0] != "%"]
        if found[0][0] != "{":
            for index in sorted(values, reverse=True):
                line = line[: found[index].start()] + values[index] + line[found[index].end() :]
            return line
        found = found[: [match[0] for match in found].index("}") + 1]  # a weight may follow
        entries = {int(index[0]): value[0] for index, value in zip(found[1:-1:2], found[2:-1:2], strict=True)} | values
        inside = ",".join(f"{index} {value}" for index, value in sorted(entries.items()))
        return line[: found[0].end()] + inside + line[found[-1].start() :]

    return _rewrite(lines, changes, edit) | {path: path.read_bytes() for path in beside}


def _rewrite(lines: Lines, changes: Indices, edit: Callable[[str, Indices], str]) -> dict[Path, bytes]:
    texts = {path: read_text(path).split("\n") for path in dict(lines)}
    edits: dict[Path, dict[range, str]] = {path: {} for path in texts}
    for row in np.flatnonzero(changes.any(axis=1)).tolist():
        path, number = lines[row]
        edits[path][range(number, number + 1)] = edit(texts[path][number - 1], changes[row])
    return {path: edited(path, new_lines) for path, new_lines in edits.items()}

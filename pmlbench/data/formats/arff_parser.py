"""From ARFF text to attributes and their values.

The parser is ours, as liac-arff refuses files that Weka reads, and shares its module's name with another package.
"""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from pmlbench.arrays import Indices
from pmlbench.data.formats import columns
from pmlbench.data.formats.cells import fold, label_value
from pmlbench.data.sizes import SPARSE_FROM, check_lines, check_size
from pmlbench.data.table import width_of
from pmlbench.data.texts import Texts
from pmlbench.errors import InputError
from pmlbench.text import shortened

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
TOKEN = re.compile(rf"{_QUOTED}|[{{}}]|%.*|[^\s,{{}}%]+")
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^{{%]+?)(?:\s*(\{{.*)|\s+(numeric|real|integer|string|date)\b.*)", re.I
)
_NUMERIC = ("numeric", "real", "integer")


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str  # "numeric", "nominal" or "text"
    levels: tuple[str, ...] = ()

    @cached_property
    def _codes(self) -> dict[str, int]:
        positions = list(enumerate(self.levels))
        return {fold(level): code for code, level in positions} | {level: code for code, level in positions}

    def value(self, token: str) -> float:
        if token == "?" or self.kind == "text":
            return np.nan
        if self.kind == "numeric":
            return float(unquoted(token).replace("_", "!"))  # Python alone would take 1_000
        return self._codes[token] if token in self._codes else self._nominal_value(unquoted(token))

    def words(self, absent: str) -> tuple[str, str]:
        """Return how this label says absent and present."""
        votes = [level for level in self.levels if label_value(level) > 0]
        others = [level for level in self.levels if level not in votes]
        return next(iter(others), absent), min(votes, key=label_value, default="1")

    def _nominal_value(self, word: str) -> float:
        spellings = [word, fold(word), re.sub(r"\.0*$", "", word)]
        return self._codes[next((spelling for spelling in spellings if spelling in self._codes), word)]


@dataclass(frozen=True)
class Rows:
    """The rows of a file, or of a training and a test file."""

    attributes: list[Attribute]
    lines: list[tuple[Path, int, str]]

    @property
    def names(self) -> dict[int, str]:
        return {index: attribute.name for index, attribute in enumerate(self.attributes)}

    @cached_property
    def is_sparse(self) -> bool:
        return len(self.lines) * len(self.attributes) > SPARSE_FROM and self.lines[0][2].startswith("{")

    @cached_property
    def values(self) -> Any:
        """[n, attributes]. What a sparse row omits is 0, which for a nominal attribute is its first value."""
        path, shape = self.lines[0][0], (len(self.lines), len(self.attributes))
        rows = (_row(f"{file}, line {number}", text, self.attributes) for file, number, text in self.lines)
        if self.is_sparse:
            check_size(path, *shape, stored=sum(text.count(",") + 1 for *_, text in self.lines))
            indices, entries = zip(*((np.array(at, int), np.array(numbers)) for at, numbers in rows), strict=True)
            ends = np.cumsum([0, *map(len, indices)])
            return sparse.csr_array((np.concatenate(entries), np.concatenate(indices), ends), shape).tocsc()
        check_size(path, *shape)
        values = np.zeros(shape, order="F")
        for row, (at, numbers) in enumerate(rows):
            values[row, at] = numbers
        return values

    def column(self, index: int, start: int = 0) -> columns.Column:
        """Return an attribute's values from the row `start` on."""
        name, levels = self.attributes[index].name, self.attributes[index].levels or None
        values = self.values[:, [index]].toarray().ravel() if self.is_sparse else self.values[:, index]

        def place(row: int) -> str:
            return f'{self.lines[start + row][0]}, line {self.lines[start + row][1]}, attribute "{name}"'

        return columns.Column(name, values[start:], place, levels)

    def features(self, kept: list[int]) -> tuple[Any, tuple[str, ...]]:
        plain = {index for index in kept if self.is_sparse and self.attributes[index].levels in ((), ("0", "1"))}
        nominal = [index for index in kept if index not in plain]
        encoded, names = columns.as_features(self.lines[0][0], len(self.lines), [*map(self.column, nominal)])
        if not self.is_sparse:
            return encoded, names
        sources = [*plain, *(index for index in nominal for _ in range(width_of(self.attributes[index].levels)))]
        names = (*(self.attributes[index].name for index in plain), *names)
        position = {index: at for at, index in enumerate(kept)}
        order = np.argsort([position[index] for index in sources], kind="stable")
        joined = sparse.hstack([self.values[:, list(plain)], sparse.csc_array(encoded)], format="csc")
        return joined[:, order].tocsr(), tuple(names[at] for at in order)

    def texts(self, index: int) -> Texts:
        strings = []
        for path, number, text in self.lines:
            tokens = dict(zip(*_entries(f"{path}, line {number}", text, len(self.attributes)), strict=True))
            token = tokens.get(index, "?")
            strings.append("" if token == "?" else re.sub(r"\\[nrt]", " ", unquoted(token)))
        return Texts(tuple(strings), self.attributes[index].name)

    def groups(self, index: int) -> Indices:
        column, is_text = self.column(index), self.attributes[index].kind == "text"
        values = self.texts(index).strings if is_text else ["" if np.isnan(one) else str(one) for one in column.values]
        return columns.group_numbers(values, column.place)


def unquoted(token: str) -> str:
    if len(token) > 1 and token[0] == token[-1] and token[0] in "'\"":
        token = token[1:-1]
    return unicodedata.normalize("NFC", re.sub(r"\\(['\"\\%])", r"\1", token)).strip()


def _tokens(text: str) -> list[str]:
    return [token for token in TOKEN.findall(text) if token[0] != "%"]


def sections(path: Path, text: str) -> tuple[str, Rows]:
    """Return the @relation line and the rows."""
    check_lines(path, text)
    stripped = ((number, line.strip()) for number, line in enumerate(text.split("\n"), 1))
    lines = ((number, line) for number, line in stripped if line.strip(",;") and line[0] != "%")
    relation, attributes = None, list[Attribute]()
    for number, line in lines:
        keyword = line.split()[0].lower()
        if keyword == "@relation":
            relation = line
        elif keyword == "@attribute":
            attributes.append(_attribute(f"{path}, line {number}", line))
        elif keyword.rstrip(",;") == "@data":
            if data := [(path, *row) for row in lines]:
                return relation or "", Rows(attributes, data)
        elif relation or attributes:  # anything earlier is a title
            raise InputError(f"{path}, line {number}: expected @attribute or @data; correct that line.")
    raise InputError(f"{path} has no rows after an @data line; copy the file again if it was cut short.")


def _attribute(place: str, line: str) -> Attribute:
    match = _ATTRIBUTE.fullmatch(line)
    if match and match[3]:
        return Attribute(unquoted(match[1]), "numeric" if match[3].lower() in _NUMERIC else "text")
    tokens = _tokens(match[2]) if match else []
    if not match or len(tokens) < 3 or tokens[-1] != "}":
        raise InputError(f"{place}: expected a name, then numeric, string, date or {{a, b}}; correct that line.")
    return Attribute(unquoted(match[1]), "nominal", tuple(map(unquoted, tokens[1:-1])))


def _row(place: str, text: str, attributes: list[Attribute]) -> tuple[list[int], list[float]]:
    indices, tokens = _entries(place, text, len(attributes))
    values = []
    for index, token in zip(indices, tokens, strict=True):
        try:
            values.append(attributes[index].value(token))
        except (KeyError, ValueError):
            attribute = attributes[index]
            expected = f"one of {', '.join(attribute.levels[:10])}" if attribute.levels else "a number"
            raise InputError(
                f'{place}, attribute "{attribute.name}": found {shortened(token)}; write {expected}, or ?.'
            ) from None
    return indices, values


def has_weight(text: str) -> bool:
    """Whether a row ends in an instance weight, such as {5}."""
    return "{" in text[1:] and len(tokens := _tokens(text)) > 3 and tokens[-3] == "{" and tokens[-1] == "}"


def saved_by_a_spreadsheet(line: str, width: int) -> bool:
    """Whether a row of an ARFF file has semicolons between its values."""
    return line.count(";") == width - 1 > 0 and not re.search(r"['\"{%]", line)


def _entries(place: str, text: str, width: int) -> tuple[list[int], list[str]]:
    if saved_by_a_spreadsheet(text, width):
        return list(range(width)), [cell.strip().replace(",", ".") for cell in text.split(";")]
    tokens = _tokens(text)
    tokens = tokens[:-3] if has_weight(text) else tokens
    if tokens[:1] != ["{"]:
        if len(tokens) != width:
            raise InputError(
                f"{place}: found {len(tokens)} values for {width} attributes; write ? for a missing one, or copy the "
                "file again if it was cut short."
            )
        return list(range(width)), tokens
    indices = [int(token) if token.isdecimal() and len(token) < 10 else width for token in tokens[1:-1:2]]
    if tokens[-1] != "}" or len(tokens) % 2 or max(indices, default=0) >= width or len(set(indices)) < len(indices):
        raise InputError(
            f"{place}: expected {{index value, ...}} with each index once, from 0 to {width - 1}; correct that line, "
            "or copy the file again if it was cut short."
        )
    return indices, tokens[2:-1:2]

"""ARFF, dense or sparse. Labels are named by Mulan's XML file, or counted by MEKA's -C in the relation's name.

The parser is ours, as liac-arff refuses files that Weka reads, and shares its module's name with another package.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from pmlbench.arrays import Floats
from pmlbench.data.formats import columns
from pmlbench.data.formats.cells import fold, means_present
from pmlbench.data.formats.limits import check_size
from pmlbench.data.formats.spreadsheet import Spreadsheet
from pmlbench.data.rewriting.lines import rewrite_arff, saved_by_a_spreadsheet
from pmlbench.data.table import Schema, Table, TableOptions
from pmlbench.errors import InputError
from pmlbench.text import read_text

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_TOKEN = re.compile(rf"{_QUOTED}|[{{}}]|%.*|[^\s,{{}}%]+")
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^{{%]+?)(?:\s*(\{{.*)|\s+(numeric|real|integer|string|date)\b.*)", re.I
)
_NUMERIC = ("numeric", "real", "integer")

Line = tuple[int, str]


@dataclass(frozen=True)
class _Attribute:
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
            return float(_unquoted(token).replace("_", "!"))  # Python alone would take 1_000
        return self._codes[token] if token in self._codes else self._nominal_value(_unquoted(token))

    def words(self, absent: str) -> tuple[str, str]:
        """Return how this label says absent and present."""
        by_meaning = {means_present(level): level for level in reversed(self.levels)}
        return by_meaning.get(False, absent), by_meaning.get(True, "1")

    def _nominal_value(self, word: str) -> float:
        spellings = [word, fold(word), re.sub(r"\.0*$", "", word)]
        return self._codes[next((spelling for spelling in spellings if spelling in self._codes), word)]


def recognises(path: Path, text: str) -> bool:
    return path.suffix.lower() == ".arff" or bool(re.search(r"(?im)^[ \t]*@(relation|attribute)\s", text[:100_000]))


def read(texts: dict[Path, str], options: TableOptions) -> Table:
    path = next(iter(texts))
    files = {own: _sections(own, text) for own, text in texts.items()}
    relation, attributes, training = files[path]
    for other, (_, theirs, _) in files.items():
        if [(fold(one.name), one.levels) for one in theirs] != [(fold(one.name), one.levels) for one in attributes]:
            raise InputError(f"{other} declares other attributes than {path.name}; give both files the same header.")
    lines = [(own, *line) for own, (_, _, data) in files.items() for line in data]
    values = _values(lines, attributes)

    def column(index: int) -> columns.Column:
        name, levels = attributes[index].name, attributes[index].levels or None
        return columns.Column(
            name, values[:, index], lambda row: f'{lines[row][0]}, line {lines[row][1]}, attribute "{name}"', levels
        )

    names = {index: attribute.name for index, attribute in enumerate(attributes)}
    dropped = set(columns.choose(path, names, options.drop, "--drop"))
    offered = columns.choose(path, names, options.candidates, "--candidates")
    true, how, xml = _label_columns(path, names, relation, options, required=not offered)
    true = [index for index in true if index not in dropped and index not in offered]
    if true and offered:
        offered = [offered[at] for at in columns.paired(path, *([names[i] for i in own] for own in (true, offered)))]
    if not true and not offered:
        raise InputError(f"{path} is left with no label; correct --labels or --drop.")
    taken = {*true, *offered, *dropped}
    rest = [index for index in names if index not in taken]
    skipped = [f'"{names[index]}" is text, and is no feature' for index in rest if attributes[index].kind == "text"]
    kept = [column(index) for index in rest if attributes[index].kind != "text"]
    labels, candidates = (columns.as_labels([*map(column, own)]) if own else None for own in (true, offered))
    features, feature_names = columns.as_features(path, len(lines), kept)
    absent = "-1" if (values[:, offered or true] == -1).any() else "0"
    words = [(index, attributes[index].words(absent)) for index in offered or true]
    return Table(
        name=path.stem,
        features=features,
        labels=labels,
        candidates=candidates,
        label_names=columns.unique_names(path, [names[index] for index in true or offered]),
        feature_names=feature_names,
        test_rows=np.arange(len(training), len(lines)) if len(files) > 1 else None,
        columns=len(kept),
        schema=Schema(columns.levels_of(kept)),
        rewrite=partial(rewrite_arff, [line[:2] for line in lines], _TOKEN, len(attributes), words, xml),
        reading=(f"ARFF, with labels from {how}", *skipped),
    )


def as_spreadsheet(path: Path, text: str) -> Spreadsheet:
    """Return every numeric and nominal attribute as cells of text."""
    _, attributes, lines = _sections(path, text)
    values = _values([(path, *line) for line in lines], attributes)

    def cell(attribute: _Attribute, value: float) -> str:
        return "" if np.isnan(value) else attribute.levels[int(value)] if attribute.levels else repr(value)

    kept = [(index, attribute) for index, attribute in enumerate(attributes) if attribute.kind != "text"]
    rows = [[cell(attribute, row[index]) for index, attribute in kept] for row in values.tolist()]
    return Spreadsheet(",", [attribute.name for _, attribute in kept], rows, [(path, number) for number, _ in lines])


def _values(lines: list[tuple[Path, int, str]], attributes: list[_Attribute]) -> Floats:
    check_size(lines[0][0], len(lines), len(attributes))
    values = np.zeros((len(lines), len(attributes)), order="F")  # what a sparse row omits is 0, or the first value
    for row, (path, number, text) in enumerate(lines):
        _fill(values[row], f"{path}, line {number}", text, attributes)
    return values


def _unquoted(token: str) -> str:
    if len(token) > 1 and token[0] == token[-1] and token[0] in "'\"":
        token = token[1:-1]
    return unicodedata.normalize("NFC", re.sub(r"\\(['\"\\%])", r"\1", token)).strip()


def _tokens(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if token[0] != "%"]


def _sections(path: Path, text: str) -> tuple[str, list[_Attribute], list[Line]]:
    stripped = ((number, line.strip()) for number, line in enumerate(text.split("\n"), 1))
    lines: Iterator[Line] = ((number, line) for number, line in stripped if line.strip(",;") and line[0] != "%")
    relation, attributes = None, list[_Attribute]()
    for number, line in lines:
        keyword = line.split()[0].lower()
        if keyword == "@relation":
            relation = line
        elif keyword == "@attribute":
            attributes.append(_attribute(f"{path}, line {number}", line))
        elif keyword.rstrip(",;") == "@data":
            if data := list(lines):
                return relation or "", attributes, data
        elif relation or attributes:  # anything earlier is a title
            raise InputError(f"{path}, line {number}: expected @attribute or @data; correct that line.")
    raise InputError(f"{path} has no rows after an @data line; copy the file again if it was cut short.")


def _attribute(place: str, line: str) -> _Attribute:
    match = _ATTRIBUTE.fullmatch(line)
    if match and match[3]:
        return _Attribute(_unquoted(match[1]), "numeric" if match[3].lower() in _NUMERIC else "text")
    tokens = _tokens(match[2]) if match else []
    if not match or len(tokens) < 3 or tokens[-1] != "}":
        raise InputError(f"{place}: expected a name, then numeric, string, date or {{a, b}}; correct that line.")
    return _Attribute(_unquoted(match[1]), "nominal", tuple(map(_unquoted, tokens[1:-1])))


def _fill(row: Floats, place: str, text: str, attributes: list[_Attribute]) -> None:
    indices, tokens = _entries(place, text, len(attributes))
    values = []
    for index, token in zip(indices, tokens, strict=True):
        try:
            values.append(attributes[index].value(token))
        except (KeyError, ValueError):
            attribute = attributes[index]
            expected = f"one of {', '.join(attribute.levels[:10])}" if attribute.levels else "a number"
            raise InputError(f'{place}, attribute "{attribute.name}": found {token}; write {expected}, or ?.') from None
    row[indices] = values


def _entries(place: str, text: str, width: int) -> tuple[list[int], list[str]]:
    if saved_by_a_spreadsheet(text, width):
        return list(range(width)), [cell.strip().replace(",", ".") for cell in text.split(";")]
    tokens = _tokens(text)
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


def _label_columns(
    path: Path, names: dict[int, str], relation: str, options: TableOptions, *, required: bool
) -> tuple[list[int], str, list[Path]]:
    """Return the labels' attributes, what named them, and the XML file if one did."""
    names_xml = str(options.labels).lower().endswith(".xml")
    if options.labels is not None and not names_xml:
        return columns.choose(path, names, options.labels, "--labels"), "--labels", []
    if xml := Path(str(options.labels)) if names_xml else _xml_beside(path, names):
        xml = xml if xml.exists() else path.parent / xml
        return sorted(columns.choose(path, names, _xml_labels(xml), "--labels")), xml.name, [xml]
    counts = re.findall(r"(?<![^\s:'\"])-C\s*(-?\d+)", relation, re.IGNORECASE)
    # Weka appends each filter to the name, and a filter may have moved the columns that -C counted.
    if len(counts) == 1 and not re.search(r"weka\.filters.*\.(Remove|Reorder)", relation):
        return columns.choose(path, names, counts[0], "its -C"), f"-C {counts[0]}", []
    if not required:
        return [], "--candidates", []
    doubt = "its -C may be outdated by a Weka filter" if counts else "it has no -C in its relation's name"
    raise InputError(
        f"{path} does not say which attributes are labels, as no XML file lies beside it and {doubt}; "
        "give --labels with an XML file, names, 6 for the first six or -6 for the last six."
    )


def _xml_beside(path: Path, names: dict[int, str]) -> Path | None:
    """Return the XML file of the same name, with or without a split, or else the only one that fits."""
    files = {other.stem.lower(): other for other in sorted(path.parent.iterdir()) if other.suffix.lower() == ".xml"}
    for stem in (path.stem.lower(), re.sub(r"[-_. ]?(train|test)(ing)?\d*$", "", path.stem.lower())):
        if stem in files:
            return files[stem]
    fitting, known = [], {fold(name) for name in names.values()}
    for other in files.values():
        try:
            fitting += [other] if {fold(label) for label in _xml_labels(other)} <= known else []
        except InputError:  # some other XML file
            continue
    return fitting[0] if len(fitting) == 1 else None


def _xml_labels(path: Path) -> list[str]:
    try:
        elements = ElementTree.fromstring(read_text(path).lstrip()).iter()
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not valid XML ({error}); correct it, or give --labels.") from None
    names = [element.get("name") for element in elements if element.tag.rpartition("}")[2].lower() == "label"]
    if not names or not all(names):
        raise InputError(f'{path} does not list labels as <label name="...">; correct it, or give --labels.')
    return [_unquoted(name or "") for name in names]

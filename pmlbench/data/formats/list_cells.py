"""Cells that hold a list: "sun;sea", or a structure as JSON, Python, NumPy, R or a database prints it."""

import ast
import json
import re
import shlex
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from pmlbench.data.formats.cells import NOTHING, Place, as_typed, value_of
from pmlbench.data.formats.joined_names import first_joined, marks_in
from pmlbench.errors import InputError
from pmlbench.text import join_list, shortened, split_list

_NO_LIST = NOTHING | {"None", "-", "–", "—"}
_EMPTY_IN_R = ("character(0)", "integer(0)", "numeric(0)")
_SEPARATORS = ";|,\n"
_BRACKETS = {"[": "]", "{": "}", "(": ")", "c(": ")", '{"choices": [': "]}"}  # the last is Label Studio's
_STRUCTURE = re.compile(r"\[.*\]|\{.*\}|[\w.]*\(.*\)", re.DOTALL)
_STRING = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(\s+(?=[bu]?['"]))?""")
_WRAPPERS = re.compile(r"(\w+\.)?(array|tensor|list|tuple|(frozen)?set|dict_keys|(str|bytes|bool)_|(u?int|float)\d+)")
# Without quotation marks, these are signs of nesting, a mapping, a missing item, or a print that was shortened.
_NOT_FLAT = re.compile(r"[][(){}<>=\\]|\.\.\.|…|: |(^|[ ,])('|(nan|NaN|None|null|NULL)($|[ ,]))")
_MAPPING = re.compile(r"(^|,)_:|:(-?\d(\.\d+)?|true|false)(,|$)")  # {a:1,b:0}, but not {GO:0005634,lang:en}
_UNPARSED = re.compile(r"""[\[{]\\?['"]|"=>|\bdtype: """)  # as in deque(['a']), PostgreSQL's hstore, a pandas series
_NO_FLAT_LIST = "is not a whole, flat list of names or of 0 and 1; write it like ['sun'], [1, 0] or {'sun': 1}"


@dataclass(frozen=True)
class ListStyle:
    """How a column writes its lists."""

    joint: str
    opening: str = ""
    quote: str = ""

    def write(self, names: Sequence[str]) -> str:
        def written(name: str) -> str:
            if self.quote:
                return repr(name) if self.quote == "'" else json.dumps(name, ensure_ascii=False)
            return join_list([name]) if self.joint.startswith(",") else name

        single = "," * (self.opening == "(" and len(names) == 1)  # or Python would read no tuple
        return self.opening + self.joint.join(map(written, names)) + single + _BRACKETS.get(self.opening, "")


@dataclass(frozen=True)
class Lists:
    """A column's lists. Every item is as it was typed, so 250.0 is not 250."""

    items: list[list[str]]
    style: ListStyle
    place: Place
    problems: list[str]
    declared: tuple[str, ...] = ()  # names that the column knows, though no row may have them


def is_structure(cell: str) -> bool:
    return bool(_STRUCTURE.fullmatch(cell))


def read_lists(cells: Sequence[str], separator: str | None, place: Place) -> Lists:
    rows = {cell: row for row, cell in reversed([*enumerate(cells)])}  # each distinct cell, and where it first is
    filled = sorted(rows.keys() - _NO_LIST, key=rows.__getitem__)

    def refuse(cell: str, fault: str) -> InputError:
        return InputError(f'{place(rows[cell])}: "{as_typed(shortened(cell))}" {fault}.')

    with warnings.catch_warnings(action="ignore"):  # Python's parser remarks on odd escapes
        parsed = {cell: value for cell in filled if is_structure(cell) and (value := _parse(cell)) is not None}
    for cell, value in parsed.items():
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise refuse(cell, _NO_FLAT_LIST)
    unquoted = _unquoted_lists([cell for cell in filled if cell not in parsed])
    for cell, body in unquoted.items():
        if _NOT_FLAT.search(_without_quoted(body)) or (cell[0] == "{" and _MAPPING.search(_without_quoted(body))):
            raise refuse(cell, _NO_FLAT_LIST)
    plain = {cell: cell for cell in filled if cell not in parsed and cell not in unquoted}
    if (parsed or unquoted) and not separator:  # R and Label Studio write a list of one without brackets
        if mixed := [cell for cell in plain if re.search(r"[][{};|,]", cell)]:
            raise refuse(mixed[0], "is not written as the other lists are; write every list in one way")
        parsed, plain = parsed | {cell: [cell] for cell in plain}, {}
    texts = plain | unquoted
    if not separator and (joined := _joined(plain)):
        cure = f"give --separator {shlex.quote(joined[1])}, or --separator {shlex.quote(joined[2])} if it is one"
        raise refuse(joined[0], f"could be one label or several; {cure}")
    mark = {"space": " ", "tab": "\t"}.get(separator or "", separator) or _separator(texts, rows, place)
    for cell, text in texts.items():
        parsed[cell] = split_list(text) if mark == "," else text.split(mark)
        if _UNPARSED.search(text):
            raise refuse(cell, _NO_FLAT_LIST)
        if any(name.count(a) != name.count(b) for name in parsed[cell] for a, b in ("()", "[]", "{}")):
            raise refuse(cell, "has a name with an unpaired bracket; write the lists like ['sun', 'sea']")
    lists = {cell: list(filter(None, map(as_typed, items))) for cell, items in parsed.items()}
    words, names = sorted(rows.keys() - lists.keys()), set().union(*lists.values())
    lists |= {word: [word] * (word in names) for word in words}  # beside "NA;EU", "NA" is a name
    problems = [f'{place(rows[word])}: "{word}" is taken as no label.' for word in words if word and not lists[word]]
    return Lists([lists[cell] for cell in cells], _style(filled, texts, mark), place, problems)


def _parse(cell: str) -> Any:
    """Return what JSON's or Python's parser reads, with numbers as they are written, or None if neither can."""
    try:
        value = json.loads(cell, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        # NumPy prints no commas, and Python would join its strings into one.
        source = _STRING.sub(lambda match: match[1] + "," * bool(match[2]), cell.replace("\n", " ")).encode()
        try:
            value = [] if cell in _EMPTY_IN_R else _literal(ast.parse(source, mode="eval").body, source)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None
    if isinstance(value, dict) and value.keys() <= {"choices"}:
        value = value.get("choices", [])
    if isinstance(value, list):
        return [json.dumps(item) if isinstance(item, bool) else item for item in value]
    return None if isinstance(value, str) else value


def _literal(node: ast.expr | None, source: bytes) -> Any:
    match node:
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.Call(ast.Name("c"), items, []):
            return [_literal(item, source) for item in items]
        case ast.Dict(keys, values):
            return {str(_literal(key, source)): _literal(one, source) for key, one in zip(keys, values, strict=True)}
        case ast.Call(function, [] | [_] as arguments) if _WRAPPERS.fullmatch(ast.unparse(function)):
            return _literal(arguments[0], source) if arguments else []
        case ast.Attribute(ast.Name(), "True_" | "False_" as truth):
            return truth.removesuffix("_")
        case ast.Constant(bytes() as text):
            return text.decode()
        case ast.Constant(int() | float()) | ast.UnaryOp(_, ast.Constant(int() | float())):
            return source[node.col_offset : node.end_col_offset].decode()
        case ast.Constant(value):
            return value
    raise ValueError("no literal")


def _unquoted_lists(cells: Sequence[str]) -> dict[str, str]:
    """Return the insides of lists such as [1 0 1] and {sun,sea}. Beside "a;b", "(none)" or "[other]" is a name."""
    matches = {cell: re.fullmatch(r"(\[|\{|c?\()(.*)([])}])", cell, re.DOTALL) for cell in cells}
    if any(re.search("[;|,]", cell) for cell, match in matches.items() if not match):
        return {}
    pairs = {cell: match for cell, match in matches.items() if match and _BRACKETS[match[1]] == match[3]}
    return {cell: as_typed(match[2]) for cell, match in pairs.items() if match[1] != "(" or len(pairs) == len(cells)}


def _without_quoted(text: str) -> str:
    return re.sub(r'"[^"\\]*"', "_", text)


def _joined(cells: Collection[str]) -> tuple[str, str, str] | None:
    """Return a cell that seems to list labels with an unknown mark, that mark, and a separator that leaves it whole."""
    if all(value_of(word) is not None for cell in cells for word in cell.split()):
        return None
    known = next((mark for mark in _SEPARATORS if any(mark in cell for cell in cells)), None)
    names = {name.strip(): cell for cell in cells for name in cell.split(known or ";")}
    # Beside a known separator, "rock/pop" is a name. But doccano joins with "#" even names that hold a comma.
    for mark in "#" if known else marks_in(names):
        if name := first_joined(names, mark):
            return names[name], "tab" if mark == "\t" else mark, known or ";"
    return None


def _separator(texts: dict[str, str], rows: dict[str, int], place: Place) -> str:
    bare = {cell: _without_quoted(text) for cell, text in reversed(texts.items())}
    firsts = {mark: cell for mark in _SEPARATORS + " " for cell, text in bare.items() if mark in text}
    marks = [mark for mark in firsts if mark != " "]
    if len(marks) > 1:
        raise InputError(
            f"{place(max(rows[firsts[mark]] for mark in marks))}: the lists hold both {marks[0]!r} and {marks[1]!r}; "
            "say which stands between labels with --separator."
        )
    if marks or " " not in firsts:
        in_brackets = not texts or any(cell != text for cell, text in texts.items())
        return marks[0] if marks else "," if in_brackets else ";"
    if all(value_of(word) is not None for text in texts.values() for word in text.split()):
        return " "
    raise InputError(
        f'{place(rows[firsts[" "]])}: "{firsts[" "]}" could be one label or several; '
        "give --separator space, or --separator ';' if it is one."
    )


def _style(cells: Sequence[str], split: dict[str, str], mark: str) -> ListStyle:
    """`split` has the cells that were split at `mark`, and not parsed."""
    structures = [cell for cell in cells if is_structure(cell) and split.get(cell) != cell]
    longest = max(structures, key=len, default="")
    opening = next((start for start in reversed(_BRACKETS) if longest.startswith(start)), "[" * bool(longest))
    quoted = _STRING.search(longest.removeprefix(opening)) if longest not in split else None
    mark = mark if split or structures else ";"
    spaced = mark != " " and any(f"{mark} " in cell for cell in cells)
    return ListStyle(mark + " " * spaced, opening, quoted[0][0] if quoted else "")

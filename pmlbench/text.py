"""Text as people save it, and lists as people type them: reading, editing and writing."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pmlbench.compression import TEXT_GROWTH, fitting_in_memory, packed_like, read_bytes
from pmlbench.errors import InputError

_ENCODINGS = ["utf-8", "windows-1252"]  # tried in this order, where no byte-order mark names one


def read_text(path: Path) -> str:
    """Return a file's text with "\\n" line ends. It may be UTF-8, UTF-16 with its mark, or Windows-1252."""
    with fitting_in_memory(path):
        return _decoded(path)[0].replace("\r\n", "\n").replace("\r", "\n")


def well_formed(text: str) -> str:
    """Put U+FFFD for half of a surrogate pair, which JSON can hold, but no UTF-8 file or tokenizer can."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def edited(path: Path, replacements: dict[range, str]) -> bytes:
    """Return a file with some ranges of lines, counted from 1, replaced. It keeps its encoding and line ends."""
    content, mark, encoding = _decoded(path)
    parts = re.split(r"(\r\n|\r|\n)", content)
    for lines, text in replacements.items():
        first, last = 2 * lines[0] - 2, 2 * lines[-1] - 2
        text = text.replace("\n", parts[first + 1]) if last > first else text
        parts[first : last + 1] = [text, *[""] * (last - first)]
    return packed_like(path, mark + "".join(parts).encode(encoding))


def _decoded(path: Path) -> tuple[str, bytes, str]:
    """Return a file's text, its byte-order mark and its encoding."""
    from bs4 import UnicodeDammit

    content = read_bytes(path, TEXT_GROWTH)
    if content in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE):  # UnicodeDammit fails on these
        return "", b"", "utf-8"
    found = UnicodeDammit(content, user_encodings=_ENCODINGS)
    text, encoding = found.unicode_markup or "", found.original_encoding or "utf-8"
    mark = content[: len(content) - len(found.markup)]
    known = ("utf-8", "utf-16le", "utf-16be") if mark else _ENCODINGS
    if "\0" in text or found.contains_replacement_characters or encoding not in known:
        raise InputError(f"{path} is not a text file in a known encoding, or is damaged; save it again as UTF-8 text.")
    return text, mark, encoding


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Write rows for a spreadsheet, which would run text that starts like a formula but for an apostrophe."""

    def inert(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value

    buffer = io.StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(map(inert, row) for row in rows)
    return buffer.getvalue()


def matrix_as_csv(matrix: Iterable[Any], columns: Sequence[str], names: Sequence[str], numbers: Iterable[int]) -> str:
    """Write a matrix with a header. Each row opens with its name or, if the rows have none, its number."""
    rows = ([key, *values] for key, values in zip(names or numbers, matrix, strict=True))
    return as_csv([["name" if names else "row", *columns], *rows])


def split_list(text: str) -> list[str]:
    """Split "a, b" at its commas. An item that holds a comma goes in double quotes."""
    items = next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])
    return [item.strip() for item in items if item.strip()]


def join_list(items: Sequence[str]) -> str:
    """Write a list as `split_list` reads it."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="").writerow(items)
    return buffer.getvalue()


def numbered(noun: str, count: int) -> tuple[str, ...]:
    """Make up names for things that have none."""
    return tuple(f"{noun}{number}" for number in range(1, count + 1))


def abridged(names: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(f'"{name}"' for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def shortened(text: str, most: int = 60) -> str:
    return text if len(text) < most else f"{text[: most - 3]}..."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

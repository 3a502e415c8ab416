"""Reading text as people save it, and lists as people type them."""

import codecs
import csv
import io
from collections.abc import Sequence
from pathlib import Path

from pmlbench.errors import InputError


def read_text(path: Path) -> str:
    """Return a file's text with "\\n" line ends. It may be UTF-8, UTF-16 with its mark, or Windows-1252."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); check the path.") from error
    try:
        text = content.decode("utf-16" if content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not a text file, or is damaged; save it again as UTF-8 text.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def split_list(text: str) -> list[str]:
    """Split "a, b" at its commas. An item that holds a comma goes in double quotes."""
    items = next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])
    return [item.strip() for item in items if item.strip()]


def join_list(items: Sequence[str]) -> str:
    """Write a list as `split_list` reads it."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="").writerow(items)
    return buffer.getvalue()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

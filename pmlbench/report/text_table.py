"""A table ready to print, in no particular format. All its text is plain, and each writer escapes it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

_SUPERSCRIPTS = str.maketrans("0123456789,", "⁰¹²³⁴⁵⁶⁷⁸⁹˒")


@dataclass(frozen=True)
class TextCell:
    text: str
    emphasis: Literal["best", "second"] | None = None
    notes: tuple[int, ...] = ()  # numbers of footnotes


@dataclass(frozen=True)
class Heading:
    text: str
    group: str = ""  # the data set, which spans its columns
    notes: tuple[int, ...] = ()

    def __str__(self) -> str:
        return f"{self.group} {self.text}".strip()


@dataclass(frozen=True, kw_only=True)
class TextTable:
    key: str
    title: str
    caption: str
    headings: list[Heading]
    rows: list[list[TextCell]]
    notes: list[str] = field(default_factory=list)
    name_columns: int = 1  # how many columns say what a row is


def plain_table(key: str, title: str, caption: str, headings: Iterable[str], lines: Iterable[list[str]]) -> TextTable:
    rows = [[*map(TextCell, line)] for line in lines]
    return TextTable(key=key, title=title, caption=caption, headings=[*map(Heading, headings)], rows=rows)


class Footnotes:
    """Numbers each note once, in the order in which they are first used."""

    def __init__(self) -> None:
        self.texts: list[str] = []

    def mark(self, notes: list[str]) -> tuple[int, ...]:
        self.texts += [note for note in dict.fromkeys(notes) if note not in self.texts]
        return tuple(sorted({1 + self.texts.index(note) for note in notes}))


def fixed(value: float, digits: int = 1) -> str:
    """Write a number. An exact half rounds up, whatever the last bits of the sum were."""
    return f"{value + 1e-9:.{digits}f}"


def superscript(*numbers: int) -> str:
    return ",".join(map(str, numbers)).translate(_SUPERSCRIPTS)

"""Noticing labels that are joined by a mark which is no known separator, as in doccano's "food#price"."""

import unicodedata
from collections.abc import Collection

_CATEGORIES = ("Po", "Pd", "Pc", "Sm", "Sk", "Sc", "So", "Cc")  # punctuation, symbols and tabs, but no brackets
_WITHIN_NAMES = "-_.:'/"


def marks_in(names: Collection[str]) -> list[str]:
    return sorted(mark for mark in set("".join(names)) if unicodedata.category(mark) in _CATEGORIES)


def first_joined(names: Collection[str], mark: str) -> str | None:
    """Return the first name whose parts look like labels, as they also stand alone or in another order.

    That is not so for "C#" or "AC/DC". Where the mark is usual within names, as in "non-toxic", all parts must.
    """
    parts = {name: [part.strip() for part in name.split(mark) if part.strip()] for name in names}
    joined = {name: several for name, several in parts.items() if len(several) > 1}
    firsts = {several[0] for several in joined.values()}
    free = {*names} | firsts & {part for first, *others in joined.values() for part in others if part != first}
    enough = all if mark in _WITHIN_NAMES else any
    return next((name for name, several in joined.items() if enough(part in free for part in several)), None)

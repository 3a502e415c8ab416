"""Users' JSON and TOML. What Python's parsers would crash on is refused."""

import json
import re
import sys
import tomllib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pmlbench.errors import InputError
from pmlbench.text import read_text

MOST_DEPTH, MOST_DIGITS = 100, 100

_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+){{{MOST_DEPTH}}}""")
_LONG_NUMBER = re.compile(rf"\d{{{MOST_DIGITS + 1}}}")


def parse_json(text: str, path: Path, line: int | None = None, **hooks: Any) -> Any:
    """Parse the text of a whole file, or of one `line` in it."""
    place = f"{path}, line {line}" if line else str(path)
    try:
        value = json.loads(text, **hooks)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {line or error.lineno} is not valid JSON ({error.msg}); correct it, or copy the file again."
        ) from None
    except RecursionError:
        raise too_deep(place) from None
    except ValueError:
        raise too_long(place, sys.get_int_max_str_digits()) from None
    if text.count("[") + text.count("{") > MOST_DEPTH:
        _check_depth(value, place)
    return value


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path).replace("\xa0", " ")
    if _DEEP_KEY.search(text):  # tomllib's memory grows with the square of a dotted key's length
        raise too_deep(str(path))
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}; correct that line.") from None
    except RecursionError:
        raise too_deep(str(path)) from None
    except ValueError:
        raise too_long(str(path)) from None
    for key, value in values.items():
        check_setting(value, f"{path}, {key}")
    return values


def check_setting(value: Any, place: str) -> None:
    """Refuse a flag's or a key's value that is nested too deep, or that holds too long a number."""
    _check_depth(value, place)
    for item in chain.from_iterable(_levels(value)):
        if (
            _LONG_NUMBER.search(item)
            if isinstance(item, str)
            else isinstance(item, int) and abs(item) >= 10**MOST_DIGITS
        ):
            raise too_long(place)


def too_deep(place: str) -> InputError:
    return InputError(f"{place} is nested more than {MOST_DEPTH} deep, which is the limit; write it flat.")


def too_long(place: str, digits: int = MOST_DIGITS) -> InputError:
    return InputError(f"{place} has a number beyond the limit of {digits:,} digits; correct that number.")


def _check_depth(value: Any, place: str) -> None:
    if any(islice(_levels(value), MOST_DEPTH + 1, None)):
        raise too_deep(place)


def _levels(value: Any) -> Iterator[list[Any]]:
    """Yield the value, then all that it holds, then all that those hold, without recursion."""
    level = [value]
    while level:
        yield level
        holders = (one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list))
        level = list(chain.from_iterable(holders))

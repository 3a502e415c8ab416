"""Loading an entry of any format, with what an earlier format lacks filled in."""

from dataclasses import fields
from functools import lru_cache
from typing import Any, TypeVar

from pmlbench.data.table import TableOptions
from pmlbench.store.record import Entry, Origin, Record

Kind = TypeVar("Kind", bound=Entry)


def load(kind: type[Kind], content: dict[str, Any]) -> Kind:
    entry = kind.model_validate(content)
    if isinstance(entry, Record) and entry.origin is None and entry.arguments:
        # Past pydantic, so that the record is written again with exactly the fields that it came with.
        vars(entry)["origin"] = _origin(entry.arguments)
    return entry


@lru_cache(maxsize=1024)
def _origin(arguments: tuple[str, ...]) -> Origin:
    """Formats 1 and 2 kept a run's origin only as flags."""
    words = [word.removeprefix("--").partition("=") for word in arguments]
    flags = {key.replace("-", "_"): value if equals else True for key, equals, value in words}

    def among(*keys: str) -> dict[str, Any]:
        return {key: flags[key] for key in keys if key in flags}

    options = among("difficult", "skip_broken") | {"table": among(*(field.name for field in fields(TableOptions)))}
    return Origin.model_validate(
        {
            "data": {"dataset": flags.get("dataset", ""), "options": options, **among("backbone", "normalization")},
            "pool": "pool" in flags,
            "settings": dict(value.partition("=")[::2] for key, _, value in words if key == "set"),
            "plugins": [value for key, _, value in words if key == "plugin"],
        }
    )

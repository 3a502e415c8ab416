"""The types of hyper-parameters, their checks, and the distributions that a search draws them from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import Annotated, Any, Literal, Protocol, get_type_hints

import numpy as np
from annotated_types import Ge, Gt, Le, Lt
from pydantic import ConfigDict, TypeAdapter, ValidationError

from pmlbench.errors import InputError, unknown_name

Auto = Literal["auto"]
Count = Annotated[int, Ge(1)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Fraction = Annotated[float, Ge(0), Le(1)]
ProperFraction = Annotated[float, Ge(0), Lt(1)]

Track = Literal["finetune", "frozen", "tabular"]
Scaling = Literal["auto", "standard", "min-max", "unit", "none"]
# What a backbone's tokens have as their mean: that of its last map, or what its head pools, such as a class token.
Pooling = Literal["mean", "head", "both"]
Normalization = Literal["backbone", "none"]
Precision = Literal["float32", "bfloat16", "float16"]
OptimizerName = Literal["adam", "adamw", "sgd"]
Schedule = Literal["constant", "cosine", "one-cycle"]


@dataclass(frozen=True)
class KeyOf:
    """Marks a hyper-parameter whose values are the keys of a class attribute, so that a subclass can add some."""

    attribute: str

    def table(self, method: type) -> Mapping[str, Any]:
        """Return that attribute, passing over a plugin's field of the same name, such as a number of `heads`."""
        values = (vars(base).get(self.attribute) for base in method.__mro__)
        return next(value for value in values if isinstance(value, Mapping))


class Distribution(Protocol):
    def quantile(self, share: float) -> Any:
        """Return the value that a uniform draw `share`, in [0, 1), stands for."""


@dataclass(frozen=True)
class Uniform:
    """Any number between `low` and `high`."""

    low: float
    high: float

    def quantile(self, share: float) -> float:
        return _rounded(self.low + share * (self.high - self.low))

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"


@dataclass(frozen=True)
class LogUniform:
    """Any number between `low` and `high`, each order of magnitude as likely as the next."""

    low: float
    high: float

    def quantile(self, share: float) -> float:
        return _rounded(self.low * math.exp(share * math.log(self.high / self.low)))

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}, log scale"


class Choice:
    """One of the given values."""

    def __init__(self, *values: Any) -> None:
        self.values = values

    def quantile(self, share: float) -> Any:
        return self.values[int(share * len(self.values))]

    def __str__(self) -> str:
        return ", ".join(map(show, self.values))


@dataclass(frozen=True, kw_only=True)
class ByTrack:
    """One distribution for both image tracks, and another for the tabular track."""

    images: Distribution
    tables: Distribution

    def quantile(self, share: float) -> Any:
        """Return the image tracks' value. The runner picks a track's own distribution first."""
        return self.images.quantile(share)

    def __str__(self) -> str:
        return f"{self.images}; on tables, {self.tables}"


def on_track(space: Mapping[str, Distribution], track: Track) -> dict[str, Distribution]:
    """Return a search space as it is on one track."""
    return {
        key: (one.tables if track == "tabular" else one.images) if isinstance(one, ByTrack) else one
        for key, one in space.items()
    }


def show(value: Any) -> str:
    """Write a value as `--set` takes it."""
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def checked(method: type, name: str, values: dict[str, Any]) -> dict[str, Any]:
    """Return `values` in the types that the fields of `method` declare, reading text such as "1e-3"."""
    adapters = _adapters(method)
    result = {}
    for key, value in values.items():
        if key not in adapters:
            raise unknown_name(f"{name} hyper-parameter", key, adapters)
        try:
            result[key] = _convert(adapters[key], value)
        except ValidationError as error:
            rules = dict.fromkeys(item["msg"].removeprefix("Input should be ") for item in error.errors())
            raise InputError(f"{name}: {key} is {value!r}; it must be {' or '.join(rules)}.") from None
    return result


def _convert(adapter: TypeAdapter[Any], value: Any) -> Any:
    try:
        return adapter.validate_python(value.item() if isinstance(value, np.generic) else value)
    except ValidationError:
        if not isinstance(value, str):
            raise
        return adapter.validate_python(None if value.lower() == "none" else value.lower())


def declared_types(method: type) -> dict[str, Any]:
    """Return the type of each field of `method`."""
    hints = get_type_hints(method, include_extras=True)
    for name, hint in hints.items():
        for mark in getattr(hint, "__metadata__", ()):
            if isinstance(mark, KeyOf):
                hints[name] = Literal[tuple(mark.table(method))]
    return hints


@cache
def _adapters(method: type) -> dict[str, TypeAdapter[Any]]:
    hints = declared_types(method)
    config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
    return {field.name: TypeAdapter(hints[field.name], config=config) for field in fields(method)}


def _rounded(value: float) -> float:
    # Three digits read well, and keep the last bit of a platform's `exp` out of a run's identity.
    return float(f"{value:.3g}")

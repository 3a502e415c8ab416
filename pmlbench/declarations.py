"""Holding what a plugin's class declares, and what its hooks return, to the types that its base class states.

A value whose meaning is plain, such as a string for a path, is converted. Any other is refused.
"""

import inspect
import os
import reprlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from functools import cache, wraps
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from pmlbench.errors import InputError
from pmlbench.hyperparameters import Choice

# Each name has the cure for a wrong value.
_ATTRIBUTES = {
    "accelerators": 'give () for the CPU alone, ("cuda",) or ("cuda", "mps")',
    "authors_scaling": 'give "auto", "standard", "min-max", "unit", "none" or None',
    "card": "give a pmlbench.Card",
    "early_trials": 'give a list of settings, such as [{"lr": 0.1}]',
    "pretraining": "give a pmlbench.Pretraining",
    "search_space": "give a dict with a pmlbench.Uniform, LogUniform or Choice for each hyper-parameter",
    "takes": 'give "features" or "tokens"',
    "version": "give a whole number",
    "views": 'give a tuple of "plain", "weak" or "strong"',
}
_HOOKS = {
    "build_optimizers": "return a list of torch optimisers",
    "declines": "return the reason as a sentence, or None",
    "defaults": "return super().defaults(track), joined with a dict of your own",
    "files": 'return a dict from hyper-parameter to path, such as {"weights": Path(self.weights)}',
    "footnotes": "return a list of sentences",
    "is_oracle": "return True or False",
    "phases": "return a list of pmlbench.Phase",
    "resolve": "return the dict that super().resolve(track) gave, with your changes",
    "track_settings": "return a dict from hyper-parameter to value",
    "unused_in_first_phase": "return a set of names of hyper-parameters",
}
_FOR_NONE = {"files": (), "footnotes": (), "is_oracle": False, "track_settings": {}, "unused_in_first_phase": ()}
_DECORATORS = {property: "@property ", classmethod: "@classmethod "}


class DeclarationError(InputError):
    """A method's attribute, or what its hook returned, has the wrong type."""


def hold_to_types(method: type, name: str) -> None:
    """Convert the attributes that a plugin sets, and make its hooks convert what they return."""
    if not is_dataclass(method):
        raise DeclarationError(f"{name} is not a method; derive it from pmlbench.Method or pmlbench.DeepMethod.")
    for key in sorted({*_ATTRIBUTES, *_HOOKS} - {field.name for field in fields(method)}):
        having = [base for base in method.__mro__ if key in vars(base)]
        ours = [base for base in having if base.__module__.startswith("pmlbench.")]
        if not ours or having[0] in ours:
            continue
        written = vars(having[0])[key]
        if key in _HOOKS:
            setattr(having[0], key, _converting(name, key, written, vars(ours[-1])[key]))
        else:
            hint = get_args(get_type_hints(ours[-1])[key])[0]  # inside ClassVar
            setattr(having[0], key, _attribute(name, key, written, hint))


def _attribute(name: str, key: str, value: Any, hint: Any) -> Any:
    place, cure = f"{name}: {key} is", _ATTRIBUTES[key]
    if key == "search_space":
        space = _converted({} if value is None else value, dict[str, Any], place, cure)
        return {entry: _distribution(one, f'{name}: search_space["{entry}"] is') for entry, one in space.items()}
    value = _converted(value, hint, place, cure)
    if key == "accelerators" and not set(value) <= {"cuda", "mps"}:
        raise _error(place, value, cure)
    if key != "card":
        return value
    parts = {
        part: _converted(
            getattr(value, part), kind, f"{name}: card.{part} is", f"give {inspect.formatannotation(kind)}"
        )
        for part, kind in get_type_hints(hint).items()
    }
    return replace(value, **parts)


def _distribution(value: Any, place: str) -> Any:
    if isinstance(value, list | range | np.ndarray) and len(value):  # as in scikit-learn; a tuple may mean a range
        return Choice(*np.asarray(value, object).tolist())
    if isinstance(value, type) or not hasattr(value, "quantile"):
        raise _error(place, value, "give pmlbench.Uniform(low, high), LogUniform(low, high) or Choice(a, b, ...)")
    return value


def _converting(name: str, key: str, written: Any, stated: Any) -> Any:
    """Return the hook as it was `written`, with its result held to the type of the base's `stated` one."""
    function, model = _function_of(written), _function_of(stated)
    arguments, decorator = [*inspect.signature(model).parameters], _DECORATORS.get(type(stated), "")
    if isinstance(stated, property) and not callable(function):  # a constant
        return _converted(written, bool, f"{name}: {key} is", "give True or False")
    if not _can_stand_for(written, stated, arguments):
        raise DeclarationError(
            f"{name}: {key} cannot be called as written; "
            f"write `{decorator}def {key}({', '.join(arguments)})`, and {_HOOKS[key]}."
        )
    if getattr(function, "converts", False):  # for another class that inherits it
        return written
    skipped = int(isinstance(written, staticmethod))  # which takes no `self`

    @wraps(function)
    def hook(*given: Any, **keywords: Any) -> Any:
        return _result(given[0], key, function(*given[skipped:], **keywords), model)

    vars(hook)["converts"] = True
    if isinstance(written, property):
        return written.getter(hook)
    return classmethod(hook) if isinstance(written, classmethod | staticmethod) else hook


def _function_of(hook: Any) -> Any:
    return hook.fget if isinstance(hook, property) else getattr(hook, "__func__", hook)


def _can_stand_for(written: Any, stated: Any, arguments: list[str]) -> bool:
    if isinstance(written, property) != isinstance(stated, property):
        return False
    if isinstance(stated, classmethod) and not isinstance(written, classmethod | staticmethod):
        return False
    try:
        inspect.signature(_function_of(written)).bind(*arguments[isinstance(written, staticmethod) :])
    except TypeError:
        return False
    return True


def _result(method: Any, key: str, value: Any, model: Callable[..., Any]) -> Any:
    place, cure = f"{method.name}: {key}() returned", _HOOKS[key]
    value = _FOR_NONE.get(key) if value is None else value
    if key == "declines" and isinstance(value, bool | np.bool_):
        return "a problem of this size is too large for it." if value else None
    if key == "files":
        if not isinstance(value, Mapping):
            value = _by_hyperparameter(method, _converted(value, list[Path], place, cure))
        value = {entry: path for entry, path in value.items() if path is not None}
    return _converted(value, get_type_hints(model)["return"], place, cure)


def _by_hyperparameter(method: Any, paths: list[Path]) -> dict[str, Path]:
    """Name each file by the hyper-parameter that holds its path, or else by its place in the list."""
    settings = {field.name: getattr(method, field.name, None) for field in fields(method)}
    keys = {Path(value): key for key, value in settings.items() if isinstance(value, str | os.PathLike)}
    return {keys.get(path, f"file {number}"): path for number, path in enumerate(paths, 1)}


def _converted(value: Any, hint: Any, place: str, cure: str) -> Any:
    if isinstance(value, set | frozenset):  # whose order differs between processes
        value = sorted(value, key=repr)
    value, origin = list(value) if isinstance(value, Iterator) else value, get_origin(hint)
    is_list = isinstance(origin, type) and issubclass(origin, Collection) and not issubclass(origin, Mapping)
    for reading in [value, *[[value]] * is_list]:  # one item stands for a list of it
        with suppress(ValidationError):
            return _adapter(hint).validate_python(reading)
    raise _error(place, value, cure)


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint, config=None if is_dataclass(hint) else ConfigDict(arbitrary_types_allowed=True))


def _error(place: str, value: Any, cure: str) -> DeclarationError:
    return DeclarationError(f"{place} {reprlib.repr(value)}; {cure}.")

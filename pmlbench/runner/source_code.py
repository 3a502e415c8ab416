"""A digest of the code that a plugin's results depend on, so that an edit of any part makes its runs stale."""

import ast
import dis
import inspect
import itertools
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from site import getsitepackages, getusersitepackages
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from sklearn.base import BaseEstimator

from pmlbench.deep.method import DeepMethod
from pmlbench.digests import digest_array, digest_file, digest_json
from pmlbench.errors import InputError
from pmlbench.method import Method
from pmlbench.registry import registered_by

_LIBRARIES = [
    Path(folder).resolve() for folder in (sysconfig.get_path("stdlib"), *getsitepackages(), getusersitepackages())
]
_WRAPPERS = ("__func__", "__wrapped__")
_GROWING = {"append", "extend", "add", "insert", "update", "setdefault"}

# Each module's spec and digest, when it was first seen.
_loaded: WeakKeyDictionary[ModuleType, tuple[Any, str]] = WeakKeyDictionary()


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("pmlbench.")


def has_file(kind: type) -> bool:
    """A class that was typed into a notebook has none."""
    return _file_of(sys.modules.get(kind.__module__)) is not None


def source_digest(method: type[Method]) -> str:
    """Digest a method's code. Built-in code is versioned, so a plugin's digest leaves it out."""
    if is_built_in(method):
        modules = [
            sys.modules[base.__module__] for base in method.__mro__ if base.__module__.startswith("pmlbench.methods.")
        ]
        return digest_json(sorted({digest_file(path) for module in modules if (path := _file_of(module))}))
    walk = _Walk()
    typed = [digest_json(walk.describe(base)) for base in plugin_classes(method) if not has_file(base)]
    files = plugin_files(method) | walk.files
    # When the core takes the name of a plugin's field, the same source trains in another way.
    return digest_json(sorted({*itertools.starmap(_digest_as_loaded, files.items()), *typed, *taken_fields(method)}))


def plugin_classes(method: type[Method]) -> list[type]:
    """Return the method's class and its bases, without the built-in ones."""
    return [base for base in method.__mro__ if issubclass(base, Method) and not is_built_in(base)]


def plugin_files(method: type[Method]) -> dict[str, Path]:
    """Return the files that define or register a method, and those that they import, by module."""
    modules = [*(sys.modules.get(base.__module__) for base in plugin_classes(method)), registered_by.get(method)]
    return {name: path for module in modules for name, path in files_used_by(module).items()}


def taken_fields(method: type[Method]) -> set[str]:
    """Return a deep plugin's typed fields that have the name of one of the core's later hyper-parameters."""
    declared = {key for base in plugin_classes(method) for key in inspect.get_annotations(base)}
    return declared & DeepMethod.added_later.keys() if issubclass(method, DeepMethod) else set()


def _digest_as_loaded(name: str, path: Path) -> str:
    """Digest a module's file. Refuse one that has changed since it was imported: this process has its earlier code."""
    digest, module = digest_file(path), sys.modules.get(name)
    if module is None:
        return digest
    spec, earlier = _loaded.get(module, (None, ""))
    if not earlier or spec is not module.__spec__:  # a reload gives it a new spec
        _loaded[module] = module.__spec__, digest
    elif earlier != digest and name != "__main__":
        raise InputError(f"{path} has changed since it was imported; call importlib.reload({name}), or restart Python.")
    return _loaded[module][1]


def files_used_by(module: ModuleType | None) -> dict[str, Path]:
    """Return a module's file, and those that it imports at any depth, by name. Installed libraries are left out."""
    path = _file_of(module)
    if module is None or path is None:
        return {}
    found, package = {module.__name__: path}, module.__name__.partition(".")[0]
    waiting = [(path, module.__package__ or "")]
    while waiting:
        for name in _imported_names(*waiting.pop()):
            top = name.partition(".")[0]
            if name in found or top == "pmlbench" or top in sys.stdlib_module_names or not (file := _find(name)):
                continue
            if top == package or not _is_library(file):
                found[name] = file
                waiting.append((file, name if file.stem == "__init__" else name.rpartition(".")[0]))
    return found


def _imported_names(path: Path, package: str) -> Iterator[str]:
    """Yield whatever may be a module in a file's import statements, those inside functions too."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # a compiled module, or one whose own import will say what is wrong
        return
    for node in ast.walk(tree):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom) and node.level <= package.count(".") + bool(package):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{parent}.{alias.name}" for alias in node.names]
        for parts in (name.split(".") for name in names):
            yield from (".".join(parts[:length]) for length in range(1, len(parts) + 1))


def _find(name: str) -> Path | None:
    """Return a module's file without running any of its code."""
    if name in sys.modules:
        return _file_of(sys.modules[name])
    folders, spec = sys.path, None
    for part in name.split("."):
        if not (spec := PathFinder.find_spec(part, folders)):
            return None
        folders = list(spec.submodule_search_locations or [])
    return Path(spec.origin) if spec and spec.origin else None


def _file_of(module: ModuleType | None) -> Path | None:
    path = Path(getattr(module, "__file__", None) or "")
    return path if path.is_file() else None


def _is_library(path: Path) -> bool:
    return any(map(path.resolve().is_relative_to, _LIBRARIES))


class _Walk:
    """Describes what has no file by its values: its code, and all that the code refers to."""

    def __init__(self) -> None:
        self.files: dict[str, Path] = {}
        self._seen: dict[int, Any] = {}  # the values are kept, so that no id is used twice

    def describe(self, value: Any) -> Any:
        match value:
            case None | bool() | int() | float() | complex() | str() | bytes() | Path() | np.generic():
                return repr(value)
            case tuple():
                return [*map(self.describe, value)]
            case set() | frozenset():
                return sorted(digest_json(self.describe(item)) for item in value)
            case _ if id(value) in self._seen:
                return "seen"
        self._seen[id(value)] = value
        match value:
            case list():
                return self.describe(tuple(value))
            case dict():
                return self.describe(tuple(value.items()))
            case np.ndarray() if value.dtype != object:
                return digest_array(value)
            case torch.Tensor() if value.layout == torch.strided:
                return digest_array(value.detach().cpu().double().numpy())
            case BuiltinFunctionType() | np.ufunc():
                return value.__name__
            case CodeType():
                return [value.co_code.hex(), value.co_names, self.describe(value.co_consts)]
            case ModuleType():
                return self._named(value, value.__name__)
            case FunctionType() | type():
                return self._definition(value)
            case BaseEstimator():
                return self.describe((type(value), value.get_params(deep=False)))
            case property():
                return self.describe((value.fget, value.fset))
        # A decorator's result, or a method.
        if inner := [getattr(value, name) for name in _WRAPPERS if name in dir(value)]:
            return self.describe((*inner, getattr(value, "__self__", None)))
        with suppress(Exception):  # what cannot be pickled, such as an open file, is known by its type alone
            parts = value.__reduce_ex__(4)  # all that would make a copy of it
            if not isinstance(parts, str):
                parts = (*parts[:3], *(list(items or ()) for items in parts[3:5]))
            return self.describe((type(value), parts))
        return self.describe(type(value))

    def _definition(self, value: FunctionType | type) -> Any:
        module = sys.modules.get(value.__module__)
        if _file_of(module) or (value.__module__ or "").partition(".")[0] in sys.stdlib_module_names:
            return self._named(module, value.__qualname__)
        if isinstance(value, type):
            written = {key: item for key, item in vars(value).items() if _is_written(key, item)}
            return self.describe((value.__bases__, written))
        cells = [cell.cell_contents for cell in value.__closure__ or () if "empty" not in repr(cell)]
        for name in _imports_of(value.__code__):
            if (file := _find(name)) and not name.startswith("pmlbench") and not _is_library(file):
                self.files |= {name: file} | files_used_by(sys.modules.get(name))
        read = {name: value.__globals__[name] for name in _globals_read(value) if name in value.__globals__}
        return self.describe((value.__code__, value.__defaults__, value.__kwdefaults__, cells, read))

    def _named(self, module: ModuleType | None, name: str) -> str:
        path = _file_of(module)
        if module and path and module.__name__.partition(".")[0] != "pmlbench" and not _is_library(path):
            self.files |= files_used_by(module)
        return name


def _is_written(key: str, value: Any) -> bool:
    """Python and the dataclass decorator add attributes of their own, which need not be the same in each process."""
    return not key.startswith(("__", "_abc")) or (isinstance(value, FunctionType) and key != "__repr__")


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _imports_of(code: CodeType) -> list[str]:
    return [step.argval for step in _instructions(code) if step.opname == "IMPORT_NAME" and step.argval]


def _globals_read(function: FunctionType) -> list[str]:
    """Return the global names that a function reads, without those that it writes to: they are its output."""
    steps = list(_instructions(function.__code__))
    read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    written = {step.argval for step in steps if step.opname == "STORE_GLOBAL"}
    grown = {
        step.argval
        for step, following in itertools.pairwise(steps)
        if step.opname == "LOAD_GLOBAL"
        and isinstance(function.__globals__.get(step.argval), list | dict | set)
        and following.opname in ("LOAD_METHOD", "LOAD_ATTR")
        and following.argval in _GROWING
    }
    return sorted(read - written - grown)

"""Finding methods, data sets and noise protocols by name."""

import importlib
import importlib.util
import logging
import pkgutil
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from pmlbench.errors import InputError, unknown_name

if TYPE_CHECKING:
    from pmlbench.method import Method

logger = logging.getLogger(__name__)

Entry = TypeVar("Entry")
MethodType = TypeVar("MethodType", bound="type[Method]")


class Registry(Generic[Entry]):
    """Named entries, from the modules of a built-in package and from the entry-point `group`, by default its name."""

    def __init__(self, kind: str, package: str, *, group: str = "", otherwise: str = "") -> None:
        self._kind, self._package, self._group, self._otherwise = kind, package, group or package, otherwise
        self._entries: dict[str, Entry] = {}
        self._discovered = False

    def adding(self, name: str) -> Callable[[Any], Any]:
        """Return a class decorator that registers a class, and tells it its name."""

        def decorate(entry: Any) -> Any:
            self._add(name, entry)
            entry.name = name
            return entry

        return decorate

    def _add(self, name: str, entry: Entry) -> None:
        """A name is not replaced by accident. The same definition may be run again, as in a notebook."""
        if not _origin(entry).startswith(f"{self._package}."):
            self._discover()  # built-in names come first, so that a clash is blamed on the newcomer
        present = self._entries.get(name.lower())
        if present is not None and _origin(present) != _origin(entry):
            raise InputError(f'the {self._kind} name "{name}" is taken by {_origin(present)}; pick another.')
        self._entries[name.lower()] = entry

    def get(self, name: str) -> Entry:
        if name not in self:
            raise unknown_name(self._kind, name, self._entries, otherwise=self._otherwise)
        return self._entries[name.lower()]

    def names(self) -> list[str]:
        self._discover()
        return sorted(self._entries)

    def loaded(self) -> set[Entry]:
        """Return the entries so far. Unlike `names`, this imports nothing."""
        return set(self._entries.values())

    def __contains__(self, name: str) -> bool:
        self._discover()
        return name.lower() in self._entries

    def _discover(self) -> None:
        if self._discovered:
            return
        self._discovered = True
        package = importlib.import_module(self._package)
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{self._package}.{module.name}")
        for point in entry_points(group=self._group):
            try:
                point.load()
            except (Exception, SystemExit) as error:  # someone else's broken package must not stop every command
                logger.warning('the plugin "%s" was not loaded: %r', point.name, error)


def _origin(entry: Any) -> str:
    return f"{entry.__module__}.{entry.__qualname__}"


methods: "Registry[type[Method]]" = Registry(
    "method", "pmlbench.methods", otherwise="list all names with `pmlbench methods`"
)
registered_by: "WeakKeyDictionary[type, ModuleType]" = WeakKeyDictionary()  # a plugin file may import its class


def register(name: str) -> Callable[[MethodType], MethodType]:
    """Return a class decorator that makes a method available as `name`, in any letter case."""
    from pmlbench.declarations import hold_to_types

    def decorate(method: MethodType) -> MethodType:
        hold_to_types(method, name)
        return methods.adding(name)(method)

    return decorate


def list_methods() -> list[str]:
    """Return the name of every registered method, sorted."""
    return [methods.get(name).name for name in methods.names()]


def create(name: str, /, **hyperparameters: Any) -> "Method":
    """Return an unfitted method. An unknown name or a bad value raises `InputError`."""
    from pmlbench.hyperparameters import checked

    method = methods.get(name)
    return method(**checked(method, method.name, hyperparameters))


def load_plugins(paths: Iterable[Path | str]) -> None:
    """Run Python files, so that whatever they register can be found by name."""
    for _ in load_each_plugin(paths):
        pass


def load_each_plugin(paths: Iterable[Path | str]) -> Iterator[ModuleType]:
    """Run each file, and yield it as a module before the next is run."""
    stems: Counter[str] = Counter()
    for path in dict.fromkeys(Path(path).expanduser().resolve() for path in paths):
        stems[path.stem] += 1
        before = methods.loaded()
        module = _load_plugin(path, f"pmlbench_plugin_{stems[path.stem]}_{path.stem.replace('.', '_')}")
        added = [one for one in methods.loaded() - before if not one.__module__.startswith("pmlbench.")]
        registered_by.update(dict.fromkeys(added, module))
        yield module


def _load_plugin(path: Path, name: str) -> ModuleType:
    if not path.is_file():
        raise InputError(f"the plugin {path} does not exist; give the path of a Python file.")
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise InputError(f"the plugin {path} is not a Python file; give one that ends in .py.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:  # so that it can import the files beside it
        sys.path.append(str(path.parent))
    try:
        # Compiled afresh: cached bytecode misses an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except InputError as error:
        raise InputError(f"the plugin {path} failed to load: {error}") from error
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f" at line {lines[-1]}" if lines else ""
        raise InputError(f"the plugin {path} failed{place} ({type(error).__name__}: {error}); correct it.") from error
    return module

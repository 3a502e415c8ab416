"""Which kinds of GPU a method computes on: as its class declares, or else as far as a plugin's code can reach one."""

import dis
import re
import sys
from functools import partial
from logging import Logger
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

from pmlbench.deep.method import DeepMethod
from pmlbench.method import ACCELERATORS, Method
from pmlbench.runner.source_code import files_used_by, is_built_in

# These stay on the CPU unless their caller names a device. Any other library may find a GPU by itself, as JAX does.
_CPU_LIBRARIES = {"cvxpy", "joblib", "numpy", "pandas", "pmlbench", "scipy", "sklearn", "torch"}
# `pmlbench.create` makes a method whose device is "auto".
_DEVICE_WORD = re.compile(r"(?<![a-z])(accelerator|cuda|device|gpu|mps)s?(?![a-z])|^create$", re.IGNORECASE)


def accelerators_of(method: type[Method]) -> tuple[str, ...]:
    """A base class's declaration speaks for its own code, and not for what a subclass adds."""
    for base in method.__mro__:
        if isinstance(declared := vars(base).get("accelerators"), tuple):
            return declared
        if base is DeepMethod or (not is_built_in(base) and _Search(method, base).finds_gpu(base)):
            break
    return ACCELERATORS


def device_for(method: type[Method], offered: torch.device) -> torch.device:
    """Return the offered device, or the CPU if the method would not compute there."""
    return offered if offered.type == "cpu" or offered.type in accelerators_of(method) else torch.device("cpu")


class _Search:
    """Goes through one class of a plugin, and all that it refers to. What cannot be read counts as using a GPU."""

    def __init__(self, method: type[Method], base: type) -> None:
        modules = {one.__module__ for one in method.__mro__ if issubclass(one, Method) and not is_built_in(one)}
        self._own = modules.union(*(files_used_by(sys.modules.get(name)) for name in modules))
        # The other bases have their own turn. The values are kept, so that no id is used twice.
        self._seen: dict[int, Any] = {id(one): one for one in method.__mro__ if one is not base}

    def finds_gpu(self, value: Any) -> bool:
        if id(value) in self._seen:
            return False
        self._seen[id(value)] = value
        match value:
            case str():  # a name or a key, and no sentence
                return " " not in value and bool(_DEVICE_WORD.search(value))
            case tuple() | list() | set() | frozenset():
                return any(map(self.finds_gpu, value))
            case dict():
                return self.finds_gpu([*value.items()])
            case torch.device():
                return value.type != "cpu"
            case Logger():  # it leads to every other logger, such as torch.cuda
                return False
            case property():
                return self.finds_gpu(value.fget)
            case classmethod() | staticmethod() | MethodType():
                return self.finds_gpu(value.__func__)
            case partial():
                return self.finds_gpu((value.func, value.args, value.keywords))
            case CodeType():
                imported = [step.argval for step in dis.get_instructions(value) if step.opname == "IMPORT_NAME"]
                return not all(map(_stays_on_cpu, imported)) or self.finds_gpu((value.co_names, value.co_consts))
            case ModuleType():
                return self._in_definition(value.__name__, value)
            case type() if is_built_in(value) and issubclass(value, Method):
                return bool(accelerators_of(value))
            case type() | FunctionType():
                return self._in_definition(value.__module__, value)
        return self.finds_gpu((type(value), getattr(value, "__dict__", None)))

    def _in_definition(self, module: str, value: Any) -> bool:
        if module not in self._own:
            return not _stays_on_cpu(module)
        if isinstance(value, FunctionType):
            if hasattr(value, "__wrapped__"):  # a decorator's own code is no part of the plugin
                return self.finds_gpu(value.__wrapped__)
            read = [value.__globals__.get(name) for name in _names_in(value.__code__)]
            cells = [cell.cell_contents for cell in value.__closure__ or () if "empty" not in repr(cell)]
            return self.finds_gpu((value.__code__, value.__defaults__, value.__kwdefaults__, cells, read))
        # The `__init__` that a dataclass writes names every field, and so `device`.
        is_helper = isinstance(value, type) and not issubclass(value, Method)
        written = {
            key: item
            for key, item in vars(value).items()
            if not key.startswith("__") or (is_helper and isinstance(item, FunctionType))
        }
        return self.finds_gpu((written, getattr(value, "__bases__", ())))


def _stays_on_cpu(module: str) -> bool:
    package = module.partition(".")[0]
    return package in _CPU_LIBRARIES or package in sys.stdlib_module_names


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(one) for one in code.co_consts if isinstance(one, CodeType)))

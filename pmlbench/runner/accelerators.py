"""Which kinds of GPU a method computes on: as its class declares, or else any that a plugin's files may reach."""

import ast
import sys
from pathlib import Path

import torch

from pmlbench.method import ACCELERATORS, Method
from pmlbench.runner.source_code import has_file, plugin_classes, plugin_files

# Any other library may use a GPU, as torch and JAX do.
_CPU_LIBRARIES = {"cvxpy", "joblib", "numpy", "pandas", "pmlbench", "scipy", "sklearn", *sys.stdlib_module_names}
_DEVICE_NAMES = {"device", "choose_device", "create"}  # `pmlbench.create` makes a method whose device is "auto"


def declares_accelerators(method: type[Method]) -> bool:
    return any("accelerators" in vars(base) for base in method.__mro__ if base is not Method)


def accelerators_of(method: type[Method]) -> tuple[str, ...]:
    if declares_accelerators(method):
        return method.accelerators
    if not all(map(has_file, plugin_classes(method))):  # typed into a notebook, so there is nothing to read
        return ACCELERATORS
    files = plugin_files(method)
    harmless = _CPU_LIBRARIES | {name.partition(".")[0] for name in files}
    return ACCELERATORS if any(_may_use_gpu(path, harmless) for path in files.values()) else ()


def device_for(method: type[Method], offered: torch.device) -> torch.device:
    """Return the offered device, or the CPU if the method would not compute there."""
    return offered if offered.type == "cpu" or offered.type in accelerators_of(method) else torch.device("cpu")


def _may_use_gpu(path: Path, harmless: set[str]) -> bool:
    """Return whether a file names a device, or imports a package that is not among the `harmless` ones."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # a compiled module
        return True
    imported, named = set[str](), set[str]()
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                imported.update(alias.name for alias in aliases)
            case ast.ImportFrom(module=str(module), level=0):
                imported.add(module)
            case ast.Attribute(attr=name) | ast.Name(id=name) | ast.Constant(value=str(name)):
                named.add(name)
    return bool(named & _DEVICE_NAMES or {module.partition(".")[0] for module in imported} - harmless)

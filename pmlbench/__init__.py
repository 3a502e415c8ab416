"""A benchmark for partial multi-label learning. The names in `__all__` are the stable interface."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# A wheel holds `methods` and `datasets` inside this package; a checkout holds them beside it.
if not (Path(__file__).parent / "methods").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

if TYPE_CHECKING:
    from pmlbench.auditing.judging import Audit, audit
    from pmlbench.blocks.heads import Output
    from pmlbench.data.dataset import Dataset
    from pmlbench.data.formats import read_table
    from pmlbench.data.sources import Source, register_dataset
    from pmlbench.data.texts import Texts
    from pmlbench.deep.hooks import Batch, Epoch, Phase, Step, Task
    from pmlbench.deep.method import DeepMethod
    from pmlbench.errors import InputError
    from pmlbench.hyperparameters import Choice, LogUniform, Uniform
    from pmlbench.method import Card, Method, Pretraining
    from pmlbench.metrics.summary import evaluate
    from pmlbench.models.model import Model
    from pmlbench.models.saving import load, save
    from pmlbench.monitor import Monitor
    from pmlbench.protocol.noise import Noise, add_noise, register_noise
    from pmlbench.registry import create, list_methods, register
    from pmlbench.report.interface import compare, leaderboard, paper
    from pmlbench.report.results import load_results
    from pmlbench.runner.interface import run

__all__ = [
    "Audit",
    "Batch",
    "Card",
    "Choice",
    "Dataset",
    "DeepMethod",
    "Epoch",
    "InputError",
    "LogUniform",
    "Method",
    "Model",
    "Monitor",
    "Noise",
    "Output",
    "Phase",
    "Pretraining",
    "Source",
    "Step",
    "Task",
    "Texts",
    "Uniform",
    "add_noise",
    "audit",
    "compare",
    "create",
    "evaluate",
    "leaderboard",
    "list_methods",
    "load",
    "load_results",
    "paper",
    "read_table",
    "register",
    "register_dataset",
    "register_noise",
    "run",
    "save",
]

# Imported on first use, so that `import pmlbench` does not wait for torch.
_EXPORTS = {
    "auditing.judging": ["Audit", "audit"],
    "blocks.heads": ["Output"],
    "data.dataset": ["Dataset"],
    "data.formats": ["read_table"],
    "protocol.noise": ["Noise", "add_noise", "register_noise"],
    "data.sources": ["Source", "register_dataset"],
    "data.texts": ["Texts"],
    "deep.hooks": ["Batch", "Epoch", "Phase", "Step", "Task"],
    "deep.method": ["DeepMethod"],
    "errors": ["InputError"],
    "hyperparameters": ["Choice", "LogUniform", "Uniform"],
    "method": ["Card", "Method", "Pretraining"],
    "metrics.summary": ["evaluate"],
    "models.model": ["Model"],
    "models.saving": ["load", "save"],
    "monitor": ["Monitor"],
    "registry": ["create", "list_methods", "register"],
    "report.interface": ["compare", "leaderboard", "paper"],
    "report.results": ["load_results"],
    "runner.interface": ["run"],
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"pmlbench.{module}"), name)
    raise AttributeError(f"module 'pmlbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

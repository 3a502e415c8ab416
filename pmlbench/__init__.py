"""A benchmark for partial multi-label learning. The names in `__all__` are the stable interface."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# A wheel holds `methods` and `datasets` inside this package; a checkout holds them beside it.
if not (Path(__file__).parent / "methods").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

if TYPE_CHECKING:
    from pmlbench.auditing.judging import Audit as Audit
    from pmlbench.auditing.judging import audit as audit
    from pmlbench.blocks.heads import Output as Output
    from pmlbench.data.dataset import Dataset as Dataset
    from pmlbench.data.formats import read_table as read_table
    from pmlbench.data.sources import Source as Source
    from pmlbench.data.sources import register_dataset as register_dataset
    from pmlbench.data.texts import Texts as Texts
    from pmlbench.deep.hooks import Batch as Batch
    from pmlbench.deep.hooks import Epoch as Epoch
    from pmlbench.deep.hooks import Phase as Phase
    from pmlbench.deep.hooks import Step as Step
    from pmlbench.deep.hooks import Task as Task
    from pmlbench.deep.method import DeepMethod as DeepMethod
    from pmlbench.errors import InputError as InputError
    from pmlbench.hyperparameters import Choice as Choice
    from pmlbench.hyperparameters import LogUniform as LogUniform
    from pmlbench.hyperparameters import Uniform as Uniform
    from pmlbench.method import Card as Card
    from pmlbench.method import Method as Method
    from pmlbench.method import Pretraining as Pretraining
    from pmlbench.metrics.summary import evaluate as evaluate
    from pmlbench.models.model import Model as Model
    from pmlbench.models.saving import load as load
    from pmlbench.models.saving import save as save
    from pmlbench.monitor import Monitor as Monitor
    from pmlbench.protocol.noise import Noise as Noise
    from pmlbench.protocol.noise import add_noise as add_noise
    from pmlbench.protocol.noise import register_noise as register_noise
    from pmlbench.registry import create as create
    from pmlbench.registry import list_methods as list_methods
    from pmlbench.registry import register as register
    from pmlbench.report.interface import compare as compare
    from pmlbench.report.interface import leaderboard as leaderboard
    from pmlbench.report.interface import paper as paper
    from pmlbench.report.results import load_results as load_results
    from pmlbench.runner.interface import run as run
    from pmlbench.verdicts import Verdicts as Verdicts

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
    "verdicts": ["Verdicts"],
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"pmlbench.{module}"), name)
    raise AttributeError(f"module 'pmlbench' has no attribute {name!r}")


if not TYPE_CHECKING:  # a checker cannot compute `__all__`, and takes the imports above instead
    __all__ = sorted(name for names in _EXPORTS.values() for name in names)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]

"""A first method file."""

import json
import re
from pathlib import Path

from pmlbench.errors import InputError
from pmlbench.files import write_text
from pmlbench.registry import methods

_DEEP = '''import torch
from torch.nn.functional import binary_cross_entropy_with_logits

import pmlbench


@pmlbench.register({name})
class {identifier}(pmlbench.DeepMethod):
    """Mixes each candidate with the model's own belief in it."""

    trust: float = 0.8  # the share of a target that comes from the candidate
    search_space = {{**pmlbench.DeepMethod.search_space, "trust": pmlbench.Uniform(0.5, 1)}}

    def loss(self, output: pmlbench.Output, batch: pmlbench.Batch) -> torch.Tensor:
        confidences = output.logits.detach().sigmoid()  # [B, C]
        targets = batch.candidates * (self.trust + (1 - self.trust) * confidences)
        return binary_cross_entropy_with_logits(output.logits, targets)
'''

_SHALLOW = '''from sklearn.neighbors import KNeighborsRegressor

import pmlbench


@pmlbench.register({name})
class {identifier}(pmlbench.Method):
    """Scores a label by how often it is a candidate among a row's nearest neighbours."""

    neighbors: int = 20
    search_space = {{"neighbors": pmlbench.Choice(5, 10, 20, 50)}}

    def fit(self, features, candidates):
        rows, candidates = self.begin_fit(features, candidates)  # [n, d] and [n, C]
        self.model_ = KNeighborsRegressor(min(self.neighbors, len(rows)), algorithm="brute").fit(rows, candidates)
        return self

    def decision_function(self, features):
        return self.model_.predict(self.check_features(features))  # [n, C]
'''


def write_method(name: str, path: Path | None, *, shallow: bool) -> Path:
    if not name.strip():
        raise InputError("the name is empty; give one such as my-method.")
    if name in methods:
        raise InputError(f'the method name "{name}" is taken; pick another.')
    words = re.findall("[A-Za-z0-9]+", name)
    path = path or Path(f"{'_'.join(words).lower() or 'method'}.py")
    if path.suffix != ".py":
        raise InputError(f"{path} would not be a Python file; give an --out that ends in .py.")
    if path.exists():
        raise InputError(f"{path} exists, and is left as it is; give another --out.")
    identifier = "".join(word.capitalize() for word in words).lstrip("0123456789") + "Method"
    quoted = json.dumps(name.strip(), ensure_ascii=False)
    write_text(path, (_SHALLOW if shallow else _DEEP).format(name=quoted, identifier=identifier))
    return path

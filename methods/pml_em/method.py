"""pml-em: learn the chance of being true, through a model of how false labels become candidates.

If a false label is a candidate with probability ρ, then P(candidate | x) = ρ + (1 − ρ)·p(x), and a candidate is true
with probability p / (p + ρ(1 − p)). EM alternates between that posterior and a model fitted to it. Done naively, the
model memorises the candidates and the posterior confirms them. So here every score that judges a row comes from a
model that did not see it, which a ridge regression allows in closed form. A network, where there is one to train,
starts from that solution.
"""

from typing import Annotated, Any, Self

import numpy as np
import torch
from annotated_types import Ge
from scipy.sparse import issparse
from torch import nn

import pmlbench
from pmlbench.blocks.cross_fitting import UnitRows, random_folds
from pmlbench.blocks.encoders import one_token
from pmlbench.blocks.forward_correction import Evidence
from pmlbench.blocks.link import Link
from pmlbench.blocks.losses import weighted_bce
from pmlbench.blocks.types import Auto, Count, Floats, NonNegative, Positive, Track

from .rounds import Head, Solution, solve

_SOLVER_KEYS = ("rounds", "multiplier", "competition", "coupling", "rate_per_label")


@pmlbench.register("pml-em")
class PMLEM(pmlbench.DeepMethod):
    """Forward correction (Patrini et al., 2017) by cross-fitted EM, with noise rates estimated from the candidates.

    `noise_rates_` [C] holds those rates.
    """

    card = pmlbench.Card(
        title="pml-em",
        link="https://arxiv.org/abs/1609.03683",
        cost="O(ndm + folds·m³), where m = min(n, d); on large sparse features, linear in their entries and in C",
        checked="scikit-learn's ridge regression, hand arithmetic, and data with known noise rates",
        citation='The loss is from Patrini, Rozza, Menon, Nock and Qu, "Making Deep Neural Networks Robust to Label '
        "Noise: a Loss Correction Approach\", CVPR 2017. The rest is this project's own",
        family="deep, noise model",
        developed_on=("cal500", "bibtex", "yeast-bp", "voc2007", "voc2007-tagged", "voc2007-top5"),
        differences=(
            "It is the benchmark's own method. It was developed on VOC2007's training images and on CAL500, bibtex "
            "and YeastBP, and frozen before it met any test set of a board.",
            "It assumes that whether a false label is a candidate depends on the label alone. Under co-occurrence or "
            "instance noise it takes predictable false candidates for true, so its rates are mostly too low and its "
            "probabilities too high.",
            "It assumes that a label is absent from most of the rows that it finds least likely.",
            "On tables of a few hundred rows its rates and probabilities are rough. It loses on yeast, and on "
            "genbase under instance noise.",
            "On fixed features it is a linear model with a small link, and takes no gradient step.",
            "Like ridge, it chooses its own strength by cross-validation on the candidates, outside the tuning budget.",
        ),
    )
    search_space = {
        "lr": pmlbench.LogUniform(3e-5, 3e-3),
        "multiplier": pmlbench.LogUniform(0.3, 3),
        "coupling": pmlbench.LogUniform(0.2, 1.5),
    }

    accepts_sparse = judges_sparse = True

    rounds: Count = 3  # of EM; the first fits the candidates themselves
    folds: Annotated[int, Ge(2)] = 5
    multiplier: Positive = 1.0  # on the ridge strength that cross-validation finds
    competition: bool = True  # let a label depend on the total probability of the others
    coupling: NonNegative = 0.75  # prior deviation of one label's effect on another's log-odds
    rate_per_label: bool = True  # false gives all labels one noise rate
    refine: bool | Auto = "auto"  # then train by gradient; "auto" does when there is a backbone or a decoder to train

    def resolve(self, track: Track) -> dict[str, Any]:
        settings = super().resolve(track)
        if settings["head"] != "linear" and not settings["refine"]:
            raise pmlbench.InputError(f"{self.name}: only a linear head has a closed form; set refine=true.")
        return settings

    def defaults(self, track: Track) -> dict[str, Any]:
        linear = self.head == "linear"
        # The closed form is its warm start, and `before_epoch` sees to batch normalisation.
        recipe: dict[str, Any] = {"warm_start": False, "head_lr": None, "freeze_batch_norm": False}
        if track == "tabular":  # it was frozen with these, and does not follow the shared defaults
            recipe |= {"epochs": 100, "patience": 10, "lr": 1e-3, "weight_decay": 5e-5, "feature_dropout": 0.1}
            recipe |= {"batch_size": 32, "table_units": 512, "table_tokens": 4}
            recipe |= {"decoder_dropout": 0.1, "prior_bias": False, "outlast_dip": False, "sparse_batches": False}
            recipe |= {"token_scale": None, "ema": 0.0} | ({} if linear else {"width": 128, "hidden": 256})
        return super().defaults(track) | recipe | {"refine": track == "finetune" or not linear}

    def fit(self, inputs: Any, candidates: Any, **keywords: Any) -> Self:  # type: ignore[override]
        if keywords.get("monitor") is None and not self.resolve(getattr(inputs, "track", "tabular"))["refine"]:
            keywords["monitor"] = pmlbench.Monitor(inputs, candidates)  # with no epoch to choose, no row is held out
        return super().fit(inputs, candidates, **keywords)

    def declines(self, rows: int, features: int, labels: int) -> str | None:
        return super().declines(rows, features, labels) if self.resolve("tabular")["refine"] else None

    def build_table_encoder(self, features: int) -> tuple[nn.Module, int]:
        return one_token(features)

    def phases(self) -> list[pmlbench.Phase]:
        closed_form = pmlbench.Phase("cross-fitting", epochs=1, trains=False)
        return [closed_form, pmlbench.Phase("refinement")] if self.settings_.refine else [closed_form]

    def build_head(self, task: pmlbench.Task) -> nn.Module:
        if self.settings_.head != "linear":
            return super().build_head(task)
        link = Link(task.classes, competition=self.settings_.competition, coupling=self.settings_.coupling)
        return Head(UnitRows(task.token_width), link)

    def setup(self, task: pmlbench.Task) -> None:
        self.state_.sparse_rows = task.table if issparse(task.table) and not self.settings_.standardize else None
        self.state_.groups = task.groups
        self.state_.posteriors = task.candidates.clone()

    def before_epoch(self, epoch: pmlbench.Epoch) -> None:
        if epoch.phase.name == "cross-fitting":
            self._start(epoch)
        elif self.settings_.head == "linear":
            # The head was solved under the pretrained statistics, and a batch's own would undo it.
            for module in self.model_.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()

    def _start(self, epoch: pmlbench.Epoch) -> None:
        candidates = epoch.candidates.cpu()
        folds = random_folds(len(candidates), self.settings_.folds, self.settings_.random_state, self.state_.groups)
        rows, self.state_.sparse_rows = self.state_.sparse_rows, None
        solution = self.cross_fit(epoch.features() if rows is None else rows, candidates, folds)
        self.state_.posteriors.copy_(solution.posteriors)
        if isinstance(self.model_.head, Head):
            self.model_.head.load_state_dict(solution.head.to(self.state_.posteriors.device).state_dict())
        epoch.report(solution.logits.sigmoid(), solution.posteriors)
        self.log(noise_rate=solution.rates.mean(), noise_rates=solution.rates)

    def loss(self, output: pmlbench.Output, batch: pmlbench.Batch) -> torch.Tensor:
        # The targets stay as cross-fitting left them, so the network cannot confirm what it has memorised.
        return weighted_bce(output.logits, self.state_.posteriors[batch.rows])

    def cross_fit(self, features: Any, candidates: torch.Tensor, folds: torch.Tensor) -> Solution:
        """Solve on the CPU, given each row's fold [n]."""
        settings = self.resolve("tabular")
        return solve(features, Evidence(candidates), folds, **{key: settings[key] for key in _SOLVER_KEYS})

    @property
    def noise_rates_(self) -> Floats:
        return np.array(self.history_[0]["noise_rates"])

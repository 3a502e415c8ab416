"""uPML: a loss whose expectation under flip noise is the clean loss. https://arxiv.org/abs/2105.07338

An absent label j becomes a candidate with probability ρ_j. So u_j = (1 − y_j)/(1 − ρ_j) is an unbiased estimate of
"j is absent", and 1 − u_j of "j is true". For a margin loss φ and logits z, a row costs

    label-wise:  Σ_j (1 − u_j)·φ(z_j) + u_j·φ(−z_j)
    ranking:     Σ_{j≠k} (1 − u_j)·u_k·φ(z_j − z_k)

These regroup the paper's cases (sections 4 to 6).
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import torch
from sklearn.base import clone
from torch import nn
from torch.nn.functional import softplus

import pmlbench
from pmlbench.blocks.encoders import one_token
from pmlbench.blocks.heads import start_at_prior
from pmlbench.blocks.pairs import differences, too_many_pairs
from pmlbench.blocks.types import Auto, Floats, Fraction, ProperFraction, Track

HIGHEST_RATE = 0.95  # ours: the loss divides by 1 − ρ
PAPER_SETTINGS: dict[str, Any] = {"loss": "hinge", "clamp": False, "quantile": 0.0}

MARGIN_LOSSES: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {  # φ
    "logistic": lambda margins: softplus(-margins),
    "hinge": lambda margins: (1 - margins).relu(),
    "ranking": lambda margins: (-margins).sigmoid(),
}


@pmlbench.register("upml")
class UPML(pmlbench.DeepMethod):
    """The unbiased estimator of CCMN, with a noise rate estimated for each label (Xie and Huang, 2022).

    With the logistic loss and the right rates, its probabilities estimate those of the true labels. The estimated rates
    are often too low, which the ranking tolerates. Told the rates, it is an oracle.
    """

    accepts_sparse = True
    card = pmlbench.Card(
        title="uPML",
        citation='Xie and Huang, "CCMN: A General Framework for Learning with Class-Conditional Multi-Label Noise", '
        "IEEE TPAMI 45(1), 2022",
        link="https://arxiv.org/abs/2105.07338",
        bibtex="""@article{xie2022ccmn,
  title = {{CCMN}: A General Framework for Learning with Class-Conditional Multi-Label Noise},
  author = {Xie, Ming-Kun and Huang, Sheng-Jun},
  journal = {IEEE Transactions on Pattern Analysis and Machine Intelligence},
  volume = {45},
  number = {1},
  pages = {154--166},
  year = {2022}
}""",
        year=2022,
        family="deep, robust loss",
        cost="O(n·d·C) an epoch, for two fits; the ranking loss adds O(n·C²)",
        checked="The logistic loss and its gradient equal those of the authors' code. The other two losses equal a "
        "second computation of the paper's equations.",
        differences=(
            "The logistic loss and its clamp come from the authors' deep release. The paper's tables use the hinge and "
            "ranking losses, with a linear model; that code could not be had.",
            "It estimates the rates as the paper does, from a first fit to the candidates. The deep release is told "
            "one true rate for all labels, as rho does here.",
            "A rate is a quantile of the first fit's probabilities, and at most 0.95. The paper takes the smallest, "
            "as the default for tables does.",
            "The first fit minimises binary cross-entropy, and the mAP on a fifth of its rows picks its epoch. The "
            "paper gives neither.",
            "When it fine-tunes, the first fit trains only a head, on the frozen backbone's features. The warm "
            "start has the hinge loss, as the frozen track does.",
            "The ranking loss takes φ(t) = sigmoid(−t), which the paper only names.",
            "It trains with the shared network and recipe, and the selection rule picks the epoch. The release keeps "
            "the best test epoch, of the plain or the averaged model.",
        ),
    )
    search_space = {
        **pmlbench.DeepMethod.search_space,
        "loss": pmlbench.Choice("logistic", "hinge"),
        "quantile": pmlbench.Choice(0, 0.02, 0.05, 0.1, 0.25),
    }
    early_trials = [PAPER_SETTINGS]

    # The name hides the `loss` hook, so the phase names the function instead.
    loss: Literal["logistic", "hinge", "ranking", "auto"] = "auto"  # type: ignore[assignment]
    rho: ProperFraction | tuple[ProperFraction, ...] | None = None  # ρ: one rate, or one a label; none estimates them
    quantile: Fraction | Auto = "auto"  # of a label's probabilities in the first fit, which is taken as its rate
    clamp: bool = True  # a batch whose mean loss is negative gives no gradient

    def defaults(self, track: Track) -> dict[str, Any]:
        # Chosen on the development sets. Fine-tuning has the deep release's loss.
        loss = "hinge" if track == "frozen" else "logistic"
        chosen = {"loss": loss, "quantile": 0.0 if track == "tabular" else 0.05}
        return super().defaults(track) | chosen | ({"batch_size": 32} if self.loss == "ranking" else {})  # C² a row

    @property
    def is_oracle(self) -> bool:
        return self.rho is not None

    def footnotes(self) -> list[str]:
        return ["It was told the noise rates."] if self.is_oracle else []

    def declines(self, rows: int, features: int, labels: int) -> str | None:
        size = self.resolve("tabular")["batch_size"]
        pairs = too_many_pairs(size, labels) if self.loss == "ranking" and size != "by-size" else None
        return super().declines(rows, features, labels) or pairs

    def fit(self, inputs: Any, candidates: Any, **keywords: Any) -> Self:  # type: ignore[override]
        """Fit as any deep method does. It never reads clean labels, so it needs none even when it is told `rho`."""
        return super().fit(inputs, candidates, **keywords | {"labels": candidates})

    def phases(self) -> list[pmlbench.Phase]:
        return [pmlbench.Phase("training", loss=self.unbiased_loss)]

    def build_head(self, task: pmlbench.Task) -> nn.Module:
        if self.loss != "ranking":
            return super().build_head(task)
        return LearntThreshold(super().build_head(replace(task, label_names=(*task.label_names, "threshold"))))

    def setup(self, task: pmlbench.Task) -> None:
        rates = torch.tensor(0.0 if self.rho is None else self.settings_.rho)
        if rates.ndim and len(rates) != task.classes:
            raise pmlbench.InputError(
                f"{self.name}: rho has {len(rates)} rates for {task.classes} labels; give one rate, or one a label."
            )
        self.state_.rates = rates.expand(task.classes).clone()
        table = task.table if self.settings_.sparse_batches else task.features
        self.state_.track, self.state_.table = task.track, table  # no tensors, so in no checkpoint

    def before_epoch(self, epoch: pmlbench.Epoch) -> None:
        if self.rho is None and epoch.number == 1:
            self.state_.rates.copy_(torch.from_numpy(self.estimate_rates(epoch)))
            self.log(noise_rate=self.state_.rates.mean())
        if self.settings_.prior_bias and epoch.number == 1:  # its logits are those of the true labels
            start_at_prior(self.model_.get_submodule("head"), 1 - (1 - epoch.candidates) / (1 - self.state_.rates))

    def estimate_rates(self, epoch: pmlbench.Epoch) -> Floats:
        """Fit a second network to the candidates. A row that surely lacks a label shows that label's bare rate."""
        # With rates of 0, the logistic loss is binary cross-entropy.
        first = clone(self).set_params(
            rho=0.0, loss="logistic", compile=False, random_state=self.settings_.random_state
        )
        if self.state_.track == "finetune":
            first.set_params(lr="auto")  # a rate for a backbone is too low for a head alone
        inputs = self.state_.table if self.state_.track == "tabular" else epoch.features().numpy()[:, None]
        probabilities = first.fit(inputs, epoch.candidates.numpy(force=True)).predict_proba(inputs)
        return np.quantile(probabilities, self.settings_.quantile, axis=0).clip(max=HIGHEST_RATE)

    def unbiased_loss(self, output: pmlbench.Output, batch: pmlbench.Batch) -> torch.Tensor:
        kind, logits = self.settings_.loss, output.logits
        phi = MARGIN_LOSSES[kind]
        absent = (1 - batch.candidates) / (1 - self.state_.rates)  # u [B, C]
        label_wise = (1 - absent) * phi(logits) + absent * phi(-logits)
        loss = label_wise.mean() if kind == "logistic" else label_wise.sum(dim=1).mean()
        if kind == "ranking":
            loss = loss + ranking_loss(logits, absent)
        return loss.clamp(min=0) if self.clamp else loss  # clamping single pairs would bring the bias back


@pmlbench.register("upml-published")
class PublishedUPML(UPML):
    """uPML-HL as in its paper: a linear model, the hinge loss, and each label's smallest probability as its rate."""

    card = replace(
        UPML.card,
        title="uPML (published)",
        variant_of="upml",
        differences=(
            "The paper gives no scaling, no number of epochs and no loss for the first fit. Features are not scaled, "
            "the selection rule picks the epoch, and the first fit uses binary cross-entropy.",
            "The paper's learning rate is 0.01 or 0.001. When it fine-tunes, it has the deep release's 0.0001.",
        ),
    )
    search_space = {}
    early_trials = []
    authors_scaling = "none"

    loss, clamp, quantile = PAPER_SETTINGS.values()
    batch_size = 200
    weight_decay = 1e-4
    prior_bias = False

    def defaults(self, track: Track) -> dict[str, Any]:
        lr = 1e-4 if track == "finetune" else 0.01
        stopping = {"epochs": 100, "patience": 10} if track == "tabular" else {}
        return super().defaults(track) | stopping | {"lr": lr, "feature_dropout": 0.0, "standardize": False}

    def build_table_encoder(self, features: int) -> tuple[nn.Module, int]:
        return one_token(features)


class LearntThreshold(nn.Module):
    """Takes a head's last output z₀ as each row's threshold, and gives z_j − z₀."""

    def __init__(self, head: nn.Module) -> None:
        super().__init__()
        self.head = head

    def forward(self, tokens: torch.Tensor) -> pmlbench.Output:
        logits = self.head(tokens).logits  # [B, C + 1]
        return pmlbench.Output(logits=logits[:, :-1] - logits[:, -1:], tokens=tokens)


def ranking_loss(logits: torch.Tensor, absent: torch.Tensor) -> torch.Tensor:
    """Return the mean over rows of Σ_{j≠k} (1 − u_j)·u_k·φ(z_j − z_k), where `absent` is u."""
    other_label = 1 - torch.eye(logits.shape[1], device=logits.device)
    losses = MARGIN_LOSSES["ranking"](differences(logits)) * other_label  # [B, C, C]
    return torch.einsum("bj,bjk,bk->b", 1 - absent, losses, absent).mean()

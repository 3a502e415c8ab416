"""UNM: cycle the learning rate, relabel the candidates whose loss stays high, and retrain.

Paper: https://doi.org/10.1109/TKDE.2024.3373500. This is a reconstruction, so the formulas below are ours.
"""

from typing import Any

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

import pmlbench
from pmlbench.blocks.losses import prototype_cosines, random_prototypes, ranks_by_loss, weighted_bce
from pmlbench.blocks.types import Count, Fraction, NonNegative, Positive, Track

CYCLE_RATES = (1.0, 0.55, 0.1)  # falling linearly to a tenth, as in O2U-Net
RETRAINING_RATE = 0.1


@pmlbench.register("unm")
class UNM(pmlbench.DeepMethod):
    """Label-embedding alignment, a co-occurrence prior and cyclical noise detection (Chen et al., 2024)."""

    card = pmlbench.Card(
        title="UNM",
        citation='Chen, Li, Huang, Chen, Wang and Xie, "UNM: A Universal Approach for Noisy Multi-Label Learning", '
        "IEEE TKDE 36(9), 2024",
        link="https://doi.org/10.1109/TKDE.2024.3373500",
        bibtex="""@article{chen2024unm,
  author = {Chen, J.-Y. and Li, S.-Y. and Huang, S.-J. and Chen, S. and Wang, L. and Xie, M.-K.},
  title = {{UNM}: A Universal Approach for Noisy Multi-Label Learning},
  journal = {IEEE Transactions on Knowledge and Data Engineering},
  volume = {36},
  number = {9},
  doi = {10.1109/TKDE.2024.3373500},
  year = {2024},
}""",
        year=2024,
        family="deep, label correction",
        cost="O(n·(d·D + C·D² + C²)) an epoch, for a decoder of width D",
        checked="Only against a second computation of our own formulas, as we found no code to compare with.",
        reconstruction=True,
        differences=(
            "We found no code, and read only the abstract. The parts come from it and from the PML-CD "
            "paper's account; every formula and default is ours.",
            "The cycles and the ranking by accumulated loss follow O2U-Net (Huang, Qu, Jia and Zhao, ICCV 2019).",
            "It uses PML-CD's head, with learnt prototypes as the label embeddings.",
            "Only candidates are relabelled, and it is never told the noise rate.",
            "With a head that has no label embeddings, the alignment term is left out.",
        ),
    )
    search_space = {
        **pmlbench.DeepMethod.search_space,
        "alignment": pmlbench.Uniform(0.1, 1),
        "cooccurrence": pmlbench.Choice(0, 0.01, 0.1),
        "noisy_fraction": pmlbench.Uniform(0.2, 0.8),
    }

    head = "decoder"
    alignment: NonNegative = 0.5  # λ_a: weight of the alignment with label embeddings
    cooccurrence: NonNegative = 0.1  # λ_c: weight of the co-occurrence prior
    temperature: Positive = 0.2  # τ: it divides the cosines of the alignment
    cycles: Count = 2  # of the learning rate, each of three epochs
    noisy_fraction: Fraction = 0.5  # f: the share of candidates that is relabelled

    def defaults(self, track: Track) -> dict[str, Any]:
        # Chosen on the development sets.
        return super().defaults(track) | ({"feature_dropout": 0.5} if track == "tabular" else {})

    @classmethod
    def size_settings(cls, rows: int, features: int) -> dict[str, Any]:
        shared = super().size_settings(rows, features)
        return shared | {"lr": shared["lr"] / 2} if "lr" in shared else shared  # as the development texts chose

    def resolve(self, track: Track) -> dict[str, Any]:
        settings = super().resolve(track)
        return settings if settings["head"] == "decoder" else settings | {"alignment": 0.0}

    def phases(self) -> list[pmlbench.Phase]:
        return [
            pmlbench.Phase("warm-up"),
            pmlbench.Phase(
                "cycles",
                loss=self.recorded_loss,
                epochs=self.cycles * len(CYCLE_RATES),
                rates=CYCLE_RATES,
                early_stopping=False,
                restore="weights",
            ),
            pmlbench.Phase("retraining", rates=(RETRAINING_RATE,)),
        ]

    def unused_in_first_phase(self) -> set[str]:
        return {"cycles", "noisy_fraction"}

    def setup(self, task: pmlbench.Task) -> None:
        state = self.state_
        state.register_buffer("affinity", label_affinity(task.candidates), persistent=False)
        state.targets = task.candidates.clone()
        state.mean_losses, state.mean_confidences = torch.zeros_like(state.targets), torch.zeros_like(state.targets)
        if self.settings_.head == "decoder":
            state.prototypes = random_prototypes(task.classes, self.settings_.width)

    def loss(self, output: pmlbench.Output, batch: pmlbench.Batch) -> torch.Tensor:
        targets = self.state_.targets[batch.rows]
        loss = weighted_bce(output.logits, targets)
        if output.embeddings is not None:
            cosines = prototype_cosines(output.embeddings, self.state_.prototypes)
            loss = loss + self.alignment * weighted_bce(cosines / self.temperature, targets)
        return loss + self.cooccurrence * cooccurrence_loss(output.logits.sigmoid(), self.state_.affinity)

    def recorded_loss(self, output: pmlbench.Output, batch: pmlbench.Batch) -> torch.Tensor:
        """Return the loss, and add to each pair's mean loss and mean confidence over the cycles."""
        logits, share = output.logits.detach(), 1 / (self.cycles * len(CYCLE_RATES))
        losses = binary_cross_entropy_with_logits(logits, batch.candidates, reduction="none")
        self.state_.mean_losses.index_add_(0, batch.rows, losses, alpha=share)
        self.state_.mean_confidences.index_add_(0, batch.rows, logits.sigmoid(), alpha=share)
        return self.loss(output, batch)

    def before_epoch(self, epoch: pmlbench.Epoch) -> None:
        if epoch.phase.name == "retraining" and epoch.number == 1:
            state = self.state_
            state.targets = relabel(epoch.candidates, state.mean_losses, state.mean_confidences, self.noisy_fraction)
            epoch.report(state.mean_confidences.clamp(max=1), state.targets.clamp(max=1))


def label_affinity(candidates: torch.Tensor) -> torch.Tensor:
    """Return A [C, C]: the columns' positive correlations. Raw co-occurrence would mostly measure the noise."""
    columns = normalize(candidates - candidates.mean(dim=0), dim=0)  # a constant column stays 0
    return (columns.T @ columns).clamp(min=0).fill_diagonal_(0)


def cooccurrence_loss(confidences: torch.Tensor, affinity: torch.Tensor) -> torch.Tensor:
    """Return Σ A_jk·(p_ij - p_ik)² / (B·C), through A's Laplacian so that no [B, C, C] array is needed."""
    return 2 * (confidences * (confidences * affinity.sum(dim=0) - confidences @ affinity)).mean()


def relabel(candidates: torch.Tensor, losses: torch.Tensor, confidences: torch.Tensor, share: float) -> torch.Tensor:
    """Return targets [n, C], in which that share of the candidates with the largest loss become their confidence."""
    count = int(round(share * candidates.sum().item(), 6))
    return confidences.where(ranks_by_loss(losses, candidates) < count, candidates)

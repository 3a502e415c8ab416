"""ASL: a focal loss that discounts easy negatives, and drops the easiest altogether.

Paper: https://arxiv.org/abs/2009.14119. Code: https://github.com/Alibaba-MIIL/ASL.
"""

from dataclasses import replace
from typing import Any

import torch

import pmlbench
from pmlbench.blocks.losses import GAMMA_NEG, GAMMA_POS, MARGIN, asymmetric_loss
from pmlbench.blocks.types import Auto, NonNegative, ProperFraction, Track


@pmlbench.register("asl")
class ASL(pmlbench.DeepMethod):
    """Asymmetric loss (Ridnik et al., 2021).

    It discounts the non-candidates, which are the only certain labels here, so its raw ECE is high.
    """

    card = pmlbench.Card(
        title="ASL",
        citation='Ridnik et al., "Asymmetric Loss for Multi-Label Classification", ICCV 2021',
        link="https://arxiv.org/abs/2009.14119",
        bibtex="""@inproceedings{ridnik2021asymmetric,
  author = {Ridnik, Tal and Ben-Baruch, Emanuel and Zamir, Nadav and Noy, Asaf and Friedman, Itamar and
    Protter, Matan and Zelnik-Manor, Lihi},
  title = {Asymmetric Loss for Multi-Label Classification},
  booktitle = {Proceedings of the IEEE/CVF International Conference on Computer Vision},
  pages = {82--91},
  year = {2021},
}""",
        year=2021,
        family="deep, no disambiguation",
        cost="O(n·d·C) an epoch",
        checked="The loss and its gradient equal those of the authors' code.",
        differences=(
            "The loss is a mean over all pairs; the authors sum.",
            "gamma_pos is 0, as in the authors' training script; their class defaults to 1.",
            "On tables gamma_neg is 1 and margin is 0, which did better on the development sets than the authors' 4 "
            "and 0.05.",
            "It trains with the shared recipe, without the authors' one-cycle schedule and weight averaging.",
        ),
    )
    search_space = {
        **pmlbench.DeepMethod.search_space,
        "gamma_pos": pmlbench.Choice(0, 1),
        "gamma_neg": pmlbench.Choice(1, 2, 4),
        "margin": pmlbench.Choice(0, 0.05, 0.1),
    }
    early_trials = [  # as in the authors' code
        {"gamma_pos": GAMMA_POS, "gamma_neg": GAMMA_NEG, "margin": MARGIN, "schedule": "one-cycle", "ema": 0.9997},
    ]

    gamma_pos: NonNegative = GAMMA_POS  # γ₊: focus on hard candidates
    gamma_neg: NonNegative | Auto = "auto"  # γ₋: focus on hard non-candidates
    margin: ProperFraction | Auto = "auto"  # m: a non-candidate less probable than this costs nothing
    detach_focus: bool = True  # the focus is a constant in the backward pass

    def defaults(self, track: Track) -> dict[str, Any]:
        gamma_neg, margin = (1.0, 0.0) if track == "tabular" else (GAMMA_NEG, MARGIN)
        return super().defaults(track) | {"gamma_neg": gamma_neg, "margin": margin}

    def loss(self, output: pmlbench.Output, batch: pmlbench.Batch) -> torch.Tensor:
        return asymmetric_loss(
            output.logits,
            batch.candidates,
            gamma_pos=self.gamma_pos,
            gamma_neg=self.settings_.gamma_neg,
            margin=self.settings_.margin,
            detach_focus=self.detach_focus,
        )


@pmlbench.register("asl-published")
class PublishedASL(ASL):
    """ASL with its authors' recipe: a one-cycle schedule, a weight average, and no early stopping."""

    card = replace(
        ASL.card,
        title="ASL (published)",
        variant_of="asl",
        differences=(
            "Its authors only fine-tune, at the rate 1e-4. On the other tracks it has the shared rate.",
            "The selection rule picks the epoch, batches have 32 rows, and weight decay applies to all parameters.",
            "The cycle has 40 epochs; the authors stop halfway through one of 80.",
        ),
    )
    search_space, early_trials = {}, []

    gamma_pos, gamma_neg, margin, batch_size = GAMMA_POS, GAMMA_NEG, MARGIN, 32
    schedule, ema, weight_decay, epochs, patience = "one-cycle", 0.9997, 1e-4, 40, 40
    head_lr, warm_start, freeze_batch_norm = None, False, False

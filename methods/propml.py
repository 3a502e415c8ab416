"""ProPML: ask that some candidate is likely, and that no other label is. https://arxiv.org/abs/2403.07603

With p = sigmoid(z) and a row's candidates S, the row costs

    −log Σ_{j∈S} p_j − λ Σ_{j∉S} log(1 − p_j).
"""

from dataclasses import replace
from typing import Any

import torch
from torch.nn.functional import logsigmoid, softplus

import pmlbench
from pmlbench.blocks.types import Auto, Positive, Track

AUTHORS_LAMBDA = 0.06  # the release's default, for COCO at noise 0.2


@pmlbench.register("propml")
class ProPML(pmlbench.DeepMethod):
    """A probabilistic loss that keeps no confidences and no pseudo-labels (Struski et al., 2023).

    Nothing in the loss calibrates the probabilities. The loss is negative once the candidates' sum passes 1.
    """

    card = pmlbench.Card(
        title="ProPML",
        citation='Struski, Pardyl, Tabor and Zieliński, "ProPML: Probability Partial Multi-label Learning", DSAA 2023',
        link="https://arxiv.org/abs/2403.07603",
        bibtex=r"""@inproceedings{struski2023propml,
  title = {{ProPML}: Probability Partial Multi-label Learning},
  author = {Struski, {\L}ukasz and Pardyl, Adam and Tabor, Jacek and Zieli{\'n}ski, Bartosz},
  booktitle = {International Conference on Data Science and Advanced Analytics},
  year = {2023}
}""",
        year=2023,
        family="deep, robust loss",
        cost="O(n·d·C) an epoch",
        checked="The loss, its gradient and the scores after 50 steps equal those of the authors' code.",
        differences=(
            "It follows the authors' code and supplement. Their network for tables is not in the release, so it uses "
            "the shared one.",
            "By default λ falls with the number of labels, as the second term is a sum over them. The authors choose λ "
            "for each data set; lam does the same.",
            "It trains with the shared recipe, without the authors' one-cycle schedule and weight averaging.",
            "The selection rule picks the epoch and the settings. The release picks both on the test set, and reports "
            "the better of the plain and the averaged model.",
            "A row with no candidate has only the second term; the release stops at such a row.",
            "Predictions cut the probabilities at 0.5. The release's F1 predicts each image's top three labels.",
        ),
    )
    search_space = {**pmlbench.DeepMethod.search_space, "balance": pmlbench.LogUniform(0.5, 20)}
    early_trials = [{"lam": AUTHORS_LAMBDA}]

    lam: Positive | None = None  # λ: weight of the non-candidates; none is balance / C
    balance: Positive | Auto | None = "auto"  # λ × C, where lam is none

    def defaults(self, track: Track) -> dict[str, Any]:
        # Chosen on the development sets. Fine-tuning takes the frozen track's value.
        return super().defaults(track) | {"balance": 3.0 if track == "tabular" else 6.0}

    def resolve(self, track: Track) -> dict[str, Any]:
        settings = super().resolve(track)
        if settings["lam"] is None and settings["balance"] is None:
            raise pmlbench.InputError(f"{self.name}: lam and balance are both none; give a number for one of them.")
        return settings if settings["lam"] is None else settings | {"balance": None}

    def loss(self, output: pmlbench.Output, batch: pmlbench.Batch) -> torch.Tensor:
        logits, is_candidate = output.logits, batch.candidates == 1  # [B, C]
        has_candidate = is_candidate.any(dim=1)  # [B]
        # A row with no candidate keeps all its labels here, as the gradient of an empty sum's logarithm is NaN.
        log_sums = logsigmoid(logits).masked_fill(~is_candidate & has_candidate[:, None], -torch.inf).logsumexp(dim=1)
        non_candidates = (softplus(logits) * ~is_candidate).sum(dim=1)
        lam = self.settings_.lam or self.settings_.balance / logits.shape[1]
        return (lam * non_candidates - log_sums * has_candidate).mean()


@pmlbench.register("propml-published")
class PublishedProPML(ProPML):
    """ProPML with the release's λ, and with the release's optimiser when it fine-tunes."""

    card = replace(
        ProPML.card,
        title="ProPML (published)",
        variant_of="propml",
        differences=(
            "The authors choose λ for each data set, from 0.02 to 0.8 on tables. This is their default, for COCO.",
            "Without fine-tuning it trains as propml does, since the release has no recipe for that.",
            "The selection rule picks the epoch, and weight decay also applies to biases and normalisation layers.",
        ),
    )
    search_space = {}
    early_trials = []

    lam = AUTHORS_LAMBDA

    @classmethod
    def track_settings(cls, track: Track) -> dict[str, Any]:
        recipe = {
            "epochs": 50,
            "patience": 50,
            "batch_size": 64,
            "lr": 7.4e-5,
            "schedule": "one-cycle",
            "weight_decay": 6.6e-7,
            "ema": 0.9997,
            "head_lr": None,
            "warm_start": False,
            "freeze_batch_norm": False,
        }
        return super().track_settings(track) | (recipe if track == "finetune" else {})

"""PML-MD: a few clean rows say how far to trust each candidate. https://dl.acm.org/doi/abs/10.1145/3447548.3467259

For logits z and confidences P, both [B, C], it minimises the ranking loss

    L(z, P) = Σ_i Σ_j Σ_k max(0, P_ij − P_ik)·max(0, 1 − z_ij + z_ik) / (B·(C − 1)).

A candidate's confidence is how far a descent step on the clean rows would raise its logit above the row's others.
"""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from scipy.sparse import issparse, vstack
from torch import nn

import pmlbench
from pmlbench.blocks.encoders import Standardizer, one_token
from pmlbench.blocks.heads import LinearHead, pooled
from pmlbench.blocks.layers import linear
from pmlbench.blocks.pairs import differences, too_many_pairs
from pmlbench.blocks.types import Auto, ByTrack, Count, OptimizerName, Positive, Track

AUTHORS_SETTINGS: dict[str, Any] = {
    "optimizer": "sgd",
    "lr": 0.01,
    "head_lr": None,
    "weight_decay": 1e-4,
    "batch_size": 100,
    "row_length": None,
}
_MEASURED_ROWS = 1000  # for a table's mean row and length


@pmlbench.register("pml-md")
class PMLMD(pmlbench.DeepMethod):
    """Meta disambiguation: a ranking loss, weighted by the gradient on a few clean rows (Xie et al., 2021).

    The loss ignores a shift of a whole row, so scores compare well within a row and loosely between rows.
    """

    heads = {"linear": LinearHead}
    accepts_sparse = True
    card = pmlbench.Card(
        title="PML-MD",
        citation='Xie, Sun and Huang, "Partial Multi-Label Learning with Meta Disambiguation", KDD 2021',
        link="https://dl.acm.org/doi/abs/10.1145/3447548.3467259",
        bibtex="""@inproceedings{xie2021pmlmd,
  title = {Partial Multi-Label Learning with Meta Disambiguation},
  author = {Xie, Ming-Kun and Sun, Feng and Huang, Sheng-Jun},
  booktitle = {ACM SIGKDD Conference on Knowledge Discovery and Data Mining},
  pages = {1904--1912},
  doi = {10.1145/3447548.3467259},
  year = {2021}
}""",
        year=2021,
        family="deep, meta-learning",
        cost="O(n·(d·C + C²)) an epoch, and a pass over the clean rows each step",
        checked="The confidences, both losses and the scores after 20 steps equal those of the authors' code.",
        differences=(
            "The confidences come from a closed form, which equals the release's derivative through a trial step. As "
            "in the release, they are not carried from one step to the next.",
            "The clean gradient is that of the linear head alone. It reads each clean row's features as they were when "
            "a batch last held that row, so the clean set fills up during the first epoch.",
            "A table's rows are centred, and scaled by one common factor. On rows of length 1, the clean gradient of "
            "the bias would outweigh that of the weights. row_length=none leaves the rows as they are.",
            "The clean rows keep their place in a batch, but add nothing to its loss.",
            "With --verdicts, the clean rows are the checked validation rows, and their non-candidates count as false.",
            "The selection rule picks the epoch. The release reports each metric's best value over all test epochs.",
            "Predictions cut the probabilities at 0.5, not 0.8.",
            "PML-MD+, which also trains on the clean rows, is left out.",
        ),
    )
    search_space = {
        "lr": ByTrack(images=pmlbench.LogUniform(3e-5, 3e-3), tables=pmlbench.LogUniform(0.005, 0.1)),
        "weight_decay": pmlbench.LogUniform(1e-5, 0.03),
    }
    early_trials = [AUTHORS_SETTINGS]

    clean_rows: Count = 50  # training rows whose clean labels it reads without verdicts, and at most half of all
    row_length: Positive | Auto | None = "auto"  # root mean square length of a table's centred rows
    optimizer: OptimizerName | Auto = "auto"  # type: ignore[assignment]
    batch_size: Count | Auto = "auto"

    on_verdicts_ = False  # whether the labels are those of checked rows, and 0 elsewhere
    _stands_in = False  # for a method that has verdicts, in its warm start

    def defaults(self, track: Track) -> dict[str, Any]:
        # Chosen on the development sets. Fine-tuning has the shared recipe.
        shared = super().defaults(track) | {"optimizer": "adam", "batch_size": 32, "row_length": None}
        shared["prior_bias"] = False  # its loss only ranks
        if track == "tabular":
            stopping = {"epochs": 100, "patience": 10}
            return shared | AUTHORS_SETTINGS | stopping | {"lr": 0.03, "row_length": 4.0, "feature_dropout": 0.1}
        return shared | ({"lr": 1e-3, "weight_decay": 0.01} if track == "frozen" else {})

    @property
    def is_oracle(self) -> bool:
        return True

    def fit(  # type: ignore[override]
        self, inputs: Any, candidates: Any, *, verdicts: pmlbench.Verdicts | None = None, **others: Any
    ) -> Self:
        """Given `verdicts`, the checked rows are its clean rows, and it needs no `labels`."""
        self.on_verdicts_ = verdicts is not None or self._stands_in
        if verdicts is not None:
            true = verdicts.truth == 1
            others["labels"] = np.vstack([np.zeros(np.shape(candidates)), true])
            if others.get("groups") is not None:
                groups = np.unique(others["groups"], return_inverse=True)[1]
                others["groups"] = np.append(groups, len(groups) + np.arange(len(true)))
            inputs, candidates = _stacked(inputs, verdicts.features), np.vstack([candidates, true])
        return super().fit(inputs, candidates, **others)

    def frozen_twin(self) -> Self:
        twin = super().frozen_twin()
        twin._stands_in = self.on_verdicts_
        return twin

    def footnotes(self) -> list[str]:
        if self.on_verdicts_:
            return ["Its clean rows are the rows that the verdicts checked."]
        return [f"It reads the clean labels of up to {self.clean_rows} training rows, and of no others."]

    def declines(self, rows: int, features: int, labels: int) -> str | None:
        return super().declines(rows, features, labels) or too_many_pairs(
            max(self.resolve("tabular")["batch_size"], self.clean_rows), labels
        )

    def build_table_encoder(self, features: int) -> tuple[nn.Module, int]:
        return one_token(features)

    def build_model(self, task: pmlbench.Task) -> nn.Module:
        if task.features is None or self.settings_.row_length is None:
            return super().build_model(task)
        sample: Any = task.features[:: 1 + task.features.shape[0] // _MEASURED_ROWS]
        rows = task.encoder(torch.tensor(sample.toarray() if issparse(sample) else sample).float())[:, 0]
        length = rows.var(dim=0, correction=0).sum().sqrt()
        scaler = Standardizer(rows.mean(dim=0), length.where(length > 0, 1) / self.settings_.row_length)
        return super().build_model(replace(task, encoder=nn.Sequential(task.encoder, scaler)))

    def setup(self, task: pmlbench.Task) -> None:
        assert task.labels is not None  # as it is an oracle
        state, rows = self.state_, len(task.candidates)
        if self.on_verdicts_:  # a checked row with no true label has no pair to rank
            clean = task.labels.any(dim=1).nonzero()[:, 0]
        else:
            clean = torch.randperm(rows)[: min(self.clean_rows, rows // 2)]
        # Clean row number i has slot i. All other rows share one more slot, whose labels stay 0.
        state.slots = torch.full((rows,), len(clean)).index_put_((clean,), torch.arange(len(clean)))
        state.labels = torch.cat([task.labels[clean], torch.zeros(1, task.classes)])  # [m + 1, C]
        state.features = torch.zeros(len(clean) + 1, task.token_width)  # [m + 1, F]
        state.seen = torch.zeros(len(clean) + 1, 1)
        self.most_candidates_, self.most_labels_ = (int(y.sum(dim=1).max()) for y in (task.candidates, state.labels))

    def step(self, batch: pmlbench.Batch, step: pmlbench.Step) -> torch.Tensor:
        output, state = step.forward(batch.inputs), self.state_
        assert output.tokens is not None  # as the head is linear
        features, slots = pooled(output.tokens.detach()), state.slots[batch.rows]  # [B, F], [B]
        state.features.index_copy_(0, slots, features)
        state.seen.index_fill_(0, slots, 1)
        candidates = batch.candidates * (slots == len(state.seen) - 1)[:, None]
        changes = self.change_along_clean_gradient(features, step)
        trusted = confidences(output.logits.detach(), changes, candidates, self.most_candidates_)
        loss = step.loss(output, replace(batch, candidates=trusted))
        step.update(loss)
        return loss

    def change_along_clean_gradient(self, features: torch.Tensor, step: pmlbench.Step) -> torch.Tensor:
        """Return u [B, C]: the derivative of the logits of `features` [B, F] along the clean loss's gradient."""
        state = self.state_
        clean = state.features[:-1]  # [m, F]
        logits = step.forward(clean[:, None], self.model_.get_submodule("head")).logits
        loss = ranking_loss(logits, (state.labels * state.seen)[:-1], self.most_labels_)
        (slopes,) = torch.autograd.grad(loss, logits)  # [m, C]
        return linear(features, slopes.T @ clean, slopes.sum(dim=0))  # those are the head's two gradients

    def loss(self, output: pmlbench.Output, batch: pmlbench.Batch) -> torch.Tensor:
        """Return L. `step` has put the confidences in place of the batch's candidates."""
        return ranking_loss(output.logits, batch.candidates, self.most_candidates_)


@pmlbench.register("pml-md-published")
class PublishedPMLMD(PMLMD):
    """PML-MD as its authors ran it: unscaled features, and 500 epochs of SGD."""

    card = replace(
        PMLMD.card,
        title="PML-MD (published)",
        variant_of="pml-md",
        differences=(
            "The authors' batch has 50 to 500 rows, by data set, and they scale three of their data sets to [−1, 1].",
            "The selection rule picks the epoch.",
        ),
    )
    search_space = {}
    early_trials = []
    authors_scaling = "none"

    def defaults(self, track: Track) -> dict[str, Any]:
        plain = {"epochs": 500, "patience": 500, "feature_dropout": 0.0, "standardize": False}
        return super().defaults(track) | AUTHORS_SETTINGS | plain


def _stacked(first: Any, second: Any) -> Any:
    if not hasattr(first, "row_shape"):
        return vstack([first, second], format="csr") if issparse(first) else np.concatenate([first, second])
    both = copy(first)  # images or tokens, which are rows of one cache
    both.rows = np.concatenate([first.rows, second.rows])
    return both


def ranking_loss(logits: torch.Tensor, confidences: torch.Tensor, most: int) -> torch.Tensor:
    """Return L(z, P). A label j with P_ij = 0 adds nothing, so j runs over only the `most` that a row can have."""
    chosen = confidences.topk(most, dim=1).indices  # [B, K]
    losses = differences(confidences, chosen).relu() * (1 - differences(logits, chosen)).relu()  # [B, K, C]
    return losses.sum() / (len(logits) * max(logits.shape[1] - 1, 1))


def confidences(logits: torch.Tensor, changes: torch.Tensor, candidates: torch.Tensor, most: int) -> torch.Tensor:
    """Return P [B, C]: q_ij = Y_ij·max(0, Σ_k (a_ijk + a_ikj)(u_ik − u_ij)), over its row's largest.

    `changes` is u, and a_ijk is 1 where z_ij − z_ik < 1. No row has more than `most` candidates.
    """
    chosen = candidates.topk(most, dim=1).indices  # [B, K]
    hinges = 1 + (differences(logits, chosen).abs() < 1)  # a_ijk + a_ikj, of which one is always 1
    gains = -(hinges * differences(changes, chosen)).sum(dim=2)
    q = torch.zeros_like(logits).scatter_(1, chosen, gains.relu()) * candidates
    return q / q.amax(dim=1, keepdim=True).clamp(min=torch.finfo(q.dtype).tiny)

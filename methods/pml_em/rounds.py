"""Cross-fitted expectation-maximisation on fixed features."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

import pmlbench
from pmlbench.blocks.cross_fitting import CrossFit, FoldRidges, UnitRows
from pmlbench.blocks.devices import full_precision
from pmlbench.blocks.forward_correction import Evidence, Rates
from pmlbench.blocks.heads import pooled
from pmlbench.blocks.link import Link


class Head(nn.Module):
    """The tokens' mean, scaled to unit length, through a linear layer and the link."""

    def __init__(self, rows: UnitRows, link: Link) -> None:
        super().__init__()
        self.rows, self.link = rows, link.requires_grad_(False)
        with torch.random.fork_rng(devices=[]):  # the weights that it starts with are replaced
            self.linear = nn.Linear(len(rows.mean), len(link.own_biases))

    def forward(self, tokens: torch.Tensor) -> pmlbench.Output:
        with full_precision(tokens.device):
            return pmlbench.Output(logits=self.link(self.linear(self.rows(pooled(tokens)))), tokens=tokens)


@dataclass(frozen=True)
class Solution(CrossFit):
    head: Head  # the average of the folds' models


def solve(
    features: Any,
    evidence: Evidence,
    folds: torch.Tensor,
    *,
    rounds: int,
    multiplier: float,
    competition: bool,
    coupling: float,
    rate_per_label: bool,
) -> Solution:
    """Run EM once without each fold. The runs share a link and rates, which only ever see scores out of fold."""
    rows = UnitRows(features.shape[1]).fit(features)
    ridges, candidates = FoldRidges(rows(features), folds), evidence.candidates
    targets = candidates
    strength = multiplier * ridges.best_strength(targets)
    ridges.use(strength)
    for number in range(rounds):
        scores, weights = ridges.fit(targets)  # the M-step: [K, n, C] and [d, C]
        held_out = ridges.out_of_fold(scores)
        if number == 0:
            rates = Rates(held_out, candidates, per_label=rate_per_label)
        link = Link(candidates.shape[1], competition=competition, coupling=coupling)
        link.fit(held_out, evidence, rates)
        if number == 0:
            # Later scores lean on the rates, and would confirm any error in them.
            rates.requires_grad_(False)
            # Candidates hold the signal scaled by 1 − ρ, and posteriors hold all of it.
            ridges.use(strength * float(1 - rates().mean()) ** 2)
        if number == rounds - 1:
            break
        targets = scores
        for block in link.blocks(len(candidates)):
            targets[:, block] = evidence.of_rows(block).posteriors(link(scores[:, block]), rates())

    head = Head(rows, link)
    head.linear.load_state_dict({"weight": weights.T, "bias": -ridges.mean @ weights})
    logits = link(held_out)
    return Solution(head=head, rates=rates(), logits=logits, posteriors=evidence.posteriors(logits, rates()))

"""Binary cross-entropy on the candidates: the baseline that takes every candidate as true."""

from dataclasses import replace

from torch import nn

import pmlbench


@pmlbench.register("bce")
class BCE(pmlbench.DeepMethod):
    """Binary cross-entropy on the candidates, with no disambiguation.

    It learns the chance of being a candidate, not of being true, so its test ECE is near the noise rate.
    """

    card = pmlbench.Card(
        title="BCE",
        family="deep, no disambiguation",
        cost="O(n·d·C) an epoch",
        checked="The loss and its gradient equal those of the code of PML-CD's authors.",
    )


@pmlbench.register("bce-clean")
class CleanBCE(BCE):
    """`bce` fitted on the clean training labels: what it would reach if every false candidate were removed."""

    card = replace(
        BCE.card,
        title="BCE on clean labels",
        reference=True,
        differences=(
            "It is `bce` in every way, with the clean labels in place of the fitted rows' candidates.",
            "Its epoch is picked by the selection rule, like that of any method, and so usually on candidates.",
        ),
    )

    @property
    def is_oracle(self) -> bool:
        return True

    def build_model(self, task: pmlbench.Task) -> nn.Module:
        assert task.labels is not None  # `fit` refuses an oracle that is given none
        task.candidates.copy_(task.labels)  # here, since the warm start comes before `setup`
        return super().build_model(task)

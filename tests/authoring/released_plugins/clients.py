# clients.py
import copy

import numpy as np

import pmlbench
from pmlbench.blocks.losses import weighted_bce


@pmlbench.register("teacher")
class Teacher(pmlbench.DeepMethod):
    views = ("strong", "weak")

    def setup(self, task):
        self.state_.teacher = copy.deepcopy(self.model_).requires_grad_(False).eval()

    def step(self, batch, step):
        targets = step.forward(batch.views["weak"], self.state_.teacher).logits.sigmoid()
        loss = weighted_bce(step.forward(batch.inputs).logits, batch.candidates * (0.7 + 0.3 * targets))
        step.update(loss)
        for ours, theirs in zip(self.state_.teacher.parameters(), self.model_.parameters(), strict=True):
            ours.lerp_(theirs.detach(), 0.1)
        return loss


@pmlbench.register("mixup")
class Mixup(pmlbench.DeepMethod):
    def step(self, batch, step):
        share = np.random.beta(0.4, 0.4)  # noqa: NPY002
        inputs, targets = (share * one + (1 - share) * one.flip(0) for one in (batch.inputs, batch.candidates))
        loss = weighted_bce(step.forward(inputs).logits, targets)
        step.update(loss)
        return loss

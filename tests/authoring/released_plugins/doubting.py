# doubting.py
import pmlbench
from pmlbench.blocks.losses import weighted_bce
from pmlbench.blocks.types import Fraction


@pmlbench.register("doubting")
class Doubting(pmlbench.DeepMethod):
    """Count a candidate for less than a non-candidate, which is certain."""

    trust: Fraction = 0.5  # a candidate's weight

    def loss(self, output, batch):
        weights = 1 - (1 - self.trust) * batch.candidates
        return weighted_bce(output.logits, batch.candidates, weights)

# focal.py
from torchvision.ops import sigmoid_focal_loss

import pmlbench


@pmlbench.register("focal")
class Focal(pmlbench.DeepMethod):
    """Focal loss on the candidate labels (Lin et al., 2017)."""

    gamma: float = 2.0  # how much easy pairs are discounted
    search_space = {**pmlbench.DeepMethod.search_space, "gamma": pmlbench.Uniform(0, 4)}

    def loss(self, output, batch):
        return sigmoid_focal_loss(output.logits, batch.candidates, gamma=self.gamma, reduction="mean")

# own_data.py
import numpy as np

import pmlbench


@pmlbench.register_dataset("signs")
class Signs(pmlbench.Source):
    """Which of three features are positive."""

    def load(self, options):
        features = np.random.default_rng(0).normal(size=(200, 3))
        return pmlbench.Dataset(name="signs", inputs=features, labels=1 * (features > 0), label_names=("x", "y", "z"))


@pmlbench.register_noise("neighbour")
class Neighbour(pmlbench.Noise):
    def false_labels(self, labels, features, seed):
        return np.roll(labels, 1, axis=1) & (np.random.default_rng(seed).random(labels.shape) < self.amount)

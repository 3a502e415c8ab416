"""Noise protocols: how false labels join the true ones to make candidates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

from pmlbench.arrays import Binary, Floats, Indices, as_binary, as_finite, known_means
from pmlbench.data.dataset import Dataset
from pmlbench.data.images import Images
from pmlbench.data.texts import Texts
from pmlbench.errors import InputError
from pmlbench.protocol.preprocessing import dense
from pmlbench.protocol.text_features import fit_tfidf
from pmlbench.registry import Registry

THUMBNAIL_SIZE = 8  # pixels a side: an image's features, for the protocols that need some


@dataclass(frozen=True)
class Noise:
    """A protocol with its amount, written "uniform:0.4"."""

    name: ClassVar[str]  # set by `register_noise`
    needs_features: ClassVar[bool] = False
    takes_count: ClassVar[bool] = False  # whether the amount is a whole number of labels, and not a rate

    amount: float | None

    def check(self) -> None:
        """Raise `InputError` unless the amount suits the protocol."""
        if self.takes_count:
            if self.amount is None or self.amount < 0 or not float(self.amount).is_integer():
                raise InputError(f'noise "{self}" needs a whole number of labels; write, for example, {self.name}:2.')
        elif self.amount is None or not 0 <= self.amount < 1:
            raise InputError(f'noise "{self}" needs a rate in [0, 1); write, for example, {self.name}:0.4.')

    def false_labels(self, labels: Binary, features: Floats | None, seed: int) -> Any:
        """Return a mask [n, C] of the pairs that become candidates besides the true ones."""
        raise NotImplementedError

    def check_dataset(self, dataset: Dataset) -> None:
        """Raise `InputError` unless `dataset` has what the protocol starts from."""
        if dataset.labels is None:
            raise InputError(f'{dataset.name} has no clean labels to add noise "{self}" to; use --noise given.')

    def candidates(self, dataset: Dataset, rows: Indices, seed: int) -> Binary:
        """Return the candidates of `rows`, for a data set that `check_dataset` accepts."""
        labels = np.asarray(dataset.labels)[rows]
        features = _features(dataset, rows) if self.needs_features else None
        return labels | (self.false_labels(labels, features, seed) != 0)

    def __str__(self) -> str:
        return self.name if self.amount is None else f"{self.name}:{self.amount:.12g}"


NoiseType = TypeVar("NoiseType", bound=type[Noise])

protocols: Registry[type[Noise]] = Registry("noise protocol", "pmlbench.protocol.noise", group="pmlbench.data.noise")


def register_noise(name: str) -> Callable[[NoiseType], NoiseType]:
    """Return a class decorator that makes a protocol available as `name`."""
    return protocols.adding(name)


def parse_noise(spec: str) -> Noise:
    name, colon, text = (part.strip() for part in spec.partition(":"))
    protocol = protocols.get(name)
    try:
        noise = protocol(float(text) if colon else None)
    except ValueError:
        raise InputError(f'noise "{spec}": "{text}" is not a number; write one with a decimal point.') from None
    noise.check()
    return noise


def add_noise(labels: Any, noise: str, *, seed: int = 0, features: Any = None) -> Binary:
    """Return candidates [n, C]: the true labels, and false ones drawn by a protocol such as "uniform:0.4".

    The result depends on the arguments alone. `features` [n, d] is for the protocols that need them.
    """
    protocol, labels = parse_noise(noise), as_binary(labels, "labels")
    if protocol.needs_features:
        if features is None:
            raise InputError(f'noise "{protocol}" depends on the instances; pass them as features=.')
        features = as_finite(features, "features")
        if len(features) != len(labels):
            raise InputError(f"there are {len(features)} rows of features and {len(labels)} of labels; match them.")
    return labels | (protocol.false_labels(labels, features, seed) != 0)


def draw_candidates(dataset: Dataset, rows: Indices, noise: str, seed: int) -> Binary:
    """Return candidates [len(rows), C] for the training `rows`. No other row has any influence on them."""
    protocol = parse_noise(noise)
    protocol.check_dataset(dataset)
    return protocol.candidates(dataset, rows, seed)


def _features(dataset: Dataset, rows: Indices) -> Floats:
    """Return features that owe nothing to a backbone or a device, so that every track meets the same noise."""
    if isinstance(dataset.inputs, Images):
        return dataset.inputs.decoded(THUMBNAIL_SIZE)[rows].reshape(len(rows), -1).astype(np.float64)
    if isinstance(dataset.inputs, Texts):
        texts = dataset.inputs.counts[rows]
        return dense(fit_tfidf(texts)(texts)).astype(np.float64)
    features = dense(dataset.inputs[rows]).astype(np.float64)
    np.copyto(features, known_means(features), where=np.isnan(features))
    return features

"""The rows on which a linear model is cross-fitted, as a value that a saved model can hold."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from pmlbench.arrays import Floats
from pmlbench.blocks.cross_fitting import UnitRows, as_rows
from pmlbench.blocks.design import mean_and_scale
from pmlbench.blocks.kernels import scaled


@dataclass(frozen=True)
class LinearKernel:
    """The inner product of rows that are centred and brought to unit length. They are an array or a CSR array."""

    scale: Floats | None  # [d]: what each column is first divided by
    unit: dict[str, torch.Tensor]  # the state of `UnitRows`

    @classmethod
    def of(cls, features: Any, *, standardize: bool) -> Self:
        """Return the kernel of these training rows [n, d]."""
        scale = mean_and_scale(features)[1] if standardize else None
        return cls(scale, dict(UnitRows(features.shape[1]).fit(_divided(features, scale)).state_dict()))

    def rows(self, features: Any) -> Any:
        """Return what `FoldRidges` takes."""
        unit = UnitRows(features.shape[1])
        unit.load_state_dict(self.unit)
        return unit(_divided(features, self.scale))

    def times(self, features: Any, M: torch.Tensor) -> torch.Tensor:
        """Return those rows [n, d] times M [d, k]."""
        return self.rows(features) @ M


def _divided(features: Any, scale: Floats | None) -> Any:
    return as_rows(features if scale is None else scaled(features, np.zeros_like(scale), scale))

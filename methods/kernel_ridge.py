"""Ridge regression with a Gaussian kernel: a generic non-linear baseline.

Saunders, Gammerman and Vovk, 1998: https://eprints.soton.ac.uk/258942/
"""

from typing import Any, Literal, Self

import numpy as np

import pmlbench
from pmlbench.blocks.design import float64_device
from pmlbench.blocks.devices import choose_device
from pmlbench.blocks.kernels import (
    IterativeKernelLeastSquares,
    KernelLeastSquares,
    kernel_blocks,
    mean_squared_distance,
    scaled,
    shift_and_scale,
)
from pmlbench.blocks.krylov import has_few_copies
from pmlbench.blocks.types import Auto, Count, Floats, Positive, Track

LARGE = 1000  # rows; up to here, the exact solution takes a fraction of a second


@pmlbench.register("kernel-ridge")
class KernelRidge(pmlbench.Method):
    """Ridge regression on the candidates with a Gaussian kernel, its strength chosen by closed-form leave-one-out.

    With the kernel K = exp(−γ‖x − z‖²), it minimises ‖Y − KA − b‖² + λ·tr(AᵀKA), and treats every candidate as true.
    `gamma_` and `strength_` are the γ and λ that it used.
    """

    card = pmlbench.Card(
        title="Kernel ridge",
        citation='Saunders, Gammerman and Vovk, "Ridge Regression Learning Algorithm in Dual Variables", ICML 1998',
        link="https://eprints.soton.ac.uk/258942/",
        bibtex="""@inproceedings{saunders1998ridge,
  author = {Saunders, Craig and Gammerman, Alexander and Vovk, Volodya},
  title = {Ridge Regression Learning Algorithm in Dual Variables},
  booktitle = {Proceedings of the Fifteenth International Conference on Machine Learning},
  pages = {515--521},
  year = {1998}
}""",
        year=1998,
        family="shallow, no disambiguation",
        cost="O(n²d + n³ + n²C), without the n³ over 1,000 rows, and O(n²) memory",
        checked="scikit-learn's KernelRidge on a centred kernel, and leave-one-out by refitting",
        differences=(
            "There is an unpenalised intercept.",
            "All labels share one strength: of 33 values around the mean eigenvalue of the centred kernel, the one "
            "with the least squared leave-one-out error against the candidates.",
            "With over 1,000 rows, it solves by conjugate gradients, and estimates that error by generalised "
            "cross-validation. If that picks almost no penalty, as it may when rows repeat, it solves exactly.",
            "Probabilities are the scores clipped to [0, 1].",
        ),
    )
    search_space = {"gamma": pmlbench.Choice(0.25, 1.0, 2.0), "multiplier": pmlbench.LogUniform(0.25, 4)}
    accelerators = ("cuda",)  # MPS lacks float64
    accepts_sparse = True
    added_later = {"solver": "exact"}

    gamma: Positive = 1.0  # γ = gamma / the mean squared distance between training rows
    strength: Positive | Auto = "auto"  # "auto" is the leave-one-out choice
    multiplier: Positive = 1.0  # λ = multiplier × strength
    standardize: bool = True  # scale each feature to deviation 1; on in Python, off in the runner
    max_rows: Count = 10_000  # it declines more; a fit needs up to 24 × rows² bytes
    solver: Literal["by-size", "exact"] = "by-size"  # "by-size" takes conjugate gradients for many rows

    @classmethod
    def size_settings(cls, rows: int, features: int) -> dict[str, Any]:
        return {} if rows > LARGE else {"solver": "exact"}

    @classmethod
    def track_settings(cls, track: Track) -> dict[str, Any]:
        return {"standardize": False}  # a backbone's features share one scale, and the runner has scaled a table

    def declines(self, rows: int, features: int, labels: int) -> str | None:
        limit = self.resolve("tabular")["max_rows"]
        if rows <= limit:
            return None
        return f"its kernel of {rows:,} rows needs {24 * rows**2 / 1e9:.2g} GB; raise max_rows from {limit:,} to try."

    def fit(self, features: Any, candidates: Any, *, groups: Any = None) -> Self:
        features, candidates = self.begin_fit(features, candidates)
        self.shift_, self.scale_ = shift_and_scale(features, standardize=self.standardize)
        self.rows_ = features.copy()
        rows = self._scaled(features)
        self.gamma_ = self.gamma / mean_squared_distance(rows)

        iterates = self.solver == "by-size" and len(candidates) > LARGE and has_few_copies(groups)
        arguments = rows, self.gamma_, candidates, float64_device(choose_device(self.device))
        problem = IterativeKernelLeastSquares(*arguments) if iterates else KernelLeastSquares(*arguments)
        strength = problem.leave_one_out_strength(groups) if self.strength == "auto" else self.strength
        if self.strength == "auto" and isinstance(problem, IterativeKernelLeastSquares) and problem.doubts(strength):
            problem = KernelLeastSquares(*arguments)
            strength = problem.leave_one_out_strength(groups)
        self.strength_ = self.multiplier * strength
        self.log(gamma=self.gamma_, strength=self.strength_)
        self.dual_coef_, self.intercept_ = problem.solve(self.strength_)
        return self

    def decision_function(self, features: Any) -> Floats:
        blocks = kernel_blocks(self.check_features(features), self._scaled(self.rows_), self.gamma_, self._scaled)
        return np.concatenate([block @ self.dual_coef_ for _, block in blocks]) + self.intercept_

    def _scaled(self, features: Any) -> Any:
        return scaled(features, self.shift_, self.scale_)

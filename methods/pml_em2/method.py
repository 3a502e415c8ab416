"""pml-em2: pml-em's model of the noise with a kernel, and then a noise rate for each row.

pml-em removes the false candidates that the features cannot predict. Most real ones can be predicted, so it takes them
for true. But a rater who is unsure names more labels, and the features then support each of them less. The second
stage measures that dilution, and shares out each row's posterior mass to match. `dilution.py` has the model.
"""

from copy import deepcopy
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal, Self

import numpy as np
import torch
from scipy.sparse import issparse
from scipy.special import expit

import pmlbench
from pmlbench.blocks.cross_fitting import CrossFit
from pmlbench.blocks.forward_correction import Evidence, Rates, mean_rates
from pmlbench.blocks.kernels import mean_squared_distance, scaled, shift_and_scale
from pmlbench.blocks.linear_kernel import LinearKernel
from pmlbench.blocks.link import Link
from pmlbench.blocks.types import Auto, Count, Floats, Fraction, NonNegative, Positive, Track

from .dilution import dilution, thinned
from .regression import Kernel, KernelRidges, LinearRidges, Regression

_FEWEST_LANDMARKS, _MOST_LANDMARKS = 1024, 4096
_LARGE = 1024  # sparse rows and features; such rows are nearly orthogonal, so their Gaussian kernel is nearly linear
_MOST_ENTRIES = 250_000_000  # of the kernel between rows and landmarks: 1 GB
# Each posterior holds some of its own row's score, so leave-one-out asks for too weak a penalty on posteriors.
_POSTERIOR_PENALTY = 2.0


@dataclass(frozen=True)
class Solution:
    """Both stages' models, with which a new row's candidates can be judged."""

    kernel: Kernel | LinearKernel
    first: Regression
    first_link: Link
    rates: torch.Tensor  # [C], of the first stage
    second: Regression
    second_link: Link
    shares: torch.Tensor  # [C]: the mean of the second stage's targets
    alpha: float
    posteriors: torch.Tensor  # [n, C], of the fitted rows


@pmlbench.register("pml-em2")
class PMLEM2(pmlbench.Method):
    """Forward correction with a Gaussian kernel, then a noise rate for each row, from how its set dilutes a candidate.

    `noise_rates_` [C] holds each label's mean rate, and `dilution_` the α that it found, from 0 to 1.
    """

    card = pmlbench.Card(
        title="pml-em2",
        link="https://arxiv.org/abs/1609.03683",
        cost="O(ndm + nm² + m³), with m landmarks; on large sparse features, linear in their entries and in C",
        checked="scikit-learn's kernel ridge regression, hand arithmetic, and data with known noise",
        citation='The first stage\'s loss is from Patrini, Rozza, Menon, Nock and Qu, "Making Deep Neural Networks '
        "Robust to Label Noise: a Loss Correction Approach\", CVPR 2017. The rest is this project's own",
        family="shallow, noise model",
        developed_on=(
            "mirflickr-5k", "crowdtruth-open", "crowdtruth-medical", "brighter-arq",
            "cal500", "bibtex", "corel5k", "arts", "education", "voc2007", "voc2007-tagged", "voc2007-top5",
        ),
        differences=(
            "It is the benchmark's own method. Of VOC2007, its development used the training images alone.",
            "It takes a candidate that the features support less in a larger set to be more often false. A true label "
            "can be diluted too, as a small object among several is, and it then counts too few true labels.",
            "On sparse features with over 1,024 rows and columns, such as texts, its kernel is linear, and five "
            "folds take the place of leave-one-out.",
            "It does not fine-tune: on images it fits the backbone's pooled features.",
            "Like ridge, it chooses its own strength by leave-one-out, outside the tuning budget.",
        ),
    )  # fmt: skip
    search_space = {"gamma": pmlbench.Choice(0.25, 0.5, 1.0, 2.0), "multiplier": pmlbench.LogUniform(0.5, 4)}
    accepts_sparse = judges_sparse = True
    added_later = {"kernel": "gaussian", "converge": False}

    rounds: Count = 3  # of EM, in each stage
    kernel: Literal["by-size", "gaussian"] = "by-size"  # "by-size" is linear beyond 1,024 sparse rows and features
    gamma: Positive = 1.0  # γ = gamma / the mean squared distance between landmarks
    landmarks: Count | Auto = "auto"  # rows that span the kernel; "auto" is 1,024 to 4,096, by the problem's size
    multiplier: Positive = 1.0  # on the ridge strengths that leave-one-out finds
    dilution: Fraction | Auto = "auto"  # α; "auto" measures it, and 0 gives rows no noise rate of their own
    converge: bool = True  # interpolate α, and with up to 128 labels fit each link to its optimum
    competition: bool = True  # let a label depend on the total probability of the others
    coupling: NonNegative = 0.75  # prior deviation of one label's effect on another's log-odds
    standardize: bool = True  # scale each feature to deviation 1; on in Python, off in the runner

    @classmethod
    def track_settings(cls, track: Track) -> dict[str, Any]:
        return {"standardize": False}  # a backbone's features share one scale, and the runner has scaled a table

    @classmethod
    def size_settings(cls, rows: int, features: int) -> dict[str, Any]:
        return {} if min(rows, features) > _LARGE else {"kernel": "gaussian"}

    def fit(self, features: Any, candidates: Any, *, groups: Any = None) -> Self:
        features, candidates = self.begin_fit(features, candidates)
        evidence = Evidence(torch.tensor(candidates, dtype=torch.float32))
        solution = self._solve(
            features, evidence, self._kernel(features, standardize=self._settings.standardize), groups
        )
        self.kernel_ = deepcopy(vars(solution.kernel))  # the landmarks may be the caller's own array
        self.regression_, self.link_ = vars(solution.second), dict(solution.second_link.state_dict())
        self.dilution_, self.noise_rates_ = solution.alpha, mean_rates(evidence.candidates, solution.posteriors).numpy()
        self.log(dilution=self.dilution_, noise_rate=self.noise_rates_.mean(), noise_rates=self.noise_rates_)
        return self

    def _solve(self, features: Any, evidence: Evidence, kernel: Kernel | LinearKernel, groups: Any = None) -> Solution:
        settings, targets = self._settings, evidence.candidates
        ridges = (
            KernelRidges(kernel, features, groups)
            if isinstance(kernel, Kernel)
            else LinearRidges(kernel, features, settings.random_state or 0, groups)
        )

        # First stage: one rate for each label, as in pml-em.
        strength = settings.multiplier * ridges.best_strength(targets)
        for number in range(settings.rounds):
            scores, first = ridges.fit(targets, strength)
            if number == 0:
                rates = Rates(scores, evidence.candidates, per_label=True)
            first_link = self._link(scores.shape[1])
            first_link.fit(scores, evidence, rates)
            if number == 0:
                rates.requires_grad_(False)  # later scores lean on the rates, and would confirm any error in them
                strength *= float(1 - rates().mean()) ** 2  # candidates hold the signal scaled by 1 − ρ
            logits = evidence.posterior_logits(first_link(scores), rates())
            targets = logits.sigmoid()

        # Second stage: one rate for each row. Every round starts from the first stage's posteriors.
        strength = _POSTERIOR_PENALTY * settings.multiplier * ridges.best_strength(targets)
        for _ in range(settings.rounds):
            chances = ridges.fit(targets, strength)[0] + targets.mean(dim=0)
            measured = dilution(chances, logits.sigmoid(), evidence.candidates, settings.converge)
            alpha = measured if settings.dilution == "auto" else settings.dilution
            targets = thinned(logits, chances, alpha)

        (scores, second), second_link = ridges.fit(targets, strength), self._link(targets.shape[1])
        second_link.fit_targets(scores, targets)
        return Solution(kernel, first, first_link, rates(), second, second_link, targets.mean(dim=0), alpha, targets)

    def decision_function(self, features: Any) -> Floats:
        """Return logits [n, C]."""
        features, link = self.check_features(features), self._link(len(self.classes_))
        link.requires_grad_(False).load_state_dict(self.link_)
        kernel = Kernel(**self.kernel_) if "landmarks" in self.kernel_ else LinearKernel(**self.kernel_)
        return link(Regression(**self.regression_).scores(kernel, features)).numpy()

    def to_probabilities(self, scores: Floats) -> Floats:
        return expit(scores)

    def cross_fit(self, features: Any, candidates: torch.Tensor, folds: torch.Tensor) -> CrossFit:
        """Judge each fold [n] by a fit on all others."""
        evidence, logits, posteriors = Evidence(candidates), candidates.clone(), candidates.clone()
        rows = features if issparse(features) else features.numpy()
        for fold in folds.unique():
            held = folds == fold
            fitted, judged = rows[~held.numpy()], rows[held.numpy()]
            fit = self._solve(fitted, evidence.of_rows(~held), self._kernel(fitted, standardize=False))
            first, second = (regression.scores(fit.kernel, judged) for regression in (fit.first, fit.second))
            by_label = evidence.of_rows(held).posterior_logits(fit.first_link(first), fit.rates)
            logits[held], posteriors[held] = fit.second_link(second), thinned(by_label, second + fit.shares, fit.alpha)
        return CrossFit(rates=mean_rates(evidence.candidates, posteriors), logits=logits, posteriors=posteriors)

    def _kernel(self, features: Any, *, standardize: bool) -> Kernel | LinearKernel:
        settings, (rows, width) = self._settings, features.shape
        if settings.kernel == "by-size" and issparse(features) and min(rows, width) > _LARGE:
            return LinearKernel.of(features, standardize=standardize)
        suitable = max(min(2 * width, _MOST_LANDMARKS, _MOST_ENTRIES // rows), _FEWEST_LANDMARKS)
        count = suitable if settings.landmarks == "auto" else settings.landmarks
        chosen = np.random.default_rng(settings.random_state or 0).permutation(rows)[:count]
        landmarks = features if rows <= count else features[chosen]
        shift, scale = shift_and_scale(features, standardize=standardize)
        return Kernel(landmarks, shift, scale, settings.gamma / mean_squared_distance(scaled(landmarks, shift, scale)))

    @property
    def _settings(self) -> SimpleNamespace:
        return SimpleNamespace(**self.resolve("tabular"))

    def _link(self, labels: int) -> Link:
        settings = self._settings
        return Link(labels, competition=settings.competition, coupling=settings.coupling, converge=settings.converge)

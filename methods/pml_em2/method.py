"""pml-em2: pml-em's model of the noise with a kernel, and then a noise rate for each row.

pml-em removes the false candidates that the features cannot predict. Most real ones can be predicted, so it takes them
for true. But a rater who is unsure names more labels, and the features then support each of them less. The second
stage measures that dilution, and shares out each row's posterior mass to match. `dilution.py` has the model.
"""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import torch
from scipy.special import expit

import pmlbench
from pmlbench.blocks.cross_fitting import CrossFit
from pmlbench.blocks.forward_correction import Evidence, Rates
from pmlbench.blocks.kernels import mean_squared_distance, scaled, shift_and_scale
from pmlbench.blocks.link import Link
from pmlbench.blocks.types import Auto, Count, Floats, Fraction, NonNegative, Positive, Track

from .dilution import dilution, thinned
from .regression import Kernel, KernelRidges, Regression

_FEWEST_LANDMARKS, _MOST_LANDMARKS = 1024, 4096
_MOST_ENTRIES = 250_000_000  # of the kernel between rows and landmarks: 1 GB
# Each posterior holds some of its own row's score, so leave-one-out asks for too weak a penalty on posteriors.
_POSTERIOR_PENALTY = 2.0
_TINY = 1e-6


@dataclass(frozen=True)
class Solution:
    """Both stages' models, with which a new row's candidates can be judged."""

    kernel: Kernel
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
        cost="O(ndm + nm² + m³), with m landmarks",
        checked="scikit-learn's kernel ridge regression, hand arithmetic, and data with known noise",
        citation='The first stage\'s loss is from Patrini, Rozza, Menon, Nock and Qu, "Making Deep Neural Networks '
        "Robust to Label Noise: a Loss Correction Approach\", CVPR 2017. The rest is this project's own",
        family="shallow, noise model",
        developed_on=(
            "mirflickr-5k", "crowdtruth-open", "crowdtruth-medical", "brighter-arq",
            "cal500", "bibtex", "corel5k", "arts", "education", "voc2007",
        ),
        differences=(
            "It is the benchmark's own method. Of VOC2007, its development used the training images alone.",
            "It takes a candidate that the features support less in a larger set to be more often false. A true label "
            "can be diluted too, as a small object among several is, and it then counts too few true labels.",
            "It does not fine-tune: on images it fits the backbone's pooled features.",
            "Like ridge, it chooses its own strength by leave-one-out, outside the tuning budget.",
        ),
    )  # fmt: skip
    search_space = {"gamma": pmlbench.Choice(0.25, 0.5, 1.0, 2.0), "multiplier": pmlbench.LogUniform(0.5, 4)}
    accepts_sparse = True

    rounds: Count = 3  # of EM, in each stage
    gamma: Positive = 1.0  # γ = gamma / the mean squared distance between landmarks
    landmarks: Count | Auto = "auto"  # rows that span the kernel; "auto" is 1,024 to 4,096, by the problem's size
    multiplier: Positive = 1.0  # on the ridge strengths that leave-one-out finds
    dilution: Fraction | Auto = "auto"  # α; "auto" measures it, and 0 gives rows no noise rate of their own
    competition: bool = True  # let a label depend on the total probability of the others
    coupling: NonNegative = 0.75  # prior deviation of one label's effect on another's log-odds
    standardize: bool = True  # scale each feature to deviation 1; on in Python, off in the runner

    @classmethod
    def track_settings(cls, track: Track) -> dict[str, Any]:
        return {"standardize": False}  # a backbone's features share one scale, and the runner has scaled a table

    def fit(self, features: Any, candidates: Any, *, groups: Any = None) -> Self:
        features, candidates = self.begin_fit(features, candidates)
        evidence = Evidence(torch.tensor(candidates, dtype=torch.float32))
        solution = self._solve(
            features, evidence, self._kernel(features, standardize=self._settings.standardize), groups
        )
        self.kernel_ = vars(solution.kernel) | {"landmarks": solution.kernel.landmarks.copy()}
        self.regression_, self.link_ = vars(solution.second), dict(solution.second_link.state_dict())
        self.dilution_, self.noise_rates_ = solution.alpha, mean_rates(evidence, solution.posteriors).numpy()
        self.log(dilution=self.dilution_, noise_rate=self.noise_rates_.mean(), noise_rates=self.noise_rates_)
        return self

    def _solve(self, features: Any, evidence: Evidence, kernel: Kernel, groups: Any = None) -> Solution:
        settings, ridges, targets = self._settings, KernelRidges(kernel, features, groups), evidence.first_targets()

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
            measured = dilution(chances, logits.sigmoid(), evidence.candidates)
            alpha = measured if settings.dilution == "auto" else settings.dilution
            targets = thinned(logits, chances, alpha)

        (scores, second), second_link = ridges.fit(targets, strength), self._link(targets.shape[1])
        second_link.fit_targets(scores, targets)
        return Solution(kernel, first, first_link, rates(), second, second_link, targets.mean(dim=0), alpha, targets)

    def decision_function(self, features: Any) -> Floats:
        """Return logits [n, C]."""
        features, link = self.check_features(features), self._link(len(self.classes_))
        link.requires_grad_(False).load_state_dict(self.link_)
        return link(Regression(**self.regression_).scores(Kernel(**self.kernel_), features)).numpy()

    def to_probabilities(self, scores: Floats) -> Floats:
        return expit(scores)

    def cross_fit(
        self,
        features: torch.Tensor,
        candidates: torch.Tensor,
        folds: torch.Tensor,
        verdicts: torch.Tensor | None = None,
    ) -> CrossFit:
        """Judge each fold [n] by a fit on all others. `verdicts` [n, C] is 1 or 0 where known, and NaN elsewhere."""
        evidence, logits, posteriors = Evidence(candidates, verdicts), candidates.clone(), candidates.clone()
        for fold in folds.unique():
            held = folds == fold
            fitted, judged = features[~held].numpy(), features[held].numpy()
            fit = self._solve(fitted, evidence.of_rows(~held), self._kernel(fitted, standardize=False))
            first, second = (regression.scores(fit.kernel, judged) for regression in (fit.first, fit.second))
            by_label = evidence.of_rows(held).posterior_logits(fit.first_link(first), fit.rates)
            logits[held], posteriors[held] = fit.second_link(second), thinned(by_label, second + fit.shares, fit.alpha)
        return CrossFit(rates=mean_rates(evidence, posteriors), logits=logits, posteriors=posteriors)

    def _kernel(self, features: Any, *, standardize: bool) -> Kernel:
        settings, (rows, width) = self._settings, features.shape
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
        return Link(labels, competition=self._settings.competition, coupling=self._settings.coupling)


def mean_rates(evidence: Evidence, posteriors: torch.Tensor) -> torch.Tensor:
    """Return the expected share [C] of each label's absences in which it is a candidate."""
    return (evidence.candidates - posteriors).sum(dim=0) / (1 - posteriors).sum(dim=0).clamp(min=_TINY)

"""pml-verdict: judge each candidate by what other data sets have shown, and by a few verdicts on this one.

Candidates alone do not say how many of them are false. So this method borrows PML-CD's idea, a calibrator that
transfers, and has real noise teach it.

1. Cross-fitted ridge regressions describe each candidate by a few numbers (`descriptions.py`).
2. A logistic regression from those to the truth, learnt on other data sets, is the prior.
3. Any verdicts update it, with further terms for this data set's labels (`calibrator.py`).
4. A ridge regression is fitted to the posteriors, and a link turns its scores into probabilities.
"""

from types import SimpleNamespace
from typing import Annotated, Any, Self

import numpy as np
import torch
from annotated_types import Ge
from scipy.sparse import issparse
from scipy.special import expit

import pmlbench
from pmlbench.blocks.cross_fitting import CrossFit, FoldRidges, random_folds
from pmlbench.blocks.forward_correction import mean_rates
from pmlbench.blocks.linear_kernel import LinearKernel
from pmlbench.blocks.link import Link
from pmlbench.blocks.types import Floats, NonNegative, Positive, Track

from .calibrator import Calibrator, Prior, stored_priors
from .descriptions import describe


@pmlbench.register("pml-verdict")
class PMLVerdict(pmlbench.Method):
    """Ridge regression on the posteriors of a calibrator that was learnt on real noise, and that verdicts update.

    `noise_rates_` [C] holds each label's mean rate.
    """

    card = pmlbench.Card(
        title="pml-verdict",
        cost="O(ndm + folds·m³), where m = min(n, d); on large sparse features, linear in their entries and in C",
        checked="scikit-learn's ridge and logistic regressions, hand arithmetic, and data with known noise",
        citation="The idea of a calibrator that transfers is PML-CD's. The rest is this project's own",
        family="shallow, noise model",
        developed_on=(
            "mirflickr-5k", "crowdtruth-open", "crowdtruth-medical", "brighter-arq", "brighter-swe", "brighter-deu",
            "cal500", "bibtex", "corel5k", "arts", "education", "voc2007", "voc2007-tagged", "voc2007-top5",
        ),
        differences=(
            "It is the benchmark's own method. Of VOC2007, its development used the training images alone.",
            "On a named data set, the runner gives it a prior that has not seen that set's family. The design itself "
            "was still chosen on the sets that it was developed on.",
            "With no verdicts, the share of false candidates is a guess from other data sets. Its probabilities are "
            "then rough, and too low on clean labels.",
            "It does not fine-tune: on images it fits the backbone's pooled features.",
            "Like ridge, it chooses its own strength by cross-validation, outside the tuning budget.",
        ),
    )  # fmt: skip
    search_space = {"multiplier": pmlbench.LogUniform(0.5, 4), "coupling": pmlbench.LogUniform(0.5, 3)}
    accepts_sparse = judges_sparse = True

    without_family: str = ""  # of data sets, which the prior must not have seen; the runner gives a named set's own
    folds: Annotated[int, Ge(2)] = 5
    multiplier: Positive = 1.0  # on the last regression's strength, which cross-validation finds
    competition: bool = True  # let a label depend on the total probability of the others
    coupling: NonNegative = 1.5  # prior deviation of one label's effect on another's log-odds
    standardize: bool = True  # scale each feature to deviation 1; on in Python, off in the runner

    @classmethod
    def track_settings(cls, track: Track) -> dict[str, Any]:
        return {"standardize": False}  # a backbone's features share one scale, and the runner has scaled a table

    @classmethod
    def family_settings(cls, family: str) -> dict[str, Any]:
        return {"without_family": stored_priors()["families"].get(family, "")}

    def resolve(self, track: Track) -> dict[str, Any]:
        settings, known = super().resolve(track), stored_priors()["priors"]
        if (family := settings["without_family"]) not in known:
            names = ", ".join(filter(None, known))
            raise pmlbench.InputError(f'{self.name}: no prior leaves out "{family}"; give one of {names}, or nothing.')
        return settings

    def fit(
        self,
        features: Any,
        candidates: Any,
        *,
        groups: Any = None,
        verdicts: pmlbench.Verdicts | None = None,
        posteriors: Any = None,
    ) -> Self:
        """Learn from features [n, d] and candidates [n, C]. The rows of the `verdicts` teach the calibrator alone.

        Given `posteriors` [n, C], each pair's chance of being true, it takes those in the calibrator's place.
        """
        features, candidates = self.begin_fit(features, candidates)
        settings, given = self._settings, torch.tensor(candidates, dtype=torch.float32)
        kernel = LinearKernel.of(features, standardize=settings.standardize)
        folds = random_folds(len(given), settings.folds, settings.random_state or 0, groups)
        ridges = FoldRidges(kernel.rows(features), folds)
        if posteriors is not None:
            posteriors = _checked_posteriors(posteriors, candidates.shape)
        elif verdicts is None or not len(verdicts.candidates):
            posteriors = self._calibrator(ridges, given).posteriors()
        else:
            rows = kernel.rows(self.check_features(verdicts.features))
            calibrator = self._calibrator(ridges, torch.vstack([given, torch.tensor(verdicts.candidates)]), rows)
            posteriors = calibrator.posteriors(np.vstack([np.full(given.shape, np.nan), verdicts.truth]))[: len(given)]

        targets = torch.tensor(posteriors, dtype=torch.float32)
        _, self.weights_, link = self._regress(ridges, targets)
        self.kernel_, self.bias_, self.link_ = vars(kernel), -ridges.mean @ self.weights_, dict(link.state_dict())
        self.noise_rates_ = mean_rates(given, targets).numpy()
        self.log(noise_rate=self.noise_rates_.mean(), noise_rates=self.noise_rates_)
        return self

    def _calibrator(self, ridges: FoldRidges, candidates: torch.Tensor, further: Any = None) -> Calibrator:
        prior = Prior.without(self._settings.without_family)
        return Calibrator(candidates.numpy(), describe(ridges, candidates, further), prior)

    def _regress(self, ridges: FoldRidges, targets: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, Link]:
        """Return the scores [n, C] out of fold, the weights [d, C], and the link that is fitted to those scores."""
        ridges.use(self._settings.multiplier * ridges.best_strength(targets))
        (scores, weights), link = ridges.held_out(targets), self._link(targets.shape[1])
        link.fit_targets(scores, targets)
        return scores, weights, link

    def decision_function(self, features: Any) -> Floats:
        """Return logits [n, C]."""
        features, link = self.check_features(features), self._link(len(self.classes_))
        link.requires_grad_(False).load_state_dict(self.link_)
        return link(LinearKernel(**self.kernel_).times(features, self.weights_) + self.bias_).numpy()

    def to_probabilities(self, scores: Floats) -> Floats:
        return expit(scores)

    def cross_fit(self, features: Any, candidates: torch.Tensor, folds: torch.Tensor) -> CrossFit:
        """Judge by regressions that each leave out a fold [n]. The result's `learn` takes verdicts on these rows."""
        rows = features if issparse(features) else features.numpy()
        ridges = FoldRidges(LinearKernel.of(rows, standardize=False).rows(rows), folds)
        calibrator = self._calibrator(ridges, candidates)
        posteriors = torch.from_numpy(calibrator.posteriors())
        scores, _, link = self._regress(ridges, posteriors)
        return CrossFit(mean_rates(candidates, posteriors), link(scores), posteriors, learn=calibrator.posteriors)

    @property
    def _settings(self) -> SimpleNamespace:
        return SimpleNamespace(**self.resolve("tabular"))

    def _link(self, labels: int) -> Link:
        return Link(labels, competition=self._settings.competition, coupling=self._settings.coupling)


def _checked_posteriors(posteriors: Any, shape: tuple[int, ...]) -> Floats:
    values = np.asarray(posteriors, np.float32)
    if values.shape != shape or not ((values >= 0) & (values <= 1)).all():
        raise pmlbench.InputError(f"posteriors must have shape {shape}, and lie in [0, 1]; correct them.")
    return values

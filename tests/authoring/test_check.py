"""Each check catches a method made to break it."""

from pathlib import Path

import numpy as np
import pytest
import torch

import pmlbench
from pmlbench.authoring.conformance import check_method


class Sound(pmlbench.Method):
    accelerators = ()  # this file imports torch
    strength: float = 1.0

    def fit(self, features, candidates):
        self.weights_ = np.linalg.lstsq(features, candidates - candidates.mean(axis=0))[0]
        return self

    def decision_function(self, features):
        return features @ self.weights_


class Transposed(Sound):
    def decision_function(self, features):
        return super().decision_function(features).T


class DividesByCounts(Sound):
    def fit(self, features, candidates):
        super().fit(features, candidates).weights_ /= candidates.sum(axis=0)
        return self


class Unbounded(Sound):
    def to_probabilities(self, scores):
        return scores


class Unseeded(Sound):
    def fit(self, features, candidates):
        super().fit(features, candidates).weights_ += 1e-3 * np.random.default_rng().random()
        return self


class InPlace(Sound):
    def fit(self, features, candidates):
        features -= features.mean(axis=0)
        return super().fit(features, candidates)


class SelfTuning(Sound):
    def fit(self, features, candidates):
        self.strength = 2.0
        return super().fit(features, candidates)


class CentresTheBatch(Sound):
    def decision_function(self, features):
        return super().decision_function(features - features.mean(axis=0))


class Backwards(Sound):
    def decision_function(self, features):
        return -super().decision_function(features)


class StrayMatrix(pmlbench.DeepMethod):
    def loss(self, output, batch):
        return super().loss(pmlbench.Output(logits=output.logits @ torch.eye(4)), batch)


class ForgetsItsState(pmlbench.DeepMethod):
    def setup(self, task):
        self.steps_ = 0

    def loss(self, output, batch):
        self.steps_ += 1
        return super().loss(output, batch) * self.steps_


class ReadsTheLoss(pmlbench.DeepMethod):
    def loss(self, output, batch):
        loss = super().loss(output, batch)
        return loss / loss.item()


class Masks(pmlbench.DeepMethod):
    def loss(self, output, batch):
        return super().loss(output, batch) + 0 * output.logits[batch.candidates == 0].sum()


class StrayAfterAMask(Masks):
    def loss(self, output, batch):
        return super().loss(output, batch) + 0 * (output.logits * torch.ones(4)).sum()


class StrayBetweenEpochs(pmlbench.DeepMethod):
    def setup(self, task):
        self.candidates_ = task.candidates

    def before_epoch(self, epoch):
        self.log(mean=(self.candidates_ * epoch.confidences()).mean())


BROKEN = {
    StrayAfterAMask: {"device placement": "FAILED"},
    StrayBetweenEpochs: {"device placement": "FAILED"},
    Sound: {},
    Transposed: {"shapes": "FAILED"},
    DividesByCounts: {"finite scores": "FAILED"},
    Unbounded: {"probabilities in range": "FAILED"},
    Unseeded: {"same seed, same result": "FAILED"},
    InPlace: {"inputs unchanged": "FAILED"},
    SelfTuning: {"clone": "FAILED"},
    CentresTheBatch: {"batch independence": "FAILED"},
    Backwards: {"learning": "FAILED"},
    StrayMatrix: {"device placement": "FAILED"},
    ForgetsItsState: {"resuming": "FAILED"},
    ReadsTheLoss: {"no host synchronisation": "warning"},
    Masks: {"no host synchronisation": "warning"},
}


@pytest.mark.parametrize("method", BROKEN)
def test_a_broken_method_fails_its_own_check_alone_and_is_told_the_cure(method):
    pmlbench.register("broken")(method)

    findings = [finding for finding in check_method("broken") if finding.state in ("FAILED", "warning")]

    assert {finding.check: finding.state for finding in findings} == BROKEN[method]
    assert all("; " in finding.advice and "raised" not in finding.advice for finding in findings)


@pytest.mark.parametrize(("method", "status"), [(Backwards, 1), (ReadsTheLoss, 0)])
def test_a_failure_exits_1_and_a_warning_does_not(cli, method, status):
    pmlbench.register("broken")(method)

    assert cli("check", "broken").status == status


@pytest.mark.parametrize("base", [Sound, pmlbench.DeepMethod])
@pytest.mark.parametrize("flags", [[], ["--dataset", "birds.csv", "--labels", "-3"]])
def test_every_fit_is_given_real_words_or_the_label_names_of_a_data_set(cli, base, flags):
    Path("birds.csv").write_text("x,wren,jay,blue tit\n0.5,1,0,0\n0.7,0,1,1\n0.1,1,1,0\n")
    seen = set()

    class Shallow(Sound):
        def fit(self, features, candidates, label_names):
            seen.add((label_names, candidates.shape[1]))
            return super().fit(features, candidates)

    class Deep(pmlbench.DeepMethod):
        def setup(self, task):
            seen.add((task.label_names, task.candidates.shape[1]))

    pmlbench.register("named")(Shallow if base is Sound else Deep)

    assert cli("check", "named", *flags).status == 0
    assert seen == {(("wren", "jay", "blue tit"), 3) if flags else (("person", "dog", "dining table", "car"), 4)}


class Judged(Sound):
    def fit(self, features, candidates, verdicts=None):
        super().fit(features, candidates).weights_ *= 1 if verdicts is None else self.trust(verdicts.truth)
        return self

    def trust(self, truth):
        return (1 + np.nansum(truth, axis=0)) / (2 + np.isfinite(truth).sum(axis=0))


class ForgetsTheUnchecked(Judged):
    def trust(self, truth):
        return truth.mean(axis=0)


class NeedsEveryLabel(Judged):
    def trust(self, truth):
        return np.nanmean(truth, axis=0)


class FillsInPlace(Judged):
    def trust(self, truth):
        return 1 + np.nan_to_num(truth, copy=False).mean(axis=0)


class Deaf(Judged):
    def trust(self, truth):
        return 1


class JudgedNetwork(pmlbench.DeepMethod):
    def fit(self, inputs, candidates, verdicts=None, **others):
        self.trust_ = 1.0 if verdicts is None else float(np.nanmean(verdicts.truth))
        return super().fit(inputs, candidates, **others)

    def loss(self, output, batch):
        return super().loss(output, batch) + 0.1 * self.trust_ * output.logits.mean()


@pytest.mark.parametrize(
    ("method", "words"),
    [
        (Judged, ""),
        (JudgedNetwork, ""),
        (ForgetsTheUnchecked, "FAILED verdicts: with verdicts, a score is NaN"),
        (NeedsEveryLabel, "FAILED verdicts: a single verdict"),
        (FillsInPlace, "FAILED verdicts: it changed the verdicts"),
        (Deaf, "warning use of verdicts: opposite verdicts"),
    ],
)
def test_a_method_that_takes_verdicts_is_tried_with_them(method, words):
    pmlbench.register("judged")(method)

    findings = list(check_method("judged"))

    faults = [f"{one.state} {one.check}: {one.advice}" for one in findings if one.state in ("FAILED", "warning")]
    assert [fault[: len(words) or None] for fault in faults] == [words] * bool(words)
    assert "verdicts" in [one.check for one in findings]

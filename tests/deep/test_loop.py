import numpy as np
import pytest
import torch

import pmlbench
from pmlbench.authoring.conformance import check_method
from pmlbench.blocks.losses import weighted_bce
from pmlbench.deep.checkpoints import pack, unpack
from pmlbench.errors import TrainingError
from pmlbench.monitor import Monitor


class Scripted(Monitor):
    """Gives the scores that a test wants, and keeps what the model predicted at each epoch."""

    def __init__(self, inputs, scores):
        self.inputs, self.scores, self.predictions = inputs, iter(scores), []

    def score(self, predict):
        self.predictions.append(predict(self.inputs))
        return next(self.scores)


def test_training_stops_after_its_patience_and_restores_the_best_epoch(features, candidates):
    monitor = Scripted(features, [1, 3, 2, 3, 9])

    method = pmlbench.create("bce", patience=2).fit(features, candidates, monitor=monitor)

    assert [entry["selection_score"] for entry in method.history_] == [1, 3, 2, 3]
    np.testing.assert_array_equal(method.decision_function(features), monitor.predictions[1])


@pytest.mark.parametrize(("outlast", "epochs"), [(True, 9), (False, 4)])
def test_patience_waits_while_the_score_climbs_out_of_an_opening_dip(features, candidates, outlast, epochs):
    monitor = Scripted(features, [5, 2, 1, 3, 4, 6, 1, 2, 3, 9])

    method = pmlbench.create("bce", patience=3, outlast_dip=outlast).fit(features, candidates, monitor=monitor)

    assert len(method.history_) == epochs


def test_a_second_phase_has_fresh_patience_and_the_first_may_still_win(features, candidates):
    monitor = Scripted(features, [5, 4, 1, 2, 3, 0])

    method = pmlbench.create("cdcr", patience=1).fit(features, candidates, monitor=monitor)

    assert [entry["phase"] for entry in method.history_] == ["warm-up"] * 2 + ["curriculum"] * 4
    assert method.selected_ == {"phase": "warm-up", "epoch": 1, "score": 5}
    np.testing.assert_array_equal(method.decision_function(features), monitor.predictions[0])


def test_a_fit_depends_on_its_seed_and_leaves_the_global_generator_alone(features, candidates):
    before = torch.get_rng_state()

    scores = [
        pmlbench.create("ml-decoder", epochs=1, random_state=seed).fit(features, candidates).decision_function(features)
        for seed in (0, 0, 1)
    ]

    assert np.array_equal(scores[0], scores[1])
    assert not np.array_equal(scores[0], scores[2])
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    "recipe",
    [
        {"optimizer": "sgd", "lr": 0.3},
        {"optimizer": "adamw"},
        {"schedule": "cosine"},
        {"schedule": "one-cycle"},
        {"ema": 0.9},
        {"precision": "bfloat16"},
    ],
    ids=str,
)
def test_each_recipe_learns_and_changes_the_result(recipe, features, candidates, labels):
    usual, other = (
        pmlbench.create("bce", epochs=10, random_state=0, **{"lr": 0.003, "weight_decay": 1e-3} | settings)
        for settings in ({}, recipe)
    )

    scores = [method.fit(features, candidates).decision_function(features) for method in (usual, other)]

    assert other.score(features, labels) > 0.7
    assert not np.array_equal(*scores)


def test_a_loss_that_is_not_finite_is_an_error_with_a_cure(features, candidates):
    class Diverging(pmlbench.DeepMethod):
        def loss(self, output, batch):
            return output.logits.sum() * float("nan")

    with pytest.raises(TrainingError, match=r"epoch 1.*lower lr"):
        Diverging().fit(features, candidates)


@pytest.mark.parametrize("callers", [False, True])
def test_steps_flush_denormals_and_leave_the_callers_mode_alone(callers, features, candidates):
    def flushed():
        return bool(torch.tensor(2e-38) / 4 == 0)

    class Watching(pmlbench.DeepMethod):
        def loss(self, output, batch):
            seen.add(flushed())
            return weighted_bce(output.logits, batch.candidates)

    seen = set()
    if not torch.set_flush_denormal(callers):
        pytest.skip("this processor cannot flush denormals")
    try:
        Watching(epochs=1).fit(features, candidates)
        after = flushed()
    finally:
        torch.set_flush_denormal(False)

    assert (seen, after) == ({True}, callers)


class TwoOptimizers(pmlbench.DeepMethod):
    def setup(self, task):
        self.state_.offsets = torch.nn.Parameter(torch.zeros(task.classes))

    def build_optimizers(self):
        return [torch.optim.Adam(self.model_.parameters(), 1e-3), torch.optim.SGD([self.state_.offsets], 0.1, 0.9)]

    def step(self, batch, step):
        for optimizer in step.optimizers:
            loss = weighted_bce(step.forward(batch.inputs).logits + self.state_.offsets, batch.candidates)
            step.update(loss, optimizer)
        return loss


def test_the_hooks_carry_two_optimizers_through_every_check():
    pmlbench.register("client")(TwoOptimizers)

    assert {finding.state for finding in check_method("client")} == {"ok"}


def test_a_checkpoint_keeps_types_keys_and_tensors():
    weights = torch.arange(24.0).reshape(1, 2, 3, 4).contiguous(memory_format=torch.channels_last)
    nest = {"state": {0: {"tensor": weights, "again": weights}}, "betas": (0.9, 0.1), "rest": [None, "a", 1]}

    restored = unpack(pack(nest))

    torch.testing.assert_close(restored.pop("state"), nest.pop("state"))
    assert restored == nest


@pytest.mark.slow
def test_a_compiled_fit_gives_the_same_scores(features, candidates):
    tokens = features.reshape(120, 2, 4)
    settings = {"epochs": 2, "random_state": 0, "precision": "float32"}  # in bfloat16, the two round differently

    plain, compiled = (
        pmlbench.create("bce", compile=flag, **settings).fit(tokens, candidates) for flag in (False, True)
    )

    np.testing.assert_allclose(compiled.decision_function(tokens), plain.decision_function(tokens), atol=1e-6)

"""The training loop's schedules, weight average and hooks, against hand arithmetic."""

import numpy as np
import pytest
import torch

import pmlbench

TOKENS, CANDIDATES = np.ones((4, 1, 3), np.float32), np.array([[1, 0], [0, 1], [1, 1], [1, 0]])


class OneNumber(torch.nn.Module):
    """A head whose every logit is its only weight."""

    def __init__(self, token_width, classes, width):
        super().__init__()
        self.value, self.classes, self.width = torch.nn.Parameter(torch.zeros(())), classes, width

    def forward(self, tokens):
        return pmlbench.Output(logits=self.value.expand(len(tokens), self.classes))


class Climber(pmlbench.DeepMethod):
    """The gradient is always -1, so each step raises the weight by that step's learning rate."""

    heads = {**pmlbench.DeepMethod.heads, "one-number": OneNumber}
    head = "one-number"
    lr = 1.0
    warm_start = False
    batch_size = 4

    def build_optimizers(self):
        return [torch.optim.SGD(self.model_.parameters(), self.settings_.lr)]

    def loss(self, output, batch):
        return -output.logits.mean()


class Watcher(pmlbench.Monitor):
    """Notes the logit after each epoch, and prefers the largest."""

    def __init__(self):
        self.seen = []

    def score(self, predict):
        self.seen.append(float(predict(TOKENS)[0, 0]))
        return self.seen[-1]


def logits_by_epoch(method):
    watcher = Watcher()
    method.fit(TOKENS, CANDIDATES, monitor=watcher)
    return watcher.seen


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        ("constant", [1, 1, 1, 1]),
        ("cosine", [1, 0.8536, 0.5, 0.1464]),
        ("one-cycle", [0.04, 0.52, 1, 0.9619, 0.8536, 0.6913, 0.5, 0.3087, 0.1464, 0.0381]),
    ],
)
def test_a_schedule_gives_these_rates(schedule, rates):
    logits = logits_by_epoch(Climber(schedule=schedule, epochs=len(rates), lr=2.0))

    np.testing.assert_allclose(np.diff(logits, prepend=0) / 2, rates, atol=1e-4)


def test_a_schedule_moves_at_every_step_and_starts_again_in_each_phase():
    class Twice(Climber):
        def phases(self):
            return [pmlbench.Phase("first"), pmlbench.Phase("second")]

    logits = logits_by_epoch(Twice(schedule="cosine", epochs=2, batch_size=2))

    np.testing.assert_allclose(np.diff(logits, prepend=0), [1 + 0.8536, 0.5 + 0.1464] * 2, atol=1e-4)


@pytest.mark.parametrize(
    ("schedule", "rates"), [("constant", [1, 0.5, 0.1, 1]), ("cosine", [1, 0.5 * 0.8536, 0.1 * 0.5, 0.1464])]
)
def test_the_rates_of_a_phase_repeat_and_multiply_the_schedule(schedule, rates):
    class Cycling(Climber):
        def phases(self):
            return [pmlbench.Phase("cycles", epochs=4, rates=(1, 0.5, 0.1))]

    logits = logits_by_epoch(Cycling(schedule=schedule))

    np.testing.assert_allclose(np.diff(logits, prepend=0), rates, atol=1e-4)


def test_the_weight_average_is_what_is_validated_and_kept():
    method = Climber(ema=0.3, epochs=3)

    logits = logits_by_epoch(method)

    # The weight is 1, 2 and 3. The decay is 2/11, then 3/12, and then stops at 0.3.
    first = 9 / 11
    second = 0.25 * first + 0.75 * 2
    np.testing.assert_allclose(logits, [first, second, 0.3 * second + 0.7 * 3], rtol=1e-6)
    assert method.decision_function(TOKENS)[0, 0] == logits[-1]


def test_after_epoch_acts_between_the_training_pass_and_its_validation():
    class Halving(Climber):
        def after_epoch(self, epoch):
            self.log(number=epoch.number, trained=self.model_.head.value.item())
            self.model_.head.value.data /= 2

    method = Halving(epochs=3)

    assert logits_by_epoch(method) == [0.5, 0.75, 0.875]
    assert [(entry["number"], entry["trained"]) for entry in method.history_] == [(1, 1), (2, 1.5), (3, 1.75)]


def test_an_epoch_carries_the_fitted_rows_candidates_in_the_order_that_batches_number_them(features, candidates):
    seen = []

    class Reader(pmlbench.DeepMethod):
        def before_epoch(self, epoch):
            seen.append(epoch.candidates)

        def loss(self, output, batch):
            assert torch.equal(seen[0][batch.rows], batch.candidates)
            return super().loss(output, batch)

    Reader(epochs=1).fit(features, candidates, monitor=pmlbench.Monitor(features, candidates))

    assert seen[0].dtype == torch.float32
    np.testing.assert_array_equal(seen[0], candidates)


def test_a_method_brings_its_own_head_which_is_given_the_settings_that_it_names():
    method = Climber(epochs=1, width=5)

    assert logits_by_epoch(method) == [1]
    assert (method.model_.head.classes, method.model_.head.width) == (2, 5)
    with pytest.raises(pmlbench.InputError, match=r"head is 'other'.*one-number"):
        Climber(head="other").resolve("frozen")
    with pytest.raises(pmlbench.InputError, match="head is 'one-number'"):
        pmlbench.create("bce", head="one-number").resolve("frozen")

"""The fine-tuning recipe that all deep methods share."""

import copy
import itertools
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

import pmlbench
from pmlbench.authoring.conformance import Recorder
from pmlbench.blocks import reuse
from pmlbench.blocks.heads import DecoderHead, EncoderAndHead, GroupDecoderHead
from pmlbench.deep import warm_start
from pmlbench.deep.backbones import Backbone, RandomPatches
from pmlbench.deep.checkpoints import unpack
from pmlbench.deep.inputs import ImageRows
from pmlbench.deep.warm_start import fit_head, ridge_logits
from pmlbench.errors import TrainingError

RELEASED = {"warm_start": False, "freeze_batch_norm": False, "head_lr": None}


class Scripted(pmlbench.Monitor):
    """One score for each epoch of the whole model. So the head's own epochs tie, and it keeps the ridge solution."""

    def __init__(self, scores):
        self.scores = iter(scores)
        self.current = next(self.scores)

    def score(self, predict):
        return float(self.current)

    def save(self, checkpoint, *, end_of_first_phase):
        self.current = next(self.scores, None)


class LastOfTheStart(pmlbench.Monitor):
    """Selects the last epoch of the head alone, and no epoch of the whole model after it."""

    def __init__(self):
        self.scores = itertools.count()

    def score(self, predict):
        return float(next(self.scores))

    def save(self, checkpoint, *, end_of_first_phase):
        self.scores = itertools.repeat(-1)


class Pessimist(pmlbench.DeepMethod):
    def loss(self, output, batch):
        return output.logits.mean()


class PixelsOnly(pmlbench.DeepMethod):
    def loss(self, output, batch):
        return super().loss(output, batch) + 0 * batch.inputs[:, :, 0, 0].sum()


class WithALayer(pmlbench.DeepMethod):
    def build_model(self, task):
        layer = torch.nn.Linear(task.token_width, task.token_width)
        return EncoderAndHead(torch.nn.Sequential(task.encoder, layer), self.build_head(task))


class Standardizing(pmlbench.DeepMethod):
    def defaults(self, track):
        return super().defaults(track) | {"standardize": track == "frozen"}


class WithATypedRate(pmlbench.DeepMethod):
    head_lr: float = 0.5


class WithFewKeywords(pmlbench.DeepMethod):
    def fit(self, inputs, candidates, monitor=None):
        return super().fit(inputs, candidates, monitor=monitor)


@pytest.fixture
def images():
    network = RandomPatches()
    network.filters = torch.nn.Sequential(network.filters, torch.nn.BatchNorm2d(256))
    pixels = np.random.default_rng(0).integers(256, size=(120, 16, 16, 3), dtype=np.uint8)
    return ImageRows(pixels, Backbone("toy", 16, (0,) * 3, (1,) * 3, network.eval()))


def test_the_start_is_a_ridge_regression_through_the_sigmoids_tangent(features, candidates):
    strength = pmlbench.create("ridge", standardize=False, multiplier=1).fit(features, candidates).strength_
    shares = candidates.mean(axis=0)
    scores = Ridge(strength).fit(features, candidates).predict(features)

    weight, bias = ridge_logits(torch.tensor(features), torch.tensor(candidates).float())

    expected = np.log(shares / (1 - shares)) + (scores - shares) / (shares * (1 - shares))
    np.testing.assert_allclose(torch.tensor(features) @ weight.T + bias, expected, atol=1e-4)


def test_a_decoder_is_trained_to_the_same_start(features, candidates):
    torch.manual_seed(0)
    rows, targets = torch.tensor(features).repeat(5, 1), torch.tensor(candidates).float().repeat(5, 1)
    head = DecoderHead(8, 4, 32, 32)

    fit_head(head, rows[:, None], targets, np.random.default_rng(0))

    weight, bias = ridge_logits(rows, targets)
    assert (head.eval()(rows[:, None]).logits.sigmoid() - (rows @ weight.T + bias).sigmoid()).abs().mean() < 0.04


@pytest.mark.parametrize("kind", [DecoderHead, GroupDecoderHead])
def test_a_rescaled_start_reaches_ridges_logits_where_heavy_noise_has_flattened_them(kind):
    torch.manual_seed(0)
    rows = torch.randn(300, 16)
    targets = ((rows[:, :12] > 1.5) | (torch.rand(300, 12) < 0.8)).float()
    weight, bias = ridge_logits(rows, targets)
    expected = rows @ weight.T + bias

    def error(rescales):
        fit_head(head := kind(16, 12, 32, 32), rows[:, None], targets, np.random.default_rng(0), rescales=rescales)
        return (head.eval()(rows[:, None]).logits - expected).norm() / (expected - expected.mean(dim=0)).norm()

    assert error(True) < 0.3 < error(False)


def test_fits_share_a_decoders_start_only_if_they_would_make_the_same_one(monkeypatch):
    draws = np.random.default_rng(0)
    tokens, targets = draws.normal(size=(40, 2, 8)), draws.integers(2, size=(2, 40, 3))
    made, imitate = [], warm_start._imitate
    monkeypatch.setattr(warm_start, "_imitate", lambda *arguments: made.append(imitate(*arguments)))

    def scores(candidates=targets[0], **settings):
        method = pmlbench.create("ml-decoder", **{"epochs": 1, "random_state": 0} | settings)
        return method.fit(tokens, candidates).decision_function(tokens)

    reuse.forget()
    first = scores()
    scores(lr=0.01)
    np.testing.assert_array_equal(scores(), first)
    assert len(made) == 1
    scores(targets[1]), scores(random_state=1), scores(hidden=16)
    assert len(made) == 4


def test_the_start_leaves_the_backbone_alone_and_may_be_selected(images, candidates):
    method = pmlbench.create("cdcr", epochs=1).fit(images, candidates, monitor=Scripted([3, 2, 1]))

    assert [entry["phase"] for entry in method.history_] == ["warm start", "warm-up", "curriculum"]
    torch.testing.assert_close(method.model_.encoder.network.state_dict(), images.backbone.network.state_dict())
    assert_is_ridge(method, images, candidates)


def test_a_linear_head_goes_on_from_ridge_with_the_methods_own_loss(images, candidates):
    ridge, own = (
        Pessimist(epochs=1, random_state=0).fit(images, candidates, monitor=monitor)
        for monitor in (Scripted([1, 0]), LastOfTheStart())
    )

    assert own.selected_["phase"] == "warm start"
    assert (own.decision_function(images) < ridge.decision_function(images) - 0.05).all()
    torch.testing.assert_close(own.model_.encoder.network.state_dict(), images.backbone.network.state_dict())


def assert_is_ridge(method, images, candidates):
    features = method.model_.encoder(torch.tensor(images.read())).mean(dim=1).detach()
    weight, bias = ridge_logits(features, torch.tensor(candidates).float())
    np.testing.assert_allclose(method.decision_function(images), features @ weight.T + bias, atol=0.02)


@pytest.mark.parametrize("plugin", [PixelsOnly, WithALayer])
def test_a_start_that_fails_is_an_error_whose_cures_work(images, candidates, plugin):
    class WithATwin(plugin):
        def frozen_twin(self):
            return pmlbench.DeepMethod(epochs=1)

    with pytest.raises(TrainingError, match=r"warm start .*; set warm_start=false, or write `frozen_twin`"):
        plugin(epochs=1).fit(images, candidates)

    assert plugin(epochs=1, warm_start=False).fit(images, candidates).history_[0]["phase"] == "training"
    assert WithATwin(epochs=1).fit(images, candidates).history_[0]["phase"] == "warm start"


@pytest.mark.parametrize("plugin", [Standardizing, WithFewKeywords, WithATypedRate])
def test_other_plugins_get_the_start_of_their_loss(images, candidates, plugin):
    ours, plain = (
        kind(epochs=1, random_state=0).fit(images, candidates, monitor=LastOfTheStart()).decision_function(images)
        for kind in (plugin, pmlbench.DeepMethod)
    )

    np.testing.assert_array_equal(ours, plain)


def test_a_warning_of_the_start_says_where_it_arose(images, candidates):
    class Noisy(pmlbench.DeepMethod):
        def setup(self, task):
            if task.track == "frozen":
                warnings.warn("a class is silent", stacklevel=1)

    with pytest.warns(UserWarning, match="in the warm start, a class is silent"):
        Noisy(epochs=1).fit(images, candidates)


def test_a_lack_of_memory_in_the_start_stops_the_fit(images, candidates):
    class TooLarge(pmlbench.DeepMethod):
        def setup(self, task):
            if task.track == "frozen":
                raise torch.OutOfMemoryError

    with pytest.raises(torch.OutOfMemoryError):
        TooLarge(epochs=1).fit(images, candidates)


def test_pml_mds_start_reads_the_same_few_clean_rows(images, candidates, labels):
    slots = []

    class Watched(type(pmlbench.create("pml-md"))):
        def setup(self, task):
            super().setup(task)
            slots.append(self.state_.slots)

    Watched(epochs=1, clean_rows=10, random_state=0).fit(images, candidates, labels=labels)

    start, whole = slots
    assert torch.equal(whole, start)


@pytest.mark.parametrize("name", ["asl", "ll-r", "pml-cd-linear", "propml", "upml", "cones", "pml-md", "bce-clean"])
def test_a_built_in_linear_head_trains_on_frozen_features(images, candidates, labels, name):
    method = pmlbench.create(name, epochs=1, random_state=0).fit(images, candidates, labels=labels)

    assert method.history_[0]["phase"] == "warm start"


def test_the_head_alone_has_the_frozen_schedule_and_the_users_loss(images, candidates):
    method = pmlbench.create("asl", epochs=1, lr=1e-6, gamma_neg=2).fit(images, candidates, monitor=Scripted([1, 0]))

    twin, frozen = method.frozen_twin(), pmlbench.create("asl").resolve("frozen")

    assert (twin.epochs, twin.lr, twin.gamma_neg) == (frozen["epochs"], frozen["lr"], 2)


@pytest.mark.usefixtures("in_process")
def test_variants_whose_starts_differ_share_no_first_phase():
    frame = pmlbench.run(
        dataset="digits",
        track="finetune",
        method="cdcr",
        sweep={"cdcr.threshold": "0.3"},
        seeds=1,
        noise="uniform:0.2",
        set={"epochs": 1, "batch_size": 512},
    )

    assert len(frame) == 2
    assert not any("Sharing" in Path("runs", run, "log.txt").read_text() for run in frame.run)


@pytest.mark.parametrize("name", ["bce", "cdcr"])
@pytest.mark.parametrize(("settings", "moves"), [({}, False), (RELEASED, True)])
def test_batch_statistics_move_only_in_the_earlier_recipe(images, candidates, name, settings, moves):
    method = pmlbench.create(name, epochs=1, **settings).fit(images, candidates, monitor=Scripted(itertools.count()))

    assert method.model_.encoder.network.filters[1].running_mean.any() == moves


def test_the_head_has_its_own_rate(images, candidates):
    def head_and_backbone(scores):
        method = pmlbench.create("bce", epochs=1, batch_size=120, lr=1e-5, head_lr=1e-2, random_state=0)
        model = method.fit(images, candidates, monitor=Scripted(scores)).model_
        return model.head.linear.weight, model.encoder.network.filters[0].weight

    steps = [
        (after - before).abs().max().item()
        for before, after in zip(*map(head_and_backbone, ([1, 0], [0, 1])), strict=True)
    ]

    assert steps == pytest.approx([1e-2, 1e-5], rel=0.01)  # Adam's first step is as long as its rate


def test_a_fit_resumes_after_the_start(images, candidates):
    def scores(monitor):
        return (
            pmlbench.create("ll-r", epochs=2, random_state=0)
            .fit(images, candidates, monitor=monitor)
            .decision_function(images)
        )

    whole = Recorder([])
    expected = scores(whole)

    for epochs in (1, 2):
        np.testing.assert_array_equal(scores(Recorder(whole.checkpoints[:epochs])), expected)


@pytest.mark.parametrize("scale", [0.1, 3, 30])
@pytest.mark.parametrize("name", ["bce", "asl", "pml-cd-linear", "propml"])
def test_on_frozen_features_of_any_scale_a_linear_head_is_not_far_below_ridge(name, scale):
    draws = np.random.default_rng(0)
    labels = (draws.random((900, 6)) < 0.15).astype(int)
    features = scale * (1 + labels @ draws.normal(size=(6, 200)) / 4 + draws.normal(size=(900, 200))).astype(np.float32)
    candidates, tokens = pmlbench.add_noise(labels, "uniform:0.6"), features[:, None]

    head = pmlbench.create(name, random_state=0)
    head.fit(tokens[:400], candidates[:400], monitor=pmlbench.Monitor(tokens[400:600], candidates[400:600]))

    ridge = pmlbench.create("ridge", standardize=False).fit(features[:400], candidates[:400])
    assert head.score(tokens[600:], labels[600:]) > ridge.score(features[600:], labels[600:]) - 0.03


class Keeper(pmlbench.DeepMethod):
    def setup(self, task):
        self.state_.teacher = copy.deepcopy(self.model_).requires_grad_(False)
        self.state_.register_buffer("anchor", next(self.model_.head.parameters()).detach().clone(), persistent=False)


@pytest.mark.parametrize("head", ["linear", "decoder"])
@pytest.mark.parametrize("resumed", [False, True])
def test_what_setup_copies_is_the_started_model(images, candidates, head, resumed):
    settings = {"epochs": 1, "random_state": 0, "head": head, "width": 8, "hidden": 8}
    whole = Recorder([])
    method = Keeper(**settings).fit(images, candidates, monitor=whole)
    started = unpack(whole.checkpoints[0])["stepper"]["weights"]["model"]

    if resumed:
        method = Keeper(**settings).fit(images, candidates, monitor=Recorder(whole.checkpoints))

    torch.testing.assert_close(method.state_.teacher.state_dict(), started)
    assert torch.equal(method.state_.anchor, started[f"head.{next(method.model_.head.named_parameters())[0]}"])


@pytest.mark.parametrize(("rule", "epochs"), [("phase", 4), ("run", 1)])
def test_patience_counts_from_the_phases_best_or_from_the_runs(features, candidates, rule, epochs):
    method = pmlbench.create("cdcr", patience=1, patience_from=rule).fit(
        features, candidates, monitor=Scripted([5, 4, 1, 2, 3, 0])
    )

    assert [entry["phase"] for entry in method.history_].count("curriculum") == epochs

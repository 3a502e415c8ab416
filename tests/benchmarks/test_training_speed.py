import copy
import time

import numpy as np
import pytest
import timm
import torch
from sklearn.metrics import average_precision_score
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import pmlbench
from pmlbench.blocks.devices import choose_device, fastest_precision
from pmlbench.data.images import ImageFiles
from pmlbench.deep import augment
from pmlbench.deep.backbones import Backbone
from pmlbench.deep.inputs import ImageRows, TokenRows
from pmlbench.deep.loop import Loop
from pmlbench.deep.method import prepare
from pmlbench.metrics.ranking import mean_average_precision
from pmlbench.monitor import Monitor

from plain_loader import BATCH_SIZE, plain_loader, write_photos
from plain_pml_cd import PlainEncoder, PlainHead, PlainTrainer

DEVICE = choose_device("auto")
ON_CPU = DEVICE.type == "cpu"
NETWORK, IMAGES = ("resnet18", 96) if ON_CPU else ("resnet101", 2048)
CLASSES, MEAN, DEVIATION = 20, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

# Each of these benchmarks has a target in float32 and a higher one where the hardware has bfloat16.
in_both_precisions = pytest.mark.parametrize(
    "precision",
    [
        pytest.param("float32", marks=pytest.mark.skipif(not ON_CPU, reason="on a GPU the baseline is in float16")),
        pytest.param(
            "bfloat16",
            marks=pytest.mark.skipif(
                fastest_precision(DEVICE) != "bfloat16",
                reason="needs bfloat16: a GPU of compute capability 8.0, or a processor with AVX512-BF16",
            ),
        ),
    ],
)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), max(IMAGES, 512))


@pytest.fixture
def backbone():
    return Backbone(NETWORK, 224, MEAN, DEVIATION, timm.create_model(NETWORK, num_classes=0))


def offered(rows):
    return (np.random.default_rng(0).random((rows, CLASSES)) < 0.4).astype(np.int32)


class NoValidation(Monitor):
    def __init__(self):
        pass

    def score(self, predict):
        return 0.0


def second_phase(inputs, precision, **network):
    """Return PML-CD's own loop, ready for epochs of disambiguation."""
    as_baseline = {"freeze_batch_norm": False, "batch_size": BATCH_SIZE, **network}
    method = pmlbench.create("pml-cd", precision=precision, **as_baseline)
    method.history_ = []
    stepper = prepare(method, inputs, offered(len(inputs)), DEVICE, 0)
    loop = Loop(stepper, NoValidation(), 0)
    loop.phase = stepper.phase = method.phases()[1]
    loop.number = 1
    return loop, stepper


@pytest.mark.benchmark(timer=time.perf_counter)  # processor time would miss the loader's workers, which never end
def test_augmented_batches(compare, photos):
    pixels, loader, draws = ImageFiles(photos).decoded(224), plain_loader(photos, "strong"), np.random.default_rng(0)

    def ours():
        for rows in draws.permutation(len(pixels)).reshape(-1, BATCH_SIZE):
            images = augment.view(pixels[rows], "strong", draws, DEVICE).float()
        return images.flatten()[0].item()  # waits for the device

    def plain():
        return [images.to(DEVICE, non_blocking=True) for images, _ in loader][-1].flatten()[0].item()

    compare(ours, plain, what="augmented 224 px batches, against the baseline's loader", target=3)


@pytest.mark.filterwarnings("ignore:.*has silenced")
@in_both_precisions
def test_a_fine_tuning_epoch(compare, photos, backbone, precision):
    photos = photos[:IMAGES]
    loop, _ = second_phase(ImageRows(ImageFiles(photos).decoded(224), backbone), precision)
    encoder = PlainEncoder(copy.deepcopy(backbone.network), MEAN, DEVIATION)
    model = nn.Sequential(encoder, PlainHead(backbone.token_shape[1], CLASSES, 512, 2048))
    loaders = plain_loader(photos, "strong"), plain_loader(photos, "weak", shuffle=False)
    plain = PlainTrainer(model, torch.tensor(offered(IMAGES)).float(), *loaders, DEVICE)
    target = {"float32": 1.3, "bfloat16": 3.5}[precision]

    compare(
        lambda: loop._run_epoch(20),
        plain.epoch,
        what=f"a fine-tuning epoch of PML-CD, {NETWORK}, {precision}",
        target=target,
    )


@in_both_precisions
def test_the_training_pass_against_bare_passes(compare, photos, backbone, precision):
    loop, stepper = second_phase(ImageRows(ImageFiles(photos[:IMAGES]).decoded(224), backbone), precision)
    stepper.model.train()
    batch = stepper.load(np.arange(BATCH_SIZE), np.random.default_rng(0))

    def bare():
        for _ in range(IMAGES // BATCH_SIZE):
            stepper.model.zero_grad()
            loss = stepper.loss(stepper.forward(batch.inputs), batch)
            loss.backward()
        return loss.item()

    what = f"its training pass, against bare forward and backward passes, {precision}"
    target = 1 / {"float32": 1.15, "bfloat16": 1.1}[precision]
    compare(lambda: loop._train(np.random.default_rng(0), 20), bare, what=what, target=target)


@pytest.mark.filterwarnings("ignore:.*has silenced")
@in_both_precisions
def test_a_frozen_epoch(compare, precision):
    tokens = np.random.default_rng(0).random((1024, 9, 2048), np.float32)
    loop, _ = second_phase(TokenRows(tokens.astype(np.float16)), precision, width=256, hidden=512, feature_length=None)
    rows = TensorDataset(torch.tensor(tokens), torch.arange(len(tokens)))
    loaders = DataLoader(rows, BATCH_SIZE, shuffle=True), DataLoader(rows, BATCH_SIZE)
    plain = PlainTrainer(PlainHead(2048, CLASSES, 256, 512), torch.tensor(offered(1024)).float(), *loaders, DEVICE)

    what, target = f"a frozen-track epoch of PML-CD, {precision}", {"float32": 2, "bfloat16": 2.5}[precision]
    compare(lambda: loop._run_epoch(20), plain.epoch, what=what, target=target, rounds=5)


def test_mean_average_precision(compare):
    draws = np.random.default_rng(0)
    labels, scores = (draws.random((60_000, 81)) < 0.03).astype(np.int32), draws.random((60_000, 81), np.float32)

    assert mean_average_precision(labels, scores) == pytest.approx(average_precision_score(labels, scores))
    compare(
        lambda: mean_average_precision(labels, scores),
        lambda: average_precision_score(labels, scores),
        what="mAP at 60,000 × 81, against scikit-learn",
        target=2,
    )

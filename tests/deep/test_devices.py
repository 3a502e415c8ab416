"""The paths that only a GPU takes, with torch's answers about the hardware replaced."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import pmlbench
from pmlbench.blocks import heads, seeding
from pmlbench.blocks.devices import choose_device
from pmlbench.deep import backbones, batches, image_encoder
from pmlbench.deep.inputs import ImageRows, TokenRows
from pmlbench.deep.optimization import build_optimizer
from pmlbench.runner import plan, usage
from pmlbench.runner.job import Execution
from pmlbench.runner.suite import load_suite
from pmlbench.runner.workers.placement import by_device

CPU, CUDA, MPS = map(torch.device, ("cpu", "cuda", "mps"))


@pytest.fixture
def machine(monkeypatch):
    """Two GPUs, of which the first is current. A test may change that."""
    state = SimpleNamespace(gpus=2, starts=True, mps=False, current=0, seeded=[])

    @contextmanager
    def device(chosen):
        before, state.current = state.current, state.current if chosen.index is None else chosen.index
        yield
        state.current = before

    answers = {
        "device_count": lambda: state.gpus,
        "is_available": lambda: state.gpus > 0 and state.starts,
        "current_device": lambda: state.current,
        "set_device": lambda index: setattr(state, "current", index),
        "device": device,
        "manual_seed": lambda _: state.seeded.append(state.current),
        "manual_seed_all": lambda _: state.seeded.extend(range(state.gpus)),
        "reset_peak_memory_stats": lambda _: None,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, answer)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: state.mps)
    return state


@pytest.mark.parametrize(
    ("gpus", "starts", "mps", "expected"),
    [(1, True, True, "cuda"), (0, True, True, "mps"), (0, True, False, "cpu"), (1, False, False, "cpu")],
)
def test_auto_takes_a_gpu_whose_driver_starts_then_mps_then_the_cpu(machine, gpus, starts, mps, expected):
    vars(machine).update(gpus=gpus, starts=starts, mps=mps)

    assert choose_device("auto").type == expected


def test_cuda_means_the_current_gpu_everywhere(machine):
    machine.current = 1

    device = choose_device("cuda")
    with usage.configured(device, Execution(store="runs")):
        in_the_loader = list(batches.loaded([0], lambda _: machine.current, CUDA))
        seeding._seed_torch(device, 0)

    assert (device.index, choose_device("auto").index, in_the_loader, machine.seeded) == (1, 1, [1], [1])


def test_a_run_on_another_gpu_leaves_the_current_one(machine):
    with usage.configured(choose_device("cuda:1"), Execution(store="runs")):
        assert machine.current == 1

    assert machine.current == 0


@pytest.mark.parametrize(("device", "here"), [(MPS, True), (CUDA, False)])
def test_only_cuda_is_fed_from_another_thread(machine, device, here):
    loaded = list(batches.loaded([0, 1, 2], lambda rows: (rows, threading.current_thread()), device))

    assert [(rows, thread is threading.current_thread()) for rows, thread in loaded] == [(k, here) for k in range(3)]


def small_backbone():
    network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4))
    network.forward_features = network.forward
    return backbones.Backbone("small", 8, (0,) * 3, (1,) * 3, network)


@pytest.mark.parametrize("like_mps", [True, False])
def test_batch_norm_gets_no_channels_last_input_on_mps(monkeypatch, like_mps):
    encoder, layouts = small_backbone().encoder(), []
    for norm in encoder.network[1::2]:
        norm.register_forward_pre_hook(lambda _, inputs: layouts.append(inputs[0].is_contiguous()))
    if like_mps:
        monkeypatch.setattr(image_encoder, "_WITHOUT_CHANNELS_LAST", {"cpu"})

    nn.Sequential(encoder).to(CPU)(torch.zeros(2, 8, 8, 3))

    assert layouts == [like_mps] * 2


@pytest.mark.parametrize(("gpus", "track"), [(0, "frozen"), (1, "finetune")])
def test_a_laptop_does_not_fine_tune_unless_it_is_asked_to(machine, gpus, track):
    machine.gpus, machine.mps = gpus, True

    jobs = plan.plan(load_suite(None, dataset=["digits"], method=["bce"]))

    assert {job.spec.protocol.track for job in jobs} == {track}


def test_a_gpus_attention_gets_contiguous_inputs_and_never_cudnn(monkeypatch):
    seen = []

    def attention(*tensors, dropout_p):
        seen.append(([one.is_contiguous() for one in tensors], torch.backends.cuda.cudnn_sdp_enabled(), dropout_p))
        return tensors[0]

    monkeypatch.setattr(heads.fn, "scaled_dot_product_attention", attention)

    heads.DecoderHead(8, 3, 16, 16).to("meta")(torch.zeros(2, 4, 8, device="meta"))

    assert seen == [([True] * 3, False, 0.1)]


@pytest.mark.filterwarnings("ignore:.*has silenced")
def test_sgd_trains_prototypes_that_join_in_a_second_phase(features, candidates):
    method = pmlbench.create("pml-cd", optimizer="sgd", epochs=1, random_state=0).fit(features, candidates)

    assert [entry["phase"] for entry in method.history_] == ["warm-up", "disambiguation"]


def test_sgd_equals_torchs_plain_one_after_an_overflow_in_the_first_step(monkeypatch):
    empty_like = torch.empty_like
    monkeypatch.setattr(torch, "empty_like", lambda *given: empty_like(*given).fill_(torch.nan))
    ours, plain = (nn.Parameter(torch.ones(3)) for _ in range(2))
    optimizers = build_optimizer("sgd", [ours], 0.1, 0.01), torch.optim.SGD([plain], 0.1, 0.9, weight_decay=0.01)

    for weight, optimizer in zip((ours, plain), optimizers, strict=True):
        scaler = torch.amp.GradScaler("cpu")
        for factor in (torch.inf, 1, 2):
            optimizer.zero_grad()
            scaler.scale(factor * weight.square().sum()).backward()
            scaler.step(optimizer)
            scaler.update()

    assert plain[0] < 1
    torch.testing.assert_close(ours, plain)


@pytest.mark.parametrize(("side", "on_a_gpu"), [(224, 128), (448, 32), (896, 32), (16, 1024)])
def test_a_gpu_scores_larger_batches_of_smaller_images(side, on_a_gpu):
    images = ImageRows(np.zeros((1, side, side, 3), np.uint8), small_backbone())

    assert [batches.scoring_batch_size(images, device) for device in (CPU, CUDA)] == [32, on_a_gpu]
    assert batches.scoring_batch_size(TokenRows(np.zeros((1, 9, 2048))), CUDA) == 1024


@pytest.mark.parametrize(("device", "rows", "folds"), [("cpu", 4, 1), ("meta", 4, 0), ("meta", 20_000, 1)])
def test_a_gpu_folds_batch_norm_only_for_many_images(monkeypatch, device, rows, folds):
    calls, images = [], ImageRows(np.zeros((rows, 1, 1, 3), np.uint8), small_backbone())
    monkeypatch.setattr(batches, "folded", lambda model, _: calls.append(model) or model)
    monkeypatch.setattr(batches, "scoring_batch_size", lambda *_: rows)

    batches.logits_of(heads.Pooling(), images, torch.device(device), "float32")

    assert len(calls) == folds


@pytest.mark.parametrize(
    ("named", "limit", "expected"),
    [
        ("auto", 960, {"cpu": {"toy"}, "cuda:0": {"digits"}}),
        ("auto", 959, {"cuda:0": {"toy", "digits"}}),
        ("cuda", 960, {"cuda:0": {"toy", "digits"}}),
    ],
)
def test_auto_keeps_a_small_table_on_the_cpu(machine, monkeypatch, table_file, named, limit, expected):
    monkeypatch.setattr("pmlbench.runner.workers.placement.SMALL_TABLE", limit)  # the table is 120 × 8
    jobs = plan.plan(load_suite(None, dataset=[str(table_file), "digits"], method=["bce"]))

    groups = by_device(jobs, [named])

    assert {devices[0]: {job.spec.problem.dataset for job in group} for group, devices in groups} == expected

"""Each check catches a planted fault. The device "cpu:0" stands in for a GPU: it is compared with "cpu"."""

import json
import time
from importlib.metadata import version

import numpy as np
import pytest
import torch

import pmlbench
from pmlbench.deep import features, stepping
from pmlbench.deep.augment import batched
from pmlbench.deep.augment.plan import Operation
from pmlbench.doctor import checks, hardware, images, training
from pmlbench.doctor.problems import tiny_backbone

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def examine(cli, monkeypatch):
    """Run some of the checks, and return the exit status and each one's state and detail."""
    monkeypatch.setattr(images, "bare_backbone", lambda *_: tiny_backbone())
    monkeypatch.setattr(images, "ELSEWHERE", ("tiny", 16, 8, 2))
    every = checks._checks

    def run(*names, device="cpu:0"):
        monkeypatch.setattr(checks, "_checks", lambda name: [one for one in every(name) if one.name in names])
        result = cli("doctor", "--device", device, "--json")
        report = json.loads(result.out)
        assert report["ok"] == (result.status == 0)
        return result.status, *(f"{one['state']}: {one['detail']}" for one in report["findings"])

    return run


def assert_failed(result, *words):
    status, finding = result
    assert (status, finding.partition(":")[0]) == (1, "FAILED")
    assert [word for word in words if word not in finding] == []


def test_a_sound_machine_passes(examine):
    names = ["device", "precision", "arithmetic", "augmentation", "features", "resuming", "worker", "pml-cd", "ridge"]

    status, *findings = examine(*names)

    assert (status, [finding.partition(":")[0] for finding in findings]) == (0, ["ok"] * len(names))
    assert all(f"{track} (off by" in findings[7] for track in ("tabular", "frozen", "finetune"))


def test_every_method_is_checked_but_no_variant():
    @pmlbench.register("copy")
    class Copy(pmlbench.DeepMethod):
        card = pmlbench.Card(variant_of="bce")

    left_out = set(pmlbench.list_methods()) - {check.name for check in checks._checks("auto")}

    assert left_out == {"copy"} | {name for name in pmlbench.list_methods() if name.endswith("-published")}


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_driver_that_does_not_start(examine, monkeypatch, device):
    def refuse():
        raise RuntimeError("The NVIDIA driver on your system is too old")

    for name, answer in {"device_count": lambda: 1, "is_available": lambda: False, "init": refuse}.items():
        monkeypatch.setattr(torch.cuda, name, answer)

    assert_failed(examine("device", device=device), "driver does not start", "too old")
    assert examine("device", device="cpu")[0] == 0


def test_a_torch_without_cuda_beside_a_gpu(examine, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    monkeypatch.setattr(hardware.shutil, "which", lambda name: name)

    assert_failed(examine("device", device="auto"), "built without CUDA")


def test_a_missing_device_exits_1_and_a_misspelt_one_2(cli):
    missing = cli("doctor", "--device", "cuda:99")

    assert (missing.status, cli("doctor", "--device", "cdua").status) == (1, 2)
    assert "1 check failed: device" in missing.out


@pytest.mark.parametrize(("capability", "precision"), [((7, 5), "float16"), ((9, 0), "bfloat16")])
def test_it_says_why_a_gpu_gets_its_precision(monkeypatch, capability, precision):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)

    said = hardware.explain_precision(torch.device("cuda"))

    assert said.startswith(f"{precision}, since the GPU's compute capability is {capability[0]}.")


def test_wrong_arithmetic_ends_the_examination(examine, monkeypatch):
    monkeypatch.setattr(hardware, "send", lambda array, _: torch.tensor(array).half().float())

    assert_failed(examine("arithmetic", "features"), "products in float32")


def test_a_wrong_augmentation(examine, monkeypatch):
    monkeypatch.setitem(batched._EDITORS, Operation.FLIP, lambda batch, _: batch.flip(1))

    assert_failed(examine("augmentation"), "flip differs")


def test_a_fold_that_loses_batch_norms_bias(examine, monkeypatch):
    def badly_folded(encoder, _):
        torch.nn.init.constant_(encoder.network[1].bias, 0.1)
        return encoder

    monkeypatch.setattr(features, "folded", badly_folded)

    assert_failed(examine("features"), "extracted features")


def test_wrong_gradients_of_batch_norm(examine):
    @pmlbench.register("planted")
    class Planted(pmlbench.DeepMethod):
        def setup(self, task):
            for module in self.model_.modules():
                if self.device != "cpu" and isinstance(module, torch.nn.BatchNorm2d):
                    module.weight.register_hook(lambda gradient: 3 * gradient)

    assert_failed(examine("planted"), "finetune track", "first gradients")


def test_a_device_that_scores_differently(examine):
    @pmlbench.register("planted")
    class Planted(pmlbench.DeepMethod):
        def decision_function(self, inputs):
            return super().decision_function(inputs) * (1 if self.device == "cpu" else 1.1)

    assert_failed(examine("planted"), "one model on both devices")


def test_an_optimiser_that_does_nothing_on_the_device(examine):
    @pmlbench.register("planted")
    class Planted(pmlbench.DeepMethod):
        def build_optimizers(self):
            return (
                super().build_optimizers() if self.device == "cpu" else [torch.optim.SGD(self.model_.parameters(), 0)]
            )

    assert_failed(examine("planted"), "scores after training")


def test_a_loss_that_is_wrong_in_mixed_precision_alone(examine, monkeypatch):
    @pmlbench.register("planted")
    class Planted(pmlbench.DeepMethod):
        head = "decoder"

        def loss(self, output, batch):
            return super().loss(output, batch) * (1 if self.precision == "float32" else -1)

    monkeypatch.setattr(training, "fastest_precision", lambda _: "bfloat16")

    assert_failed(examine("planted"), "in bfloat16", "--precision float32")


def test_a_method_that_draws_on_the_device_is_no_fault(examine):
    @pmlbench.register("planted")
    class Planted(pmlbench.DeepMethod):
        def loss(self, output, batch):
            torch.rand(5 * (self.device != "cpu"))  # a GPU's generator gives other numbers
            return super().loss(output, batch) * torch.rand(())

    status, finding = examine("planted")

    assert (status, finding.count("not compared")) == (0, 3)


@pytest.mark.parametrize(
    ("score", "words"),
    [
        (lambda rows, device: rows[:, :4] if device == "cpu" else rows[:, 4:8], "scores after training"),
        (lambda rows, device: rows[:, :4] * np.nan, "NaN"),
        (lambda rows, device: rows["no kernel"], "IndexError in test_doctor.py"),
    ],
)
def test_a_shallow_method_that_differs_or_breaks(examine, score, words):
    @pmlbench.register("planted")
    class Planted(pmlbench.Method):
        def fit(self, features, candidates):
            return self

        def decision_function(self, features):
            return score(features, self.device)

    assert_failed(examine("planted"), words)


def test_a_checkpoint_that_loses_the_optimisers_state(examine, monkeypatch):
    monkeypatch.setattr(stepping, "match_layouts", lambda optimizer: optimizer.state.clear())

    assert_failed(examine("resuming"), "resumed fit")


def test_a_worker_that_cannot_run(examine, monkeypatch):
    monkeypatch.setattr("pmlbench.runner.workers.slots.attempt", lambda *_: "CUDA cannot start in a forked process")

    assert_failed(examine("worker"), "forked process")


@pytest.mark.parametrize(("seconds_to_load", "state"), [(0, "ok"), (5, "warning")])
def test_a_slow_loader_is_a_warning(examine, monkeypatch, seconds_to_load, state):
    clock = [0]  # a pass takes a second on it

    def taking(seconds, work):
        def timed(*arguments):
            clock[0] += seconds
            return work(*arguments)

        return timed

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(stepping.Stepper, "forward", taking(1, stepping.Stepper.forward))
    monkeypatch.setattr(stepping.Stepper, "load", taking(seconds_to_load, stepping.Stepper.load))

    status, finding = examine("speed")

    assert (status, finding.partition(":")[0]) == (0, state)
    assert "bare passes on 8" in finding


def test_each_finding_is_printed_before_the_next_check_and_ctrl_c_leaves_whole_json(cli, capsys, monkeypatch):
    printed = []

    def interrupted(device):
        printed.append(capsys.readouterr().out)
        raise KeyboardInterrupt

    quick = [checks.Check(name, lambda _: "fine") for name in ("first", "second")]
    monkeypatch.setattr(checks, "_checks", lambda _: [*quick, checks.Check("slow", interrupted)])

    result = cli("doctor", "--json")

    report = json.loads(printed[0] + result.out)
    assert json.loads(printed[0].splitlines()[-1]) == report["findings"][1]
    assert [finding["check"] for finding in report["findings"]] == ["first", "second"]
    assert (report["ok"], report["finished"], report["environment"]["torch"]) == (False, False, version("torch"))


def test_a_method_that_needs_no_gpu_is_checked_on_the_cpu():
    assert training.check_method("ml-knn", torch.device("cuda:99")) == "trains on the CPU: tabular"


@pytest.mark.slow
def test_every_check_holds_on_this_machine(cli):
    result = cli("doctor")

    assert result.status == 0, result.out

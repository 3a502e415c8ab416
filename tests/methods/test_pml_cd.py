import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pmlbench
from pmlbench.digests import digest_file
from pmlbench.methods.pml_cd.calibrator import Calibrator
from pmlbench.methods.pml_cd.histogram import subtracted_curves
from pmlbench.methods.pml_cd.method import SHIPPED, most_confident
from pmlbench.runner.plan import plan
from pmlbench.runner.suite import load_suite


def test_each_second_phase_epoch_logs_every_classs_mean_weight(features, candidates):
    method = pmlbench.create("pml-cd-linear", epochs=2, weighting="identity").fit(features, candidates)

    logged = [(entry["phase"], len(entry.get("class_mean_weights", ()))) for entry in method.history_]

    assert logged == [("warm-up", 0)] * 2 + [("disambiguation", 4)] * 2


def test_a_silenced_class_is_named_in_a_warning(features, candidates):
    candidates[:, 3] = 0  # a class with no candidate cannot be silenced
    method = pmlbench.create("pml-cd-linear", epochs=1, weighting="hard", threshold=1)

    with pytest.warns(UserWarning, match="silenced a, b, c:"):
        method.fit(features, candidates, label_names=list("abcd"))


def test_only_the_optimal_weighting_is_an_oracle_and_it_asks_for_labels(features, candidates):
    assert not pmlbench.create("pml-cd").is_oracle
    with pytest.raises(pmlbench.InputError, match="labels="):
        pmlbench.create("pml-cd", weighting="optimal").fit(features, candidates)


@pytest.mark.parametrize(("prototypes", "moved"), [("none", False), ("second-phase", False), ("both", True)])
def test_prototypes_touch_the_warm_up_only_when_asked(prototypes, moved, features, candidates):
    def warm_up_loss(setting):
        method = pmlbench.create("pml-cd", prototypes=setting, epochs=1, weighting="identity", random_state=0)
        return method.fit(features, candidates).history_[0]["loss"]

    assert (warm_up_loss(prototypes) != warm_up_loss("none")) == moved


@pytest.mark.parametrize("head", ["linear", "decoder"])
@pytest.mark.parametrize(("suffix", "backbone"), [("", "resnet50"), ("-dinov2", "dinov2")])
def test_a_shipped_calibrator_says_how_it_was_made(head, suffix, backbone):
    origin = Calibrator.load(SHIPPED / f"{head}{suffix}.safetensors").origin

    assert backbone in origin["protocol"]["backbone"]
    assert origin["command"].startswith("pmlbench calibrator --dataset=voc2007")
    assert (origin["settings"]["head"], origin["settings"]["weighting"], len(origin["runs"])) == (head, "identity", 9)
    assert "voc2007" in pmlbench.create("pml-cd", head=head).footnotes()[0]


@pytest.mark.parametrize(("name", "head"), [("pml-cd", "decoder"), ("pml-cd-linear", "linear")])
def test_auto_takes_the_calibrator_of_the_track_and_a_run_is_named_after_that_file(name, head, table_file):
    def digest(dataset, track=None, **settings):
        job = plan(load_suite(dataset=dataset, track=track, method=name, noise="none", set=settings))[0]
        return job.spec.parameters["calibrator"]

    files = (SHIPPED / f"{head}{end}.safetensors" for end in ("", "-dinov2", "-tables"))
    voc, dinov2, tables = (f"sha256:{digest_file(file)[:16]}" for file in files)

    assert len({voc, dinov2, tables}) == 3
    assert digest("digits", "frozen") == dinov2
    assert digest("digits", "finetune") == digest(table_file, calibrator="voc2007") == voc
    assert digest(table_file) == digest(table_file, calibrator="auto") == tables


@pytest.mark.parametrize(("name", "head"), [("pml-cd", "decoder"), ("pml-cd-linear", "linear")])
def test_a_fit_on_a_table_uses_a_calibrator_from_development_sets(name, head, features, candidates):
    method = pmlbench.create(name, epochs=1).fit(features, candidates)

    origin = method.calibrator_.origin
    assert (origin["track"], origin["settings"]["head"]) == ("tabular", head)
    assert origin["dataset"] == "arts, bibtex, cal500, voc"
    assert origin["dataset"] in method.footnotes()[0]


def test_the_warm_start_of_fine_tuning_keeps_the_settings_that_recorded_runs_had():
    method = pmlbench.create("pml-cd-linear")
    method.settings_ = SimpleNamespace(**method.resolve("finetune"))

    twin = method.frozen_twin().resolve("frozen")

    recorded = {"calibrator": "voc2007", "stretch": False, "lr": 1e-3, "batch_size": 32, "feature_length": None}
    assert twin.items() >= (recorded | {"epochs": 20, "patience": 3, "feature_dropout": 0.1, "ema": 0}).items()


def test_a_class_outlives_a_calibrator_that_mutes_every_candidate(tmp_path, features, candidates):
    calibrator = Calibrator().requires_grad_(False)
    calibrator.second.weight.zero_(), calibrator.second.bias.zero_()
    calibrator.second.bias[-1] = 50  # the curve is 0 up to the last bin
    (tmp_path / "harsh").write_bytes(calibrator.to_bytes())
    settings = {"calibrator": "harsh", "stretch": True, "epochs": 3, "lr": 1e-3, "random_state": 0}
    monitor = pmlbench.Monitor(features, candidates)

    with pytest.warns(UserWarning, match="silenced"):
        bare = pmlbench.create("pml-cd-linear", trusted_share=0, **settings).fit(features, candidates, monitor=monitor)
    guarded = pmlbench.create("pml-cd-linear", **settings).fit(features, candidates, monitor=monitor)

    counts = candidates.sum(axis=0)
    assert bare.history_[-1]["class_mean_weights"] == [0] * 4
    assert [entry["silenced"] for entry in guarded.history_[3:]] == [[]] * 3
    np.testing.assert_allclose(guarded.history_[-1]["class_mean_weights"], 0.5 * np.ceil(counts / 20) / counts, 1e-5)


@given(seed=st.integers(0, 999), tenths=st.integers(0, 10))
def test_the_trusted_candidates_are_each_classs_most_confident(seed, tenths):
    draws = np.random.default_rng(seed)
    confidences, candidates = draws.random((40, 4)).round(1), draws.random((40, 4)) < [0, 0.05, 0.75, 1]

    trusted = most_confident(torch.tensor(confidences).float(), torch.tensor(candidates).float(), tenths / 10).numpy()

    assert not trusted[~candidates].any()
    assert trusted.sum(axis=0).tolist() == [-(-tenths * count // 10) for count in candidates.sum(axis=0)]
    assert (
        confidences.min(0, where=trusted, initial=1) >= confidences.max(0, where=candidates & ~trusted, initial=0)
    ).all()


@pytest.mark.parametrize("settings", [{"trusted_share": 0}, {"weighting": "hard"}])
def test_without_a_trusted_share_a_run_has_no_such_setting_in_its_name(settings):
    def parameters(given):
        return plan(load_suite(dataset="digits", method="pml-cd", noise="none", set=given))[0].spec.parameters

    assert parameters({}).keys() - parameters(settings).keys() == {"trusted_share"}


@pytest.mark.usefixtures("in_process")
def test_the_calibrator_command_makes_a_file_that_a_run_can_use(cli, table_file, tmp_path):
    flags = ["--dataset", table_file, "--set", "head=linear", "--set", "epochs=2", "--noise", "uniform:0.2,uniform:0.6"]

    made = cli("calibrator", *flags, "--out", "own.safetensors")
    used = cli("run", *flags, "--method", "pml-cd", "--seeds", 1, "--set", "calibrator=own.safetensors", "--store", "b")

    assert (made.status, used.status) == (0, 0)
    calibrator = Calibrator.load(tmp_path / "own.safetensors")
    assert calibrator.origin["examples"] == 2 * 2 * 4  # runs, epochs and classes
    assert (calibrator(torch.full((1, 20), 0.05)).diff() >= 0).all()
    record = json.loads(next((tmp_path / "b").glob("*/record.json")).read_text())
    assert "toy" in record["card"]["footnotes"][0]
    assert record["spec"]["parameters"]["calibrator"].startswith("sha256:")


def test_a_file_that_is_no_calibrator_is_refused_before_training(tmp_path):
    (tmp_path / "junk").write_text("junk")

    with pytest.raises(pmlbench.InputError, match="junk is not a calibrator"):
        pmlbench.create("pml-cd", calibrator="junk").fit(np.ones((5, 2)), np.ones((5, 2)))


def test_an_unused_calibrators_path_is_no_part_of_a_run(tmp_path):
    def job(path):
        settings = {"weighting": "hard", "calibrator": str(path)}
        return plan(load_suite(dataset="digits", method="pml-cd", noise="none", set=settings))[0]

    first, moved = job(tmp_path / "a" / "file"), job(tmp_path / "b" / "file")

    assert (first.spec.id, first.arguments) == (moved.spec.id, moved.arguments)


def test_the_histogram_curve_subtracts_the_scaled_non_candidates():
    # At rate 0.2 there is one false candidate for every four non-candidates.
    counts, others = torch.tensor([[20.0, 10, 10, 8]]), torch.tensor([[100.0, 16, 24, 0]])

    curves = subtracted_curves(counts, others, 0.2)

    np.testing.assert_allclose(curves, [[0, 0.5, 0.5, 1]], atol=1e-3)  # 0.6 then 0.4 do not rise, and are pooled


def test_the_histogram_weighting_needs_no_file_and_its_weights_are_calibrated():
    draws = np.random.default_rng(0)
    features = draws.normal(size=(3000, 8))
    labels = (features @ draws.normal(size=(8, 4)) > 2.5).astype(int)
    candidates, seen = pmlbench.add_noise(labels, "uniform:0.5"), []
    monitor = pmlbench.Monitor(features[:50], candidates[:50])
    monitor.observe = lambda phase, epoch, confidences, weights: seen.append((confidences, weights))
    method = pmlbench.create("pml-cd-linear", weighting="histogram", epochs=1, random_state=0)

    method.fit(features, candidates, monitor=monitor)

    confidences, weights = (part[candidates == 1] for part in seen[0])
    true_share = labels[candidates == 1].mean()
    assert method.files() == {}
    assert method.history_[-1]["noise_rate"] == pytest.approx(0.5, abs=0.03)
    assert abs(weights.mean() - true_share) < 0.05 < 0.2 < confidences.mean() - true_share

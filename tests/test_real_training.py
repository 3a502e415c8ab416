"""Training on real data, and at real sizes."""

import subprocess
import sys

import numpy as np
import pytest

import pmlbench
from pmlbench.blocks.devices import choose_device, fastest_precision
from pmlbench.runner.variants import default_methods
from pmlbench.store.folder import Store

pytestmark = pytest.mark.slow

AT_COCOS_SIZE = """
import resource, sys, numpy as np, pmlbench
draws = np.random.default_rng(0)
features = draws.standard_normal((82_783, 2048), np.float32)
candidates = pmlbench.add_noise(features[:, :80] > 1.8, "uniform:0.4")
if sys.argv[1] == "plain":  # a monitor of its own, so that it fits every row too
    monitor = pmlbench.Monitor(features[:99], candidates[:99])
    method = pmlbench.create("plain", device="cpu", epochs=2).fit(features, candidates, monitor=monitor)
else:
    method = pmlbench.create(sys.argv[1], device="cpu").fit(features, candidates)
assert np.isfinite(method.decision_function(features[:99])).all()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def test_frozen_voc_reaches_its_known_figures(voc):
    names = "bce,pml-cd-linear,ridge,pml-ni,pml-lrs,plain"
    as_found = {"deep": {"warm_start": False, "feature_length": "none", "batch_size": 32}, "calibrator": "voc2007"}
    flags = {"noise": "uniform:0.2,uniform:0.8", "seeds": 1, "set": as_found}

    frame = pmlbench.run(**voc, method=names, **flags).set_index(["method", "noise"])

    low, high = (100 * frame["map"].xs(noise, level="noise") for noise in ("uniform:0.2", "uniform:0.8"))
    assert (low[["bce", "ridge", "pml-lrs", "plain"]] >= [82, 83, 83, 79]).all()
    assert (high[["bce", "ridge", "pml-lrs", "plain"]] >= [66, 70, 59, 45]).all()
    assert max(abs(own["pml-ni"] - own["ridge"]) for own in (low, high)) < 3
    assert high["pml-cd-linear"] > high["bce"] + 3
    assert frame.weight_ece["pml-cd-linear", "uniform:0.8"] < 0.08


def test_on_frozen_voc_no_linear_head_is_far_below_ridge(voc):
    names = "ridge,bce,asl,ll-r,cdcr,pml-cd-linear,propml,cones,upml"

    scores = pmlbench.run(**voc, method=names, noise="uniform:0.8", seeds=1).set_index("method")["map"]

    assert scores.min() > scores["ridge"] - 0.03


def test_fine_tuning_on_voc_raises_the_validation_score(voc):
    recipe = {"track": "finetune", "backbone": "resnet18.a1_in1k", "image_size": 112}
    # A warm start would add a first score, and leave the epochs almost nothing to gain.
    settings = {"epochs": 3, "width": 256, "hidden": 512, "warm_start": False}

    pmlbench.run(**voc | recipe, method="pml-cd", noise="uniform:0.2", seeds=1, set=settings)

    scores = Store("runs").read().records[0].curves["selection_score"]
    assert max(scores[3:]) > scores[2] > scores[0]


@pytest.mark.skipif(fastest_precision(choose_device("auto")) == "float32", reason="needs mixed-precision hardware")
def test_mixed_precision_is_within_seed_noise_of_float32(voc):
    plain, mixed = (
        pmlbench.run(**voc, method="pml-cd", noise="uniform:0.4", seeds=3, precision=precision, store=precision)["map"]
        for precision in ("float32", "auto")
    )

    assert abs(mixed.mean() - plain.mean()) < 2 * max(plain.std(), mixed.std())


def test_every_method_runs_on_a_sparse_text_set(shared):
    dataset = shared / "data" / "tabular" / "bibtex.mat"

    frame = pmlbench.run(dataset=dataset, noise="extra:2", seeds=1, set={"epochs": 1, "cycles": 1, "deep.width": 32})

    assert sorted(frame.method) == sorted(default_methods())
    assert np.isfinite(frame["map"]).all()


@pytest.mark.parametrize("name", ["pml-ni", "pml-lrs", "plain", "pml-em2"])
def test_a_shallow_method_fits_cocos_size_within_4_gb(name):
    peak = int(subprocess.run([sys.executable, "-c", AT_COCOS_SIZE, name], capture_output=True, check=True).stdout)

    print(f"{name} took {peak / 1e9:.1f} GB")
    assert peak < 4e9

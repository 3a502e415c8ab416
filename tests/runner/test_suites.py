from dataclasses import replace
from pathlib import Path

import pytest

import pmlbench
from pmlbench.runner.suite import BUILT_IN, load_suite
from pmlbench.runner.variants import configurations, default_methods

CLEAN = """dataset = ["digits"]
method = ["bce", "été"]
image_size = 16
selection = "clean-val"

[set]
lr = 0.01
bce.epochs = 2

[variants."été"]
method = "asl"
set = { margin = 0.1 }
"""
TYPED = """\ufeff# my suite

Dataset = "digits"
METHODS = "bce, été"
"image-size" = "16"
selection = " Clean-Val "
set = { lr = 0.01, "bce.epochs" = 2 }
variants."été" = { Method = "asl", set.margin = 0.1 }
"""


def fixed(suite, dataset):
    return {config.name: config.fixed for config in configurations(suite, dataset)}


@pytest.mark.parametrize(
    "content", [TYPED.replace("\n", "\r\n").encode(), CLEAN.encode("cp1252"), CLEAN.encode("utf-16")]
)
def test_a_suite_as_people_save_it_reads_like_a_clean_one(content):
    Path("clean.toml").write_bytes(CLEAN.encode())
    Path("saved.toml").write_bytes(content)

    assert load_suite("saved.toml") == load_suite("clean.toml")
    assert fixed(load_suite("saved.toml"), "digits") == {
        "bce": {"lr": 0.01, "epochs": 2},
        "été": {"lr": 0.01, "margin": 0.1},
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 3", 'bad.toml: unknown key "seed"; use "seeds"'),
        ("seeds = 0", "bad.toml, seeds: found 0"),
        ("track = 'frozn'", 'use "frozen"'),
        ("seeds = ", "not valid TOML.*line 1"),
        ("[variants.mine]\nset = {}", "variants.mine.method: this key is missing"),
        ("extends = 'bad.toml'", "extends itself"),
    ],
)
def test_a_bad_suite_is_refused_with_its_place(text, message):
    Path("bad.toml").write_text(text + "\n")

    with pytest.raises(pmlbench.InputError, match=message):
        load_suite("bad.toml")


def test_a_suite_inherits_the_data_sets_and_plugins_that_it_does_not_name():
    Path("suites").mkdir()
    Path("suites/mine.py").touch()
    Path("suites/base.toml").write_text("extends = 'real'\nplugin = ['mine.py']")
    Path("suites/heir.toml").write_text("extends = 'base.toml'\ntrials = 2")

    heir = load_suite("suites/heir.toml")

    assert (heir.dataset, heir.trials) == (load_suite("real").dataset, 2)
    assert (heir.plugin, heir.for_dataset("voc2007-top5").track) == ([str(Path("suites/mine.py"))], "frozen")


def test_the_paper_suite_has_the_papers_recipe_and_flags_narrow_it():
    suite = load_suite("paper")
    narrowed = load_suite("paper", method="bce", dataset="coco2014", set=["lr=0.5"])

    assert (suite.backbone, suite.image_size, suite.track) == ("resnet101.tv2_in1k", 224, "finetune")
    assert [fixed(suite, name)["pml-cd"]["lr"] for name in suite.dataset] == [1e-4, 1e-5, 1e-5, 1e-4]
    assert fixed(suite, "voc2007")["plain"] == {}
    recipe = {"warm_start": False, "freeze_batch_norm": False, "head_lr": None, "patience_from": "run"}
    assert fixed(narrowed, "coco2014") == {
        "bce": {"batch_size": 32, "optimizer": "adam", "weight_decay": 5e-5, "lr": 0.5, **recipe}
    }


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("paper", 160 + 9),
        ("paper-weighting", 6 + 9),
        ("paper-prototypes", 24 + 9),
        ("voc-frozen", 36 * len(default_methods())),
        ("voc-ablations", 48),
        ("voc-selection", 12),
        ("voc-finetune", 24),
        ("tabular", 285 * len(default_methods())),
    ],
)
def test_a_dry_run_lists_a_built_in_suite_even_without_its_data(cli, name, runs):
    result = cli("run", name, "--dry-run")

    assert f"{runs:,} runs: {runs} blocked" in result.out
    assert (result.status, Path("runs").exists()) == (2, False)
    assert (BUILT_IN / f"{name}.toml").exists()


@pytest.mark.usefixtures("in_process")
def test_a_dry_run_tells_done_from_to_do_and_estimates(cli):
    flags = ["--dataset", "digits", "--noise", "none", "--seeds", 1]
    cli("run", *flags, "--method", "ridge")

    result = cli("run", *flags, "--method", "ridge,pml-cd,pml-ni", "--dry-run")

    assert "3 runs: 1 done, 2 to do" in result.out
    assert "0:00:00 on one worker" not in result.out
    assert len(list(Path("runs").iterdir())) == 1


@pytest.mark.usefixtures("in_process")
def test_paths_in_a_suite_are_relative_to_it(table_file):
    Path("project").mkdir()
    table_file.rename("project/toy.npz")
    Path("project/s.toml").write_text(
        'dataset = "toy.npz"\nmethod = "ridge"\nseeds = 1\n[datasets.toy]\nnoise = "extra:1"'
    )

    frame = pmlbench.run("project/s.toml", store="runs")

    assert (list(frame.dataset), list(frame.noise)) == (["toy"], ["extra:1"])


@pytest.mark.usefixtures("in_process")
def test_a_suite_can_train_its_own_calibrator_first(table_file, monkeypatch):
    method = type(pmlbench.create("pml-cd"))
    monkeypatch.setattr(method, "pretraining", replace(method.pretraining, dataset=str(table_file)))
    flags = {"dataset": table_file, "method": "pml-cd,ridge", "noise": "uniform:0.5", "seeds": 1, "calibrate": True}

    frame = pmlbench.run(**flags, set={"epochs": 1, "head": "linear", "ridge.multiplier": 2})

    assert list(frame.method) == list(pmlbench.load_results("runs").method) == ["pml-cd", "ridge"]
    assert len(pmlbench.load_results("runs/calibration")) == 9
    assert "tabular runs on toy" in Path("runs", frame.run[0], "record.json").read_text()


@pytest.mark.parametrize(
    ("flags", "cure"),
    [
        ("--method pml_cdd", 'use "pml-cd"'),
        ("--dataset voc207", 'use "voc2007"'),
        ("--dataset voc2007 --data-root nowhere", "--data-root"),
        ("--dataset missing.csv", "--data-root"),
        ("--method asl --set gama_neg=2", 'use "gamma_neg"'),
        ("--method bce --set asl.margin=0", "add it to --method"),
        ("--method bce --set lr=-1", "greater than 0"),
        ("--method bce --set lr", "KEY=VALUE"),
        ("--method bce --set random_state=1", "--seeds"),
        ("--method bce --sweep bce.head=linear,dekoder", "'decoder'"),
        ("--noise uniform:1.0", "[0, 1)"),
        ("--noise given", "--noise uniform"),
        ("--device cuda:99", "not available"),
        ("--device cdua", 'use "cuda"'),
        ("--track tabular", "--track frozen"),
        ("--selection tset", 'use "test"'),
        ("--backbone resnet50.a1_in1kk", "resnet50.a1_in1k"),
        ("--grid 5", "2 × 2"),
        ("--slurm any --device cuda --dry-run", "gpus = 1"),
        ("--seeds 0", "--seeds"),
        ("--shard 0/2", "I from 1"),
        ("--plugin missing.py", "does not exist"),
    ],
)
def test_bad_input_exits_2_before_any_training_and_names_the_cure(cli, flags, cure):
    result = cli("run", *([] if "--dataset" in flags else ["--dataset", "digits"]), *flags.split())

    assert (result.status, Path("runs").exists()) == (2, False)
    assert cure in result.err.splitlines()[-1]

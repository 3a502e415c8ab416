"""What is handed to Slurm, as a stand-in for its commands receives it. These need no cluster."""

import os
import pickle
import re
from pathlib import Path

import pytest

from pmlbench.data import cache
from pmlbench.runner.cluster import slurm
from pmlbench.runner.devices import has_gpu
from pmlbench.runner.job import Job
from pmlbench.runner.suite import load_suite

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the stand-ins are shell scripts")

# Each job "leaves the queue" at once, with no result.
SBATCH = 'number=$(ls submitted | wc -l); cp "$1" submitted/$((number)); echo "Submitted batch job $((100 + number))"'


@pytest.fixture
def submit(cli, tmp_path, monkeypatch):
    """Run a suite with --slurm, and return its output and the scripts that sbatch was given."""
    for folder in ("bin", "submitted"):
        Path(folder).mkdir()
    for name, body in {"sbatch": SBATCH, "squeue": "", "scontrol": "", "srun": "", "sacct": ""}.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{body}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PMLBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(slurm._POLL_SECONDS, "slurm", 0)

    def run(resources, *flags):
        Path("suite.toml").write_text(f"[resources]\n{resources}")
        result = cli("run", "suite.toml", "--slurm", "usual", "--seeds", 2, "--noise", "uniform:0.3", *flags)
        return result.err, [path.read_text().splitlines() for path in sorted(Path("submitted").iterdir())]

    return run


def test_true_is_a_bare_flag_and_false_is_none(submit, table_file):
    resources = "sbatch = { exclusive = true, requeue = false, nice = 1 }"

    _, (script,) = submit(resources, "--dataset", table_file, "--method", "ridge")

    assert {"#SBATCH --exclusive", "#SBATCH --nice=1"} <= set(script)
    assert not any("requeue" in line for line in script if line.startswith("#SBATCH --r"))


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ('account = "gpu-lab"', False),
        ('constraint = "nogpu"', False),
        ('gpu-bind = "closest"', False),
        ('gres = "gpu:0"', False),
        ('gres = "gpumem:8g"', False),
        ("gpus = 0", False),
        ('gres = "tmp:10G,gpu:a100:1"', True),
        ('gres = "gpu"', True),
        ('tres-per-task = "gres/gpu=1"', True),
        ("gpus_per_task = 1", True),
        ('gpus = "a100:2"', True),
    ],
)
def test_only_an_option_that_reserves_a_gpu_counts_as_one(option, expected):
    Path("suite.toml").write_text(f"[resources.sbatch]\n{option}")

    assert has_gpu(load_suite("suite.toml", slurm="usual")) == expected


def test_a_node_extracts_the_features_and_the_runs_wait_for_it(submit):
    _, (builder, runs) = submit("", "--dataset", "digits", "--method", "bce,ridge")

    assert cache.entries() == []
    assert "#SBATCH --dependency=afterany:100" in set(runs) - set(builder)
    pickle.loads(Path("runs-slurm/100_submitted.pkl").read_bytes()).result()  # what the node does
    assert [entry.name.partition("-")[0] for entry in cache.entries()] == ["features", "pooled"]


@pytest.mark.parametrize(("memory", "warns"), [(0.0005, True), (1, False)])
def test_it_warns_when_the_decoded_images_exceed_a_runs_memory(submit, memory, warns):
    output, _ = submit(f"memory_gb = {memory}", "--dataset", "digits", "--method", "bce", "--track", "finetune")

    assert ("raise memory_gb" in output) == warns


def test_the_paper_suite_has_memory_for_all_of_nus_wide():
    suite = load_suite("paper")

    assert suite.resources.memory_gb * 2**30 > 269_648 * suite.image_size**2 * 3 + 8 * 2**30


def gpu_options(script):
    return {line.removeprefix("#SBATCH --") for line in script if re.match(r"#SBATCH --[\w-]*(gpu|gres)", line)}


@pytest.mark.parametrize(
    ("resources", "with_gpu", "without"),
    [
        ("gpus = 1", {"gpus-per-node=1"}, set()),
        ('sbatch = { gres = "tmp:10G,gpu:a100:1" }', {"gres=tmp:10G,gpu:a100:1"}, {"gres=tmp:10G"}),
        ('sbatch = { gpus = 1, mem_per_gpu = "8G" }', {"gpus=1", "mem-per-gpu=8G"}, set()),
    ],
)
def test_no_gpu_is_asked_for_a_method_that_would_not_use_it(submit, resources, with_gpu, without):
    _, scripts = submit(resources, "--dataset", "digits", "--track", "frozen", "--method", "ml-knn,bce")

    assert [*map(gpu_options, scripts)] == [with_gpu, with_gpu, without]  # the caches, bce, ml-knn
    assert all("#SBATCH --dependency=afterany:100" in script for script in scripts[1:])
    task = pickle.loads(Path("runs-slurm/102_0_submitted.pkl").read_bytes()).function
    assert (Job.model_validate_json(task.job).spec.variant.method, task.device) == ("ml-knn", "cpu")


@pytest.mark.parametrize(("device", "expected"), [("auto", set()), ("cpu", set()), ("cuda", {"gpus-per-node=1"})])
def test_a_small_table_gets_a_gpu_only_if_one_is_named(submit, table_file, device, expected):
    _, (script,) = submit("gpus = 1", "--dataset", table_file, "--method", "bce", "--device", device)

    assert gpu_options(script) == expected

"""Against a real Slurm. `tox -e slurm` starts one; these never submit to any other."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import pmlbench

pytestmark = [
    pytest.mark.slurm,
    pytest.mark.skipif("PMLBENCH_TEST_CLUSTER" not in os.environ, reason="needs scripts/with-slurm"),
]

PLUGIN = """
import os, time, pmlbench
from pmlbench.training import checkpointer

checkpointer.CHECKPOINT_SECONDS, checkpointer.CHECKPOINT_SHARE = 0, float("inf")  # a stalled epoch can save nothing

@pmlbench.register("stalls")
class Stalls(pmlbench.DeepMethod):
    epochs = 4

    def before_epoch(self, epoch):
        if epoch.number == 3 and "SLURM_JOB_ID" in os.environ and "SLURM_RESTART_COUNT" not in os.environ:
            time.sleep(600)
"""


@pytest.fixture
def command(table_file):
    def arguments(method, resources, seeds=1):
        Path("plugin.py").write_text(PLUGIN)
        Path("suite.toml").write_text(f"[resources]\ncpus = 1\n{resources}")
        flags = f"--dataset {table_file} --noise uniform:0.3 --plugin plugin.py --method {method} --seeds {seeds}"
        return ["run", "suite.toml", *flags.split()]

    return arguments


def start(arguments):
    return subprocess.Popen([sys.executable, "-m", "pmlbench", *arguments, "--slurm", "usual"])


def log():
    return "".join(path.read_text() for path in Path("runs").glob("*/log.txt"))


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


def hurry_requeued_jobs():
    """Slurm holds a requeued job for two minutes."""
    held = subprocess.run(["squeue", "-h", "-t", "PD", "-o", "%i"], capture_output=True, text=True).stdout.split()
    for job in held:
        subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now"], capture_output=True)


def assert_resumed_to_the_same_result(cli, arguments, waiting):
    wait_until(lambda: hurry_requeued_jobs() or waiting.poll() is not None)
    assert waiting.returncode == 0
    assert (log().count("Resuming from the last epoch"), log().count('"selection_score"')) == (1, 4)
    cli(*arguments, "--store", "here")
    assert pmlbench.load_results("runs")["map"][0] == pytest.approx(pmlbench.load_results("here")["map"][0])


def test_arrays_are_split_and_a_second_command_submits_nothing_twice(cli, command):
    arguments = command("ridge", "", seeds=5)
    first = start(arguments)
    wait_until(lambda: len(list(Path("runs").glob("*/submitted.txt"))) == 5)
    first.kill()

    result = cli(*arguments, "--slurm", "usual")

    assert (result.status, len(pmlbench.load_results("runs"))) == (0, 5)
    assert "Submitted 0 runs" in result.err
    assert log().count("Starting") == 5


def test_a_timed_out_run_is_requeued_from_its_last_epoch(cli, command):
    arguments = command("stalls", "minutes = 2")

    assert_resumed_to_the_same_result(cli, arguments, start(arguments))


def test_a_pre_empted_run_is_requeued_from_its_last_epoch(cli, command):
    arguments = command("stalls", "")
    waiting = start(arguments)
    wait_until(lambda: log().count('"selection_score"') == 2)

    subprocess.run(["sbatch", "--partition=urgent", "--cpus-per-task=2", "--wrap=true"], check=True)

    assert_resumed_to_the_same_result(cli, arguments, waiting)


def test_status_says_when_the_requeues_have_run_out(cli, command):
    assert cli(*command("stalls", "minutes = 2\nrequeues = 0"), "--slurm", "usual").status == 1
    assert "out of requeues" in cli("status").out


def test_an_unknown_partition_exits_2(cli, command):
    result = cli(*command("ridge", ""), "--slurm", "nowhere")

    assert result.status == 2
    assert "partition" in result.err

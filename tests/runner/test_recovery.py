"""Whatever happens to a run or to the command, the same command finishes the job. These start real processes."""

import errno
import os
import random
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

import pmlbench
from pmlbench.store.folder import CHECKPOINT, Store

PLUGIN = """
import ctypes, os, signal, subprocess, sys, time
import pmlbench

def method(name, action):
    def fit(self, features, candidates):
        with open("attempts", "a") as file:
            print(name, os.getpid(), file=file)
        action()
        return self
    body = {"fit": fit, "decision_function": lambda self, features: features[:, :4], "__module__": __name__}
    pmlbench.register(name)(type(name, (pmlbench.Method,), body))

def hang():
    with open("attempts", "a") as file:
        print("child", subprocess.Popen(["sleep", "600"]).pid, file=file)
    ctypes.PyDLL(None).sleep(600)  # holds the interpreter lock

def list_late_imports(before=set(sys.modules)):
    with open("late", "w") as file:
        print(*(name for name in sys.modules.keys() - before if name.startswith("torch")), file=file)

method("looks", list_late_imports)
method("raises", lambda: 1 / 0)
method("killed", lambda: os.kill(os.getpid(), signal.SIGKILL))
method("segfaults", lambda: ctypes.string_at(0))
method("exits", lambda: os._exit(0))
method("hangs", hang)
method("naps", lambda: time.sleep(0.4))
"""


@pytest.fixture
def flags(table_file):
    Path("plugin.py").write_text(PLUGIN)
    return ["--dataset", str(table_file), "--noise", "uniform:0.3", "--plugin", "plugin.py", "--device", "cpu"]


def start(*arguments):
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    # A script's background job ignores Ctrl-C, and so would the command that it starts.
    heed_interrupts = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = [sys.executable, "-m", "pmlbench", "run", *arguments]
    return subprocess.Popen(command, env=environment, preexec_fn=heed_interrupts)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def attempts():
    return [line.split() for line in Path("attempts").read_text().splitlines()] if Path("attempts").exists() else []


def is_alive(pid):
    try:
        os.kill(int(pid), 0)
        return not Path(f"/proc/{pid}/stat").exists() or " Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def test_a_run_that_raises_dies_or_hangs_fails_alone_and_is_tried_again(cli, flags):
    causes = {
        "raises": "ZeroDivisionError",
        "killed": "SIGKILL",
        "segfaults": "SIGSEGV",
        "exits": "exited with status 0",
        "hangs": "timeout of 5 s",
    }
    flags += ["--seeds", 1, "--jobs", 2, "--timeout", 5]

    first = cli("run", *flags, "--method", ",".join([*causes, "naps", "ridge"]))
    again = cli("run", *flags, "--method", "raises,naps")

    assert (first.status, again.status) == (1, 1)
    assert list(pmlbench.load_results("runs").method) == ["naps", "ridge"]
    status = cli("status").out.splitlines()
    assert status[0] == "2 done, 0 running, 5 failed, 0 to do"
    for name, cause in causes.items():
        assert any(line.startswith(f"failed: {name} ") and cause in line for line in status)
    assert "ZeroDivisionError" in again.err
    assert [name for name, _ in attempts() if name in ("raises", "naps")] == ["raises", "naps", "raises"]
    wait_until(lambda: not any(is_alive(pid) for _, pid in attempts()), 10)


def test_importing_torch_is_no_part_of_a_runs_time(cli, flags):
    assert cli("run", *flags, "--method", "looks", "--seeds", 1).status == 0

    assert Path("late").read_text().split() == []


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_no_worker_or_child_of_one_outlives_the_command(cli, flags, sent, status):
    command = start(*flags, "--method", "hangs", "--seeds", "2")
    wait_until(lambda: len(attempts()) == 2)
    assert cli("status").out.startswith("0 done, 1 running, 0 failed, 1 to do")

    command.send_signal(sent)

    assert command.wait(10) == status
    wait_until(lambda: not any(is_alive(pid) for _, pid in attempts()), 10)
    assert cli("status").out.startswith("0 done, 0 running, 0 failed, 2 to do")


def test_two_commands_on_one_store_do_each_run_once(flags):
    commands = [start(*flags, "--method", "naps", "--seeds", "12") for _ in range(2)]

    assert [command.wait(180) for command in commands] == [0, 0]
    assert len(attempts()) == len(pmlbench.load_results("runs")) == 12


def epochs_logged(store):
    return sum(path.read_text().count('"selection_score"') for path in Path(store).glob("*/log.txt"))


def outcomes(store):
    return {
        record.spec.id: (record.scores_digest, record.weighting, Store(store).history(record.spec.id))
        for record in Store(store).read().records
    }


# These runs are over before the clock would ask for a checkpoint.
SAVE_EVERY_EPOCH = """
from pmlbench.training import checkpointer
checkpointer.CHECKPOINT_SECONDS, checkpointer.CHECKPOINT_SHARE = 0, float("inf")
"""


@pytest.mark.parametrize("kills", [3, pytest.param(20, marks=pytest.mark.slow)])
def test_a_suite_killed_at_seeded_moments_ends_with_the_same_bits(flags, kills):
    epochs, seeds, draws = 14, 1 + kills // 2, random.Random(0)
    flags += ["--method", "pml-cd", "--seeds", str(seeds), "--set", f"epochs={epochs}", "--set", "patience=99"]
    Path("plugin.py").write_text(SAVE_EVERY_EPOCH)
    reference = start(*flags, "--store", "whole")
    for kill in range(kills):
        # One moment in each phase in turn: after a seeded epoch, and a seeded part of the next or of its checkpoint.
        command, moment = start(*flags), kill * epochs + draws.randint(2, epochs // 2)
        wait_until(lambda: epochs_logged("runs") >= moment)  # noqa: B023
        time.sleep(draws.uniform(0, 0.05))
        command.kill()
        assert command.wait() == -signal.SIGKILL

    assert (start(*flags).wait(300), reference.wait(300)) == (0, 0)
    assert len(outcomes("runs")) == seeds
    assert outcomes("runs") == outcomes("whole")
    logs = "".join(path.read_text() for path in Path("runs").glob("*/log.txt"))
    resumed = [part.partition("\n{")[2].partition(",")[0] for part in logs.split("Resuming from")[1:]]
    # A fit that was killed after its last epoch resumes with no epoch left.
    assert set(resumed) - {""} == {'"phase": "warm-up"', '"phase": "disambiguation"'}
    assert epochs_logged("runs") <= epochs_logged("whole") + kills


SLOW_EPOCH = """
import os, time, pmlbench

@pmlbench.register("pauses")
class Pauses(pmlbench.DeepMethod):
    epochs, patience = 6, 6

    def before_epoch(self, epoch):
        if epoch.number == 4 and not os.path.exists("paused"):
            open("paused", "w").close()
            time.sleep(1.5)
"""


@pytest.mark.parametrize("sent", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)])
def test_a_stopped_command_lets_its_run_finish_the_epoch_and_save(cli, flags, in_process, sent):
    Path("plugin.py").write_text(SLOW_EPOCH)
    flags += ["--method", "pauses", "--seeds", "1"]
    command = start(*flags)
    wait_until(Path("paused").exists)
    assert not list(Path("runs").glob(f"*/{CHECKPOINT}"))

    command.send_signal(sent)

    command.wait(20)
    wait_until(lambda: list(Path("runs").glob(f"*/{CHECKPOINT}")), 20)
    assert epochs_logged("runs") == 4
    assert (cli("run", *flags).status, cli("run", *flags, "--store", "whole").status) == (0, 0)
    assert epochs_logged("runs") == 6
    assert outcomes("runs") == outcomes("whole")


def test_results_do_not_depend_on_workers_order_or_shards(cli, flags):
    flags += ["--seeds", 2, "--set", "epochs=3"]
    cli("run", *flags, "--method", "bce,ridge,ml-decoder", "--jobs", 2)
    for part in (1, 2):
        cli("run", *flags, "--method", "ml-decoder,ridge,bce", "--shard", f"{part}/2", "--store", f"part{part}")

    assert "Copied 6 runs" in cli("merge", "part1", "part2", "--store", "joined").out
    together, joined = pmlbench.load_results("runs"), pmlbench.load_results("joined")
    assert list(joined.run) == list(together.run)
    assert list(joined["map"]) == pytest.approx(list(together["map"]), abs=0.005)
    assert cli("verify", "--store", "joined").status == 0


def test_a_method_that_only_this_process_knows_runs_here(table_file):
    @pmlbench.register("local")
    class Local(pmlbench.DeepMethod):
        epochs = 1

    assert list(pmlbench.run(dataset=table_file, method="local", noise="none", seeds=1).method) == ["local"]


def test_submitits_local_executor_runs_a_suite_with_its_plugin(cli, flags):
    Path("suite.toml").write_text('[resources]\nexecutor = "local"\ncpus = 1')

    result = cli("run", "suite.toml", *flags, "--method", "naps,raises", "--seeds", 1, "--slurm", "any")

    assert (result.status, list(pmlbench.load_results("runs").method)) == (1, ["naps"])
    assert "ZeroDivisionError" in result.err
    assert list(Path("runs-slurm").glob("*.pkl"))
    assert not list(Path("runs").rglob("*.pkl"))


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
@pytest.mark.parametrize("writes_left", range(5))
def test_a_store_that_cannot_be_written_gives_a_clear_error_and_damages_nothing(
    cli, flags, monkeypatch, code, writes_left
):
    monkeypatch.setattr("pmlbench.training.checkpointer.Checkpointer._is_due", lambda *_: True)
    flags += ["--method", "bce", "--set", "epochs=1"]
    cli("run", *flags, "--seeds", 1)
    writes = iter(range(writes_left))

    def fsync(_):
        if next(writes, None) is None:
            raise OSError(code, os.strerror(code))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        refused = cli("run", *flags, "--seeds", 2)

    assert refused.status == 2
    assert f"cannot be written ({os.strerror(code)})" in refused.err
    assert (len(pmlbench.load_results("runs")), list(Path("runs").rglob("*.partial"))) == (1, [])
    assert (cli("run", *flags, "--seeds", 2).status, cli("verify").status) == (0, 0)


@pytest.mark.usefixtures("in_process")
def test_an_edited_plugin_is_run_again_unless_its_runs_are_kept(cli, flags):
    flags += ["--method", "naps", "--seeds", 1]
    for edit, extra in [("", []), ("", []), ("# one", []), ("# two", ["--keep-stale"])]:
        Path("plugin.py").write_text(PLUGIN + edit)
        cli("run", *flags, *extra)

    assert len(attempts()) == 2
    assert "kept with --keep-stale" in cli("leaderboard", "--no-plots").out
    assert cli("verify").status == 0


@pytest.mark.usefixtures("in_process")
def test_an_edit_that_breaks_a_plugin_does_not_lose_its_results(cli, flags):
    statuses = []
    for source in (PLUGIN, PLUGIN.replace("time.sleep(0.4)", "1 / 0"), PLUGIN):
        Path("plugin.py").write_text(source)
        statuses.append(cli("run", *flags, "--method", "naps", "--seeds", 1).status)

    assert (statuses, len(attempts()), cli("verify").status) == ([0, 1, 0], 2, 0)


@pytest.mark.usefixtures("in_process")
def test_tensorboard_gets_a_point_an_epoch(cli, flags):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    cli("run", *flags, "--method", "bce", "--seeds", 1, "--set", "epochs=3", "--tensorboard")

    events = EventAccumulator(str(next(Path("runs/tensorboard").iterdir()))).Reload()
    assert [point.step for point in events.Scalars("loss")] == [1, 2, 3]

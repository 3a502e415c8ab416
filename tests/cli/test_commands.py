import os
import pty
import subprocess
import sys

import pytest

import pmlbench
from pmlbench.data.sources import DataOptions, load_dataset
from pmlbench.runner.variants import default_methods


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["datasets"], ["inspect", "digits"]])
def test_commands_that_train_nothing_import_no_torch(arguments):
    script = "import sys; from pmlbench.cli.main import main\ntry: main()\nfinally: assert 'torch' not in sys.modules"

    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == 0


def test_every_public_name_resolves():
    assert [getattr(pmlbench, name).__name__ for name in pmlbench.__all__] == pmlbench.__all__


def test_methods_are_listed_with_reconstructions_marked_and_have_cards(cli):
    listing, card = cli("methods").out, cli("methods", "ASL").out

    assert "unm (reconstruction)" in listing
    assert "Ridnik" in card
    assert (
        "| `gamma_neg` | 4.0 (finetune, frozen), 1.0 (tabular) | 1, 2, 4 | γ₋: focus on hard non-candidates |" in card
    )


@pytest.mark.parametrize("command", ["status", "leaderboard", "verify", "pack"])
def test_a_store_that_does_not_exist_exits_2(cli, command):
    result = cli(command, "--store", "nowhere")

    assert result.status == 2
    assert "no store at nowhere" in result.err


def test_the_demo_works_offline_shows_bars_on_a_terminal_and_every_method_learns():
    terminal, standard_error = pty.openpty()
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "TERM": "xterm"}
    command = [sys.executable, "-m", "pmlbench", "demo"]

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=standard_error, env=environment, text=True) as demo:
        os.close(standard_error)
        progress = b"".join(read_to_the_end(terminal)).decode()
        board = demo.stdout.read()

    assert demo.returncode == 0
    assert "━" in progress
    assert all(f"| {name} " in board for name in default_methods())
    digits, results = load_dataset("digits", DataOptions()), pmlbench.load_results("demo")
    assert list(results.method) == default_methods()
    assert results.query("method != 'prior'")["map"].min() > digits.labels[digits.test_rows].mean() + 0.2
    scores = results.set_index("method")["map"]
    assert min(scores["bce-clean"] - scores["bce"], scores["ridge-clean"] - scores["ridge"]) > 0.02
    assert scores["pml-md"] > scores["bce"] - 0.01


def read_to_the_end(terminal):
    with os.fdopen(terminal, "rb", buffering=0) as file:
        try:
            yield from iter(lambda: file.read(4096), b"")
        except OSError:  # how Linux says that the other end has closed
            return


@pytest.mark.usefixtures("in_process")
def test_a_run_ends_with_each_methods_mean(cli, table_file):
    result = cli(
        "run", "--dataset", table_file, "--method", "ridge,ridge-clean", "--noise", "uniform:0.6", "--seeds", 2
    )

    means = 100 * pmlbench.load_results("runs").groupby("method")["map"].mean()
    lines = [" ".join(line.split()) for line in result.out.splitlines()]
    assert lines[2:4] == [f"ridge {means['ridge']:.1f}", f"ridge-clean (oracle) {means['ridge-clean']:.1f}"]

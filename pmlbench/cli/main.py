"""The `pmlbench` command. Exit status: 0 done, 1 a run failed or a check did not hold, 2 bad input."""

import os
import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

import pmlbench
from pmlbench.cli import auditing, authoring, data, doctor, models, publishing, running
from pmlbench.cli.display import escape_what_cannot_be_printed, showing_progress
from pmlbench.cli.flags import Command
from pmlbench.errors import InputError, TrainingError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_COMMANDS: dict[str, list[Command]] = {
    "Running": [running.demo, running.run, running.status, running.calibrator, running.merge, doctor.doctor],
    "Publishing": publishing.COMMANDS,
    "Methods": [authoring.methods, authoring.new, authoring.check, authoring.export, authoring.score],
    "Your own labels": [auditing.audit, models.fit, models.predict],
    "Data": [data.inspect],
}
for panel, commands in _COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(data.datasets_app, name="datasets", rich_help_panel="Data")
app.add_typer(data.cache_app, name="cache", rich_help_panel="Data")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(pmlbench.__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """A benchmark for partial multi-label learning."""


def main(arguments: Sequence[str] | None = None) -> None:
    escape_what_cannot_be_printed()
    try:
        with showing_progress():
            app(arguments, prog_name="pmlbench")
    except InputError as error:
        _stop(str(error), 2)
    except TrainingError as error:
        _stop(str(error), 1)
    except MemoryError:
        _stop("the data does not fit in the memory that is free; give a part of it.", 2)
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        _stop(f"{place}{error.strerror or error}; check the path, its permissions and the free space.", 2)


def _stop(message: str, status: int) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)

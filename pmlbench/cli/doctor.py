"""The command that checks a machine."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from pmlbench.text import counted

if TYPE_CHECKING:
    from pmlbench.doctor.findings import Finding


def doctor(
    device: Annotated[str, Option(metavar="D", help="auto, cpu, mps, cuda or one GPU, such as cuda:1.")] = "auto",
    as_json: Annotated[bool, Option("--json", help="Print JSON, for a bug report.")] = False,
) -> None:
    """Say which device and precision a run would get, and check offline that every method works there."""
    from pmlbench.doctor.checks import examine

    findings = list((_print_json if as_json else _print_text)(examine(device)))
    failed = [finding.check for finding in findings if finding.state == "FAILED"]
    if not as_json and failed:
        print(f"{counted(len(failed), 'check')} failed: {', '.join(failed)}. Add --json for a bug report.")
    elif not as_json:
        print(f"No check failed, in {sum(finding.seconds for finding in findings):.0f} s.")
    if failed:
        raise Exit(1)


def _print_text(findings: Iterable["Finding"]) -> Iterator["Finding"]:
    for finding in findings:
        print(f"{finding.state:8}{finding.check:15} {finding.detail}", flush=True)
        yield finding


def _print_json(findings: Iterable["Finding"]) -> Iterator["Finding"]:
    """Print one JSON document, piece by piece. Each finding's line is JSON by itself, in case the rest never comes."""
    from pmlbench.doctor.hardware import environment

    print(f'{{"environment": {json.dumps(environment())}, "findings": [', flush=True)
    ok, finished = True, False
    try:
        for number, finding in enumerate(findings):
            print(",\n" * bool(number) + json.dumps(asdict(finding)), flush=True)
            ok &= finding.state != "FAILED"
            yield finding
        finished = True
    finally:  # Ctrl-C leaves a whole document too
        print(f'], "finished": {json.dumps(finished)}, "ok": {json.dumps(ok and finished)}}}', flush=True)

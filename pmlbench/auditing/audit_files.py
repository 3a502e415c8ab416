"""An audit from files to files. It never writes over an input, an edit, or verdicts that it was not given."""

import re
import shlex
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from pmlbench.arrays import check_threshold
from pmlbench.auditing.judging import audit, judge_named
from pmlbench.auditing.lists import Findings, copy_names
from pmlbench.auditing.page import page
from pmlbench.auditing.reviews import read_verdicts, refuse_to_lose_verdicts
from pmlbench.blocks.devices import choose_device
from pmlbench.data import audit_endings as endings
from pmlbench.data.images import Images
from pmlbench.files import refuse_to_replace
from pmlbench.outputs import OutputFolder
from pmlbench.problem.loader import Loader
from pmlbench.problem.prepare import Form, OwnCandidates, prepare
from pmlbench.runner import run_suite, setting
from pmlbench.runner.suite import Suite
from pmlbench.runner.variants import configurations


def audit_files(
    suite: Suite,
    stem: Path,
    reviewed: Sequence[Path],
    *,
    threshold: float | None,
    missing_threshold: float,
    seed: int,
    method: str,
    arguments: Sequence[str],
) -> Findings:
    """Audit the suite's one data set, and write files whose names begin with `stem`.

    `arguments` are the command's, without --out and --reviewed, from which the page shows how to run it again.
    """
    check_threshold(threshold or 0, "--threshold")
    check_threshold(missing_threshold, "--missing-threshold")
    run_suite.begin(suite)
    loader, (config, *_) = Loader(), configurations(suite, suite.dataset[0])
    judge_named(method, seed, config.fixed)  # before any features are extracted
    ref, data = setting.load(suite, suite.dataset[0], loader)
    verdicts = read_verdicts(reviewed, data, has_threshold=threshold is not None)
    out, cleaned = OutputFolder(stem.parent, f"{stem.name}.audit", backups=reviewed), f"{stem.name}{endings.CLEANED}"
    names = [f"{stem.name}{end}" for end in (*endings.LISTS, endings.PAGE)]
    names += [f"{cleaned}/{name.as_posix()}" for name in copy_names(data)]
    refuse_to_replace([out.folder / name for name in names], [*data.files, *reviewed])
    for end in (endings.CANDIDATES, endings.MISSING):
        refuse_to_lose_verdicts(Path(f"{stem}{end}"), data, verdicts)
    out.check(names)

    track = "frozen" if isinstance(data.inputs, Images) else "tabular"
    ref, protocol = setting.protocol_of(suite.with_flags(track=track), ref, loader)
    every_row, device = OwnCandidates(with_test_rows=True), choose_device(suite.device[0])
    split, _ = prepare(loader, ref, every_row, protocol, seed, Form(sparse=True), device)
    inputs, groups = split.inputs(split.fit), data.together if data.groups_digest else None
    result = audit(
        inputs,
        split.candidates,
        verdicts=verdicts,
        groups=groups,
        folds=suite.folds,
        seed=seed,
        method=method,
        settings=config.fixed,
    )
    findings = Findings(data, result, threshold, missing_threshold)
    texts = findings.as_lists() | {endings.PAGE: page(findings, stem, _next_command(arguments, stem))}
    # A text that was cut inside an emoji, or a file name, may hold what UTF-8 cannot.
    files = {f"{stem.name}{end}": text.encode(errors="backslashreplace") for end, text in texts.items()}
    files |= {f"{cleaned}/{name.as_posix()}": content for name, content in findings.cleaned_files().items()}
    out.write(files, keep_earlier=True)  # an earlier cleaned copy may be this audit's input
    return findings


def _next_command(arguments: Sequence[str], stem: Path) -> str:
    """It writes under a new name, since an audit refuses to replace a list whose verdicts were since changed."""
    base = re.sub(r"-round\d+$", "", stem.name)
    names = (stem.with_name(f"{base}-round{number}{endings.CANDIDATES}") for number in count(2))
    out = next(name for name in names if not name.exists() and name != Path(f"{stem}{endings.CANDIDATES}"))
    verdicts = f"{stem.name}{endings.VERDICTS}"
    return shlex.join(["pmlbench", "audit", *arguments, "--reviewed", verdicts, "--out", str(out)])

"""An audit from files to files. It never writes over an input, an edit, or verdicts that it was not given."""

import logging
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from pmlbench.arrays import check_threshold
from pmlbench.auditing import SAMPLE_SIZE, default_method
from pmlbench.auditing.judging import judge_named, judgement
from pmlbench.auditing.lists import Findings, copy_names
from pmlbench.auditing.page import Commands, page
from pmlbench.auditing.reviews import read_reviews, refuse_to_lose_verdicts
from pmlbench.auditing.summary import Summary
from pmlbench.blocks.devices import choose_device
from pmlbench.data import audit_endings as endings
from pmlbench.data.images import Images
from pmlbench.files import refuse_to_replace
from pmlbench.outputs import OutputFolder
from pmlbench.problem.loader import Loader
from pmlbench.problem.prepare import Form, OwnCandidates, prepare
from pmlbench.runner import run_suite, setting
from pmlbench.runner.plan import on_data
from pmlbench.runner.suite import Suite
from pmlbench.runner.variants import configurations

logger = logging.getLogger(__name__)


class Arguments(NamedTuple):
    """The command's, without --out and --reviewed, from which the page shows the next commands."""

    shared: Sequence[str]  # `fit` takes these too
    own: Sequence[str]


def audit_files(
    suite: Suite,
    stem: Path,
    reviewed: Sequence[Path],
    *,
    threshold: float | None,
    missing_threshold: float,
    sample: int,
    seed: int,
    method: str | None,
    arguments: Arguments,
) -> Summary:
    """Audit the suite's one data set, and write files whose names begin with `stem`."""
    check_threshold(threshold or 0, "--threshold")
    check_threshold(missing_threshold, "--missing-threshold")
    run_suite.begin(suite)
    loader = Loader()
    ref, data = setting.load(suite, suite.dataset[0], loader)
    reviews = read_reviews(reviewed, data, seed, has_threshold=threshold is not None)
    method = method or default_method(has_sample=reviews.sample.size > 0, has_settings=bool(suite.overrides))
    config, *_ = configurations(suite.with_flags(method=[method]), suite.dataset[0])
    judge = judge_named(method, seed, on_data(config, ref, data).sized | config.fixed)  # before features are made
    out = OutputFolder(stem.parent, f"{stem.name}.audit", backups=reviews.paths)
    own_sample, cleaned = Path(f"{stem}{endings.SAMPLE}"), f"{stem.name}{endings.CLEANED}"
    is_filled_in = own_sample.exists() and any(map(own_sample.samefile, reviews.paths))  # it then stays as it is
    ends = [end for end in (*endings.LISTS, endings.PAGE) if end != endings.SAMPLE or not is_filled_in]
    names = [f"{stem.name}{end}" for end in ends] + [f"{cleaned}/{name.as_posix()}" for name in copy_names(data)]
    refuse_to_replace([out.folder / name for name in names], [*data.files, *reviews.paths])
    for end in sorted({endings.CANDIDATES, endings.MISSING, endings.SAMPLE}.intersection(ends)):
        is_edited = (path := Path(f"{stem}{end}")).is_file() and bool(out.obstacles({path.name: None}))
        refuse_to_lose_verdicts(path, data, reviews, is_edited=is_edited)
    out.check(names)
    if is_filled_in and sample > max(SAMPLE_SIZE, reviews.sample.size):
        logger.warning(
            "%s stays as you filled it in; for a file with the longer sample, give another --out.", own_sample
        )

    track = "frozen" if isinstance(data.inputs, Images) else "tabular"
    ref, protocol = setting.protocol_of(suite.with_flags(track=track), ref, loader)
    every_row, device = OwnCandidates(with_test_rows=True), choose_device(suite.device[0])
    split, _ = prepare(loader, ref, every_row, protocol, seed, Form(sparse=True), device)
    inputs, groups = split.inputs(split.fit), data.together if data.groups_digest else None
    result = judgement(judge, inputs, split.candidates, groups, suite.folds, seed).reviewed(reviews.sample)
    findings = Findings(data, result, threshold, missing_threshold, sample)
    summary = Summary(findings, [*_earlier_summaries(stem, reviewed)])
    texts = findings.as_lists() | {
        endings.SUMMARY: f"{summary.figures.model_dump_json(indent=2)}\n",
        endings.PAGE: page(summary, stem, _next_commands(arguments, stem, reviewed, reviews.sample.seed)),
    }
    # A text that was cut inside an emoji, or a file name, may hold what UTF-8 cannot.
    files = {f"{stem.name}{end}": texts[end].encode(errors="backslashreplace") for end in ends}
    files |= {f"{cleaned}/{name.as_posix()}": content for name, content in findings.cleaned_files().items()}
    out.write(files, keep_earlier=True)  # an earlier cleaned copy may be this audit's input
    return summary


def _earlier_summaries(stem: Path, reviewed: Sequence[Path]) -> Iterator[Path]:
    """The round before is the one whose list or page gave the verdicts, or else the one that this audit replaces."""
    for path in reversed(reviewed):
        name = re.sub("|".join(f"{re.escape(end)}$" for end in (endings.VERDICTS, *endings.LISTS)), "", path.name)
        yield from (folder / f"{name}{endings.SUMMARY}" for folder in (path.parent, stem.parent))
    yield from (Path(f"{one}{endings.SUMMARY}") for one in (stem, *([_first_round(stem), "audit"] if reviewed else [])))


def _first_round(stem: Path) -> Path:
    return stem.with_name(re.sub(r"(?<=.)-round\d+$", "", stem.name))


def _next_commands(arguments: Arguments, stem: Path, reviewed: Sequence[Path], seed: int) -> Commands:
    """The next round has a new name, so that this one's files stay."""
    names = (Path(f"{_first_round(stem)}-round{number}{endings.CANDIDATES}") for number in count(2))
    out = next(name for name in names if not name.exists() and name != Path(f"{stem}{endings.CANDIDATES}"))
    next_round = [*arguments.own, "--reviewed", f"{stem.name}{endings.VERDICTS}", "--out", str(out)]
    given = [word for path in reviewed for word in ("--reviewed", str(path))]
    given += ["--seed", str(seed)] * bool(seed)  # a user's own list does not name its sample
    return Commands(
        audit=shlex.join(["pmlbench", "audit", *arguments.shared, *next_round]),
        fit=shlex.join(["pmlbench", "fit", *arguments.shared, *given]),
    )

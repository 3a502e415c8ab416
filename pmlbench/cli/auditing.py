"""The command that finds the false tags in a user's own data."""

from inspect import signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pmlbench.auditing import SAMPLE_SIZE
from pmlbench.cli.flags import DEVICE, INPUTS, READING, RECIPE, Data, Seed, given, only, with_flags
from pmlbench.data import audit_endings as endings
from pmlbench.text import counted

DEFAULT_METHOD = "Default: pml-em, or pml-verdict with a checked sample and no --set."
Reviewed = Annotated[
    list[Path] | None, Option(metavar="FILE", help="A list with your verdicts. A later file corrects an earlier one.")
]


@with_flags(
    only(RECIPE, "set"),
    only(INPUTS, "backbone", "image_size", "normalization", "scaling", "text_features"),
    READING,
    DEVICE,
)
def audit(
    dataset: Data,
    method: Annotated[
        str | None, Option(metavar="NAME", help=f"The judge, which may also be pml-em2 or a plugin. {DEFAULT_METHOD}")
    ] = None,
    out: Annotated[
        Path, Option(metavar="FILE", help="The list of candidates, or a folder. The other files go beside it.")
    ] = Path("audit.csv"),
    threshold: Annotated[
        float | None,
        Option(metavar="P", help="The cleaned copy drops less likely candidates. Default: what the sample supports."),
    ] = None,
    missing_threshold: Annotated[float, Option(metavar="P", help="A likelier label is listed as missing.")] = 0.5,
    sample: Annotated[
        int, Option(metavar="N", min=0, help="The random sample to check: whole rows with N candidates in all.")
    ] = SAMPLE_SIZE,
    reviewed: Reviewed = None,
    folds: Annotated[int, Option(metavar="N", help="Each row is judged by a model of the other folds.")] = 5,
    seed: Seed = 0,
    **flags: Any,
) -> None:
    """Find the candidates that are probably false, and the labels that are probably missing."""
    from pmlbench.auditing.audit_files import Arguments, audit_files
    from pmlbench.auditing.page import CAVEAT
    from pmlbench.runner.suite import load_suite

    named = (endings.CANDIDATES, endings.PAGE)
    stem = out.with_suffix("") if out.suffix.lower() in named and not out.is_dir() else out / "audit"
    suite = load_suite(None, **given(flags), dataset=[dataset], folds=folds)
    settings: dict[str, Any] = {"threshold": threshold, "missing_threshold": missing_threshold, "sample": sample}
    settings |= {"seed": seed, "method": method}
    defaults, shared = signature(audit).parameters, given(flags)
    own = {key: value for key, value in (settings | {"folds": folds}).items() if value != defaults[key].default}
    own["set"] = shared.pop("set", [])
    arguments = Arguments([dataset, *_as_arguments(shared)], _as_arguments(own))
    summary = audit_files(suite, stem, reviewed or [], arguments=arguments, **settings)
    found, checked = summary.findings, summary.findings.audit.sample.size
    print(f"{stem}{endings.CANDIDATES}: {counted(len(found.candidate_pairs), 'candidate')}, most doubtful first")
    print(f"{stem}{endings.MISSING}: {counted(len(found.missing_pairs), 'label')} that may be missing")
    print(f"{stem}{endings.LABELS}: noise rates; {counted(len(found.audit.unjudged), 'label')} could not be judged")
    print(f"{stem}{endings.CLEANED}: a copy without {counted(summary.figures.removed, 'candidate')}, {summary.rule()}")
    print(*summary.account(), *filter(None, [summary.since_earlier(), not checked and CAVEAT]), sep="\n")
    page, listed = f"{stem}{endings.PAGE}", f"{stem}{endings.SAMPLE}"
    if checked:
        print(f"Next: run `pmlbench fit` with the same --reviewed, or check more tags in {page}.")
    else:
        print(f"Next: check the sample in {page}, or fill in {listed} and give it as --reviewed.")


def _as_arguments(flags: dict[str, Any]) -> list[str]:
    arguments = []
    for key, values in flags.items():
        for value in values if isinstance(values, list) else [values]:
            arguments += [f"--{key.replace('_', '-')}", *([] if value is True else [str(value)])]
    return arguments

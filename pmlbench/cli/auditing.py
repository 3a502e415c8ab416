"""The command that finds the false tags in a user's own data."""

from inspect import signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pmlbench.cli.flags import DEVICE, INPUTS, READING, RECIPE, Data, Seed, given, only, with_flags
from pmlbench.data import audit_endings as endings
from pmlbench.text import counted


@with_flags(
    only(RECIPE, "set"),
    only(INPUTS, "backbone", "image_size", "normalization", "scaling", "text_features"),
    READING,
    DEVICE,
)
def audit(
    dataset: Data,
    method: Annotated[str, Option(metavar="NAME", help="The judge: pml-em, pml-em2 or a plugin.")] = "pml-em",
    out: Annotated[
        Path, Option(metavar="FILE", help="The list of candidates, or a folder. The other files go beside it.")
    ] = Path("audit.csv"),
    threshold: Annotated[
        float | None,
        Option(metavar="P", help="The cleaned copy drops less likely candidates. Default: only verdicts do."),
    ] = None,
    missing_threshold: Annotated[float, Option(metavar="P", help="A likelier label is listed as missing.")] = 0.5,
    reviewed: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A list with your verdicts, which are taken as fixed.")
    ] = None,
    folds: Annotated[int, Option(metavar="N", help="Each row is judged by a model of the other folds.")] = 5,
    seed: Seed = 0,
    **flags: Any,
) -> None:
    """Find the candidates that are probably false, and the labels that are probably missing."""
    from pmlbench.auditing.audit_files import audit_files
    from pmlbench.auditing.lists import CAVEAT
    from pmlbench.runner.suite import load_suite

    named = (endings.CANDIDATES, endings.PAGE)
    stem = out.with_suffix("") if out.suffix.lower() in named and not out.is_dir() else out / "audit"
    suite = load_suite(None, **given(flags), dataset=[dataset], method=[method], folds=folds)
    settings: dict[str, Any] = {
        "threshold": threshold,
        "missing_threshold": missing_threshold,
        "seed": seed,
        "folds": folds,
    }
    settings |= {"method": method}
    changed = {key: value for key, value in settings.items() if value != signature(audit).parameters[key].default}
    arguments = [dataset, *_as_arguments(given(flags) | changed)]
    found = audit_files(
        suite,
        stem,
        reviewed or [],
        threshold=threshold,
        missing_threshold=missing_threshold,
        seed=seed,
        method=method,
        arguments=arguments,
    )
    rule = "by verdicts only" if threshold is None else f"at a threshold of {threshold:g}"
    removed = sum(line["removed"] for line in found.label_lines)
    print(f"{stem}{endings.CANDIDATES}: {counted(len(found.candidates), 'candidate')}, most doubtful first")
    print(f"{stem}{endings.MISSING}: {counted(len(found.missing), 'label')} that may be missing")
    print(f"{stem}{endings.LABELS}: noise rates; {counted(len(found.audit.unjudged), 'label')} could not be judged")
    print(f"{stem}{endings.CLEANED}: a copy without {counted(removed, 'candidate')}, {rule}")
    print(f"{stem}{endings.PAGE}: open it to review. A mistake that was made consistently escapes the audit.")
    print(CAVEAT)


def _as_arguments(flags: dict[str, Any]) -> list[str]:
    arguments = []
    for key, values in flags.items():
        for value in values if isinstance(values, list) else [values]:
            arguments += [f"--{key.replace('_', '-')}", *([] if value is True else [str(value)])]
    return arguments

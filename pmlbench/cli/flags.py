"""Flags that several commands share. Each is a key of a suite, which checks its value and holds its default."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Flags = dict[str, inspect.Parameter]
Command = Callable[..., None]

_PLUGIN = "A Python file that registers methods, data sets or noise protocols."
Plugins = Annotated[list[Path] | None, Option("--plugin", metavar="FILE", help=_PLUGIN)]
StoreFlag = Annotated[Path, Option("--store", metavar="DIR", help="A store, or a board.")]
Data = Annotated[str, Argument(help="A table, a folder of labelled images, or a name from `pmlbench datasets`.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="Decides the folds and every other draw.")]

_LISTS = ("dataset", "method", "noise", "verdicts", "device")  # each takes commas, and may be repeated


def _group(panel: str, **flags: tuple[Any, str | None, str]) -> Flags:
    parameters = {}
    for key, (kind, metavar, purpose) in flags.items():
        name = f"--{key.replace('_', '-')}"
        option = Option(name, metavar=metavar, help=purpose, rich_help_panel=panel, show_default=False)
        annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
        parameters[key] = inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
    return parameters


PROBLEMS = _group(
    "Problems",
    dataset=(list[str], "A,B", "Names from `pmlbench datasets`, or paths."),
    noise=(list[str], "A,B", "Such as uniform:0.4. Default: a file's own candidates, or uniform 0.2 to 0.8."),
    seeds=(int, "N", "Run seeds 0 to N - 1. Default: 3."),
    folds=(int, "N", "For data with no official split. Default: 5."),
    pool=(bool, None, "Cross-validate over all rows, even where there is an official split."),
    verdicts=(list[str], "N,M", "Reveal the truth about N validation candidates, for each budget. Default: 0."),
)
METHODS = _group(
    "Methods",
    method=(list[str], "A,B", "Names from `pmlbench methods`. Default: all."),
    join=(Path, "BOARD", "Take the data, noise, seeds, trials and protocol of a board's folder or ZIP file."),
    trials=(int, "N", "Each method's tuning budget; the first trial is its defaults. Default: 1."),
    sweep=(list[str], "METHOD.KEY=A,B", "Also run these variants, outside the ranking."),
    tune=(list[str], "METHOD.KEY=A,B", "Search this grid. The largest grid's size is every method's budget."),
    recorded=(str, "JSON", "The settings and trials of a board's cell, from its command, in place of the defaults."),
    refit=(bool, None, "After selection, fit again on all training rows."),
    keep_stale=(bool, None, "Keep a plugin's runs although its file has changed."),
    force=(bool, None, "Do every run again, even a finished one."),
)
RECIPE = _group(
    "Methods",
    set=(list[str], "[METHOD.]KEY=VALUE", "Fix a hyper-parameter."),
    selection=(str, "RULE", "candidate-val (the default), clean-val or test."),
    selection_metric=(str, "KEY", "What selects epochs and trials: map (the default), instance_ap, ranking_loss, ..."),
)
INPUTS = _group(
    "Inputs",
    track=(str, "TRACK", "finetune, frozen or tabular. Default for images: finetune with a GPU, else frozen."),
    backbone=(str, "NAME", "A timm name, or ARCHITECTURE=FILE. Default: DINOv2-S if frozen, else a ResNet."),
    image_size=(int, "PX", "Default: the backbone's own."),
    grid=(int, "N", "Keep N × N tokens on the frozen track. Default: 3."),
    normalization=(str, "RULE", "backbone (the default), or none for pixels in [0, 1]."),
    scaling=(str, "RULE", "Of a table's features: auto (the default), standard, min-max, unit or none."),
    text_features=(str, "NAME", "Of texts: tfidf (the default), or a sentence-transformers model."),
)
READING = _group(
    "Reading data",
    data_root=(Path, "DIR", "Where named data sets are. Default: PMLBENCH_DATA, or else ./data."),
    labels=(str, "SPEC", "The label columns: a,b or 'tag_*' or 6 (the first six) or -6 (the last six)."),
    candidates=(str, "SPEC", "The columns of real candidates, as for --labels."),
    drop=(str, "SPEC", "Columns to leave out, such as an id, as for --labels."),
    text=(str, "COLUMN", "The column of texts, which are then the only input."),
    group=(str, "COLUMN", "Rows that share its value stay on one side of a split; none parts even equal inputs."),
    test_file=(Path, "FILE", "The test split, where it is a file of its own; none reads one file alone."),
    orientation=(str, "AXIS", "Whether instances are a label matrix's rows or columns."),
    decimal=(str, "MARK", "The decimal mark of a CSV file: point or comma."),
    separator=(str, "TEXT", "What stands between the labels of a list, such as ';' or space."),
    header=(int, "LINE", "The line of a CSV file that names its columns, or 0 if none does."),
    difficult=(str, "RULE", "VOC's difficult objects: present (the default) or ignore."),
    skip_broken=(bool, None, "Leave out missing and broken images instead of stopping."),
    plugin=(list[Path], "FILE", _PLUGIN),
)
DEVICE = _group("Execution", device=(list[str], "A,B", "auto (the default), cpu, mps, cuda or cuda:0,cuda:1."))
EXECUTION = DEVICE | _group(
    "Execution",
    store=(Path, "DIR", "Where runs are kept. Default: runs."),
    jobs=(int, "N", "Worker processes. Default: one a device."),
    timeout=(float, "SECONDS", "Fail a run that takes longer."),
    precision=(str, "TYPE", "auto (the default), float32, bfloat16 or float16. Frozen features never use float16."),
    compile=(bool, None, "Train through torch.compile."),
    deterministic=(bool, None, "Use only GPU kernels whose results repeat."),
    tensorboard=(bool, None, "Write curves under the store's tensorboard folder."),
    debug=(bool, None, "Run in this process and stop at the first error, so that breakpoint() and tracebacks work."),
    slurm=(str, "PARTITION", "Submit the runs as a job array."),
)
SHARD = _group("Execution", shard=(str, "I/N", "Do only the I-th of N parts, I from 1."))


def only(group: Flags, *keys: str) -> Flags:
    return {key: group[key] for key in keys}


def with_flags(*groups: Flags) -> Callable[[Command], Command]:
    """Give a command these flags, which reach it through its `**flags`."""

    def decorate(command: Command) -> Command:
        named = [one for one in inspect.signature(command).parameters.values() if one.kind is not one.VAR_KEYWORD]
        added = {key: parameter for group in groups for key, parameter in group.items()}
        command.__signature__ = inspect.Signature([*named, *added.values()])  # type: ignore[attr-defined]
        command.__annotations__ |= {key: parameter.annotation for key, parameter in added.items()}
        return command

    return decorate


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the flags that were typed, with their lists split."""
    from pmlbench.runner.suite import as_list

    typed = {key: value for key, value in flags.items() if value is not None and value != []}
    return typed | {key: [item for text in typed[key] for item in as_list(text)] for key in _LISTS if key in typed}

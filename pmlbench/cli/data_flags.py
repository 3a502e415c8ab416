"""The flags that say how data is read, shared by every command that takes a data set."""

from pathlib import Path
from typing import Annotated

from typer import Option
from typer.models import OptionInfo


def _flag(name: str, metavar: str | None, purpose: str) -> OptionInfo:
    flag: OptionInfo = Option(name, metavar=metavar, help=purpose, rich_help_panel="Reading data", show_default=False)
    return flag


DataRoot = Annotated[
    Path | None, _flag("--data-root", "DIR", "Where named data sets are. Default: PMLBENCH_DATA, or else ./data.")
]
Difficult = Annotated[
    str | None, _flag("--difficult", "RULE", "VOC's difficult objects: present (the default) or ignore.")
]
Labels = Annotated[
    str | None,
    _flag("--labels", "SPEC", "The label columns: a,b or 'tag_*' or 6 (the first six) or -6 (the last six)."),
]
Candidates = Annotated[str | None, _flag("--candidates", "SPEC", "The columns of real candidates, as for --labels.")]
Drop = Annotated[str | None, _flag("--drop", "SPEC", "Columns to leave out, such as an id, as for --labels.")]
TestFile = Annotated[Path | None, _flag("--test-file", "FILE", "The test split, where it is a file of its own.")]
Orientation = Annotated[
    str | None, _flag("--orientation", "AXIS", "Whether instances are a label matrix's rows or columns.")
]
Decimal = Annotated[str | None, _flag("--decimal", "MARK", "The decimal mark of a CSV file: point or comma.")]
Separator = Annotated[
    str | None, _flag("--separator", "TEXT", "What stands between the labels of a list, such as ';' or space.")
]
SkipBroken = Annotated[bool, _flag("--skip-broken", None, "Leave out missing and broken images instead of stopping.")]

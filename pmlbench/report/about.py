"""What a board says of itself, in its optional `board.toml`."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from pmlbench.errors import InputError, unknown_name
from pmlbench.parsing import read_toml

FILE = "board.toml"


class About(BaseModel, frozen=True):
    title: str = ""
    description: str = ""
    caveats: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ("map", "ece")
    more_metrics: bool = True  # whether its page also offers the usual others, which take most of its size
    ours: tuple[str, ...] = ()  # the publishers' own methods, which its tables mark, and those of its site
    method_families: dict[str, str] = {}  # by method, where the card in its records is out of date
    overall: bool = True  # whether a site's overall ranking counts this board
    lean: bool = False  # abridge new records, and write only what a visitor reads


def read_about(folder: Path) -> About:
    path = folder / FILE
    try:
        values = read_toml(path) if path.exists() else {}
        if unknown := sorted(values.keys() - About.model_fields.keys()):
            raise InputError(f"{path}: {unknown_name('key', unknown[0], About.model_fields)}")
        return About.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        rule = first["msg"].removeprefix("Input ").replace("tuple", "list")
        raise InputError(f"{path}, {first['loc'][0]}: found {first['input']!r}, but it {rule}.") from None

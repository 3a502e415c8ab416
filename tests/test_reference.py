"""Every public block is documented, and the generated reference is whole and current."""

import inspect
import runpy
import sys
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import pytest

import pmlbench

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "render_reference.py"))
MODULES = [import_module(name) for name in SCRIPT["BLOCKS"]]

SAMPLE = '''"""Sample parts."""
from collections import UserDict

# Chosen by trial.
LIMIT = 2**3  # of ρ, at *most*
_HIDDEN, _TOO = 1, 2

def bare(x): ...

class Table(UserDict):
    """Holds `a|b` and c|d.

    More.
    """
    def __init__(self, rows: int, *, name: str = "t") -> None: ...
    def copy(self): ...
    def _private(self): ...
    def halve(self, times: int = 1) -> int:
        """Halve it."""
'''


@pytest.fixture(scope="module")
def pages():
    return SCRIPT["render"]()


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_every_public_block_has_a_docstring(module):
    listed = [one for entry in SCRIPT["entries"](module) for one in (entry, *entry.members)]

    assert module.__doc__
    assert [entry.code.partition("(")[0] for entry in listed if entry.text is None] == []


def test_the_page_names_every_public_block(pages):
    for module in MODULES:
        part = pages["blocks.md"].split(f"## {module.__name__}\n")[1].split("\n## ")[0]
        defined = [name for name, value in vars(module).items() if inspect.getmodule(value) is module]
        for name in {*defined, *getattr(module, "__all__", ())}:
            assert name.startswith("_") or f"- `{name}" in part, name


def test_an_entry_has_its_signature_and_docstring(monkeypatch):
    Path("sample_blocks.py").write_text(SAMPLE, encoding="utf-8")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setitem(sys.modules, "sample_blocks", __import__("sample_blocks"))

    entries = list(SCRIPT["entries"](sys.modules["sample_blocks"]))

    assert [line for entry in entries for line in entry.markdown().splitlines()] == [
        r"- `LIMIT = 2 ** 3`: Chosen by trial. of ρ, at \*most\*",
        "- `bare(x)`",
        r"- `Table(rows: int, *, name: str = 't')`: Holds `a|b` and c\|d. More.",
        "  - `halve(times: int = 1) -> int`: Halve it.",
    ]
    assert entries[1].text is None


def test_the_page_names_every_public_name(pages):
    assert [name for name in pmlbench.__all__ if f"\n- `{name}" not in pages["python.md"]] == []


@pytest.mark.parametrize("name", ["Task", "Batch", "Dataset"])
def test_a_class_has_all_its_fields(name, pages):
    part = pages["python.md"].split(f"\n- `{name}`")[1].split("\n- ")[0]

    assert [field.name for field in fields(getattr(pmlbench, name)) if f"  - `{field.name}:" not in part] == []


def test_a_commands_part_has_its_flags_and_defaults(pages):
    part = pages["commands.md"].split("## pmlbench verify\n")[1].split("\n## ")[0]

    assert "- `--tolerance POINTS`: How far a rerun's metrics may differ. Default: 0.5." in part.splitlines()
    assert "## pmlbench datasets download\n" in pages["commands.md"]


def test_the_reference_is_current(pages):
    written = {page.name: page.read_text(encoding="utf-8") for page in SCRIPT["FOLDER"].iterdir()}
    del written["speed.md"]  # which is measured

    assert written == pages, "run scripts/render_reference.py"

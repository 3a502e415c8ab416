"""Write docs/reference/ from the code. A test fails if a page is out of date."""

import ast
import inspect
import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass, is_dataclass
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any

from typer.main import get_command

import pmlbench.blocks
from pmlbench.authoring.cards import card_page, common_hyperparameters, overview
from pmlbench.cli.main import app
from pmlbench.data.sources import sources
from pmlbench.report.writers.markdown import escape
from pmlbench.runner.suite import BUILT_IN

FOLDER = Path(__file__).parent.parent / "docs" / "reference"
BLOCKS = sorted(one.name for one in pkgutil.walk_packages(pmlbench.blocks.__path__, "pmlbench.blocks."))
STORED = [f"pmlbench.{name}" for name in ("protocol.identity", "store.record", "store.scores", "report.about")]
SHAPES = "In a shape, n counts rows, B a batch's rows, d features, C labels, T tokens and F a token's width."
CARDS = """A cost counts n rows, d features and C labels. A method without `finetune` among its tracks reads the frozen
backbone's features on that track. The search column is what `--trials` draws from.

Every deep method takes these. The defaults shown are for a linear head; a card shows where its own differ."""


@dataclass(frozen=True)
class Entry:
    """A public name, as the source writes it."""

    code: str
    text: str | None  # None where a docstring is missing; a constant needs none
    members: tuple["Entry", ...] = ()

    def markdown(self, indent: str = "") -> str:
        line = f"{indent}- `{self.code}`" + (f": {prose(self.text)}" if self.text else "")
        return "\n".join([line, *(member.markdown(indent + "  ") for member in self.members)])


def entries(module: ModuleType) -> Iterator[Entry]:
    """Yield what a module defines, and what it imports for its `__all__`."""
    yield from (entry for name, entry in definitions(module) if not name.startswith("_"))
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.ImportFrom) and node.module:
            exported = {alias.name for alias in node.names} & set(getattr(module, "__all__", ()))
            if exported:
                yield from (entry for name, entry in definitions(import_module(node.module)) if name in exported)


def definitions(module: ModuleType) -> Iterator[tuple[str, Entry]]:
    source = inspect.getsource(module)
    lines = source.encode().splitlines()  # as ast counts columns in bytes
    for node in ast.parse(source).body:
        match node:
            case ast.FunctionDef():
                yield node.name, Entry(f"{node.name}{signature(node)}", ast.get_docstring(node))
            case ast.ClassDef():
                yield node.name, class_entry(node, getattr(module, node.name), lines)
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                yield ast.unparse(target).strip("()"), assignment(node, lines)  # several names come in brackets


def class_entry(node: ast.ClassDef, kind: type, lines: list[bytes]) -> Entry:
    """An override with no docstring, such as `forward`, is left to its base class."""
    code, members = node.name, []
    for base in kind.__bases__:
        if is_dataclass(base) and base.__name__ not in pmlbench.__all__:  # or its fields would be on no page
            defined = definitions(import_module(base.__module__))
            members += next(entry.members for name, entry in defined if name == base.__name__)
    for item in node.body:
        match item:
            case ast.FunctionDef(name="__init__"):
                code += signature(item).removesuffix(" -> None")
            case ast.FunctionDef(name=name) if not name.startswith("_"):
                is_property = any(ast.unparse(mark).endswith("property") for mark in item.decorator_list)
                if (text := ast.get_docstring(item)) or not any(hasattr(base, name) for base in kind.__bases__):
                    members.append(Entry(name if is_property else f"{name}{signature(item)}", text))
            case ast.AnnAssign(target=ast.Name(id=name)) if not name.startswith("_"):
                members.append(assignment(item, lines))
    return Entry(code, ast.get_docstring(node), tuple(members))


def assignment(node: ast.stmt, lines: list[bytes]) -> Entry:
    """Its text is the comments above it and beside it."""
    above = takewhile(lambda line: line.lstrip().startswith(b"#"), reversed(lines[: node.lineno - 1]))
    beside = lines[(node.end_lineno or node.lineno) - 1][node.end_col_offset :]
    comments = [line.decode().lstrip(" #") for line in [*reversed(list(above)), beside]]
    return Entry(ast.unparse(node), " ".join(one for one in comments if not one.startswith(("type:", "noqa"))).strip())


def signature(node: ast.FunctionDef) -> str:
    """Write the arguments as PEP 8 does, which `ast.unparse` does not for a default after a type."""
    arguments = ast.unparse(node.args).replace("=", " = ")
    if node.args.args and node.args.args[0].arg in ("self", "cls"):
        arguments = arguments.partition(", ")[2]
    return f"({arguments})" + (f" -> {ast.unparse(node.returns)}" if node.returns else "")


def prose(text: str) -> str:
    """Make a docstring one escaped line of Markdown, but keep what it marks as code."""
    pieces = " ".join(text.split()).split("`")
    # `escape` trims its text, so a space beside a piece of code goes back in.
    pieces[::2] = [piece.replace(piece.strip(), escape(piece), 1) for piece in pieces[::2]]
    return "`".join(pieces)


def module_parts(*names: str) -> Iterator[str]:
    for module in map(import_module, names):
        yield f"## {module.__name__}\n\n{prose(module.__doc__ or '')}"
        yield "\n".join(entry.markdown() for entry in entries(module))


def method_parts() -> list[str]:
    every = [type(pmlbench.create(name)) for name in pmlbench.list_methods()]
    methods = [method for method in every if not method.card.variant_of]
    cards = [card_page(method, [one for one in every if one.card.variant_of == method.name]) for method in methods]
    return [overview(methods), CARDS, common_hyperparameters(), *cards]


def command_parts(name: str, command: Any) -> Iterator[str]:
    yield f"## {name}\n\n{prose(command.help)}"
    flags = []
    for flag in command.params:
        words = filter(None, [", ".join(flag.opts + flag.secondary_opts), flag.metavar])
        flags.append(Entry(" ".join(words), flag.help + (f" Default: {flag.default}." if flag.default else "")))
    yield "\n".join(flag.markdown() for flag in flags)
    for word, inner in getattr(command, "commands", {}).items():
        yield from command_parts(f"{name} {word}", inner)


def dataset_parts() -> Iterator[str]:
    for source in map(sources.get, sources.names()):
        facts = [("Citation", source.citation), ("Licence", source.licence), ("Rule", source.rule)]
        facts += [("Caveat", text) for text in source.caveats]
        yield f"## {source.name}\n\n{prose(source.__doc__ or '')}"
        yield "\n".join(f"- {key}: {prose(text)}" for key, text in facts if text)


def render() -> dict[str, str]:
    """Return each page by its file's name."""
    suites = [f"## {one.stem}\n\n```toml\n{one.read_text('utf-8')}```" for one in sorted(BUILT_IN.glob("*.toml"))]
    pages = {
        "methods.md": ["# Methods", *method_parts()],
        "blocks.md": ["# Blocks", SHAPES, *module_parts(*BLOCKS)],
        "python.md": ["# The Python interface", SHAPES, *module_parts("pmlbench")],
        "commands.md": ["# Commands", *command_parts("pmlbench", get_command(app))],
        "datasets.md": ["# Named data sets", *dataset_parts()],
        "suites.md": ["# Built-in suites", *suites],
        "records.md": ["# Records, score files and board.toml", *module_parts(*STORED)],
    }
    note = "`scripts/render_reference.py` writes this page from the code.\n"
    return {name: "\n\n".join([*filter(None, map(str.strip, parts)), note]) for name, parts in pages.items()}


if __name__ == "__main__":
    for name, text in render().items():
        (FOLDER / name).write_text(text, encoding="utf-8")

"""Commands about data sets and caches."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option, Typer

from pmlbench.cli import display
from pmlbench.cli.flags import READING, Plugins, given, with_flags

DataRoot = Annotated[Path | None, Option(metavar="DIR", help="Default: PMLBENCH_DATA, or else ./data.")]

datasets_app, cache_app = Typer(), Typer()


@with_flags(READING)
def inspect(
    dataset: Annotated[str, Argument(help="A name from `pmlbench datasets`, or a path.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    **flags: Any,
) -> None:
    """Count a data set's rows, features and labels, and say how it was read and what is odd in it."""
    from pmlbench.data.inspection import describe
    from pmlbench.data.sources import load_dataset
    from pmlbench.registry import load_plugins
    from pmlbench.runner.suite import load_suite

    suite = load_suite(None, **given(flags))
    load_plugins(suite.plugin)
    facts = describe(load_dataset(dataset, suite.options()), skip_broken=suite.skip_broken)
    if as_json:
        print(json.dumps(facts, indent=1))
        return
    facts["label_names"] = ", ".join(facts["label_names"])
    for key, value in facts.items():
        for item in value if isinstance(value, list) else [] if value is None else [value]:
            print(f"{key.replace('_', ' ').replace('problems', 'problem')}: {item}")


@datasets_app.callback(invoke_without_command=True)
def datasets(context: Context, data_root: DataRoot = None, plugin: Plugins = None) -> None:
    """List the named data sets, with their licences and whether they were found."""
    from pmlbench.data.sources import DataOptions, sources
    from pmlbench.registry import load_plugins

    load_plugins(plugin or [])
    context.obj, options = data_root, DataOptions(root=data_root)
    for name in [] if context.invoked_subcommand else sources.names():
        source = sources.get(name)()
        print(f"{source.name}: {(source.__doc__ or '').strip().partition(chr(10))[0]}")
        print(f"  citation: {source.citation}\n  licence: {source.licence}\n  files: {source.whereabouts(options)}")


@datasets_app.command()
def download(context: Context, name: str, data_root: DataRoot = None) -> None:
    """Fetch a data set from its official address, check it and unpack it under the data root."""
    from pmlbench.data.downloads import download as fetch
    from pmlbench.data.sources import DataOptions, sources

    source = sources.get(name)()
    print(f"{source.name} is in {fetch(source, DataOptions(root=data_root or context.obj))}.")


@cache_app.callback(invoke_without_command=True)
def cache(context: Context) -> None:
    """List or clear the cached images and features."""
    if context.invoked_subcommand is None:
        list_cache()


@cache_app.command("list")
def list_cache() -> None:
    """List the cache's entries."""
    from pmlbench.data.cache import cache_root, entries

    found = entries()
    if found:
        display.show_table(["Entry", "Holds", "Size"], [[one.name, one.about, display.size(one.size)] for one in found])
    print(f"{display.size(sum(entry.size for entry in found))} in {cache_root()}")


@cache_app.command()
def clear(
    names: Annotated[list[str] | None, Argument(help="Entries, or kinds such as images. Default: all.")] = None,
) -> None:
    """Delete entries. They are built again when needed."""
    from pmlbench.data.cache import clear as clear_cache

    print(f"Freed {display.size(clear_cache(names or []))}.")

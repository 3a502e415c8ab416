"""Commands for the author of a method."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from pmlbench.cli import display
from pmlbench.cli.flags import DEVICE, INPUTS, PROBLEMS, READING, Plugins, StoreFlag, given, with_flags
from pmlbench.errors import InputError
from pmlbench.text import counted, join_list


def methods(
    names: Annotated[list[str] | None, Argument(help="Show the cards of these.")] = None,
    cards: Annotated[bool, Option("--cards", help="Show every card.")] = False,
    plugin: Plugins = None,
) -> None:
    """List the methods, or show their cards: citation, hyper-parameters, and differences from the paper."""
    from pmlbench import registry
    from pmlbench.authoring.cards import card_page

    registry.load_plugins(plugin or [])
    chosen = [registry.methods.get(name) for name in names or registry.list_methods()]
    if names or cards:
        display.show_markdown("\n".join(map(card_page, chosen)))
        return
    rows = [
        [one.name + " (reconstruction)" * one.card.reconstruction, one.card.family, one.summary()] for one in chosen
    ]
    display.show_table(["Method", "Family", "Idea"], rows)
    print("\nSee a method's card with: pmlbench methods NAME")


def new(
    name: Annotated[str, Argument(help="The method's name in commands and tables.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="The file to write. Default: NAME.py.")] = None,
    shallow: Annotated[bool, Option("--shallow/--deep", help="Fit feature rows yourself, or write a loss.")] = False,
) -> None:
    """Write a method file that already runs."""
    from pmlbench.authoring.scaffold import write_method

    path = write_method(name, out, shallow=shallow)
    chosen = join_list([name, "bce"])
    print(f"Wrote {path}. Edit it, then:")
    for words in (["check", path], ["run", "--plugin", path, "--dataset", "digits", "--method", chosen]):
        print(f"  pmlbench {shlex.join(map(str, words))}")


@with_flags(READING)
def check(
    target: Annotated[str, Argument(metavar="NAME|FILE", help="A method, or a file that registers some.")],
    dataset: Annotated[
        str | None, Option(metavar="NAME|PATH", help="Use its label names. Default: four everyday objects.")
    ] = None,
    **flags: Any,
) -> None:
    """Test in seconds that a method keeps the promises that the benchmark relies on."""
    from pmlbench import registry
    from pmlbench.authoring.conformance import LABEL_NAMES, check_method
    from pmlbench.data.sources import load_dataset
    from pmlbench.runner.suite import load_suite

    suite = load_suite(None, **given(flags))
    file = Path(target) if target.endswith(".py") or Path(target).is_file() else None
    others = [path for path in suite.plugin if not file or Path(path).resolve() != file.resolve()]
    registry.load_plugins(others)
    before = set(registry.list_methods())
    registry.load_plugins(filter(None, [file]))
    names = sorted(set(registry.list_methods()) - before) if file else [registry.methods.get(target).name]
    if not names:
        raise InputError(f'{target} registers no method; put @pmlbench.register("name") above its class.')
    label_names = load_dataset(dataset, suite.options()).label_names if dataset else LABEL_NAMES
    failed = False
    for name in names:
        print(name)
        for finding in check_method(name, label_names):
            print(f"  {finding.state:8}{finding.check}{f': {finding.advice}' if finding.advice else ''}", flush=True)
            failed |= finding.state == "FAILED"
    if failed:
        raise Exit(1)


@with_flags(PROBLEMS, INPUTS, READING, DEVICE)
def export(
    suite: Annotated[str | None, Argument(help="A TOML file or a built-in suite. Flags override it.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")] = Path("export"),
    kind: Annotated[str, Option("--format", metavar="FORMAT", help="mat or npz.")] = "mat",
    **flags: Any,
) -> None:
    """Write each seed's features and candidates, without clean labels, for a method in another language."""
    from pmlbench.runner import external
    from pmlbench.runner.suite import load_suite

    paths = external.export(load_suite(suite, **given(flags)), out, kind.lower().lstrip("."))
    answer = f"{paths[0].stem}{external.ANSWER}{paths[0].suffix}"
    print(f"Wrote {counted(len(paths), 'problem')} to {out}.")
    print(f"Beside each, save `scores` for its test rows, in a file named like {answer}.")
    print(f"Then: pmlbench score {shlex.quote(str(out))} --name NAME --trials N")


def score(
    folder: Annotated[Path, Argument(help="What `pmlbench export` wrote, with your scores added.")],
    name: Annotated[str, Option("--name", "--method", metavar="NAME", help="The method's name in tables.")],
    trials: Annotated[int, Option(metavar="N", min=1, help="How many settings you tried for each seed.")],
    store: StoreFlag = Path("runs"),
    citation: Annotated[str, Option(metavar="TEXT", help="For the method's card.")] = "",
    data_root: Annotated[Path | None, Option(metavar="DIR", help="Where the data is, if it has moved.")] = None,
    replace: Annotated[bool, Option("--replace", help="Overwrite earlier predictions of this name.")] = False,
    verdicts: Annotated[
        list[str] | None, Option(metavar="A,B", help="Calibrate with these budgets of verdicts. Default: the export's.")
    ] = None,
) -> None:
    """Take in the predictions of a method that ran elsewhere, as runs marked external."""
    from pmlbench.runner import external
    from pmlbench.store.folder import Store

    records = external.score(
        folder,
        Store(store),
        name=name,
        trials=trials,
        citation=citation,
        data_root=data_root,
        replace=replace,
        verdicts=verdicts or (),
    )
    for record in records:
        print(f"{record.spec}: mAP {100 * record.metrics['map']:.1f}, ECE {100 * record.metrics['ece']:.1f}")

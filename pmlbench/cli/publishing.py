"""Commands that turn runs into something to publish. Only a rerun imports torch."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from pmlbench.cli import display
from pmlbench.cli.flags import Command, Plugins, StoreFlag
from pmlbench.errors import InputError
from pmlbench.text import counted

logger = logging.getLogger(__name__)

Stores = Annotated[list[Path] | None, Option("--store", metavar="DIR", help="Stores or boards. Default: runs.")]
Joined = Annotated[
    list[Path] | None,
    Option("--join", metavar="DIR", help="A board to stand beside your runs. Default: any that `run` joined."),
]
Out = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
Methods = Annotated[list[str] | None, Option(metavar="A,B", help="Show only these.")]
Plots = Annotated[bool, Option(help="Draw the plots.")]
PlainTest = Annotated[
    bool, Option("--plain-t-test", help="Test folds as the field's papers do, without Nadeau and Bengio's correction.")
]


def leaderboard(
    store: Stores = None,
    out: Out = Path("board"),
    join: Joined = None,
    metric: Annotated[list[str] | None, Option(metavar="A,B", help="A table for each. Default: map,ece.")] = None,
    method: Methods = None,
    published: Annotated[bool, Option("--published", help="Quote the PML-CD paper's figures beside ours.")] = False,
    reference: Annotated[str | None, Option(metavar="NAME", help="Test this method. Default: the leader.")] = None,
    plots: Plots = True,
    plain_t_test: PlainTest = False,
) -> None:
    """Write the tables as Markdown, CSV, LaTeX and JSON, with plots and index.html."""
    from pmlbench.report.interface import as_names, write_leaderboard
    from pmlbench.report.render import Rendering, as_markdown

    rendering = Rendering(
        metrics=as_names(metric or ()), published=published, reference=reference, plots=plots, plain_t_test=plain_t_test
    )
    sections = write_leaderboard(store or "runs", join or (), method or (), out, rendering)
    display.show_markdown(as_markdown(sections, brief=True))
    logger.info("The whole board is in %s; open its index.html.", out)


def paper(
    store: Stores = None,
    ours: Annotated[str | None, Option(metavar="NAME", help="Your method, which is tested against the others.")] = None,
    out: Out = Path("paper"),
    join: Joined = None,
    metric: Annotated[
        list[str] | None,
        Option(
            metavar="A,B",
            help="Each gets a main table. Default: one, and more in the appendix.",
        ),
    ] = None,
    method: Methods = None,
    name: Annotated[
        list[str] | None,
        Option(metavar="KEY=TEXT", help="Rename a method, data set, noise, backbone or metric."),
    ] = None,
    percent: Annotated[
        bool | None, Option("--percent/--fractions", help="Print 80.7, or 0.807. Default: percent for images.")
    ] = None,
    all_rivals: Annotated[bool, Option("--all-rivals", help="Show every rival in the main text.")] = False,
    columns: Annotated[int, Option(metavar="N", help="The columns of your paper's page: 1 or 2.")] = 2,
    prefix: Annotated[str | None, Option(metavar="TEXT", help="Of the LaTeX labels. Default: from --out.")] = None,
    plain_t_test: PlainTest = False,
) -> None:
    """Write a paper's experiments section: tables, tests, figures and references, in LaTeX."""
    from pmlbench.report import interface

    if bare := [text for text in name or [] if "=" not in text]:
        raise InputError(f'--name "{bare[0]}" has no text; write KEY=TEXT, such as pml-ni=PML-NI.')
    main = interface.paper(
        store or "runs",
        out,
        ours=ours,
        join=join or (),
        metric=metric or (),
        method=method or (),
        name={key: text for key, _, text in (one.rpartition("=") for one in name or [])},
        percent=percent,
        all_rivals=all_rivals,
        columns=columns,
        prefix=prefix,
        plain_t_test=plain_t_test,
    )
    print(f"Wrote {out}. Compile {main.name} there, and supplement.tex for the appendix.")
    print("Or \\input its experiments.tex and appendix.tex into your paper.")


def site(
    boards: Annotated[list[Path], Argument(help="Boards, stores, or folders of boards. Each gets a folder.")],
    out: Out = Path("site"),
    metric: Annotated[str, Option(metavar="KEY", help="What the front page ranks by.")] = "map",
    plots: Plots = True,
    plain_t_test: PlainTest = False,
) -> None:
    """Join boards into one static site, with an overall ranking on its front page."""
    from pmlbench.report.site import write_site

    front = write_site(boards, out, metric=metric, plots=plots, plain_t_test=plain_t_test)
    print(f"Wrote the site; open {front}.")


def compare(
    first: Annotated[str, Argument(help="A method, as a board names it.")],
    second: Annotated[str, Argument(help="Its rival.")],
    store: Stores = None,
    join: Joined = None,
    metric: Annotated[str, Option(metavar="KEY", help="Any metric that a board can show.")] = "map",
    plain_t_test: PlainTest = False,
) -> None:
    """Test the difference between two methods, over seeds and over test instances."""
    from pmlbench.report.comparison import as_text_table
    from pmlbench.report.interface import comparisons
    from pmlbench.report.writers.markdown import markdown

    found = comparisons(first, second, store or "runs", join or (), metric, plain_t_test)
    display.show_markdown("\n".join(markdown(as_text_table(comparison)) for comparison in found))


def verify(
    store: StoreFlag = Path("runs"),
    rerun: Annotated[int, Option(metavar="N", min=0, help="Also train N sampled runs again, and compare.")] = 0,
    run: Annotated[list[str] | None, Option(metavar="NAME", help="Train this run again, by its name.")] = None,
    tolerance: Annotated[float, Option(metavar="POINTS", min=0, help="How far a rerun's metrics may differ.")] = 0.5,
    seed: Annotated[int, Option(metavar="N", min=0, help="Another seed samples other runs.")] = 0,
    data_root: Annotated[Path | None, Option(metavar="DIR", help="Where the runs' data is.")] = None,
    plugin: Plugins = None,
    device: Annotated[str, Option(metavar="NAME", help="Where the reruns train.")] = "auto",
) -> None:
    """Recompute every stored figure from the stored scores, check the noise, and train some runs again."""
    from pmlbench.store import verify as verification
    from pmlbench.store.folder import Store, no_finished_run

    opened = Store(store)
    verdict = verification.verify(opened)
    if not (verdict.recomputed or verdict.not_recomputed or verdict.faults):
        raise no_finished_run(store)
    summary = f"{counted(verdict.recomputed, 'run')} recomputed"
    summary += f", {verdict.not_recomputed} not recomputed for want of score files" if verdict.not_recomputed else ""
    if rerun or run:
        from pmlbench.runner import rerun as rerunning  # which imports torch

        records = [record for record in opened.read().records if not run or record.spec.id in run]
        if unknown := sorted(set(run or ()) - {record.spec.id for record in records}):
            raise InputError(f"{store} has no finished run {unknown[0]}; a cell of its index.html gives the names.")
        options = rerunning.RerunOptions(
            tolerance=tolerance, data_root=data_root, plugins=plugin or (), device=device, seed=seed
        )
        reruns = rerunning.rerun(records, rerun or len(records), options)
        for reason, count in reruns.skipped.items():
            logger.warning("%s passed over: %s", counted(count, "run"), reason)
        verdict.faults += reruns.faults
        if not reruns.differences and not verdict.faults:
            raise InputError(f"no run of {store} can be trained again here; the warnings above say what is missing.")
        summary += f"; {counted(len(reruns.differences), 'run')} trained again, differing by at most "
        summary += f"{max(reruns.differences, default=0):.2g} points (tolerance {tolerance:g})"
    for fault in verdict.faults:
        print(f"fault: {fault}")
    print(f"{summary}; {counted(len(verdict.faults), 'fault')}.")
    if verdict.faults:
        raise Exit(1)


def pack(
    store: StoreFlag = Path("runs"),
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The ZIP file to write. Default: the store's name.")
    ] = None,
) -> None:
    """Write a store as one checksummed archive."""
    from pmlbench.store import transfer
    from pmlbench.store.folder import Store

    archive = out or Path(f"{store.resolve().name}.zip")
    print(f"{transfer.pack(Store(store), archive)}  {archive}")


COMMANDS: list[Command] = [leaderboard, paper, site, compare, verify, pack]

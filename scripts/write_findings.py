"""Rewrite the tables of docs/findings.md, and the README's table and plot, from the records under leaderboard/."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from manual_tables import ROOT, filled, gap, runs, table
from matplotlib.figure import Figure

from pmlbench.report.families import family_of
from pmlbench.report.intervals import mean_interval, rank_correlation
from pmlbench.report.plots.style import BLUE, GREY, VERMILION, styled, to_bytes

PLOT = ROOT / "docs" / "findings.svg"
OURS = ("pml-em", "pml-em2")
# These take the candidates for the truth.
GENERIC = ("ridge", "bce", "asl", "ml-decoder", "kernel-ridge", "extra-trees", "ml-knn")
BOARDS = {"real": "real noise", "classic": "injected noise"}
SEARCHES = {"selected": "", "first": ", no search"}


def by_family(board: str, metric: str = "map", noise: str | None = None, trials: str = "selected") -> pd.DataFrame:
    """Return percentages without verdicts, with a row for each family of data sets and a column for each method."""
    frame = runs(board, trials).query("verdicts == 0")
    frame = frame if noise is None else frame.query("noise == @noise")
    by_set = frame.groupby(["dataset", "method"])[metric].mean().unstack().dropna(axis=1)  # methods that have all sets
    return 100 * by_set.groupby(family_of).mean()


def frozen_voc(metric: str = "map") -> pd.DataFrame:
    """Return percentages averaged over the noise rates, with a row for each seed that has them all."""
    by_rate = runs("voc-frozen").pivot_table(metric, ["seed", "method"], "noise").dropna()
    return 100 * by_rate.mean(axis=1).unstack()


def fine_tuned_voc(metric: str = "map") -> pd.DataFrame:
    """Return percentages, with a row for each seed. A method may lack a seed."""
    frame = runs("voc-finetune").query("track == 'finetune'")
    if frame.duplicated(["method", "seed"]).any():
        raise SystemExit("voc-finetune fine-tunes a method with two settings, and a table has room for one")
    return 100 * frame.pivot_table(metric, "seed", "method")


def compared() -> list[str]:
    """Return the ranked methods that have every set of both boards, the best on real noise first."""
    real, classic = by_family("real"), by_family("classic")
    unranked = {"prior", *runs("real").query("oracle")["method"]}
    return [name for name in real.mean().sort_values(ascending=False).index if name in classic and name not in unranked]


def kind_of(name: str) -> str:
    return "ours" if name in OURS else "generic" if name in GENERIC else "published"


def figure(values: pd.Series, name: str) -> str:
    return f"{values[name]:.1f}" if name in values.dropna() else "–"


def lead(board: pd.DataFrame, name: str, rival: str) -> str:
    """Return a mean difference with its interval, over the board's rows: families, or else one data set's seeds."""
    if board.index.name == "seed":
        return gap(board[name], board[rival])
    differences = (board[name] - board[rival]).to_numpy()
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(differences.mean(), *mean_interval(differences))


def leads_over_ridge() -> str:
    real = by_family("real")
    boards = [by_family(board, trials=trials) for board in BOARDS for trials in SEARCHES] + [frozen_voc()]
    rows = [
        [
            f"`{name}`",
            kind_of(name),
            str((real[name] > real["ridge"]).sum()),
            *(lead(board, name, "ridge") for board in boards),
        ]
        for name in [*compared(), "ridge-clean"]
        if name != "ridge"
    ]
    rows[-1][1] = "ceiling"
    columns = [title + search for title in BOARDS.values() for search in SEARCHES.values()]
    return table(["lead over `ridge`", "kind", f"real families ahead, of {len(real)}", *columns, "VOC, frozen"], rows)


def correlation(first: pd.DataFrame, second: pd.DataFrame) -> str:
    """Return Spearman's correlation of the methods' mean ranks, and its 95% interval over families."""
    ranks = (one.rank(axis=1).to_numpy() for one in (first, second))
    return "{:.2f} ({:.2f} to {:.2f})".format(*rank_correlation(*ranks, paired=first.index.equals(second.index)))


def agreement() -> str:
    pairs = {}
    for trials, search in SEARCHES.items():
        real = by_family("real", trials=trials)
        extra, instance = (by_family("classic", noise=noise, trials=trials) for noise in ("extra:2", "instance:0.4"))
        pairs |= {
            f"`extra:2` and real noise{search}": (extra, real),
            f"`instance:0.4` and real noise{search}": (instance, real),
            f"`extra:2` and `instance:0.4`{search}": (extra, instance),
        }
    ranked = compared()
    groups = {"all": ranked, "published": [name for name in ranked if kind_of(name) == "published"]}
    groups["best"] = ranked[:-3]  # the last three are far behind on both boards, which raises any correlation
    rows = [
        [title, *(correlation(first[names], second[names]) for names in groups.values())]
        for title, (first, second) in pairs.items()
    ]
    return table(["rankings under", *(f"{title} {len(names)} methods" for title, names in groups.items())], rows)


def leads_that_are_left() -> str:
    pairs = [("pml-cd", "ml-decoder"), *((name, "bce") for name in ("pml-cd", "pml-cd-linear", *OURS))]
    pairs += [(ours, "pml-cd-linear") for ours in OURS]
    boards, tuned = [*map(by_family, BOARDS), frozen_voc()], fine_tuned_voc()
    rows = [
        [
            f"`{name}` − `{rival}`",
            *(lead(board, name, rival) if name in board else "–" for board in boards),
            ", ".join(f"{one:+.1f}" for one in (tuned[name] - tuned[rival]).dropna()) if name in tuned else "–",
        ]
        for name, rival in pairs
    ]
    return table(["mAP", *BOARDS.values(), "VOC, frozen", "VOC, fine-tuned, each seed"], rows)


def calibration() -> str:
    metrics = ("ece", "calibrated_ece")
    columns = [[by_family(board, metric).mean() for metric in metrics] for board in BOARDS]
    columns += [[voc(metric).mean(skipna=False) for metric in metrics] for voc in (frozen_voc, fine_tuned_voc)]
    rows = [
        [f"`{name}`", *(" / ".join(figure(one, name) for one in pair).replace("– / –", "–") for pair in columns)]
        for name in ("bce", "pml-cd", "pml-cd-linear", *OURS)
    ]
    return table(["ECE, raw / calibrated", *BOARDS.values(), "VOC, frozen", "VOC, fine-tuned"], rows)


def headline() -> str:
    names = [
        "ridge",
        "bce",
        "asl",
        "ml-decoder",
        "ll-r",
        "cdcr",
        "unm",
        "pml-ni",
        "pml-lrs",
        "plain",
        "pml-cd",
        "pml-cd-linear",
        *OURS,
        "ridge-clean",
    ]
    notes = dict.fromkeys(OURS, ", ours") | {"ridge-clean": ", on the true labels"}
    tuned = fine_tuned_voc()
    columns = [*(by_family(board).mean() for board in BOARDS), frozen_voc().mean(), tuned.mean()]
    rows = [[f"`{name}`{notes.get(name, '')}", *(figure(column, name) for column in columns)] for name in names]
    for name, row in zip(names, rows, strict=True):
        if name in tuned and tuned[name].hasnans:
            row[-1] += f" ({tuned[name].count()} of {len(tuned)} seeds)"
    return table(["method", "real noise", "classic sets", "VOC, frozen", "VOC, fine-tuned"], rows)


def plot() -> bytes:
    names, colours = compared(), {"ours": VERMILION, "published": BLUE, "generic": GREY}
    with styled():
        drawing = Figure((7, 1 + 0.17 * len(names)), layout="constrained")
        for panel, (board, title) in zip(drawing.subplots(1, 2, sharey=True), BOARDS.items(), strict=True):
            scores = by_family(board)
            for kind, colour in colours.items():
                places = [place for place, name in enumerate(names) if kind_of(name) == kind]
                leads = [(scores[names[place]] - scores["ridge"]).to_numpy() for place in places]
                means, ends = np.mean(leads, axis=1), np.transpose([*map(mean_interval, leads)])
                panel.errorbar(means, places, xerr=abs(ends - means), fmt="o", color=colour, label=kind)
            panel.axvline(0, color=GREY, linewidth=0.6)
            panel.set(
                title=f"{title}, {len(scores)} families of data sets",
                xlabel="lead over ridge in mAP, with its 95% interval",
            )
        panel.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
        drawing.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=len(colours))
        return to_bytes(drawing, "svg")


PAGES: dict[Path, list[Callable[[], str]]] = {
    ROOT / "docs" / "findings.md": [leads_over_ridge, agreement, leads_that_are_left, calibration],
    ROOT / "README.md": [headline],
}


def render(page: Path) -> str:
    return filled(page, {make.__name__: make() for make in PAGES[page]})


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(render(page), encoding="utf-8")
    PLOT.write_bytes(plot())

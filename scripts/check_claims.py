"""Rewrite the tables in the studies' pages from the records under leaderboard/."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
from board_scores import by_set
from manual_tables import STUDIES, filled, gap, in_the_paper, runs, table

from pmlbench.store.folder import Store

RATES = ["uniform:0.2", "uniform:0.4", "uniform:0.6", "uniform:0.8"]
HIGH = RATES[-1]
HEADS = ["pml-cd", "pml-cd-linear"]
IN_THE_PAPER = {"voc2007": "voc2007", "coco-6k": "coco2014"}


def by_seed(frame: pd.DataFrame, method: str) -> pd.Series:
    return 100 * frame[(frame["method"] == method) & (frame["noise"] == HIGH)].set_index("seed")["map"]


def beside_the_paper() -> str:
    quoted = {ours: in_the_paper(theirs) for ours, theirs in IN_THE_PAPER.items()}
    ours = 100 * runs("images").groupby(["dataset", "method", "noise"])["map"].mean()
    columns = [(dataset, rate) for dataset in IN_THE_PAPER for rate in RATES]
    rows = [
        [
            f"`{name}`",
            *(f"{ours[dataset, name, rate]:.1f} ({quoted[dataset][name][rate]:.1f})" for dataset, rate in columns),
        ]
        for name in quoted["voc2007"]
    ]
    return table(["ours (the paper's)", *(f"`{dataset}`, {rate[-3:]}" for dataset, rate in columns)], rows)


def leads() -> str:
    ours = by_set("images", where=f"noise == '{HIGH}'")
    in_its_paper = ["bce", "asl", "ml-decoder", "ll-r", "cdcr", "unm", "pml-ni", "pml-lrs", "plain"]
    others = ["ridge", "kernel-ridge", "propml", "cones", "upml", "pml-plr", "pml-em2", "pml-em"]
    rows = [
        [f"`{name}`", *(", ".join(map("{:+z.1f}".format, ours[head] - ours[name])) for head in HEADS)]
        for name in in_its_paper + others
    ]
    return table(
        [f"lead at 0.8 on {', '.join(f'`{name}`' for name in ours.index)} over", *map("`{}`".format, HEADS)], rows
    )


def phases() -> str:
    """Count the selected runs by the phase that gave their model."""
    ours, names = runs("images"), ["warm start", "warm-up", "disambiguation"]
    counts = ours.groupby(["method", "dataset"])["selected_phase"].value_counts().unstack(fill_value=0)
    rows = [[f"`{head}` on `{name}`", *map(str, row[names])] for (head, name), row in counts.loc[HEADS].iterrows()]
    return table(["runs whose model is from the", *names], rows)


def parts() -> str:
    ours = runs("studies/voc-ablations")
    pairs = {
        "the decoder head, under BCE": ("bce-decoder", "bce"),
        "the decoder head and prototypes, under PML-CD": ("pml-cd", "pml-cd-linear"),
        "the calibrator, with the linear head": ("pml-cd-linear", "bce"),
        "the calibrator, with the decoder": ("pml-cd-no-prototypes", "bce-decoder"),
        "prototypes in the second phase": ("pml-cd", "pml-cd-no-prototypes"),
        "prototypes in both phases": ("pml-cd-early-prototypes", "pml-cd-no-prototypes"),
    }
    rows = [[part, f"`{a}` − `{b}`", gap(by_seed(ours, a), by_seed(ours, b))] for part, (a, b) in pairs.items()]
    return table(["part", "measured as", "mAP"], rows)


def selection() -> str:
    both = runs("studies/voc-selection")
    peeking, fair = both.query("selection == 'test'"), both.query("selection != 'test'")
    gains = (by_set("images", trials="best") - by_set("images")).mean()
    rows = [
        [f"`{name}`", gap(by_seed(peeking, name), by_seed(fair, name)), f"{gains[name]:+.1f}"]
        for name in peeking["method"].unique()
    ]
    return table(["gain in mAP", "all rows, and the epoch by the test set", "the trial by the test set"], rows)


def places_on_classic() -> str:
    """Return our methods' places in each setting, with their leads over the best of the others."""
    ranked = runs("classic").query("not oracle and method != 'prior'")
    means = 100 * ranked.groupby(["dataset", "noise", "method"])["map"].mean().unstack()
    ranks, cells = means.rank(axis=1, ascending=False), {}
    for name in ("pml-em2", "pml-em"):
        margins = means[name] - means.drop(columns=name).max(axis=1)
        cells[name] = (ranks[name].map("{:g}".format) + margins.map(" ({:+.1f})".format)).unstack()
    joined = pd.concat(cells, axis=1)
    return table(
        ["data", *(f"`{name}`, `{noise}`" for name, noise in joined)], joined.reset_index().to_numpy().tolist()
    )


def on_tables() -> str:
    """Return each method's mean mAP with its defaults, and what each alternative adds to that."""
    ours = runs("studies/defaults").query("noise != 'given'")
    means, rows = 100 * ours.groupby(["variant_method", "method"])["map"].mean(), []
    for name in means.index.unique("variant_method"):
        gains = (means[name].drop(name) - means[name, name]).items()
        cells = [f"`{other.removeprefix(name).strip('-( )')}` {gain:+z.1f}" for other, gain in gains]
        rows.append([f"`{name}`", f"{means[name, name]:.1f}", ", ".join(cells)])
    return table(["method", "mAP", "what an alternative adds"], rows)


def on_texts() -> str:
    means = 100 * runs("studies/defaults").query("noise == 'given'").pivot_table("map", "method", "dataset")
    rows = [[f"`{name}`", *(f"{value:.1f}" for value in row)] for name, row in means.iterrows()]
    return table(["method", *(f"`{name}`" for name in means)], rows)


def calibrators() -> str:
    records = Store(STUDIES / "calibrator").read().records
    silenced = [one.spec.id for one in records if any("has silenced" in text for text in one.warnings)]
    rows = [
        [
            f"`{name}`",
            f"{ours['run'].isin(silenced).sum()} of {len(ours)}",
            *(f"{100 * ours[key].mean():.1f}" for key in ("weight_ece", "map")),
        ]
        for name, ours in runs("studies/calibrator").groupby("method")
    ]
    return table(["variant", "runs with a silenced class", "weight ECE", "mAP"], rows)


PAGES: dict[Path, list[Callable[[], str]]] = {
    STUDIES / "reproduction" / "README.md": [beside_the_paper, leads, phases, parts, selection],
    STUDIES / "defaults" / "README.md": [on_tables, on_texts],
    STUDIES / "calibrator" / "README.md": [calibrators],
    STUDIES / "pml-em2" / "README.md": [places_on_classic],
}


def render(page: Path) -> str:
    return filled(page, {make.__name__: make() for make in PAGES[page]})


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(render(page), encoding="utf-8")

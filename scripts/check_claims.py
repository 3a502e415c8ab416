"""Rewrite the tables in the studies' pages from the records under leaderboard/."""

import tomllib
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from manual_tables import ROOT, STUDIES, filled, gap, runs, table

from pmlbench.store.folder import Store

RATES = ["uniform:0.2", "uniform:0.4", "uniform:0.6", "uniform:0.8"]
HIGH = RATES[-1]


def by_seed(frame: pd.DataFrame, method: str, noise: str = HIGH, metric: str = "map") -> pd.Series:
    return 100 * frame[(frame["method"] == method) & (frame["noise"] == noise)].set_index("seed")[metric]


def beside_the_paper() -> str:
    quoted = tomllib.loads((ROOT / "pmlbench" / "report" / "published.toml").read_text(encoding="utf-8"))
    ours = runs("voc-frozen")
    rows = [
        [
            f"`{name}`",
            *(f"{by_seed(ours, name, rate).mean():.1f} ({x:.1f})" for rate, x in zip(RATES, figures, strict=True)),
        ]
        for name, figures in quoted["map"]["voc2007"].items()
    ]
    return table(["ours (the paper's)", *(rate[-3:] for rate in RATES)], rows)


def leads() -> str:
    ours = runs("voc-frozen")
    in_its_paper = ["bce", "asl", "ml-decoder", "ll-r", "cdcr", "unm", "pml-ni", "pml-lrs", "plain"]
    others = ["ridge", "kernel-ridge", "propml", "cones", "upml", "pml-plr", "pml-em2", "pml-em"]
    rows = [
        [f"`{name}`", *(gap(by_seed(ours, head), by_seed(ours, name)) for head in ("pml-cd", "pml-cd-linear"))]
        for name in in_its_paper + others
    ]
    return table(["lead at 0.8 over", "`pml-cd`", "`pml-cd-linear`"], rows)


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


def transfer() -> str:
    rows = []
    for dataset, ours in runs("studies/calibrator-transfer").groupby("dataset"):
        noise = "given" if "given" in set(ours["noise"]) else RATES[1]
        row, folds = [str(dataset)], None if ours["folds"].hasnans else int(ours["folds"].max())
        for name in ("pml-cd-linear", "pml-cd"):
            weights, confidences = (by_seed(ours, name, noise, key) for key in ("weight_ece", "confidence_ece"))
            row += [f"{weights.mean():.1f}", gap(weights, confidences, folds)]
        rows.append([*row, gap(by_seed(ours, "pml-cd-linear", noise), by_seed(ours, "bce", noise), folds)])
    headings = ["linear: weight ECE", "− confidences'", "decoder: weight ECE", "− confidences'", "linear: mAP − `bce`"]
    return table(["data", *headings], sorted(rows, key=lambda row: row[0].lower()))


def tuning() -> str:
    tuned, first = runs("voc-frozen"), runs("voc-frozen", "first")
    rows = [
        [
            f"`{name}`",
            gap(by_seed(tuned, name), by_seed(first, name)),
            *(gap(by_seed(tuned, name, rate), by_seed(tuned, "bce", rate)) for rate in (RATES[0], HIGH)),
        ]
        for name in ("ridge", "pml-ni", "pml-lrs", "plain")
    ]
    return table(["method", "three trials − defaults, at 0.8", "lead over `bce` at 0.2", "at 0.8"], rows)


def selection() -> str:
    peeking, fair = runs("studies/voc-selection"), runs("voc-frozen")
    first, best = runs("voc-frozen", "first"), runs("voc-frozen", "best")
    rows = [
        [f"`{name}`", gap(by_seed(peeking, name), by_seed(first, name)), gap(by_seed(best, name), by_seed(fair, name))]
        for name in peeking["method"].unique()
    ]
    return table(["gain at 0.8", "all rows, and the epoch by the test set", "the trial by the test set"], rows)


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
    STUDIES / "reproduction" / "README.md": [beside_the_paper, leads, parts, transfer, tuning, selection],
    STUDIES / "defaults" / "README.md": [on_tables, on_texts],
    STUDIES / "calibrator" / "README.md": [calibrators],
    STUDIES / "pml-em2" / "README.md": [places_on_classic],
}


def render(page: Path) -> str:
    return filled(page, {make.__name__: make() for make in PAGES[page]})


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(render(page), encoding="utf-8")
